//! What the checks need of a scalar, whether real or complex.

use tilewright::{Complex, Float, Scalar};

/// NumPy's names, which the cases' names use.
#[allow(non_camel_case_types)]
pub(crate) type complex64 = Complex<f32>;
#[allow(non_camel_case_types)]
pub(crate) type complex128 = Complex<f64>;

/// Limits and conversions that hold for every [`Scalar`].
pub trait Checked: Scalar {
    /// The unit roundoff of a part.
    const U: f64 = Self::Real::UNIT_ROUNDOFF;

    /// The least positive part that has all its digits.
    fn least_normal() -> f64 {
        if size_of::<Self::Real>() == 4 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE }
    }

    /// The largest finite part.
    fn largest() -> f64 {
        if size_of::<Self::Real>() == 4 { f32::MAX.into() } else { f64::MAX }
    }

    /// The promised error of a product over `k` steps, in units of `u * |a||b|`.
    fn product_bound(k: usize) -> f64 {
        if Self::IS_COMPLEX { std::f64::consts::SQRT_2 * (2 * k + 20) as f64 } else { (k + 16) as f64 }
    }

    /// The same value with parts of `f64`.
    #[inline(always)]
    fn wide(self) -> Self::Double {
        Self::Double::nearest(self.to_complex128())
    }

    /// This value times a real one, part by part.
    #[inline(always)]
    fn times(self, factor: f64) -> Self {
        Self::nearest(self.to_complex128() * factor)
    }

    /// Whether either part is NaN.
    fn has_nan(self) -> bool {
        self.to_complex128().is_nan()
    }

    /// Whether both parts are finite.
    fn is_bounded(self) -> bool {
        self.to_complex128().is_finite()
    }
}

impl<T: Scalar> Checked for T {}
