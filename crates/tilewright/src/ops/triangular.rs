//! Triangular solves by recursive halving, so that nearly all the arithmetic is in products.

use crate::backend::{Backend, Views, ViewsMut};
use crate::primitive::Diagonal;
use crate::{Float, Result};

/// Overwrites each `b` with the solution of `lower * x = b`. Entries above the diagonal are not used.
pub(super) fn solve_lower<T: Float>(
    backend: &Backend,
    lower: Views<T>,
    diagonal: Diagonal,
    b: ViewsMut<T>,
) -> Result<()> {
    let (n, sides) = b.shape();
    if n == 0 || sides == 0 {
        return Ok(());
    }
    if n <= backend.largest_triangle::<T>() {
        return backend.solve_lower_leaf(lower, diagonal, b);
    }
    let half = halve(n, backend.largest_triangle::<T>());
    let (mut top, mut bottom) = b.split_rows(half);
    solve_lower(backend, lower.block(0..half, 0..half), diagonal, top.view_mut())?;
    backend.subtract_products(lower.block(half..n, 0..half), top.view(), bottom.view_mut())?;
    solve_lower(backend, lower.block(half..n, half..n), diagonal, bottom)
}

/// Overwrites each `b` with the solution of `upper * x = b`. Entries below the diagonal are not used.
pub(super) fn solve_upper<T: Float>(
    backend: &Backend,
    upper: Views<T>,
    diagonal: Diagonal,
    b: ViewsMut<T>,
) -> Result<()> {
    let (n, sides) = b.shape();
    if n == 0 || sides == 0 {
        return Ok(());
    }
    if n <= backend.largest_triangle::<T>() {
        // Read backwards along both axes, an upper triangle is a lower one.
        return backend.solve_lower_leaf(upper.reverse_rows().t().reverse_rows().t(), diagonal, b.reverse_rows());
    }
    let half = halve(n, backend.largest_triangle::<T>());
    let (mut top, mut bottom) = b.split_rows(half);
    solve_upper(backend, upper.block(half..n, half..n), diagonal, bottom.view_mut())?;
    backend.subtract_products(upper.block(0..half, half..n), bottom.view(), top.view_mut())?;
    solve_upper(backend, upper.block(0..half, 0..half), diagonal, top)
}

/// About half of `n`, in whole leaves, which keeps the leaves full and the blocks aligned.
pub(super) fn halve(n: usize, leaf: usize) -> usize {
    n.div_ceil(2).next_multiple_of(leaf)
}
