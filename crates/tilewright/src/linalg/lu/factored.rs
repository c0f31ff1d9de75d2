//! The factors of a batch as an engine holds them, and what the host has learnt about them.

use super::getrf::{LuOptions, getrf};
use super::getrs::getrs;
use super::status::LuStatus;
use super::{determinant, growth};
use crate::core::alloc::collected;
use crate::core::primitive::{Inspection, Sides};
use crate::core::summary::Summary;
use crate::core::view::{Location, Op};
use crate::core::{Views, ViewsMut};
use crate::exec::stage::Exec;
use crate::linalg::condition::{Solver, reciprocals};
use crate::linalg::verdict::read_flagged;
use crate::{BatchMut, DeviceMat, Error, Mat, MatMut, Order, Place, Resident, Result, Scalar};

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
            && (self.flagged.iter().any(Summary::has_grown)
                || !determinant::doubtful(&self.exec, a, &self.flagged)?.is_empty())
        {
            let original = self.exec.mover.stack_of(a, Location::Host)?;
            growth::flag_breakdowns(&self.exec, original.members(self.len), &mut self.flagged)?;
            self.original = Some(original);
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
        self.mend(op, b, x)
    }

    /// The error that solving with one matrix gives.
    pub fn check_solvable(&self) -> Result<()> {
        self.check_mendable().and(self.status(0).into_result())
    }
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

    #[inline(never)]
    fn rconds(&self) -> Result<Vec<T::Real>> {
        self.mended_rconds(reciprocals(self)?)
    }

    fn solve(&self, op: Op, b: Sides<T>, x: ViewsMut<T>) -> Result<()> {
        let factors = self.factors.members(self.len).conj_if(op.conjugates);
        getrs(&self.exec, (factors, self.swaps.members(self.len)), op.transposes, b, x)
    }
}
