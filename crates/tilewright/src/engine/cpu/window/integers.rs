//! Sums and means of integers. A running total in a wider type is exact, so here it may subtract.

use std::ops::{AddAssign, SubAssign};
use std::sync::atomic::{AtomicUsize, Ordering};

use num_traits::AsPrimitive;

use super::job::{FLOPS_PER_VALUE, Job};
use crate::core::layout::{Order, blocks};
use crate::engine::cpu::simd::with_isa;
use crate::engine::cpu::update;
use crate::{Element, Error, MatMut, Result};

/// The results that are made at a time, so that a second pass finds them in L1.
const PIECE: usize = 2048;
/// The most series that a task takes, if they lie side by side.
const MOST_ACROSS: usize = 256;

/// A type in which no window's sum can overflow.
pub(super) trait Wide<T: Copy + 'static>:
    From<T> + AsPrimitive<T> + AddAssign + SubAssign + Default + PartialEq
{
    fn to_f64(self) -> f64;
}

/// For windows of up to 2^32 values.
impl Wide<i32> for i64 {
    #[inline(always)]
    fn to_f64(self) -> f64 {
        self as f64
    }
}

impl<T: Copy + 'static> Wide<T> for i128
where
    i128: From<T> + AsPrimitive<T>,
{
    /// The full conversion is a slow library call.
    #[inline(always)]
    fn to_f64(self) -> f64 {
        i64::try_from(self).map_or_else(|_| to_f64_in_full(self), |narrow| narrow as f64)
    }
}

#[cold]
#[inline(never)]
fn to_f64_in_full(sum: i128) -> f64 {
    sum as f64
}

impl<T: Element, U: Element> Job<'_, T, U> {
    pub fn sum_exactly<W: Wide<T> + From<U> + AsPrimitive<U>>(self) -> Result<()> {
        let (results, first_misfit) = (self.output.rows(), AtomicUsize::new(usize::MAX));
        let narrow = |sum: W, row: usize, col: usize| {
            let narrowed: U = sum.as_();
            if W::from(narrowed) != sum && col * results + row < first_misfit.load(Ordering::Relaxed) {
                first_misfit.fetch_min(col * results + row, Ordering::Relaxed);
            }
            narrowed
        };
        self.run_totals(narrow, |_, _| {});
        match first_misfit.into_inner() {
            usize::MAX => Ok(()),
            index => Err(Error::Overflow { window: index % results, series: index / results, dtype: U::DTYPE }),
        }
    }
}

impl<T: Element> Job<'_, T, f64> {
    pub fn mean_exactly<W: Wide<T>>(self) -> Result<()> {
        let (isa, slide, len) = (self.cpu.isa, self.slide, self.input.rows());
        let divide = |first: usize, mut sums: MatMut<f64>| {
            if [first, first + sums.rows() - 1].map(|row| slide.overlap(row, len)) == [slide.width; 2] {
                return with_isa(
                    isa,
                    #[inline(always)]
                    |_| update(sums, |sum| sum / slide.width as f64),
                );
            }
            for row in 0..sums.rows() {
                let count =
                    Some(slide.overlap(first + row, len)).filter(|&count| count >= slide.least.unwrap_or(slide.width));
                let cols = 0..sums.cols();
                update(sums.view_mut().sub(row..row + 1, cols), |sum| {
                    count.map_or(f64::NAN, |count| sum / count as f64)
                });
            }
        };
        self.run_totals(|sum: W, _, _| sum.to_f64(), divide);
        Ok(())
    }
}

impl<T: Element, U: Element> Job<'_, T, U> {
    /// Stores `result(sum, row, series)` for each window, and calls `finish(first row, results)` on them piece by piece.
    fn run_totals<W: Wide<T>>(
        self,
        result: impl Fn(W, usize, usize) -> U + Sync,
        finish: impl Fn(usize, MatMut<U>) + Sync,
    ) {
        let Self { cpu, slide, input, output, .. } = self;
        let (rows, cols) = output.shape();
        let across = if input.layout().nearest_order() == Order::RowMajor { cols.min(MOST_ACROSS) } else { 1 };
        // A task starts by summing a whole window, so it is several long, unless that leaves threads idle.
        let team = cpu.team(FLOPS_PER_VALUE * rows as f64 * cols as f64);
        let least_rows = rows.div_ceil(team.size()).clamp(slide.width, slide.width.saturating_mul(8));
        let task = ((Self::task_results(rows, cols) / across).max(least_rows), across);
        let slide_block = |top: usize, left: usize, mut block: MatMut<U>| {
            let (height, across) = block.shape();
            let value =
                |row: usize, col| W::from(input.get(row.wrapping_sub(slide.lead), left + col).unwrap_or_default());
            // The values under `count` windows from `first` on, if they are one slice.
            let slice_under = |first: usize, count: usize| {
                let rows = first.checked_sub(slide.lead).map(|start| start..start + count + slide.width - 1);
                let rows = rows.filter(|rows| across == 1 && rows.end <= input.rows())?;
                input.sub(rows, left..left + 1).dense_slice(Order::ColMajor)
            };
            let mut totals = [W::default(); MOST_ACROSS];
            match slice_under(top, 0) {
                Some(values) => values.iter().for_each(|&value| totals[0] += value.into()),
                None => (top..top + slide.width - 1)
                    .for_each(|row| (0..across).for_each(|col| totals[col] += value(row, col))),
            }
            for rows in blocks(height, PIECE / across) {
                let (first, mut piece) = (top + rows.start, block.view_mut().sub(rows, 0..across));
                let under = slice_under(first, piece.rows());
                if let (Some(values), Some(results)) = (under, piece.view_mut().into_dense_slice(Order::ColMajor)) {
                    let mut total = totals[0];
                    for (i, (slot, (&leaving, &entering))) in
                        results.iter_mut().zip(values.iter().zip(&values[slide.width - 1..])).enumerate()
                    {
                        total += entering.into();
                        *slot = result(total, first + i, left);
                        total -= leaving.into();
                    }
                    totals[0] = total;
                } else {
                    for row in 0..piece.rows() {
                        for (col, total) in totals[..across].iter_mut().enumerate() {
                            *total += value(first + row + slide.width - 1, col);
                            *piece.at_mut(row, col) = result(*total, first + row, left + col);
                            *total -= value(first + row, col);
                        }
                    }
                }
                finish(first, piece);
            }
        };
        team.for_each_block(output, task, &slide_block);
    }
}
