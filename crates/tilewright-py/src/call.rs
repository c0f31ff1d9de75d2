//! What every function does around its arithmetic: borrows the operands, finds their device and stream, lets go of the
//! GIL, and hands the results back.

use std::ffi::c_void;

use numpy::PyUntypedArray;
use pyo3::exceptions::PyTypeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use tilewright::{DType, Device, Precision};

use crate::array::Array;
use crate::cuda::{self, Tensor};
use crate::dtype::Number;
use crate::failure::{Result, bad_value};
use crate::host::{self, NumPyArray};

pub type Object<'py> = Bound<'py, PyAny>;

/// Keeps every operand alive. An [`Array`] from it must not outlive it.
pub struct Call<'py> {
    pub py: Python<'py>,
    tensors: Vec<Tensor<'py>>,
    arrays: Vec<NumPyArray<'py>>,
    device: Device,
}

/// One of a call's operands, as it was given.
#[derive(Clone, Copy)]
pub struct Operand {
    pub number: Number,
    source: Source,
}

/// An index into the call's arrays or tensors.
#[derive(Clone, Copy)]
enum Source {
    Host(usize),
    Cuda(usize),
}

/// An operand that is overwritten.
pub struct Output<'py> {
    pub array: Array,
    /// The caller's array and the copy that stands in for it, if the library cannot write to it as it is.
    stand_in: Option<[NumPyArray<'py>; 2]>,
}

/// `ordinal` is the GPU that the operands are on.
pub fn open_device(name: Option<&Object>, ordinal: Option<usize>) -> Result<Device> {
    let name = name.map(|name| name.str()).transpose()?;
    let name = name.as_ref().map_or(Ok("auto".into()), |name| name.to_cow())?;
    match ordinal {
        None => Ok(name.parse()?),
        Some(ordinal) if name == "auto" || name == "cuda" || name == format!("cuda:{ordinal}") => {
            Ok(Device::cuda(ordinal)?)
        }
        Some(ordinal) => {
            bad_value(format!("an operand is on cuda:{ordinal}, but the device is `{name}`; move it there"))
        }
    }
}

impl<'py> Call<'py> {
    pub fn new(py: Python<'py>) -> Self {
        Self { py, tensors: Vec::new(), arrays: Vec::new(), device: Device::auto() }
    }

    pub fn operand(&mut self, object: &Object<'py>) -> Result<Operand> {
        let tensor = if object.is_instance_of::<PyUntypedArray>() { None } else { Tensor::import(object)? };
        let Some(tensor) = tensor else {
            let (array, source) = (host::as_numpy(object)?, Source::Host(self.arrays.len()));
            let number = host::number_of(&array)?;
            self.arrays.push(array);
            return Ok(Operand { number, source });
        };
        if let Some(other) = self.tensors.first().filter(|other| other.ordinal != tensor.ordinal) {
            return bad_value(format!("the operands are on both cuda:{} and cuda:{}", other.ordinal, tensor.ordinal));
        }
        let (number, source) = (Number::of(tensor.array.dtype()), Source::Cuda(self.tensors.len()));
        self.tensors.push(tensor);
        Ok(Operand { number, source })
    }

    /// As [`Self::operand`], for one that is to be overwritten. It must come last.
    pub fn target(&mut self, object: &Object<'py>) -> Result<Operand> {
        let refuse = |why: String| Err(PyTypeError::new_err(format!("the output must be {why}")).into());
        if !object.hasattr(intern!(self.py, "__dlpack__"))? {
            return refuse(format!("an array, not {}", object.get_type().name()?));
        }
        let operand = self.operand(object)?;
        let is_writable = match operand.source {
            Source::Cuda(index) => self.tensors[index].is_writable()?,
            Source::Host(_) if self.is_on_gpu() => return bad_value("the output must be on the operands' GPU".into()),
            Source::Host(index) => {
                // Unlike `asarray`, this never makes a copy that the result would be lost in.
                if !object.is_instance_of::<PyUntypedArray>() {
                    self.arrays[index] = host::call_numpy("from_dlpack", object)?;
                }
                host::is_writable(&self.arrays[index])
            }
        };
        match operand.number {
            Number::Float(4 | 8) if is_writable => Ok(operand),
            Number::Float(4 | 8) => bad_value("the output is read-only".into()),
            other => refuse(format!("float32 or float64, not {other}")),
        }
    }

    /// Comes after all operands.
    pub fn choose_device(&mut self, name: Option<&Object>, precision: &str) -> Result<()> {
        let device = open_device(name, self.tensors.first().map(|tensor| tensor.ordinal))?;
        self.device = device.with_precision(precision.parse::<Precision>()?);
        Ok(())
    }

