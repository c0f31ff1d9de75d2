//! Stencils on grids, cell by cell.

use rayon::prelude::*;
use tilewright::{BatchRef, Boundary, Float, Mat, Order, Result};

/// The planes, rows and columns of a grid.
pub fn lens_of<T: Float>(grid: BatchRef<T>) -> [usize; 3] {
    [grid.len(), grid.shape().0, grid.shape().1]
}

/// One cell.
pub fn cell<T: Float>(grid: BatchRef<T>, [plane, row, col]: [usize; 3]) -> f64 {
    grid.get(plane).and_then(|plane| plane.get(row, col)).map_or(f64::NAN, T::widen)
}

/// The place of a row-major grid's cell number `index`.
pub fn place_of(index: usize, [_, rows, cols]: [usize; 3]) -> [usize; 3] {
    [index / cols / rows, index / cols % rows, index % cols]
}

/// Walks back into the axis, one reflection or period at a time.
fn inside(mut index: isize, len: isize, boundary: Boundary) -> Option<usize> {
    while !(0..len).contains(&index) {
        index = match (boundary, index < 0) {
            (Boundary::Constant(_) | Boundary::Fixed, _) => return None,
            (Boundary::Wrap, _) => index - index.signum() * len,
            (Boundary::Reflect, true) => -1 - index,
            (Boundary::Reflect, false) => 2 * len - 1 - index,
            (Boundary::Mirror, true) if len > 1 => -index,
            (Boundary::Mirror, false) if len > 1 => 2 * len - 2 - index,
            _ => index.clamp(0, len - 1),
        };
    }
    Some(index as usize)
}

/// The values under a box of these `lens` around a cell, in row-major order, or none if the cell is fixed.
pub fn neighbours<T: Float>(
    grid: BatchRef<T>,
    place: [usize; 3],
    lens: [usize; 3],
    boundary: Boundary,
) -> Option<Vec<f64>> {
    let value = |index: usize| {
        let (offset, all) = (place_of(index, lens), lens_of(grid));
        let source = |axis: usize| {
            inside((place[axis] + offset[axis]) as isize - (lens[axis] / 2) as isize, all[axis] as isize, boundary)
        };
        match ([0, 1, 2].map(source), boundary) {
            ([Some(plane), Some(row), Some(col)], _) => Some(cell(grid, [plane, row, col])),
            (_, Boundary::Constant(value)) => Some(value),
            _ => None,
        }
    };
    let mut values = Vec::with_capacity(lens.iter().product());
    (0..lens.iter().product()).try_for_each(|index| value(index).map(|value| values.push(value))).map(|()| values)
}

/// A cell after one step, without a source term.
pub fn weighted_sum<T: Float>(
    grid: BatchRef<T>,
    weights: BatchRef<T>,
    place: [usize; 3],
    boundary: Boundary,
) -> Option<f64> {
    let (lens, values) = (lens_of(weights), neighbours(grid, place, lens_of(weights), boundary)?);
    let weights = (0..).map(|index| cell(weights, place_of(index, lens)));
    Some(weights.zip(values).filter(|term| term.0 != 0.0).map(|(weight, value)| weight * value).sum())
}

/// A grid with these cells, its planes one below the other.
pub fn tabulate<T: Float>(lens: [usize; 3], value: impl Fn([usize; 3]) -> f64 + Sync) -> Result<Mat<T>> {
    let cells = (0..lens.iter().product()).into_par_iter().map(|index| T::narrow(value(place_of(index, lens))));
    Mat::from_vec(cells.collect(), lens[0] * lens[1], lens[2], Order::RowMajor)
}
