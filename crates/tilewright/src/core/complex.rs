//! Arithmetic that is the same for real and complex scalars. `common.cuh` and `pivot.cuh` have it for the GPU.

use num_traits::{Float as _, Zero};

use super::summary::{frexp, ldexp};
use crate::{Complex, DType, Element, Float, Scalar};

/// The conjugate, of any element.
#[inline(always)]
pub(crate) fn conjugated<T: Element>(value: T) -> T {
    match T::DTYPE {
        DType::Complex64 => bytemuck::cast(bytemuck::cast::<T, Complex<f32>>(value).conj()),
        DType::Complex128 => bytemuck::cast(bytemuck::cast::<T, Complex<f64>>(value).conj()),
        DType::F32 | DType::F64 | DType::I32 | DType::I64 => value,
    }
}

/// Methods that are kept out of [`Scalar`], and so out of the API.
pub(crate) trait Arithmetic: Scalar {
    /// The values that it is stored as.
    const PARTS: usize = if Self::IS_COMPLEX { 2 } else { 1 };
    /// The unit roundoff of each part.
    const U: f64 = Self::Real::UNIT_ROUNDOFF;

    #[inline(always)]
    fn from_real(value: Self::Real) -> Self {
        Self::from_parts(value, Self::Real::zero())
    }

    /// NaN in each part.
    fn not_a_number() -> Self {
        Self::from_parts(Self::Real::nan(), Self::Real::nan())
    }

    #[inline(always)]
    fn map_parts(self, change: impl Fn(Self::Real) -> Self::Real) -> Self {
        Self::from_parts(change(self.parts().0), change(self.parts().1))
    }

    #[inline(always)]
    fn has_finite_parts(self) -> bool {
        self.parts().0.is_finite() && self.parts().1.is_finite()
    }

    /// `|re| + |im|`, by which LAPACK chooses pivots.
    #[inline(always)]
    fn abs1(self) -> Self::Real {
        let (re, im) = self.parts();
        if Self::IS_COMPLEX { re.abs() + im.abs() } else { re.abs() }
    }

    /// The larger magnitude of the two parts.
    #[inline(always)]
    fn largest_part(self) -> Self::Real {
        let (re, im) = self.parts();
        if Self::IS_COMPLEX && im.abs() > re.abs() { im.abs() } else { re.abs() }
    }

    #[inline(always)]
    fn scaled(self, factor: Self::Real) -> Self {
        self.map_parts(|part| part * factor)
    }

    /// The product with `i`, which is exact.
    #[inline(always)]
    fn rotated(self) -> Self {
        Self::from_parts(-self.parts().1, self.parts().0)
    }

    /// The product with a factor whose zero part is left out, so that it turns no Inf into NaN.
    #[inline(always)]
    fn times(self, factor: Self) -> Self {
        match factor.parts() {
            (re, im) if im.is_zero() => self.scaled(re),
            (re, im) if re.is_zero() => self.rotated().scaled(im),
            _ => self * factor,
        }
    }

    /// The value with a modulus of 1 that points the same way. That of zero is 1.
    fn phase(self) -> Self {
        let value = self.to_complex128();
        if !Self::IS_COMPLEX || value.is_zero() {
            return Self::nearest(1f64.copysign(value.re));
        }
        let moderate = value.map_parts(|part| ldexp(part, -frexp(value.largest_part()).1));
        Self::nearest(moderate / moderate.modulus())
    }

    #[inline(always)]
    fn over(self, divisor: Self) -> Self {
        Divisor::new(divisor).divide(self)
    }
}

impl<T: Scalar> Arithmetic for T {}

/// Divides many values by one. Nothing overflows unless a quotient does, and a value over itself is exactly 1, so that
/// equal rows cancel to a zero pivot.
#[derive(Clone, Copy)]
pub(crate) struct Divisor<T: Scalar> {
    /// A power of two, and the divisor times that, whose larger part is from 1/4 to 1/2.
    scale: T::Real,
    scaled: T,
    square: T::Real,
}

impl<T: Scalar> Divisor<T> {
    #[inline(always)]
    pub fn new(value: T) -> Self {
        if !T::IS_COMPLEX {
            return Self { scale: num_traits::one(), scaled: value, square: num_traits::one() };
        }
        let most = 1 - frexp(T::Real::min_positive_value().widen()).1;
        let scale = T::Real::narrow(ldexp(1.0, (-1 - frexp(value.largest_part().widen()).1).clamp(-most, most)));
        let (re, im) = value.scaled(scale).parts();
        Self { scale, scaled: T::from_parts(re, im), square: re * re + im * im }
    }

    #[inline(always)]
    pub fn divide(self, dividend: T) -> T {
        if !T::IS_COMPLEX {
            return dividend / self.scaled;
        }
        (dividend.scaled(self.scale) * self.scaled.conjugate()).map_parts(|part| part / self.square)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotients_and_moduli_reach_both_ends_of_the_range() {
        for size in [f64::MAX / 8.0, 1e200, 1.0, 1e-200, 8.0 * f64::MIN_POSITIVE, 5e-324] {
            let (a, b) = (Complex::new(3.0 * size, 4.0 * size), Complex::new(4.0 * size, -3.0 * size));
            assert_eq!(a.over(a), Complex::new(1.0, 0.0), "{size}");
            assert!((a.over(b) - Complex::I).norm() < 4e-16, "{size}");
            assert!((a.modulus() / size - 5.0).abs() < 2e-15, "{size}");
            assert!((a.phase() - Complex::new(0.6, 0.8)).norm() < 4e-16, "{size}");
        }
    }

    #[test]
    fn a_zero_part_of_a_factor_makes_no_nan() {
        let value = Complex::new(f64::INFINITY, 1.0);
        assert_eq!(value.times(Complex::new(2.0, 0.0)), Complex::new(f64::INFINITY, 2.0));
        assert_eq!(value.times(Complex::I), Complex::new(-1.0, f64::INFINITY));
    }
}
