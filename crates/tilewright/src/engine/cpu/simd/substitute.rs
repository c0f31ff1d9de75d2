//! Forward substitution: on rows of right sides where they lie or packed, and on a single one.

use num_traits::{One, Zero};

use super::dots::sums;
use super::pack::Right;
use super::table::Kernels;
use super::tile::{Cache, Target};
use super::vector::{Divisor, Vector, mul_sub_from};
use crate::core::layout::blocks;
use crate::core::primitive::{Diagonal, Direction};
use crate::{Float, MatMut, MatRef};

/// The order of the triangles that are solved in registers.
const ROWS: usize = 8;
const CACHED_ORDER: usize = 192;

impl<T: Float> Kernels<T> {
    /// Solves for `sides` columns that [`Self::pack_right`] has packed, in place: forwards with the lower triangle of a
    /// square that is not empty, or backwards with the upper.
    pub fn solve_packed(
        &self,
        (square, direction): (MatRef<T>, Direction),
        diagonal: Diagonal,
        packed: &mut [T],
        sides: usize,
    ) {
        // The zeros that fill the last vector cost nothing to solve for.
        let b = self.packed_right(packed, (square.rows(), (sides + self.lanes - 1) & !(self.lanes - 1))).detached();
        let b = b.starting_at(packed.as_mut_ptr());
        let (lower, b) = match direction {
            Direction::Forward => (square, b),
            Direction::Backward => (square.half_turned(), b.reverse_rows()),
        };
        // SAFETY: these are panels of the uniquely borrowed slice.
        unsafe { self.solve(lower, diagonal, b) }
    }

    /// Solves `lower * x = b` for a `b` with contiguous rows.
    pub fn solve_in_place(&self, lower: MatRef<T>, diagonal: Diagonal, mut b: MatMut<T>) {
        let rows = self.right_in_place(b.view()).expect("contiguous rows").detached();
        // SAFETY: these are the rows of the uniquely borrowed matrix.
        unsafe { self.solve(lower, diagonal, rows.starting_at(b.as_mut_ptr())) }
    }

    /// # Safety
    /// `b` must be writable memory that nothing else uses.
    unsafe fn solve(&self, lower: MatRef<T>, diagonal: Diagonal, b: Right<T>) {
        assert_eq!(lower.shape(), (b.depth, b.depth));
        let cache = if b.depth > CACHED_ORDER { Cache::Cold } else { Cache::Warm };
        for rows in blocks(b.depth, ROWS) {
            let origin = b.origin.cast_mut().wrapping_offset(rows.start as isize * b.pitch);
            let target = Target { origin, pitch: b.pitch, step: b.step };
            // SAFETY: these rows of `b` lie below those that are read, and the processor can run this table.
            unsafe {
                if rows.start > 0 {
                    let (mut known, mut solved) = (lower.sub(rows.clone(), 0..rows.start), b.first_rows(rows.start));
                    // The kernel is faster if k runs forwards through A.
                    if known.strides().1 == -1 {
                        (known, solved) = (known.reverse_cols(), solved.reverse_rows());
                    }
                    self.multiply_into((-T::one(), T::one()), known, solved, target, cache);
                }
                (self.substitute)(lower.sub(rows.clone(), rows), diagonal, target, b.cols);
            }
        }
    }

    /// Solves for one right side, if it and the rows of `lower` are contiguous in the same direction. Else gives it back.
    pub fn solve_vector<'a>(&self, lower: MatRef<T>, diagonal: Diagonal, x: MatMut<'a, T>) -> Option<MatMut<'a, T>> {
        let step = lower.strides().1;
        if lower.shape() != (x.rows(), x.rows()) || x.cols() != 1 || step.abs() != 1 || x.view().strides().0 != step {
            return Some(x);
        }
        // SAFETY: tables are handed out only if the processor can run them, and the layout was checked.
        unsafe { (self.substitute_vector)(lower, diagonal, x) };
        None
    }
}

/// What a row is divided by, if anything.
#[inline(always)]
fn divisor<T: Float>(diagonal: Diagonal, stored: impl FnOnce() -> T) -> Option<T> {
    (diagonal != Diagonal::Unit).then(stored).filter(|pivot| diagonal == Diagonal::Stored || !pivot.is_zero())
}

