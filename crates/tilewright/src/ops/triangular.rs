//! Triangular solves by recursive halving, so that nearly all the arithmetic is in products.

use crate::backend::{Backend, View, ViewMut};
use crate::primitive::{Diagonal, Gemm};
use crate::{Float, Result};

/// Overwrites `b` with the solution of `lower * x = b`. Entries above the diagonal are not used.
pub(super) fn solve_lower<T: Float>(
    backend: &Backend,
    lower: View<T>,
    diagonal: Diagonal,
    b: ViewMut<T>,
) -> Result<()> {
    let n = lower.rows();
    if b.view().is_empty() {
        return Ok(());
    }
    if n <= backend.leaf_size() {
        return backend.solve_lower_leaf(lower, diagonal, b);
    }
    let half = halve(n, backend.leaf_size());
    let (mut top, mut bottom) = b.split_rows(half);
    solve_lower(backend, lower.sub(0..half, 0..half), diagonal, top.view_mut())?;
    backend.gemm(Gemm::subtract(lower.sub(half..n, 0..half), top.view(), bottom.view_mut()))?;
    solve_lower(backend, lower.sub(half..n, half..n), diagonal, bottom)
}

/// Overwrites `b` with the solution of `upper * x = b`. Entries below the diagonal are not used.
pub(super) fn solve_upper<T: Float>(
    backend: &Backend,
    upper: View<T>,
    diagonal: Diagonal,
    b: ViewMut<T>,
) -> Result<()> {
    let n = upper.rows();
    if b.view().is_empty() {
        return Ok(());
    }
    if n <= backend.leaf_size() {
        // Read backwards along both axes, an upper triangle is a lower one.
        return backend.solve_lower_leaf(upper.reverse_rows().t().reverse_rows().t(), diagonal, b.reverse_rows());
    }
    let half = halve(n, backend.leaf_size());
    let (mut top, mut bottom) = b.split_rows(half);
    solve_upper(backend, upper.sub(half..n, half..n), diagonal, bottom.view_mut())?;
    backend.gemm(Gemm::subtract(upper.sub(0..half, half..n), bottom.view(), top.view_mut()))?;
    solve_upper(backend, upper.sub(0..half, 0..half), diagonal, top)
}

/// About half of `n`, in whole leaves, which keeps the leaves full and the blocks aligned.
pub(super) fn halve(n: usize, leaf: usize) -> usize {
    n.div_ceil(2).next_multiple_of(leaf)
}
