//! The micro-kernel: one tile of C in registers, updated from packed panels.

use num_traits::Zero;

use super::{Packed, Vector};
use crate::MatMut;
use crate::layout::blocks;

/// Steps along k per loop iteration.
const UNROLL: usize = 4;

/// Updates all of `c`, one `ROWS × COLS` tile at a time. `COLS` is `VECTORS` registers wide.
///
/// # Safety
/// The processor must have `V`'s instruction set.
#[inline(always)]
pub(super) unsafe fn multiply<V: Vector, const ROWS: usize, const VECTORS: usize, const COLS: usize>(
    operands: Packed<V::Scalar>,
    mut c: MatMut<V::Scalar>,
) {
    const { assert!(COLS == VECTORS * V::LANES) };
    let (row_stride, col_stride) = c.view().strides();
    // A panel of A stays in L1 while the panels of B stream past it from L2, along the rows of C.
    for (rows, a) in blocks(c.rows(), ROWS).zip(operands.a.chunks_exact(ROWS * operands.depth)) {
        for (cols, b) in blocks(c.cols(), COLS).zip(operands.b.chunks_exact(COLS * operands.depth)) {
            let panels = Packed { a, b, ..operands };
            let mut tile = c.view_mut().sub(rows.clone(), cols);
            if tile.shape() == (ROWS, COLS) && col_stride == 1 {
                // SAFETY: the tile is whole and its rows are contiguous.
                unsafe { update_tile::<V, ROWS, VECTORS>(panels, tile.as_mut_ptr(), row_stride) };
                continue;
            }
            // Edges go through the same arithmetic, so the result does not depend on where the tiles fall.
            let mut whole = [[V::Scalar::zero(); COLS]; ROWS];
            if !operands.beta.is_zero() {
                for (row, values) in whole.iter_mut().enumerate().take(tile.rows()) {
                    (0..tile.cols()).zip(values).for_each(|(col, value)| *value = tile.view().at(row, col));
                }
            }
            // SAFETY: `whole` is a contiguous tile.
            unsafe { update_tile::<V, ROWS, VECTORS>(panels, whole.as_mut_ptr().cast(), COLS as isize) };
            for (row, values) in whole.iter().enumerate().take(tile.rows()) {
                (0..tile.cols()).zip(values).for_each(|(col, value)| *tile.at_mut(row, col) = *value);
            }
        }
    }
}

/// # Safety
/// `panels` must hold one panel of each operand, and `c` point to `ROWS` rows of `VECTORS` vectors.
#[inline(always)]
unsafe fn update_tile<V: Vector, const ROWS: usize, const VECTORS: usize>(
    panels: Packed<V::Scalar>,
    c: *mut V::Scalar,
    row_stride: isize,
) {
    let cols = VECTORS * V::LANES;
    // SAFETY: step `p` reads `ROWS` values of A and `cols` of B, and the panels hold `depth` such steps.
    unsafe {
        for row in 0..ROWS {
            let start = c.offset(row as isize * row_stride);
            (0..VECTORS).for_each(|v| V::prefetch(start.add(v * V::LANES)));
            V::prefetch(start.add(cols - 1));
        }

        let mut sums = [[V::splat(V::Scalar::zero()); VECTORS]; ROWS];
        let (mut a, mut b) = (panels.a.as_ptr(), panels.b.as_ptr());
        for _ in 0..panels.depth / UNROLL {
            for step in 0..UNROLL {
                add_outer_product(&mut sums, a.add(step * ROWS), b.add(step * cols));
            }
            (a, b) = (a.add(UNROLL * ROWS), b.add(UNROLL * cols));
        }
        for step in 0..panels.depth % UNROLL {
            add_outer_product(&mut sums, a.add(step * ROWS), b.add(step * cols));
        }

        let (alpha, beta) = (V::splat(panels.alpha), V::splat(panels.beta));
        for (row, sums) in sums.into_iter().enumerate() {
            for (v, sum) in sums.into_iter().enumerate() {
                let target = c.offset(row as isize * row_stride).add(v * V::LANES);
                let result =
                    if panels.beta.is_zero() { sum.mul(alpha) } else { sum.mul_add(alpha, V::load(target).mul(beta)) };
                result.store(target);
            }
        }
    }
}

/// # Safety
/// `a` must cover `ROWS` values and `b` must cover `VECTORS` vectors.
#[inline(always)]
unsafe fn add_outer_product<V: Vector, const ROWS: usize, const VECTORS: usize>(
    sums: &mut [[V; VECTORS]; ROWS],
    a: *const V::Scalar,
    b: *const V::Scalar,
) {
    // SAFETY: the caller's contract.
    unsafe {
        let mut b_row = [V::load(b); VECTORS];
        for (v, vector) in b_row.iter_mut().enumerate() {
            *vector = V::load(b.add(v * V::LANES));
        }
        for (row, sums) in sums.iter_mut().enumerate() {
            let a_value = V::splat(*a.add(row));
            for (sum, b_vector) in sums.iter_mut().zip(b_row) {
                *sum = a_value.mul_add(b_vector, *sum);
            }
        }
    }
}
