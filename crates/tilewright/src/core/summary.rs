//! What the factors say about one matrix, in a form that a device can compute and keep.

use std::f64::consts::LN_2;

use num_traits::Float as _;

use super::complex::Arithmetic;
use super::primitive::larger;
use crate::{Complex, Float, Scalar};

/// The largest entry of a column of U, over the 1-norm of that column of A, above which results are mended. For
/// random, orthogonal and kernel matrices the ratio is near 1 at any order.
pub(crate) const MOST_GROWTH: usize = 64;
/// The same ratio above which a solution that cannot be refined is refused.
pub(crate) const SEVERE_GROWTH: usize = 4096;
/// How far a pivot must stay above the level at which an underflow in elimination could have changed it.
pub(crate) const UNDERFLOW_MARGIN: usize = 1 << 16;

/// `Summary` of `summary.cuh`. A batch has one in each row of a matrix of [`Self::WORDS`] columns. One more row holds
/// the [`Verdict`].
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct Summary {
    /// The 1-norm of A.
    pub norm: f64,
    /// The determinant is `mantissa * 2^exponent`, so that nothing overflows on the way.
    mantissa: Complex<f64>,
    exponent: i32,
    /// `u32::MAX` if no pivot is zero.
    pub first_zero: u32,
    /// The condition number, or a bound on it, once the matrix has been screened.
    pub condition: f32,
    pub flags: u32,
    /// Its matrix's index in the batch, once the flagged ones have been gathered.
    pub member: usize,
}

// SAFETY: the fields are plain numbers, with no padding between them.
unsafe impl bytemuck::Zeroable for Summary {}
// SAFETY: as above.
unsafe impl bytemuck::Pod for Summary {}

/// `Verdict` of `summary.cuh`: whether any summary of a batch has a flag. It is raised by writing the complement of its
/// stamp. A GPU takes a new stamp each time, which saves the launch that would clear it.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct Verdict {
    stamp: u64,
    mark: u64,
    padding: [u64; Summary::WORDS - 2],
}

// SAFETY: the fields are plain numbers, with no padding between them.
unsafe impl bytemuck::Zeroable for Verdict {}
// SAFETY: as above.
unsafe impl bytemuck::Pod for Verdict {}

impl Verdict {
    pub fn is_raised(&self) -> bool {
        self.mark == !self.stamp
    }

    pub fn raise(&mut self) {
        self.mark = !self.stamp;
    }
}

/// The significand in `[0.5, 1)` and the exponent. Zero, Inf and NaN come back as they are.
pub(crate) fn frexp(value: f64) -> (f64, i32) {
    if value == 0.0 || !value.is_finite() {
        return (value, 0);
    }
    let (bits, shift) =
        if value.is_subnormal() { ((value * 2f64.powi(64)).to_bits(), 64) } else { (value.to_bits(), 0) };
    let field = (bits >> 52) & 0x7ff;
    (f64::from_bits(bits ^ ((field ^ 1022) << 52)), field as i32 - 1022 - shift)
}

/// `significand * 2^exponent`, in two steps that together reach beyond both ends of the range.
pub(crate) fn ldexp(significand: f64, exponent: i32) -> f64 {
    let (exponent, power) = (exponent.clamp(-2000, 2000), |exponent| f64::from_bits(((exponent + 1023) as u64) << 52));
    significand * power(exponent / 2) * power(exponent - exponent / 2)
}

/// As [`frexp`], by the larger part.
#[inline(always)]
pub(crate) fn normalised(value: Complex<f64>) -> (Complex<f64>, i32) {
    if value.im == 0.0 {
        let (significand, exponent) = frexp(value.re);
        return (significand.into(), exponent);
    }
    let exponent = frexp(value.largest_part()).1;
    (value.map_parts(|part| ldexp(part, -exponent)), exponent)
}

impl Summary {
    pub const WORDS: usize = 6;

    pub const SINGULAR: u32 = 1;
    pub const NOT_FINITE: u32 = 2;
    /// Growth beyond [`MOST_GROWTH`].
    pub const GROWN: u32 = 4;
    pub const SEVERELY_GROWN: u32 = 8;
    /// Elimination may have overflowed or underflowed.
    pub const NEAR_RANGE_END: u32 = 16;
    /// Screening could not show that the matrix is well-conditioned.
    pub const SUSPECT: u32 = 32;
    /// Only growth has made a pivot zero or not finite, and QR stands in for the factors. The host sets this.
    pub const BROKEN_DOWN: u32 = 64;

