//! Condition numbers, from any factors that can solve: a screen that costs a few more right sides, and the estimate of
//! Hager and Higham for the matrices that it does not clear.

use super::verdict::{Report, picked, read_summaries};
use crate::core::alloc::collected;
use crate::core::complex::Arithmetic;
use crate::core::primitive::{Inspection, Norm, PROBES, Probe, Sides};
use crate::core::summary::Summary;
use crate::core::view::Op;
use crate::core::{View, ViewMut, Views, ViewsMut};
use crate::exec::stage::Exec;
use crate::{DType, DeviceMat, Float, Mat, Order, Result, Scalar};

/// An ascent nearly always ends within this many steps. A fixed number needs no wait for the device.
const ASCENTS: usize = 2;
/// Up to this order, and so many entries in all, the inverses cost less than an ascent's steps.
const MOST_INVERTED: (usize, usize) = (32, 1 << 20);
/// Up to this many right sides are copied to make room for the probes, which then need no solve of their own.
const MOST_SIDES_BESIDE_PROBES: usize = 32;

/// The factors of a batch of square matrices.
pub(super) trait Solver<T: Scalar> {
    fn exec(&self) -> &Exec;
    /// The number of matrices, and their order.
    fn size(&self) -> (usize, usize);
    fn summaries(&self) -> &DeviceMat<f64>;
    fn summaries_mut(&mut self) -> &mut DeviceMat<f64>;
    /// `b` and `x` may live anywhere.
    fn solve(&self, op: Op, b: Sides<T>, x: ViewsMut<T>) -> Result<()>;

    /// Each condition estimate.
    fn rconds(&self) -> Result<Vec<T::Real>> {
        reciprocals(self)
    }
}

/// Solves, and if it `screens`, flags the matrices whose condition is in doubt. It does not wait.
#[inline(never)]
pub(super) fn solve_and_screen<T: Scalar>(
    factors: &mut dyn Solver<T>,
    b: Views<T>,
    mut x: ViewsMut<T>,
    screens: bool,
) -> Result<()> {
    let ((n, sides), len, exec) = (b.shape(), b.len(), &factors.exec().clone());
    let screens = screens && n > 0 && len > 0;
    let beside = if screens && sides <= MOST_SIDES_BESIDE_PROBES { sides } else { 0 };
    if beside < sides {
        factors.solve(Op::PLAIN, Sides::Given(b), x.view_mut())?;
    }
    if !screens {
        return Ok(());
    }
    let mut both = with_probes(exec, factors.summaries().view(), b.block(0..n, 0..beside))?;
    factors.solve(Op::PLAIN, Sides::InPlace, both.members_mut(len))?;
    screen(exec, both.members(len).block(0..n, beside..beside + PROBES), factors.summaries_mut().view_mut())?;
    exec.mover.copy_batch(both.members(len).block(0..n, 0..beside), x.block(0..n, 0..beside))
}

/// The report on the screened factors of `a`. If few matrices are suspect, `rconds_of` factors those again by
/// themselves, so that they do not cost an estimate for the whole batch.
#[inline(never)]
pub(super) fn report<T: Scalar>(
    (factors, flagged): (&dyn Solver<T>, &[Summary]),
    a: Views<T>,
    rconds_of: impl Fn(&Exec, Views<T>) -> Result<Vec<T::Real>>,
) -> Result<Report> {
    let (exec, report) = (factors.exec(), Report::of(flagged));
    let suspects = collected(flagged.len(), flagged.iter().copied().filter(Summary::is_suspect))?;
    if suspects.is_empty() {
        return Ok(report);
    }
    let copy = picked(exec, a, &suspects)?;
    let rconds =
        copy.as_ref().map_or_else(|| factors.rconds(), |copy| rconds_of(exec, copy.members(suspects.len())))?;
    let rcond =
        |(place, it): (usize, &Summary)| (it.member, rconds[if copy.is_some() { place } else { it.member }].widen());
    Ok(report.with_conditions::<T>(suspects.iter().enumerate().map(rcond)))
}

/// The right sides `b` of type `T`, with random ones after them, in the engine's memory.
pub(super) fn with_probes<T: Scalar>(exec: &Exec, summaries: View<f64>, b: Views<T>) -> Result<DeviceMat<T>> {
    let ((n, sides), len) = (b.shape(), b.len());
    let mut both = exec.allocate(len * n, sides + PROBES)?;
    let (given, x) = both.members_mut(len).split_cols(sides);
    exec.mover.copy_batch(b, given)?;
    exec.engine().of().inspect(Inspection::Probe { kind: Probe::Random, summaries, x }).map(|()| both)
}

