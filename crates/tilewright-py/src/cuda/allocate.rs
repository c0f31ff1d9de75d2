//! Results from the caller's own allocator. They are then like any other array of that library: quick to free, safe
//! beside a graph capture, and able to go to another process.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyTuple};
use tilewright::DType;

use super::{Tensor, library_of};
use crate::axes::{Axis, volume};
use crate::call::Object;
use crate::dtype::Number;
use crate::failure::Result;
use crate::torch;

/// A new array of the library of `like`, with its address, unless that library has no way to make one that we may write.
pub fn allocate<'py>(like: &Tensor<'py>, dtype: DType, axes: &[Axis]) -> Result<Option<(Object<'py>, usize)>> {
    let (py, object, name) = (like.object.py(), &like.object, Number::of(dtype).to_string());
    let lens: Vec<_> = axes.iter().map(|axis| axis.len).collect();
    let (shape, strides) =
        (PyTuple::new(py, &lens)?, |unit: usize| PyTuple::new(py, axes.iter().map(|axis| axis.stride * unit as isize)));
    if torch::is_tensor(object)? {
        let other_type = || [("dtype", py.import("torch")?.getattr(&name)?)].into_py_dict(py);
        let options = (like.array.dtype() != dtype).then(other_type).transpose()?;
        let new = object.call_method(intern!(py, "new_empty_strided"), (shape, strides(1)?), options.as_ref())?;
        let address = new.call_method0(intern!(py, "data_ptr"))?.extract()?;
        return Ok(Some((new, address)));
    }
    if library_of(object)? != "cupy" {
        return Ok(None);
    }
    let (cupy, device) = (py.import("cupy")?, object.getattr("device")?);
    device.call_method0("__enter__")?;
    let memory =
        cupy.getattr("cuda").and_then(|cuda| cuda.call_method1("alloc", (volume(&lens).saturating_mul(dtype.size()),)));
    device.call_method1("__exit__", (py.None(), py.None(), py.None()))?;
    let memory = memory?;
    Ok(Some((
        cupy.call_method1("ndarray", (shape, name, &memory, strides(dtype.size())?))?,
        memory.getattr("ptr")?.extract()?,
    )))
}
