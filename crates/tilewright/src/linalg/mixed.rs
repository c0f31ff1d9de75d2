//! The mixed-precision solve: any factors in f32, and iterative refinement in f64.

use std::fmt;

use super::condition::{self, Solver};
use super::refine::{Refinement, infinity_norms};
use super::verdict::read_flagged;
use crate::core::alloc::collected;
use crate::core::primitive::PROBES;
use crate::core::summary::Summary;
use crate::core::view::Op;
use crate::core::{Views, ViewsMut};
use crate::exec::stage::Exec;
use crate::{DeviceMat, Double, Host, Mat, Place, Resident, Result};

/// The range of ‖A‖∞ in which A, its factors and its inverse times a unit vector have room in f32.
const NORMS_THAT_FIT: std::ops::RangeInclusive<f64> = 1e-28..=1e28;

/// Why [`Device::solve_refined`](crate::Device::solve_refined) factored in f64 after all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Fallback {
    /// The matrix does not fit the range of f32.
    OutOfRange,
    /// Rounded to f32, the matrix has a zero pivot, or is not positive definite if it should be.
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

/// The result of [`Device::solve_refined`](crate::Device::solve_refined).
#[non_exhaustive]
pub struct Refined<P: Place = Host, T: Double = f64> {
    /// One solution in each column.
    pub solution: Mat<T, P>,
    /// The corrections that were made after the first solve in f32, whether or not they led anywhere.
    pub steps: usize,
    /// Why the solution comes from factors in f64, if it does.
    pub fallback: Option<Fallback>,
    /// The [condition estimate](crate::Lu::rcond) from those factors.
    pub rcond: Option<f64>,
    /// The [pivots](crate::Lu::pivots) of the factors that the solution comes from. Cholesky's have none.
    pub pivots: Vec<usize>,
}

impl<P: Place, T: Double> fmt::Debug for Refined<P, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { solution, steps, fallback, rcond, .. } = self;
        write!(f, "Refined({solution:?}, {steps} steps, fallback {fallback:?}, rcond {rcond:?})")
    }
}

/// Factors so many matrices, which lie one below the other, or says why their factors will not do.
pub(super) type Narrow<T, F> = fn(&Exec, DeviceMat<T>, usize) -> Result<Result<F, Fallback>>;

/// Solves with matrices in the engine's memory. It gives the number of corrections, and the factors, unless there is
/// nothing to solve, or the reason why `x` was not written.
pub(super) fn solve_mixed<T: Double, F: Solver<T::Single>>(
    exec: &Exec,
    a: Views<T>,
    b: Views<T>,
    x: ViewsMut<T>,
    factor: Narrow<T::Single, F>,
) -> Result<(usize, Result<Option<F>, Fallback>)> {
    let ((n, sides), len) = (b.shape(), b.len());
    if n == 0 || len == 0 {
        return Ok((0, Ok(None)));
    }
    let norms = infinity_norms(exec, a)?;
    if !norms.iter().all(|norm| NORMS_THAT_FIT.contains(norm)) {
        return Ok((0, Err(Fallback::OutOfRange)));
    }
    let mut narrow = exec.allocate::<T::Single>(len * n, n)?;
    match a.as_stack() {
        Some(stack) => exec.mover.convert(stack.erased(), narrow.view_mut().erased())?,
        None => exec.mover.convert(
            exec.mover.stack_of::<_, _, Resident>(a, exec.location())?.view().erased(),
            narrow.view_mut().erased(),
        )?,
    }
    let mut factors = match factor(exec, narrow, len)? {
        Ok(factors) => factors,
        Err(fallback) => return Ok((0, Err(fallback))),
    };
    // A singular matrix may solve for the caller's right sides, but not for random ones.
    let (both, mut solutions) =
        (condition::with_probes(exec, factors.summaries().view(), b)?, exec.allocate(len * n, sides + PROBES)?);
    exec.engine().scale_by(solutions.members_mut(len), T::zero())?;
    let (norms, accepted_error) = (&collected(len, norms.into_iter().map(Some))?, (n as f64).sqrt());
    let refinement = Refinement { exec, a, b: both.members(len), op: Op::PLAIN, norms, probes: PROBES, accepted_error };
    let (solves, failed) = refinement.run(&factors, &mut solutions, true)?;
    if failed.is_some() {
        return Ok((solves - 1, Err(Fallback::Stalled)));
    }
    condition::screen(
        exec,
        solutions.members(len).block(0..n, sides..sides + PROBES),
        factors.summaries_mut().view_mut(),
    )?;
    if read_flagged(exec, factors.summaries().view())?.iter().any(|summary| summary.has(Summary::SUSPECT)) {
        return Ok((solves - 1, Err(Fallback::IllConditioned)));
    }
    exec.mover.copy_batch(solutions.members(len).block(0..n, 0..sides), x)?;
    Ok((solves - 1, Ok(Some(factors))))
}
