//! AVX2 with FMA: 16 registers, 12 of them accumulators.

use std::arch::x86_64::*;

use super::table::{Kernels, kernel_table};
use super::vector::register_vector;

/// A mask with this many 32-bit words set.
#[inline(always)]
unsafe fn first_words(count: usize) -> __m256i {
    // SAFETY: the callers have AVX2.
    unsafe { _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7)) }
}

#[inline(always)]
unsafe fn last_words(count: usize) -> __m256i {
    // SAFETY: the callers have AVX2.
    unsafe { _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), _mm256_setr_epi32(7, 6, 5, 4, 3, 2, 1, 0)) }
}

/// Stores fewer than 8 words in whole pieces, since a masked store takes dozens of cycles on AMD's cores.
#[inline(always)]
unsafe fn store_words(words: __m256, mut to: *mut f32, count: usize) {
    // SAFETY: the callers have AVX2, and the pieces add up to `count` words.
    unsafe {
        let mut rest = _mm256_castps256_ps128(words);
        if count & 4 != 0 {
            _mm_storeu_ps(to, rest);
            (rest, to) = (_mm256_extractf128_ps::<1>(words), to.add(4));
        }
        if count & 2 != 0 {
            to.cast::<f64>().write_unaligned(_mm_cvtsd_f64(_mm_castps_pd(rest)));
            (rest, to) = (_mm_movehl_ps(rest, rest), to.add(2));
        }
        if count & 1 != 0 {
            _mm_store_ss(to, rest);
        }
    }
}

register_vector! { __m256, f32,
    fn prefetch(address: *const f32) { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
    fn splat(value: f32) -> Self { _mm256_set1_ps(value) }
    fn load(from: *const f32) -> Self { _mm256_loadu_ps(from) }
    fn store(self, to: *mut f32) { _mm256_storeu_ps(to, self) }
    fn add(self, other: Self) -> Self { _mm256_add_ps(self, other) }
    fn mul(self, other: Self) -> Self { _mm256_mul_ps(self, other) }
    fn div(self, other: Self) -> Self { _mm256_div_ps(self, other) }
    fn mul_add(self, factor: Self, addend: Self) -> Self { _mm256_fmadd_ps(self, factor, addend) }
    fn mul_sub_from(self, factor: Self, minuend: Self) -> Self { _mm256_fnmadd_ps(self, factor, minuend) }
    fn max(self, other: Self) -> Self { _mm256_max_ps(self, other) }
    fn load_first(from: *const f32, len: usize) -> Self { _mm256_maskload_ps(from, first_words(len)) }
    fn load_last(from: *const f32, len: usize) -> Self { _mm256_maskload_ps(from.wrapping_sub(8 - len), last_words(len)) }
    fn store_first(self, to: *mut f32, len: usize) { store_words(self, to, len) }
    fn abs(self) -> Self { _mm256_andnot_ps(_mm256_set1_ps(-0.0), self) }
    fn equal_lanes(self, other: Self) -> u32 { _mm256_movemask_ps(_mm256_cmp_ps::<_CMP_EQ_OQ>(self, other)) as u32 }
    fn sum_of_lanes(self) -> f32 {
        let four = _mm_add_ps(_mm256_castps256_ps128(self), _mm256_extractf128_ps::<1>(self));
        let two = _mm_add_ps(four, _mm_movehl_ps(four, four));
        _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)))
    }
    fn max_of_lanes(self) -> f32 {
        let four = _mm_max_ps(_mm256_castps256_ps128(self), _mm256_extractf128_ps::<1>(self));
        let two = _mm_max_ps(four, _mm_movehl_ps(four, four));
        _mm_cvtss_f32(_mm_max_ss(two, _mm_movehdup_ps(two)))
    }
}

register_vector! { __m256d, f64,
    fn prefetch(address: *const f64) { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
    fn splat(value: f64) -> Self { _mm256_set1_pd(value) }
    fn load(from: *const f64) -> Self { _mm256_loadu_pd(from) }
    fn store(self, to: *mut f64) { _mm256_storeu_pd(to, self) }
    fn add(self, other: Self) -> Self { _mm256_add_pd(self, other) }
    fn mul(self, other: Self) -> Self { _mm256_mul_pd(self, other) }
    fn div(self, other: Self) -> Self { _mm256_div_pd(self, other) }
    fn mul_add(self, factor: Self, addend: Self) -> Self { _mm256_fmadd_pd(self, factor, addend) }
    fn mul_sub_from(self, factor: Self, minuend: Self) -> Self { _mm256_fnmadd_pd(self, factor, minuend) }
    fn max(self, other: Self) -> Self { _mm256_max_pd(self, other) }
    fn load_first(from: *const f64, len: usize) -> Self { _mm256_maskload_pd(from, first_words(2 * len)) }
    fn load_last(from: *const f64, len: usize) -> Self { _mm256_maskload_pd(from.wrapping_sub(4 - len), last_words(2 * len)) }
    fn store_first(self, to: *mut f64, len: usize) { store_words(_mm256_castpd_ps(self), to.cast(), 2 * len) }
    fn abs(self) -> Self { _mm256_andnot_pd(_mm256_set1_pd(-0.0), self) }
    fn equal_lanes(self, other: Self) -> u32 { _mm256_movemask_pd(_mm256_cmp_pd::<_CMP_EQ_OQ>(self, other)) as u32 }
    fn sum_of_lanes(self) -> f64 {
        let two = _mm_add_pd(_mm256_castpd256_pd128(self), _mm256_extractf128_pd::<1>(self));
        _mm_cvtsd_f64(_mm_add_sd(two, _mm_unpackhi_pd(two, two)))
    }
    fn max_of_lanes(self) -> f64 {
        let two = _mm_max_pd(_mm256_castpd256_pd128(self), _mm256_extractf128_pd::<1>(self));
        _mm_cvtsd_f64(_mm_max_sd(two, _mm_unpackhi_pd(two, two)))
    }
}

pub(super) static F32: Kernels<f32> =
    kernel_table!(#[target_feature(enable = "avx2,fma")] __m256, rows: [1 2 3 4 5 6], vectors: [1 2], depth: 512);
pub(super) static F64: Kernels<f64> =
    kernel_table!(#[target_feature(enable = "avx2,fma")] __m256d, rows: [1 2 3 4 5 6], vectors: [1 2], depth: 256);
