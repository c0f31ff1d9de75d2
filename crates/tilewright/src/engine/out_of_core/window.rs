//! Windows over series in host memory.

use super::pipeline::DEPTH;
use super::{LINE_BYTES, OutOfCore, STEP_BYTES};
use crate::core::layout::{Layout, Order};
use crate::core::primitive::Slide;
use crate::core::{View, ViewMut};
use crate::{Element, Error, MatMut, MatRef, Result};

/// A part is this many windows long if there is room, since the values beyond its end are sent twice.
const WINDOWS_IN_PART: usize = 8;
const LEAST_PARTS: usize = 8;

type Compute<'a, T, U> = dyn Fn(Slide, (View<T>, Option<View<T>>), ViewMut<U>) -> Result<()> + 'a;

/// The results and the series in a part. Each place along a series costs `bytes`.
fn part_shape(input: Layout, slide: Slide, bytes: usize, room: usize) -> Option<(usize, usize)> {
    let (results, count, halo) = (slide.results(input.rows), input.cols, slide.width - 1);
    let most = room / DEPTH / bytes;
    let wanted = (input.rows * count / LEAST_PARTS).min(STEP_BYTES / bytes).min(most);
    let long = results.min(slide.width.saturating_mul(WINDOWS_IN_PART));
    let series = match input.nearest_order() {
        Order::ColMajor => wanted / input.rows,
        Order::RowMajor => (wanted / (long + halo)).max(8 * LINE_BYTES / bytes).min(most / (long + halo)),
    };
    let series = count.div_ceil(count.div_ceil(series.max(1)));
    if input.rows * series <= wanted {
        return Some((results, series));
    }
    let longest = (wanted / series).max(long).min((most / series).saturating_sub(halo));
    // The kernels need a whole window in each part, which cutting evenly keeps if the parts could hold two.
    let is_long_enough = longest >= results.min(2 * slide.width);
    if is_long_enough {
        Some((longest.min(results), series))
    } else {
        (input.rows * count <= room / bytes).then_some((results, count))
    }
}

impl OutOfCore {
    /// Has `compute` fill each part of `output` from the values under it. Each column is a series.
    pub(super) fn slide<T: Element, U: Element>(
        &self,
        slide: Slide,
        (input, second): (MatRef<T>, Option<MatRef<T>>),
        output: MatMut<U>,
        compute: &Compute<T, U>,
    ) -> Result<()> {
        let bytes = (1 + usize::from(second.is_some())) * size_of::<T>() + size_of::<U>();
        let (len, (results, count)) = (input.rows(), output.shape());
        let (longest, series) = part_shape(input.layout(), slide, bytes, self.room)
            .ok_or_else(|| self.too_small((DEPTH * bytes) as u128 * 3 * slide.width as u128))?;
        let (down, order) = (results.div_ceil(longest), output.layout().nearest_order());
        let parts = down * count.div_ceil(series);
        let for_values = || self.ring(len.min(longest + slide.width - 1) * series, parts);
        let (mut inputs, mut seconds) = (for_values()?, second.map(|_| for_values()).transpose()?);
        let mut outputs = self.ring(longest * series, parts)?;

        let mut first_overflow: Option<(usize, usize)> = None;
        self.pipeline(|pipeline| {
            for (_, cols, mut rest) in output.into_pieces_of((results, series)) {
                for parts_left in (1..=down).rev() {
                    let (start, height, target);
                    (start, height) = (results - rest.rows(), rest.rows().div_ceil(parts_left));
                    (target, rest) = rest.split_rows(height);
                    let (values, slide) = slide.part(start..start + height, len);
                    pipeline.next_step()?;
                    let mut fetch = |from, ring| pipeline.fetch(MatRef::sub(from, values.clone(), cols.clone()), ring);
                    let values = (
                        fetch(input, &mut inputs)?,
                        second.zip(seconds.as_mut()).map(|(from, ring)| fetch(from, ring)).transpose()?,
                    );
                    let room = outputs.next(target.shape(), order);
                    pipeline.update((target, false), room, |results| match compute(slide, values, results) {
                        // A later part may hold an earlier series' overflow.
                        Err(Error::Overflow { window, series, .. }) => {
                            let place = (cols.start + series, start + window);
                            first_overflow = Some(first_overflow.map_or(place, |first| first.min(place)));
                            Ok(())
                        }
                        outcome => outcome,
                    })?;
                }
            }
            Ok(())
        })?;
        first_overflow.map_or(Ok(()), |(series, window)| Err(Error::Overflow { window, series, dtype: U::DTYPE }))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::Align;

    proptest! {
        #![proptest_config(Config { cases: 20_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn parts_fit_and_hold_a_window(logs in [0.0..22f64, 0.0..28.0, 0.0..20.0, 20.0..34.0], is_col_major: bool, is_full: bool) {
            let [width, more, count, room] = logs.map(|log| log.exp2() as usize);
            let (len, order) = (width + more - 1, if is_col_major { Order::ColMajor } else { Order::RowMajor });
            let slide = Slide::new(width, if is_full { Align::Full } else { Align::Centered }, None);
            let Some((longest, series)) = part_shape(Layout::dense(len, count, order), slide, 16, room) else {
                prop_assert!(3 * width * DEPTH * 16 > room);
                return Ok(());
            };
            let down = slide.results(len).div_ceil(longest);
            let buffers = DEPTH.min(down * count.div_ceil(series));
            prop_assert!(buffers * len.min(longest + width - 1) * series * 16 <= room);
            prop_assert!(down == 1 || slide.results(len) / down >= width);
        }
    }
}
