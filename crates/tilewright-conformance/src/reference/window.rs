//! Exact results for every window, in 128-bit fixed point.

use std::collections::VecDeque;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use rayon::prelude::*;
use tilewright::{Align, Element, Float, MatRef, WindowOptions};

use crate::data::signed_unit;

/// Floats are held as multiples of this.
const FLOAT_UNIT: f64 = 1.0 / (1u128 << 80) as f64;

/// An element type whose test values add up exactly as integers.
pub trait Fixed: Element {
    /// The error that the promise allows, as a share of `Σ|x|`.
    const TOLERANCE: f64;
    /// What 1 stands for in fixed point.
    const UNIT: f64;
    /// The missing value, if the type has one.
    const NAN: Option<Self>;

    /// A random value whose sums do not overflow.
    fn draw(rng: &mut Rng) -> Self;

    /// The value in fixed point, or `None` if it is NaN.
    fn fixed(self) -> Option<i128>;
}

/// Such a type whose mean is one too.
pub trait Exact: Fixed<Mean: Fixed> {}
impl<T: Fixed<Mean: Fixed>> Exact for T {}

macro_rules! exact_float {
    ($($type:ident),*) => {$(
        impl Fixed for $type {
            const TOLERANCE: f64 = 64.0 * <$type as Float>::UNIT_ROUNDOFF;
            const UNIT: f64 = FLOAT_UNIT;
            const NAN: Option<Self> = Some($type::NAN);

            fn draw(rng: &mut Rng) -> Self {
                signed_unit(rng) as $type
            }

            fn fixed(self) -> Option<i128> {
                (!self.is_nan()).then(|| (f64::from(self) / FLOAT_UNIT) as i128)
            }
        }
    )*};
}
exact_float!(f32, f64);

macro_rules! exact_integer {
    ($($type:ident up to $most:expr),*) => {$(
        impl Fixed for $type {
            const TOLERANCE: f64 = 0.0;
            const UNIT: f64 = 1.0;
            const NAN: Option<Self> = None;

            fn draw(rng: &mut Rng) -> Self {
                rng.$type(-$most..=$most)
            }

            fn fixed(self) -> Option<i128> {
                Some(self.into())
            }
        }
    )*};
}
exact_integer!(i32 up to 100_000, i64 up to 1i64 << 40);

/// What is computed over a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say all")]
pub enum Operation {
    Sum,
    Mean,
    Min,
    Max,
}

impl Operation {
    /// All four.
    pub const ALL: [Self; 4] = [Self::Sum, Self::Mean, Self::Min, Self::Max];
}

/// How windows lie along each column.
#[derive(Clone, Copy, Debug)]
pub struct Windows {
    /// The values in each.
    pub width: usize,
    /// Which get a result.
    pub align: Align,
    /// If NaN is skipped, the fewest other values that give a result.
    pub min_count: Option<usize>,
}

impl Windows {
    /// Those that lie wholly inside the series, with nothing skipped.
    pub fn full(width: usize) -> Self {
        Self { width, align: Align::Full, min_count: None }
    }

    /// The library's options for these, on axis 0.
    pub fn options(self) -> WindowOptions {
        WindowOptions::new().axis(0).align(self.align).min_count(self.min_count)
    }

    /// Checks the shape of `results`, and calls `check` on stretches of them in parallel, with a way to read a
    /// series' values from the start of the stretch's first window on.
    pub(super) fn for_each_stretch<T: Element, U: Element>(
        self,
        series: MatRef<T>,
        results: MatRef<U>,
        check: impl Fn(&dyn Fn(MatRef<T>, usize) -> Option<T>, MatRef<U>) -> Result<()> + Sync,
    ) -> Result<()> {
        let (lead, len) = match self.align {
            Align::Trailing => (self.width - 1, series.rows()),
            Align::Centered => (self.width / 2, series.rows()),
            _ => (0, series.rows() + 1 - self.width),
        };
        ensure!(results.shape() == (len, series.cols()), "there are {:?} results, not {len} each", results.shape());
        let stretch = self.width.max(1 << 16);
        let stretches = len.div_ceil(stretch);
        (0..stretches * series.cols()).into_par_iter().try_for_each(|index| {
            let (first, col) = (index % stretches * stretch, index / stretches);
            let value = |of: MatRef<T>, i: usize| of.get((first + i).checked_sub(lead)?, col);
            let part = results.block(first..len.min(first + stretch), col..col + 1)?;
            check(&value, part).with_context(|| format!("series {col}, counting windows from {first}"))
        })
    }

