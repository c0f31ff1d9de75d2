//! The mixed-precision solve: factors in f32, and iterative refinement in f64.

use std::fmt;

use super::{Lu, LuOptions, LuStatus, largest};
use crate::backend::{Backend, View};
use crate::choice::Work;
use crate::primitive::{Gemm, Norm};
use crate::streaming::Reason;
use crate::trace;
use crate::{Device, DeviceMat, Error, Float, Host, Mat, MatRef, Operand, Order, Place, Resident, Result};

/// LAPACK's limit too.
const MOST_STEPS: usize = 30;
/// Steps in a row that fail to halve the residual, after which it has stalled.
const MOST_SLOW_STEPS: usize = 2;
/// The backward error to aim for, in units of u. A solve in f64 has about this, and LAPACK's √n can be far more.
const AIMED_ERROR: f64 = 8.0;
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
}

impl fmt::Display for Fallback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OutOfRange => "the matrix does not fit the range of f32",
            Self::Singular => "the matrix is singular in f32",
            Self::Stalled => "refinement stalled",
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
    /// cannot be done, it solves as [`Lu::solve`] does, with the same errors. The solution lives where `b` does.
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
        let (backend, steps, outcome) = self.refine_in_f32(a.as_view(), b.as_view())?;
        outcome.or_else(|fallback| {
            let lu = Lu::<f64, Resident>::new(backend, a, LuOptions::new())?;
            let (solution, rcond) = (lu.solve(b)?, Some(lu.rcond()?));
            Ok(Refined { solution, steps, fallback: Some(fallback), rcond, pivots: lu.pivots })
        })
    }

    /// As [`solve_refined`](Self::solve_refined), but where that would factor in f64, this only says why.
    pub fn try_solve_refined<Q: Place>(
        &self,
        a: impl Operand<Elem = f64>,
        b: impl Operand<Elem = f64, Place = Q>,
    ) -> Result<Result<Refined<Q>, Fallback>> {
        self.refine_in_f32(a.as_view(), b.as_view()).map(|(_, _, outcome)| outcome)
    }

    /// Also gives the back end that was chosen, and the number of corrections.
    fn refine_in_f32<P: Place, Q: Place>(
        &self,
        a: MatRef<f64, P>,
        b: MatRef<f64, Q>,
    ) -> Result<(Backend, usize, Result<Refined<Q>, Fallback>)> {
        let (n, cols) = a.shape();
        if n != cols {
            return Err(Error::Shape(format!("solving needs a square matrix, not {n}×{cols}")));
        }
        super::solve::check_right_side(n, b.rows())?;
        let _span = trace::host_span(|| format!("refined solve {n}×{}", b.cols()));
        let locations = [a.location(), b.location()];
        // A is there in both types, and so are the right side, the solution, the residual and its correction.
        let bytes = n as f64 * (12.0 * n as f64 + 32.0 * (b.cols() + 1) as f64);
        let backend =
            self.backend(&locations, Work::factoring::<f64>((n, n)))?.for_operands(&locations, Reason::Size, bytes)?;
        let (steps, outcome) = refine(&backend, backend.stage(a)?.view(), backend.stage(b)?.view())?;
        let outcome = match outcome {
            Ok((x, pivots)) => Ok(Refined {
                solution: backend.mover.moved_to(x, b.location())?,
                steps,
                fallback: None,
                rcond: None,
                pivots,
            }),
            Err(fallback) => Err(fallback),
        };
        Ok((backend, steps, outcome))
    }
}

/// A solution, and the pivots of the factors behind it.
type Converged = (DeviceMat<f64>, Vec<usize>);

/// The number of corrections, and the solution or the reason why there is none.
fn refine(backend: &Backend, a: View<f64>, b: View<f64>) -> Result<(usize, Result<Converged, Fallback>)> {
    let mut x = backend.allocate(b.rows(), b.cols())?;
    if a.is_empty() {
        return Ok((0, Ok((x, Vec::new()))));
    }
    let norm = largest(backend.mover.on_host(backend.column_norms(a.t(), Norm::Sum)?.view())?.as_slice());
    if !NORMS_THAT_FIT.contains(&norm) {
        return Ok((0, Err(Fallback::OutOfRange)));
    }
    let lu = Lu::<f32, Resident>::new(backend.clone(), backend.narrow(a, None)?, LuOptions::new())?;
    match lu.status {
        LuStatus::Regular => {}
        LuStatus::Singular { .. } => return Ok((0, Err(Fallback::Singular))),
        LuStatus::NotFinite => return Ok((0, Err(Fallback::OutOfRange))),
    }

    let (unit, accepted_error) = (f64::UNIT_ROUNDOFF * norm, (a.rows() as f64).sqrt());
    backend.fill(x.view_mut(), 0.0)?;
    let mut residual: DeviceMat<f64> = backend.copy_of(b, Order::RowMajor)?;
    let mut residual_norms = backend.column_norms(b, Norm::Largest)?;
    let (mut least_error, mut slow_steps) = (f64::INFINITY, 0);
    for steps in 0..=MOST_STEPS {
        // A residual is far smaller than its right side, so it is scaled to 1 for its trip through f32.
        let correction = lu.solve(backend.narrow(residual.view(), Some(residual_norms.view()))?)?;
        backend.add_widened(correction.view(), residual_norms.view(), x.view_mut())?;
        backend.mover.copy(b, residual.view_mut())?;
        backend.gemm(Gemm::subtract(a, x.view(), residual.view_mut()))?;
        residual_norms = backend.column_norms(residual.view(), Norm::Largest)?;

        let sizes = backend.mover.on_host(backend.column_norms(x.view(), Norm::Largest)?.view())?;
        let norms = backend.mover.on_host(residual_norms.view())?.into_vec().into_iter().zip(sizes.as_slice());
        let error_of = |(residual, size): (f64, &f64)| if residual == 0.0 { 0.0 } else { residual / size / unit };
        let error = largest(&norms.map(error_of).collect::<Vec<_>>());
        slow_steps = if error <= least_error / 2.0 { 0 } else { slow_steps + 1 };
        least_error = least_error.min(error);
        if error <= accepted_error && (error <= AIMED_ERROR || slow_steps > 0 || steps == MOST_STEPS) {
            return Ok((steps, Ok((x, lu.pivots))));
        }
        if slow_steps == MOST_SLOW_STEPS || !error.is_finite() {
            return Ok((steps, Err(Fallback::Stalled)));
        }
    }
    Ok((MOST_STEPS, Err(Fallback::Stalled)))
}
