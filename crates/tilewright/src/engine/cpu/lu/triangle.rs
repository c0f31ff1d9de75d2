//! Triangular solves that fit the cache.

use super::exchange::swap_entries;
use crate::core::primitive::{Diagonal, Direction};
use crate::engine::cpu::memory::with_scratch;
use crate::engine::cpu::simd::Kernels;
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

/// Overwrites packed right sides with their solutions from square factors.
pub(super) fn solve_packed<T: Float>(
    kernels: &Kernels<T>,
    (factors, pivots, is_transposed): (MatRef<T>, &[i64], bool),
    packed: &mut [T],
    sides: usize,
) {
    let exchange = |packed: &mut [T], direction| {
        for panel in packed.chunks_exact_mut(pivots.len() * kernels.tile_cols) {
            let panel = MatMut::at_start_of(panel, (pivots.len(), kernels.tile_cols), Order::RowMajor);
            kernels.swap_rows(panel, pivots, direction);
        }
    };
    if is_transposed {
        kernels.solve_packed((factors.t(), Direction::Forward), Diagonal::Stored, packed, sides);
        kernels.solve_packed((factors.t(), Direction::Backward), Diagonal::Unit, packed, sides);
        exchange(packed, Direction::Backward);
    } else {
        exchange(packed, Direction::Forward);
        kernels.solve_packed((factors, Direction::Forward), Diagonal::Unit, packed, sides);
        kernels.solve_packed((factors, Direction::Backward), Diagonal::Stored, packed, sides);
    }
}

/// Overwrites one right side with its solution, from factors with contiguous rows.
#[inline]
pub(super) fn solve_one<T: Float>(kernels: &Kernels<T>, (factors, pivots): (MatRef<T>, &[i64]), x: &mut [T]) {
    swap_entries(x, pivots, Direction::Forward);
    let is_solved = kernels.solve_vector(factors, Diagonal::Unit, MatMut::column(x)).is_none()
        && kernels.solve_vector(factors.half_turned(), Diagonal::Stored, MatMut::column(x).reverse_rows()).is_none();
    assert!(is_solved, "contiguous rows");
}