    /// Checks every result against the promise. The values must not be infinite, and floats must be multiples of 2^-80.
    pub fn check<T: Exact, U: Fixed>(self, operation: Operation, series: MatRef<T>, results: MatRef<U>) -> Result<()> {
        self.for_each_stretch(series, results, |value, results| {
            let (mut running, value) = (Running::default(), |i| value(series, i).and_then(T::fixed));
            let sign = if operation == Operation::Min { -1 } else { 1 };
            let is_extreme = matches!(operation, Operation::Min | Operation::Max);
            let enter =
                |running: &mut Running, i| value(i).map(|value| running.enter(i, value, is_extreme.then_some(sign)));
            (0..self.width - 1).for_each(|i| _ = enter(&mut running, i));
            for (i, result) in results.iter().enumerate() {
                enter(&mut running, i + self.width - 1);
                let Running { total, magnitude, count, .. } = running;
                let is_right = match (result.fixed(), operation) {
                    (found, _) if count < self.min_count.unwrap_or(self.width) => found.is_none(),
                    (found, Operation::Min | Operation::Max) => {
                        found == running.leaders.front().map(|best| sign * best.1)
                    }
                    (None, operation) => count == 0 && operation == Operation::Mean,
                    (Some(sum), Operation::Sum) => sum.abs_diff(total) as f64 <= T::TOLERANCE * magnitude as f64,
                    (Some(mean), Operation::Mean) => {
                        let error = (mean as f64 * U::UNIT * count as f64 - total as f64 * T::UNIT).abs();
                        count > 0 && error <= (T::TOLERANCE + U::TOLERANCE / 16.0) * magnitude as f64 * T::UNIT
                    }
                };
                ensure!(is_right, "window {i} gives {result:?}; its {count} values sum to {}", total as f64 * T::UNIT);
                value(i).inspect(|&value| running.leave(i, value));
            }
            Ok(())
        })
    }

    /// Checks a stencil's results, or every `step`th of them, against sums that are far more precise than `T`.
    pub fn check_weighted<T: Float>(
        self,
        weights: &[T],
        series: MatRef<T>,
        results: MatRef<T>,
        step: usize,
    ) -> Result<()> {
        self.for_each_stretch(series, results, |value, results| {
            for (i, result) in results.iter().enumerate().step_by(step) {
                let (mut sum, mut lost, mut magnitude, mut count) = (0.0, 0.0, 0.0, 0);
                for (weight, value) in
                    weights.iter().zip(i..).filter_map(|(weight, j)| Some((weight.widen(), value(series, j)?.widen())))
                {
                    if !value.is_nan() {
                        let (term, before) = (weight * value, sum);
                        sum += term;
                        lost +=
                            (before - (sum - (sum - before))) + (term - (sum - before)) + weight.mul_add(value, -term);
                        (magnitude, count) = (magnitude + term.abs(), count + 1);
                    }
                }
                let is_right = match (result.widen() - sum - lost).abs() {
                    _ if count < self.min_count.unwrap_or(self.width) => result.is_nan(),
                    error => error <= (self.width + 1) as f64 * T::UNIT_ROUNDOFF * magnitude,
                };
                ensure!(is_right, "window {i} gives {result}, not {sum} from {count} values");
            }
            Ok(())
        })
    }
}

/// One window's valid values.
#[derive(Default)]
struct Running {
    total: i128,
    magnitude: i128,
    count: usize,
    /// The index and signed value of each that no later one has matched, so the best is first.
    leaders: VecDeque<(usize, i128)>,
}

impl Running {
    fn enter(&mut self, index: usize, value: i128, sign: Option<i128>) {
        (self.total, self.magnitude, self.count) = (self.total + value, self.magnitude + value.abs(), self.count + 1);
        if let Some(signed) = sign.map(|sign| sign * value) {
            while self.leaders.back().is_some_and(|last| last.1 <= signed) {
                self.leaders.pop_back();
            }
            self.leaders.push_back((index, signed));
        }
    }

    fn leave(&mut self, index: usize, value: i128) {
        (self.total, self.magnitude, self.count) = (self.total - value, self.magnitude - value.abs(), self.count - 1);
        if self.leaders.front().is_some_and(|first| first.0 == index) {
            self.leaders.pop_front();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes<T: Exact, U: Fixed>(windows: Windows, operation: Operation, series: &[T], results: &[U]) -> bool {
        windows.check(operation, MatRef::column(series), MatRef::column(results)).is_ok()
    }

    #[test]
    fn a_wrong_or_missing_result_fails() {
        let (two, series) = (Windows::full(2), [1.0, 2.0, 4.0]);
        for (operation, [first, second]) in
            Operation::ALL.into_iter().zip([[3.0, 6.0], [1.5, 3.0], [1.0, 2.0], [2.0, 4.0]])
        {
            assert!(passes(two, operation, &series, &[first, second]));
            for wrong in [&[first, second + 1e-12][..], &[first, f64::NAN], &[first, f64::INFINITY], &[first]] {
                assert!(!passes(two, operation, &series, wrong), "{operation:?} {wrong:?}");
            }
        }
        assert!(passes(two, Operation::Sum, &[1, 2, 3], &[3, 5]) && !passes(two, Operation::Sum, &[1, 2, 3], &[3, 6]));
        let weighted =
            |results: &[f64]| two.check_weighted(&[2.0, -1.0], MatRef::column(&series), MatRef::column(results), 1);
        assert!(
            weighted(&[0.0, 0.0]).is_ok() && weighted(&[0.0, 1e-14]).is_err() && weighted(&[0.0, f64::NAN]).is_err()
        );
    }

    #[test]
    fn a_short_window_must_be_nan() {
        let trailing = Windows { align: Align::Trailing, ..Windows::full(2) };
        assert!(passes(trailing, Operation::Sum, &[1.0, 2.0], &[f64::NAN, 3.0]));
        assert!(!passes(trailing, Operation::Sum, &[1.0, 2.0], &[1.0, 3.0]));
        assert!(passes(Windows { min_count: Some(1), ..trailing }, Operation::Sum, &[1.0, 2.0], &[1.0, 3.0]));
    }
}
