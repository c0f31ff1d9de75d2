//! Least squares. QR reduces a system to a triangle, which is solved with if a bound shows that it has full rank. Any
//! other goes to the singular value decomposition, in f64.

use std::fmt;

use num_traits::Zero;

use super::range::{Shrunk, most_safe};
use super::reflectors::Householder;
use super::tall::Tall;
use super::{seminormal, svd};
use crate::core::alloc::{collected, filled};
use crate::core::complex::Arithmetic;
use crate::core::primitive::{Above, Diagonal, Norm, Trsm, Uplo, larger};
use crate::core::view::Location;
use crate::core::{Views, ViewsMut};
use crate::exec::cost::Work;
use crate::exec::stage::Exec;
use crate::linalg::triangular::solve;
use crate::linalg::verdict::span;
use crate::{
    BatchMut, BatchRef, DType, Device, DeviceMat, Element, Error, Float, Host, Mat, MatRef, Operand, Order, Place,
    Resident, Result, Scalar,
};

/// What a tall matrix holds on a GPU at a time, and what it holds on the CPU, where new memory is slow to touch.
const SLAB_BYTES: [usize; 2] = [1 << 30, 16 << 20];
/// The rounding errors of QR, in units of the type's epsilon, that a triangle's least singular value must stand above.
const NOISE: f64 = 64.0;

/// The result of [`Device::lstsq`]. For a batch, each field has its matrices' parts one after the other.
#[non_exhaustive]
pub struct LeastSquares<T: Scalar, P: Place = Host> {
    /// One solution in each column.
    pub solution: Mat<T, P>,
    /// `‖A * x - b‖₂²` for each right side.
    pub residuals: Vec<T::Real>,
    /// The rank of each matrix.
    pub ranks: Vec<usize>,
}

impl<T: Scalar, P: Place> fmt::Debug for LeastSquares<T, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "LeastSquares({:?}, ranks {:?})", self.solution, self.ranks)
    }
}

/// What [`lstsq_into`] finds beside the solutions.
pub struct Fit {
    /// As in [`LeastSquares`].
    pub residuals: Vec<f64>,
    /// As in [`LeastSquares`].
    pub ranks: Vec<usize>,
}

impl Device {
    /// For each column of `b`, the `x` of least norm among those that make `‖A * x - b‖₂` least. `a` may have any shape
    /// and any rank. The call waits for the device, and a tall host matrix passes through it in slabs.
    ///
    /// As in NumPy, singular values up to `max(m, n) * f64::EPSILON` times the largest count as zero. An f32 matrix whose
    /// rank is in doubt is solved in f64. One that is not finite gives [`Error::NotFinite`].
    ///
    /// ```
    /// use tilewright::{Device, MatRef};
    ///
    /// let a = MatRef::row_major(&[1.0, 1.0, 1.0, 1.0], 2, 2)?;
    /// let fit = Device::cpu().lstsq(a, &[1.0, 3.0])?;
    /// assert!(fit.ranks == [1] && fit.solution.as_slice().iter().all(|x: &f64| (x - 1.0).abs() < 1e-15));
    /// # Ok::<(), tilewright::Error>(())
    /// ```
    #[doc(alias = "gels", alias = "gelsd")]
    pub fn lstsq<T: Scalar, P: Place>(
        &self,
        a: impl Operand<Elem = T, Place = P>,
        b: impl Operand<Elem = T, Place = P>,
    ) -> Result<LeastSquares<T, P>> {
        self.lstsq_with(a, b, None)
    }

    /// The same, where singular values up to `rcond` times the largest count as zero.
    pub fn lstsq_with<T: Scalar, P: Place>(
        &self,
        a: impl Operand<Elem = T, Place = P>,
        b: impl Operand<Elem = T, Place = P>,
        rcond: Option<f64>,
    ) -> Result<LeastSquares<T, P>> {
        self.lstsq_batched(BatchRef::single(a.as_view()), BatchRef::single(b.as_view()), rcond)
    }

