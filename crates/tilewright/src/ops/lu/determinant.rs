//! Determinants, with the exponent kept apart so that nothing overflows on the way.

use std::f64::consts::LN_2;

use super::Lu;
use crate::{Float, Place, Result};

/// `mantissa * 2^exponent`. The mantissa's magnitude is in `[1, 2)` unless it is zero or not finite.
pub(super) struct Product {
    mantissa: f64,
    exponent: i64,
}

impl Product {
    fn of(value: f64) -> Self {
        const SUBNORMAL_SHIFT: i32 = 64;
        if value == 0.0 || !value.is_finite() {
            return Self { mantissa: value, exponent: 0 };
        }
        let shift = if value.is_subnormal() { SUBNORMAL_SHIFT } else { 0 };
        let bits = (value * 2f64.powi(shift)).to_bits();
        let field = (bits >> 52) & 0x7ff;
        Self {
            mantissa: f64::from_bits(bits ^ ((field ^ 1023) << 52)),
            exponent: field as i64 - 1023 - i64::from(shift),
        }
    }

    fn times(self, factor: f64) -> Self {
        let factor = Self::of(factor);
        let product = Self::of(self.mantissa * factor.mantissa);
        Self { exponent: product.exponent + self.exponent + factor.exponent, ..product }
    }

    /// The determinant of a matrix with this diagonal in U, after this many row exchanges.
    pub fn of_pivots<T: Float>(diagonal: &[T], exchanges: usize) -> Self {
        let sign = Self::of(if exchanges.is_multiple_of(2) { 1.0 } else { -1.0 });
        diagonal.iter().fold(sign, |product, pivot| product.times(pivot.widen()))
    }

    pub fn value<T: Float>(self) -> T {
        // Two steps, each a normal power of two, reach beyond both ends of the range.
        let exponent = self.exponent.clamp(-2000, 2000) as i32;
        // Adding zero turns -0 into 0.
        T::narrow(self.mantissa * 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2)) + T::zero()
    }

    pub fn sign_and_log<T: Float>(self) -> (T, T) {
        let Self { mantissa, exponent } = self;
        let sign = if mantissa == 0.0 { 0.0 } else { mantissa.signum() };
        // Just under 1, the two terms of the sum would cancel.
        let log =
            if exponent == -1 { (mantissa.abs() / 2.0).ln() } else { mantissa.abs().ln() + exponent as f64 * LN_2 };
        (T::narrow(sign), T::narrow(log))
    }
}

impl<T: Float, P: Place> Lu<T, P> {
    /// The determinant. It is infinite or zero only if the true value is out of range; then use
    /// [`slogdet`](Self::slogdet).
    pub fn det(&self) -> Result<T> {
        Ok(self.signed_pivot_product()?.value())
    }

    /// The determinant's sign (-1, 0 or 1) and the natural logarithm of its magnitude. A singular matrix gives
    /// `(0, -inf)`.
    pub fn slogdet(&self) -> Result<(T, T)> {
        Ok(self.signed_pivot_product()?.sign_and_log())
    }

    fn signed_pivot_product(&self) -> Result<Product> {
        self.order("a determinant")?;
        let exchanges = self.pivots.iter().enumerate().filter(|&(row, &partner)| row != partner).count();
        Ok(Product::of_pivots(&self.diagonal, exchanges))
    }
}
