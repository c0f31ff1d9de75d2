//! Triangular solves that fit the cache.

use crate::cpu::memory::with_scratch;
use crate::cpu::simd::Kernels;
use crate::primitive::{Diagonal, Direction};
use crate::{Float, MatMut, MatRef, Order, Result};

/// Overwrites `b` with the solution of `lower * x = b`, and lends `then` that solution as it was packed.
pub(super) fn solve_strip<T: Float>(
    kernels: &Kernels<T>,
    lower: MatRef<T>,
    diagonal: Diagonal,
    b: MatMut<T>,
    then: impl FnOnce(&[T]),
) -> Result<()> {
    with_scratch(kernels.packed_len(b.shape()), |packed| {
        kernels.pack_right(b.view(), packed);
        kernels.solve_packed((lower, Direction::Forward), diagonal, packed, b.cols());
        kernels.unpack_right(packed, b);
        then(packed);
    })
}

/// Overwrites `b` with the solution from square factors and their pivots.
pub(super) fn solve_with_factors<T: Float>(
    kernels: &Kernels<T>,
    factors: MatRef<T>,
    pivots: &[i64],
    b: MatMut<T>,
) -> Result<()> {
    let (n, sides) = b.shape();
    with_scratch(kernels.packed_len((n, sides)), |packed| {
        kernels.pack_right(b.view(), packed);
        for panel in packed.chunks_exact_mut(n * kernels.tile_cols) {
            kernels.swap_rows(
                MatMut::at_start_of(panel, (n, kernels.tile_cols), Order::RowMajor),
                pivots,
                Direction::Forward,
            );
        }
        kernels.solve_packed((factors, Direction::Forward), Diagonal::Unit, packed, sides);
        kernels.solve_packed((factors, Direction::Backward), Diagonal::Stored, packed, sides);
        kernels.unpack_right(packed, b);
    })
}
