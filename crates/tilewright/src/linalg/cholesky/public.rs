//! Cholesky factors that a caller keeps.

use std::fmt;
use std::marker::PhantomData;

use super::factors::{Roots, factor_narrow, mirrored};
use crate::core::primitive::{PROBES, Sides};
use crate::core::view::Location;
use crate::core::view::Op;
use crate::core::{Views, trace};
use crate::exec::cost::Work;
use crate::linalg::blocked::check_block;
use crate::linalg::condition::Solver;
use crate::linalg::lu::single::{check_right_side, not_square};
use crate::linalg::mixed::solve_mixed;
use crate::linalg::verdict::span;
use crate::{BatchRef, Device, Double, Error, Host, Mat, Operand, Order, Place, Refined, Result, Scalar};

/// The factor of `A = L * Lᴴ`. It stays on the device that computed it; `P` is where `A` lived.
#[derive(Debug)]
pub struct Cholesky<T: Scalar, P: Place = Host>(CholeskyBatch<T, P>);

/// The same for many matrices of one order. Results lie one below the other.
pub struct CholeskyBatch<T: Scalar, P: Place = Host> {
    roots: Roots<T>,
    place: PhantomData<P>,
}

fn check_square<T: Scalar>(a: Views<T>) -> Result<usize> {
    let (m, n) = a.shape();
    if m == n { Ok(n) } else { Err(not_square("Cholesky's method", (m, n))) }
}

impl Device {
    /// Factors a symmetric or Hermitian positive definite matrix, of which only the lower triangle is read. Pass
    /// `a.adjoint()` to have the upper one read. The call waits for the device, and any other matrix gives [`Error::NotPositiveDefinite`].
    ///
    /// ```
    /// use tilewright::{Device, MatRef};
    ///
    /// let factored = Device::cpu().cholesky(MatRef::row_major(&[4.0, f64::NAN, 2.0, 10.0], 2, 2)?)?;
    /// assert_eq!(factored.factor()?.as_slice(), [2.0, 0.0, 1.0, 3.0]);
    /// assert_eq!(factored.solve(&[6.0, 12.0])?.as_slice(), [1.0, 1.0]);
    /// # Ok::<(), tilewright::Error>(())
    /// ```
    #[doc(alias = "potrf")]
    pub fn cholesky<T: Scalar, P: Place>(&self, a: impl Operand<Elem = T, Place = P>) -> Result<Cholesky<T, P>> {
        self.cholesky_batched(BatchRef::single(a.as_view())).map(Cholesky)
    }

    /// The same, with so many columns in each block step.
    #[doc(hidden)]
    pub fn cholesky_in_blocks<T: Scalar, P: Place>(
        &self,
        a: impl Operand<Elem = T, Place = P>,
        block: usize,
    ) -> Result<Cholesky<T, P>> {
        CholeskyBatch::of(self, BatchRef::single(a.as_view().placed()), Some(check_block(block)?)).map(Cholesky)
    }

    /// As [`cholesky`](Self::cholesky), for each matrix of a batch. The error names the first that has no factor.
    pub fn cholesky_batched<T: Scalar, P: Place>(&self, a: BatchRef<'_, T, P>) -> Result<CholeskyBatch<T, P>> {
        CholeskyBatch::of(self, a.placed(), None)
    }

    /// As [`solve_refined`](Self::solve_refined), from the lower triangle of a positive definite matrix.
    #[doc(alias = "dsposv")]
    pub fn cholesky_solve_refined<Q: Place, T: Double>(
        &self,
        a: impl Operand<Elem = T>,
        b: impl Operand<Elem = T, Place = Q>,
    ) -> Result<Refined<Q, T>> {
        let (a, b) = (BatchRef::single(a.as_view().placed()), BatchRef::single(b.as_view().placed()));
        let (n, _span) = (check_square(a)?, span("refined positive solve", a));
        check_right_side(n, b.shape().0)?;
        self.run(Work::refining::<T>(n, b.shape().1 + PROBES), &[a.location(), b.location()], |exec| {
            let (whole, mut solution) =
                (mirrored(exec, a)?, exec.allocate_at(b.location(), b.shape(), Order::RowMajor)?);
            let (steps, outcome) = solve_mixed(exec, whole.members(1), b, solution.members_mut(1), factor_narrow)?;
            let (fallback, mut rcond) = (outcome.err(), None);
            if fallback.is_some() {
                let roots = Roots::of(exec, whole.members(1), None)?;
                roots.review().and_then(|_| roots.solve(Op::PLAIN, Sides::Given(b), solution.members_mut(1)))?;
                rcond = Some(roots.rconds()?[0]);
            }
            Ok(Refined { solution, steps, fallback, rcond, pivots: Vec::new() })
        })
    }
}

