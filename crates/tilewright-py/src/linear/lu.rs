//! The functions that rest on LU alone.

use pyo3::prelude::*;
use tilewright::internal::{determinants_into, inverse_into, lu_into, lu_solve_into};
use tilewright::{DType, Factors, Host, Mat};

use super::report::Members;
use super::system::System;
use super::{check_matrices, with_matrices};
use crate::array::Array;
use crate::axes::{self, describe};
use crate::call::{Call, Made, Object, compute};
use crate::dtype::{self, Number};
use crate::failure::{Result, bad_value};
use crate::workplace::{Residence, Workplace};

/// Factors `a` with partial pivoting, as `scipy.linalg.lu_factor` does.
///
/// Args:
///     a: A matrix of any shape, or matrices behind leading batch axes. It is not changed.
///     check: Whether to warn of a pivot that is exactly zero, or of element growth. That waits for a GPU.
///     device, precision: As in `matmul`.
///
/// Returns:
///     `lu`, with U on and above its diagonal and L below it, and the int32 pivots `piv`: row `i` was exchanged with
///     row `piv[i]`. Both this package's `lu_solve` and SciPy's take them.
///
/// >>> packed, pivots = tw.lu_factor([[1.0, 4.0], [2.0, 2.0]])
/// >>> packed.tolist(), pivots.tolist()
/// ([[2.0, 2.0], [0.5, 3.0]], [1, 1])
#[pyfunction]
#[pyo3(signature = (a, *, check=true, device=None, precision="auto"))]
pub fn lu_factor<'py>(
    a: &Object<'py>,
    check: bool,
    device: Option<&Object>,
    precision: &str,
) -> Result<(Object<'py>, Object<'py>)> {
    let (call, a, dtype) = with_matrices(a, false, device, precision)?;
    let ((m, n), batch) = (a.matrix_shape(), a.batch_shape());
    let lu = call.allocate(dtype, axes::dense(&a.shape()))?;
    let pivots = call.allocate(DType::I32, axes::dense(&[&batch[..], &[m.min(n)]].concat()))?;
    let (factors, rows) = (&lu.array, &pivots.array);
    let report = compute!(call, dtype, T: Scalar, |place| {
        let (a, factors) = (place.matrices(&a, dtype)?, place.flattened(factors)?);
        // SAFETY: the results are new.
        let (factors, rows) = unsafe { (place.batch_mut::<T>(&factors)?, place.matrix_mut(rows, batch.len())?) };
        Ok(lu_into(place.device, place.batch(&a)?, factors, rows, check)?)
    })?;
    Members(batch).after_factoring(call.py, report)?;
    Ok((call.export(lu)?, call.export(pivots)?))
}

/// Solves `a @ x = b` from the factors of `a`, as `scipy.linalg.lu_solve` does.
///
/// Args:
///     lu_and_piv: What `lu_factor` gave, here or in SciPy.
///     b: As in `solve`.
///     trans: 0 for `a`, 1 for its transpose, and 2 for its adjoint.
///     device, precision: As in `matmul`.
///
/// Raises:
///     LinAlgError: If a pivot is zero or not finite. The factors do not tell if `a` is nearly singular.
///
/// >>> tw.lu_solve(tw.lu_factor([[4.0, 2.0], [2.0, 10.0]]), [8.0, 22.0])
/// array([1., 2.])
#[pyfunction]
#[pyo3(signature = (lu_and_piv, b, trans=0, *, device=None, precision="auto"))]
pub fn lu_solve<'py>(
    lu_and_piv: [Object<'py>; 2],
    b: &Object<'py>,
    trans: isize,
    device: Option<&Object>,
    precision: &str,
) -> Result<Object<'py>> {
    let mut call = Call::new(b.py());
    let (lu, pivots, b) = (call.operand(&lu_and_piv[0])?, call.operand(&lu_and_piv[1])?, call.operand(b)?);
    if !(0..=2).contains(&trans) {
        return bad_value(format!("`trans` is {trans}, but must be 0, 1 or 2"));
    }
    // NumPy makes floats of an empty list.
    let is_empty = lu_and_piv[1]
        .getattr("size")
        .and_then(|size| size.extract())
        .or_else(|_| lu_and_piv[1].len())
        .is_ok_and(|len: usize| len == 0);
    if !is_empty && !matches!(pivots.number, Number::Signed(_) | Number::Unsigned(_)) {
        return bad_value(format!("the pivots must be integers, not {}", pivots.number));
    }
    let dtype = dtype::for_solving(&[lu.number, b.number])?;
    call.choose_device(device, precision)?;
    let (lu, pivots) =
        (call.read(lu, dtype)?, call.read(pivots, if is_empty { DType::Complex128 } else { DType::I64 })?);
    check_matrices(&lu, true)?;
    let (system, shape) = (System::new(&lu.shape(), call.read(b, dtype)?)?, lu.shape());
    if pivots.shape() != shape[..shape.len() - 1] {
        let (pivots, factors) = (describe(&pivots.shape()), describe(&shape));
        return bad_value(format!("pivots of shape {pivots} do not suit factors of shape {factors}"));
    }
    let made = call.allocate(dtype, system.solution_axes())?;
    let x = &made.array;
    let report = compute!(call, dtype, T: Scalar, |place| {
        let (lu, pivots) = (place.matrices(&lu, dtype)?, column_of_i32(place, &pivots)?);
        let factors = Factors::<T, _>::from_column(place.batch(&lu)?, place.matrix(&pivots)?)?;
        system.solve(place, x, |b, x| Ok(lu_solve_into(place.device, [factors, factors.t(), factors.adjoint()][trans as usize], b, x)?))
    })?;
    Members(lu.batch_shape()).after_solving(call.py, Ok(report), true).and_then(|()| call.export(made))
}

