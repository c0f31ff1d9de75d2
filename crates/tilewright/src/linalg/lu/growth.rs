//! Mends what element growth has spoiled, from the matrices themselves: by refinement, or else by QR.

use super::factored::{Factored, overwritten};
use crate::core::alloc::filled;
use crate::core::complex::Arithmetic;
use crate::core::primitive::Sides;
use crate::core::summary::Summary;
use crate::core::view::{Location, Op};
use crate::core::{Views, ViewsMut};
use crate::exec::stage::Exec;
use crate::linalg::condition::Solver;
use crate::linalg::qr::reflectors::Householder;
use crate::linalg::refine::{AIMED_ERROR, Refinement, infinity_norms};
use crate::{BatchRef, Float, Result, Scalar};

/// What QR says of one matrix `a` whose LU factors have grown, and have the summary `lu`. Growth can cancel a pivot of
/// any matrix, so a zero pivot stands only if QR finds the matrix singular but for rounding.
pub(super) fn second_opinion<T: Scalar>(exec: &Exec, a: Views<T>, lu: Summary) -> Result<Summary> {
    let qr = Householder::of(exec, a, None)?;
    let has_plain_zero = lu.has(Summary::SINGULAR) && !lu.has(Summary::NOT_FINITE);
    Ok(if has_plain_zero && qr.rconds()?[0].widen() < T::U { lu } else { qr.determinants()?[0] })
}

/// Flags the matrices that can be solved with, though growth has left them a pivot that is zero or not finite.
pub(super) fn flag_breakdowns<T: Scalar>(exec: &Exec, a: Views<T>, flagged: &mut [Summary]) -> Result<()> {
    for it in flagged.iter_mut().filter(|it| it.has_grown() && !it.is_regular()) {
        if second_opinion(exec, a.sub(it.member..it.member + 1), *it)?.is_regular() {
            it.flags |= Summary::BROKEN_DOWN | Summary::SEVERELY_GROWN | Summary::SUSPECT;
        }
    }
    Ok(())
}

impl<T: Scalar> Factored<T> {
    /// Refuses spoiled factors whose matrix is gone.
    pub(super) fn check_mendable(&self) -> Result<()> {
        let is_lost = self.original.is_none() && self.flagged.iter().any(Summary::is_spoiled);
        if is_lost { Err(overwritten("element growth has spoiled its factors")) } else { Ok(()) }
    }

    /// Corrects the solutions `x` from factors that have grown.
    pub(super) fn mend(&self, op: Op, b: Sides<T>, mut x: ViewsMut<T>) -> Result<()> {
        let Some(original) = &self.original else { return self.check_mendable() };
        let a = original.members(self.len);
        let is_refined = !self.flagged.iter().any(is_refinable) || self.refine(a, op, b, x.view_mut())?.is_none();
        for &Summary { member: index, .. } in
            self.flagged.iter().filter(|it| it.has(Summary::BROKEN_DOWN) || (!is_refined && is_refinable(it)))
        {
            let b = if let Sides::Given(b) = b { Sides::Given(b.sub(index..index + 1)) } else { b };
            let qr = Householder::of(&self.exec, a.sub(index..index + 1), None)?;
            qr.solve(op, b, x.view_mut().sub(index..index + 1))?;
        }
        Ok(())
    }

    /// Spoiled factors make any matrix look singular, so their estimates come from QR.
    pub(super) fn mended_rconds(&self, mut rconds: Vec<T::Real>) -> Result<Vec<T::Real>> {
        let Some(original) = &self.original else { return self.check_mendable().map(|()| rconds) };
        for &Summary { member: index, .. } in self.flagged.iter().filter(|it| it.is_regular() && it.is_spoiled()) {
            let a = original.members(self.len).sub(index..index + 1);
            rconds[index] = Householder::of(&self.exec, a, None)?.rconds()?[0];
        }
        Ok(rconds)
    }

    /// Gives the first system that does not converge. The residuals are found on the host, where the matrices are.
    fn refine(&self, a: Views<T>, op: Op, b: Sides<T>, x: ViewsMut<T>) -> Result<Option<usize>> {
        let (exec, a, len) = (&self.exec.on_cpu(), op.of(a), self.len);
        let (mut solutions, mut sides) =
            (exec.mover.stack_of(x.view(), Location::Host)?, exec.allocate(len * x.shape().0, x.shape().1)?);
        exec.load(b, sides.members_mut(len))?;
        let (all, mut wanted) = (infinity_norms(exec, a)?, filled(len, 1, None)?);
        self.flagged.iter().filter(|it| is_refinable(it)).for_each(|it| wanted[it.member] = Some(all[it.member]));
        let (norms, accepted_error) = (&wanted, AIMED_ERROR + (a.shape().0 as f64).sqrt());
        let refinement = Refinement { exec, a, b: sides.members(len), op, norms, probes: 0, accepted_error };
        let failed = refinement.run(self, &mut solutions, false)?.1;
        exec.mover.copy_batch(BatchRef::stacked(solutions.view(), len)?, x).map(|()| failed)
    }
}

fn is_refinable(summary: &Summary) -> bool {
    summary.has_grown() && !summary.has(Summary::SINGULAR | Summary::NOT_FINITE)
}
