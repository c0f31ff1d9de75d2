//! Whole jobs on batches, for front ends that allocate their own results. Each waits once, for one verdict.

use super::borrowed::Factors;
use super::factored::{Factored, write_pivots};
use super::getrf::{LuOptions, getrf};
use super::mixed::factor_narrow;
use crate::core::complex::Arithmetic;
use crate::core::primitive::{Getrs, Inspection, PROBES, Screen, Sides};
use crate::core::summary::Summary;
use crate::core::view::{Location, Op};
use crate::core::{View, Views, ViewsMut};
use crate::exec::cost::Work;
use crate::exec::stage::Exec;
use crate::linalg::condition::{self, Solver};
use crate::linalg::mixed::solve_mixed;
use crate::linalg::verdict::{Report, read_flagged, span};
use crate::{BatchMut, BatchRef, Device, Double, Host, MatMut, MatRef, Order, Place, Resident, Result, Scalar};

/// Hadamard's bound is close enough to clear a batch only up to this order.
const MOST_ORDER_FOR_BOUND: usize = 8;

/// Writes the solution of each square system to `x`, which has the shape of `b`. If it `estimates`, the report has the
/// first matrix that is singular but for rounding.
pub fn solve_into<T: Scalar, P: Place>(
    device: &Device,
    [a, b]: [BatchRef<T, P>; 2],
    x: BatchMut<T, P>,
    estimates: bool,
) -> Result<Report> {
    let (a, b, mut x) = (a.placed(), b.placed(), x.placed::<Resident>());
    let (_span, (n, sides)) = (span("solve", a), b.shape());
    let work = Work::solving::<T>(n, sides + PROBES).times(a.len());
    device.run(work, &[a.location(), b.location()], |exec| solve(exec, [a, b], x.view_mut(), estimates))
}

/// The same, by refinement from factors in f32 if that works for every matrix.
pub fn solve_refined_into<T: Double, P: Place>(
    device: &Device,
    [a, b]: [BatchRef<T, P>; 2],
    x: BatchMut<T, P>,
    estimates: bool,
) -> Result<Report> {
    let (a, b, mut x) = (a.placed(), b.placed(), x.placed::<Resident>());
    let (_span, work) =
        (span("refined solve", a), Work::refining::<T>(a.shape().0, b.shape().1 + PROBES).times(a.len()));
    device.run(work, &[a.location(), b.location()], |exec| {
        let a = exec.read(a)?;
        match solve_mixed(exec, a.view(), b, x.view_mut(), factor_narrow)?.1 {
            Ok(_) => Ok(Report::default()),
            Err(_) => solve(exec, [a.view(), b], x.view_mut(), estimates),
        }
    })
}

/// Whether Hadamard's bound, that the condition is at most n·‖A‖₁ⁿ / |det A|, clears every matrix. Summaries that
/// are not on the host are not worth a wait.
fn are_plainly_regular<T: Scalar>(lu: &Factored<T>) -> bool {
    let (len, n) = lu.size();
    let is_clear = |summary: &Summary| {
        let bound = n as f64 * summary.norm.powi(n as i32) * T::U * 16.0;
        summary.flags == 0 && bound.is_normal() && bound < summary.det::<T::Double>().modulus()
    };
    let is_at_hand = n <= MOST_ORDER_FOR_BOUND && lu.summaries.view().location() == Location::Host;
    is_at_hand
        && lu
            .summaries
            .view()
            .placed::<Host>()
            .dense_slice(Order::RowMajor)
            .is_some_and(|words| bytemuck::cast_slice(words)[..len].iter().all(is_clear))
}

/// Solves and screens in one step, if the engine has one and the right sides at hand, and says whether it did.
fn solve_screened<T: Scalar>(lu: &mut Factored<T>, b: Views<T>, x: ViewsMut<T>) -> Result<bool> {
    let (exec, factors, swaps) = (&lu.exec, lu.factors.members(lu.len), lu.swaps.members(lu.len));
    if x.has_no_entries() || !exec.is_at_hand(b) || !exec.is_at_hand(x.view()) {
        return Ok(false);
    }
    let screen = Screen { most: condition::most_probed::<T>(), summaries: lu.summaries.view_mut() };
    exec.engine().of().getrs(Getrs { factors, swaps, is_transposed: false, b: Sides::Given(b), x }, Some(screen))
}

fn solve<T: Scalar>(exec: &Exec, [a, b]: [Views<T>; 2], mut x: ViewsMut<T>, estimates: bool) -> Result<Report> {
    let mut lu = Factored::of(exec, a, LuOptions::new())?;
    let screens = estimates && !are_plainly_regular(&lu);
    let has_conditions = screens && solve_screened(&mut lu, b, x.view_mut())?;
    if !has_conditions {
        condition::solve_and_screen(&mut lu, b, x.view_mut(), screens)?;
    }
    let lu = lu.review(Some(a))?;
    lu.repair(Op::PLAIN, Sides::Given(b), x)?;
    let is_known = |it: &Summary| it.condition.is_finite() && !it.is_spoiled();
    if has_conditions && lu.flagged.iter().filter(|it| it.is_suspect()).all(is_known) {
        return Ok(report_from_inverses::<T>(&lu.flagged));
    }
    if estimates { report(&lu, a) } else { Ok(Report::of(&lu.flagged)) }
}

