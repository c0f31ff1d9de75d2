//! Lends arrays to the library as matrices, and rearranges those that no matrix can describe.

use std::marker::PhantomData;
use std::ops::Range;

use tilewright::internal::{check_integer_product, check_integers};
use tilewright::{BatchMut, BatchRef, DType, Device, Element, Host, Mat, MatMut, MatRef, Order, Place, Resident};

use crate::array::Array;
use crate::axes::{self, Axis};
use crate::failure::Result;

type Frame = ((usize, usize), (isize, isize));

/// Where a call's arrays live. The unsafe functions have the contracts of those that they call.
pub trait Residence: Place + Sized {
    const IS_GPU: bool;

    unsafe fn view<'a, T: Element>(device: &Device, origin: *const T, frame: Frame) -> Result<MatRef<'a, T, Self>>;
    unsafe fn view_mut<'a, T: Element>(device: &Device, origin: *mut T, frame: Frame) -> Result<MatMut<'a, T, Self>>;
    fn zeros<T: Element>(device: &Device, len: usize) -> Result<Mat<T, Self>>;
    fn receive<T: Element>(device: &Device, matrix: Mat<T>) -> Result<Mat<T, Self>>;
}

impl Residence for Host {
    const IS_GPU: bool = false;

    unsafe fn view<'a, T: Element>(_: &Device, origin: *const T, (shape, strides): Frame) -> Result<MatRef<'a, T>> {
        // SAFETY: the caller's contract.
        Ok(unsafe { MatRef::from_raw_parts(origin, shape, strides) }?)
    }

    unsafe fn view_mut<'a, T: Element>(_: &Device, origin: *mut T, (shape, strides): Frame) -> Result<MatMut<'a, T>> {
        // SAFETY: the caller's contract.
        Ok(unsafe { MatMut::from_raw_parts(origin, shape, strides) }?)
    }

    fn zeros<T: Element>(_: &Device, len: usize) -> Result<Mat<T>> {
        Ok(Mat::zeros(len, 1)?)
    }

    fn receive<T: Element>(_: &Device, matrix: Mat<T>) -> Result<Mat<T>> {
        Ok(matrix)
    }
}

impl Residence for Resident {
    const IS_GPU: bool = true;

    unsafe fn view<'a, T: Element>(device: &Device, origin: *const T, frame: Frame) -> Result<MatRef<'a, T, Self>> {
        // SAFETY: the caller's contract.
        Ok(unsafe { device.view_raw(origin, frame.0, frame.1) }?)
    }

    unsafe fn view_mut<'a, T: Element>(device: &Device, origin: *mut T, frame: Frame) -> Result<MatMut<'a, T, Self>> {
        // SAFETY: the caller's contract.
        Ok(unsafe { device.view_raw_mut(origin, frame.0, frame.1) }?)
    }

    fn zeros<T: Element>(device: &Device, len: usize) -> Result<Mat<T, Self>> {
        Ok(device.zeros(len, 1)?)
    }

    fn receive<T: Element>(device: &Device, matrix: Mat<T>) -> Result<Mat<T, Self>> {
        Ok(device.upload(&matrix)?)
    }
}

/// Evaluates `$body` with `$alias` standing for the type that `$dtype` names.
macro_rules! with_type {
    ($dtype:expr, $alias:ident: Scalar, $body:expr) => {
        with_type!($dtype, $alias: [F32 f32, F64 f64, Complex64 tilewright::Complex<f32>, Complex128 tilewright::Complex<f64>], $body)
    };
    ($dtype:expr, $alias:ident: Element, $body:expr) => {
        with_type!($dtype, $alias: [F32 f32, F64 f64, I32 i32, I64 i64, Complex64 tilewright::Complex<f32>, Complex128 tilewright::Complex<f64>], $body)
    };
    ($dtype:expr, $alias:ident: [$($name:ident $type:ty),*], $body:expr) => {
        match $dtype {
            $(tilewright::DType::$name => {
                #[allow(dead_code, reason = "some bodies need only the place")]
                type $alias = $type;
                $body
            })*
            other => unreachable!("promotion does not give {other}"),
        }
    };
}
pub(crate) use with_type;

