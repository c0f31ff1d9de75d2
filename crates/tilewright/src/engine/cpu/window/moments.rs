//! Variance, covariance and correlation, by the merging of Chan, Golub and LeVeque, in f64.

use std::marker::PhantomData;

use super::layout::Entry;
use super::reducers::{Count, Reducer};
use crate::Float;
use crate::core::primitive::{Reduction, Slide};

/// A part has a count, three fields for each series, and for a pair the sum of the products of their deviations. A mean
/// is an anchor, which is one of the values, plus an offset, so that its rounding does not grow with the values' level.
#[derive(Clone, Copy)]
pub(super) struct Moments<T, E, const FIELDS: usize> {
    takes_root: bool,
    least: f64,
    ddof: f64,
    entry: PhantomData<(T, E)>,
}

pub(super) type OfOne<T> = Moments<T, T, 4>;
pub(super) type OfPairs<T> = Moments<T, [T; 2], 8>;

const COUNT: usize = 0;

/// The places of a series' anchor, offset and sum of squared deviations.
#[inline(always)]
const fn fields_of(series: usize) -> [usize; 3] {
    [3 * series + 1, 3 * series + 2, 3 * series + 3]
}

impl<T, E, const FIELDS: usize> Moments<T, E, FIELDS> {
    const SERIES: usize = FIELDS / 4;
    /// The place of what a variance or a covariance divides.
    const PRODUCTS: usize = FIELDS - 1;

    pub fn new(reduction: Reduction, slide: Slide) -> Self {
        let (least, ddof) = (slide.least.unwrap_or(slide.width) as f64, slide.ddof as f64);
        Self { takes_root: reduction.takes_root(), least, ddof, entry: PhantomData }
    }
}

impl<T: Float, E: Entry<T>, const FIELDS: usize> Reducer for Moments<T, E, FIELDS> {
    type Value = T;
    type Entry = E;
    type Part = [f64; FIELDS];

    #[inline(always)]
    fn none() -> [f64; FIELDS] {
        [0.0; FIELDS]
    }
    #[inline(always)]
    fn missing() -> T {
        T::nan()
    }
    #[inline(always)]
    fn part(entry: E) -> [f64; FIELDS] {
        let (mut part, is_present) = ([-0.0; FIELDS], !entry.value(0).is_nan() & !entry.value(1).is_nan());
        part[COUNT] = if is_present { 1.0 } else { 0.0 };
        for series in 0..Self::SERIES {
            part[fields_of(series)[0]] = if is_present { entry.value(series).widen() } else { 0.0 };
        }
        part
    }
    #[inline(always)]
    fn join(a: [f64; FIELDS], b: [f64; FIELDS]) -> [f64; FIELDS] {
        let (mut both, mut gaps) = (b, [0.0; 2]);
        both[COUNT] += a[COUNT];
        let share = a[COUNT] / if both[COUNT] > 1.0 { both[COUNT] } else { 1.0 };
        for (series, gap) in gaps.iter_mut().enumerate().take(Self::SERIES) {
            let [anchor, offset, squares] = fields_of(series);
            both[anchor] = if b[COUNT] > 0.0 { b[anchor] } else { a[anchor] };
            *gap = (both[anchor] - a[anchor]) + (b[offset] - a[offset]);
            both[offset] -= *gap * share;
            // In this order, an empty part adds zero however large the other's values are.
            both[squares] += a[squares] + *gap * share * *gap * b[COUNT];
        }
        if Self::SERIES == 2 {
            both[Self::PRODUCTS] += a[Self::PRODUCTS] + gaps[0] * share * gaps[1] * b[COUNT];
        }
        both
    }
    #[inline(always)]
    fn finish(self, whole: [f64; FIELDS], _: Count) -> T {
        let (count, products) = (whole[COUNT], whole[Self::PRODUCTS]);
        let [first, last] = [fields_of(0), fields_of(Self::SERIES - 1)];
        let is_finite = (whole[first[0]] + whole[first[1]]).is_finite() & (whole[last[0]] + whole[last[1]]).is_finite();
        let (result, exists) = if Self::SERIES == 2 && self.takes_root {
            let scale = whole[first[2]].sqrt() * whole[last[2]].sqrt();
            ((products / scale).clamp(-1.0, 1.0), (scale > 0.0) & scale.is_finite())
        } else {
            let quotient = products / (count - self.ddof);
            (if self.takes_root { quotient.sqrt() } else { quotient }, count > self.ddof)
        };
        T::narrow(if exists & is_finite & (count >= self.least) { result } else { f64::NAN })
    }
}