    /// The same for each system of a batch.
    pub fn lstsq_batched<T: Scalar, P: Place>(
        &self,
        a: BatchRef<'_, T, P>,
        b: BatchRef<'_, T, P>,
        rcond: Option<f64>,
    ) -> Result<LeastSquares<T, P>> {
        let ((m, n), (rows, sides), len) = (a.shape(), b.shape(), a.len());
        if b.len() != len {
            return Err(Error::Shape(format!("there are {len} matrices, but {} right sides", b.len())));
        }
        if rows != m {
            return Err(Error::Shape(format!("the matrix is {m}×{n}, but the right side has {rows} rows")));
        }
        let mut solution: Mat<T, P> =
            self.mover()?.allocate(a.location(), (n.saturating_mul(len), sides), Order::RowMajor)?;
        let Fit { residuals, ranks } = lstsq_into(self, [a, b], solution.members_mut(len).placed(), rcond)?;
        Ok(LeastSquares {
            solution,
            residuals: collected(residuals.len(), residuals.into_iter().map(T::Real::narrow))?,
            ranks,
        })
    }
}

/// As [`Device::lstsq_batched`], into `x`, for shapes that agree.
pub fn lstsq_into<T: Scalar, P: Place>(
    device: &Device,
    [a, b]: [BatchRef<T, P>; 2],
    x: BatchMut<T, P>,
    rcond: Option<f64>,
) -> Result<Fit> {
    let (a, b, mut x, (m, n)) = (a.placed(), b.placed(), x.placed::<Resident>(), a.shape());
    let rcond = rcond.unwrap_or(m.max(n) as f64 * f64::EPSILON);
    if rcond.is_nan() || rcond < 0.0 {
        return Err(Error::InvalidArgument(format!("rcond is {rcond}, but must be 0 or more")));
    }
    let (_span, slabs) = (span("lstsq", a), Slabs::of(device, a, b.shape().1));
    device.run(slabs.work, &[a.location(), b.location()], |exec| {
        exec.check_may_wait()?;
        // A host matrix that would cross the bus is read only once, in slabs.
        if [a.location(), b.location()] == [exec.location(); 2]
            && let Some(residuals) = seminormal::lstsq(exec, a, b, x.view_mut(), rcond)?
        {
            return Ok(Fit { residuals, ranks: vec![n] });
        }
        let problem = Problem { exec, a, b, rcond, slab: slabs.rows(exec), shrunk: None };
        problem.solve::<T>(x.view_mut())?.map_or_else(|| problem.solve_again(x.view_mut()), Ok)
    })
}

/// The rows of tall systems that are held at a time, on a GPU and on the CPU.
struct Slabs {
    rows: [usize; 2],
    work: Work,
}

impl Slabs {
    /// The sizes allow for a second try in f64.
    fn of<T: Scalar>(device: &Device, a: Views<T>, sides: usize) -> Self {
        let ((m, n), size) = (a.shape(), size_of::<T::Double>());
        let row_bytes = (n + sides).max(1).saturating_mul(size);
        let rows = [SLAB_BYTES[0], SLAB_BYTES[1].max(row_bytes.saturating_mul(16 * n))].map(|bytes| {
            let bytes = device.memory_limit().map_or(bytes, |limit| bytes.min(limit / 8));
            if a.len() > 1 { m } else { (bytes / row_bytes).max(4 * n).min(m) }
        });
        Self { rows, work: Work::householder::<T>((m, n), sides, rows[0] * size / size_of::<T>()).times(a.len()) }
    }

    fn rows(&self, exec: &Exec) -> usize {
        self.rows[usize::from(exec.location() == Location::Host)]
    }
}

/// Gives `[R Qᴴ * B]` for a system with some columns and at least as many rows, and each right side's sum of squares.
pub fn reduce_tall<T: Scalar>(device: &Device, a: MatRef<T>, b: MatRef<T>) -> Result<(Mat<T>, Vec<f64>)> {
    let ([a, b], n) = ([a, b].map(|given| BatchRef::single(given.placed())), a.cols());
    let slabs = Slabs::of(device, a, b.shape().1);
    device.run(slabs.work, &[], |exec| {
        let (room, squares) = Problem { exec, a, b, rcond: 0.0, slab: slabs.rows(exec), shrunk: None }.reduce::<T>()?;
        Ok((exec.mover.on_host(room.view().block(0..n, 0..n + b.shape().1)?)?, squares))
    })
}

#[derive(Clone, Copy)]
struct Problem<'a, S: Scalar> {
    exec: &'a Exec,
    a: Views<'a, S>,
    b: Views<'a, S>,
    rcond: f64,
    slab: usize,
    /// Only the second try has this.
    shrunk: Option<&'a Shrunk>,
}

