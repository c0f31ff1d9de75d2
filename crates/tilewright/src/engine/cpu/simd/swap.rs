//! Row exchanges.

use super::table::Kernels;
use super::vector::Vector;
use super::{CACHE_LINE, prefetch};
use crate::core::primitive::Direction;
use crate::{Float, MatMut};

/// The row that this many exchanges later will need is asked for, since it could be anywhere.
const AHEAD: usize = 4;
/// The processor prefetches the rest of a longer one by itself.
const MOST_LINES_AHEAD: usize = 16;
/// Columns that are not contiguous are taken this many at a time.
const GROUP: usize = 8;
/// A matrix that spans less than this is in the cache already.
const CACHED_BYTES: usize = 256 << 10;

impl<T: Float> Kernels<T> {
    /// Exchanges each row `j` of `a` with row `j + pivots[j]`.
    #[inline]
    pub fn swap_rows(&self, a: MatMut<T>, pivots: &[i64], direction: Direction) {
        let is_inside = |(row, &distance): (usize, &i64)| (distance as usize) < a.rows().saturating_sub(row);
        assert!(pivots.iter().enumerate().all(is_inside), "pivots inside the matrix");
        // SAFETY: tables are handed out only if the processor can run them, and the pivots were checked.
        unsafe { (self.swap_rows)(a, pivots, direction) }
    }
}

/// # Safety
/// The processor must have `V`'s instruction set, and the pivots be inside the matrix.
#[inline(always)]
pub(super) unsafe fn swap_rows<V: Vector>(mut a: MatMut<V::Scalar>, pivots: &[i64], direction: Direction) {
    let ((rows, cols), (pitch, col_stride), origin) = (a.shape(), a.view().strides(), a.as_mut_ptr());
    let pair = |turn: usize| {
        let row = if direction == Direction::Forward { turn } else { pivots.len() - 1 - turn };
        [row as isize, row as isize + pivots[row] as isize].map(|row| origin.wrapping_offset(row * pitch))
    };
    // SAFETY: both rows of each pair are inside the matrix, and each loop stays within its columns.
    unsafe {
        if cols == 1 {
            return (0..pivots.len()).map(pair).for_each(|[upper, lower]| upper.write(lower.replace(*upper)));
        }
        if col_stride != 1 {
            for first in (0..cols).step_by(GROUP) {
                for [upper, lower] in (0..pivots.len()).map(pair) {
                    for offset in (first..cols.min(first + GROUP)).map(|col| col as isize * col_stride) {
                        upper.offset(offset).write(lower.offset(offset).replace(*upper.offset(offset)));
                    }
                }
            }
            return;
        }
        let (whole, line) = (cols / V::LANES * V::LANES, CACHE_LINE / size_of::<V::Scalar>());
        let is_cold = rows * pitch.unsigned_abs() * size_of::<V::Scalar>() > CACHED_BYTES;
        for turn in 0..pivots.len() {
            if is_cold && turn + AHEAD < pivots.len() {
                let later = pair(turn + AHEAD);
                (0..cols.min(MOST_LINES_AHEAD * line))
                    .step_by(line)
                    .for_each(|col| later.iter().for_each(|row| prefetch(row.add(col))));
            }
            let [upper, lower] = pair(turn);
            if upper == lower {
                continue;
            }
            for col in (0..whole).step_by(V::LANES) {
                let values = [V::load(upper.add(col)), V::load(lower.add(col))];
                values[1].store(upper.add(col));
                values[0].store(lower.add(col));
            }
            if whole < cols {
                let values =
                    [V::load_first(upper.add(whole), cols - whole), V::load_first(lower.add(whole), cols - whole)];
                values[1].store_first(upper.add(whole), cols - whole);
                values[0].store_first(lower.add(whole), cols - whole);
            }
        }
    }
}
