//! Conversions from and to `ndarray`, with no copy. One axis makes a column, and three make a batch along the first.

use ndarray::{
    Array1, Array2, Array3, ArrayBase, ArrayRef, ArrayView1, ArrayView2, ArrayView3, ArrayViewMut1, ArrayViewMut2,
    ArrayViewMut3, Axis, Data, DataMut, Ix1, Ix2, Ix3, ShapeBuilder,
};

use crate::core::sealed::Sealed;
use crate::{BatchMut, BatchRef, Element, Error, Host, Mat, MatMut, MatRef, Operand, Order};

impl<'a, T: Element> From<ArrayView2<'a, T>> for MatRef<'a, T> {
    fn from(array: ArrayView2<'a, T>) -> Self {
        // SAFETY: the array borrows these entries for `'a`.
        unsafe { Self::from_foreign(array.as_ptr(), array.dim(), (array.strides()[0], array.strides()[1])) }
    }
}

impl<'a, T: Element> From<ArrayViewMut2<'a, T>> for MatMut<'a, T> {
    fn from(mut array: ArrayViewMut2<'a, T>) -> Self {
        let (shape, strides) = (array.dim(), (array.strides()[0], array.strides()[1]));
        // SAFETY: the array borrows these distinct entries uniquely for `'a`.
        unsafe { Self::from_view(MatRef::from_foreign(array.as_mut_ptr(), shape, strides)) }
    }
}

impl<'a, T: Element> From<ArrayView1<'a, T>> for MatRef<'a, T> {
    fn from(array: ArrayView1<'a, T>) -> Self {
        array.insert_axis(Axis(1)).into()
    }
}

impl<'a, T: Element> From<ArrayViewMut1<'a, T>> for MatMut<'a, T> {
    fn from(array: ArrayViewMut1<'a, T>) -> Self {
        array.insert_axis(Axis(1)).into()
    }
}

/// # Safety
/// The entries must be borrowed for `'a`.
unsafe fn batch<'a, T: Element>(origin: *const T, shape: &[usize], strides: &[isize]) -> BatchRef<'a, T> {
    // SAFETY: the caller's contract. The first matrix of an empty batch is never read.
    unsafe {
        BatchRef::from_first(
            MatRef::from_foreign(origin, (shape[1], shape[2]), (strides[1], strides[2])),
            shape[0],
            strides[0],
        )
    }
}

impl<'a, T: Element> From<ArrayView3<'a, T>> for BatchRef<'a, T> {
    fn from(array: ArrayView3<'a, T>) -> Self {
        // SAFETY: the array borrows these entries for `'a`.
        unsafe { batch(array.as_ptr(), array.shape(), array.strides()) }
    }
}

impl<'a, T: Element> From<ArrayViewMut3<'a, T>> for BatchMut<'a, T> {
    fn from(mut array: ArrayViewMut3<'a, T>) -> Self {
        // SAFETY: the array borrows these distinct entries uniquely for `'a`.
        unsafe { Self::from_view(batch(array.as_mut_ptr(), array.shape(), array.strides())) }
    }
}

macro_rules! borrowed {
    ($($axes:ty => $shared:ident, $unique:ident);*) => {$(
        impl<'a, T: Element, S: Data<Elem = T>> From<&'a ArrayBase<S, $axes>> for $shared<'a, T> {
            fn from(array: &'a ArrayBase<S, $axes>) -> Self {
                array.view().into()
            }
        }

        impl<'a, T: Element, S: DataMut<Elem = T>> From<&'a mut ArrayBase<S, $axes>> for $unique<'a, T> {
            fn from(array: &'a mut ArrayBase<S, $axes>) -> Self {
                array.view_mut().into()
            }
        }
    )*};
}
borrowed!(Ix1 => MatRef, MatMut; Ix2 => MatRef, MatMut; Ix3 => BatchRef, BatchMut);

macro_rules! operand {
    ($([$($parameters:tt)*] $type:ty),*) => {$(
        impl<T: Element, $($parameters)*> Sealed for $type {}
        impl<T: Element, $($parameters)*> Operand for $type {
            type Elem = T;
            type Place = Host;

            fn as_view(&self) -> MatRef<'_, T> {
                self.view().into()
            }
        }
    )*};
}
operand!([S: Data<Elem = T>] ArrayBase<S, Ix1>, [S: Data<Elem = T>] ArrayBase<S, Ix2>, [] ArrayRef<T, Ix1>, [] ArrayRef<T, Ix2>);

/// Fails unless the matrix is one column or one row.
impl<T: Element> TryFrom<Mat<T>> for Array1<T> {
    type Error = Error;

    fn try_from(matrix: Mat<T>) -> Result<Self, Error> {
        match matrix.shape() {
            (1, _) | (_, 1) => Ok(Self::from_vec(matrix.into_vec())),
            (rows, cols) => Err(Error::Shape(format!("a {rows}×{cols} matrix is not a vector"))),
        }
    }
}

impl<T: Element> Mat<T> {
    /// A batch's result, whose `len` matrices lie one below the other, as an array with the batch along its first axis.
    pub fn into_array3(self, len: usize) -> Result<Array3<T>, Error> {
        let (batch, shape) =
            (BatchRef::stacked(self.view(), len)?, |cause: ndarray::ShapeError| Error::Shape(cause.to_string()));
        let (rows, cols) = batch.shape();
        match self.order() {
            Order::RowMajor => Array3::from_shape_vec((len, rows, cols), self.into_vec()).map_err(shape),
            Order::ColMajor => {
                Ok(Array3::from_shape_vec((cols, len, rows), self.into_vec()).map_err(shape)?.permuted_axes([1, 2, 0]))
            }
        }
    }
}

/// Fails only for an empty matrix with a side of over `isize::MAX`.
impl<T: Element> TryFrom<Mat<T>> for Array2<T> {
    type Error = Error;

    fn try_from(matrix: Mat<T>) -> Result<Self, Error> {
        let shape = matrix.shape().set_f(matrix.order() == Order::ColMajor);
        Self::from_shape_vec(shape, matrix.into_vec()).map_err(|cause| Error::Shape(cause.to_string()))
    }
}
