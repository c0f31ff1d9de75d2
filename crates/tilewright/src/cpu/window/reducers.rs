//! What a window computes: ways to join values that are associative and commutative, so nothing is ever undone.

use std::marker::PhantomData;

use crate::{Element, Float};

pub(super) trait Reducer: Copy + Sync {
    type Value: Element;
    /// The result for some of a window's values.
    type Part: Copy + Send + Sync;

    fn none() -> Self::Part;
    /// What lies beyond the ends of a series.
    fn missing() -> Self::Value;
    fn part(value: Self::Value) -> Self::Part;
    fn join(a: Self::Part, b: Self::Part) -> Self::Part;
    fn finish(self, whole: Self::Part) -> Self::Value;

    /// A last pass over the results, for what only some calls need.
    #[inline(always)]
    fn scale(self, _results: &mut [Self::Value]) {}
}

/// The sum of floats, or with a width their mean.
#[derive(Clone, Copy)]
pub(super) struct FloatSum<T>(pub Option<T>);

impl<T: Float> Reducer for FloatSum<T> {
    type Value = T;
    type Part = T;

    /// Adding -0 changes no float, not even -0.
    #[inline(always)]
    fn none() -> T {
        T::neg_zero()
    }
    #[inline(always)]
    fn missing() -> T {
        T::nan()
    }
    #[inline(always)]
    fn part(value: T) -> T {
        value
    }
    #[inline(always)]
    fn join(a: T, b: T) -> T {
        a + b
    }
    #[inline(always)]
    fn finish(self, sum: T) -> T {
        sum
    }
    #[inline(always)]
    fn scale(self, sums: &mut [T]) {
        if let Some(width) = self.0 {
            sums.iter_mut().for_each(|sum| *sum /= width);
        }
    }
}

/// A type that has a least and a greatest value.
pub(super) trait Ordered: Element + PartialOrd {
    const RANGE: [Self; 2];
    const NAN: Option<Self>;
}

macro_rules! ordered {
    ($($type:ty: $range:expr, $nan:expr;)*) => {$(
        impl Ordered for $type {
            const RANGE: [Self; 2] = $range;
            const NAN: Option<Self> = $nan;
        }
    )*};
}
ordered! {
    f32: [f32::NEG_INFINITY, f32::INFINITY], Some(f32::NAN);
    f64: [f64::NEG_INFINITY, f64::INFINITY], Some(f64::NAN);
    i32: [i32::MIN, i32::MAX], None;
    i64: [i64::MIN, i64::MAX], None;
}

/// The least or the greatest value. A NaN always wins.
#[derive(Clone, Copy, Default)]
pub(super) struct Extreme<T, const IS_MIN: bool>(PhantomData<T>);

impl<T: Ordered, const IS_MIN: bool> Reducer for Extreme<T, IS_MIN> {
    type Value = T;
    type Part = T;

    #[inline(always)]
    fn none() -> T {
        T::RANGE[usize::from(IS_MIN)]
    }
    #[inline(always)]
    fn missing() -> T {
        T::NAN.unwrap_or(Self::none())
    }
    #[inline(always)]
    fn part(value: T) -> T {
        value
    }
    #[inline(always)]
    fn join(a: T, b: T) -> T {
        let ahead = if IS_MIN { a < b } else { a > b };
        if ahead | a.partial_cmp(&a).is_none() { a } else { b }
    }
    #[inline(always)]
    fn finish(self, extreme: T) -> T {
        extreme
    }
}

/// A reducer of `f64` for floats of type `T`, which leaves NaN out and counts the rest.
#[derive(Clone, Copy)]
pub(super) struct Skipping<T, R> {
    pub least: usize,
    pub is_mean: bool,
    pub types: PhantomData<(T, R)>,
}

impl<T: Float, R: Reducer<Value = f64, Part = f64>> Reducer for Skipping<T, R> {
    type Value = T;
    type Part = (f64, f64);

    #[inline(always)]
    fn none() -> (f64, f64) {
        (R::none(), 0.0)
    }
    #[inline(always)]
    fn missing() -> T {
        T::nan()
    }
    #[inline(always)]
    fn part(value: T) -> (f64, f64) {
        if value.is_nan() { Self::none() } else { (value.widen(), 1.0) }
    }
    #[inline(always)]
    fn join(a: (f64, f64), b: (f64, f64)) -> (f64, f64) {
        (R::join(a.0, b.0), a.1 + b.1)
    }
    #[inline(always)]
    fn finish(self, (value, count): (f64, f64)) -> T {
        T::narrow(match count {
            _ if count < self.least as f64 => f64::NAN,
            _ if self.is_mean => value / count,
            0.0 => {
                if value == 0.0 {
                    0.0
                } else {
                    f64::NAN
                }
            }
            _ => value,
        })
    }
}
