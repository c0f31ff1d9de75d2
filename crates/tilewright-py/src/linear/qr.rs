//! QR, and least squares.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use tilewright::DType;
use tilewright::internal::{Fit, QrOutputs, lstsq_into, qr_into};

use super::system::System;
use super::{check_matrices, with_matrices};
use crate::call::{Call, Object, compute};
use crate::failure::{Result, bad_value};
use crate::{axes, dtype, operands};

/// Factors each matrix of `a` by Householder reflections, as `numpy.linalg.qr` does.
///
/// Args:
///     a: An m by n matrix of any rank, or such matrices behind leading batch axes. Let k be the less of m and n.
///     mode: "reduced" for the named tuple `(Q, R)` with k columns of Q, "complete" for all m, "r" for R alone, or "raw"
///         for `(h, tau)`, where `h` is the transpose of LAPACK's packed factors.
///     device, precision: As in `matmul`.
///
/// >>> q, r = tw.qr([[3.0], [4.0]])
/// >>> q.ravel(), r
/// (array([-0.6, -0.8]), array([[-5.]]))
#[pyfunction]
#[pyo3(signature = (a, mode="reduced", *, device=None, precision="auto"))]
pub fn qr<'py>(a: &Object<'py>, mode: &str, device: Option<&Object>, precision: &str) -> Result<Object<'py>> {
    let (call, a, dtype) = with_matrices(a, false, device, precision)?;
    let ((m, n), batch) = (a.matrix_shape(), a.batch_shape());
    let dense = |own: &[usize]| axes::dense(&[&batch[..], own].concat());
    let layouts = match mode {
        "reduced" => vec![dense(&[m, m.min(n)]), dense(&[m.min(n), n])],
        "complete" => vec![dense(&[m, m]), dense(&[m, n])],
        "r" => vec![dense(&[m.min(n), n])],
        "raw" => {
            let mut transposed = dense(&[m, n]);
            transposed.swap(batch.len(), batch.len() + 1);
            vec![transposed, dense(&[m.min(n)])]
        }
        _ => return bad_value(format!("`{mode}` is not a mode; use reduced, complete, r or raw")),
    };
    let made = layouts.into_iter().map(|axes| call.allocate(dtype, axes)).collect::<Result<Vec<_>>>()?;
    let mut results: Vec<_> = made.iter().map(|made| made.array.clone()).collect();
    if mode == "raw" {
        results = vec![results[0].clone().transposed(), results[1].clone().with_unit_axis(batch.len() + 1)];
    }
    compute!(call, dtype, T: Scalar, |place| {
        let (a, results) = (place.matrices(&a, dtype)?, results.iter().map(|each| place.flattened(each)));
        let results = results.collect::<Result<Vec<_>>>()?;
        // SAFETY: the results are new, and each is borrowed once.
        let result = |index: usize| unsafe { place.batch_mut::<T>(&results[index]) };
        let outputs = match mode {
            "r" => QrOutputs::R(result(0)?),
            "raw" => QrOutputs::Packed([result(0)?, result(1)?]),
            _ => QrOutputs::Both([result(0)?, result(1)?]),
        };
        Ok(qr_into(place.device, place.batch(&a)?, outputs)?)
    })?;
    let mut objects = made.into_iter().map(|made| call.export(made)).collect::<Result<Vec<_>>>()?;
    let last = objects.pop().expect("each mode has a result");
    Ok(match objects.pop() {
        None => last,
        Some(packed) if mode == "raw" => (packed, last).into_bound_py_any(call.py)?,
        Some(q) => call.py.import("tilewright._types")?.call_method1("QRResult", (q, last))?,
    })
}

/// The `x` of least norm among those that make `norm(a @ x - b)` least, as `numpy.linalg.lstsq` finds it.
///
/// A float32 matrix is solved in float32 unless its rank is in doubt, and then in float64.
///
/// Args:
///     a: An m by n matrix of any rank, or such matrices behind leading batch axes.
///     b: As in `solve`.
///     rcond: Singular values up to this times the largest count as zero. The default is `max(m, n)` times the epsilon
///         of float64, and a negative value means that epsilon alone.
///     device, precision: As in `matmul`.
///
/// Returns:
///     The named tuple `(solution, residuals, rank)`. `residuals` has each right side's sum of squares, and is empty
///     unless m > n and every rank is n. A batch has an array of ranks.
///
/// Raises:
///     LinAlgError: If a matrix is not finite.
///
/// >>> tw.lstsq([[1.0, 0.0], [1.0, 1.0], [1.0, 2.0]], [1.0, 4.0, 4.0]).solution
/// array([1.5, 1.5])
#[pyfunction]
#[pyo3(signature = (a, b, rcond=None, *, device=None, precision="auto"))]
pub fn lstsq<'py>(
    a: &Object<'py>,
    b: &Object<'py>,
    rcond: Option<f64>,
    device: Option<&Object>,
    precision: &str,
) -> Result<Object<'py>> {
    operands::check_labels(a, 0, b)?;
    let mut call = Call::new(a.py());
    let (a, b) = (call.operand(a)?, call.operand(b)?);
    let dtype = dtype::for_solving(&[a.number, b.number])?;
    call.choose_device(device, precision)?;
    let a = call.read(a, dtype)?;
    check_matrices(&a, false)?;
    let System { b, is_vector, batch, .. } = System::new(&a.shape(), call.read(b, dtype)?)?;
    let ((m, n), sides) = (a.matrix_shape(), b.matrix_shape().1);
    let mut layout = axes::dense(&[&batch[..], &[n, sides]].concat());
    layout.truncate(layout.len() - usize::from(is_vector));
    let made = call.allocate(dtype, layout)?;
    let x = if is_vector { made.array.clone().with_unit_axis(batch.len() + 1) } else { made.array.clone() };
    let rcond = rcond.map(|rcond| if rcond < 0.0 { f64::EPSILON } else { rcond });
    let (residuals, ranks) = compute!(call, dtype, T: Scalar, |place| {
        let stage = |operand| place.flattened(&place.stage(operand, dtype)?.with_batch_shape(&batch, 2));
        let (a, b, x) = (stage(&a)?, stage(&b)?, place.flattened(&x)?);
        // SAFETY: the solution is new.
        let x = unsafe { place.batch_mut::<T>(&x) }?;
        let Fit { residuals, ranks } = lstsq_into(place.device, [place.batch(&a)?, place.batch(&b)?], x, rcond)?;
        Ok((residuals, ranks))
    })?;
    let residuals = match m > n && ranks.iter().all(|&rank| rank == n) {
        true => call.export_values(residuals, dtype.real(), &[&batch[..], &[sides]].concat()),
        false => call.export_values(Vec::<f64>::new(), dtype.real(), &[0]),
    }?;
    let rank = match batch.is_empty() {
        true => ranks[0].into_bound_py_any(call.py)?,
        false => call.export_values(ranks.into_iter().map(|rank| rank as i32).collect(), DType::I32, &batch)?,
    };
    Ok(call.py.import("tilewright._types")?.call_method1("LstsqResult", (call.export(made)?, residuals, rank))?)
}
