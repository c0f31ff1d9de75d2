//! The factors of a batch as an engine holds them, and what the host has learnt about them.

use super::determinant;
use super::getrf::{LuOptions, getrf};
use super::getrs::getrs;
use super::status::LuStatus;
use crate::core::alloc::{collected, filled};
use crate::core::primitive::{Inspection, Sides};
use crate::core::summary::Summary;
use crate::core::view::{Location, Op};
use crate::core::{Views, ViewsMut};
use crate::exec::stage::Exec;
use crate::linalg::condition::{Solver, reciprocals};
use crate::linalg::qr::reflectors::Householder;
use crate::linalg::refine::{AIMED_ERROR, Refinement, infinity_norms};
use crate::linalg::verdict::{Report, read_flagged};
use crate::{BatchMut, BatchRef, DeviceMat, Error, Mat, MatMut, Order, Place, Resident, Result, Scalar};

pub(in crate::linalg) struct Factored<T: Scalar> {
    pub exec: Exec,
    /// One matrix below the other.
    pub factors: DeviceMat<T>,
    /// Each row's distance to its partner.
    pub swaps: DeviceMat<i64>,
    pub summaries: DeviceMat<f64>,
    pub len: usize,
    /// After [`Self::review`], the summaries that have a flag, in order.
    pub flagged: Vec<Summary>,
    /// After it, a host copy of the matrices if their factors alone could give a wrong result.
    pub original: Option<Mat<T>>,
}

/// The row that each swap names, for matrices with `side` of them.
pub(super) fn read_pivots(exec: &Exec, swaps: &DeviceMat<i64>, side: usize) -> Result<Vec<usize>> {
    let swaps = exec.on_cpu().read(swaps.members(1))?;
    let distances = swaps.view().at(0).placed();
    collected(distances.rows(), partners(side, distances.iter()))
}

fn partners(side: usize, distances: impl Iterator<Item = i64>) -> impl Iterator<Item = usize> {
    (0..side).cycle().zip(distances).map(|(row, distance)| row + distance as usize)
}

/// Writes the row that each swap names. Each matrix has a row of `pivots`.
pub(super) fn write_pivots(exec: &Exec, swaps: &DeviceMat<i64>, pivots: MatMut<i32, Resident>) -> Result<()> {
    if pivots.view().is_empty() {
        return Ok(());
    }
    let swaps = swaps.strided_view(0, pivots.shape(), (pivots.cols() as isize, 1))?;
    exec.write(BatchMut::single(pivots), (false, Order::RowMajor), |pivots| {
        exec.engine().pivot_rows(swaps, pivots.into_first())
    })
}

impl<T: Scalar> Factored<T> {
    /// Factors a copy of each matrix. It does not wait.
    #[inline(never)]
    pub fn of(exec: &Exec, a: Views<T>, options: LuOptions) -> Result<Self> {
        let ((m, n), len) = (a.shape(), a.len());
        let worker = exec.for_factoring::<T>((m, n), len);
        let mut factors = worker.allocate(m.saturating_mul(len), n)?;
        let found = getrf(&worker, Some(a), factors.members_mut(len), options, true)?;
        Ok(Self::from_parts(exec, factors, found, len))
    }

    pub fn from_parts(
        exec: &Exec,
        factors: DeviceMat<T>,
        (swaps, summaries): (DeviceMat<i64>, DeviceMat<f64>),
        len: usize,
    ) -> Self {
        Self { exec: exec.clone(), factors, swaps, summaries, len, flagged: Vec::new(), original: None }
    }

    /// Waits for the verdict. `a` is what was factored, if that still exists.
    pub fn review(mut self, a: Option<Views<T>>) -> Result<Self> {
        self.review_in_place(a).map(|()| self)
    }

    #[inline(never)]
    pub fn review_in_place(&mut self, a: Option<Views<T>>) -> Result<()> {
        self.flagged = read_flagged(&self.exec, self.summaries.view())?;
        self.keep_original(a)
    }

