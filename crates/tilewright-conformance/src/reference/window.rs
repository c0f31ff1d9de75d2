//! Exact window sums, in 128-bit fixed point.

use anyhow::{Result, ensure};
use fastrand::Rng;
use rayon::prelude::*;
use tilewright::Element;

use crate::data::signed_unit;

/// Floats are held as multiples of this.
const FLOAT_UNIT: f64 = 1.0 / (1u128 << 80) as f64;

/// An element type whose test values add up exactly as integers.
pub trait Exact: Element {
    /// The error that the promise allows, as a share of `Σ|x|`.
    const TOLERANCE: f64;

    /// A random value whose sums do not overflow.
    fn draw(rng: &mut Rng) -> Self;

    /// The value in fixed point, or `None` if it is not finite.
    fn fixed(self) -> Option<i128>;
}

macro_rules! exact_float {
    ($($type:ty),*) => {$(
        impl Exact for $type {
            const TOLERANCE: f64 = 64.0 * <$type as tilewright::Float>::UNIT_ROUNDOFF;

            fn draw(rng: &mut Rng) -> Self {
                signed_unit(rng) as $type
            }

            fn fixed(self) -> Option<i128> {
                self.is_finite().then(|| (f64::from(self) / FLOAT_UNIT) as i128)
            }
        }
    )*};
}
exact_float!(f32, f64);

macro_rules! exact_integer {
    ($($type:ident up to $most:expr),*) => {$(
        impl Exact for $type {
            const TOLERANCE: f64 = 0.0;

            fn draw(rng: &mut Rng) -> Self {
                rng.$type(-$most..=$most)
            }

            fn fixed(self) -> Option<i128> {
                Some(self.into())
            }
        }
    )*};
}
exact_integer!(i32 up to 1000, i64 up to 1i64 << 40);

/// Checks every sum against the promise. The values must be finite, and floats must be multiples of 2^-80.
pub fn check_sums<T: Exact>(series: &[T], width: usize, sums: &[T]) -> Result<()> {
    ensure!(sums.len() + width == series.len() + 1, "{} values give {} sums of {width}", series.len(), sums.len());
    let stretch = width.max(1 << 16);
    sums.par_chunks(stretch).enumerate().try_for_each(|(index, sums)| {
        let value = |i: usize| series[index * stretch + i].fixed().unwrap_or_default();
        let (mut total, mut magnitude) = (0..width - 1).fold((0, 0), |(t, m), i| (t + value(i), m + value(i).abs()));
        for (i, sum) in sums.iter().enumerate() {
            let (entering, leaving) = (value(i + width - 1), value(i));
            (total, magnitude) = (total + entering, magnitude + entering.abs());
            let error = sum.fixed().map_or(f64::NAN, |sum| sum.abs_diff(total) as f64);
            let (window, share) = (index * stretch + i, || error / magnitude as f64);
            ensure!(
                error <= T::TOLERANCE * magnitude as f64,
                "window {window} is {sum:?}: off by {:.3e} of Σ|x|",
                share()
            );
            (total, magnitude) = (total - leaving, magnitude - leaving.abs());
        }
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_or_missing_sum_fails() {
        assert!(check_sums(&[1.0, 2.0, 3.0], 2, &[3.0, 5.0]).is_ok());
        assert!(check_sums(&[1.0, 2.0, 3.0], 2, &[3.0, 5.000_000_000_001]).is_err());
        assert!(check_sums(&[1.0, 2.0, 3.0], 2, &[3.0, f64::NAN]).is_err());
        assert!(check_sums(&[1, 2, 3], 2, &[3, 6]).is_err());
        assert!(check_sums(&[1, 2, 3], 2, &[3]).is_err());
    }
}