impl<T: Scalar, P: Place> CholeskyBatch<T, P> {
    fn of(device: &Device, a: Views<T>, block: Option<usize>) -> Result<Self> {
        let (n, _span) = (check_square(a)?, span("cholesky", a));
        device.run(Work::cholesky::<T>(n, 0).times(a.len()), &[a.location()], |exec| {
            let roots = Roots::of(exec, a, block)?;
            roots.review().map(|_| Self { roots, place: PhantomData })
        })
    }

    /// A copy of each L, with zeros above its diagonal.
    pub fn factors(&self) -> Result<Mat<T, P>> {
        self.roots.exec().mover.copy_of(self.roots.lower.view(), self.roots.exec().location_for::<P>(), Order::RowMajor)
    }

    /// Solves each `A * X = B`. The solutions live where `b` does.
    pub fn solve<Q: Place>(&self, b: BatchRef<'_, T, Q>) -> Result<Mat<T, Q>> {
        let (len, n) = self.roots.size();
        if b.len() != len {
            return Err(Error::Shape(format!("there are {len} matrices, but {} right sides", b.len())));
        }
        check_right_side(n, if len == 0 { n } else { b.shape().0 })?;
        self.solution(Sides::Given(b.placed()), b.shape().1, b.location())
    }

    /// The inverses, which are exactly symmetric or Hermitian.
    pub fn inverse(&self) -> Result<Mat<T, P>> {
        self.solution(Sides::Identity, self.roots.size().1, self.roots.exec().location_for::<P>())
    }

    /// The natural logarithm of each determinant.
    pub fn logdet(&self) -> Result<Vec<T::Real>> {
        self.roots.log_determinants()
    }

    /// Each estimate, as [`Lu::rcond`](crate::Lu::rcond) gives it.
    pub fn rcond(&self) -> Result<Vec<T::Real>> {
        self.roots.rconds()
    }

    fn solution<Q: Place>(&self, b: Sides<T>, sides: usize, location: Location) -> Result<Mat<T, Q>> {
        let (len, n) = self.roots.size();
        let _span = trace::host_span(|| format!("solve {} {n}×{sides}", T::DTYPE));
        let mut x = self.roots.exec().allocate_at(location, (len * n, sides), Order::RowMajor)?;
        self.roots.solve(Op::PLAIN, b, x.members_mut(len)).map(|()| x)
    }
}

impl<T: Scalar, P: Place> Cholesky<T, P> {
    /// A copy of L, with zeros above its diagonal.
    pub fn factor(&self) -> Result<Mat<T, P>> {
        self.0.factors()
    }

    /// Solves `A * X = B` for every column of `b`. The solution lives where `b` does.
    #[doc(alias = "potrs")]
    pub fn solve<Q: Place>(&self, b: impl Operand<Elem = T, Place = Q>) -> Result<Mat<T, Q>> {
        self.0.solve(BatchRef::single(b.as_view()))
    }

    /// The inverse of `A`, which is exactly symmetric or Hermitian.
    #[doc(alias = "potri")]
    pub fn inverse(&self) -> Result<Mat<T, P>> {
        self.0.inverse()
    }

    /// The natural logarithm of the determinant.
    pub fn logdet(&self) -> Result<T::Real> {
        Ok(self.0.logdet()?[0])
    }

    /// As [`Lu::rcond`](crate::Lu::rcond).
    #[doc(alias = "pocon")]
    pub fn rcond(&self) -> Result<T::Real> {
        Ok(self.0.rcond()?[0])
    }
}

impl<T: Scalar, P: Place> fmt::Debug for CholeskyBatch<T, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CholeskyBatch({} matrices in {:?})", self.roots.size().0, self.roots.lower.view())
    }
}
