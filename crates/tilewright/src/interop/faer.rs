//! Conversions from and to `faer`.

use crate::{Element, Mat, MatMut, MatRef};

impl<'a, T: Element> From<faer::MatRef<'a, T>> for MatRef<'a, T> {
    fn from(view: faer::MatRef<'a, T>) -> Self {
        // SAFETY: the view borrows these entries for `'a`.
        unsafe { Self::from_foreign(view.as_ptr(), view.shape(), (view.row_stride(), view.col_stride())) }
    }
}

impl<'a, T: Element> From<faer::MatMut<'a, T>> for MatMut<'a, T> {
    fn from(view: faer::MatMut<'a, T>) -> Self {
        let strides = (view.row_stride(), view.col_stride());
        // SAFETY: the view borrows these distinct entries uniquely for `'a`.
        unsafe { Self::from_view(MatRef::from_foreign(view.as_ptr_mut(), view.shape(), strides)) }
    }
}

impl<'a, T: Element> From<&'a faer::Mat<T>> for MatRef<'a, T> {
    fn from(matrix: &'a faer::Mat<T>) -> Self {
        matrix.as_ref().into()
    }
}

impl<'a, T: Element> From<&'a mut faer::Mat<T>> for MatMut<'a, T> {
    fn from(matrix: &'a mut faer::Mat<T>) -> Self {
        matrix.as_mut().into()
    }
}

/// Lends a result to faer, with no copy.
impl<'a, T: Element> From<&'a Mat<T>> for faer::MatRef<'a, T> {
    fn from(matrix: &'a Mat<T>) -> Self {
        let ((rows, cols), values) = (matrix.shape(), matrix.as_slice());
        match matrix.order() {
            crate::Order::RowMajor => Self::from_row_major_slice(values, rows, cols),
            crate::Order::ColMajor => Self::from_column_major_slice(values, rows, cols),
        }
    }
}

/// A copy, since faer allocates its own storage.
impl<T: Element> From<Mat<T>> for faer::Mat<T> {
    fn from(matrix: Mat<T>) -> Self {
        let mut copy = Self::full(matrix.rows(), matrix.cols(), T::default());
        crate::engine::cpu::copy(matrix.view(), (&mut copy).into());
        copy
    }
}
