//! The Cholesky factors of a batch, as an engine holds them.

use super::potrf::potrf;
use crate::core::alloc::collected;
use crate::core::primitive::{Above, Diagonal, Norm, Sides, Uplo};
use crate::core::summary::Summary;
use crate::core::view::Op;
use crate::core::{Views, ViewsMut};
use crate::exec::stage::Exec;
use crate::linalg::condition::Solver;
use crate::linalg::symmetric;
use crate::linalg::triangular::{substitute, summarise};
use crate::linalg::verdict::{read_flagged, read_summaries};
use crate::{DeviceMat, Error, Fallback, Float, Result, Scalar};

/// L, and then its adjoint.
pub(super) const BOTH_TRIANGLES: [(bool, Uplo); 2] = [(false, Uplo::Lower), (true, Uplo::Upper)];

pub(in crate::linalg) struct Roots<T: Scalar> {
    exec: Exec,
    /// One matrix below the other, with zeros above each diagonal.
    pub lower: DeviceMat<T>,
    /// With the norms of the matrices, and the determinants of their factors.
    summaries: DeviceMat<f64>,
    len: usize,
}

/// The error for the first of `len` matrices that has no factor.
pub(super) fn check_definite(flagged: &[Summary], len: usize) -> Result<()> {
    flagged.iter().find(|summary| summary.has(Summary::SINGULAR)).map_or(Ok(()), |summary| {
        let (minor, member) = (summary.first_zero as usize + 1, (len > 1).then_some(summary.member));
        Err(Error::NotPositiveDefinite { minor, member })
    })
}

/// The Hermitian matrices with these lower triangles, one below the other in the engine's memory.
pub(super) fn mirrored<T: Scalar>(exec: &Exec, a: Views<T>) -> Result<DeviceMat<T>> {
    exec.check_may_wait()?;
    let mut whole = exec.allocate(a.shape().0.saturating_mul(a.len()), a.shape().0)?;
    exec.copy_lower(a, whole.members_mut(a.len()), Above::Adjoint).map(|()| whole)
}

impl<T: Scalar> Roots<T> {
    /// Factors a copy of each lower triangle. It does not wait.
    #[inline(never)]
    pub fn of(exec: &Exec, a: Views<T>, block: Option<usize>) -> Result<Self> {
        Self::in_place(exec, mirrored(exec, a)?, a.len(), block)
    }

    #[inline(never)]
    fn in_place(exec: &Exec, mut lower: DeviceMat<T>, len: usize, block: Option<usize>) -> Result<Self> {
        let sums = exec.column_norms(lower.members(len), Norm::Sum)?;
        potrf(exec, None, lower.members_mut(len), block)?;
        Ok(Self { exec: exec.clone(), summaries: summarise(exec, lower.members(len), Some(&sums))?, lower, len })
    }

    /// Waits for the verdict, and gives the summaries that have a flag.
    pub fn review(&self) -> Result<Vec<Summary>> {
        let flagged = read_flagged(&self.exec, self.summaries.view())?;
        check_definite(&flagged, self.len).map(|()| flagged)
    }

    pub fn log_determinants(&self) -> Result<Vec<T::Real>> {
        let summaries = read_summaries(&self.exec, self.summaries.view())?;
        collected(self.len, summaries.iter().map(|summary| summary.slogdet::<T>().1 * T::Real::narrow(2.0)))
    }
}

pub(super) fn factor_narrow<T: Scalar>(exec: &Exec, a: DeviceMat<T>, len: usize) -> Result<Result<Roots<T>, Fallback>> {
    let roots = Roots::in_place(exec, a, len, None)?;
    match roots.review() {
        Err(Error::NotPositiveDefinite { .. }) => Ok(Err(Fallback::Singular)),
        outcome => outcome.map(|_| Ok(roots)),
    }
}

impl<T: Scalar> Solver<T> for Roots<T> {
    fn exec(&self) -> &Exec {
        &self.exec
    }

    fn size(&self) -> (usize, usize) {
        (self.len, self.lower.cols())
    }

    fn summaries(&self) -> &DeviceMat<f64> {
        &self.summaries
    }

    fn summaries_mut(&mut self) -> &mut DeviceMat<f64> {
        &mut self.summaries
    }

    #[inline(never)]
    fn solve(&self, op: Op, b: Sides<T>, x: ViewsMut<T>) -> Result<()> {
        let (exec, lower) = (&self.exec, self.lower.members(self.len).conj_if(op.needs_conjugates()));
        if !matches!(b, Sides::Identity) {
            return substitute(exec, lower, Diagonal::Stored, &BOTH_TRIANGLES, b, x);
        }
        invert(exec, lower, x)
    }
}

/// Writes the inverses of the matrices that have these factors. As L⁻ᴴ * L⁻¹, each is exactly Hermitian.
pub(in crate::linalg) fn invert<T: Scalar>(exec: &Exec, lower: Views<T>, x: ViewsMut<T>) -> Result<()> {
    let (n, len) = (lower.shape().0, lower.len());
    let mut inverses = exec.allocate(n * len, n)?;
    substitute(exec, lower, Diagonal::Stored, &BOTH_TRIANGLES[..1], Sides::Identity, inverses.members_mut(len))?;
    symmetric::multiply(exec, Above::Adjoint, T::one(), inverses.members(len).adjoint(), T::zero(), x)
}
