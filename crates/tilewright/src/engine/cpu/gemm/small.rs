//! Products that are over before a plan could be made.

use crate::core::primitive::Gemm;
use crate::engine::cpu::copy;
use crate::engine::cpu::memory::with_scratch;
use crate::engine::cpu::simd::{self, Cache, Kernels, transpose};
use crate::{CpuIsa, Float, MatMut, Order};

/// In multiply-adds.
const SMALL_VOLUME: usize = 40 * 40 * 40;
const AVX2_BYTES: usize = 32;

/// Does a small product with no planning and no threads, or else gives it back.
#[inline(always)]
pub(crate) fn gemm_if_small<T: Float>(isa: CpuIsa, product: Gemm<T>) -> Option<Gemm<T>> {
    let (m, k, n) = product.sizes();
    if !((m | k | n) < 1 << 10 && (1..=SMALL_VOLUME).contains(&(m * k * n))) || product.alpha.is_zero() {
        return Some(product);
    }
    if m.min(n) == 1 {
        return with_a_vector(simd::kernels(isa), product);
    }
    let product = if product.c.view().strides().0 == 1 { product.transposed() } else { product };
    if product.c.view().strides().1 != 1 {
        return Some(product);
    }
    // A wider vector would be mostly masked, and straddle more cache lines.
    let is_narrow = product.c.cols() * size_of::<T>() <= AVX2_BYTES;
    let kernels = simd::kernels::<T>(if is_narrow { isa.min(CpuIsa::Avx2) } else { isa });
    let (scalars, a) = ((product.alpha, product.beta), product.a);
    match kernels.right_in_place(product.b) {
        Some(b) => kernels.multiply(scalars, a, b, product.c, Cache::Warm),
        None => return by_copy_of_b(kernels, product),
    }
    None
}

#[inline(never)]
fn with_a_vector<'a, T: Float>(kernels: &Kernels<T>, product: Gemm<'a, T>) -> Option<Gemm<'a, T>> {
    let Gemm { alpha, a, b, beta, mut c } = if product.c.cols() == 1 { product } else { product.transposed() };
    match (a.strides(), b.dense_slice(Order::ColMajor)) {
        ((_, 1), Some(x)) => kernels.dots((alpha, beta), a, x, c),
        ((1, _), _) if c.layout().is_dense(Order::ColMajor) => {
            kernels.combine_rows((alpha, beta), b.t(), a.t(), c.view_mut().into_dense_slice(Order::ColMajor)?)
        }
        _ => return Some(Gemm { alpha, a, b, beta, c }),
    }
    None
}

#[inline(never)]
fn by_copy_of_b<'a, T: Float>(kernels: &Kernels<T>, mut product: Gemm<'a, T>) -> Option<Gemm<'a, T>> {
    let Gemm { alpha, a, b, beta, .. } = product;
    let multiply = |values: &mut [T]| {
        let mut rows = MatMut::at_start_of(values, b.shape(), Order::RowMajor);
        if b.strides().0 == 1 {
            transpose(b.t(), rows.view_mut())
        } else {
            copy(b, rows.view_mut())
        }
        let b = kernels.right_in_place(rows.view()).expect("contiguous rows");
        kernels.multiply((alpha, beta), a, b, product.c.view_mut(), Cache::Warm);
    };
    with_scratch(b.rows() * b.cols(), multiply).err().map(|_| product)
}
