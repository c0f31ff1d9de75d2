//! The mixed-precision solve: factors in f32, and iterative refinement in f64.

use std::fmt;

use super::factored::{Factored, read_flagged, read_pivots};
use super::getrf::{LuOptions, getrf};
use super::single::{Lu, check_right_side};
use crate::core::alloc::collected;
use crate::core::summary::Summary;
use crate::core::{View, Views, ViewsMut, trace};
use crate::exec::cost::Work;
use crate::exec::stage::Exec;
use crate::linalg::condition::{self, PROBES};
use crate::linalg::refine::{Refinement, infinity_norms};
use crate::{BatchRef, Device, DeviceMat, Error, Host, Mat, MatRef, Operand, Order, Place, Resident, Result};

/// The range of ‖A‖∞ in which A, its factors and its inverse times a unit vector have room in f32.
const NORMS_THAT_FIT: std::ops::RangeInclusive<f64> = 1e-28..=1e28;

/// Why [`Device::solve_refined`] factored in f64 after all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Fallback {
    /// The matrix does not fit the range of f32.
    OutOfRange,
    /// Rounded to f32, the matrix has a zero pivot.
    Singular,
    /// The residual stopped falling, as it does when the matrix is too ill-conditioned for f32.
    Stalled,
    /// The matrix may be singular but for rounding in f64, which only factors in f64 can tell.
    IllConditioned,
}

impl fmt::Display for Fallback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OutOfRange => "the matrix does not fit the range of f32",
            Self::Singular => "the matrix is singular in f32",
            Self::Stalled => "refinement stalled",
            Self::IllConditioned => "the matrix is ill-conditioned",
        })
    }
}

/// The result of [`Device::solve_refined`].
#[non_exhaustive]
pub struct Refined<P: Place = Host> {
    /// One solution in each column.
    pub solution: Mat<f64, P>,
    /// The corrections that were made after the first solve in f32, whether or not they led anywhere.
    pub steps: usize,
    /// Why the solution comes from factors in f64, if it does.
    pub fallback: Option<Fallback>,
    /// The [condition estimate](Lu::rcond) from those factors.
    pub rcond: Option<f64>,
    /// The [pivots](Lu::pivots) of the factors that the solution comes from.
    pub pivots: Vec<usize>,
}

impl<P: Place> fmt::Debug for Refined<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { solution, steps, fallback, rcond, .. } = self;
        write!(f, "Refined({solution:?}, {steps} steps, fallback {fallback:?}, rcond {rcond:?})")
    }
}

impl Device {
    /// Solves `A * X = B` to the accuracy of f64, at about the cost of factoring in f32.
    ///
    /// It factors an f32 copy of `a`, and corrects each column `x` at least until `‖b − Ax‖∞ ≤ √n·u·‖A‖∞·‖x‖∞`. If that
    /// cannot be done, or the matrix may be singular, it solves as [`Lu::solve`] does, with the same errors. The solution lives where `b` does.
    ///
    /// ```
    /// use tilewright::{Device, MatRef};
    ///
    /// let refined = Device::cpu().solve_refined(MatRef::row_major(&[3.0, 1.0, 1.0, 2.0], 2, 2)?, &[1.0, 0.0])?;
    /// assert!((refined.solution[(0, 0)] - 0.4).abs() < 1e-15 && refined.fallback.is_none());
    /// # Ok::<(), tilewright::Error>(())
    /// ```
    pub fn solve_refined<Q: Place>(
        &self,
        a: impl Operand<Elem = f64>,
        b: impl Operand<Elem = f64, Place = Q>,
    ) -> Result<Refined<Q>> {
        let (a, b) = (a.as_view().placed(), b.as_view());
        self.run_refined(a, b, |exec, a, steps, outcome| {
            outcome.or_else(|fallback| {
                let lu = Lu::<f64, Resident>::of(exec, a, LuOptions::new())?;
                let (solution, rcond) = (lu.solve(b)?, Some(lu.rcond()?));
                Ok(Refined { solution, steps, fallback: Some(fallback), rcond, pivots: lu.pivots().into() })
            })
        })
    }

    /// As [`solve_refined`](Self::solve_refined), but where that would factor in f64, this only says why.
    pub fn try_solve_refined<Q: Place>(
        &self,
        a: impl Operand<Elem = f64>,
        b: impl Operand<Elem = f64, Place = Q>,
    ) -> Result<Result<Refined<Q>, Fallback>> {
        self.run_refined(a.as_view().placed(), b.as_view(), |_, _, _, outcome| Ok(outcome))
    }

