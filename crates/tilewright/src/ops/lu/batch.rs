//! LU, solves, inverses and determinants for many square matrices of one order.

use std::fmt;
use std::marker::PhantomData;

use super::condition::reciprocal_conditions;
use super::determinant::Product;
use super::factor::Elimination;
use super::substitute::{Substitution, System};
use super::{LuStatus, largest};
use crate::backend::{Backend, ViewsMut};
use crate::choice::Work;
use crate::primitive::{Direction, Norm, Rows, larger};
use crate::streaming::Reason;
use crate::trace;
use crate::view::Location;
use crate::{
    BatchMut, BatchRef, Device, DeviceMat, Error, Float, Host, Mat, MatRef, Order, Pivoting, Place, Resident, Result,
};

/// The factors `P * A = L * U` of each matrix of a batch. They stay on the device that computed them; `P` is where the
/// batch lived.
///
/// A matrix that cannot be solved with does not stop the others. Its solution and its inverse are all NaN, and
/// [`statuses`](Self::statuses) says why.
pub struct LuBatch<T: Float, P: Place = Host> {
    backend: Backend,
    /// One matrix below the other.
    factors: DeviceMat<T>,
    /// Each row's distance to its partner.
    swaps: DeviceMat<i64>,
    len: usize,
    place: PhantomData<P>,
}

impl Device {
    /// Factors a copy of each square matrix, with partial pivoting. The call does not wait for a GPU, where the
    /// whole batch must fit; `auto` leaves one that does not to the CPU.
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
    pub fn lu_batched<T: Float, P: Place>(&self, a: BatchRef<'_, T, P>) -> Result<LuBatch<T, P>> {
        let ((n, cols), len) = (a.shape(), a.len());
        if n != cols {
            return Err(Error::Shape(format!("a batch to factor needs square matrices, not {n}×{cols}")));
        }
        let _span = trace::host_span(|| format!("lu {} {n}×{n}, {len} times", T::DTYPE));
        let (work, bytes) =
            (Work::factoring::<T>((n, n)).times(len), len as f64 * n as f64 * (n * size_of::<T>() + 8) as f64);
        let backend = self.backend(&[a.location()], work)?.for_operands(&[a.location()], Reason::Size, bytes)?;
        if let Some(card) = backend.card() {
            return self.cpu_if_auto().ok_or_else(|| card.too_small(bytes as u128))?.lu_batched(a);
        }

        // A kernel that takes whole matrices makes the copy as it goes.
        let widest = backend.widest_leaf::<T>(n, len.max(1), Pivoting::Partial)?;
        let is_one_leaf = (1..=widest).contains(&n);
        let source = (is_one_leaf && a.location() == backend.location()).then(|| a.placed::<Resident>());
        let mut factors = match source {
            Some(_) => backend.allocate(n.saturating_mul(len), n)?,
            None => backend.mover.stack_of(a, backend.location())?,
        };
        let mut swaps = backend.allocate(n * len, 1)?;
        let batch = (BatchMut::stacked(factors.view_mut(), len)?, BatchMut::stacked(swaps.view_mut(), len)?);
        let factor = |start: usize, (mut factors, mut swaps): (ViewsMut<T>, ViewsMut<i64>)| {
            if is_one_leaf {
                let source = source.map(|source| source.sub(start..start + factors.len()));
                return match backend.factor_leaf(source, factors.view_mut(), swaps.view_mut(), Pivoting::Partial)? {
                    Rows::Exchanged => Ok(()),
                    Rows::Unmoved => backend.swap_rows(factors, swaps.view(), Direction::Forward),
                };
            }
            Elimination { backend: &backend, pivoting: Pivoting::Partial, block: None, may_look_ahead: true }
                .factor(factors, swaps)
        };
        // Each entry of a small matrix costs far more than its share of the arithmetic.
        backend.deal_out(batch, work.flops + 8.0 * bytes, &factor)?;
        Ok(LuBatch { backend, factors, swaps, len, place: PhantomData })
    }
}

impl<T: Float, P: Place> LuBatch<T, P> {
    /// The number of matrices.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no matrices.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The shape of each matrix.
    pub fn shape(&self) -> (usize, usize) {
        (self.factors.cols(), self.factors.cols())
    }

    /// A copy of the factors, one matrix below the other, each packed as [`Lu::factors`](super::Lu::factors) is.
    pub fn factors(&self) -> Result<Mat<T, P>> {
        let location = if P::IS_HOST { Location::Host } else { self.backend.location() };
        self.backend.mover.copy_of(self.factors.view(), location, Order::RowMajor)
    }

    /// The [pivots](super::Lu::pivots) of each matrix in turn.
    pub fn pivots(&self) -> Result<Vec<usize>> {
        self.backend.mover.read_column(self.swaps.view(), |row, distance| row % self.shape().0 + distance as usize)
    }

    /// The [factors](Self::factors), and the [pivots](Self::pivots) of each matrix in a row. For a batch on a GPU,
    /// nothing is copied and the call does not wait.
    pub fn into_parts(self) -> Result<(Mat<T, P>, Mat<i32, P>)> {
        let (mover, pivots) = (&self.backend.mover, self.backend.pivot_rows(&self.swaps, (self.len, self.shape().0))?);
        Ok((mover.deliver(self.factors)?, mover.deliver(pivots)?))
    }

