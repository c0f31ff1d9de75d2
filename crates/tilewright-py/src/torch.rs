//! PyTorch's allocator, and what its switch asks of the planner.

use std::rc::Rc;

use pyo3::intern;
use pyo3::prelude::*;
use tilewright::Device;
use tilewright::internal::{Allocation, Allocator};

use crate::call::Object;
use crate::failure::Result;

pub fn is_tensor(object: &Object) -> PyResult<bool> {
    object.hasattr(intern!(object.py(), "new_empty_strided"))
}

/// Memory from PyTorch's cache, by its address.
struct Cached(usize);

impl Drop for Cached {
    fn drop(&mut self) {
        Python::attach(|py| {
            let freed =
                py.import("torch.cuda").and_then(|cuda| cuda.call_method1("caching_allocator_delete", (self.0,)));
            freed.map_or_else(|error| error.write_unraisable(py, None), drop);
        });
    }
}

/// Memory in PyTorch's cache stays free for its tensors between our calls.
pub fn allocator(ordinal: usize) -> Rc<Allocator> {
    Rc::new(move |bytes, stream| {
        let allocate = |py: Python| {
            py.import("torch.cuda")?.call_method1("caching_allocator_alloc", (bytes, ordinal, stream))?.extract()
        };
        let address: PyResult<usize> = Python::attach(allocate);
        address.ok().map(|address| Allocation { address, owner: Box::new(Cached(address)) })
    })
}

/// How many times faster than plain multiply-adds so many float32 products are expected to be on this GPU.
#[pyfunction]
pub fn product_gain(ordinal: usize, count: usize, m: usize, k: usize, n: usize) -> Result<f64> {
    Ok(tilewright::internal::product_gain::<f32>(&Device::cuda(ordinal)?, (m, k, n), count)?)
}