/// Solves a triangle of at most [`ROWS`] for `cols` right sides, in tiles of `COLS`.
///
/// # Safety
/// The processor must have `V`'s instruction set, `lower` be square, and `b` reach its rows and these columns.
#[inline(always)]
pub(super) unsafe fn substitute<V: Vector, const COLS: usize>(
    lower: MatRef<V::Scalar>,
    diagonal: Diagonal,
    b: Target<V::Scalar>,
    cols: usize,
) {
    let (n, (row_stride, col_stride)) = (lower.rows(), lower.strides());
    // SAFETY: the caller's contract keeps each entry inside the triangle, and each vector inside its tile.
    unsafe {
        let entry = |i: usize, j: usize| *lower.as_ptr().offset(i as isize * row_stride + j as isize * col_stride);
        let mut divisors = [Divisor::<V>::new(V::Scalar::one()); ROWS];
        for (i, slot) in divisors.iter_mut().enumerate().take(n) {
            if let Some(pivot) = divisor(diagonal, || entry(i, i)) {
                *slot = Divisor::new(pivot);
            }
        }
        for col in (0..cols).step_by(V::LANES) {
            let (top, len) = (b.origin.offset((col / COLS) as isize * b.step).add(col % COLS), cols - col);
            let mut x = [V::splat(V::Scalar::zero()); ROWS];
            macro_rules! rows {
                ($($i:literal)*) => {$(
                    if $i < n {
                        let place = top.offset($i * b.pitch);
                        let mut value = if len < V::LANES { V::load_first(place, len) } else { V::load(place) };
                        for (j, solved) in x.iter().enumerate().take($i) {
                            value = V::splat(entry($i, j)).mul_sub_from(*solved, value);
                        }
                        x[$i] = if diagonal == Diagonal::Unit { value } else { divisors[$i].divide(value) };
                        if len < V::LANES { x[$i].store_first(place, len) } else { x[$i].store(place) }
                    }
                )*};
            }
            rows!(0 1 2 3 4 5 6 7);
        }
    }
}

/// # Safety
/// The processor must have `V`'s instruction set, and the layout be as [`Kernels::solve_vector`] checks.
#[inline(always)]
pub(super) unsafe fn substitute_vector<V: Vector>(
    lower: MatRef<V::Scalar>,
    diagonal: Diagonal,
    mut x: MatMut<V::Scalar>,
) {
    const GROUP: usize = 4;
    let (n, (pitch, step), x) = (lower.rows(), lower.strides(), x.as_mut_ptr());
    // SAFETY: each row's first entries and the unknowns so far are contiguous, in one direction or the other.
    unsafe {
        let entry = |i: usize, j: usize| lower.as_ptr().offset(i as isize * pitch + j as isize * step);
        let mut first = 0usize;
        // The last unknowns are still on their way to memory, where a wide load would wait for them.
        let mut recent = [V::Scalar::zero(); GROUP];
        macro_rules! rows {
            ($count:expr, $recent:expr) => {
                let older = first - $recent;
                let lowest = if step < 0 { older.saturating_sub(1) } else { 0 };
                let solved = std::slice::from_raw_parts(x.offset(lowest as isize * step), older);
                let mut values = sums::<V, { $count }>(entry(first, lowest), pitch, solved);
                for i in 0..$count {
                    let (row, place) = (first + i, x.offset((first + i) as isize * step));
                    let mut value = *place - values[i];
                    (0..$recent).for_each(|j| value = mul_sub_from::<V>(*entry(row, older + j), recent[j], value));
                    (0..i).for_each(|j| value = mul_sub_from::<V>(*entry(row, first + j), values[j], value));
                    values[i] = divisor(diagonal, || *entry(row, row)).map_or(value, |pivot| value / pivot);
                    *place = values[i];
                }
                recent[..$count].copy_from_slice(&values);
                first += $count;
            };
        }
        if n >= GROUP {
            rows!(GROUP, 0);
        }
        while first + GROUP <= n {
            rows!(GROUP, GROUP);
        }
        while first < n {
            rows!(1, 0);
        }
    }
}
