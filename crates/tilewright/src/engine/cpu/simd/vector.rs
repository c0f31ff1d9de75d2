//! What the kernels need of an instruction set.

use crate::Float;

/// A register's worth of floats.
///
/// # Safety
/// Every method needs the implementing type's instruction set. Pointers must cover `LANES` values, or the `len` given.
pub(super) trait Vector: Copy {
    type Scalar: Float;
    const LANES: usize;
    /// Whether the processor has a fused multiply-add. Without one, `f64::mul_add` is a slow library call.
    const FUSED: bool = true;

    unsafe fn splat(value: Self::Scalar) -> Self;
    unsafe fn load(from: *const Self::Scalar) -> Self;
    unsafe fn store(self, to: *mut Self::Scalar);
    /// Loads fewer than `LANES` values. The other lanes are zero.
    unsafe fn load_first(from: *const Self::Scalar, len: usize) -> Self;
    /// The same into the last lanes.
    unsafe fn load_last(from: *const Self::Scalar, len: usize) -> Self;
    unsafe fn store_first(self, to: *mut Self::Scalar, len: usize);
    unsafe fn add(self, other: Self) -> Self;
    unsafe fn mul(self, other: Self) -> Self;
    unsafe fn div(self, other: Self) -> Self;
    /// `self * factor + addend`.
    unsafe fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// `minuend - self * factor`.
    unsafe fn mul_sub_from(self, factor: Self, minuend: Self) -> Self;
    unsafe fn abs(self) -> Self;
    /// The greater in each lane, or `other` if `self` is NaN.
    unsafe fn max(self, other: Self) -> Self;
    /// A bit for each lane that is equal.
    unsafe fn equal_lanes(self, other: Self) -> u32;
    /// Adds one half to the other until one lane is left, so that rotating the lanes changes nothing.
    unsafe fn sum_of_lanes(self) -> Self::Scalar;
    /// No lane may be NaN.
    unsafe fn max_of_lanes(self) -> Self::Scalar;
    /// Asks for a cache line to be brought into L1. Any address is allowed.
    #[inline(always)]
    unsafe fn prefetch(_address: *const Self::Scalar) {}
}

/// The values before the first aligned vector, if that is the same in each row and the rows are long enough to gain.
/// A load that straddles two cache lines counts as two.
#[inline(always)]
pub(super) fn unaligned_head<V: Vector>(first: *const V::Scalar, len: usize, pitch: isize) -> usize {
    const LEAST_VECTORS: usize = 16;
    let gains = len >= LEAST_VECTORS * V::LANES && pitch.unsigned_abs().is_multiple_of(V::LANES);
    if gains { first.addr().wrapping_neg() % size_of::<V>() / size_of::<V::Scalar>() } else { 0 }
}

/// `minuend - a * b` on scalars, rounded as `V` rounds it.
#[inline(always)]
pub(super) fn mul_sub_from<V: Vector>(a: V::Scalar, b: V::Scalar, minuend: V::Scalar) -> V::Scalar {
    if V::FUSED { num_traits::Float::mul_add(-a, b, minuend) } else { minuend - a * b }
}

/// Divides many vectors by one number.
#[derive(Clone, Copy)]
pub(super) struct Divisor<V> {
    value: V,
    reciprocal: V,
    /// Whether the reciprocal, and the remainders that correct it, are far from the ends of the range.
    is_moderate: bool,
}

impl<V: Vector> Divisor<V> {
    /// # Safety
    /// The processor must have `V`'s instruction set.
    #[inline(always)]
    pub unsafe fn new(value: V::Scalar) -> Self {
        use num_traits::Float as _;
        let is_moderate = V::FUSED && (1e-18..1e18).contains(&value.abs().widen());
        // SAFETY: the caller's contract.
        unsafe { Self { value: V::splat(value), reciprocal: V::splat(value.recip()), is_moderate } }
    }

    /// A product with the reciprocal, corrected once by its remainder, is several times faster than a division. It is
    /// exact when the quotient is, so equal rows still cancel to a zero pivot.
    #[inline(always)]
    pub fn divide(self, dividend: V) -> V {
        // SAFETY: a `Divisor` is made only where the instruction set is present.
        unsafe {
            if !self.is_moderate {
                return dividend.div(self.value);
            }
            let rough = dividend.mul(self.reciprocal);
            rough.mul_sub_from(self.value, dividend).mul_add(self.reciprocal, rough)
        }
    }
}

/// Implements [`Vector`] for a register type. Each method is given as an expression in its arguments.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! register_vector {
    ($register:ty, $scalar:ty, $(fn $name:ident($($argument:tt)*) $(-> $result:ty)? $body:block)*) => {
        #[allow(unsafe_op_in_unsafe_fn, reason = "each body is a few intrinsics, with the trait's own contract")]
        impl $crate::engine::cpu::simd::vector::Vector for $register {
            type Scalar = $scalar;
            const LANES: usize = size_of::<$register>() / size_of::<$scalar>();

            $(#[inline(always)] unsafe fn $name($($argument)*) $(-> $result)? $body)*
        }
    };
}
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub(super) use register_vector;
