//! How a product is cut up to suit the caches and the threads.

use crate::core::layout::Order;
use crate::core::primitive::Gemm;
use crate::engine::cpu::memory::l2_bytes;
use crate::engine::cpu::simd::{Kernels, PAGE};
use crate::{Float, MatRef};

/// Up to this many rows or columns, a product takes as long as reading its large factor.
const THIN: usize = 16;
/// The rows of a large B that are read side by side where they lie: no more than the processor prefetches by itself.
const STREAMED_ROWS: usize = 16;
const MOST_DEPTH: usize = 4096;

#[derive(Clone, Copy, Debug)]
pub(super) struct Plan {
    /// Steps along k between visits to C.
    pub depth: usize,
    /// Whether B is so large, and so little used, that it is read in place from memory.
    pub streams_b: bool,
}

/// The multiple of `unit` that cuts `len` into the fewest near-equal parts of about `most`.
pub(super) fn even_step(len: usize, most: usize, unit: usize) -> usize {
    crate::core::layout::even_part(len, most.next_multiple_of(unit), unit).next_multiple_of(unit)
}

/// The columns of a block of B that stays in L2 while A and C pass through.
pub(in crate::engine::cpu) fn block_cols<T: Float>(kernels: &Kernels<T>, depth: usize) -> usize {
    (l2_bytes() / 2 / (depth * size_of::<T>()) / kernels.tile_cols).max(1) * kernels.tile_cols
}

/// Rows that are whole pages apart share their sets of L1.
pub(super) fn has_crowded_rows<T: Float>(matrix: MatRef<T>) -> bool {
    (matrix.strides().0.unsigned_abs() * size_of::<T>()).is_multiple_of(PAGE)
}

/// Takes a product whose rows of C run along memory. A thin one is turned if its large factor can then be read in
/// place, though its small C must then be rearranged.
pub(super) fn turned<T: Float>(product: Gemm<T>) -> Gemm<T> {
    let (m, k, n) = product.sizes();
    let is_col_major = |operand: MatRef<T>| operand.layout().nearest_order() == Order::ColMajor;
    let is_better = match (m <= n, m.min(n)) {
        (true, 1) => is_col_major(product.b),
        (false, 1) => is_col_major(product.a) && k > 1,
        (true, thin) => thin <= 2 * THIN && n >= 8 * m && k >= 4 * m && is_col_major(product.b),
        (false, thin) => thin <= THIN && m >= 8 * n && k >= 4 * n && is_col_major(product.a),
    };
    if is_better { product.transposed() } else { product }
}

impl Plan {
    pub fn choose<T: Float>(kernels: &Kernels<T>, product: &Gemm<T>) -> Self {
        let (m, k, n) = product.sizes();
        let streams_b = m <= kernels.tile_rows && n >= 4 * kernels.tile_cols && product.b.strides().1 == 1;
        let most = match n.next_multiple_of(kernels.tile_cols) {
            _ if streams_b && (m <= 4 || has_crowded_rows(product.b)) => STREAMED_ROWS / 2,
            _ if streams_b => STREAMED_ROWS,
            // A narrow B leaves room in the cache to read long runs of A.
            narrow @ ..=64 if product.a.strides().1 == 1 => (kernels.depth * 64 / narrow).min(MOST_DEPTH),
            _ => kernels.depth,
        };
        Self { depth: even_step(k, most, 1), streams_b }
    }
}

/// The shape of C's blocks, for up to `threads` that each do one on their own.
pub(super) fn grid<T: Float>(kernels: &Kernels<T>, (m, n): (usize, usize), threads: usize) -> (usize, usize) {
    let shape = |down: usize| (m.div_ceil(down), n.div_ceil(threads / down).next_multiple_of(2 * kernels.lanes).min(n));
    // Each thread reads its own rows of A, and packs its own columns of B.
    let cost = |&(rows, cols): &(usize, usize)| (rows + 16) * (cols + 8);
    (1..=threads).map(shape).min_by_key(cost).unwrap_or((m, n))
}