/// For summaries with the conditions that the inverses' norms gave.
fn report_from_inverses<T: Scalar>(flagged: &[Summary]) -> Report {
    // An overflow inside a solve can come out as NaN, which `max` drops.
    let reciprocal = |it: &Summary| (it.member, f64::from(it.condition).recip().max(0.0));
    Report::of(flagged).with_conditions::<T>(flagged.iter().filter(|it| it.is_suspect()).map(reciprocal))
}

fn report<T: Scalar>(lu: &Factored<T>, a: Views<T>) -> Result<Report> {
    let rconds_of = |exec: &Exec, a: Views<T>| Factored::of(exec, a, LuOptions::new())?.review(Some(a))?.rconds();
    condition::report((lu, &lu.flagged), a, rconds_of)
}

/// As [`solve_into`], for the inverses. Their norms give the condition numbers.
pub fn inverse_into<T: Scalar, P: Place>(
    device: &Device,
    a: BatchRef<T, P>,
    x: BatchMut<T, P>,
    estimates: bool,
) -> Result<Report> {
    let (a, mut x) = (a.placed(), x.placed::<Resident>());
    let (_span, work) = (span("inverse", a), Work::solving::<T>(a.shape().0, a.shape().0).times(a.len()));
    device.run(work, &[a.location()], |exec| {
        let mut lu = Factored::of(exec, a, LuOptions::new())?;
        exec.write(x.view_mut(), (false, Order::RowMajor), |mut x| {
            lu.solve(Op::PLAIN, Sides::Identity, x.view_mut())?;
            if estimates && !x.has_no_entries() {
                condition::flag_above(exec, x.view(), 1.0 / T::U, lu.summaries.view_mut())?;
            }
            Ok(())
        })?;
        let lu = lu.review(Some(a))?;
        lu.repair(Op::PLAIN, Sides::Identity, x.view_mut())?;
        if !estimates {
            return Ok(Report::of(&lu.flagged));
        }
        if lu.flagged.iter().any(Summary::is_spoiled) {
            return report(&lu, a);
        }
        Ok(report_from_inverses::<T>(&lu.flagged))
    })
}

/// Writes a column of determinants, or of their signs if there is a column for the logarithms.
pub fn determinants_into<T: Scalar, P: Place>(
    device: &Device,
    a: BatchRef<T, P>,
    values: MatMut<T, P>,
    logs: Option<MatMut<T::Real, P>>,
) -> Result<()> {
    let (a, mut values, mut logs) = (a.placed(), values.placed::<Resident>(), logs.map(MatMut::placed::<Resident>));
    let _span = span("determinant", a);
    device.run(Work::factoring::<T>(a.shape()).times(a.len()), &[a.location()], |exec| {
        let (lu, near) = (Factored::of(exec, a, LuOptions::new())?, exec.near(a.location()));
        let mut write = |summaries: View<f64>| {
            let (summaries, logs) = (near.read(BatchRef::single(summaries))?, logs.as_mut().map(MatMut::view_mut));
            near.engine().of().inspect(Inspection::Determinants {
                summaries: summaries.view().at(0),
                values: values.view_mut(),
                logs,
            })
        };
        write(lu.summaries.view())?;
        let lu = lu.review(Some(a))?;
        if lu.original.is_none() {
            return Ok(());
        }
        write(MatRef::row_major(bytemuck::cast_slice(&lu.determinants()?), lu.len, Summary::WORDS)?.placed())
    })
}

/// Writes the factors of matrices of any shape, and a row of pivots for each. Unless it `checks`, it does not wait.
pub fn lu_into<T: Scalar, P: Place>(
    device: &Device,
    a: BatchRef<T, P>,
    factors: BatchMut<T, P>,
    pivots: MatMut<i32, P>,
    checks: bool,
) -> Result<Report> {
    let (a, mut factors, mut pivots) = (a.placed(), factors.placed::<Resident>(), pivots.placed::<Resident>());
    let _span = span("lu", a);
    device.run(Work::factoring::<T>(a.shape()).times(a.len()), &[a.location()], |exec| {
        let exec = &exec.for_factoring::<T>(a.shape(), a.len());
        let (swaps, summaries) = exec.write(factors.view_mut(), (false, Order::RowMajor), |factors| {
            getrf(exec, Some(a), factors, LuOptions::new(), checks)
        })?;
        write_pivots(exec, &swaps, pivots.view_mut())?;
        Ok(if checks { Report::of(&read_flagged(exec, summaries.view())?) } else { Report::default() })
    })
}

/// As [`Device::lu_solve`], into `x`. A matrix that cannot be solved with is reported, and its result means nothing.
pub fn lu_solve_into<T: Scalar, P: Place>(
    device: &Device,
    factors: Factors<T, P>,
    b: BatchRef<T, P>,
    x: BatchMut<T, P>,
) -> Result<Report> {
    let (sides, mut x) = (Sides::Given(b.placed()), x.placed::<Resident>());
    Ok(factors.on_engine(device, (b.location(), b.shape().1), |_, solve| solve(sides, x.view_mut()))?.1)
}
