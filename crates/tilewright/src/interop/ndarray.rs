//! Conversions from and to `ndarray`, with no copy.

use ndarray::{Array2, ArrayBase, ArrayView2, ArrayViewMut2, Data, DataMut, Ix2, ShapeBuilder};

use crate::{Element, Error, Mat, MatMut, MatRef, Order};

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

impl<'a, T: Element, S: Data<Elem = T>> From<&'a ArrayBase<S, Ix2>> for MatRef<'a, T> {
    fn from(array: &'a ArrayBase<S, Ix2>) -> Self {
        array.view().into()
    }
}

impl<'a, T: Element, S: DataMut<Elem = T>> From<&'a mut ArrayBase<S, Ix2>> for MatMut<'a, T> {
    fn from(array: &'a mut ArrayBase<S, Ix2>) -> Self {
        array.view_mut().into()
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
