//! Borrowed runs of equal-sized matrices, a fixed distance apart.

use std::marker::PhantomData;
use std::ops::Range;

use crate::core::complex::Arithmetic;
use crate::core::layout::{Layout, Order};
use crate::{Element, Error, Host, MatMut, MatRef, Place, Result, Scalar};

/// Matrices of one shape and layout, each a fixed number of elements after the one before.
///
/// ```
/// use tilewright::{BatchRef, MatRef};
///
/// let pairs = BatchRef::stacked(MatRef::row_major(&[1, 2, 3, 4, 5, 6, 7, 8], 4, 2)?, 2)?;
/// assert_eq!(pairs.get(1).and_then(|second| second.get(0, 1)), Some(6));
/// # Ok::<(), tilewright::Error>(())
/// ```
#[derive(Debug)]
pub struct BatchRef<'a, T: Element, P = Host> {
    /// Not to be read if `len` is zero.
    first: MatRef<'a, T, P>,
    len: usize,
    stride: isize,
}

/// A [`BatchRef`] for writing. No two of its entries share an address.
#[derive(Debug)]
pub struct BatchMut<'a, T: Element, P = Host> {
    batch: BatchRef<'a, T, P>,
    borrow: PhantomData<&'a mut T>,
}

impl<T: Element, P> Copy for BatchRef<'_, T, P> {}
impl<T: Element, P> Clone for BatchRef<'_, T, P> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<'a, T: Element, P: Place> BatchRef<'a, T, P> {
    /// Cuts `stack` into `len` matrices, one below the other. For matrices side by side, use
    /// `BatchRef::stacked(row.t(), len)?.t()`.
    pub fn stacked(stack: MatRef<'a, T, P>, len: usize) -> Result<Self> {
        if !stack.rows().is_multiple_of(len) {
            return Err(Error::InvalidView(format!("{} rows do not make {len} equal matrices", stack.rows())));
        }
        let rows = stack.rows().checked_div(len).unwrap_or(0);
        Ok(Self { first: stack.sub(0..rows, 0..stack.cols()), len, stride: stack.layout().offset(rows, 0) })
    }

    /// One matrix `len` times over, with no copy.
    pub fn repeated(matrix: MatRef<'a, T, P>, len: usize) -> Self {
        Self { first: matrix, len, stride: 0 }
    }

    /// One matrix in each row of `slots`, whose entries must be adjacent. `shape` and `strides` lay it out there, as
    /// in [`MatRef::strided`]. The distance between the matrices is the row stride of `slots`, which may be anything.
    pub fn strided(slots: MatRef<'a, T, P>, shape: (usize, usize), strides: (isize, isize)) -> Result<Self> {
        if slots.cols() > 1 && slots.strides().1 != 1 {
            return Err(Error::InvalidView("the entries of each slot of a batch must be adjacent".into()));
        }
        let layout = Layout { rows: shape.0, cols: shape.1, row_stride: strides.0, col_stride: strides.1 };
        let origin = slots.as_ptr().wrapping_add(layout.origin_within(slots.cols())?);
        // SAFETY: the layout fits in the first slot, and if there is none, `first` is never read.
        let first = unsafe { slots.relaid(origin, layout) };
        Ok(Self { first, len: slots.rows(), stride: slots.strides().0 })
    }

    /// `len` matrices that are laid out as `first` is, each `stride` elements after the one before.
    ///
    /// # Safety
    /// All must lie in the same allocation as `first`, and be borrowed as it is.
    pub unsafe fn from_first(first: MatRef<'a, T, P>, len: usize, stride: isize) -> Self {
        Self { first, len, stride }
    }

    /// The number of matrices.
    pub fn len(self) -> usize {
        self.len
    }

    /// Whether there are no matrices.
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// The shape of each matrix.
    pub fn shape(self) -> (usize, usize) {
        self.first.shape()
    }

    /// The distance from one matrix to the next, in elements.
    pub fn stride(self) -> isize {
        self.stride
    }

    /// One matrix, or `None` past the last.
    pub fn get(self, index: usize) -> Option<MatRef<'a, T, P>> {
        (index < self.len).then(|| self.sub(index..index + 1).first)
    }

    /// The transpose of each matrix, with no copy.
    pub fn t(self) -> Self {
        Self { first: self.first.t(), ..self }
    }

    /// The complex conjugate of each matrix, with no copy.
    pub fn conj(self) -> Self {
        self.conj_if(true)
    }

    /// The conjugate of each transpose, with no copy.
    pub fn adjoint(self) -> Self {
        self.t().conj()
    }

    pub(crate) fn conj_if(self, conjugates: bool) -> Self {
        Self { first: self.first.conj_if(conjugates), ..self }
    }

    pub(crate) fn is_conjugated(self) -> bool {
        self.first.is_conjugated()
    }

    pub(crate) fn stored(self) -> Self {
        Self { first: self.first.stored(), ..self }
    }

    pub(crate) fn single(matrix: MatRef<'a, T, P>) -> Self {
        Self::repeated(matrix, 1)
    }

    pub(crate) fn at(self, index: usize) -> MatRef<'a, T, P> {
        self.get(index).expect("index inside the batch")
    }

    pub(crate) fn sub(self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.len, "range inside the batch");
        let origin = self.first.as_ptr().wrapping_offset((range.start as isize).wrapping_mul(self.stride));
        // SAFETY: this is one of the batch's matrices, unless the range is empty, and then it is never read.
        let first = unsafe { self.first.relaid(origin, self.first.layout()) };
        Self { first, len: range.len(), stride: self.stride }
    }

    /// The same part of each matrix.
    pub(crate) fn block(self, rows: Range<usize>, cols: Range<usize>) -> Self {
        Self { first: self.first.sub(rows, cols), ..self }
    }

    pub(crate) fn reverse_rows(self) -> Self {
        Self { first: self.first.reverse_rows(), ..self }
    }

    /// A matrix for each row, which has that row of each member.
    pub(crate) fn across(self) -> Self {
        Self { first: self.first_rows(), len: self.first.rows(), stride: self.first.strides().0 }
    }

    pub(crate) fn half_turned(self) -> Self {
        Self { first: self.first.half_turned(), ..self }
    }

    /// A matrix whose rows are the diagonals.
    pub(crate) fn diagonals(self) -> MatRef<'a, T, P> {
        Self { first: self.first.diagonal().t(), ..self }.first_rows()
    }

    /// A matrix whose rows are the first rows, if the matrices have any.
    pub(crate) fn first_rows(self) -> MatRef<'a, T, P> {
        let first = self.first.sub(0..1, 0..self.first.cols());
        let layout = Layout { rows: self.len, row_stride: self.stride, ..first.layout() };
        // SAFETY: these are entries of the batch's matrices, each once.
        unsafe { first.relaid(first.as_ptr(), layout) }
    }

    /// The whole batch as one matrix, if it is [stacked](Self::stacked).
    pub(crate) fn as_stack(self) -> Option<MatRef<'a, T, P>> {
        let layout = self.first.layout();
        let row_stride = if layout.rows == 1 && self.len > 1 { self.stride } else { layout.row_stride };
        let stack = Layout { rows: layout.rows.checked_mul(self.len)?, row_stride, ..layout };
        // SAFETY: with this stride, the rows of the stack are exactly the rows of the matrices.
        (self.len <= 1 || self.stride == stack.offset(layout.rows, 0))
            .then(|| unsafe { self.first.relaid(self.first.as_ptr(), stack) })
    }

    pub(crate) fn nearest_order(self) -> Order {
        self.first.layout().nearest_order()
    }

    pub(crate) fn location(self) -> crate::core::view::Location {
        self.first.location()
    }

    pub(crate) fn known_as<U: Element>(self) -> BatchRef<'a, U, P> {
        BatchRef { first: self.first.known_as(), len: self.len, stride: self.stride }
    }

    pub(crate) fn placed<Q: Place>(self) -> BatchRef<'a, T, Q> {
        BatchRef { first: self.first.placed(), len: self.len, stride: self.stride }
    }
}

