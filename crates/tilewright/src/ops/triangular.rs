//! Triangular solves by recursive halving, so that nearly all the arithmetic is in products.

use crate::backend::{Backend, Views, ViewsMut};
use crate::choice::Work;
use crate::primitive::{Diagonal, LowerSystem};
use crate::streaming::{Card, Reason};
use crate::transfer::overwriting;
use crate::{Device, Error, Float, MatMut, Operand, Order, Place, Resident, Result, trace};

/// Which part of a square matrix [`Device::solve_triangular`] reads, and on which side of the unknowns it stands.
#[derive(Clone, Copy, Debug)]
pub struct Triangle {
    is_upper: bool,
    is_unit: bool,
    is_on_the_right: bool,
}

impl Triangle {
    /// The diagonal and what is below it.
    pub fn lower() -> Self {
        Self { is_upper: false, is_unit: false, is_on_the_right: false }
    }

    /// The diagonal and what is above it.
    pub fn upper() -> Self {
        Self { is_upper: true, ..Self::lower() }
    }

    /// Takes the diagonal to be ones, whatever is stored there.
    pub fn unit_diagonal(self) -> Self {
        Self { is_unit: true, ..self }
    }

    /// Solves `X * A = alpha * B`.
    pub fn on_the_right(self) -> Self {
        Self { is_on_the_right: true, ..self }
    }
}

impl Device {
    /// Overwrites `b` with the solution of `A * X = alpha * B`, where `A` is a triangle of `a`. To solve with the
    /// transpose of a lower triangle, pass `a.t()` and [`Triangle::upper`].
    ///
    /// As in the BLAS, a zero on the diagonal is no error but gives Inf or NaN, and with `alpha = 0` nothing is read.
    /// If a GPU fails on the way, a `b` in host memory is unchanged unless the error is [`Error::PartlyWritten`].
    ///
    /// ```
    /// use tilewright::{Device, MatMut, MatRef, Triangle};
    ///
    /// let a = MatRef::row_major(&[2.0, f64::NAN, 1.0, 4.0], 2, 2)?;
    /// let mut x = [2.0, 9.0];
    /// Device::cpu().solve_triangular(1.0, a, Triangle::lower(), MatMut::column(&mut x))?;
    /// assert_eq!(x, [1.0, 2.0]);
    /// # Ok::<(), tilewright::Error>(())
    /// ```
    pub fn solve_triangular<T: Float, P: Place>(
        &self,
        alpha: T,
        a: impl Operand<Elem = T, Place = P>,
        triangle: Triangle,
        b: MatMut<'_, T, P>,
    ) -> Result<()> {
        let Triangle { is_upper, is_unit, is_on_the_right } = triangle;
        let (a, b) = (a.as_view(), b.placed::<Resident>());
        let shapes = (a.shape(), b.shape());
        let (a, is_upper, mut b) = if is_on_the_right { (a.t(), !is_upper, b.t()) } else { (a, is_upper, b) };
        let (n, sides) = b.shape();
        if a.shape() != (n, n) {
            let ((m, k), (rows, cols)) = shapes;
            return Err(Error::Shape(format!("a {rows}×{cols} right side needs a {n}×{n} triangle, not {m}×{k}")));
        }
        let _span = trace::host_span(|| format!("triangular solve {} {n}×{sides}", T::DTYPE));
        let (locations, work) = ([a.location(), b.view().location()], Work::substitution::<T>(n, sides, 1));
        let mut backend = self.backend(&locations, work)?;
        if alpha.is_zero() || b.view().is_empty() {
            return b.fill(T::zero());
        }
        if P::IS_HOST {
            backend = backend.for_operands(&locations, Reason::Size, work.held_bytes)?;
        }

        let (a, diagonal) = (backend.stage(a)?, if is_unit { Diagonal::Unit } else { Diagonal::Stored });
        let solve = |mut x: MatMut<T, Resident>| {
            let solve = if is_upper { solve_upper } else { solve_lower };
            solve(&backend, Views::repeated(a.view(), 1), diagonal, ViewsMut::single(x.view_mut()))?;
            backend.scale(x, alpha)
        };
        if b.view().location() == backend.location() {
            return overwriting(|| solve(b));
        }
        let mut x = backend.copy_of(b.view(), Order::RowMajor)?;
        solve(x.view_mut())?;
        overwriting(|| backend.mover.copy(x.view(), b))
    }
}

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
        return solve_lower(backend, upper.half_turned(), diagonal, b.reverse_rows());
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
