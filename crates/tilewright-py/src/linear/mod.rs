//! Factorisations, and the functions that rest on them.

pub mod cholesky;
pub mod kept;
pub mod lu;
pub mod qr;
mod report;
pub mod solve;
mod system;

use pyo3::prelude::*;
use tilewright::DType;
use tilewright::internal::Op;

use crate::array::Array;
use crate::axes::describe;
use crate::call::{Call, Object};
use crate::dtype;
use crate::failure::{Failure, LinAlgError, Result, bad_value};

fn not_square(wanted: &str, shape: &[usize]) -> Failure {
    let advice = if shape.len() >= 2 { "; `lstsq` solves a system of any shape" } else { "" };
    LinAlgError::new_err(format!("the last two axes must make {wanted}, but the shape is {}{advice}", describe(shape)))
        .into()
}

fn check_matrices(a: &Array, must_be_square: bool) -> Result<()> {
    match a.ndim() < 2 || (must_be_square && a.matrix_shape().0 != a.matrix_shape().1) {
        true => Err(not_square(if must_be_square { "a square matrix" } else { "a matrix" }, &a.shape())),
        false => Ok(()),
    }
}

/// SciPy's `trans`.
fn op_of(trans: Option<&Object>) -> Result<Op> {
    let Some(trans) = trans else { return Ok(Op::PLAIN) };
    match &*trans.extract::<isize>().map_or_else(|_| trans.to_string(), |number| number.to_string()) {
        "0" | "N" => Ok(Op::PLAIN),
        "1" | "T" => Ok(Op::TRANSPOSE),
        "2" | "C" => Ok(Op::ADJOINT),
        other => bad_value(format!("`trans` is {other}, but must be 0, 1 or 2")),
    }
}

/// Starts a call on one operand.
fn with_matrices<'py>(
    a: &Object<'py>,
    must_be_square: bool,
    device: Option<&Object>,
    precision: &str,
) -> Result<(Call<'py>, Array, DType)> {
    let mut call = Call::new(a.py());
    let a = call.operand(a)?;
    let dtype = dtype::for_solving(&[a.number])?;
    call.choose_device(device, precision)?;
    let a = call.read(a, dtype)?;
    check_matrices(&a, must_be_square).map(|()| (call, a, dtype))
}