impl<'a, T: Element, P: Place> BatchMut<'a, T, P> {
    /// Private, because `batch` must have distinct entries, from a mutable borrow that is given up for it.
    fn unique(batch: BatchRef<'a, T, P>) -> Self {
        Self { batch, borrow: PhantomData }
    }

    /// As [`BatchRef::stacked`].
    pub fn stacked(stack: MatMut<'a, T, P>, len: usize) -> Result<Self> {
        BatchRef::stacked(stack.into_view(), len).map(Self::unique)
    }

    /// As [`BatchRef::strided`], but strides that give two entries one address are an error.
    pub fn strided(slots: MatMut<'a, T, P>, shape: (usize, usize), strides: (isize, isize)) -> Result<Self> {
        let batch = BatchRef::strided(slots.into_view(), shape, strides)?;
        batch.first.layout().check_distinct().map(|()| Self::unique(batch))
    }

    /// As [`BatchRef::from_first`].
    ///
    /// # Safety
    /// As there; also, no two matrices may share an entry.
    pub unsafe fn from_first(first: MatMut<'a, T, P>, len: usize, stride: isize) -> Self {
        Self::unique(BatchRef { first: first.into_view(), len, stride })
    }

    /// Borrows the batch for reading.
    pub fn view(&self) -> BatchRef<'_, T, P> {
        self.batch
    }

    /// Borrows the batch again, so that it can be passed to a call and used afterwards.
    pub fn view_mut(&mut self) -> BatchMut<'_, T, P> {
        BatchMut::unique(self.batch)
    }

    /// One matrix, or `None` past the last.
    pub fn get_mut(&mut self, index: usize) -> Option<MatMut<'_, T, P>> {
        // SAFETY: the matrix is part of this unique borrow.
        self.batch.get(index).map(|matrix| unsafe { MatMut::from_view(matrix) })
    }

    /// The transpose of each matrix, with no copy.
    pub fn t(self) -> Self {
        Self::unique(self.batch.t())
    }

    /// # Safety
    /// The entries of `batch` must be distinct, and come from a mutable borrow that is given up for `'a`.
    #[cfg(feature = "ndarray")]
    pub(crate) unsafe fn from_view(batch: BatchRef<'a, T, P>) -> Self {
        Self::unique(batch)
    }

    pub(crate) fn len(&self) -> usize {
        self.batch.len
    }

    pub(crate) fn shape(&self) -> (usize, usize) {
        self.batch.shape()
    }

    pub(crate) fn single(matrix: MatMut<'a, T, P>) -> Self {
        Self::unique(BatchRef::repeated(matrix.into_view(), 1))
    }

    pub(crate) fn block(self, rows: Range<usize>, cols: Range<usize>) -> Self {
        Self::unique(self.batch.block(rows, cols))
    }

    /// The rows of each matrix above `row`, and the rest.
    pub(crate) fn split_rows(self, row: usize) -> (Self, Self) {
        let (rows, cols) = self.shape();
        (Self::unique(self.batch.block(0..row, 0..cols)), Self::unique(self.batch.block(row..rows, 0..cols)))
    }

    pub(crate) fn across(self) -> Self {
        Self::unique(self.batch.across())
    }

    /// The columns of each matrix left of `col`, and the rest.
    pub(crate) fn split_cols(self, col: usize) -> (Self, Self) {
        let (left, right) = self.t().split_rows(col);
        (left.t(), right.t())
    }

    pub(crate) fn reverse_rows(self) -> Self {
        Self::unique(self.batch.reverse_rows())
    }

    pub(crate) fn diagonals(self) -> MatMut<'a, T, P> {
        // SAFETY: the entries are distinct, and part of this unique borrow.
        unsafe { MatMut::from_view(self.batch.diagonals()) }
    }

    pub(crate) fn first_rows(self) -> MatMut<'a, T, P> {
        // SAFETY: as in `diagonals`.
        unsafe { MatMut::from_view(self.batch.first_rows()) }
    }

    pub(crate) fn at_mut(&mut self, index: usize) -> MatMut<'_, T, P> {
        self.get_mut(index).expect("index inside the batch")
    }

    pub(crate) fn sub(self, range: Range<usize>) -> Self {
        Self::unique(self.batch.sub(range))
    }

    pub(crate) fn split_at(self, index: usize) -> (Self, Self) {
        (Self::unique(self.batch.sub(0..index)), Self::unique(self.batch.sub(index..self.batch.len)))
    }

    pub(crate) fn as_stack_mut(&mut self) -> Option<MatMut<'_, T, P>> {
        // SAFETY: the stack has the same entries as this unique borrow.
        self.batch.as_stack().map(|stack| unsafe { MatMut::from_view(stack) })
    }

    pub(crate) fn into_view(self) -> BatchRef<'a, T, P> {
        self.batch
    }

    /// The first matrix, which must exist.
    pub(crate) fn into_first(self) -> MatMut<'a, T, P> {
        // SAFETY: the matrix is part of this unique borrow, which is given up.
        unsafe { MatMut::from_view(self.batch.at(0)) }
    }

    pub(crate) fn has_no_entries(&self) -> bool {
        self.batch.len == 0 || self.batch.first.is_empty()
    }

    pub(crate) fn known_as<U: Element>(self) -> BatchMut<'a, U, P> {
        BatchMut::unique(self.batch.known_as())
    }

    pub(crate) fn placed<Q: Place>(self) -> BatchMut<'a, T, Q> {
        BatchMut::unique(self.batch.placed())
    }
}

