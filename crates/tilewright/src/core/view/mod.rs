//! Borrowed matrices with any strides.

mod complex;
mod mutable;
mod place;

pub use complex::Op;
pub use mutable::MatMut;
pub(crate) use place::Location;
pub use place::{Host, Place, Resident};

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;

use crate::core::complex::conjugated;
use crate::core::layout::{Layout, Order};
use crate::{Element, Error, Result};

/// A borrowed matrix. Strides count elements, and may be negative or zero.
pub struct MatRef<'a, T, P = Host> {
    origin: *const T,
    layout: Layout,
    location: Location,
    /// Whether each entry is the conjugate of what is stored. It is never set for a real type, or in a `MatMut`.
    is_conjugated: bool,
    borrow: PhantomData<(&'a T, P)>,
}

// SAFETY: a `MatRef` is a shared borrow of plain numbers, and a `MatMut` a unique one.
unsafe impl<T: Element, P: Place> Send for MatRef<'_, T, P> {}
// SAFETY: as for `Send`.
unsafe impl<T: Element, P: Place> Sync for MatRef<'_, T, P> {}

impl<T, P> Copy for MatRef<'_, T, P> {}
impl<T, P> Clone for MatRef<'_, T, P> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: Element, P> fmt::Debug for MatRef<'_, T, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Layout { rows, cols, row_stride, col_stride } = self.layout;
        write!(f, "{rows}×{cols} {} on {} with strides {row_stride} and {col_stride}", T::DTYPE, self.location)
    }
}

impl<'a, T: Element> MatRef<'a, T> {
    /// Views exactly `rows * cols` values, stored row after row.
    pub fn row_major(data: &'a [T], rows: usize, cols: usize) -> Result<Self> {
        Self::column(data).restride(0, Layout::filling(data.len(), rows, cols, Order::RowMajor)?)
    }

    /// Views exactly `rows * cols` values, stored column after column.
    pub fn col_major(data: &'a [T], rows: usize, cols: usize) -> Result<Self> {
        Self::column(data).restride(0, Layout::filling(data.len(), rows, cols, Order::ColMajor)?)
    }

    /// Views `data` with any strides. `data[0]` is the entry with the lowest address: entry `(0, 0)` unless a stride
    /// is negative.
    pub fn strided(data: &'a [T], rows: usize, cols: usize, row_stride: isize, col_stride: isize) -> Result<Self> {
        Self::column(data).restride(0, Layout { rows, cols, row_stride, col_stride })
    }

    /// Views `data` as one column.
    pub fn column(data: &'a [T]) -> Self {
        // SAFETY: the layout covers exactly the borrowed slice.
        unsafe { Self::from_parts(data.as_ptr(), Layout::dense(data.len(), 1, Order::RowMajor), Location::Host) }
    }

    /// The entry at `(row, col)`, or `None` outside the matrix.
    #[inline(always)]
    pub fn get(self, row: usize, col: usize) -> Option<T> {
        // SAFETY: an entry inside the shape is inside the borrowed host memory.
        let stored = (row < self.rows() && col < self.cols())
            .then(|| unsafe { *self.origin.offset(self.layout.offset(row, col)) });
        if self.is_conjugated() { stored.map(conjugated) } else { stored }
    }

    /// The entries, row after row.
    pub fn iter(self) -> impl Iterator<Item = T> + use<'a, T> {
        let rows = if self.is_empty() { 0 } else { self.rows() };
        (0..rows).flat_map(move |row| (0..self.cols()).map(move |col| self.at(row, col)))
    }

    #[inline(always)]
    pub(crate) fn at(self, row: usize, col: usize) -> T {
        self.get(row, col).expect("index inside the matrix")
    }

    /// One row as a slice, if its entries are adjacent.
    #[inline(always)]
    pub(crate) fn row_slice(self, row: usize) -> Option<&'a [T]> {
        self.sub(row..row + 1, 0..self.cols()).dense_slice(Order::RowMajor)
    }

    /// All entries as a slice, if they are stored as they are, in `order` and with no gaps.
    #[inline(always)]
    pub(crate) fn dense_slice(self, order: Order) -> Option<&'a [T]> {
        if self.is_empty() {
            return Some(&[]);
        }
        // SAFETY: a dense view owns every element of this range.
        (self.layout.is_dense(order) && !self.is_conjugated())
            .then(|| unsafe { std::slice::from_raw_parts(self.origin, self.rows() * self.cols()) })
    }
}

impl<'a, T: Element, P: Place> MatRef<'a, T, P> {
    /// # Safety
    /// Every entry of `layout` must be readable at `location` for `'a`, and `P = Host` needs `Location::Host`.
    pub(crate) unsafe fn from_parts(origin: *const T, layout: Layout, location: Location) -> Self {
        Self { origin, layout, location, is_conjugated: false, borrow: PhantomData }
    }

    /// Other entries of the same memory, read in the same way.
    ///
    /// # Safety
    /// As [`Self::from_parts`].
    #[inline(always)]
    pub(crate) unsafe fn relaid(self, origin: *const T, layout: Layout) -> Self {
        Self { origin, layout, ..self }
    }

