//! The exponentially weighted mean, which takes each series from its start.

use super::job::{FLOPS_PER_VALUE, Job};
use super::lanes::LANES;
use crate::Float;

/// Rows of neighbouring series that are still in the cache when the next series comes to them.
const STRETCH: usize = 256;

impl<T: Float> Job<'_, T, T> {
    pub fn decay(self, factor: f64) {
        let (input, (rows, cols)) = (self.input, self.output.shape());
        let team = self.cpu.team(4.0 * FLOPS_PER_VALUE * rows as f64 * cols as f64);
        let across = cols.div_ceil(team.size()).min(8 * LANES);
        team.for_each_block(self.output, (rows, across), &|_, first, mut block| {
            let mut states = [(f64::NAN, 0.0); 8 * LANES];
            for start in (0..rows).step_by(STRETCH) {
                for (col, state) in states.iter_mut().enumerate().take(block.cols()) {
                    let (mut mean, mut weight) = *state;
                    for row in start..rows.min(start + STRETCH) {
                        let (value, kept) = (input.at(row, first + col).widen(), weight * factor);
                        (mean, weight) = match value.is_finite() {
                            // What is left of a weight is dropped before it is subnormal, which is slow.
                            false => (mean, if kept < f64::MIN_POSITIVE { 0.0 } else { kept }),
                            true if kept == 0.0 => (value, 1.0),
                            true => (value + (mean - value) * (kept / (kept + 1.0)), kept + 1.0),
                        };
                        *block.at_mut(row, col) = T::narrow(mean);
                    }
                    *state = (mean, weight);
                }
            }
        });
    }
}
