//! AVX-512F: 32 registers, 24 of them accumulators.

use std::arch::x86_64::*;

use super::table::{Kernels, kernel_table};
use super::vector::register_vector;

register_vector! { __m512, f32,
    fn prefetch(address: *const f32) { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
    fn splat(value: f32) -> Self { _mm512_set1_ps(value) }
    fn load(from: *const f32) -> Self { _mm512_loadu_ps(from) }
    fn store(self, to: *mut f32) { _mm512_storeu_ps(to, self) }
    fn add(self, other: Self) -> Self { _mm512_add_ps(self, other) }
    fn mul(self, other: Self) -> Self { _mm512_mul_ps(self, other) }
    fn div(self, other: Self) -> Self { _mm512_div_ps(self, other) }
    fn mul_add(self, factor: Self, addend: Self) -> Self { _mm512_fmadd_ps(self, factor, addend) }
    fn mul_sub_from(self, factor: Self, minuend: Self) -> Self { _mm512_fnmadd_ps(self, factor, minuend) }
    fn max(self, other: Self) -> Self { _mm512_max_ps(self, other) }
    fn load_first(from: *const f32, len: usize) -> Self { _mm512_maskz_loadu_ps(((1u32 << len) - 1) as u16, from) }
    fn load_last(from: *const f32, len: usize) -> Self { _mm512_maskz_loadu_ps(!(u16::MAX >> len), from.wrapping_sub(16 - len)) }
    fn store_first(self, to: *mut f32, len: usize) { _mm512_mask_storeu_ps(to, ((1u32 << len) - 1) as u16, self) }
    fn abs(self) -> Self { _mm512_abs_ps(self) }
    fn equal_lanes(self, other: Self) -> u32 { _mm512_cmpeq_ps_mask(self, other).into() }
    fn sum_of_lanes(self) -> f32 { _mm512_reduce_add_ps(self) }
    fn max_of_lanes(self) -> f32 { _mm512_reduce_max_ps(self) }
}

register_vector! { __m512d, f64,
    fn prefetch(address: *const f64) { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
    fn splat(value: f64) -> Self { _mm512_set1_pd(value) }
    fn load(from: *const f64) -> Self { _mm512_loadu_pd(from) }
    fn store(self, to: *mut f64) { _mm512_storeu_pd(to, self) }
    fn add(self, other: Self) -> Self { _mm512_add_pd(self, other) }
    fn mul(self, other: Self) -> Self { _mm512_mul_pd(self, other) }
    fn div(self, other: Self) -> Self { _mm512_div_pd(self, other) }
    fn mul_add(self, factor: Self, addend: Self) -> Self { _mm512_fmadd_pd(self, factor, addend) }
    fn mul_sub_from(self, factor: Self, minuend: Self) -> Self { _mm512_fnmadd_pd(self, factor, minuend) }
    fn max(self, other: Self) -> Self { _mm512_max_pd(self, other) }
    fn load_first(from: *const f64, len: usize) -> Self { _mm512_maskz_loadu_pd(((1u32 << len) - 1) as u8, from) }
    fn load_last(from: *const f64, len: usize) -> Self { _mm512_maskz_loadu_pd(!(u8::MAX >> len), from.wrapping_sub(8 - len)) }
    fn store_first(self, to: *mut f64, len: usize) { _mm512_mask_storeu_pd(to, ((1u32 << len) - 1) as u8, self) }
    fn abs(self) -> Self { _mm512_abs_pd(self) }
    fn equal_lanes(self, other: Self) -> u32 { _mm512_cmpeq_pd_mask(self, other).into() }
    fn sum_of_lanes(self) -> f64 { _mm512_reduce_add_pd(self) }
    fn max_of_lanes(self) -> f64 { _mm512_reduce_max_pd(self) }
}

pub(super) static F32: Kernels<f32> =
    kernel_table!(#[target_feature(enable = "avx512f")] __m512, rows: [1 2 3 4 5 6 7 8], vectors: [1 2 3], depth: 512);
pub(super) static F64: Kernels<f64> =
    kernel_table!(#[target_feature(enable = "avx512f")] __m512d, rows: [1 2 3 4 5 6 7 8], vectors: [1 2 3], depth: 384);