/// A device, with the arrays of one call at `P`.
pub struct Workplace<'d, P> {
    pub device: &'d Device,
    place: PhantomData<P>,
}

fn frame([rows, cols]: [Axis; 2]) -> Frame {
    ((rows.len, cols.len), (rows.stride, cols.stride))
}

impl<'d, P: Residence> Workplace<'d, P> {
    pub fn new(device: &'d Device) -> Self {
        Self { device, place: PhantomData }
    }

    fn origin<T: Element>(array: &Array, offset: isize) -> *mut T {
        assert_eq!((array.dtype(), array.is_on_gpu()), (T::DTYPE, P::IS_GPU));
        std::ptr::with_exposed_provenance_mut(array.address_at(offset))
    }

    /// # Safety
    /// `offset` and `axes` must reach only entries of the array.
    pub unsafe fn part<'a, T: Element>(
        &self,
        array: &'a Array,
        offset: isize,
        axes: [Axis; 2],
    ) -> Result<MatRef<'a, T, P>> {
        // SAFETY: the caller's contract, and the array's.
        let view = unsafe { P::view(self.device, Self::origin(array, offset), frame(axes)) }?;
        Ok(if array.is_conjugated { view.conj() } else { view })
    }

    /// # Safety
    /// As [`Self::part`]; also, the array must be writable, and overlap none that is in use.
    pub unsafe fn part_mut<'a, T: Element>(
        &self,
        array: &'a Array,
        offset: isize,
        axes: [Axis; 2],
    ) -> Result<MatMut<'a, T, P>> {
        // SAFETY: the caller's contract, and the array's.
        unsafe { P::view_mut(self.device, Self::origin(array, offset), frame(axes)) }
    }

    /// For an array of two axes.
    pub fn matrix<'a, T: Element>(&self, array: &'a Array) -> Result<MatRef<'a, T, P>> {
        let &[rows, cols] = array.axes() else { panic!("a matrix has two axes") };
        // SAFETY: these are the array's own axes.
        unsafe { self.part(array, 0, [rows, cols]) }
    }

    /// For an array of three axes.
    pub fn batch<'a, T: Element>(&self, array: &'a Array) -> Result<BatchRef<'a, T, P>> {
        let &[batch, rows, cols] = array.axes() else { panic!("a batch has three axes") };
        // An empty batch may have no address, and none of its matrices is ever read.
        let origin = if array.is_empty() { std::ptr::dangling() } else { Self::origin::<T>(array, 0).cast_const() };
        // SAFETY: these are the array's own axes.
        let stored = unsafe {
            BatchRef::from_first(P::view(self.device, origin, frame([rows, cols]))?, batch.len, batch.stride)
        };
        Ok(if array.is_conjugated { stored.conj() } else { stored })
    }

    /// The same, for writing.
    ///
    /// # Safety
    /// The array must be writable, and overlap neither itself nor any that is in use.
    pub unsafe fn batch_mut<'a, T: Element>(&self, array: &'a Array) -> Result<BatchMut<'a, T, P>> {
        let &[batch, rows, cols] = array.axes() else { panic!("a batch has three axes") };
        let origin = if array.is_empty() { std::ptr::dangling_mut() } else { Self::origin::<T>(array, 0) };
        // SAFETY: these are the array's own axes, and the caller sees to the rest.
        unsafe {
            Ok(BatchMut::from_first(P::view_mut(self.device, origin, frame([rows, cols]))?, batch.len, batch.stride))
        }
    }

    /// For an array whose first `rows` axes, and whose others, each merge into one.
    ///
    /// # Safety
    /// As [`Self::batch_mut`].
    pub unsafe fn matrix_mut<'a, T: Element>(&self, array: &'a Array, rows: usize) -> Result<MatMut<'a, T, P>> {
        let merged =
            [&array.axes()[..rows], &array.axes()[rows..]].map(|axes| axes::as_one(axes).expect("the axes merge"));
        // SAFETY: these are the array's own axes, and the caller sees to the rest.
        unsafe { self.part_mut(array, 0, merged) }
    }

    pub fn zeros(&self, dtype: DType, shape: &[usize]) -> Result<Array> {
        with_type!(dtype, T: Element, Ok(Array::owning(P::zeros::<T>(self.device, axes::volume(shape))?, shape, &[])))
    }

    pub fn receive<T: Element>(&self, values: Vec<T>, shape: &[usize]) -> Result<Array> {
        let column = Mat::from_vec(values, axes::volume(shape), 1, Order::RowMajor)?;
        Ok(Array::owning(P::receive(self.device, column)?, shape, &[]))
    }

    /// The entries in row-major order, in host memory.
    pub fn to_vec<T: Element>(&self, array: &Array) -> Result<Vec<T>> {
        let column = self.grouped(array, &[0..array.ndim(), 0..0])?;
        let mut values = Mat::zeros(column.axes()[0].len, 1)?;
        self.device.copy(self.matrix(&column)?, values.view_mut())?;
        Ok(values.into_vec())
    }

    /// The array here and in this type, copied only if it is not so already.
    pub fn stage(&self, array: &Array, dtype: DType) -> Result<Array> {
        let here = match array.is_on_gpu() == P::IS_GPU {
            true => array.clone(),
            false => with_type!(array.dtype(), T: Element, {
                self.receive(Workplace::<Host>::new(self.device).to_vec::<T>(array)?, &array.shape())?
            }),
        };
        let staged = if here.dtype() == dtype { here } else { self.dense_copy(&here, dtype)? };
        if array.was_long_integer && dtype == DType::F64 {
            check_integers(self.device, self.matrix(&self.in_rows(&staged)?)?)?;
        }
        Ok(staged)
    }

    /// Refuses integers unless the sums of products along their last axes are exact in f64.
    pub fn check_exact(&self, a: &Array, b: &Array) -> Result<()> {
        let (a, b) = (self.in_rows(&self.stage(a, DType::F64)?)?, self.in_rows(&self.stage(b, DType::F64)?)?);
        Ok(check_integer_product(self.device, self.matrix(&a)?, self.matrix(&b)?.t())?)
    }

    /// A matrix with a row for each distinct run along the last axis.
    fn in_rows(&self, array: &Array) -> Result<Array> {
        let last = array.ndim().saturating_sub(1);
        self.grouped(&array.without_repeats(1), &[0..last, last..array.ndim()])
    }

    pub fn dense_copy(&self, array: &Array, dtype: DType) -> Result<Array> {
        let copy = self.zeros(dtype, &array.shape())?;
        // SAFETY: the copy is new.
        unsafe { self.assign(array, &copy) }.map(|()| copy)
    }

    /// As [`Array::grouped`], of a copy if need be.
    pub fn grouped(&self, array: &Array, runs: &[Range<usize>]) -> Result<Array> {
        let of_copy = || Ok(self.dense_copy(array, array.dtype())?.grouped(runs).expect("dense axes merge"));
        array.grouped(runs).map_or_else(of_copy, Ok)
    }

    /// With one batch axis.
    pub fn flattened(&self, array: &Array) -> Result<Array> {
        let rows = array.ndim() - 2;
        self.grouped(array, &[0..rows, rows..rows + 1, rows + 1..rows + 2])
    }

    /// The matrices here, in this type and with one batch axis.
    pub fn matrices(&self, array: &Array, dtype: DType) -> Result<Array> {
        self.flattened(&self.stage(array, dtype)?)
    }

    /// Copies between arrays of one shape.
    ///
    /// # Safety
    /// `target` must be writable, and overlap neither itself nor any array that is in use.
    pub unsafe fn assign(&self, source: &Array, target: &Array) -> Result<()> {
        assert_eq!(source.shape(), target.shape());
        if source.is_empty() {
            return Ok(());
        }
        let mut outer = axes::merged([source.axes(), target.axes()]);
        let inner = [axes::take_longest(&mut outer), axes::take_longest(&mut outer)];
        for [from, to] in axes::offsets(&outer) {
            // SAFETY: these are the arrays' own axes, and the caller sees to the rest.
            with_type!(source.dtype(), S: Element, with_type!(target.dtype(), T: Element, unsafe {
                let from = self.part::<S>(source, from, inner.map(|axis| axis.of(0)))?;
                self.device.convert(from, self.part_mut::<T>(target, to, inner.map(|axis| axis.of(1)))?)?
            }));
        }
        Ok(())
    }
}
