//! NumPy arrays, in and out.

use numpy::npyffi::{self, NPY_ARRAY_WRITEABLE, NpyTypes, PY_ARRAY_API};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::{PyOverflowError, PyTypeError};
use pyo3::prelude::*;
use tilewright::DType;

use crate::array::Array;
use crate::axes::Axis;
use crate::dtype::{Number, unsupported};
use crate::failure::Result;
use crate::operands;
use crate::workplace::with_type;

pub type NumPyArray<'py> = Bound<'py, PyUntypedArray>;

/// Keeps a result's memory for the NumPy array that shows it.
#[pyclass(frozen, module = "tilewright._native")]
struct Storage {
    _result: Array,
}

/// Looks up all that NumPy's bindings would on first use.
pub fn prepare(py: Python) {
    descriptor(py, DType::F64).itemsize();
    py.get_type::<Storage>();
}

fn descriptor(py: Python<'_>, dtype: DType) -> Bound<'_, PyArrayDescr> {
    with_type!(dtype, T: Element, numpy::dtype::<T>(py))
}

fn call_numpy<'py>(name: &str, argument: &Bound<'py, PyAny>) -> Result<NumPyArray<'py>> {
    Ok(argument.py().import("numpy")?.call_method1(name, (argument,))?.cast_into().map_err(PyErr::from)?)
}

/// Anything that NumPy can make an array of.
pub fn as_numpy<'py>(object: &Bound<'py, PyAny>) -> Result<NumPyArray<'py>> {
    if let Ok(array) = object.cast_exact::<PyUntypedArray>() {
        return Ok(array.clone());
    }
    if operands::has_mask(object)? {
        return Err(PyTypeError::new_err("the mask of a masked array would be lost; pass `array.filled(value)`").into());
    }
    let has_only_dlpack = !object.hasattr("__array__")? && object.hasattr("__dlpack__")?;
    call_numpy(if has_only_dlpack { "from_dlpack" } else { "asarray" }, object)
}

pub fn number_of(array: &NumPyArray) -> Result<Number> {
    let descriptor = array.dtype();
    match (descriptor.kind(), descriptor.itemsize()) {
        (b'b', _) => Ok(Number::Bool),
        (b'i', size) => Ok(Number::Signed(size)),
        (b'u', size) => Ok(Number::Unsigned(size)),
        (b'f', size) => Ok(Number::Float(size)),
        (b'c', size) => Ok(Number::Complex(size)),
        _ => Err(unsupported(&descriptor, "pass numbers")),
    }
}

/// A view that can be written through, if the object has one. Unlike `asarray` alone, this never gives a copy that a
/// result would be lost in.
pub fn output_view<'py>(object: &Bound<'py, PyAny>) -> Result<NumPyArray<'py>> {
    let view = call_numpy("from_dlpack", object)?;
    // Before NumPy 2.2.5 that view is always read-only.
    let other = (!is_writable(&view)).then(|| call_numpy("asarray", object).ok()).flatten();
    // SAFETY: these are live arrays.
    let address = |array: &NumPyArray| unsafe { (*array.as_array_ptr()).fields.data };
    Ok(other.filter(|other| address(other) == address(&view)).unwrap_or(view))
}

pub fn is_writable(array: &NumPyArray) -> bool {
    // SAFETY: this is a live array.
    unsafe { (*array.as_array_ptr()).fields.flags & NPY_ARRAY_WRITEABLE != 0 }
}

/// The same array if the library can read it as `dtype`, and otherwise a copy that it can.
pub fn readable<'py>(array: &NumPyArray<'py>, dtype: DType) -> Result<NumPyArray<'py>> {
    let wanted = descriptor(array.py(), dtype);
    let is_whole = |(&len, &stride): (&usize, &isize)| len <= 1 || stride % dtype.size() as isize == 0;
    if array.dtype().is_equiv_to(&wanted)
        && array.is_aligned()
        && array.shape().iter().zip(array.strides()).all(is_whole)
    {
        return Ok(array.clone());
    }
    let could_wrap = dtype == DType::I64 && number_of(array)? == Number::Unsigned(8) && !array.is_empty();
    if could_wrap && array.call_method0("max")?.extract::<i64>().is_err() {
        return Err(PyOverflowError::new_err("the uint64 array has values that do not fit int64").into());
    }
    if !dtype.is_complex() && number_of(array)?.is_complex() {
        return Err(unsupported(array.dtype(), "this call would drop the imaginary parts"));
    }
    Ok(array.call_method1("astype", (wanted,))?.cast_into().map_err(PyErr::from)?)
}

/// # Safety
/// The array must be [`readable`] as `dtype`, and outlive the result.
pub unsafe fn borrow(array: &NumPyArray, dtype: DType) -> Array {
    let axis = |(&len, &stride): (&usize, &isize)| Axis { len, stride: stride / dtype.size() as isize };
    let axes = array.shape().iter().zip(array.strides()).map(axis).collect();
    // SAFETY: the caller's contract.
    unsafe { Array::borrowed((*array.as_array_ptr()).fields.data.expose_provenance(), dtype, axes, false) }
}

/// Hands a result to NumPy, with no copy. One with no axes becomes a scalar, as NumPy's own do.
pub fn export(py: Python<'_>, result: Array) -> Result<Bound<'_, PyAny>> {
    let (dtype, data) = (result.dtype(), std::ptr::with_exposed_provenance_mut(result.address()));
    let (mut shape, mut strides): (Vec<_>, Vec<_>) =
        result.axes().iter().map(|axis| (axis.len as isize, axis.stride.saturating_mul(dtype.size() as isize))).unzip();
    let storage = Bound::new(py, Storage { _result: result })?;
    // SAFETY: the shape and strides describe the storage, which the array then owns.
    let array = unsafe {
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            npyffi::get_type_object(py, NpyTypes::PyArray_Type),
            descriptor(py, dtype).into_dtype_ptr(),
            shape.len() as _,
            shape.as_mut_ptr(),
            strides.as_mut_ptr(),
            data,
            NPY_ARRAY_WRITEABLE,
            std::ptr::null_mut(),
        );
        let array = Bound::from_owned_ptr_or_err(py, array)?;
        if PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_ptr().cast(), storage.into_ptr()) != 0 {
            return Err(PyErr::fetch(py).into());
        }
        array
    };
    Ok(if shape.is_empty() { array.get_item(())? } else { array })
}