/// The views of [`MatRef::part`] and its like, for each matrix.
impl<'a, T: Scalar, P: Place> BatchRef<'a, T, P> {
    fn of_reals(self, first: MatRef<'a, T::Real, P>) -> BatchRef<'a, T::Real, P> {
        BatchRef { first, len: self.len, stride: self.stride.wrapping_mul(T::PARTS as isize) }
    }

    pub(crate) fn part(self, index: usize) -> BatchRef<'a, T::Real, P> {
        self.of_reals(self.first.part(index))
    }

    pub(crate) fn has_adjacent_cols(self) -> bool {
        self.first.has_adjacent_cols()
    }

    pub(crate) fn interleaved(self) -> BatchRef<'a, T::Real, P> {
        self.of_reals(self.first.interleaved())
    }
}

impl<'a, T: Scalar, P: Place> BatchMut<'a, T, P> {
    pub(crate) fn part(self, index: usize) -> BatchMut<'a, T::Real, P> {
        BatchMut::unique(self.batch.part(index))
    }

    pub(crate) fn interleaved(self) -> BatchMut<'a, T::Real, P> {
        BatchMut::unique(self.batch.interleaved())
    }

    /// Calls `work` with real views that have the same rows, and together all the parts.
    pub(crate) fn for_each_real_view(mut self, mut work: impl FnMut(BatchMut<T::Real, P>) -> Result<()>) -> Result<()> {
        if self.batch.has_adjacent_cols() {
            return work(self.interleaved());
        }
        (0..T::PARTS).try_for_each(|index| work(self.view_mut().part(index)))
    }
}
