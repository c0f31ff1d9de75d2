//! What a window computes: ways to join values that are associative and commutative, so nothing is ever undone.

use std::marker::PhantomData;

use super::layout::{Entry, Laned};
use crate::{Element, Float};

pub(super) trait Reducer: Copy + Sync {
    type Value: Element;
    type Entry: Entry<Self::Value>;
    /// The result for some of a window's values.
    type Part: Laned;

    fn none() -> Self::Part;
    /// What lies beyond the ends of a series.
    fn missing() -> Self::Value;
    fn part(entry: Self::Entry) -> Self::Part;
    fn join(a: Self::Part, b: Self::Part) -> Self::Part;
    /// The result for a window of at least one value.
    fn finish(self, whole: Self::Part, count: Count) -> Self::Value;

    /// Whether a window of no values gives zero, and not NaN.
    const IS_ZERO_IF_EMPTY: bool = false;
}

/// The number of values in a window.
#[derive(Clone, Copy)]
pub(super) struct Count {
    value: f64,
    reciprocal: f64,
}

impl Count {
    #[inline(always)]
    pub fn of(value: f64) -> Self {
        Self { value, reciprocal: 1.0 / value }
    }
}

/// Writes the methods of a reducer that adds its parts up. Adding -0 changes no float, not even -0.
macro_rules! adding {
    ($value:ty, $part:ty) => {
        type Value = $value;
        type Entry = $value;
        type Part = $part;

        #[inline(always)]
        fn none() -> $part {
            <$part as num_traits::Float>::neg_zero()
        }
        #[inline(always)]
        fn missing() -> $value {
            <$value as num_traits::Float>::nan()
        }
        #[inline(always)]
        fn part(value: $value) -> $part {
            value.into()
        }
        #[inline(always)]
        fn join(a: $part, b: $part) -> $part {
            a + b
        }
    };
}

#[derive(Clone, Copy, Default)]
pub(super) struct Sum<T>(PhantomData<T>);

impl<T: Float> Reducer for Sum<T> {
    adding!(T, T);
    const IS_ZERO_IF_EMPTY: bool = true;

    #[inline(always)]
    fn finish(self, sum: T, _: Count) -> T {
        sum
    }
}

/// The mean of f32, from a sum in f64. That cannot overflow, and its error is too small to move a mean of equal values.
#[derive(Clone, Copy)]
pub(super) struct WideMean;

impl Reducer for WideMean {
    adding!(f32, f64);

    #[inline(always)]
    fn finish(self, sum: f64, count: Count) -> f32 {
        (sum * count.reciprocal) as f32
    }
}

/// The mean of f64, from separate sums of each value's leading 26 bits, scaled down, and of the rest. For up to 2^26
/// values neither sum can overflow, and both are exact if the values are equal.
#[derive(Clone, Copy)]
pub(super) struct SplitMean;

const SPLIT: f64 = (1 << 26) as f64;

impl Reducer for SplitMean {
    type Value = f64;
    type Entry = f64;
    type Part = [f64; 2];

    #[inline(always)]
    fn none() -> [f64; 2] {
        [-0.0; 2]
    }
    #[inline(always)]
    fn missing() -> f64 {
        f64::NAN
    }
    #[inline(always)]
    fn part(value: f64) -> [f64; 2] {
        // A NaN may have all its payload in the low bits, as R's NA has.
        let high = if value.is_nan() { value } else { f64::from_bits(value.to_bits() & !((1 << 27) - 1)) / SPLIT };
        [high, value - high * SPLIT]
    }
    #[inline(always)]
    fn join(a: [f64; 2], b: [f64; 2]) -> [f64; 2] {
        [a[0] + b[0], a[1] + b[1]]
    }
    #[inline(always)]
    fn finish(self, [high, low]: [f64; 2], count: Count) -> f64 {
        // The remainder matters only where the scaled quotient is subnormal, and there it is exact.
        let rough = high / count.value;
        let mean = rough * SPLIT + ((high - rough * count.value) * SPLIT + low) * count.reciprocal;
        if mean.is_nan() { high } else { mean }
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
    type Entry = T;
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
    fn finish(self, extreme: T, _: Count) -> T {
        extreme
    }
}

/// A reducer of floats that leaves NaN out, and counts the rest.
#[derive(Clone, Copy)]
pub(super) struct Skipping<R> {
    pub reducer: R,
    pub least: usize,
}

impl<T: Float, R: Reducer<Value = T, Entry = T>> Reducer for Skipping<R> {
    type Value = T;
    type Entry = T;
    type Part = (R::Part, f64);

    #[inline(always)]
    fn none() -> Self::Part {
        (R::none(), 0.0)
    }
    #[inline(always)]
    fn missing() -> T {
        T::nan()
    }
    #[inline(always)]
    fn part(value: T) -> Self::Part {
        if value.is_nan() { Self::none() } else { (R::part(value), 1.0) }
    }
    #[inline(always)]
    fn join(a: Self::Part, b: Self::Part) -> Self::Part {
        (R::join(a.0, b.0), a.1 + b.1)
    }
    #[inline(always)]
    fn finish(self, (whole, count): Self::Part, _: Count) -> T {
        let (result, if_empty) =
            (self.reducer.finish(whole, Count::of(count)), if R::IS_ZERO_IF_EMPTY { T::zero() } else { T::nan() });
        if count < self.least as f64 {
            T::nan()
        } else if count == 0.0 {
            if_empty
        } else {
            result
        }
    }
}