    pub fn is_on_gpu(&self) -> bool {
        !self.tensors.is_empty()
    }

    /// A host array comes as `dtype`. One on a GPU comes as it is, since converting it is part of the call's work.
    pub fn read(&mut self, operand: Operand, dtype: DType) -> Result<Array> {
        match operand.source {
            Source::Cuda(index) => Ok(self.tensors[index].array.clone()),
            Source::Host(index) => {
                self.arrays.push(host::readable(&self.arrays[index], dtype)?);
                // SAFETY: the call keeps the array.
                Ok(unsafe { host::borrow(&self.arrays[self.arrays.len() - 1], dtype) })
            }
        }
    }

    /// The same for a [target](Self::target).
    pub fn write(&mut self, operand: Operand, dtype: DType) -> Result<Output<'py>> {
        let array = self.read(operand, dtype)?;
        if array.may_overlap_itself() {
            return bad_value("some entries of the output share an address".into());
        }
        let stand_in = match (operand.source, self.arrays.last()) {
            (Source::Host(index), Some(copy)) if !copy.is(&self.arrays[index]) => Some([&self.arrays[index], copy]),
            _ => None,
        };
        Ok(Output { array, stand_in: stand_in.map(|arrays| arrays.map(Bound::clone)) })
    }

    /// A new tensor from PyTorch's own allocator, which is far quicker to free than memory that we lend it.
    pub fn allocate_if_torch(&mut self, shape: &[usize], dtype: DType) -> Result<Option<(Object<'py>, Array)>> {
        let Some(like) = self.tensors.first().filter(|like| like.array.dtype() == dtype) else { return Ok(None) };
        let Some(new_empty) = like.object.getattr_opt(intern!(self.py, "new_empty"))? else { return Ok(None) };
        let object = new_empty.call1((PyTuple::new(self.py, shape)?,))?;
        let operand = self.operand(&object)?;
        Ok(Some((object, self.read(operand, dtype)?)))
    }

    /// Does the work without the GIL, in the order of the operands' stream. If there is not just one that is known,
    /// this waits for the GPU, so that the operands may be freed or overwritten either way.
    pub fn run<R: Send>(&self, work: impl FnOnce(&Device) -> Result<R> + Send) -> Result<R> {
        let (device, mut streams) = (&self.device, self.tensors.iter().map(|tensor| tensor.stream).collect::<Vec<_>>());
        streams.dedup();
        self.py.detach(move || match streams[..] {
            [] => work(device),
            // SAFETY: this is a library's current stream on the device.
            [Some(stream)] => unsafe { device.in_stream(stream as *mut c_void, || work(device)) }?,
            _ => {
                for stream in streams.into_iter().flatten() {
                    // SAFETY: as above.
                    unsafe { device.in_stream(stream as *mut c_void, || ()) }?;
                }
                let (result, waited) = (work(device), device.synchronize());
                result.and_then(|result| Ok(waited.map(|()| result)?))
            }
        })
    }

    /// An array of the same library as the operands.
    pub fn export(&self, result: Array) -> Result<Object<'py>> {
        match self.tensors.first() {
            Some(like) => cuda::export(result, &self.device, like),
            None => host::export(self.py, result),
        }
    }

    /// The NumPy type of a host operand, in this machine's byte order.
    pub fn host_dtype(&self, operand: Operand) -> Result<Option<Object<'py>>> {
        let Source::Host(index) = operand.source else { return Ok(None) };
        Ok(Some(self.arrays[index].getattr("dtype")?.getattr("type")?))
    }
}

impl Output<'_> {
    pub fn finish(self) -> Result<()> {
        Ok(self.stand_in.map_or(Ok(()), |[original, copy]| original.set_item(original.py().Ellipsis(), copy))?)
    }
}

/// Runs `$body` by [`Call::run`], with `$place` as the [`Workplace`](crate::home::Workplace) and `T` as `$dtype`.
macro_rules! compute {
    ($call:expr, $dtype:expr, T: $bound:tt, |$place:ident| $body:expr) => {{
        use $crate::home::{Workplace, with_type};
        let is_on_gpu = $call.is_on_gpu();
        $call.run(|device| {
            with_type!($dtype, T: $bound, if is_on_gpu {
                let $place = &Workplace::<tilewright::Resident>::new(device);
                $body
            } else {
                let $place = &Workplace::<tilewright::Host>::new(device);
                $body
            })
        })
    }};
}
pub(crate) use compute;
