//! Mutably borrowed matrices.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;

use super::{Host, Location, MatRef, Place};
use crate::core::layout::{Layout, Order, blocks};
use crate::{Element, Result};

/// A mutably borrowed matrix. No two of its entries share an address.
pub struct MatMut<'a, T, P = Host> {
    view: MatRef<'a, T, P>,
    borrow: PhantomData<&'a mut T>,
}

impl<T: Element, P> fmt::Debug for MatMut<'_, T, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view.fmt(f)
    }
}

impl<'a, T: Element> MatMut<'a, T> {
    /// Views exactly `rows * cols` values, stored row after row.
    pub fn row_major(data: &'a mut [T], rows: usize, cols: usize) -> Result<Self> {
        let layout = Layout::filling(data.len(), rows, cols, Order::RowMajor)?;
        Self::column(data).restride(0, layout)
    }

    /// Views exactly `rows * cols` values, stored column after column.
    pub fn col_major(data: &'a mut [T], rows: usize, cols: usize) -> Result<Self> {
        let layout = Layout::filling(data.len(), rows, cols, Order::ColMajor)?;
        Self::column(data).restride(0, layout)
    }

    /// As [`MatRef::strided`], but strides that give two entries one address are an error.
    pub fn strided(data: &'a mut [T], rows: usize, cols: usize, row_stride: isize, col_stride: isize) -> Result<Self> {
        Self::column(data).restride(0, Layout { rows, cols, row_stride, col_stride })
    }

    /// Views `data` as one column.
    pub fn column(data: &'a mut [T]) -> Self {
        let layout = Layout::dense(data.len(), 1, Order::RowMajor);
        // SAFETY: the layout covers exactly the uniquely borrowed slice.
        unsafe { Self::from_parts(data.as_mut_ptr(), layout, Location::Host) }
    }

    /// A dense matrix over the first of `values`, which must be enough.
    #[inline]
    pub(crate) fn at_start_of(values: &'a mut [T], (rows, cols): (usize, usize), order: Order) -> Self {
        assert!(rows.checked_mul(cols).is_some_and(|len| len <= values.len()), "the matrix fits the slice");
        // SAFETY: the layout lies within the uniquely borrowed slice.
        unsafe { Self::from_parts(values.as_mut_ptr(), Layout::dense(rows, cols, order), Location::Host) }
    }

    /// The entry at `(row, col)`, or `None` outside the matrix.
    #[inline(always)]
    pub fn get_mut(&mut self, row: usize, col: usize) -> Option<&mut T> {
        let (origin, layout) = (self.as_mut_ptr(), self.view.layout);
        // SAFETY: an entry inside the shape is inside the uniquely borrowed host memory.
        (row < layout.rows && col < layout.cols).then(|| unsafe { &mut *origin.offset(layout.offset(row, col)) })
    }

    #[inline(always)]
    pub(crate) fn at_mut(&mut self, row: usize, col: usize) -> &mut T {
        self.get_mut(row, col).expect("index inside the matrix")
    }

    /// One row as a slice, if its entries are adjacent.
    #[inline(always)]
    pub(crate) fn row_slice_mut(&mut self, row: usize) -> Option<&mut [T]> {
        let cols = self.cols();
        self.view_mut().sub(row..row + 1, 0..cols).into_dense_slice(Order::RowMajor)
    }

    /// All entries as a slice, if they lie in `order` with no gaps.
    #[inline(always)]
    pub(crate) fn into_dense_slice(mut self, order: Order) -> Option<&'a mut [T]> {
        if self.view.is_empty() {
            return Some(&mut []);
        }
        let (origin, len) = (self.as_mut_ptr(), self.rows() * self.cols());
        // SAFETY: a dense view owns every element of this range, uniquely.
        self.view.layout.is_dense(order).then(|| unsafe { std::slice::from_raw_parts_mut(origin, len) })
    }
}

impl<'a, T: Element, P: Place> MatMut<'a, T, P> {
    /// # Safety
    /// As [`MatRef::from_parts`]; also, the entries must be distinct, writable and reachable through nothing else.
    pub(crate) unsafe fn from_parts(origin: *mut T, layout: Layout, location: Location) -> Self {
        Self::unique(MatRef { origin, layout, location, is_conjugated: false, borrow: PhantomData })
    }

