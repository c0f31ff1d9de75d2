//! What every function does around its arithmetic: borrows the operands, finds their device and stream, lets go of the
//! GIL, and hands the results back.

use std::ffi::c_void;

use numpy::PyUntypedArray;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use tilewright::{DType, Device, Element, Host, Precision, Resident, internal};

use crate::array::Array;
use crate::axes::{self, Axis};
use crate::cuda::{self, Tensor};
use crate::dtype::Number;
use crate::failure::{Result, bad_value};
use crate::host::{self, NumPyArray};
use crate::torch;
use crate::workplace::{Residence, Workplace, with_type};

pub type Object<'py> = Bound<'py, PyAny>;

/// Keeps every operand alive. An [`Array`] from it must not outlive it.
pub struct Call<'py> {
    pub py: Python<'py>,
    tensors: Vec<Tensor<'py>>,
    arrays: Vec<NumPyArray<'py>>,
    device: Device,
    /// Whether workspace may come from the operands' library.
    borrows_memory: bool,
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

/// A result, and the object that owns it if the operands' library has made it.
pub struct Made<'py> {
    pub array: Array,
    object: Option<Object<'py>>,
}

impl From<Array> for Made<'_> {
    fn from(array: Array) -> Self {
        Self { array, object: None }
    }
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
        Self { py, tensors: Vec::new(), arrays: Vec::new(), device: Device::auto(), borrows_memory: true }
    }

    /// For work whose memory outlives the call, or may be on another GPU.
    pub fn with_own_memory(self) -> Self {
        Self { borrows_memory: false, ..self }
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
        if !object.hasattr("__dlpack__")? {
            return refuse(format!("an array, not {}", object.get_type().name()?));
        }
        let operand = self.operand(object)?;
        let is_writable = match operand.source {
            Source::Cuda(index) => self.tensors[index].is_writable()?,
            Source::Host(_) if self.is_on_gpu() => return bad_value("the output must be on the operands' GPU".into()),
            Source::Host(index) => {
                if !object.is_instance_of::<PyUntypedArray>() {
                    self.arrays[index] = host::output_view(object)?;
                }
                host::is_writable(&self.arrays[index])
            }
        };
        match operand.number {
            Number::Float(4 | 8) | Number::Complex(8 | 16) if is_writable => Ok(operand),
            Number::Float(4 | 8) | Number::Complex(8 | 16) => bad_value("the output is read-only".into()),
            other => refuse(format!("float32, float64, complex64 or complex128, not {other}")),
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
        let mut array = match operand.source {
            Source::Cuda(index) => self.tensors[index].array.clone(),
            Source::Host(index) => {
                self.arrays.push(host::readable(&self.arrays[index], dtype)?);
                // SAFETY: the call keeps the array.
                unsafe { host::borrow(&self.arrays[self.arrays.len() - 1], dtype) }
            }
        };
        array.was_long_integer = matches!(operand.number, Number::Signed(8) | Number::Unsigned(8));
        Ok(array)
    }

    /// The same for a [target](Self::target).
    pub fn write(&mut self, operand: Operand, dtype: DType) -> Result<Output<'py>> {
        if dtype.is_complex() && !operand.number.is_complex() {
            return Err(
                PyTypeError::new_err(format!("the result is complex, but the output is {}", operand.number)).into()
            );
        }
        // A real result goes to a complex output through a copy.
        let is_widened = operand.number.is_complex() && !dtype.is_complex();
        let array =
            self.read(operand, if is_widened { crate::dtype::for_products(&[operand.number])? } else { dtype })?;
        if array.may_overlap_itself() {
            return bad_value("some entries of the output share an address".into());
        }
        let stand_in = match (operand.source, self.arrays.last()) {
            (Source::Host(index), Some(copy)) if !copy.is(&self.arrays[index]) => Some([&self.arrays[index], copy]),
            _ => None,
        };
        Ok(Output { array, stand_in: stand_in.map(|arrays| arrays.map(Bound::clone)) })
    }

    /// A result whose entries are yet to be written. On a GPU it comes from the operands' library if that can be done.
    pub fn allocate(&self, dtype: DType, axes: Vec<Axis>) -> Result<Made<'py>> {
        if let Some((object, address)) =
            self.tensors.first().map(|like| cuda::allocate(like, dtype, &axes)).transpose()?.flatten()
        {
            // SAFETY: the object is kept with the array.
            return Ok(Made { array: unsafe { Array::borrowed(address, dtype, axes, true) }, object: Some(object) });
        }
        let len = axes.iter().fold(1, |len: usize, axis| len.saturating_mul(axis.len));
        let array = with_type!(dtype, T: Element, match self.is_on_gpu() {
            true => Array::over(internal::allocate::<T, Resident>(&self.device, len)?, axes),
            false => Array::over(internal::allocate::<T, Host>(&self.device, len)?, axes),
        });
        Ok(array.into())
    }

    /// Does the work without the GIL, in the order of the operands' stream. If there is not just one that is known,
    /// this waits for the GPU, so that the operands may be freed or overwritten either way.
    pub fn run<R: Send>(&self, work: impl FnOnce(&Device) -> Result<R> + Send) -> Result<R> {
        let (device, mut streams) = (&self.device, self.tensors.iter().map(|tensor| tensor.stream).collect::<Vec<_>>());
        streams.dedup();
        let first = self.tensors.first().filter(|_| self.borrows_memory);
        let torch_gpu =
            first.filter(|first| torch::is_tensor(&first.object).unwrap_or(false)).map(|first| first.ordinal);
        self.py.detach(move || match streams[..] {
            [] => work(device),
            // SAFETY: this is a library's current stream on the device. PyTorch allocates its results before the work,
            // so nothing that the work allocates outlives it.
            [Some(stream)] => unsafe {
                device.in_stream(stream as *mut c_void, || match torch_gpu {
                    Some(ordinal) => internal::with_allocator(torch::allocator(ordinal), || work(device)),
                    None => work(device),
                })
            }?,
            _ => {
                for stream in streams.into_iter().flatten() {
                    // SAFETY: as above.
                    unsafe { device.in_stream(stream as *mut c_void, || ()) }?;
                }
                cuda::free_released()?;
                let (result, waited) = (work(device), device.synchronize());
                result.and_then(|result| Ok(waited.map(|()| result)?))
            }
        })
    }

    /// An array of the same library as the operands.
    pub fn export(&self, Made { array, object }: Made<'py>) -> Result<Object<'py>> {
        match (object, self.tensors.first()) {
            (Some(object), _) => Ok(object),
            (None, Some(like)) => cuda::export(array, &self.device, like),
            (None, None) => host::export(self.py, array),
        }
    }

    /// The same for values that the host has computed.
    pub fn export_values<S: Element>(&self, values: Vec<S>, dtype: DType, shape: &[usize]) -> Result<Object<'py>> {
        let made = self.allocate(dtype, axes::dense(shape))?;
        let (target, is_on_gpu) = (&made.array, self.is_on_gpu());
        fn write<S: Element, P: Residence>(place: Workplace<P>, values: Vec<S>, target: &Array) -> Result<()> {
            // SAFETY: the target is new.
            unsafe { place.assign(&place.receive(values, &target.shape())?, target) }
        }
        self.run(|device| match is_on_gpu {
            true => write::<S, Resident>(Workplace::new(device), values, target),
            false => write::<S, Host>(Workplace::new(device), values, target),
        })?;
        self.export(made)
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

/// Runs `$body` by [`Call::run`], with `$place` as the [`Workplace`](crate::workplace::Workplace) and `T` as `$dtype`.
macro_rules! compute {
    ($call:expr, $dtype:expr, T: $bound:tt, |$place:ident| $body:expr) => {{
        use $crate::workplace::{Workplace, with_type};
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
