//! NEON, which every AArch64 processor has: 32 registers, 24 of them accumulators.

use std::arch::aarch64::*;
use std::mem::transmute;

use super::table::{Kernels, kernel_table};
use super::vector::register_vector;

#[inline(always)]
unsafe fn prefetch_to_l1<T>(address: *const T) {
    // SAFETY: a prefetch cannot fault.
    unsafe { std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags)) }
}

// NEON has no masked loads or stores, so part of a vector moves as an array does.
register_vector! { float32x4_t, f32,
    fn splat(value: f32) -> Self { vdupq_n_f32(value) }
    fn load(from: *const f32) -> Self { vld1q_f32(from) }
    fn store(self, to: *mut f32) { vst1q_f32(to, self) }
    fn load_first(from: *const f32, len: usize) -> Self { transmute::<[f32; 4], Self>(<[f32; 4]>::load_first(from, len)) }
    fn load_last(from: *const f32, len: usize) -> Self { transmute::<[f32; 4], Self>(<[f32; 4]>::load_last(from, len)) }
    fn store_first(self, to: *mut f32, len: usize) { transmute::<Self, [f32; 4]>(self).store_first(to, len) }
    fn add(self, other: Self) -> Self { vaddq_f32(self, other) }
    fn mul(self, other: Self) -> Self { vmulq_f32(self, other) }
    fn div(self, other: Self) -> Self { vdivq_f32(self, other) }
    fn mul_add(self, factor: Self, addend: Self) -> Self { vfmaq_f32(addend, self, factor) }
    fn mul_sub_from(self, factor: Self, minuend: Self) -> Self { vfmsq_f32(minuend, self, factor) }
    fn abs(self) -> Self { vabsq_f32(self) }
    fn max(self, other: Self) -> Self { vbslq_f32(vcgtq_f32(self, other), self, other) }
    fn equal_lanes(self, other: Self) -> u32 { vaddvq_u32(vandq_u32(vceqq_f32(self, other), vld1q_u32([1, 2, 4, 8].as_ptr()))) }
    fn sum_of_lanes(self) -> f32 { vaddv_f32(vadd_f32(vget_low_f32(self), vget_high_f32(self))) }
    fn max_of_lanes(self) -> f32 { vmaxvq_f32(self) }
    fn prefetch(address: *const f32) { prefetch_to_l1(address) }
}

register_vector! { float64x2_t, f64,
    fn splat(value: f64) -> Self { vdupq_n_f64(value) }
    fn load(from: *const f64) -> Self { vld1q_f64(from) }
    fn store(self, to: *mut f64) { vst1q_f64(to, self) }
    fn load_first(from: *const f64, len: usize) -> Self { transmute::<[f64; 2], Self>(<[f64; 2]>::load_first(from, len)) }
    fn load_last(from: *const f64, len: usize) -> Self { transmute::<[f64; 2], Self>(<[f64; 2]>::load_last(from, len)) }
    fn store_first(self, to: *mut f64, len: usize) { transmute::<Self, [f64; 2]>(self).store_first(to, len) }
    fn add(self, other: Self) -> Self { vaddq_f64(self, other) }
    fn mul(self, other: Self) -> Self { vmulq_f64(self, other) }
    fn div(self, other: Self) -> Self { vdivq_f64(self, other) }
    fn mul_add(self, factor: Self, addend: Self) -> Self { vfmaq_f64(addend, self, factor) }
    fn mul_sub_from(self, factor: Self, minuend: Self) -> Self { vfmsq_f64(minuend, self, factor) }
    fn abs(self) -> Self { vabsq_f64(self) }
    fn max(self, other: Self) -> Self { vbslq_f64(vcgtq_f64(self, other), self, other) }
    fn equal_lanes(self, other: Self) -> u32 { vaddvq_u64(vandq_u64(vceqq_f64(self, other), vld1q_u64([1, 2].as_ptr()))) as u32 }
    fn sum_of_lanes(self) -> f64 { vaddvq_f64(self) }
    fn max_of_lanes(self) -> f64 { vmaxvq_f64(self) }
    fn prefetch(address: *const f64) { prefetch_to_l1(address) }
}

pub(super) static F32: Kernels<f32> = kernel_table!(float32x4_t, rows: [1 2 3 4 5 6 7 8], vectors: [1 2 3], depth: 512);
pub(super) static F64: Kernels<f64> = kernel_table!(float64x2_t, rows: [1 2 3 4 5 6 7 8], vectors: [1 2 3], depth: 256);
