//! Iterative refinement, from any factors that can solve, in the system's own type or a narrower one.

use super::condition::Solver;
use crate::core::alloc::collected;
use crate::core::complex::Arithmetic;
use crate::core::primitive::{Norm, Rescale, Sides, larger};
use crate::core::view::Op;
use crate::core::{View, ViewMut, Views};
use crate::engine::primitives::Engine;
use crate::exec::stage::Exec;
use crate::{DeviceMat, Order, Result, Scalar};

/// LAPACK's limit too.
const MOST_STEPS: usize = 30;
/// Steps in a row that fail to halve the residual, after which it has stalled.
const MOST_SLOW_STEPS: usize = 2;
/// The backward error to aim for, in units of u. A plain solve has about this, and LAPACK's √n can be far more.
pub(super) const AIMED_ERROR: f64 = 8.0;

/// The systems `a * x = b` of a batch, in the engine's memory.
pub(super) struct Refinement<'a, T: Scalar> {
    pub exec: &'a Exec,
    pub a: Views<'a, T>,
    pub b: Views<'a, T>,
    /// What `a` is of the matrices that were factored.
    pub op: Op,
    /// Each ‖a‖∞, or `None` for a system that is to be left alone.
    pub norms: &'a [Option<f64>],
    /// The last so many right sides are random. They reach every part of a badly scaled matrix, and refinement goes on
    /// while their residuals fall, so that small entries of a solution are as accurate as large ones.
    pub probes: usize,
    /// The largest ‖b − ax‖∞ / (u·‖a‖∞·‖x‖∞) that counts as a solution.
    pub accepted_error: f64,
}

/// How far one system has come.
#[derive(Clone, Copy)]
struct Progress {
    norm: f64,
    least_error: f64,
    slow_steps: usize,
    probe_residual: f64,
}

/// The ∞-norm of each matrix.
pub(super) fn infinity_norms<T: Scalar>(exec: &Exec, a: Views<T>) -> Result<Vec<f64>> {
    let sums = exec.to_host(exec.column_norms(a.t(), Norm::Sum)?)?;
    collected(a.len(), sums.as_slice().chunks(sums.cols().max(1)).map(|row| row.iter().copied().fold(0.0, larger)))
}

/// [`Rescale`] explains it.
fn rescale<S: Scalar, T: Scalar>(
    engine: &dyn Engine,
    source: View<S>,
    (scales, accumulates): (View<f64>, bool),
    mut target: ViewMut<T>,
) -> Result<()> {
    (0..T::PARTS).try_for_each(|index| {
        let (source, target) = (source.part(index).erased(), target.view_mut().part(index).erased());
        engine.rescale(Rescale { source, scales, accumulates, target })
    })
}

impl<T: Scalar> Refinement<'_, T> {
    /// Corrects the solutions `x`, which lie one below the other. It gives the number of solves, and the first system
    /// that did not converge. If `x` `is_zero`, the first residual needs no product.
    #[inline(never)]
    pub fn run<W: Scalar>(
        &self,
        factors: &dyn Solver<W>,
        x: &mut DeviceMat<T>,
        is_zero: bool,
    ) -> Result<(usize, Option<usize>)> {
        let (exec, engine, (len, sides)) = (self.exec, self.exec.engine(), (self.b.len(), x.cols()));
        let largest = |of: Views<T>| exec.to_host(exec.column_norms(of, Norm::Largest)?);
        let start = |&norm| Progress { norm, least_error: f64::INFINITY, slow_steps: 0, probe_residual: f64::INFINITY };
        let mut active = collected(len, self.norms.iter().map(|norm| norm.as_ref().map(start)))?;
        let (mut residual, mut correction) =
            (exec.allocate::<T>(x.rows(), sides)?, exec.allocate::<W>(x.rows(), sides)?);
        let b_norms = largest(self.b)?;
        for solves in 0.. {
            exec.mover.copy_batch(self.b, residual.members_mut(len))?;
            let mut scales = b_norms.view().to_mat(Order::RowMajor)?;
            if solves > 0 || !is_zero {
                engine.subtract_products(self.a, x.members(len), residual.members_mut(len))?;
                scales = largest(residual.members(len))?;
                let x_norms = largest(x.members(len))?;
                for (index, system) in active.iter_mut().enumerate() {
                    let rows = [&b_norms, &scales, &x_norms].map(|of| &of.as_slice()[index * sides..][..sides]);
                    let verdict = system.as_mut().and_then(|system| self.judge(system, rows, solves));
                    match verdict {
                        Some(true) => *system = None,
                        Some(false) => return Ok((solves, Some(index))),
                        None => {}
                    }
                }
            }
            if active.iter().all(Option::is_none) {
                return Ok((solves, None));
            }
            for (row, _) in scales.as_mut_slice().chunks_mut(sides).zip(&active).filter(|(_, system)| system.is_none())
            {
                row.fill(0.0);
            }
            // A residual is far smaller than its right side, so it is scaled to 1 for its trip through a narrow type.
            let scales: DeviceMat<f64> = exec.mover.copy_of(scales.view(), exec.location(), Order::RowMajor)?;
            rescale(engine, residual.view(), (scales.view(), false), correction.view_mut())?;
            factors.solve(self.op, Sides::InPlace, correction.members_mut(len))?;
            rescale(engine, correction.view(), (scales.view(), true), x.view_mut())?;
        }
        unreachable!("the number of steps is limited")
    }

    /// Whether a system has converged or failed, if it has done either, from the norms of its columns.
    fn judge(&self, system: &mut Progress, [b, residual, x]: [&[f64]; 3], solves: usize) -> Option<bool> {
        // No solution is finite where the right side is not.
        let error_of = |j: usize| if residual[j] == 0.0 || !b[j].is_finite() { 0.0 } else { residual[j] / x[j] };
        let error = (0..b.len()).map(error_of).fold(0.0, larger) / system.norm / T::U;
        let probes = (b.len() - self.probes..b.len()).map(|j| residual[j] / b[j]).fold(0.0, larger);
        let have_probes_settled = probes <= AIMED_ERROR * T::U || probes > system.probe_residual / 2.0;
        system.slow_steps = if error <= system.least_error / 2.0 { 0 } else { system.slow_steps + 1 };
        (system.least_error, system.probe_residual) = (system.least_error.min(error), probes);
        if error <= self.accepted_error {
            let is_done = have_probes_settled && (error <= AIMED_ERROR || system.slow_steps > 0);
            return (is_done || solves > MOST_STEPS).then_some(true);
        }
        (system.slow_steps >= MOST_SLOW_STEPS || !error.is_finite() || solves > MOST_STEPS).then_some(false)
    }
}
