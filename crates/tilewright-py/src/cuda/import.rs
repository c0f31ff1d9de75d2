//! Borrows a CUDA array, and finds out which stream its library is working in.

use std::cell::Cell;
use std::ffi::c_void;

use dlpark::DlpackFlags;
use dlpark::ffi::{DLDataType, DLDataTypeCode, DLDevice, DLDeviceType};
use dlpark::python::consumer::stream;
use dlpark::python::{DlpackStream, ImportRequest, ImportedDlpack, StreamArg};
use pyo3::exceptions::{PyBufferError, PyTypeError};
use pyo3::intern;
use pyo3::prelude::*;
use tilewright::{DType, Device};

use super::library_of;
use crate::array::Array;
use crate::axes::Axis;
use crate::failure::{Failure, Result};

pub struct Tensor<'py> {
    pub object: Bound<'py, PyAny>,
    /// Valid while this lives.
    pub array: Array,
    pub ordinal: usize,
    /// The library's current stream. If that cannot be known, our own has been made to wait for the array.
    pub stream: Option<usize>,
    loan: ImportedDlpack,
}

/// Notes the current stream of an array's library.
struct Negotiation<'a, 'py> {
    object: &'a Bound<'py, PyAny>,
    current: Cell<Option<usize>>,
}

// SAFETY: the stream that is named is live, and `Call::run` works in it or, if it is our own, in that.
unsafe impl DlpackStream for Negotiation<'_, '_> {
    fn as_python_arg(&self, py: Python<'_>, device: DLDevice) -> PyResult<StreamArg> {
        let (id, current) = (device.device_id, |module, function| py.import(module)?.getattr(function));
        self.current.set(match &*library_of(self.object)? {
            "cupy" => Some(current("cupy.cuda", "get_current_stream")?.call1((id,))?.getattr("ptr")?.extract()?),
            _ => None,
        });
        let own = || Ok::<_, Failure>(Device::cuda(id as usize)?.cuda_stream().unwrap_or_default());
        Ok(stream::cuda(self.current.get().map(|handle| handle as *mut c_void).map_or_else(own, Ok)?))
    }

    /// PyTorch tells its stream from version 2.10 on.
    unsafe fn wait_for_producer(&self, _: DLDevice, producer: *mut c_void) -> PyResult<bool> {
        self.current.set(Some(producer as usize));
        Ok(true)
    }
}

impl<'py> Tensor<'py> {
    /// `None` for anything that is not on a GPU.
    pub fn import(object: &Bound<'py, PyAny>) -> Result<Option<Self>> {
        let py = object.py();
        if !object.hasattr(intern!(py, "__dlpack_device__"))? {
            return Ok(None);
        }
        // DLPack cannot say that a tensor is lazily conjugated. Conjugating it again gives a view of what is stored.
        let is_conjugated =
            object.getattr_opt(intern!(py, "is_conj"))?.map_or(Ok(false), |it| it.call0()?.is_truthy())?;
        let object = &if is_conjugated { object.call_method0("conj")? } else { object.clone() };
        let request = ImportRequest::new(object.as_borrowed())?;
        let device = request.device()?;
        if ![DLDeviceType::CUDA, DLDeviceType::CUDAMANAGED].contains(&device.device_type) {
            return Ok(None);
        }
        let negotiation = Negotiation { object, current: Cell::new(None) };
        let loan = request.import(Some(&negotiation), None)?;

        let invalid = |cause: dlpark::tensor::Error| PyBufferError::new_err(cause.to_string());
        let tensor = loan.validate().map_err(invalid)?;
        let dtype = dtype_of(tensor.dtype())?;
        // CuPy divides a negative stride in bytes as if it were unsigned. Multiplying it back restores the sign.
        let size = dtype.size() as i64;
        let axis = |(&len, &stride): (&i64, &i64)| Axis {
            len: len as usize,
            stride: (stride.wrapping_mul(size) / size) as isize,
        };
        let axes = tensor.shape().iter().zip(&*tensor.strides_or_compact().map_err(invalid)?).map(axis).collect();
        let address = tensor.data_ptr() as usize + tensor.byte_offset() as usize;
        // SAFETY: the loan keeps the memory.
        let mut array = unsafe { Array::borrowed(address, dtype, axes, true) };
        array.is_conjugated = is_conjugated;
        let (ordinal, stream) = (device.device_id as usize, negotiation.current.get());
        Ok(Some(Self { object: object.clone(), array, ordinal, stream, loan }))
    }

    /// JAX's arrays are immutable, but do not say so.
    pub fn is_writable(&self) -> Result<bool> {
        let is_jax = self.stream.is_none() && library_of(&self.object)?.starts_with("jax");
        Ok(!is_jax && !self.array.is_conjugated && !self.loan.flags().contains(DlpackFlags::READ_ONLY))
    }
}

fn dtype_of(DLDataType { code, bits, lanes }: DLDataType) -> Result<DType> {
    let name = match (code, bits, lanes) {
        (DLDataTypeCode::FLOAT, 32, 1) => return Ok(DType::F32),
        (DLDataTypeCode::FLOAT, 64, 1) => return Ok(DType::F64),
        (DLDataTypeCode::INT, 32, 1) => return Ok(DType::I32),
        (DLDataTypeCode::INT, 64, 1) => return Ok(DType::I64),
        (DLDataTypeCode::COMPLEX, 64, 1) => return Ok(DType::Complex64),
        (DLDataTypeCode::COMPLEX, 128, 1) => return Ok(DType::Complex128),
        (DLDataTypeCode::BOOL, ..) => "bool".into(),
        (DLDataTypeCode::INT, ..) => format!("int{bits}"),
        (DLDataTypeCode::UINT, ..) => format!("uint{bits}"),
        (DLDataTypeCode::BFLOAT, ..) => format!("bfloat{bits}"),
        (DLDataTypeCode::COMPLEX, ..) => format!("complex{bits}"),
        _ => format!("float{bits}"),
    };
    let message = format!(
        "the type {name} is not supported on a GPU; use float32, float64, complex64, complex128, int32 or int64"
    );
    Err(PyTypeError::new_err(message).into())
}
