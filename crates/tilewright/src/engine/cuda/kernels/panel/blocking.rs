//! The GPU's block sizes for factorisations and symmetric products.

use super::plan::{MOST_BLOCKS, block_width};
use super::{WARP, cholesky, householder};
use crate::core::primitive::{Blocking, Widths};
use crate::engine::cuda::kernels::Cuda;
use crate::{DType, Pivoting};

impl Cuda {
    /// The width of LU's next block step, where `side` is the order of what is left.
    pub fn lu_width(&self, dtype: DType, side: usize, pivoting: Pivoting) -> usize {
        // A complex step is two real ones.
        let (deep, least_side) =
            if dtype.is_complex() { (if side > 12_000 { 1536 } else { 1024 }, 6000) } else { (3072, 10_000) };
        if side > least_side && self.gains_from_depth(dtype, side - deep, deep) {
            deep
        } else {
            block_width(side, pivoting)
        }
    }

    /// A batch hides its panels' waits, and the products of f32 halves need more depth than those of f64.
    pub fn block_sizes(&self, dtype: DType, side: usize) -> Blocking {
        let is_single = match dtype {
            DType::F32 | DType::Complex64 => true,
            DType::F64 | DType::Complex128 | DType::I32 | DType::I64 => false,
        };
        let (cholesky, qr) = match side {
            ..=2048 if dtype == DType::Complex128 => (64, 32),
            ..=2048 => (128, 32),
            2049..=4096 if dtype == DType::Complex64 => (512, 64),
            2049..=4096 => (128, 64),
            4097..=12288 => (512, 256),
            _ if is_single => (1024, 512),
            _ => (512, 256),
        };
        let deep = if side > 24_576 { 8192 } else { 4096 };
        let cholesky = if side > 12_288 && self.gains_from_depth(dtype, side - deep, deep) { deep } else { cholesky };
        let team = if self.has_clusters() && householder::suits_clusters(dtype) { MOST_BLOCKS / 2 } else { 1 };
        Blocking {
            cholesky: Widths { block: cholesky, leaf: cholesky::largest_order(dtype) },
            qr: Widths { block: qr, leaf: WARP },
            tall_block: (16 * side)
                .next_power_of_two()
                .clamp(householder::block_rows(dtype), team * householder::block_rows(dtype)),
            // No tile of a large complex64 product is skipped, so only halving saves its upper triangle.
            whole_square: if dtype == DType::Complex64 { 4096 } else { 16384 },
        }
    }
}
