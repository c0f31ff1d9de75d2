//! AVX-512F: 32 registers, 24 of them accumulators. Block sizes suit an L2 of 1 MiB or more.

use std::arch::x86_64::*;

use super::{Kernels, kernel_table, x86_vector};

x86_vector!(__m512, f32, _mm512_set1_ps, _mm512_loadu_ps, _mm512_storeu_ps, _mm512_mul_ps, _mm512_fmadd_ps);
x86_vector!(__m512d, f64, _mm512_set1_pd, _mm512_loadu_pd, _mm512_storeu_pd, _mm512_mul_pd, _mm512_fmadd_pd);

pub(super) static F32: Kernels<f32> =
    kernel_table!(#[target_feature(enable = "avx512f")] __m512, tile: 8 x 3, depth: 512, block_cols: 384);
pub(super) static F64: Kernels<f64> =
    kernel_table!(#[target_feature(enable = "avx512f")] __m512d, tile: 8 x 3, depth: 384, block_cols: 240);
