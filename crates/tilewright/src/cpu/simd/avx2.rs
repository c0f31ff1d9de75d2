//! AVX2 with FMA: 16 registers, 12 of them accumulators. Block sizes suit a 32 KiB L1 and a 512 KiB L2.

use std::arch::x86_64::*;

use super::{Kernels, kernel_table, x86_vector};

x86_vector!(__m256, f32, _mm256_set1_ps, _mm256_loadu_ps, _mm256_storeu_ps, _mm256_mul_ps, _mm256_fmadd_ps);
x86_vector!(__m256d, f64, _mm256_set1_pd, _mm256_loadu_pd, _mm256_storeu_pd, _mm256_mul_pd, _mm256_fmadd_pd);

pub(super) static F32: Kernels<f32> =
    kernel_table!(#[target_feature(enable = "avx2,fma")] __m256, tile: 6 x 2, depth: 384, block_cols: 192);
pub(super) static F64: Kernels<f64> =
    kernel_table!(#[target_feature(enable = "avx2,fma")] __m256d, tile: 6 x 2, depth: 256, block_cols: 128);
