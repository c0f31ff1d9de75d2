//! Entry-by-entry updates and norms, for any strides.

use super::simd::with_isa;
use super::{Cpu, copy};
use crate::core::layout::{Order, blocks};
use crate::core::primitive::{Norm, larger};
use crate::{BatchMut, BatchRef, Element, MatMut, MatRef, Result, Scalar};

/// Matrices of different orders are walked in squares this large, so that both stay in cache.
const TILE: usize = 16;
/// The side of the blocks that trade places in a transposition.
const SQUARE: usize = 64;
/// Reading an entry takes about as long as this many operations in a product.
const FLOPS_PER_ENTRY: f64 = 16.0;

/// Replaces each entry of `target` with `join(its place, the same entry of source, itself)`.
pub(crate) fn combine<S: Element, T: Element>(
    source: MatRef<S>,
    mut target: MatMut<T>,
    join: impl Fn((usize, usize), S, T) -> T,
) {
    for rows in blocks(source.rows(), TILE) {
        for cols in blocks(source.cols(), TILE) {
            for row in rows.clone() {
                for col in cols.clone() {
                    let entry = target.at_mut(row, col);
                    *entry = join((row, col), source.at(row, col), *entry);
                }
            }
        }
    }
}

/// Replaces each entry `x` with `change(x)`.
#[inline(always)]
pub(crate) fn update<T: Element>(target: MatMut<T>, change: impl Fn(T) -> T) {
    if target.view().is_empty() {
        return;
    }
    let mut target = if target.layout().nearest_order() == Order::RowMajor { target } else { target.t() };
    for row in 0..target.rows() {
        if let Some(values) = target.row_slice_mut(row) {
            values.iter_mut().for_each(|value| *value = change(*value));
        } else {
            (0..target.cols()).for_each(|col| *target.at_mut(row, col) = change(target.view().at(row, col)));
        }
    }
}

/// The columns of a matrix this small are summed before a vector kernel could start.
const MOST_TINY_ENTRIES: usize = 36;

impl Cpu {
    /// As [`update`], on as many threads as it can keep busy.
    pub fn update<T: Element>(&self, target: MatMut<T>, change: impl Fn(T) -> T + Sync) {
        let (order, len) = (target.layout().nearest_order(), target.rows() * target.cols());
        match self.team(FLOPS_PER_ENTRY * len as f64) {
            team if team.size() == 1 => update(target, change),
            team => team.for_each_part(target.into_pieces(order, len.div_ceil(team.size())), &|(_, _, part)| {
                update(part, &change)
            }),
        }
    }

    pub(super) fn measure_columns<T: Scalar>(&self, a: BatchRef<T>, norm: Norm, norms: MatMut<f64>) -> Result<()> {
        let (rows, cols) = a.shape();
        let flops = FLOPS_PER_ENTRY * rows as f64 * cols as f64;
        if norm == Norm::Sum && rows * cols <= MOST_TINY_ENTRIES {
            let norms = norms.into_dense_slice(Order::RowMajor).expect("dense norms");
            for (index, norms) in norms.chunks_mut(cols.max(1)).enumerate() {
                let a = a.at(index);
                (0..cols).for_each(|col| norms[col] = (0..rows).map(|row| a.at(row, col).modulus()).sum());
            }
            return Ok(());
        }
        self.deal_out(BatchMut::stacked(norms, a.len())?, flops * a.len() as f64, &|index, norms| {
            let (norms, team) =
                (norms.into_first().into_dense_slice(Order::RowMajor).expect("dense norms"), self.team(flops));
            let strip = if team.size() == 1 { cols } else { cols.div_ceil(2 * team.size()).next_multiple_of(64) };
            team.for_each_part(blocks(cols, strip).zip(norms.chunks_mut(strip)), &|(cols, norms)| {
                self.measure(a.at(index).sub(0..rows, cols.clone()), cols.start, norm, norms)
            });
            Ok(())
        })
    }

    /// The norms of the columns of `a`, which start at column `first` of their matrix.
    pub(super) fn measure<T: Scalar>(&self, a: MatRef<T>, first: usize, norm: Norm, norms: &mut [f64]) {
        let least = |least: f64, value: f64| if value > 0.0 && value < least { value } else { least };
        norms.fill(if norm == Norm::Least { f64::INFINITY } else { 0.0 });
        with_isa(
            self.isa,
            #[inline(always)]
            |_| match norm {
                Norm::Sum => fold_columns(a, norms, |sum, value| sum + value),
                Norm::Squares => fold_columns(a, norms, |sum, value| sum + value * value),
                Norm::Largest => fold_columns(a, norms, larger),
                Norm::Least => fold_columns(a, norms, least),
                // A NaN in U reaches the diagonal too, so the plain maximum will do.
                Norm::LargestUpper => {
                    let most = |most: f64, value: f64| if value > most { value } else { most };
                    fold_columns(a.sub(0..first, 0..a.cols()), norms, most);
                    for col in 0..a.cols() {
                        fold_columns(a.sub(first + col..first + col + 1, col..a.cols()), &mut norms[col..], most);
                    }
                }
            },
        )
    }

    /// Transposes a square matrix in place.
    pub(super) fn transpose_square<T: Element>(&self, mut a: MatMut<T>) {
        let (n, mut tasks) = (a.rows(), Vec::new());
        let team = self.team(2.0 * FLOPS_PER_ENTRY * n as f64 * n as f64);
        while a.rows() > 0 {
            let side = SQUARE.min(a.rows());
            let (band, below) = a.split_rows(side);
            let ((corner, right), (left, rest)) = (band.split_cols(side), below.split_cols(side));
            tasks.push((corner, None));
            let pairs = right.into_pieces_of((side, SQUARE)).zip(left.into_pieces_of((SQUARE, side)));
            tasks.extend(pairs.map(|(above, below)| (above.2, Some(below.2))));
            a = rest;
        }
        team.for_each_part(tasks.into_iter(), &|(mut first, second)| {
            let (mut values, (rows, cols)) = ([T::default(); SQUARE * SQUARE], first.shape());
            let mut held =
                MatMut::strided(&mut values, cols, rows, SQUARE as isize, 1).expect("a block fits the buffer");
            copy(first.view().t(), held.view_mut());
            second.as_ref().inspect(|second| copy(second.view().t(), first.view_mut()));
            copy(held.view(), second.unwrap_or(first));
        });
    }
}

#[inline(always)]
fn fold_columns<T: Scalar>(a: MatRef<T>, norms: &mut [f64], join: impl Fn(f64, f64) -> f64) {
    /// Rows for each pass over the norms.
    const GROUP: usize = 8;
    if a.rows() == 0 {
        return;
    }
    if a.cols() > 1 && a.row_slice(0).is_some() {
        let row = |index: usize| &a.row_slice(index).expect("contiguous rows")[..a.cols()];
        for first in (0..a.rows() / GROUP * GROUP).step_by(GROUP) {
            let rows: [&[T]; GROUP] = std::array::from_fn(|index| row(first + index));
            for (col, norm) in norms[..a.cols()].iter_mut().enumerate() {
                *norm = rows.iter().fold(*norm, |norm, row| join(norm, row[col].modulus()));
            }
        }
        for index in a.rows() / GROUP * GROUP..a.rows() {
            norms.iter_mut().zip(row(index)).for_each(|(norm, value)| *norm = join(*norm, value.modulus()));
        }
        return;
    }
    for (col, norm) in norms.iter_mut().enumerate() {
        *norm = (0..a.rows()).map(|row| a.at(row, col).modulus()).fold(*norm, &join);
    }
}