    /// # Safety
    /// The entries of `view` must be distinct, and come from a mutable borrow that is given up for `'a`.
    pub(crate) unsafe fn from_view(view: MatRef<'a, T, P>) -> Self {
        Self::unique(view)
    }

    pub(crate) fn into_view(self) -> MatRef<'a, T, P> {
        self.view
    }

    /// Private, because `view` must come from a `MatMut` that is given up for it.
    #[inline(always)]
    fn unique(view: MatRef<'a, T, P>) -> Self {
        Self { view, borrow: PhantomData }
    }

    /// The number of rows.
    #[inline(always)]
    pub fn rows(&self) -> usize {
        self.view.rows()
    }

    /// The number of columns.
    #[inline(always)]
    pub fn cols(&self) -> usize {
        self.view.cols()
    }

    /// `(rows, cols)`.
    pub fn shape(&self) -> (usize, usize) {
        self.view.shape()
    }

    /// The address of entry `(0, 0)`. For a matrix on a GPU this is a device address.
    #[inline(always)]
    pub fn as_mut_ptr(&mut self) -> *mut T {
        self.view.origin.cast_mut()
    }

    /// Borrows the matrix for reading.
    #[inline(always)]
    pub fn view(&self) -> MatRef<'_, T, P> {
        self.view
    }

    /// Borrows the matrix again, so that it can be passed to a call and used afterwards.
    #[inline(always)]
    pub fn view_mut(&mut self) -> MatMut<'_, T, P> {
        MatMut::unique(self.view)
    }

    /// The transpose, with no copy.
    pub fn t(self) -> Self {
        Self::unique(self.view.t())
    }

    /// The given rows and columns, with no copy.
    pub fn block(self, rows: Range<usize>, cols: Range<usize>) -> Result<Self> {
        self.view.block(rows, cols).map(Self::unique)
    }

    #[inline(always)]
    pub(crate) fn sub(self, rows: Range<usize>, cols: Range<usize>) -> Self {
        Self::unique(self.view.sub(rows, cols))
    }

    pub(crate) fn reverse_rows(self) -> Self {
        Self::unique(self.view.reverse_rows())
    }

    pub(crate) fn reverse_cols(self) -> Self {
        Self::unique(self.view.reverse_cols())
    }

    /// The rows above `row`, and the rest.
    #[inline(always)]
    pub(crate) fn split_rows(self, row: usize) -> (Self, Self) {
        let (rows, cols) = self.shape();
        (Self::unique(self.view.sub(0..row, 0..cols)), Self::unique(self.view.sub(row..rows, 0..cols)))
    }

    /// The columns left of `col`, and the rest.
    #[inline(always)]
    pub(crate) fn split_cols(self, col: usize) -> (Self, Self) {
        let (left, right) = self.t().split_rows(col);
        (left.t(), right.t())
    }

    /// Blocks of shape `step`, one row of them after the other, each with its rows and columns.
    pub(crate) fn into_pieces_of(
        self,
        step: (usize, usize),
    ) -> impl Iterator<Item = (Range<usize>, Range<usize>, Self)> {
        let view = self.view;
        blocks(view.rows(), step.0).flat_map(move |rows| {
            blocks(view.cols(), step.1)
                .map(move |cols| (rows.clone(), cols.clone(), Self::unique(view.sub(rows.clone(), cols))))
        })
    }

    /// The same for the blocks of [`Layout::piece`].
    pub(crate) fn into_pieces(
        self,
        order: Order,
        most: usize,
    ) -> impl Iterator<Item = (Range<usize>, Range<usize>, Self)> {
        let step = self.layout().piece(order, most);
        self.into_pieces_of(step)
    }

    pub(crate) fn restride(self, start: usize, layout: Layout) -> Result<Self> {
        layout.check_distinct()?;
        self.view.restride(start, layout).map(Self::unique)
    }

    #[inline(always)]
    pub(crate) fn layout(&self) -> Layout {
        self.view.layout
    }

    pub(crate) fn placed<Q: Place>(self) -> MatMut<'a, T, Q> {
        MatMut::unique(self.view.placed())
    }

    pub(crate) fn known_as<U: Element>(self) -> MatMut<'a, U, P> {
        MatMut::unique(self.view.known_as())
    }
}