/// Flags each matrix whose condition may be above 1/u, from the solutions for its [`PROBES`].
#[inline(never)]
pub(super) fn screen<T: Scalar>(exec: &Exec, solutions: Views<T>, summaries: ViewMut<f64>) -> Result<()> {
    flag_above(exec, solutions, most_probed::<T>(), summaries)
}

/// The largest condition that probes may show for a matrix to pass the screen.
///
/// A solution falls short of ‖A⁻¹‖₁ by the factor `margin` with a chance of at most 1 / margin, so a matrix is missed
/// with a chance under 10^-6 in f32 and 10^-9 in f64.
pub(super) fn most_probed<T: Scalar>() -> f64 {
    let margin = match T::DTYPE {
        DType::F32 | DType::Complex64 => 128.0,
        DType::F64 | DType::Complex128 => 1024.0,
        DType::I32 | DType::I64 => unreachable!("a scalar"),
    };
    1.0 / T::U / margin
}

/// Sets each condition to ‖A‖₁ times the 1-norm of `x`, and flags those above `most`.
pub(super) fn flag_above<T: Scalar>(exec: &Exec, x: Views<T>, most: f64, summaries: ViewMut<f64>) -> Result<()> {
    let norms = exec.column_norms(x, Norm::Sum)?;
    exec.engine().of::<T>().inspect(Inspection::Screen { norms: norms.view(), most, summaries })
}

/// Estimates of `1 / (‖A‖₁ * ‖A⁻¹‖₁)`, by gradient ascent over the corners of the unit ball, or from small inverses.
#[doc(alias = "gecon")]
pub(super) fn reciprocals<T: Scalar>(factors: &(impl Solver<T> + ?Sized)) -> Result<Vec<T::Real>> {
    let summaries = read_summaries(factors.exec(), factors.summaries().view())?;
    let (len, n) = factors.size();
    let has_work = n > 0 && summaries.iter().any(Summary::is_regular);
    let found = has_work.then(|| solution_norms(factors)).transpose()?;
    let reciprocal = |(index, summary): (usize, &Summary)| {
        let norms = found.iter().flat_map(|norms| norms.as_slice().chunks(norms.cols()).skip(index).step_by(len));
        // An overflow inside a solve can come out as NaN.
        let scaled_inverse_norm =
            norms.flatten().map(|&norm| if norm.is_nan() { f64::INFINITY } else { norm }).fold(0.0, f64::max);
        match summary.is_regular() {
            true => T::Real::narrow(
                (summary.probe_scale::<T>() / summary.norm.min(f64::MAX) / scaled_inverse_norm).min(1.0),
            ),
            false if summary.has(Summary::NOT_FINITE) => T::Real::narrow(f64::NAN),
            false => T::Real::narrow(0.0),
        }
    };
    collected(len, summaries.iter().enumerate().map(reciprocal))
}

/// The 1-norms of solutions for right sides whose own is the `probe_scale`. Each turn has a row for each matrix.
fn solution_norms<T: Scalar>(factors: &(impl Solver<T> + ?Sized)) -> Result<Mat<f64>> {
    let ((len, n), exec) = (factors.size(), factors.exec());
    let inverts = n <= MOST_INVERTED.0 && len * n * n <= MOST_INVERTED.1;
    // A second ascent, from a ramp, catches the matrices on which the one from equal values stalls.
    let (first, cols, ascents, order) =
        if inverts { (Probe::Identity, n, 0, Order::RowMajor) } else { (Probe::Start, 2, ASCENTS, Order::ColMajor) };
    let mut x: DeviceMat<T> = exec.allocate_at(exec.location(), (len * n, cols), order)?;
    let mut norms = exec.allocate((1 + ascents) * len, cols)?;
    let step = |kind, op, mut x: ViewsMut<T>| {
        let summaries = factors.summaries().view();
        exec.engine().of().inspect(Inspection::Probe { kind, summaries, x: x.view_mut() })?;
        factors.solve(op, Sides::InPlace, x)
    };
    for turn in 0..=ascents {
        if turn > 0 {
            step(Probe::Signs, Op::ADJOINT, x.members_mut(len))?;
        }
        step(if turn == 0 { first } else { Probe::Corner }, Op::PLAIN, x.members_mut(len))?;
        exec.engine().of().column_norms(x.members(len), Norm::Sum, norms.members_mut(1 + ascents).at_mut(turn))?;
    }
    exec.to_host(norms)
}