    /// From each column's pivot, whether its row was exchanged, its 1-norm in A, and its largest magnitude in U.
    #[inline(always)]
    pub fn of<T: Scalar>(columns: impl Iterator<Item = (T, bool, f64, f64)>) -> Self {
        let mut all = Self {
            norm: 0.0,
            mantissa: Complex::ONE,
            exponent: 0,
            first_zero: u32::MAX,
            condition: 0.0,
            flags: 0,
            member: 0,
        };
        let (flag, mut least) = (|holds: bool, flag: u32| if holds { flag } else { 0 }, f64::INFINITY);
        for (col, (pivot, is_exchanged, sum, top)) in columns.enumerate() {
            let (significand, exponent) = normalised(pivot.to_complex128());
            all.mantissa = all.mantissa.times(if is_exchanged { -significand } else { significand });
            all.exponent = all.exponent.saturating_add(exponent);
            if !(1e-200..1e200).contains(&all.mantissa.abs1()) {
                all.normalise();
            }
            (all.norm, least) = (larger(all.norm, sum), least.min(pivot.modulus()));
            all.first_zero = all.first_zero.min(if pivot.is_zero() { col as u32 } else { u32::MAX });
            all.flags |= flag(pivot.is_zero(), Self::SINGULAR)
                | flag(!pivot.has_finite_parts(), Self::NOT_FINITE | Self::NEAR_RANGE_END)
                // The bound may overflow too, and an overflow in complex arithmetic leaves NaN.
                | flag(!top.is_finite() || top > MOST_GROWTH as f64 * sum, Self::GROWN)
                | flag(top > SEVERE_GROWTH as f64 * sum, Self::SEVERELY_GROWN);
        }
        let floor = T::Real::min_positive_value().widen() * UNDERFLOW_MARGIN as f64 * all.norm.max(1.0);
        all.flags |= flag(least < floor, Self::NEAR_RANGE_END);
        all.normalise();
        all
    }

    fn normalise(&mut self) {
        let (mantissa, exponent) = normalised(self.mantissa);
        (self.mantissa, self.exponent) = (mantissa, self.exponent.saturating_add(exponent));
    }

    pub fn has(&self, flags: u32) -> bool {
        self.flags & flags != 0
    }

    /// Whether the matrix can be solved with.
    pub fn is_regular(&self) -> bool {
        !self.has(Self::SINGULAR | Self::NOT_FINITE) || self.has(Self::BROKEN_DOWN)
    }

    /// Whether it can be, and may yet be singular but for rounding.
    pub fn is_suspect(&self) -> bool {
        self.is_regular() && self.has(Self::SUSPECT)
    }

    /// Whether the matrix is finite, and its factors have grown.
    pub fn has_grown(&self) -> bool {
        self.has(Self::GROWN) && self.norm.is_finite()
    }

    /// Whether they have grown so far that they are of no use without the matrix.
    pub fn is_spoiled(&self) -> bool {
        self.has_grown() && self.has(Self::SEVERELY_GROWN | Self::NOT_FINITE)
    }

    /// The same, with the determinant multiplied by `2^exponent`.
    pub fn scaled(self, exponent: i32) -> Self {
        Self { exponent: self.exponent.saturating_add(exponent), ..self }
    }

    /// The same, with the determinant multiplied by `phase`, whose modulus is 1.
    pub fn turned(self, phase: Complex<f64>) -> Self {
        Self { mantissa: self.mantissa.times(phase), ..self }
    }

    /// The size that the condition estimate gives its vectors, since the inverse of a tiny matrix may overflow.
    pub fn probe_scale<T: Scalar>(&self) -> f64 {
        self.norm.clamp(T::Real::min_positive_value().widen() / T::U, 1.0)
    }

    pub fn det<T: Scalar>(&self) -> T {
        // Adding zero turns -0 into 0.
        T::nearest(self.mantissa.map_parts(|part| ldexp(part, self.exponent))) + T::zero()
    }

    pub fn slogdet<T: Scalar>(&self) -> (T, T::Real) {
        let (size, mantissa) = (self.mantissa.modulus(), self.mantissa);
        let sign = match size {
            0.0 => Complex::ZERO,
            _ if T::IS_COMPLEX => mantissa / size,
            _ => mantissa.re.signum().into(),
        };
        // Near 1, the logarithms of the mantissa and of the power of two would cancel.
        let kept = self.exponent.clamp(-2, 2);
        let log = ldexp(size, kept).ln() + f64::from(self.exponent - kept) * LN_2;
        (T::nearest(sign), T::Real::narrow(log))
    }
}
