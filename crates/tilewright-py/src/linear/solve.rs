//! Solves from a matrix and right sides.

use pyo3::prelude::*;
use tilewright::internal::{
    Op, Report, cholesky_solve_into, solve_into, solve_positive_into, solve_positive_refined_into, solve_refined_into,
    solve_triangular_into,
};
use tilewright::{Scalar, Triangle};

use super::report::Members;
use super::system::System;
use super::{check_matrices, op_of};
use crate::array::Array;
use crate::call::{Call, Object, compute};
use crate::dtype::{self, Number};
use crate::failure::{Result, bad_value};
use crate::operands;
use crate::workplace::{Residence, Workplace};

/// What is known of the matrices.
#[derive(Clone, Copy)]
pub enum Job {
    Square { is_positive: bool, refines: bool, checks: bool },
    Triangular { triangle: Triangle, op: Op },
    FromCholesky { is_lower: bool },
}

impl Job {
    fn run<T: Scalar, P: Residence>(
        self,
        place: &Workplace<P>,
        system: &System,
        [a, x]: [&Array; 2],
    ) -> Result<tilewright::Result<Report>> {
        let (device, a) = (place.device, &place.matrices(a, T::DTYPE)?);
        if let Self::Square { is_positive, refines: true, checks } = self {
            let a = place.batch::<T::Double>(a)?;
            return system.solve(place, x, |b, x| match is_positive {
                true => Ok(solve_positive_refined_into(device, [a.adjoint(), b], x, checks)),
                false => Ok(solve_refined_into(device, [a, b], x, checks)),
            });
        }
        let a = place.batch::<T>(a)?;
        system.solve(place, x, |b, x| {
            Ok(match self {
                Self::Square { is_positive: true, checks, .. } => {
                    solve_positive_into(device, [a.adjoint(), b], x, checks)
                }
                Self::Square { is_positive: false, checks, .. } => solve_into(device, [a, b], x, checks),
                Self::Triangular { triangle, op } => solve_triangular_into(device, [op.of(a), b], triangle, x),
                Self::FromCholesky { is_lower } => {
                    cholesky_solve_into(device, [if is_lower { a } else { a.adjoint() }, b], x)
                }
            })
        })
    }
}

pub fn solve_with<'py>(
    job: Job,
    a: &Object<'py>,
    b: &Object<'py>,
    device: Option<&Object>,
    precision: &str,
) -> Result<Object<'py>> {
    operands::check_labels(a, isize::from(matches!(job, Job::Triangular { op, .. } if op != Op::PLAIN)), b)?;
    let mut call = Call::new(a.py());
    let (a, b) = (call.operand(a)?, call.operand(b)?);
    let least = Number::Float(if matches!(job, Job::Square { refines: true, .. }) { 8 } else { 4 });
    let dtype = dtype::for_solving(&[a.number, b.number, least])?;
    call.choose_device(device, precision)?;
    let a = call.read(a, dtype)?;
    check_matrices(&a, true)?;
    let (system, a) = (System::new(&a.shape(), call.read(b, dtype)?)?, a.without_repeats(2));
    let system = system.with_members(&a.batch_shape())?;
    let made = call.allocate(dtype, system.solution_axes())?;
    let x = &made.array;
    let outcome = compute!(call, dtype, T: Scalar, |place| job.run::<T, _>(place, &system, [&a, x]))?;
    let checks = !matches!(job, Job::Square { checks: false, .. });
    Members(a.batch_shape()).after_solving(call.py, outcome, checks).and_then(|()| call.export(made))
}

/// Solves `a @ x = b`, with the shapes, broadcasting and types of `numpy.linalg.solve`.
///
/// A float32 system is solved in float32, as in SciPy. NumPy would solve it in float64 and round.
///
/// Args:
///     a: A square matrix, or such matrices behind leading batch axes.
///     b: A vector if it has one axis, and otherwise matrices with a right side in each column.
///     refine: Whether to factor in float32 and refine to the accuracy of float64, which the result then has. That is
///         faster for a large matrix. If it does not converge, the matrix is factored in float64.
///     assume_a: "gen" for any matrix, or "pos" for a symmetric or Hermitian positive definite one. That takes half the
///         arithmetic, and as in SciPy only the upper triangle is read.
///     check: Whether to check the condition, which as a rule costs three more right sides. Without it there is no
///         warning, and a batch gives NaN for each matrix that cannot be solved with.
///     device, precision: As in `matmul`.
///
/// Raises:
///     LinAlgError: If a matrix is singular or not finite, or is not positive definite as it was said to be.
///
/// Warns:
///     LinAlgWarning: If a matrix is singular but for rounding.
///
/// >>> tw.solve([[4.0, 2.0], [2.0, 10.0]], [8.0, 22.0])
/// array([1., 2.])
#[pyfunction]
#[pyo3(signature = (a, b, refine=false, *, assume_a="gen", check=true, device=None, precision="auto"))]
pub fn solve<'py>(
    a: &Object<'py>,
    b: &Object<'py>,
    refine: bool,
    assume_a: &str,
    check: bool,
    device: Option<&Object>,
    precision: &str,
) -> Result<Object<'py>> {
    let is_positive = match assume_a {
        "gen" | "general" => false,
        "pos" | "positive definite" => true,
        _ => return bad_value(format!("`assume_a` is `{assume_a}`, but must be gen or pos")),
    };
    solve_with(Job::Square { is_positive, refines: refine, checks: check }, a, b, device, precision)
}

/// Solves `a @ x = b` for one triangle of `a`, as `scipy.linalg.solve_triangular` does.
///
/// Args:
///     a, b: As in `solve`. Only the named triangle of `a` is read.
///     trans: 0 for `a`, 1 for its transpose, and 2 for its adjoint.
///     lower: Whether the triangle is the lower one.
///     unit_diagonal: Whether to take the diagonal to be ones.
///     device, precision: As in `matmul`.
///
/// Raises:
///     LinAlgError: If an entry of the diagonal is zero or not finite.
///
/// >>> tw.solve_triangular([[2.0, 0.0], [1.0, 4.0]], [2.0, 9.0], lower=True)
/// array([1., 2.])
#[pyfunction]
#[pyo3(signature = (a, b, trans=None, lower=false, unit_diagonal=false, *, device=None, precision="auto"))]
#[pyo3(text_signature = "(a, b, trans=0, lower=False, unit_diagonal=False, *, device=None, precision='auto')")]
pub fn solve_triangular<'py>(
    a: &Object<'py>,
    b: &Object<'py>,
    trans: Option<&Object>,
    lower: bool,
    unit_diagonal: bool,
    device: Option<&Object>,
    precision: &str,
) -> Result<Object<'py>> {
    let op = op_of(trans)?;
    let triangle = if lower == (op == Op::PLAIN) { Triangle::lower() } else { Triangle::upper() };
    let triangle = if unit_diagonal { triangle.unit_diagonal() } else { triangle };
    solve_with(Job::Triangular { triangle, op }, a, b, device, precision)
}
