//! Owned matrices, in host memory or on a device.

use std::ffi::c_void;
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Index, IndexMut};
use std::panic::{RefUnwindSafe, UnwindSafe};

use super::alloc;
use super::layout::{Layout, Order};
use super::view::Location;
use super::{Views, ViewsMut};
use crate::{BatchMut, BatchRef, Element, Host, MatMut, MatRef, Place, Resident, Result};

/// An owned dense matrix. Products and solutions are row-major; copies and windows keep their source's order.
pub struct Mat<T: Element, P: Place = Host> {
    storage: Storage<T>,
    rows: usize,
    cols: usize,
    order: Order,
    place: PhantomData<P>,
}

/// An owned matrix that lives on a [`Device`](crate::Device).
pub type DeviceMat<T> = Mat<T, Resident>;

enum Storage<T> {
    Host(Vec<T>),
    /// With the address and the place of the memory.
    Device(Box<dyn DeviceMemory>, usize, Location),
}

/// Memory on a GPU, which is freed when this is dropped.
pub(crate) trait DeviceMemory: Send + Sync + UnwindSafe + RefUnwindSafe {
    /// The stream that is behind all work on it so far.
    fn stream(&self) -> *mut c_void;
}

impl<T: Element> Mat<T> {
    /// A row-major matrix of zeros.
    pub fn zeros(rows: usize, cols: usize) -> Result<Self> {
        Self::from_vec(alloc::zeroed(rows, cols)?, rows, cols, Order::RowMajor)
    }

    /// A row-major matrix whose entry `(i, j)` is `entry(i, j)`, called row after row.
    pub fn from_fn(rows: usize, cols: usize, mut entry: impl FnMut(usize, usize) -> T) -> Result<Self> {
        let mut matrix = Self::zeros(rows, cols)?;
        for (i, row) in matrix.as_mut_slice().chunks_exact_mut(cols.max(1)).enumerate() {
            row.iter_mut().enumerate().for_each(|(j, value)| *value = entry(i, j));
        }
        Ok(matrix)
    }

    /// Takes over exactly `rows * cols` values, stored in `order`.
    pub fn from_vec(data: Vec<T>, rows: usize, cols: usize, order: Order) -> Result<Self> {
        Layout::filling(data.len(), rows, cols, order)?;
        Ok(Self { storage: Storage::Host(data), rows, cols, order, place: PhantomData })
    }

    /// The entries, in the matrix's [order](Self::order).
    pub fn as_slice(&self) -> &[T] {
        self.view().dense_slice(self.order).expect("an owned matrix is dense")
    }

    /// The entries, in the matrix's [order](Self::order).
    pub fn as_mut_slice(&mut self) -> &mut [T] {
        let order = self.order;
        self.view_mut().into_dense_slice(order).expect("an owned matrix is dense")
    }

    /// The entries, in the matrix's [order](Self::order).
    pub fn into_vec(self) -> Vec<T> {
        match self.storage {
            Storage::Host(data) => data,
            Storage::Device(..) => unreachable!("a host matrix is in host memory"),
        }
    }
}

impl<T: Element> DeviceMat<T> {
    /// # Safety
    /// `memory` must own a dense matrix of this shape at `address`.
    pub(crate) unsafe fn on_device(
        memory: Box<dyn DeviceMemory>,
        (address, location): (usize, Location),
        (rows, cols): (usize, usize),
        order: Order,
    ) -> Self {
        Self { storage: Storage::Device(memory, address, location), rows, cols, order, place: PhantomData }
    }

    /// The [stream](crate::Device::cuda_stream) that orders all work on this matrix so far, or `None` on the CPU device.
    /// Queue your own work on it, or wait for it, before you use [`as_ptr`](Self::as_ptr).
    pub fn cuda_stream(&self) -> Option<*mut c_void> {
        match &self.storage {
            Storage::Host(_) => None,
            Storage::Device(memory, ..) => Some(memory.stream()),
        }
    }
}

impl<T: Element, P: Place> Mat<T, P> {
    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of columns.
    pub fn cols(&self) -> usize {
        self.cols
    }

    /// `(rows, cols)`.
    pub fn shape(&self) -> (usize, usize) {
        (self.rows, self.cols)
    }

    /// How the entries are stored.
    pub fn order(&self) -> Order {
        self.order
    }

    /// The address of the first entry. For a matrix on a GPU this is a device address.
    pub fn as_ptr(&self) -> *const T {
        self.view().as_ptr()
    }

    /// The address of the first entry, for writing.
    pub fn as_mut_ptr(&mut self) -> *mut T {
        self.view_mut().as_mut_ptr()
    }