    /// The number of rows.
    #[inline(always)]
    pub fn rows(self) -> usize {
        self.layout.rows
    }

    /// The number of columns.
    #[inline(always)]
    pub fn cols(self) -> usize {
        self.layout.cols
    }

    /// `(rows, cols)`.
    pub fn shape(self) -> (usize, usize) {
        (self.rows(), self.cols())
    }

    /// The steps, in elements, to the next row and to the next column.
    pub fn strides(self) -> (isize, isize) {
        (self.layout.row_stride, self.layout.col_stride)
    }

    /// Whether there are no entries.
    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.layout.is_empty()
    }

    /// The address of entry `(0, 0)`. For a matrix on a GPU this is a device address.
    pub fn as_ptr(self) -> *const T {
        self.origin
    }

    /// The transpose, with no copy.
    pub fn t(self) -> Self {
        Self { layout: self.layout.transposed(), ..self }
    }

    /// The given rows and columns, with no copy.
    pub fn block(self, rows: Range<usize>, cols: Range<usize>) -> Result<Self> {
        if !self.contains(&rows, &cols) {
            let (m, n) = self.shape();
            return Err(Error::InvalidView(format!("rows {rows:?} and columns {cols:?} are not in a {m}×{n} matrix")));
        }
        Ok(self.sub(rows, cols))
    }

    #[inline(always)]
    fn contains(self, rows: &Range<usize>, cols: &Range<usize>) -> bool {
        rows.start <= rows.end && rows.end <= self.rows() && cols.start <= cols.end && cols.end <= self.cols()
    }

    #[inline(always)]
    pub(crate) fn sub(self, rows: Range<usize>, cols: Range<usize>) -> Self {
        assert!(self.contains(&rows, &cols), "block inside the matrix");
        let origin = self.origin.wrapping_offset(self.layout.offset(rows.start, cols.start));
        Self { origin, layout: Layout { rows: rows.len(), cols: cols.len(), ..self.layout }, ..self }
    }

    pub(crate) fn reverse_rows(self) -> Self {
        let origin = self.origin.wrapping_offset(self.layout.offset(self.rows().saturating_sub(1), 0));
        Self { origin, layout: Layout { row_stride: self.layout.row_stride.wrapping_neg(), ..self.layout }, ..self }
    }

    pub(crate) fn reverse_cols(self) -> Self {
        self.t().reverse_rows().t()
    }

    /// Read backwards along both axes, which makes an upper triangle a lower one.
    pub(crate) fn half_turned(self) -> Self {
        self.reverse_rows().reverse_cols()
    }

    /// The diagonal, as one column.
    pub(crate) fn diagonal(self) -> Self {
        let rows = self.rows().min(self.cols());
        Self { layout: Layout { rows, cols: 1, row_stride: self.layout.offset(1, 1), col_stride: 1 }, ..self }
    }

    /// Lays `layout` over the elements of this dense view, from element `start` on.
    pub(crate) fn restride(self, start: usize, layout: Layout) -> Result<Self> {
        assert!(self.layout.is_dense(Order::RowMajor) || self.layout.is_dense(Order::ColMajor), "a dense view");
        let origin = layout.origin_within((self.rows() * self.cols()).saturating_sub(start))?;
        Ok(Self { origin: self.origin.wrapping_add(start).wrapping_add(origin), layout, ..self })
    }

    #[inline(always)]
    pub(crate) fn layout(self) -> Layout {
        self.layout
    }

    /// The addresses from the lowest entry to the end of the highest.
    pub(crate) fn addresses(self) -> Range<usize> {
        if self.is_empty() {
            return 0..0;
        }
        let reaches = [self.layout.offset(self.rows() - 1, 0), self.layout.offset(0, self.cols() - 1)];
        let [lowest, highest] = [isize::min, isize::max].map(|pick| pick(reaches[0], 0) + pick(reaches[1], 0));
        self.origin.wrapping_offset(lowest).addr()..self.origin.wrapping_offset(highest + 1).addr()
    }

    pub(crate) fn location(self) -> Location {
        self.location
    }

    /// The same view under another marker. Only host memory can be marked `Host`.
    pub(crate) fn placed<Q: Place>(self) -> MatRef<'a, T, Q> {
        assert!(!Q::IS_HOST || self.location == Location::Host, "device memory cannot be read by the host");
        MatRef {
            origin: self.origin,
            layout: self.layout,
            location: self.location,
            is_conjugated: self.is_conjugated,
            borrow: PhantomData,
        }
    }

    /// The same view, for code that has found out which type `T` is.
    pub(crate) fn known_as<U: Element>(self) -> MatRef<'a, U, P> {
        assert_eq!(T::DTYPE, U::DTYPE);
        MatRef {
            origin: self.origin.cast(),
            layout: self.layout,
            location: self.location,
            is_conjugated: self.is_conjugated,
            borrow: PhantomData,
        }
    }
}
