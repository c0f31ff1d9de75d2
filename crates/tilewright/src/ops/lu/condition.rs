//! The condition estimate of Hager and Higham.

use super::substitute::System;
use super::{Lu, LuStatus, largest};
use crate::{Float, MatRef, Place, Result};

/// The ascent nearly always stops after two or three steps.
const MOST_STEPS: usize = 5;

impl<T: Float, P: Place> Lu<T, P> {
    /// An estimate of `1 / (‖A‖₁ * ‖A⁻¹‖₁)`, from a few solves. Below [`Float::UNIT_ROUNDOFF`], a solution may have no
    /// correct digit. It is 0 for a singular matrix and NaN for one that is not finite.
    pub fn rcond(&self) -> Result<T> {
        let n = self.order("a condition number")?;
        let norm = largest(self.backend.mover.on_host(self.column_sums.view())?.as_slice());
        let solve = |system, x: &[T]| Ok(self.solve_system(system, MatRef::column(x))?.into_vec());
        Ok(reciprocal_conditions(n, &[(self.status, norm)], solve)?[0])
    }
}

/// For matrices of order `n` with these statuses and 1-norms. `solve` takes one right side for each, end to end.
pub(super) fn reciprocal_conditions<T: Float>(
    n: usize,
    matrices: &[(LuStatus, f64)],
    solve: impl Fn(System, &[T]) -> Result<Vec<T>>,
) -> Result<Vec<T>> {
    if n == 0 {
        return Ok(vec![T::one(); matrices.len()]);
    }
    // The inverse of a tiny matrix may overflow, so it is applied to vectors that are as tiny.
    let scale = |norm: f64| norm.clamp(T::min_positive_value().widen() / T::UNIT_ROUNDOFF, 1.0);
    let apply = |system, x: &[f64]| {
        let mut scaled = Vec::with_capacity(x.len());
        for (x, &(_, norm)) in x.chunks(n).zip(matrices) {
            scaled.extend(x.iter().map(|value| T::narrow(value * scale(norm))));
        }
        Ok(solve(system, &scaled)?.into_iter().map(T::widen).collect())
    };
    let estimates = match matrices.iter().any(|&(status, _)| status == LuStatus::Regular) {
        true => estimate_one_norms(n, matrices.len(), apply)?,
        false => vec![0.0; matrices.len()],
    };
    let reciprocal = |(&(status, norm), scaled_inverse_norm): (&(LuStatus, f64), f64)| match status {
        LuStatus::Regular => T::narrow((scale(norm) / norm.min(f64::MAX) / scaled_inverse_norm).min(1.0)),
        LuStatus::Singular { .. } => T::zero(),
        LuStatus::NotFinite => T::nan(),
    };
    Ok(matrices.iter().zip(estimates).map(reciprocal).collect())
}

/// Lower bounds on the 1-norms of `count` n×n operators, by gradient ascent over the corners of the unit ball.
fn estimate_one_norms(n: usize, count: usize, apply: impl Fn(System, &[f64]) -> Result<Vec<f64>>) -> Result<Vec<f64>> {
    // An overflow inside a solve can come out as NaN.
    let norm = |y: &[f64]| y.iter().map(|value| if value.is_nan() { f64::INFINITY } else { value.abs() }).sum::<f64>();
    let mut estimates = vec![0.0; count];
    let mut raise = |images: &[f64], size: f64| {
        let mut has_risen = false;
        for (estimate, image) in estimates.iter_mut().zip(images.chunks(n)) {
            let found = norm(image) / size;
            has_risen |= found > *estimate;
            *estimate = found.max(*estimate);
        }
        has_risen
    };

    let mut images = apply(System::Plain, &vec![1.0 / n as f64; n * count])?;
    raise(&images, 1.0);
    for step in 0..MOST_STEPS {
        let signs: Vec<f64> = images.iter().map(|value| 1f64.copysign(*value)).collect();
        let mut corners = apply(System::Transposed, &signs)?;
        for gradient in corners.chunks_mut(n) {
            let steepest = (0..n).max_by(|&i, &j| gradient[i].abs().total_cmp(&gradient[j].abs())).unwrap_or(0);
            gradient.fill(0.0);
            gradient[steepest] = 1.0;
        }
        images = apply(System::Plain, &corners)?;
        if !raise(&images, 1.0) && step > 0 {
            break;
        }
    }

    // A ramp of alternating sign catches the matrices on which the ascent stalls.
    let ramp: Vec<f64> = (0..n).map(|i| (1.0 + i as f64 / n as f64) * if i % 2 == 0 { 1.0 } else { -1.0 }).collect();
    raise(&apply(System::Plain, &ramp.repeat(count))?, norm(&ramp));
    Ok(estimates)
}