/// A pivot beyond i32 is clamped, so the range check still refuses it.
fn column_of_i32<P: Residence>(place: &Workplace<P>, pivots: &Array) -> Result<Array> {
    let wide = match (pivots.dtype(), pivots.is_on_gpu()) {
        _ if pivots.is_empty() => Vec::new(),
        (DType::I32, _) => return place.grouped(pivots, &[0..pivots.ndim(), 0..0]),
        (_, true) => place.to_vec::<i64>(pivots)?,
        (_, false) => Workplace::<Host>::new(place.device).to_vec(pivots)?,
    };
    let narrow = Mat::from_fn(wide.len(), 1, |row, _| wide[row].clamp(i32::MIN.into(), i32::MAX.into()) as i32)?;
    place.receive(narrow.into_vec(), &[wide.len(), 1])
}

/// The inverse of each square matrix of `a`, as `numpy.linalg.inv` gives it.
///
/// The other arguments, the errors and the warning are those of `solve`, which is the better way to solve a system.
///
/// >>> tw.inv([[1.0, 1.0], [1.0, 2.0]]).tolist()
/// [[2.0, -1.0], [-1.0, 1.0]]
#[pyfunction]
#[pyo3(signature = (a, *, check=true, device=None, precision="auto"))]
pub fn inv<'py>(a: &Object<'py>, check: bool, device: Option<&Object>, precision: &str) -> Result<Object<'py>> {
    let (call, a, dtype) = with_matrices(a, true, device, precision)?;
    let made = call.allocate(dtype, axes::dense(&a.shape()))?;
    let x = &made.array;
    let outcome = compute!(call, dtype, T: Scalar, |place| {
        let (a, x) = (place.matrices(&a, dtype)?, place.flattened(x)?);
        // SAFETY: the result is new.
        Ok(inverse_into::<T, _>(place.device, place.batch(&a)?, unsafe { place.batch_mut(&x) }?, check))
    })?;
    Members(a.batch_shape()).after_solving(call.py, outcome, check).and_then(|()| call.export(made))
}

/// Writes determinants to `values`, or their signs if there are `logs`.
fn determinants(call: &Call, a: &Array, values: &Made, logs: Option<&Made>) -> Result<()> {
    let (values, logs) = (&values.array, logs.map(|logs| &logs.array));
    compute!(call, values.dtype(), T: Scalar, |place| {
        let a = place.matrices(a, values.dtype())?;
        // SAFETY: the results are new.
        let (values, logs) = unsafe {
            (place.matrix_mut::<T>(values, values.ndim())?, logs.map(|logs| place.matrix_mut(logs, logs.ndim())).transpose()?)
        };
        Ok(determinants_into(place.device, place.batch(&a)?, values, logs)?)
    })
}

/// The determinant of each square matrix of `a`, as `numpy.linalg.det` gives it.
///
/// It is infinite or zero only if the true value is out of range; then use `slogdet`. `device` and `precision` are as in
/// `matmul`.
///
/// >>> float(tw.det([[4.0, 2.0], [2.0, 10.0]]))
/// 36.0
#[pyfunction]
#[pyo3(signature = (a, *, device=None, precision="auto"))]
pub fn det<'py>(a: &Object<'py>, device: Option<&Object>, precision: &str) -> Result<Object<'py>> {
    let (call, a, dtype) = with_matrices(a, true, device, precision)?;
    let values = call.allocate(dtype, axes::dense(&a.batch_shape()))?;
    determinants(&call, &a, &values, None).and_then(|()| call.export(values))
}

/// The named tuple `(sign, logabsdet)` of each determinant, as `numpy.linalg.slogdet` gives it.
///
/// A singular matrix gives `(0, -inf)`. `device` and `precision` are as in `matmul`.
///
/// >>> sign, log = tw.slogdet([[0.0, 1e200], [1e200, 0.0]])
/// >>> float(sign), round(float(log), 2)
/// (-1.0, 921.03)
#[pyfunction]
#[pyo3(signature = (a, *, device=None, precision="auto"))]
pub fn slogdet<'py>(a: &Object<'py>, device: Option<&Object>, precision: &str) -> Result<Object<'py>> {
    let (call, a, dtype) = with_matrices(a, true, device, precision)?;
    let new = |dtype| call.allocate(dtype, axes::dense(&a.batch_shape()));
    let (signs, logs) = (new(dtype)?, new(dtype.real())?);
    determinants(&call, &a, &signs, Some(&logs))?;
    Ok(call.py.import("tilewright._types")?.call_method1("SlogdetResult", (call.export(signs)?, call.export(logs)?))?)
}
