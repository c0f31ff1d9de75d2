//! Conversions from and to `nalgebra`.

use nalgebra::{DMatrix, Dim, Matrix, MatrixView, MatrixViewMut, RawStorage, RawStorageMut};

use crate::{Element, Mat, MatMut, MatRef, Order};

fn signed((row_stride, col_stride): (usize, usize)) -> (isize, isize) {
    (row_stride as isize, col_stride as isize)
}

impl<'a, T: Element, R: Dim, C: Dim, S: RawStorage<T, R, C>> From<&'a Matrix<T, R, C, S>> for MatRef<'a, T> {
    fn from(matrix: &'a Matrix<T, R, C, S>) -> Self {
        // SAFETY: the matrix is borrowed for `'a`.
        unsafe { Self::from_foreign(matrix.as_ptr(), matrix.shape(), signed(matrix.strides())) }
    }
}

impl<'a, T: Element, R: Dim, C: Dim, RS: Dim, CS: Dim> From<MatrixView<'a, T, R, C, RS, CS>> for MatRef<'a, T> {
    fn from(view: MatrixView<'a, T, R, C, RS, CS>) -> Self {
        // SAFETY: the view borrows these entries for `'a`.
        unsafe { Self::from_foreign(view.as_ptr(), view.shape(), signed(view.strides())) }
    }
}

impl<'a, T: Element, R: Dim, C: Dim, S: RawStorageMut<T, R, C>> From<&'a mut Matrix<T, R, C, S>> for MatMut<'a, T> {
    fn from(matrix: &'a mut Matrix<T, R, C, S>) -> Self {
        let (shape, strides) = (matrix.shape(), signed(matrix.strides()));
        // SAFETY: the matrix is borrowed uniquely for `'a`, and nalgebra's mutable entries are distinct.
        unsafe { Self::from_view(MatRef::from_foreign(matrix.as_mut_ptr(), shape, strides)) }
    }
}

impl<'a, T: Element, R: Dim, C: Dim, RS: Dim, CS: Dim> From<MatrixViewMut<'a, T, R, C, RS, CS>> for MatMut<'a, T> {
    fn from(mut view: MatrixViewMut<'a, T, R, C, RS, CS>) -> Self {
        let (shape, strides) = (view.shape(), signed(view.strides()));
        // SAFETY: the view borrows these distinct entries uniquely for `'a`.
        unsafe { Self::from_view(MatRef::from_foreign(view.as_mut_ptr(), shape, strides)) }
    }
}

/// nalgebra stores columns, so a row-major matrix is copied. To avoid that, have `gemm` write into a `DMatrix`.
impl<T: Element> From<Mat<T>> for DMatrix<T> {
    fn from(matrix: Mat<T>) -> Self {
        let (rows, cols) = matrix.shape();
        if matrix.view().layout().is_dense(Order::ColMajor) {
            return Self::from_vec(rows, cols, matrix.into_vec());
        }
        let mut copy = Self::from_element(rows, cols, T::default());
        crate::engine::cpu::copy(matrix.view(), (&mut copy).into());
        copy
    }
}