    /// `finish` gets the engine, `a` as that holds it, the number of corrections and the outcome.
    fn run_refined<Q: Place, R>(
        &self,
        a: View<f64>,
        b: MatRef<f64, Q>,
        finish: impl Fn(&Exec, Views<f64>, usize, Result<Refined<Q>, Fallback>) -> Result<R>,
    ) -> Result<R> {
        let (n, cols) = a.shape();
        if n != cols {
            return Err(Error::Shape(format!("solving needs a square matrix, not {n}×{cols}")));
        }
        check_right_side(n, b.rows())?;
        let _span = trace::host_span(|| format!("refined solve {n}×{}", b.cols()));
        self.run(Work::refining(n, b.cols() + PROBES), &[a.location(), b.location()], |exec| {
            let (a, mut solution) =
                (exec.read(BatchRef::single(a))?, exec.allocate_at(b.location(), b.shape(), Order::RowMajor)?);
            let (steps, outcome) = solve_mixed(exec, a.view(), BatchRef::single(b.placed()), solution.members_mut(1))?;
            let outcome = match outcome {
                Ok(swaps) => {
                    Ok(Refined { solution, steps, fallback: None, rcond: None, pivots: read_pivots(exec, &swaps, n)? })
                }
                Err(fallback) => Err(fallback),
            };
            finish(exec, a.view(), steps, outcome)
        })
    }
}

/// Solves with matrices in the engine's memory. It gives the number of corrections, and the swaps of the factors or the
/// reason why `x` was not written.
pub(super) fn solve_mixed(
    exec: &Exec,
    a: Views<f64>,
    b: Views<f64>,
    x: ViewsMut<f64>,
) -> Result<(usize, Result<DeviceMat<i64>, Fallback>)> {
    let ((n, sides), len) = (b.shape(), b.len());
    if n == 0 || len == 0 {
        return Ok((0, Ok(exec.allocate(0, 1)?)));
    }
    let norms = infinity_norms(exec, a)?;
    if !norms.iter().all(|norm| NORMS_THAT_FIT.contains(norm)) {
        return Ok((0, Err(Fallback::OutOfRange)));
    }
    let mut narrow = exec.allocate::<f32>(len * n, n)?;
    match a.as_stack() {
        Some(stack) => exec.mover.convert(stack.erased(), narrow.view_mut().erased())?,
        None => exec.mover.convert(
            exec.mover.stack_of::<_, _, Resident>(a, exec.location())?.view().erased(),
            narrow.view_mut().erased(),
        )?,
    }
    let found = getrf(&exec.for_factoring::<f32>((n, n), len), None, narrow.members_mut(len), LuOptions::new(), true)?;
    let mut lu = Factored::from_parts(exec, narrow, found, len).review(None)?;
    if let Some(irregular) = lu.flagged.iter().find(|summary| !summary.is_regular()) {
        return Ok((
            0,
            Err(if irregular.has(Summary::NOT_FINITE) { Fallback::OutOfRange } else { Fallback::Singular }),
        ));
    }

    // A singular matrix may solve for the caller's right sides, but not for random ones.
    let (both, mut solutions) =
        (condition::with_probes(exec, lu.summaries.view(), b)?, exec.allocate(len * n, sides + PROBES)?);
    exec.engine().scale_by(solutions.members_mut(len), 0.0)?;
    let (norms, accepted_error) = (&collected(len, norms.into_iter().map(Some))?, (n as f64).sqrt());
    let refinement =
        Refinement { exec, a, b: both.members(len), is_transposed: false, norms, probes: PROBES, accepted_error };
    let (solves, failed) = refinement.run(&lu, &mut solutions, true)?;
    if failed.is_some() {
        return Ok((solves - 1, Err(Fallback::Stalled)));
    }
    condition::screen(exec, solutions.members(len).block(0..n, sides..sides + PROBES), lu.summaries.view_mut())?;
    if read_flagged(exec, lu.summaries.view())?.iter().any(|summary| summary.has(Summary::SUSPECT)) {
        return Ok((solves - 1, Err(Fallback::IllConditioned)));
    }
    exec.mover.copy_batch(solutions.members(len).block(0..n, 0..sides), x)?;
    Ok((solves - 1, Ok(lu.swaps)))
}
