//! Shapes and strides, and the checks that make a view of them sound.

use std::ops::Range;

use crate::{Error, Result};

/// How an owned matrix is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Order {
    /// Row after row, as in C and NumPy.
    RowMajor,
    /// Column after column, as in Fortran.
    ColMajor,
}

/// Entry `(i, j)` lies `i * row_stride + j * col_stride` elements from entry `(0, 0)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub(crate) struct Layout {
    pub rows: usize,
    pub cols: usize,
    pub row_stride: isize,
    pub col_stride: isize,
}

impl Layout {
    #[inline]
    pub fn dense(rows: usize, cols: usize, order: Order) -> Self {
        match order {
            Order::RowMajor => Self { rows, cols, row_stride: cols as isize, col_stride: 1 },
            Order::ColMajor => Self { rows, cols, row_stride: 1, col_stride: rows as isize },
        }
    }

    /// A dense layout that covers exactly `len` elements.
    pub fn filling(len: usize, rows: usize, cols: usize, order: Order) -> Result<Self> {
        if rows.checked_mul(cols) != Some(len) {
            let needed = rows as u128 * cols as u128;
            return Err(Error::InvalidView(format!("a {rows}×{cols} matrix needs {needed} values, not {len}")));
        }
        Ok(Self::dense(rows, cols, order))
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.rows == 0 || self.cols == 0
    }

    #[inline]
    pub fn transposed(self) -> Self {
        Self { rows: self.cols, cols: self.rows, row_stride: self.col_stride, col_stride: self.row_stride }
    }

    /// Wraps only where no entry is reached: in an empty view, or one past the last row or column.
    #[inline(always)]
    pub fn offset(self, row: usize, col: usize) -> isize {
        (row as isize).wrapping_mul(self.row_stride).wrapping_add((col as isize).wrapping_mul(self.col_stride))
    }

    /// The order that walks memory with the shortest steps.
    #[inline]
    pub fn nearest_order(self) -> Order {
        let down_is_shorter = self.row_stride.unsigned_abs() < self.col_stride.unsigned_abs();
        if self.rows > 1 && (self.cols == 1 || down_is_shorter) { Order::ColMajor } else { Order::RowMajor }
    }

    /// Whether the entries lie in `order` with no gaps. The stride of an axis of length 1 does not matter.
    #[inline]
    pub fn is_dense(self, order: Order) -> bool {
        let dense = Self::dense(self.rows, self.cols, order);
        (self.rows <= 1 || self.row_stride == dense.row_stride)
            && (self.cols <= 1 || self.col_stride == dense.col_stride)
    }

    /// The number of rows and their length, or for `ColMajor` those of the columns.
    pub fn lines(self, order: Order) -> (usize, usize) {
        if order == Order::RowMajor { (self.rows, self.cols) } else { (self.cols, self.rows) }
    }

    /// The distance from each such line to the next, if they are contiguous and follow each other.
    pub fn pitch(self, order: Order) -> Option<usize> {
        let Self { rows, cols, row_stride, col_stride } =
            if order == Order::RowMajor { self } else { self.transposed() };
        let pitch = if rows > 1 { usize::try_from(row_stride).ok()? } else { cols };
        (pitch >= cols && (cols <= 1 || col_stride == 1)).then_some(pitch)
    }

    /// The shape of near-equal blocks of at most `most` entries: whole lines of `order`, or else parts of one.
    pub fn piece(self, order: Order, most: usize) -> (usize, usize) {
        let (lines, line) = self.lines(order);
        let even = |len, most| even_part(len, most, 1).max(1);
        let (lines, line) = (even(lines, most / line.max(1)), even(line, most));
        if order == Order::RowMajor { (lines, line) } else { (line, lines) }
    }

    /// Checks that the entries fit in `len` elements, and gives the index of entry `(0, 0)` when the entry with the
    /// lowest address is the first element.
    pub fn origin_within(self, len: usize) -> Result<usize> {
        if self.is_empty() {
            return Ok(0);
        }
        let Self { rows, cols, row_stride, col_stride } = self;
        let reach = |count: usize, stride: isize| (count as u128 - 1) * stride.unsigned_abs() as u128;
        let (down, across) = (reach(rows, row_stride), reach(cols, col_stride));
        if down + across >= len as u128 {
            return Err(Error::InvalidView(format!(
                "a {rows}×{cols} matrix with strides {row_stride} and {col_stride} spans {} values, but there are {len}",
                down + across + 1
            )));
        }
        if rows.max(cols) > isize::MAX as usize {
            return Err(Error::InvalidView(format!("a {rows}×{cols} matrix is too large to index")));
        }
        let backwards = |reach: u128, stride: isize| if stride < 0 { reach as usize } else { 0 };
        Ok(backwards(down, row_stride) + backwards(across, col_stride))
    }

    /// Checks that no two entries share an address.
    pub fn check_distinct(self) -> Result<()> {
        let (down, across) = (self.row_stride.unsigned_abs(), self.col_stride.unsigned_abs());
        let overlaps = match gcd(down, across) {
            _ if self.is_empty() => false,
            0 => self.rows > 1 || self.cols > 1,
            // The shortest step that comes back to the same address is across/g rows by down/g columns.
            g => across / g < self.rows && down / g < self.cols,
        };
        if overlaps {
            return Err(Error::InvalidView(format!(
                "a mutable {}×{} matrix with strides {} and {} overlaps itself",
                self.rows, self.cols, self.row_stride, self.col_stride
            )));
        }
        Ok(())
    }
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// Cuts `0..len` into consecutive ranges of `step`; the last may be shorter.
#[inline]
pub(crate) fn blocks(len: usize, step: usize) -> impl Iterator<Item = Range<usize>> {
    assert!(step > 0);
    // `step_by` would start with a division, which is slow beside the smallest calls.
    let mut end = 0;
    std::iter::from_fn(move || {
        let start = end;
        end = start + step.min(len - start);
        (start < len).then_some(start..end)
    })
}

/// The multiple of `unit` that cuts `len` into the fewest near-equal parts of at most `most`, or `most` if none does.
#[inline]
pub(crate) fn even_part(len: usize, most: usize, unit: usize) -> usize {
    let most = if most >= len {
        return len;
    } else if most >= unit {
        most / unit * unit
    } else {
        most.max(1)
    };
    len.div_ceil(len.div_ceil(most)).next_multiple_of(unit).min(most)
}
