//! What PyTorch must be asked or told, since DLPack does not carry it. This holds for its CPU tensors too.

use pyo3::exceptions::PyBufferError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use crate::call::Object;
use crate::failure::Result;

pub fn is_tensor(object: &Object) -> PyResult<bool> {
    object.hasattr(intern!(object.py(), "new_empty_strided"))
}

/// Refuses a tensor that is more than its values.
pub fn check_nothing_is_lost(tensor: &Object) -> Result<()> {
    static UNPACK_DUAL: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let (py, refuse) = (tensor.py(), |why: &'static str| Err(PyBufferError::new_err(why).into()));
    if tensor.getattr(intern!(py, "requires_grad"))?.is_truthy()? {
        return refuse("tilewright has no gradients; pass `tensor.detach()` if none is wanted");
    }
    if tensor.call_method0(intern!(py, "is_neg"))?.is_truthy()? {
        return refuse("the tensor is negated lazily; pass `tensor.resolve_neg()`");
    }
    if !UNPACK_DUAL.import(py, "torch.autograd.forward_ad", "unpack_dual")?.call1((tensor,))?.get_item(1)?.is_none() {
        return refuse("tilewright cannot carry a tangent; pass `tensor.detach()` if none is wanted");
    }
    Ok(())
}

/// Tells autograd of a write, so that a backward pass which saved the old values fails.
pub fn note_write(tensor: &Object) -> Result<()> {
    static INCREMENT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    if !tensor.call_method0(intern!(tensor.py(), "is_inference"))?.is_truthy()? {
        INCREMENT.import(tensor.py(), "torch.autograd.graph", "increment_version")?.call1((tensor,))?;
    }
    Ok(())
}
