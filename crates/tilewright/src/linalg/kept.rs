//! Factors of any kind behind one interface, for front ends that allocate their own results.

use super::cholesky::factors::Roots;
use super::condition::Solver;
use super::lu::determinant::rescaled;
use super::lu::factored::Factored;
use super::qr::public::work;
use super::qr::reflectors::Householder;
use super::verdict::{Report, read_flagged, span};
use crate::core::alloc::collected;
use crate::core::primitive::Sides;
use crate::core::summary::Summary;
use crate::core::view::Op;
use crate::exec::cost::Work;
use crate::{BatchMut, BatchRef, Device, LuOptions, Place, Resident, Result, Scalar};

/// A way to factor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// With partial pivoting, for square matrices.
    Lu,
    /// From the lower triangles.
    Cholesky,
    /// For any shape.
    Qr,
}

enum Factors<T: Scalar> {
    Lu(Factored<T>),
    Cholesky(Roots<T>),
    /// Those of the adjoints, if the matrices are wide.
    Qr {
        qr: Householder<T>,
        is_wide: bool,
        /// The determinants that R lost at an end of the range. They are found at once, since A is not kept.
        rescaled: Vec<Summary>,
    },
}

/// The factors of a batch, on the device that computed them.
pub struct Kept<T: Scalar> {
    factors: Factors<T>,
    report: Report,
}

impl<T: Scalar> Kept<T> {
    /// Factors a copy of each matrix, and waits for the verdict.
    pub fn new<P: Place>(device: &Device, method: Method, a: BatchRef<T, P>) -> Result<Self> {
        let (a, (m, n)) = (a.placed(), a.shape());
        let work = match method {
            Method::Lu => Work::factoring::<T>((n, n)).times(a.len()),
            Method::Cholesky => Work::cholesky::<T>(n, 0).times(a.len()),
            Method::Qr => work(a),
        };
        let _span = span("factors", a);
        device.run(work, &[a.location()], |exec| match method {
            Method::Lu => {
                let lu = Factored::of(exec, a, LuOptions::new())?.review(Some(a))?;
                Ok(Self { report: Report::of(&lu.flagged), factors: Factors::Lu(lu) })
            }
            Method::Cholesky => {
                let roots = Roots::of(exec, a, None)?;
                roots.review().map(|_| Self { factors: Factors::Cholesky(roots), report: Report::default() })
            }
            Method::Qr => {
                let qr = Householder::of(exec, if m < n { a.adjoint() } else { a }, None)?;
                let flagged = read_flagged(exec, qr.summaries().view())?;
                let rescaled = if m == n { rescaled(exec, a, &flagged)? } else { Vec::new() };
                Ok(Self { factors: Factors::Qr { qr, is_wide: m < n, rescaled }, report: Report::of(&flagged) })
            }
        })
    }

    /// What the factorisation found.
    pub fn report(&self) -> Report {
        self.report
    }

    /// Solves with the matrices as `op` has them, or inverts them if there is no `b`. The shapes must agree.
    pub fn solve_into<P: Place>(&self, op: Op, b: Option<BatchRef<T, P>>, x: BatchMut<T, P>) -> Result<()> {
        let (b, mut x) = (b.map_or(Sides::Identity, |b| Sides::Given(b.placed())), x.placed::<Resident>());
        match &self.factors {
            Factors::Lu(lu) => lu.solve(op, b, x.view_mut()).and_then(|()| lu.repair(op, b, x)),
            Factors::Cholesky(roots) => roots.solve(op, b, x),
            Factors::Qr { qr, is_wide, .. } => qr.solve(if *is_wide { op.of_adjoint() } else { op }, b, x),
        }
    }

    /// The sign and the logarithm of the determinant of each square matrix.
    pub fn slogdet(&self) -> Result<Vec<(T, T::Real)>> {
        match &self.factors {
            Factors::Lu(lu) => collected(lu.len, lu.determinants()?.iter().map(Summary::slogdet)),
            Factors::Cholesky(roots) => {
                collected(roots.size().0, roots.log_determinants()?.into_iter().map(|log| (T::one(), log)))
            }
            Factors::Qr { qr, rescaled, .. } => {
                let mut summaries = qr.determinants()?;
                rescaled.iter().for_each(|found| summaries[found.member] = *found);
                collected(summaries.len(), summaries.iter().map(Summary::slogdet))
            }
        }
    }

    /// The condition estimate of each square matrix.
    pub fn rcond(&self) -> Result<Vec<T::Real>> {
        match &self.factors {
            Factors::Lu(lu) => lu.rconds(),
            Factors::Cholesky(roots) => roots.rconds(),
            Factors::Qr { qr, .. } => qr.rconds(),
        }
    }
}
