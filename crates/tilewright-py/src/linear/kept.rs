//! Factors that stay on the device that computed them. The classes in `_factors.py` wrap these functions.
//!
//! Each takes `like`, an array of one entry from the library that the matrices came from, which its results follow.

use std::any::Any;

use pyo3::prelude::*;
use tilewright::internal::{Kept, Method, Op, Report};
use tilewright::{Complex, DType, Float, Scalar};

use super::report::Members;
use super::system::System;
use super::{not_square, op_of, with_matrices};
use crate::axes;
use crate::call::{Call, Object, compute};
use crate::dtype::{self, Number};
use crate::failure::{Result, bad_value};

#[pyclass(frozen, module = "tilewright._native")]
pub struct Factors {
    kept: Box<dyn Any + Send + Sync>,
    dtype: DType,
    shape: Vec<usize>,
    report: Report,
}

impl Factors {
    fn kept<T: Scalar>(&self) -> &Kept<T> {
        self.kept.downcast_ref().expect("factors of their own type")
    }

    fn members(&self) -> Members {
        Members(self.shape[..self.shape.len() - 2].into())
    }

    /// Starts a call that needs square matrices.
    fn call<'py>(&self, like: &Object<'py>) -> Result<Call<'py>> {
        if self.shape[self.shape.len() - 2] != self.shape[self.shape.len() - 1] {
            return Err(not_square("a square matrix", &self.shape));
        }
        let mut call = Call::new(like.py()).with_own_memory();
        call.operand(like)?;
        call.choose_device(None, "auto").map(|()| call)
    }
}

/// Gives the factors, and `like`.
#[pyfunction]
#[pyo3(signature = (a, method, *, device, precision))]
pub fn factor<'py>(
    a: &Object<'py>,
    method: &str,
    device: Option<&Object>,
    precision: &str,
) -> Result<(Factors, Object<'py>)> {
    let method = match method {
        "LU" => Method::Lu,
        "Cholesky" => Method::Cholesky,
        "QR" => Method::Qr,
        _ => return bad_value(format!("`{method}` is not a factorisation")),
    };
    let (call, a, dtype) = with_matrices(a, method != Method::Qr, device, precision)?;
    let call = call.with_own_memory();
    let outcome = compute!(call, dtype, T: Scalar, |place| {
        let found = Kept::<T>::new(place.device, method, place.batch(&place.matrices(&a, dtype)?)?);
        Ok(found.map(|kept| (kept.report(), Box::new(kept) as Box<dyn Any + Send + Sync>)))
    })?;
    let (report, kept) = Members(a.batch_shape()).naming(outcome)?;
    Ok((Factors { kept, dtype, shape: a.shape(), report }, call.export(call.allocate(dtype, axes::dense(&[1]))?)?))
}

#[pyfunction]
pub fn kept_solve<'py>(factors: &Factors, like: &Object<'py>, b: &Object<'py>, trans: &Object) -> Result<Object<'py>> {
    let (mut call, dtype, op) = (Call::new(like.py()).with_own_memory(), factors.dtype, op_of(Some(trans))?);
    let (sides, b) = (b, call.operand(like).and_then(|_| call.operand(b))?);
    if b.number.is_complex() && !dtype.is_complex() {
        // Real factors solve for each part by itself.
        let [real, imaginary] = ["real", "imag"].map(|part| {
            let whole = if sides.hasattr(part)? {
                sides.clone()
            } else {
                call.py.import("numpy")?.call_method1("asarray", (sides,))?
            };
            kept_solve(factors, like, &whole.getattr(part)?, trans)
        });
        return Ok(real?.add(imaginary?.mul(Complex::<f64>::I)?)?);
    }
    let wanted = dtype::for_solving(&[Number::of(dtype), b.number])?;
    call.choose_device(None, "auto")?;
    let (mut shape, last) = (factors.shape.clone(), factors.shape.len() - 1);
    shape.swap(last - usize::from(op != Op::PLAIN), last);
    let system = System::new(&shape, call.read(b, wanted)?)?;
    factors.members().after_solving(call.py, Ok(factors.report), true)?;
    let made = call.allocate(dtype, system.solution_axes())?;
    let x = &made.array;
    compute!(call, dtype, T: Scalar, |place| {
        system.solve::<T, _, _>(place, x, |b, x| Ok(factors.kept().solve_into(op, Some(b), x)?))
    })?;
    call.export(made)
}

#[pyfunction]
pub fn kept_inv<'py>(factors: &Factors, like: &Object<'py>) -> Result<Object<'py>> {
    let call = factors.call(like)?;
    factors.members().after_solving(call.py, Ok(factors.report), true)?;
    let made = call.allocate(factors.dtype, axes::dense(&factors.shape))?;
    let x = &made.array;
    compute!(call, factors.dtype, T: Scalar, |place| {
        let x = place.flattened(x)?;
        // SAFETY: the result is new.
        Ok(factors.kept::<T>().solve_into(Op::PLAIN, None, unsafe { place.batch_mut(&x) }?)?)
    })?;
    call.export(made)
}

#[pyfunction]
pub fn kept_slogdet<'py>(factors: &Factors, like: &Object<'py>) -> Result<Object<'py>> {
    let call = factors.call(like)?;
    let (signs, logs): (Vec<Complex<f64>>, Vec<f64>) = compute!(call, factors.dtype, T: Scalar, |_place| {
        Ok(factors.kept::<T>().slogdet()?.into_iter().map(|(sign, log)| (sign.to_complex128(), log.widen())).unzip())
    })?;
    let (dtype, shape) = (factors.dtype, &factors.members().0);
    let signs = match dtype.is_complex() {
        true => call.export_values(signs, dtype, shape),
        false => call.export_values(signs.into_iter().map(|sign| sign.re).collect(), dtype, shape),
    }?;
    Ok(call
        .py
        .import("tilewright._types")?
        .call_method1("SlogdetResult", (signs, call.export_values(logs, dtype.real(), shape)?))?)
}

#[pyfunction]
pub fn kept_rcond<'py>(factors: &Factors, like: &Object<'py>) -> Result<Object<'py>> {
    let call = factors.call(like)?;
    let values: Vec<f64> = compute!(call, factors.dtype, T: Scalar, |_place| {
        Ok(factors.kept::<T>().rcond()?.into_iter().map(Float::widen).collect())
    })?;
    call.export_values(values, factors.dtype.real(), &factors.members().0)
}
