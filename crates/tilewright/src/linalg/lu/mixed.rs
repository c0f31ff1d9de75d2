//! The mixed-precision solve from LU factors.

use super::factored::{Factored, read_pivots};
use super::getrf::{LuOptions, getrf};
use super::single::{Lu, check_right_side, not_square};
use crate::core::primitive::PROBES;
use crate::core::summary::Summary;
use crate::core::{View, Views, trace};
use crate::exec::cost::Work;
use crate::exec::stage::Exec;
use crate::linalg::mixed::solve_mixed;
use crate::{
    BatchRef, Device, DeviceMat, Double, Fallback, MatRef, Operand, Order, Place, Refined, Resident, Result, Scalar,
};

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
    pub fn solve_refined<Q: Place, T: Double>(
        &self,
        a: impl Operand<Elem = T>,
        b: impl Operand<Elem = T, Place = Q>,
    ) -> Result<Refined<Q, T>> {
        let (a, b) = (a.as_view().placed(), b.as_view());
        self.run_refined(a, b, |exec, a, steps, outcome| {
            outcome.or_else(|fallback| {
                let lu = Lu::<T, Resident>::of(exec, a, LuOptions::new())?;
                let (solution, rcond) = (lu.solve(b)?, Some(lu.rcond()?));
                Ok(Refined { solution, steps, fallback: Some(fallback), rcond, pivots: lu.pivots().into() })
            })
        })
    }

    /// As [`solve_refined`](Self::solve_refined), but where that would factor in f64, this only says why.
    pub fn try_solve_refined<Q: Place, T: Double>(
        &self,
        a: impl Operand<Elem = T>,
        b: impl Operand<Elem = T, Place = Q>,
    ) -> Result<Result<Refined<Q, T>, Fallback>> {
        self.run_refined(a.as_view().placed(), b.as_view(), |_, _, _, outcome| Ok(outcome))
    }

    /// `finish` gets the engine, `a` as that holds it, the number of corrections and the outcome.
    fn run_refined<Q: Place, T: Double, R>(
        &self,
        a: View<T>,
        b: MatRef<T, Q>,
        finish: impl Fn(&Exec, Views<T>, usize, Result<Refined<Q, T>, Fallback>) -> Result<R>,
    ) -> Result<R> {
        let (n, cols) = a.shape();
        if n != cols {
            return Err(not_square("solving", (n, cols)));
        }
        check_right_side(n, b.rows())?;
        let _span = trace::host_span(|| format!("refined solve {n}×{}", b.cols()));
        self.run(Work::refining::<T>(n, b.cols() + PROBES), &[a.location(), b.location()], |exec| {
            let (a, mut solution) =
                (exec.read(BatchRef::single(a))?, exec.allocate_at(b.location(), b.shape(), Order::RowMajor)?);
            let (steps, outcome) =
                solve_mixed(exec, a.view(), BatchRef::single(b.placed()), solution.members_mut(1), factor_narrow)?;
            let outcome = match outcome {
                Ok(lu) => {
                    let pivots = lu.map_or(Ok(Vec::new()), |lu| read_pivots(exec, &lu.swaps, n))?;
                    Ok(Refined { solution, steps, fallback: None, rcond: None, pivots })
                }
                Err(fallback) => Err(fallback),
            };
            finish(exec, a.view(), steps, outcome)
        })
    }
}

#[inline(never)]
pub(super) fn factor_narrow<T: Scalar>(
    exec: &Exec,
    mut a: DeviceMat<T>,
    len: usize,
) -> Result<Result<Factored<T>, Fallback>> {
    let found =
        getrf(&exec.for_factoring::<T>((a.cols(), a.cols()), len), None, a.members_mut(len), LuOptions::new(), true)?;
    let lu = Factored::from_parts(exec, a, found, len).review(None)?;
    Ok(match lu.flagged.iter().find(|summary| !summary.is_regular()) {
        Some(irregular) if irregular.has(Summary::NOT_FINITE) => Err(Fallback::OutOfRange),
        Some(_) => Err(Fallback::Singular),
        None => Ok(lu),
    })
}
