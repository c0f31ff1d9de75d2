//! Elimination in a few contiguous columns. One pass over the rows finishes a column, updates the next and finds its
//! largest entry.

use num_traits::Zero;

use super::table::Kernels;
use super::vector::{Divisor, Vector, mul_sub_from};
use crate::{Float, MatMut, Pivoting};

/// The most columns in a leaf.
pub(in crate::engine::cpu) const LEAF: usize = 8;

impl<T: Float> Kernels<T> {
    /// Factors a leaf with contiguous columns and one pivot for each. Its last rows must be zeros that make up a whole
    /// number of vectors, and are never chosen.
    pub fn factor_leaf(&self, leaf: MatMut<T>, pivots: &mut [i64], pivoting: Pivoting) {
        let ((rows, cols), is_contiguous) = (leaf.shape(), leaf.view().strides().0 == 1);
        assert!(
            is_contiguous
                && rows & (self.lanes - 1) == 0
                && cols == pivots.len()
                && (1..=LEAF.min(rows)).contains(&cols)
        );
        // SAFETY: tables are handed out only if the processor can run them, and the shape was checked.
        unsafe { (self.factor_leaf)(leaf, pivots, pivoting) }
    }
}

struct Leaf<T> {
    origin: *mut T,
    pitch: isize,
    rows: usize,
    cols: usize,
    /// The pivot rows so far. Zeros stand in their places, so that every pass can run over whole vectors.
    top: [[T; LEAF]; LEAF],
    /// The largest magnitude in the next column.
    largest: T,
}

/// # Safety
/// The processor must have `V`'s instruction set, and the leaf be as [`Kernels::factor_leaf`] checks.
#[inline(always)]
pub(super) unsafe fn factor<V: Vector>(mut matrix: MatMut<V::Scalar>, pivots: &mut [i64], pivoting: Pivoting) {
    let (zero, (rows, cols)) = (V::Scalar::zero(), matrix.shape());
    let mut leaf = Leaf {
        origin: matrix.as_mut_ptr(),
        pitch: matrix.view().strides().1,
        rows,
        cols,
        top: [[zero; LEAF]; LEAF],
        largest: zero,
    };
    // SAFETY: the caller's contract. Column `J` is touched only if there is one.
    unsafe {
        let mut largest = V::splat(zero);
        for row in (0..rows).step_by(V::LANES) {
            largest = V::load(leaf.at(row, 0)).abs().max(largest);
        }
        leaf.largest = largest.max_of_lanes();
        macro_rules! columns {
            ($($col:literal)*) => {$(
                if $col < cols {
                    pivots[$col] = leaf.eliminate::<V, $col>(pivoting) as i64;
                }
            )*};
        }
        columns!(0 1 2 3 4 5 6 7);
        for (row, values) in leaf.top.iter().enumerate().take(cols) {
            (0..cols).for_each(|col| *leaf.at(row, col) = values[col]);
        }
    }
}

impl<T: Float> Leaf<T> {
    #[inline(always)]
    fn at(&self, row: usize, col: usize) -> *mut T {
        self.origin.wrapping_offset(col as isize * self.pitch).wrapping_add(row)
    }

    /// The first row that holds the largest magnitude. NaN never wins, and with nothing above zero the diagonal does.
    #[inline(always)]
    unsafe fn find_pivot<V: Vector<Scalar = T>>(&self, col: usize) -> usize {
        if self.largest > T::zero() {
            for row in (0..self.rows).step_by(V::LANES) {
                // SAFETY: the caller has the instruction set, and the rows are whole vectors.
                let found = unsafe { V::load(self.at(row, col)).abs().equal_lanes(V::splat(self.largest)) };
                if found != 0 {
                    return row + found.trailing_zeros() as usize;
                }
            }
        }
        col
    }

    /// Finishes column `J`, which is up to date, and returns the distance to its pivot.
    #[inline(always)]
    unsafe fn eliminate<V: Vector<Scalar = T>, const J: usize>(&mut self, pivoting: Pivoting) -> usize {
        // SAFETY: the caller has the instruction set, and each row and column is inside the leaf.
        unsafe {
            let partner = if pivoting == Pivoting::Partial { self.find_pivot::<V>(J) } else { J };
            let mut row = [T::zero(); LEAF];
            for (col, value) in row.iter_mut().enumerate() {
                if col < self.cols {
                    *value = self.at(partner, col).replace(*self.at(J, col));
                    *self.at(J, col) = T::zero();
                }
            }
            // Beyond column J the row has not met the pivot rows before it yet.
            for above in 0..J {
                for col in J + 1..LEAF {
                    row[col] = mul_sub_from::<V>(row[above], self.top[above][col], row[col]);
                }
            }
            self.top[J] = row;

            let divisor = Divisor::<V>::new(if row[J].is_zero() { T::one() } else { row[J] });
            if J + 1 >= self.cols.min(LEAF) {
                for row in (0..self.rows).step_by(V::LANES) {
                    divisor.divide(V::load(self.at(row, J))).store(self.at(row, J));
                }
                return partner - J;
            }
            let (mut weights, mut largest) = ([V::splat(T::zero()); LEAF], V::splat(T::zero()));
            for (above, weight) in weights.iter_mut().enumerate().take(J + 1) {
                *weight = V::splat(self.top[above][(J + 1) % LEAF]);
            }
            for row in (0..self.rows).step_by(V::LANES) {
                let multipliers = divisor.divide(V::load(self.at(row, J)));
                let mut next = V::load(self.at(row, J + 1));
                for (col, weight) in weights.iter().enumerate().take(J) {
                    next = V::load(self.at(row, col)).mul_sub_from(*weight, next);
                }
                next = multipliers.mul_sub_from(weights[J], next);
                multipliers.store(self.at(row, J));
                next.store(self.at(row, J + 1));
                largest = next.abs().max(largest);
            }
            self.largest = largest.max_of_lanes();
            partner - J
        }
    }
}
