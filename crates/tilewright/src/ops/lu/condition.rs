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
        if n == 0 {
            return Ok(T::one());
        }
        match self.status {
            LuStatus::Regular => {}
            LuStatus::Singular { .. } => return Ok(T::zero()),
            LuStatus::NotFinite => return Ok(T::nan()),
        }
        // The inverse of a tiny matrix may overflow, so it is applied to vectors that are as tiny.
        let norm = largest(self.backend.mover.on_host(self.column_sums.view())?.as_slice()).min(f64::MAX);
        let scale = norm.clamp(T::min_positive_value().widen() / T::UNIT_ROUNDOFF, 1.0);
        let scaled_inverse_norm = estimate_one_norm(n, |system, x| {
            let x: Vec<T> = x.iter().map(|value| T::narrow(value * scale)).collect();
            Ok(self.solve_system(system, MatRef::column(&x))?.as_slice().iter().map(|value| value.widen()).collect())
        })?;
        Ok(T::narrow((scale / norm / scaled_inverse_norm).min(1.0)))
    }
}

/// A lower bound on the 1-norm of the n×n operator `apply`, by gradient ascent over the corners of the unit ball.
fn estimate_one_norm(n: usize, apply: impl Fn(System, &[f64]) -> Result<Vec<f64>>) -> Result<f64> {
    // An overflow inside a solve can come out as NaN.
    let norm = |y: &[f64]| y.iter().map(|value| if value.is_nan() { f64::INFINITY } else { value.abs() }).sum::<f64>();

    let mut image = apply(System::Plain, &vec![1.0 / n as f64; n])?;
    let mut estimate = norm(&image);
    for step in 0..MOST_STEPS {
        let signs: Vec<f64> = image.iter().map(|value| 1f64.copysign(*value)).collect();
        let gradient = apply(System::Transposed, &signs)?;
        let steepest = (0..n).max_by(|&i, &j| gradient[i].abs().total_cmp(&gradient[j].abs())).unwrap_or(0);
        let corner: Vec<f64> = (0..n).map(|i| f64::from(i == steepest)).collect();
        image = apply(System::Plain, &corner)?;
        if step > 0 && norm(&image) <= estimate {
            break;
        }
        estimate = estimate.max(norm(&image));
    }

    // A ramp of alternating sign catches the matrices on which the ascent stalls.
    let ramp: Vec<f64> = (0..n).map(|i| (1.0 + i as f64 / n as f64) * if i % 2 == 0 { 1.0 } else { -1.0 }).collect();
    Ok(estimate.max(norm(&apply(System::Plain, &ramp)?) / norm(&ramp)))
}
