//! Other libraries' CUDA arrays, by DLPack.

mod allocate;
mod export;
mod import;

pub use allocate::allocate;
pub use export::{export, free_released};
pub use import::Tensor;

use pyo3::prelude::*;

/// The top package of the library that an array's class belongs to.
fn library_of(object: &Bound<PyAny>) -> PyResult<String> {
    Ok(object.get_type().module()?.to_cow()?.split('.').next().unwrap_or_default().into())
}