    /// The [condition estimates](super::Lu::rcond). `a` must be the batch that was factored, whose norms were not kept.
    pub fn rcond(&self, a: BatchRef<'_, T, P>) -> Result<Vec<T>> {
        let (n, len) = (self.shape().0, self.len);
        if a.len() != len || (len > 0 && a.shape() != (n, n)) {
            return Err(Error::Shape(format!("the batch that was factored has {len} matrices of {n}×{n}")));
        }
        let matrices: Vec<_> = self.statuses()?.into_iter().zip(self.one_norms(a)?).collect();
        reciprocal_conditions(n, &matrices, |system, x| {
            Ok(self.solve_system(system, BatchRef::stacked(MatRef::column(x), len)?)?.into_vec())
        })
    }

    /// In a pass for each matrix or for each column, whichever are fewer.
    fn one_norms(&self, a: BatchRef<T, P>) -> Result<Vec<f64>> {
        let (n, backend) = (self.shape().0, &self.backend);
        let column_sums = |matrix: MatRef<T, P>| {
            backend.mover.on_host(backend.column_norms(backend.stage(matrix)?.view(), Norm::Sum)?.view())
        };
        if self.len <= n {
            return (0..self.len).map(|index| Ok(largest(column_sums(a.at(index))?.as_slice()))).collect();
        }
        (0..n).try_fold(vec![0.0; self.len], |norms, col| {
            let sums = column_sums(a.t().block(col..col + 1, 0..n).first_rows().t())?;
            Ok(norms.into_iter().zip(sums.into_vec()).map(|(norm, sum)| larger(norm, sum)).collect())
        })
    }

    /// Whether each matrix can be solved with.
    pub fn statuses(&self) -> Result<Vec<LuStatus>> {
        self.map_diagonals(|_, diagonal| LuStatus::of(diagonal))
    }

    /// The determinants, as [`Lu::det`](super::Lu::det) gives them.
    pub fn det(&self) -> Result<Vec<T>> {
        self.map_determinants(Product::value)
    }

    /// The determinants' signs and logarithms, as [`Lu::slogdet`](super::Lu::slogdet) gives them.
    pub fn slogdet(&self) -> Result<Vec<(T, T)>> {
        self.map_determinants(Product::sign_and_log)
    }

    /// Solves `A[i] * X[i] = B[i]`. The solutions come one below the other, and live where `b` does.
    pub fn solve<Q: Place>(&self, b: BatchRef<'_, T, Q>) -> Result<Mat<T, Q>> {
        self.solve_system(System::Plain, b)
    }

    /// Solves `A[i]ᵀ * X[i] = B[i]`, as [`solve`](Self::solve) does for `A[i]`.
    pub fn solve_transposed<Q: Place>(&self, b: BatchRef<'_, T, Q>) -> Result<Mat<T, Q>> {
        self.solve_system(System::Transposed, b)
    }

    /// The inverses, one below the other.
    pub fn inverse(&self) -> Result<Mat<T, P>> {
        self.backend.mover.deliver(self.spoil_irregular(self.substitution()?.inverses()?)?)
    }

    fn solve_system<Q: Place>(&self, system: System, b: BatchRef<T, Q>) -> Result<Mat<T, Q>> {
        let (n, len) = (self.shape().0, self.len);
        if b.len() != len || (len > 0 && b.shape().0 != n) {
            return Err(Error::Shape(format!(
                "there are {len} matrices of {n}×{n}, but {} right sides of {} rows",
                b.len(),
                b.shape().0
            )));
        }
        let mut x = self.backend.mover.stack_of(b, self.backend.location())?;
        self.substitution()?.solve(system, BatchMut::stacked(x.view_mut(), len)?)?;
        self.backend.mover.moved_to(self.spoil_irregular(x)?, b.location())
    }

    fn substitution(&self) -> Result<Substitution<'_, T>> {
        let (factors, swaps) = (self.factors.view(), self.swaps.view());
        let (factors, swaps) = (BatchRef::stacked(factors, self.len)?, BatchRef::stacked(swaps, self.len)?);
        Ok(Substitution { backend: &self.backend, factors, swaps })
    }

    fn spoil_irregular(&self, mut results: DeviceMat<T>) -> Result<DeviceMat<T>> {
        if !results.view().is_empty() {
            let diagonals = self.substitution()?.factors.diagonals();
            // Each entry of a diagonal is on a cache line of its own.
            let flops = 200.0 * self.len as f64 * diagonals.cols() as f64;
            self.backend.deal_out(BatchMut::stacked(results.view_mut(), self.len)?, flops, &|start, part| {
                self.backend.spoil(diagonals.sub(start..start + part.len(), 0..diagonals.cols()), part)
            })?;
        }
        Ok(results)
    }

    fn map_diagonals<R>(&self, of: impl Fn(usize, &[T]) -> R) -> Result<Vec<R>> {
        let (n, diagonals) = (self.shape().0, self.substitution()?.factors.diagonals());
        let diagonals: Mat<T> = self.backend.mover.copy_of(diagonals, Location::Host, Order::RowMajor)?;
        Ok((0..self.len).map(|index| of(index, &diagonals.as_slice()[index * n..][..n])).collect())
    }

    fn map_determinants<R>(&self, of: impl Fn(Product) -> R) -> Result<Vec<R>> {
        let (n, swaps) = (self.shape().0, self.backend.mover.on_host(self.swaps.view())?);
        self.map_diagonals(|index, diagonal| {
            let exchanges = swaps.as_slice()[index * n..][..n].iter().filter(|&&distance| distance != 0).count();
            of(Product::of_pivots(diagonal, exchanges))
        })
    }
}

impl<T: Float, P: Place> fmt::Debug for LuBatch<T, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "LuBatch({} matrices in {:?})", self.len, self.factors.view())
    }
}