    /// Borrows the matrix.
    #[inline]
    pub fn view(&self) -> MatRef<'_, T, P> {
        let (origin, location) = match &self.storage {
            Storage::Host(data) => (data.as_ptr(), Location::Host),
            Storage::Device(_, address, location) => (*address as *const T, *location),
        };
        // SAFETY: the storage holds `rows * cols` elements and is borrowed with `self`.
        unsafe { MatRef::from_parts(origin, Layout::dense(self.rows, self.cols, self.order), location) }
    }

    /// Borrows the matrix for writing.
    #[inline]
    pub fn view_mut(&mut self) -> MatMut<'_, T, P> {
        let (origin, location) = match &mut self.storage {
            Storage::Host(data) => (data.as_mut_ptr(), Location::Host),
            Storage::Device(_, address, location) => (*address as *mut T, *location),
        };
        // SAFETY: the storage holds `rows * cols` elements and is borrowed uniquely with `self`.
        unsafe { MatMut::from_parts(origin, Layout::dense(self.rows, self.cols, self.order), location) }
    }

    /// Borrows the transpose.
    pub fn t(&self) -> MatRef<'_, T, P> {
        self.view().t()
    }

    /// Borrows the conjugate of the transpose.
    pub fn adjoint(&self) -> MatRef<'_, T, P> {
        self.view().adjoint()
    }

    /// Views the stored values from index `start` on as [`MatRef::strided`] would. This is how a matrix on a device
    /// gets arbitrary strides.
    pub fn strided_view(
        &self,
        start: usize,
        shape: (usize, usize),
        strides: (isize, isize),
    ) -> Result<MatRef<'_, T, P>> {
        let layout = Layout { rows: shape.0, cols: shape.1, row_stride: strides.0, col_stride: strides.1 };
        self.view().restride(start, layout)
    }

    /// As [`strided_view`](Self::strided_view), for writing.
    pub fn strided_view_mut(
        &mut self,
        start: usize,
        shape: (usize, usize),
        strides: (isize, isize),
    ) -> Result<MatMut<'_, T, P>> {
        let layout = Layout { rows: shape.0, cols: shape.1, row_stride: strides.0, col_stride: strides.1 };
        self.view_mut().restride(start, layout)
    }

    /// The matrix as `len` matrices, one below the other.
    pub(crate) fn members(&self, len: usize) -> Views<'_, T> {
        BatchRef::stacked(self.view().placed(), len).expect("a whole number of matrices")
    }

    pub(crate) fn members_mut(&mut self, len: usize) -> ViewsMut<'_, T> {
        BatchMut::stacked(self.view_mut().placed(), len).expect("a whole number of matrices")
    }

    /// The transpose, in the same storage.
    pub(crate) fn into_transposed(self) -> Self {
        let order = if self.order == Order::RowMajor { Order::ColMajor } else { Order::RowMajor };
        Self { rows: self.cols, cols: self.rows, order, ..self }
    }

    /// A single row or column lies the same in both orders, and is said to be row-major.
    pub(crate) fn into_row_major_if_vector(self) -> Self {
        if self.rows == 1 || self.cols == 1 { Self { order: Order::RowMajor, ..self } } else { self }
    }

    /// The same matrix under another marker. Only host memory can be marked `Host`.
    pub(crate) fn placed<Q: Place>(self) -> Mat<T, Q> {
        assert!(!Q::IS_HOST || self.view().location() == Location::Host, "device memory cannot be read by the host");
        Mat { storage: self.storage, rows: self.rows, cols: self.cols, order: self.order, place: PhantomData }
    }
}

impl<T: Element> Clone for Mat<T> {
    fn clone(&self) -> Self {
        Self { storage: Storage::Host(self.as_slice().to_vec()), ..*self }
    }
}

/// Compares shapes and entries, whatever the order of storage.
impl<T: Element> PartialEq for Mat<T> {
    fn eq(&self, other: &Self) -> bool {
        self.shape() == other.shape() && self.view().iter().eq(other.view().iter())
    }
}

impl<T: Element, P: Place> fmt::Debug for Mat<T, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MOST_SHOWN: usize = 64;
        match &self.storage {
            Storage::Host(data) if data.len() <= MOST_SHOWN => write!(f, "{:?}: {data:?}", self.view()),
            _ => self.view().fmt(f),
        }
    }
}

/// Panics outside the matrix, as a slice does. [`MatRef::get`] does not.
impl<T: Element> Index<(usize, usize)> for Mat<T> {
    type Output = T;

    #[inline]
    fn index(&self, (row, col): (usize, usize)) -> &T {
        assert!(row < self.rows && col < self.cols, "({row}, {col}) is outside a {}×{} matrix", self.rows, self.cols);
        &self.as_slice()[self.view().layout().offset(row, col) as usize]
    }
}

impl<T: Element> IndexMut<(usize, usize)> for Mat<T> {
    #[inline]
    fn index_mut(&mut self, (row, col): (usize, usize)) -> &mut T {
        assert!(row < self.rows && col < self.cols, "({row}, {col}) is outside a {}×{} matrix", self.rows, self.cols);
        let offset = self.view().layout().offset(row, col);
        &mut self.as_mut_slice()[offset as usize]
    }
}
