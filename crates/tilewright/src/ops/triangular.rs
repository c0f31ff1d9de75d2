//! Triangular solves by recursive halving, so that nearly all the arithmetic is in products.

use crate::backend::{Backend, Views, ViewsMut};
use crate::primitive::{Diagonal, LowerSystem};
use crate::streaming::Card;
use crate::{Float, Result};

/// Overwrites each `b` with the solution of `lower * x = b`. Entries above the diagonal are not used.
pub(super) fn solve_lower<T: Float>(
    backend: &Backend,
    lower: Views<T>,
    diagonal: Diagonal,
    b: ViewsMut<T>,
) -> Result<()> {
    solve_together(backend, [LowerSystem { lower, diagonal, b }])
}

/// The same for one or two systems of one order, which then share their launches on a GPU.
pub(super) fn solve_together<T: Float, const N: usize>(
    backend: &Backend,
    mut systems: [LowerSystem<T>; N],
) -> Result<()> {
    let (n, leaf) = (systems[0].b.shape().0, backend.largest_triangle(systems[0].lower, systems[0].b.shape().1));
    if n == 0 || systems.iter().all(|system| system.b.shape().1 == 0) {
        return Ok(());
    }
    if n <= leaf {
        let Some(card) = backend.card() else { return backend.solve_lower_leaf(&mut systems) };
        return systems
            .into_iter()
            .try_for_each(|LowerSystem { lower, diagonal, b }| on_card(card, solve_lower, lower, diagonal, b));
    }
    let half = halve(n, leaf);
    solve_together(backend, systems.each_mut().map(|system| system.part(0..half)))?;
    for LowerSystem { lower, b, .. } in &mut systems {
        let (top, bottom) = b.view_mut().split_rows(half);
        backend.subtract_products(lower.block(half..n, 0..half), top.view(), bottom)?;
    }
    solve_together(backend, systems.each_mut().map(|system| system.part(half..n)))
}

/// Overwrites each `b` with the solution of `upper * x = b`. Entries below the diagonal are not used.
pub(super) fn solve_upper<T: Float>(
    backend: &Backend,
    upper: Views<T>,
    diagonal: Diagonal,
    b: ViewsMut<T>,
) -> Result<()> {
    let (n, leaf) = (b.shape().0, backend.largest_triangle(upper, b.shape().1));
    if n <= leaf {
        if let Some(card) = backend.card() {
            return on_card(card, solve_upper, upper, diagonal, b);
        }
        // Read backwards along both axes, an upper triangle is a lower one.
        return solve_lower(backend, upper.reverse_rows().t().reverse_rows().t(), diagonal, b.reverse_rows());
    }
    let half = halve(n, leaf);
    let (mut top, mut bottom) = b.split_rows(half);
    solve_upper(backend, upper.block(half..n, half..n), diagonal, bottom.view_mut())?;
    backend.subtract_products(upper.block(0..half, half..n), bottom.view(), top.view_mut())?;
    solve_upper(backend, upper.block(0..half, 0..half), diagonal, top)
}

/// Solves one system on the host by sending its triangle to the card, and its right sides through it.
fn on_card<T: Float>(
    card: &Card,
    solve: fn(&Backend, Views<T>, Diagonal, ViewsMut<T>) -> Result<()>,
    triangle: Views<T>,
    diagonal: Diagonal,
    mut b: ViewsMut<T>,
) -> Result<()> {
    assert_eq!(b.len(), 1, "batches are not streamed");
    if b.shape().1 == 0 {
        return Ok(());
    }
    let (card, triangle) = card.holding(triangle.at(0))?;
    card.update_columns(b.at_mut(0).placed(), &|b| {
        solve(&card.backend, Views::repeated(triangle.view(), 1), diagonal, ViewsMut::single(b))
    })
}

/// About half of `n`, in whole leaves, which keeps the leaves full and the blocks aligned.
pub(super) fn halve(n: usize, leaf: usize) -> usize {
    n.div_ceil(2).next_multiple_of(leaf)
}