    /// Reviews one matrix, and gives the row that each swap names. One copy brings both, since a second wait for a GPU
    /// takes longer than gathering them.
    #[inline(never)]
    pub fn review_with_pivots(&mut self, a: Option<Views<T>>) -> Result<Vec<usize>> {
        let (exec, side) = (&self.exec, self.swaps.rows());
        let mut both = exec.allocate::<f64>(1, Summary::WORDS + side)?;
        let (summary, distances) = both.view_mut().split_cols(Summary::WORDS);
        exec.mover.copy(self.summaries.view().sub(0..1, 0..Summary::WORDS), summary)?;
        exec.mover.convert(self.swaps.t().erased(), distances.erased())?;
        let both = exec.to_host(both)?;
        let (summary, distances) = both.as_slice().split_at(Summary::WORDS);
        self.flagged = bytemuck::cast_slice(summary).iter().copied().filter(|it: &Summary| it.flags != 0).collect();
        self.keep_original(a)?;
        collected(side, partners(side, distances.iter().map(|&distance| distance as i64)))
    }

    fn keep_original(&mut self, a: Option<Views<T>>) -> Result<()> {
        if let Some(a) = a.filter(|a| a.shape().0 == a.shape().1 && !self.flagged.is_empty())
            && (self.flagged.iter().any(|it| it.has(Summary::GROWN) && it.norm.is_finite())
                || !determinant::doubtful(&self.exec, a, &self.flagged)?.is_empty())
        {
            self.original = Some(self.exec.mover.stack_of(a, Location::Host)?);
        }
        Ok(())
    }

    /// Lets the review wait until `a` is gone: the device copies it if the verdict is raised. There is no copy where
    /// a review now would cost little beside the factoring, or where there is no room.
    pub fn keep_for_review(&self, a: Views<T>) -> Result<Option<DeviceMat<T>>> {
        const MOST_BYTES: usize = 256 << 20;
        let (exec, (rows, cols)) = (&self.exec, self.factors.shape());
        if a.location() == Location::Host
            || !exec.is_at_hand(a)
            || !(1..=MOST_BYTES).contains(&(rows * cols * size_of::<T>()))
        {
            return Ok(None);
        }
        let mut kept = match exec.allocate(rows, cols) {
            Err(Error::OutOfMemory { .. }) => return Ok(None),
            allocated => allocated?,
        };
        let (summaries, copy) = (self.summaries.view(), kept.members_mut(self.len));
        exec.engine().of().inspect(Inspection::Keep { summaries, a, copy }).map(|()| Some(kept))
    }

    pub fn status(&self, index: usize) -> LuStatus {
        let found = self.flagged.binary_search_by_key(&index, |it| it.member);
        found.map_or(LuStatus::Regular, |place| LuStatus::of(&self.flagged[place]))
    }

    /// The factors, and a row of pivots for each matrix.
    pub fn into_parts<P: Place>(self) -> Result<(Mat<T, P>, Mat<i32, P>)> {
        let (location, side) =
            (self.exec.location_for::<P>(), self.swaps.rows().checked_div(self.len).unwrap_or(self.factors.cols()));
        let mut pivots = self.exec.allocate_at(location, (self.len, side), Order::RowMajor)?;
        write_pivots(&self.exec, &self.swaps, pivots.view_mut().placed())?;
        Ok((self.exec.mover.moved_to(self.factors, location)?, pivots))
    }

    /// The solutions, one below the other at `location`.
    pub fn solution<Q: Place>(&self, op: Op, b: Sides<T>, location: Location) -> Result<Mat<T, Q>> {
        let sides = if let Sides::Given(b) = b { b.shape().1 } else { self.factors.cols() };
        let mut x = self.exec.allocate_at(location, (self.factors.rows(), sides), Order::RowMajor)?;
        self.solve(op, b, x.members_mut(self.len))?;
        self.repair(op, b, x.members_mut(self.len)).map(|()| x)
    }

    /// After a solve, gives NaN for each matrix that is not regular, and mends each solution that growth has spoiled.
    #[inline(never)]
    pub fn repair(&self, op: Op, b: Sides<T>, mut x: ViewsMut<T>) -> Result<()> {
        if x.has_no_entries() {
            return Ok(());
        }
        if !self.flagged.iter().all(Summary::is_regular) {
            let near = self.exec.near(x.view().location());
            near.write(x.view_mut(), (true, Order::RowMajor), |x| {
                let summaries = near.read(self.summaries.members(1))?;
                near.engine().of().inspect(Inspection::Invalidate { summaries: summaries.view().at(0), x })
            })?;
        }
        let Some(original) = &self.original else {
            let is_spoiled = self.flagged.iter().any(|it| has_grown(it) && it.has(Summary::SEVERELY_GROWN));
            return if is_spoiled { Err(overwritten("element growth has spoiled its factors")) } else { Ok(()) };
        };
        let a = original.members(self.len);
        let is_refined = !self.flagged.iter().any(has_grown) || self.refine(a, op, b, x.view_mut())?.is_none();
        for &Summary { member: index, .. } in
            self.flagged.iter().filter(|it| self.has_overflowed(it) || (!is_refined && has_grown(it)))
        {
            let b = if let Sides::Given(b) = b { Sides::Given(b.sub(index..index + 1)) } else { b };
            let qr = Householder::of(&self.exec, a.sub(index..index + 1), None)?;
            qr.solve(op, b, x.view_mut().sub(index..index + 1))?;
        }
        Ok(())
    }

