//! Whole jobs on batches, for front ends that allocate their own results. Only lower triangles are read.

use super::factors::{BOTH_TRIANGLES, Roots, check_definite, factor_narrow, mirrored};
use super::potrf::potrf;
use crate::core::primitive::{Diagonal, PROBES};
use crate::core::{Views, ViewsMut};
use crate::exec::cost::Work;
use crate::exec::stage::Exec;
use crate::linalg::condition::{self, Solver};
use crate::linalg::mixed::solve_mixed;
use crate::linalg::triangular::{solve_in_turn, summarise};
use crate::linalg::verdict::{Report, read_flagged, span};
use crate::{BatchMut, BatchRef, Device, Double, Place, Resident, Result, Scalar};

/// Writes the lower factor of each square matrix, with zeros above it.
pub fn cholesky_into<T: Scalar, P: Place>(device: &Device, a: BatchRef<T, P>, factors: BatchMut<T, P>) -> Result<()> {
    let (a, mut factors) = (a.placed(), factors.placed::<Resident>());
    let (_span, order) = (span("cholesky", a), factors.view().nearest_order());
    device.run(Work::cholesky::<T>(a.shape().0, 0).times(a.len()), &[a.location()], |exec| {
        exec.check_may_wait()?;
        exec.write(factors.view_mut(), (false, order), |mut factors| {
            potrf(exec, Some(a), factors.view_mut(), None)?;
            check_definite(&read_flagged(exec, summarise(exec, factors.view(), None)?.view())?, a.len())
        })
    })
}

/// Solves from such factors, into `x`. The report has the first zero on a diagonal.
pub fn cholesky_solve_into<T: Scalar, P: Place>(
    device: &Device,
    [factors, b]: [BatchRef<T, P>; 2],
    x: BatchMut<T, P>,
) -> Result<Report> {
    solve_in_turn(device, [factors.placed(), b.placed()], Diagonal::Stored, &BOTH_TRIANGLES, x.placed())
}

/// As [`solve_into`](crate::internal::solve_into), for positive definite matrices.
pub fn solve_positive_into<T: Scalar, P: Place>(
    device: &Device,
    [a, b]: [BatchRef<T, P>; 2],
    x: BatchMut<T, P>,
    estimates: bool,
) -> Result<Report> {
    let (a, b, mut x) = (a.placed(), b.placed(), x.placed::<Resident>());
    let (_span, work) = (span("positive solve", a), Work::cholesky::<T>(a.shape().0, b.shape().1 + PROBES));
    device.run(work.times(a.len()), &[a.location(), b.location()], |exec| solve(exec, [a, b], x.view_mut(), estimates))
}

/// The same, by refinement from factors in f32 if that works for every matrix.
pub fn solve_positive_refined_into<T: Double, P: Place>(
    device: &Device,
    [a, b]: [BatchRef<T, P>; 2],
    x: BatchMut<T, P>,
    estimates: bool,
) -> Result<Report> {
    let (a, b, mut x) = (a.placed(), b.placed(), x.placed::<Resident>());
    let (_span, work) = (span("refined positive solve", a), Work::refining::<T>(a.shape().0, b.shape().1 + PROBES));
    device.run(work.times(a.len()), &[a.location(), b.location()], |exec| {
        let whole = mirrored(exec, a)?;
        match solve_mixed(exec, whole.members(a.len()), b, x.view_mut(), factor_narrow)?.1 {
            Ok(_) => Ok(Report::default()),
            Err(_) => solve(exec, [whole.members(a.len()), b], x.view_mut(), estimates),
        }
    })
}

#[inline(never)]
fn solve<T: Scalar>(exec: &Exec, [a, b]: [Views<T>; 2], x: ViewsMut<T>, estimates: bool) -> Result<Report> {
    let mut roots = Roots::of(exec, a, None)?;
    condition::solve_and_screen(&mut roots, b, x, estimates)?;
    condition::report((&roots, &roots.review()?), a, |exec, a| Roots::of(exec, a, None)?.rconds())
}
