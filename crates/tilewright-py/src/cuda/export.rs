//! Lends a result in our own memory to a library whose allocator we cannot use, such as JAX.

use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::sync::{Arc, Mutex, PoisonError};

use dlpark::ffi::{DLDataType, DLDataTypeCode, DLDevice};
use dlpark::metadata::Dynamic;
use dlpark::python::consumer::exchange::ExchangeApi;
use dlpark::python::{CudaStreamRequest, ExportRequest};
use dlpark::{DlpackFlags, Managed, ManagedTensorBase};
use pyo3::exceptions::{PyBufferError, PyTypeError};
use pyo3::prelude::*;
use tilewright::Device;

use super::Tensor;
use crate::array::Array;
use crate::dtype::Number;
use crate::failure::Result;

/// Results that their libraries have let go of. Work on them may still be queued, on streams that we do not know, and
/// waiting for all streams would end any graph capture that is under way.
static RELEASED: Mutex<Vec<(Array, Device)>> = Mutex::new(Vec::new());

/// Frees those results. It is for calls that wait for the GPU anyway, and so cannot be part of a capture.
pub fn free_released() -> tilewright::Result<()> {
    let released = std::mem::take(&mut *RELEASED.lock().unwrap_or_else(PoisonError::into_inner));
    released.into_iter().try_for_each(|(array, device)| {
        let array = ManuallyDrop::new(array);
        device.follow_all_streams().map(|()| drop(ManuallyDrop::into_inner(array)))
    })
}

struct Shared {
    array: Array,
    device: Device,
    ordinal: i32,
}

impl Drop for Shared {
    fn drop(&mut self) {
        RELEASED.lock().unwrap_or_else(PoisonError::into_inner).push((self.array.clone(), self.device.clone()));
    }
}

/// A result on a GPU, for any library's `from_dlpack`.
#[pyclass(frozen, module = "tilewright._native")]
struct CudaArray(Arc<Shared>);

impl CudaArray {
    fn lend<M: ManagedTensorBase>(&self) -> PyResult<Managed<M>> {
        let array = &self.0.array;
        let strides: Vec<_> = array.axes().iter().map(|axis| axis.stride).collect();
        let code = match Number::of(array.dtype()) {
            Number::Float(_) => DLDataTypeCode::FLOAT,
            Number::Complex(_) => DLDataTypeCode::COMPLEX,
            Number::Bool | Number::Signed(_) | Number::Unsigned(_) => DLDataTypeCode::INT,
        };
        let layout = Dynamic::new(array.shape(), strides).prepare_as::<M>();
        let mut tensor = layout.map_err(|cause| PyBufferError::new_err(cause.to_string()))?.initialize(self.0.clone());
        tensor
            .set_data(array.address() as *mut c_void)
            .set_dtype(DLDataType { code, bits: 8 * array.dtype().size() as u8, lanes: 1 })
            .set_device(DLDevice::cuda(self.0.ordinal));
        // SAFETY: the tensor describes the array, and shares in owning it.
        Ok(unsafe { tensor.finish() })
    }
}

#[pymethods]
impl CudaArray {
    fn __dlpack_device__(&self) -> (u32, i32) {
        (DLDevice::cuda(0).device_type.0, self.0.ordinal)
    }

    #[pyo3(signature = (*, stream=None, max_version=None, dl_device=None, copy=None))]
    fn __dlpack__(
        &self,
        py: Python,
        stream: Option<&Bound<PyAny>>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(u32, i32)>,
        copy: Option<bool>,
    ) -> Result<Py<PyAny>> {
        let request = ExportRequest::parse(stream, max_version, dl_device, copy)?;
        let waiting = match request.cuda_stream()? {
            CudaStreamRequest::NoSync => None,
            CudaStreamRequest::Omitted | CudaStreamRequest::LegacyDefault => Some(1),
            CudaStreamRequest::PerThreadDefault => Some(2),
            CudaStreamRequest::Pointer(handle) => Some(handle),
        };
        // SAFETY: the protocol has the consumer name a live stream of this device.
        waiting.map(|handle| unsafe { self.0.device.in_stream(handle as *mut c_void, || ()) }).transpose()?;
        let device = DLDevice::cuda(self.0.ordinal);
        Ok(request.export_zero_copy(py, device, DlpackFlags::empty(), || self.lend(), || self.lend())?)
    }
}

/// An array of the same library as `like`, whose stream already waits for it. If that library is not known, it is a
/// bare DLPack producer.
pub fn export<'py>(result: Array, device: &Device, like: &Tensor<'py>) -> Result<Bound<'py, PyAny>> {
    let (py, dtype, like, ordinal) = (like.object.py(), result.dtype(), &like.object, like.ordinal as i32);
    let result = CudaArray(Arc::new(Shared { array: result, device: device.clone(), ordinal }));
    if let Some(api) = ExchangeApi::from_object(like.as_borrowed())? {
        return Ok(api.managed_tensor_to_py_object_no_sync(result.lend()?, py)?);
    }
    if !like.hasattr("__array_namespace__")? {
        return Ok(Bound::new(py, result)?.into_any());
    }
    let array = like.call_method0("__array_namespace__")?.call_method1("from_dlpack", (result,))?;
    let size = array.getattr("dtype")?.getattr_opt("itemsize")?.map(|size| size.extract::<usize>()).transpose()?;
    if size.is_some_and(|size| size != dtype.size()) {
        let name = Number::of(dtype);
        return Err(
            PyTypeError::new_err(format!("the result is {name}, which JAX holds only with jax_enable_x64")).into()
        );
    }
    Ok(array)
}
