//! LU, solves, inverses and determinants for many square matrices of one order.

use std::fmt;
use std::marker::PhantomData;
use std::sync::{Mutex, PoisonError, RwLock, RwLockReadGuard};

use super::factored::{Factored, read_pivots};
use super::getrf::LuOptions;
use super::status::LuStatus;
use crate::core::alloc::collected;
use crate::core::primitive::Sides;
use crate::core::summary::Summary;
use crate::core::trace;
use crate::core::view::Op;
use crate::exec::cost::Work;
use crate::linalg::condition::Solver;
use crate::{BatchRef, Device, DeviceMat, Error, Host, Mat, Order, Place, Result, Scalar};

/// The factors `P * A = L * U` of each matrix of a batch. They stay on the device that computed them; `P` is where the
/// batch lived.
///
/// A matrix that cannot be solved with does not stop the others. Its solution and its inverse are all NaN, and
/// [`statuses`](Self::statuses) says why.
pub struct LuBatch<T: Scalar, P: Place = Host> {
    lu: RwLock<Factored<T>>,
    /// What the review needs of the matrices, until there has been one.
    kept: Mutex<Option<DeviceMat<T>>>,
    place: PhantomData<P>,
}

impl Device {
    /// Factors a copy of each square matrix, with partial pivoting. For up to 256 MiB on a GPU, the call does not
    /// wait; the first that needs the statuses does, such as a solve. A host batch that does not fit the
    /// [memory limit](Self::with_memory_limit) stays on the host.
    ///
    /// ```
    /// use tilewright::{BatchRef, Device, LuStatus, MatRef};
    ///
    /// let stack = MatRef::row_major(&[2.0, 0.0, 0.0, 4.0, 1.0, 2.0, 2.0, 4.0], 4, 2)?;
    /// let lu = Device::cpu().lu_batched(BatchRef::stacked(stack, 2)?)?;
    /// assert_eq!(lu.det()?, [8.0, 0.0]);
    /// assert!(matches!(lu.statuses()?[..], [LuStatus::Regular, LuStatus::Singular { pivot: 1, .. }]));
    /// let x = lu.solve(BatchRef::repeated(MatRef::column(&[2.0, 8.0]), 2))?;
    /// assert_eq!(x.as_slice()[..2], [1.0, 2.0]);
    /// # Ok::<(), tilewright::Error>(())
    /// ```
    pub fn lu_batched<T: Scalar, P: Place>(&self, a: BatchRef<'_, T, P>) -> Result<LuBatch<T, P>> {
        let ((n, cols), len) = (a.shape(), a.len());
        if n != cols {
            return Err(Error::Shape(format!("a batch to factor needs square matrices, not {n}×{cols}")));
        }
        let _span = trace::host_span(|| format!("lu {} {n}×{n}, {len} times", T::DTYPE));
        let a = a.placed();
        self.run(Work::factoring::<T>((n, n)).times(len), &[a.location()], |exec| {
            let lu = Factored::of(exec, a, LuOptions::new())?;
            let kept = lu.keep_for_review(a)?;
            let lu = if kept.is_some() { lu } else { lu.review(Some(a))? };
            Ok(LuBatch { lu: lu.into(), kept: kept.into(), place: PhantomData })
        })
    }
}