/// Copies between matrices that live anywhere and may differ in type.
fn convert<S: Scalar, T: Scalar>(exec: &Exec, source: Views<S>, target: ViewsMut<T>) -> Result<()> {
    if S::DTYPE == T::DTYPE {
        return exec.copy(source.known_as(), target);
    }
    let stack: DeviceMat<S> = exec.mover.stack_of(source, exec.location())?;
    let mut converted = exec.allocate(stack.rows(), stack.cols())?;
    exec.mover.convert(stack.view().erased(), converted.view_mut().erased())?;
    exec.copy(converted.members(source.len()), target)
}

impl<S: Scalar> Problem<'_, S> {
    /// Copies some rows of A, or of its adjoint, into the engine's memory.
    fn load_a<T: Scalar>(&self, source: Views<S>, mut target: ViewsMut<T>) -> Result<()> {
        convert(self.exec, source, target.view_mut())?;
        self.shrunk.map_or(Ok(()), |shrunk| shrunk.scale_matrices(self.exec, target, T::U))
    }

    /// The same for B.
    fn load_b<T: Scalar>(&self, source: Views<S>, mut target: ViewsMut<T>) -> Result<()> {
        convert(self.exec, source, target.view_mut())?;
        self.shrunk.map_or(Ok(()), |shrunk| shrunk.scale_sides(self.exec, target, T::U))
    }

    /// Copies the solutions out of the engine's memory.
    fn store<T: Scalar>(&self, mut found: ViewsMut<T>, mut fit: Fit, x: ViewsMut<S>) -> Result<Fit> {
        if let Some(shrunk) = self.shrunk {
            shrunk.undo(self.exec, found.view_mut(), &mut fit.residuals)?;
        }
        convert(self.exec, found.view(), x).map(|()| fit)
    }

    /// As [`Tall::reduce`].
    #[inline(never)]
    fn reduce<T: Scalar>(&self) -> Result<(DeviceMat<T>, Vec<f64>)> {
        let (Self { exec, a, b, slab, .. }, (m, n), sides) = (*self, self.a.shape(), self.b.shape().1);
        Tall { len: a.len(), rows: m, unknowns: n, sides, slab }.reduce::<T>(exec, &|rows, target| {
            let (left, right) = target.split_cols(n);
            self.load_a(a.block(rows.clone(), 0..n), left).and_then(|()| self.load_b(b.block(rows, 0..sides), right))
        })
    }

    /// The second try, in f64. Only entries that were f64 already can be too large for that.
    fn solve_again(&self, x: ViewsMut<S>) -> Result<Fit> {
        let shrunk =
            if S::Real::DTYPE == DType::F64 { Shrunk::of(self.exec, self.a, self.b)? } else { Shrunk::default() };
        Ok(Problem { shrunk: Some(&shrunk), ..*self }.solve::<S::Double>(x)?.expect("f64 decides every rank"))
    }

    /// Computes in `T`. The first try gives nothing if it came near overflow, or if a rank is in doubt in f32.
    #[inline(never)]
    fn solve<T: Scalar>(&self, x: ViewsMut<S>) -> Result<Option<Fit>> {
        let (Self { exec, a, b, .. }, (m, n), len, sides) = (*self, self.a.shape(), self.a.len(), self.b.shape().1);
        if len == 0 || m.min(n) == 0 {
            exec.write(x, (false, Order::RowMajor), |x| exec.engine().scale_by(x, S::zero()))?;
            let residuals = if m == 0 {
                filled(len, sides, 0.0)?
            } else {
                exec.to_host(exec.column_norms(exec.read(b)?.view(), Norm::Squares)?)?.into_vec()
            };
            return Ok(Some(Fit { residuals, ranks: filled(len, 1, 0)? }));
        }
        if m >= n {
            let (mut room, residuals) = self.reduce::<T>()?;
            let (r, mut y) = room.members_mut(len).block(0..n, 0..n + sides).split_cols(n);
            let fit = self.solve_triangles((r.view(), Uplo::Upper), y.view_mut(), residuals)?;
            return fit.map(|fit| self.store(y, fit, x)).transpose();
        }
        // A is Rᴴ * Qᴴ, so a solution of least norm is Q times one for Rᴴ.
        let qr = if self.shrunk.is_none() {
            Householder::<T>::of(exec, a.adjoint().known_as(), None)
        } else {
            let mut copy = exec.allocate(len * n, m)?;
            self.load_a(a.adjoint(), copy.members_mut(len))
                .and_then(|()| Householder::of(exec, copy.members(len), None))
        }?;
        let (mut lower, mut room) = (exec.allocate(len * m, m)?, exec.allocate(len * n, sides)?);
        exec.copy_lower(qr.packed.members(len).block(0..m, 0..m).adjoint(), lower.members_mut(len), Above::Zero)?;
        let (mut y, zeros) = room.members_mut(len).split_rows(m);
        self.load_b(b, y.view_mut()).and_then(|()| exec.engine().scale_by(zeros, T::zero()))?;
        let Some(fit) = self.solve_triangles((lower.members(len), Uplo::Lower), y, filled(len, sides, 0.0)?)? else {
            return Ok(None);
        };
        qr.reflectors().apply(exec, false, room.members_mut(len))?;
        self.store(room.members_mut(len), fit, x).map(Some)
    }

    /// Overwrites `y` with the solutions for triangles that have zeros on their other side.
    fn solve_triangles<T: Scalar>(
        &self,
        (a, uplo): (Views<T>, Uplo),
        mut y: ViewsMut<T>,
        mut residuals: Vec<f64>,
    ) -> Result<Option<Fit>> {
        let Self { exec, rcond, .. } = *self;
        let ((n, sides), len, diagonal) = (y.shape(), y.len(), Diagonal::Stored);
        let mut inverses = exec.allocate(len * n, n)?;
        exec.engine().set_identity(inverses.members_mut(len))?;
        solve(exec.engine(), Trsm { a, uplo, diagonal, b: inverses.members_mut(len) })?;
        // The square of a matrix's 2-norm is at most its 1-norm times its ∞-norm.
        let parts = [a, a.t(), inverses.members(len), inverses.members(len).t(), y.view().t()];
        let mut sums = exec.allocate(parts.len() * len, n)?;
        for (part, of) in parts.into_iter().enumerate() {
            exec.engine().of().column_norms(of, Norm::Sum, sums.members_mut(parts.len()).at_mut(part))?;
        }
        let sums = exec.to_host(sums)?;
        let norm = |part: usize, index: usize| {
            sums.as_slice()[(part * len + index) * n..][..n].iter().copied().fold(0.0, larger)
        };
        let is_in_range =
            |index| norm(0, index) <= most_safe::<T>() && (sides == 0 || norm(4, index) <= most_safe::<T>());
        if self.shrunk.is_none() && !(0..len).all(is_in_range) {
            return Ok(None);
        }
        let is_narrow = T::Real::DTYPE != DType::F64;
        let least = if is_narrow { rcond.max(NOISE * 2.0 * T::U) } else { 2.0 * rcond };
        let is_clear = |index| (0..4).map(|part| norm(part, index).sqrt()).product::<f64>() * least < 1.0;
        let doubtful = collected(len, (0..len).filter(|&index| !is_clear(index)))?;
        if is_narrow && !doubtful.is_empty() {
            return Ok(None);
        }

        let (mut ranks, mut deficient) = (filled(len, 1, n)?, Vec::new());
        for index in doubtful {
            let on_host = |of: Views<T>| {
                exec.mover.stack_of::<T::Double, _, Host>(of.sub(index..index + 1).known_as(), Location::Host)
            };
            let (triangle, mut x) = (on_host(a)?, on_host(y.view())?);
            if !triangle.as_slice().iter().all(|value| value.has_finite_parts()) {
                return Err(Error::NotFinite);
            }
            let is_regular = (0..n).all(|i| !triangle[(i, i)].is_zero());
            ranks[index] =
                svd::solve(&exec.on_cpu(), triangle, &mut x, rcond, &mut residuals[index * sides..][..sides])?;
            // At full rank, substitution is the more accurate.
            if ranks[index] < n || !is_regular {
                deficient.push((index, x));
            }
        }
        solve(exec.engine(), Trsm { a, uplo, diagonal, b: y.view_mut() })?;
        for (index, x) in deficient {
            exec.copy(x.members(1).known_as(), y.view_mut().sub(index..index + 1))?;
        }
        Ok(Some(Fit { residuals, ranks }))
    }
}
