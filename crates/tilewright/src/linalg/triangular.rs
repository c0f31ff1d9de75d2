//! Triangular solves by recursive halving, so that nearly all the arithmetic is in products.

use crate::core::primitive::{Diagonal, Trsm, Uplo};
use crate::core::trace;
use crate::engine::primitives::Engine;
use crate::exec::cost::Work;
use crate::exec::stage::overwriting;
use crate::{BatchMut, BatchRef, Device, Error, Float, MatMut, Operand, Order, Place, Resident, Result, Scalar};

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
    #[doc(alias = "trsm")]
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
        let (uplo, diagonal) =
            (if is_upper { Uplo::Upper } else { Uplo::Lower }, if is_unit { Diagonal::Unit } else { Diagonal::Stored });
        self.run(Work::substitution::<T>(n, sides, 1), &[a.location(), b.view().location()], |exec| {
            if alpha.is_zero() || b.view().is_empty() {
                return b.fill(T::zero());
            }
            let a = exec.read(BatchRef::single(a.placed()))?;
            overwriting(|| {
                exec.write(BatchMut::single(b.view_mut()), (true, Order::RowMajor), |mut b| {
                    // As in the BLAS, alpha comes first: the solution for B alone may be out of range.
                    exec.engine().scale_by(b.view_mut(), alpha)?;
                    solve(exec.engine(), Trsm { a: a.view(), uplo, diagonal, b })
                })
            })
        })
    }
}

pub(super) fn solve<T: Scalar>(engine: &dyn Engine, system: Trsm<T>) -> Result<()> {
    solve_together(engine, [system])
}

/// Solves one or two systems of one order and with the same triangle, which then share their launches on a GPU.
pub(super) fn solve_together<T: Scalar, const N: usize>(engine: &dyn Engine, mut systems: [Trsm<T>; N]) -> Result<()> {
    if systems.iter().all(|system| system.b.has_no_entries()) {
        return Ok(());
    }
    let ((n, sides), uplo) = (systems[0].b.shape(), systems[0].uplo);
    let leaf = engine.of().largest_triangle(systems[0].a, sides);
    if n <= leaf {
        return engine.of().trsm(&mut systems, solve);
    }
    let half = halve(n, leaf);
    let (first, second) = if uplo == Uplo::Lower { (0..half, half..n) } else { (half..n, 0..half) };
    solve_together(engine, systems.each_mut().map(|system| system.part(first.clone())))?;
    for Trsm { a, b, .. } in &mut systems {
        let (top, bottom) = b.view_mut().split_rows(half);
        let (known, rest) = if uplo == Uplo::Lower { (top, bottom) } else { (bottom, top) };
        engine.subtract_products(a.block(second.clone(), first.clone()), known.view(), rest)?;
    }
    solve_together(engine, systems.each_mut().map(|system| system.part(second.clone())))
}

/// About half of `n`, in whole leaves, which keeps the leaves full and the blocks aligned.
pub(super) fn halve(n: usize, leaf: usize) -> usize {
    n.div_ceil(2).next_multiple_of(leaf)
}
