//! Several stretches of series side by side, one in each lane of a vector. A scan is serial along a series, so this is
//! the direction in which it vectorises.

use std::array::from_fn;

use crate::core::layout::{Order, blocks};
use crate::engine::cpu::simd::{prefetch, transposed, with_isa};
use crate::{CpuIsa, Element, MatMut, MatRef};

pub(super) const LANES: usize = 8;

/// Where the lanes start in a matrix whose columns are series: each is `step` rows and columns after the one before.
#[derive(Clone, Copy)]
pub(super) struct Bundle {
    pub row: usize,
    pub col: usize,
    pub step: (usize, usize),
    pub isa: CpuIsa,
}

impl Bundle {
    /// The lanes take neighbouring series if those lie along memory or are too short to share out, and otherwise
    /// neighbouring stretches of `span` rows.
    pub fn step_for<T: Element>(input: MatRef<T>, span: usize) -> (usize, usize) {
        let is_across = input.layout().nearest_order() == Order::RowMajor && input.cols() > LANES / 2;
        if is_across || input.rows() <= span * input.cols().min(LANES) / 2 { (0, 1) } else { (span, 0) }
    }

    /// The bundles that cover a block of `shape` whose corner is this one's start, in stretches of `span` rows.
    pub fn covering(self, (rows, cols): (usize, usize), span: usize) -> impl Iterator<Item = Self> {
        let (down, across) = if self.step.1 == 0 { (LANES * span, 1) } else { (span, LANES) };
        blocks(rows, down).flat_map(move |rows| {
            blocks(cols, across).map(move |cols| Self {
                row: self.row + rows.start,
                col: self.col + cols.start,
                ..self
            })
        })
    }

    /// Rows before the first wrap round to beyond the last.
    #[inline(always)]
    pub fn start(self, lane: usize) -> (usize, usize) {
        (self.row.wrapping_add(lane * self.step.0), self.col + lane * self.step.1)
    }

    /// Returns a function that asks for row `i` of what the next bundle along will gather at `offset`. Eight short
    /// streams are more than the processor's own prefetcher follows.
    #[inline(always)]
    pub fn prefetcher<T: Element>(self, input: MatRef<T>, offset: isize) -> impl Fn(usize) {
        let row = (self.row + LANES * self.step.0).wrapping_add_signed(offset);
        let (next, is_along) = (input.as_ptr().wrapping_offset(input.layout().offset(row, self.col)), self.step.1 == 0);
        let step = if is_along && input.strides().0 == 1 { LANES } else { 0 };
        move |i| prefetch(next.wrapping_add(i * step))
    }

    /// Reads the rows from `offset` after each lane's start. What the matrix does not have is `missing`.
    #[inline(never)]
    pub fn gather<T: Element>(self, input: MatRef<T>, offset: isize, missing: T, rows: &mut [[T; LANES]]) {
        let (len, (last_row, last_col)) = (rows.len(), self.start(LANES - 1));
        let first = self.row.wrapping_add_signed(offset);
        let is_inside =
            first < input.rows() && first + (last_row - self.row) + len <= input.rows() && last_col < input.cols();
        if is_inside && input.strides().0 == 1 && len >= LANES {
            let lanes: [&[T]; LANES] = from_fn(|lane| {
                let (row, col) = Self { row: first, ..self }.start(lane);
                &input.sub(row..row + len, col..col + 1).dense_slice(Order::ColMajor).expect("a unit stride")[..len]
            });
            return with_isa(
                self.isa,
                #[inline(always)]
                |has_avx| {
                    for i in squares(len) {
                        let mut square = [[missing; LANES]; LANES];
                        for lane in 0..LANES {
                            square[lane].copy_from_slice(&lanes[lane][i..i + LANES]);
                        }
                        rows[i..i + LANES].copy_from_slice(&transposed(has_avx, square));
                    }
                },
            );
        }
        if is_inside && self.step.1 == 1 && input.strides().1 == 1 {
            let strip = input.sub(first..first + len, self.col..self.col + LANES);
            for (i, row) in rows.iter_mut().enumerate() {
                let values = strip.row_slice(i).expect("a unit stride");
                prefetch(values.as_ptr().wrapping_add(2 * LANES));
                row.copy_from_slice(values);
            }
            return;
        }
        for lane in 0..LANES {
            let (start, col) = Self { row: first, ..self }.start(lane);
            for (i, row) in rows.iter_mut().enumerate() {
                row[lane] = input.get(start.wrapping_add(i), col).unwrap_or(missing);
            }
        }
    }

    /// Writes the rows from each lane's start, as far as `block` goes. Its corner is at `corner` of the whole output.
    #[inline(never)]
    pub fn scatter<T: Element>(self, rows: &[[T; LANES]], block: &mut MatMut<T>, corner: (usize, usize)) {
        let within = Self { row: self.row - corner.0, col: self.col - corner.1, ..self };
        let (height, width) = block.shape();
        if self.step.1 == 1 && within.col + LANES <= width && block.view().strides().1 == 1 {
            let mut strip = block.view_mut().sub(within.row..height, within.col..within.col + LANES);
            for (i, row) in rows.iter().enumerate().take(strip.rows()) {
                strip.row_slice_mut(i).expect("a unit stride").copy_from_slice(row);
            }
            return;
        }
        let len = rows.len();
        let along = (self.step.0 == len && len >= LANES && within.row + LANES * len <= height).then(|| {
            block
                .view_mut()
                .sub(within.row..within.row + LANES * len, within.col..within.col + 1)
                .into_dense_slice(Order::ColMajor)
        });
        if let Some(Some(values)) = along {
            let next = values.as_ptr_range().end;
            return with_isa(
                self.isa,
                #[inline(always)]
                |has_avx| {
                    for i in squares(len) {
                        let square = transposed(has_avx, *rows[i..].first_chunk().expect("a whole square"));
                        for lane in 0..LANES {
                            prefetch(next.wrapping_add(LANES * (i + lane)));
                            values[lane * len + i..][..LANES].copy_from_slice(&square[lane]);
                        }
                    }
                },
            );
        }
        for lane in 0..LANES {
            let (row, col) = within.start(lane);
            if row >= height || col >= width {
                break;
            }
            let mut stretch = block.view_mut().sub(row..height.min(row + rows.len()), col..col + 1);
            match stretch.view_mut().into_dense_slice(Order::ColMajor) {
                Some(values) => values.iter_mut().zip(rows).for_each(|(value, row)| *value = row[lane]),
                None => (0..stretch.rows()).for_each(|i| *stretch.at_mut(i, 0) = rows[i][lane]),
            }
        }
    }
}

/// The starts of the squares that cover `len` rows. The last may overlap the one before.
#[inline(always)]
fn squares(len: usize) -> impl Iterator<Item = usize> {
    (0..len.div_ceil(LANES)).map(move |index| (index * LANES).min(len - LANES))
}
