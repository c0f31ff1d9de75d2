//! Cholesky factors.

use pyo3::prelude::*;
use tilewright::internal::cholesky_into;

use super::report::Members;
use super::solve::{Job, solve_with};
use super::with_matrices;
use crate::axes;
use crate::call::{Object, compute};
use crate::failure::Result;

/// The Cholesky factor of each symmetric or Hermitian positive definite matrix of `a`, as `numpy.linalg.cholesky` gives it.
///
/// Args:
///     a: A square matrix, or such matrices behind leading batch axes.
///     upper: Whether to read the upper triangle and give `u` with `u.conj().T @ u == a`. By default it reads the
///         lower one and gives `l` with `l @ l.conj().T == a`.
///     device, precision: As in `matmul`.
///
/// Raises:
///     LinAlgError: If a matrix is not positive definite, or not finite. It names the matrix and the leading minor.
///
/// >>> tw.cholesky([[4.0, 2.0], [2.0, 10.0]]).tolist()
/// [[2.0, 0.0], [1.0, 3.0]]
#[pyfunction]
#[pyo3(signature = (a, *, upper=false, device=None, precision="auto"))]
pub fn cholesky<'py>(a: &Object<'py>, upper: bool, device: Option<&Object>, precision: &str) -> Result<Object<'py>> {
    let (call, a, dtype) = with_matrices(a, true, device, precision)?;
    let made = call.allocate(dtype, axes::dense(&a.shape()))?;
    let factors = &made.array;
    let outcome = compute!(call, dtype, T: Scalar, |place| {
        let (a, factors) = (place.matrices(&a, dtype)?, place.flattened(factors)?);
        // SAFETY: the result is new.
        let (a, factors) = (place.batch::<T>(&a)?, unsafe { place.batch_mut(&factors) }?);
        Ok(if upper { cholesky_into(place.device, a.t(), factors.t()) } else { cholesky_into(place.device, a, factors) })
    })?;
    Members(a.batch_shape()).naming(outcome).and_then(|()| call.export(made))
}

/// The pair `(factor, lower)` that `cho_solve` takes, as `scipy.linalg.cho_factor` gives it.
///
/// It reads the upper triangle unless `lower` is true. Everything else is as in `cholesky`.
///
/// >>> factor, lower = tw.cho_factor([[4.0, 2.0], [2.0, 10.0]])
/// >>> factor.tolist(), lower
/// ([[2.0, 1.0], [0.0, 3.0]], False)
#[pyfunction]
#[pyo3(signature = (a, lower=false, *, device=None, precision="auto"))]
pub fn cho_factor<'py>(
    a: &Object<'py>,
    lower: bool,
    device: Option<&Object>,
    precision: &str,
) -> Result<(Object<'py>, bool)> {
    Ok((cholesky(a, !lower, device, precision)?, lower))
}

/// Solves `a @ x = b` from the Cholesky factor of `a`, as `scipy.linalg.cho_solve` does.
///
/// Args:
///     c_and_lower: What `cho_factor` gave, here or in SciPy.
///     b: As in `solve`.
///     device, precision: As in `matmul`.
///
/// >>> tw.cho_solve(tw.cho_factor([[4.0, 2.0], [2.0, 10.0]]), [8.0, 22.0])
/// array([1., 2.])
#[pyfunction]
#[pyo3(signature = (c_and_lower, b, *, device=None, precision="auto"))]
pub fn cho_solve<'py>(
    c_and_lower: [Object<'py>; 2],
    b: &Object<'py>,
    device: Option<&Object>,
    precision: &str,
) -> Result<Object<'py>> {
    let [factors, lower] = &c_and_lower;
    solve_with(Job::FromCholesky { is_lower: lower.is_truthy()? }, factors, b, device, precision)
}