    /// Whether a matrix is finite, and only its elimination is not. Its solutions then come from QR.
    fn has_overflowed(&self, it: &Summary) -> bool {
        self.original.is_some() && it.has(Summary::NOT_FINITE) && it.has(Summary::GROWN) && it.norm.is_finite()
    }

    /// The error that solving with one matrix gives.
    pub fn check_solvable(&self) -> Result<()> {
        if self.flagged.iter().any(|it| self.has_overflowed(it)) { Ok(()) } else { self.status(0).into_result() }
    }

    /// A report after [`Self::repair`], for which a matrix that QR has solved with is regular.
    pub fn without_repaired(&self, report: Report) -> Report {
        let lost = self.flagged.iter().find(|it| !it.is_regular() && !self.has_overflowed(it));
        Report { irregular: lost.map(|it| (it.member, LuStatus::of(it))), ..report }
    }

    /// Gives the first system that does not converge. The residuals are found on the host, where the matrices are.
    fn refine(&self, a: Views<T>, op: Op, b: Sides<T>, x: ViewsMut<T>) -> Result<Option<usize>> {
        let (exec, a, len) = (&self.exec.on_cpu(), op.of(a), self.len);
        let (mut solutions, mut sides) =
            (exec.mover.stack_of(x.view(), Location::Host)?, exec.allocate(len * x.shape().0, x.shape().1)?);
        exec.load(b, sides.members_mut(len))?;
        let (all, mut wanted) = (infinity_norms(exec, a)?, filled(len, 1, None)?);
        self.flagged.iter().filter(|it| has_grown(it)).for_each(|it| wanted[it.member] = Some(all[it.member]));
        let (norms, accepted_error) = (&wanted, AIMED_ERROR + (a.shape().0 as f64).sqrt());
        let refinement = Refinement { exec, a, b: sides.members(len), op, norms, probes: 0, accepted_error };
        let failed = refinement.run(self, &mut solutions, false)?.1;
        exec.mover.copy_batch(BatchRef::stacked(solutions.view(), len)?, x).map(|()| failed)
    }
}

fn has_grown(summary: &Summary) -> bool {
    summary.is_regular() && summary.has(Summary::GROWN)
}

/// The error for a result that needs a matrix which its factors have replaced.
pub(super) fn overwritten(cause: &str) -> Error {
    Error::InvalidArgument(format!("the matrix was factored in place, and {cause}; pass it to `lu` by reference"))
}

impl<T: Scalar> Solver<T> for Factored<T> {
    fn exec(&self) -> &Exec {
        &self.exec
    }

    fn size(&self) -> (usize, usize) {
        (self.len, self.factors.cols())
    }

    fn summaries(&self) -> &DeviceMat<f64> {
        &self.summaries
    }

    fn summaries_mut(&mut self) -> &mut DeviceMat<f64> {
        &mut self.summaries
    }

    /// Factors that growth has spoiled would make any matrix look singular, so those come from QR.
    #[inline(never)]
    fn rconds(&self) -> Result<Vec<T::Real>> {
        let mut rconds = reciprocals(self)?;
        let Some(original) = &self.original else { return Ok(rconds) };
        for summary @ &Summary { member: index, .. } in &self.flagged {
            if self.has_overflowed(summary) || (has_grown(summary) && summary.has(Summary::SEVERELY_GROWN)) {
                let a = original.members(self.len).sub(index..index + 1);
                rconds[index] = Householder::of(&self.exec, a, None)?.rconds()?[0];
            }
        }
        Ok(rconds)
    }

    fn solve(&self, op: Op, b: Sides<T>, x: ViewsMut<T>) -> Result<()> {
        let factors = self.factors.members(self.len).conj_if(op.conjugates);
        getrs(&self.exec, (factors, self.swaps.members(self.len)), op.transposes, b, x)
    }
}
