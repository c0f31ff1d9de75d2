//! Triangular solves by recursive halving, so that nearly all the arithmetic is in products.

use super::verdict::{Report, empty_summaries, read_flagged, span};
use crate::core::primitive::{Diagonal, Inspection, Sides, Trsm, Uplo};
use crate::core::summary::Summary;
use crate::core::{Views, ViewsMut, trace};
use crate::engine::primitives::Engine;
use crate::exec::cost::Work;
use crate::exec::stage::{Exec, overwriting};
use crate::{BatchMut, BatchRef, Device, DeviceMat, Error, MatMut, Operand, Order, Place, Resident, Result, Scalar};

/// Which part of a square matrix [`Device::solve_triangular`] reads, and on which side of the unknowns it stands.
#[derive(Clone, Copy, Debug)]
pub struct Triangle {
    is_upper: bool,
    is_unit: bool,
    pub(super) is_on_the_right: bool,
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

    /// What is read once a system on the right has been transposed.
    pub(super) fn on_the_left(self) -> (Uplo, Diagonal) {
        let uplo = if self.is_upper != self.is_on_the_right { Uplo::Upper } else { Uplo::Lower };
        (uplo, if self.is_unit { Diagonal::Unit } else { Diagonal::Stored })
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
    pub fn solve_triangular<T: Scalar, P: Place>(
        &self,
        alpha: T,
        a: impl Operand<Elem = T, Place = P>,
        triangle: Triangle,
        b: MatMut<'_, T, P>,
    ) -> Result<()> {
        let (a, b) = (a.as_view(), b.placed::<Resident>());
        let shapes = (a.shape(), b.shape());
        let (a, mut b) = if triangle.is_on_the_right { (a.t(), b.t()) } else { (a, b) };
        let (n, sides) = b.shape();
        if a.shape() != (n, n) {
            let ((m, k), (rows, cols)) = shapes;
            return Err(Error::Shape(format!("a {rows}×{cols} right side needs a {n}×{n} triangle, not {m}×{k}")));
        }
        let _span = trace::host_span(|| format!("triangular solve {} {n}×{sides}", T::DTYPE));
        let (uplo, diagonal) = triangle.on_the_left();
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

/// Solves with each triangle, which stands on the left, into `x`. The report has the first zero on a diagonal.
pub fn solve_triangular_into<T: Scalar, P: Place>(
    device: &Device,
    [a, b]: [BatchRef<T, P>; 2],
    triangle: Triangle,
    x: BatchMut<T, P>,
) -> Result<Report> {
    let (a, (uplo, diagonal)) = (a.placed(), triangle.on_the_left());
    solve_in_turn(device, [a, b.placed()], diagonal, &[(false, uplo)], x.placed())
}

/// Solves with one triangle after the other. Each is of `a`, or of its adjoint if it says so.
#[inline(never)]
pub(super) fn solve_in_turn<T: Scalar>(
    device: &Device,
    [a, b]: [Views<T>; 2],
    diagonal: Diagonal,
    triangles: &[(bool, Uplo)],
    mut x: ViewsMut<T>,
) -> Result<Report> {
    let (_span, work) =
        (span("triangular solve", a), Work::substitution::<T>(a.shape().0, b.shape().1, triangles.len()));
    device.run(work.times(a.len()), &[a.location(), b.location()], |exec| {
        let (a, checks) = (exec.read(a)?, diagonal == Diagonal::Stored);
        let summaries = checks.then(|| summarise(exec, a.view(), None)).transpose()?;
        substitute(exec, a.view(), diagonal, triangles, Sides::Given(b), x.view_mut())?;
        summaries.map_or(Ok(Report::default()), |summaries| Ok(Report::of(&read_flagged(exec, summaries.view())?)))
    })
}

/// The same for triangles in the engine's memory. `b` and `x` may live anywhere.
#[inline(never)]
pub(super) fn substitute<T: Scalar>(
    exec: &Exec,
    a: Views<T>,
    diagonal: Diagonal,
    triangles: &[(bool, Uplo)],
    b: Sides<T>,
    x: ViewsMut<T>,
) -> Result<()> {
    if x.has_no_entries() {
        return Ok(());
    }
    exec.transform(a.len() * a.shape().0.pow(2) * size_of::<T>(), b, x, &|engine, members, b, mut x| {
        let a = a.sub(members);
        exec.load(b, x.view_mut())?;
        triangles.iter().try_for_each(|&(is_adjoint, uplo)| {
            solve(engine, Trsm { a: if is_adjoint { a.adjoint() } else { a }, uplo, diagonal, b: x.view_mut() })
        })
    })
}

/// The summaries of triangles in the engine's memory. `sums` has the 1-norms of the columns of what they are factors of.
#[inline(never)]
pub(super) fn summarise<T: Scalar>(
    exec: &Exec,
    factors: Views<T>,
    sums: Option<&DeviceMat<f64>>,
) -> Result<DeviceMat<f64>> {
    exec.check_may_wait()?;
    if factors.is_empty() || factors.shape().0 == 0 {
        return empty_summaries::<T>(exec, factors.len());
    }
    let (mut summaries, sums) = (exec.allocate(factors.len() + 1, Summary::WORDS)?, sums.map(DeviceMat::view));
    let pass = Inspection::Summarise { factors, swaps: None, sums, tops: None, into: summaries.view_mut() };
    exec.engine().of().inspect(pass).map(|()| summaries)
}

pub(super) fn solve<T: Scalar>(engine: &dyn Engine, system: Trsm<T>) -> Result<()> {
    solve_together(engine, [system])
}

/// Solves one or two systems of one order and with the same triangle, which then share their launches on a GPU.
#[inline(never)]
pub(super) fn solve_together<T: Scalar, const N: usize>(engine: &dyn Engine, mut systems: [Trsm<T>; N]) -> Result<()> {
    if systems.iter().all(|system| system.b.has_no_entries()) {
        return Ok(());
    }
    let (n, uplo) = (systems[0].b.shape().0, systems[0].uplo);
    let sides = systems[0].b.shape().1.max(systems[N - 1].b.shape().1);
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