impl<T: Scalar, P: Place> LuBatch<T, P> {
    fn unreviewed(&self) -> RwLockReadGuard<'_, Factored<T>> {
        self.lu.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn reviewed(&self) -> Result<RwLockReadGuard<'_, Factored<T>>> {
        let mut kept = self.kept.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(a) = kept.as_ref().map(|kept| kept.members(self.len())) {
            self.lu.write().unwrap_or_else(PoisonError::into_inner).review_in_place(Some(a))?;
            *kept = None;
        }
        Ok(self.unreviewed())
    }

    /// The number of matrices.
    pub fn len(&self) -> usize {
        self.unreviewed().len
    }

    /// Whether there are no matrices.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The shape of each matrix.
    pub fn shape(&self) -> (usize, usize) {
        let n = self.unreviewed().factors.cols();
        (n, n)
    }

    /// A copy of the factors, one matrix below the other, each packed as [`Lu::factors`](crate::Lu::factors) is.
    pub fn factors(&self) -> Result<Mat<T, P>> {
        let lu = self.unreviewed();
        lu.exec.mover.copy_of(lu.factors.view(), lu.exec.location_for::<P>(), Order::RowMajor)
    }

    /// The [pivots](crate::Lu::pivots) of each matrix in turn.
    pub fn pivots(&self) -> Result<Vec<usize>> {
        let lu = self.unreviewed();
        read_pivots(&lu.exec, &lu.swaps, lu.factors.cols())
    }

    /// The [factors](Self::factors), and the [pivots](Self::pivots) of each matrix in a row. For a batch on a GPU,
    /// nothing is copied and the call does not wait.
    pub fn into_parts(self) -> Result<(Mat<T, P>, Mat<i32, P>)> {
        self.lu.into_inner().unwrap_or_else(PoisonError::into_inner).into_parts()
    }

    /// The [condition estimates](crate::Lu::rcond). `a` is the batch that was factored.
    pub fn rcond(&self, a: BatchRef<'_, T, P>) -> Result<Vec<T::Real>> {
        let (n, len) = (self.shape().0, self.len());
        if a.len() != len || (len > 0 && a.shape() != (n, n)) {
            return Err(Error::Shape(format!("the batch that was factored has {len} matrices of {n}×{n}")));
        }
        self.reviewed()?.rconds()
    }

    /// Whether each matrix can be solved with.
    pub fn statuses(&self) -> Result<Vec<LuStatus>> {
        let lu = self.reviewed()?;
        collected(lu.len, (0..lu.len).map(|index| lu.status(index)))
    }

    /// The determinants, as [`Lu::det`](crate::Lu::det) gives them.
    pub fn det(&self) -> Result<Vec<T>> {
        collected(self.len(), self.reviewed()?.determinants()?.iter().map(Summary::det))
    }

    /// The determinants' signs and logarithms, as [`Lu::slogdet`](crate::Lu::slogdet) gives them.
    pub fn slogdet(&self) -> Result<Vec<(T, T::Real)>> {
        collected(self.len(), self.reviewed()?.determinants()?.iter().map(Summary::slogdet))
    }

    /// Solves `A[i] * X[i] = B[i]`. The solutions come one below the other, and live where `b` does.
    pub fn solve<Q: Place>(&self, b: BatchRef<'_, T, Q>) -> Result<Mat<T, Q>> {
        self.solve_system(Op::PLAIN, b)
    }

    /// Solves `A[i]ᵀ * X[i] = B[i]`, as [`solve`](Self::solve) does for `A[i]`.
    pub fn solve_transposed<Q: Place>(&self, b: BatchRef<'_, T, Q>) -> Result<Mat<T, Q>> {
        self.solve_system(Op::TRANSPOSE, b)
    }

    /// The same for `A[i]ᴴ * X[i] = B[i]`.
    pub fn solve_adjoint<Q: Place>(&self, b: BatchRef<'_, T, Q>) -> Result<Mat<T, Q>> {
        self.solve_system(Op::ADJOINT, b)
    }

    /// The inverses, one below the other.
    pub fn inverse(&self) -> Result<Mat<T, P>> {
        let lu = self.reviewed()?;
        lu.solution(Op::PLAIN, Sides::Identity, lu.exec.location_for::<P>())
    }

    fn solve_system<Q: Place>(&self, op: Op, b: BatchRef<T, Q>) -> Result<Mat<T, Q>> {
        let (n, len) = (self.shape().0, self.len());
        if b.len() != len || (len > 0 && b.shape().0 != n) {
            return Err(Error::Shape(format!(
                "there are {len} matrices of {n}×{n}, but {} right sides of {} rows",
                b.len(),
                b.shape().0
            )));
        }
        self.reviewed()?.solution(op, Sides::Given(b.placed()), b.location())
    }
}

impl<T: Scalar, P: Place> fmt::Debug for LuBatch<T, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lu = self.unreviewed();
        write!(f, "LuBatch({} matrices in {:?})", lu.len, lu.factors.view())
    }
}
