//! Calls the checks in `_operands.py`, which plain NumPy arrays skip.

use numpy::PyUntypedArray;
use pyo3::call::PyCallArgs;
use pyo3::prelude::*;

use crate::call::Object;
use crate::failure::Result;

fn call<'py>(py: Python<'py>, name: &str, arguments: impl PyCallArgs<'py>) -> PyResult<bool> {
    py.import("tilewright._operands")?.call_method1(name, arguments)?.is_truthy()
}

pub fn has_mask(object: &Object) -> Result<bool> {
    Ok(call(object.py(), "has_mask", (object,))?)
}

/// The labels along `axis` of `a` must be those of the rows of `b`.
pub fn check_labels(a: &Object, axis: isize, b: &Object) -> Result<()> {
    if !a.is_instance_of::<PyUntypedArray>() && a.hasattr("iloc")? {
        call(a.py(), "check_labels", (a, axis, b))?;
    }
    Ok(())
}
