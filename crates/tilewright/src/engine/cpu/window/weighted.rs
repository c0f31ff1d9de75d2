//! Correlation with given weights.

use std::array::from_fn;

use super::job::Job;
use super::lanes::LANES;
use super::scans::SPAN;
use crate::core::layout::blocks;
use crate::engine::cpu::simd::with_isa;
use crate::{Float, MatRef, Result};

/// Rows of sums that stay in registers, enough to hide the time that an addition takes.
const ROWS_AT_ONCE: usize = 4;

impl<T: Float> Job<'_, T, T> {
    /// `weights` is a column with one for each value of a window.
    pub fn correlate(self, weights: MatRef<T>, is_mean: bool) -> Result<()> {
        let Self { cpu, slide, input, .. } = self;
        let span = SPAN.min(self.output.rows().next_multiple_of(ROWS_AT_ONCE));
        self.for_each_task(span, slide.width as f64, &|corner, mut block| {
            let mut values = vec![[T::zero(); LANES]; span + slide.width.min(SPAN)];
            let (mut sums, counted) = (vec![[T::zero(); LANES]; span], if slide.least.is_some() { span } else { 0 });
            let (mut counts, mut present) = (vec![[0; LANES]; counted], vec![[T::zero(); LANES]; counted]);
            for bundle in corner.covering(block.shape(), span) {
                with_isa(
                    cpu.isa,
                    #[inline(always)]
                    |_| {
                        sums.fill([if slide.least.is_some() { T::zero() } else { T::neg_zero() }; LANES]);
                        counts.fill([0; LANES]);
                        present.fill([T::zero(); LANES]);
                        for taps in blocks(slide.width, SPAN) {
                            let values = &mut values[..span + taps.len() - 1];
                            (0..span).for_each(bundle.prefetcher(input, taps.start.cast_signed()));
                            bundle.gather(input, taps.start.cast_signed() - slide.lead.cast_signed(), T::nan(), values);
                            match slide.least {
                                None => add_taps(weights.sub(taps, 0..1), values, &mut sums),
                                Some(_) => add_valid_taps(
                                    weights.sub(taps, 0..1),
                                    values,
                                    [&mut sums, &mut present],
                                    &mut counts,
                                ),
                            }
                        }
                        let tallies = counts.as_flattened().iter().zip(present.as_flattened());
                        for (sum, (&count, &present)) in sums.as_flattened_mut().iter_mut().zip(tallies) {
                            let divisor = if is_mean { present } else { T::one() };
                            *sum =
                                if Some(count) < slide.least || divisor.is_zero() { T::nan() } else { *sum / divisor };
                        }
                        bundle.scatter(&sums, &mut block, (corner.row, corner.col));
                    },
                );
            }
        });
        Ok(())
    }
}

#[inline(always)]
fn add_taps<T: Float>(weights: MatRef<T>, values: &[[T; LANES]], sums: &mut [[T; LANES]]) {
    for (index, sums) in sums.as_chunks_mut::<ROWS_AT_ONCE>().0.iter_mut().enumerate() {
        let mut held = *sums;
        for (tap, under) in values[index * ROWS_AT_ONCE..].windows(ROWS_AT_ONCE).take(weights.rows()).enumerate() {
            let weight = weights.at(tap, 0);
            for row in 0..ROWS_AT_ONCE {
                held[row] = from_fn(|lane| held[row][lane] + weight * under[row][lane]);
            }
        }
        *sums = held;
    }
}

/// The same, but it leaves NaN out, counts the rest, and adds their weights up.
#[inline(always)]
fn add_valid_taps<T: Float>(
    weights: MatRef<T>,
    values: &[[T; LANES]],
    [sums, present]: [&mut [[T; LANES]]; 2],
    counts: &mut [[usize; LANES]],
) {
    for (tap, weight) in weights.iter().enumerate() {
        let totals = sums.as_flattened_mut().iter_mut().zip(present.as_flattened_mut()).zip(counts.as_flattened_mut());
        for (((sum, present), count), &value) in totals.zip(values[tap..].as_flattened()) {
            *sum += if value.is_nan() { T::zero() } else { weight * value };
            *present += if value.is_nan() { T::zero() } else { weight };
            *count += usize::from(!value.is_nan());
        }
    }
}
