//! Plain arrays of 16 bytes, which the compiler turns into SSE2 or NEON.

use super::{Kernels, Vector, kernel_table, mul_add};
use crate::Float;

impl<T: Float, const N: usize> Vector for [T; N] {
    type Scalar = T;
    const LANES: usize = N;
    const FUSED: bool = cfg!(any(target_arch = "aarch64", target_feature = "fma"));

    #[inline(always)]
    unsafe fn splat(value: T) -> Self {
        [value; N]
    }

    #[inline(always)]
    unsafe fn load(from: *const T) -> Self {
        // SAFETY: the caller's pointer covers `N` values, and an array is aligned as its elements are.
        unsafe { from.cast::<Self>().read() }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut T) {
        // SAFETY: as in `load`.
        unsafe { to.cast::<Self>().write(self) }
    }

    #[inline(always)]
    unsafe fn mul(self, other: Self) -> Self {
        std::array::from_fn(|lane| self[lane] * other[lane])
    }

    #[inline(always)]
    unsafe fn mul_add(self, factor: Self, addend: Self) -> Self {
        std::array::from_fn(|lane| mul_add::<Self>(self[lane], factor[lane], addend[lane]))
    }
}

pub(super) static F32: Kernels<f32> = kernel_table!([f32; 4], tile: 4 x 2, depth: 256, block_cols: 192);
pub(super) static F64: Kernels<f64> = kernel_table!([f64; 2], tile: 4 x 2, depth: 256, block_cols: 96);
