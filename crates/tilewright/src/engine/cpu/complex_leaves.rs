//! The leaves of complex factorisations and solves, whose other arithmetic is in products. Real and imaginary parts are
//! kept apart, so that the loops become vector code.

use num_traits::{Float as _, Zero};

use super::Cpu;
use super::memory::with_scratch;
use super::simd::{HasAvx, prefetch, spaced, with_isa};
use crate::core::complex::{Arithmetic, Divisor};
use crate::core::layout::blocks;
use crate::core::primitive::Diagonal;
use crate::{MatMut, MatRef, Pivoting, Result, Scalar};

/// The largest triangle that is solved without products, and the widest panel.
pub(super) const TRIANGLE: usize = 32;
/// The values that stay in registers while other lines are subtracted from them.
const LANES: usize = 16;
/// A panel's rows are far apart, so they are asked for this far ahead.
const AHEAD: usize = 12;

/// The columns in LU's next block step, where `side` is the order of what is left.
pub(super) fn lu_block(side: usize) -> usize {
    (side / 12).next_multiple_of(TRIANGLE).clamp(TRIANGLE, 192)
}

impl Cpu {
    /// Overwrites `b` with the solution for a lower triangle of at most [`TRIANGLE`] rows.
    pub(super) fn solve_complex<T: Scalar>(&self, lower: MatRef<T>, diagonal: Diagonal, b: MatMut<T>) -> Result<()> {
        let (n, sides) = b.shape();
        let team = self.team(16.0 * (n * n) as f64 * sides as f64);
        let strips = b.into_pieces_of((n, sides.div_ceil(team.size()).next_multiple_of(LANES)));
        team.try_for_each_part(strips, &|(_, _, strip)| {
            with_scratch(n * n, |entries| {
                (0..n).for_each(|i| (0..=i).for_each(|j| entries[i * n + j] = lower.at(i, j)));
                with_isa(
                    self.isa,
                    #[inline(always)]
                    |has_avx| substitute(has_avx, entries, diagonal, strip),
                )
            })
        })
    }

    /// LU of a panel of at most [`TRIANGLE`] columns.
    pub(super) fn factor_complex<T: Scalar>(
        &self,
        mut a: MatMut<T>,
        swaps: &mut [i64],
        pivoting: Pivoting,
    ) -> Result<()> {
        let ((rows, cols), pitch) = (a.shape(), spaced::<T::Real>(a.rows() + LANES));
        let (origin, (down, across)) = (a.view().as_ptr(), a.view().strides());
        let ask_for = |row: usize| {
            for col in (0..cols).step_by(64 / size_of::<T>()).filter(|_| across == 1) {
                prefetch(origin.wrapping_offset((row + AHEAD) as isize * down + col as isize));
            }
        };
        with_scratch(2 * cols * pitch, |columns: &mut [T::Real]| {
            columns.chunks_exact_mut(pitch).for_each(|line| line[rows..].fill(T::Real::zero()));
            for row in 0..rows {
                ask_for(row);
                for (col, column) in columns.chunks_exact_mut(2 * pitch).enumerate() {
                    (column[row], column[pitch + row]) = a.view().at(row, col).parts();
                }
            }
            with_isa(
                self.isa,
                #[inline(always)]
                |has_avx| eliminate::<T>(has_avx, columns, (rows, pitch), swaps, pivoting),
            );
            for row in 0..rows {
                ask_for(row);
                for (col, column) in columns.chunks_exact(2 * pitch).enumerate() {
                    *a.at_mut(row, col) = T::from_parts(column[row], column[pitch + row]);
                }
            }
        })
    }
}

/// The real parts of some values, and their imaginary parts.
type Lanes<T> = [[<T as Scalar>::Real; LANES]; 2];

/// `value - known * weight`.
#[inline(always)]
fn less_product<T: Scalar>(has_avx: HasAvx, value: T, known: T, weight: T) -> T {
    let ((re, im), (known_re, known_im), (weight_re, weight_im)) = (value.parts(), known.parts(), weight.parts());
    let less =
        |sum: T::Real, a: T::Real, b: T::Real| if has_avx.can_fuse() { (-a).mul_add(b, sum) } else { sum - a * b };
    T::from_parts(
        less(less(re, known_re, weight_re), known_im, -weight_im),
        less(less(im, known_im, weight_re), known_re, weight_im),
    )
}

#[inline(always)]
fn subtract<T: Scalar>(
    has_avx: HasAvx,
    [re, im]: &mut Lanes<T>,
    [known_re, known_im]: [&[T::Real; LANES]; 2],
    weight: T,
) {
    for lane in 0..LANES {
        let (value, known) = (T::from_parts(re[lane], im[lane]), T::from_parts(known_re[lane], known_im[lane]));
        (re[lane], im[lane]) = less_product(has_avx, value, known, weight).parts();
    }
}

#[inline(always)]
fn divide<T: Scalar>(re: &mut [T::Real], im: &mut [T::Real], divisor: Divisor<T>) {
    for (re, im) in re.iter_mut().zip(im) {
        (*re, *im) = divisor.divide(T::from_parts(*re, *im)).parts();
    }
}

/// `lower` has the triangle's rows, one after the other.
#[inline(always)]
fn substitute<T: Scalar>(has_avx: HasAvx, lower: &[T], diagonal: Diagonal, mut b: MatMut<T>) {
    let (n, mut solved, mut divisors) = (b.rows(), [Lanes::<T>::default(); TRIANGLE], [None; TRIANGLE]);
    for (i, divisor) in divisors[..n].iter_mut().enumerate().filter(|_| diagonal != Diagonal::Unit) {
        *divisor =
            Some(lower[i * n + i]).filter(|pivot| diagonal == Diagonal::Stored || !pivot.is_zero()).map(Divisor::new);
    }
    for cols in blocks(b.cols(), LANES) {
        let mut strip = b.view_mut().sub(0..n, cols);
        for (i, [re, im]) in solved[..n].iter_mut().enumerate() {
            match strip.view().row_slice(i).and_then(<[T]>::first_chunk::<LANES>) {
                Some(row) => (0..LANES).for_each(|lane| (re[lane], im[lane]) = row[lane].parts()),
                None => (0..strip.cols()).for_each(|lane| (re[lane], im[lane]) = strip.view().at(i, lane).parts()),
            }
        }
        for i in 0..n {
            let mut row = solved[i];
            for (&weight, known) in lower[i * n..][..i].iter().zip(&solved) {
                subtract(has_avx, &mut row, known.each_ref(), weight);
            }
            solved[i] = row;
            if let (Some(divisor), [re, im]) = (divisors[i], &mut solved[i]) {
                divide(re, im, divisor);
            }
        }
        for (i, [re, im]) in solved[..n].iter().enumerate() {
            match strip.row_slice_mut(i).and_then(<[T]>::first_chunk_mut::<LANES>) {
                Some(row) => (0..LANES).for_each(|lane| row[lane] = T::from_parts(re[lane], im[lane])),
                None => (0..strip.cols()).for_each(|lane| *strip.at_mut(i, lane) = T::from_parts(re[lane], im[lane])),
            }
        }
    }
}

#[inline(always)]
fn lanes<R>(line: &[R], first: usize) -> &[R; LANES] {
    line[first..].first_chunk().expect("lines are padded")
}

/// Looks left, so that each column is written once. It has a line of `pitch` for each part, with zeros after its rows.
#[inline(always)]
fn eliminate<T: Scalar>(
    has_avx: HasAvx,
    columns: &mut [T::Real],
    (rows, pitch): (usize, usize),
    swaps: &mut [i64],
    pivoting: Pivoting,
) {
    let mut weights = [T::zero(); TRIANGLE];
    for (j, swap) in swaps.iter_mut().enumerate() {
        let (left, rest) = columns.split_at_mut(2 * j * pitch);
        let (re, im) = rest.split_at_mut(pitch);
        for row in 0..j {
            let known = left.chunks_exact(2 * pitch).map(|known| T::from_parts(known[row], known[pitch + row]));
            let less = |value, (known, &weight)| less_product(has_avx, value, known, weight);
            weights[row] = known.zip(&weights[..row]).fold(T::from_parts(re[row], im[row]), less);
            (re[row], im[row]) = weights[row].parts();
        }
        let mut largest = [T::Real::zero(); LANES];
        for first in (j..rows).step_by(LANES) {
            let mut values = [*lanes(re, first), *lanes(im, first)];
            for (known, &weight) in left.chunks_exact(2 * pitch).zip(&weights) {
                subtract(has_avx, &mut values, [lanes(known, first), lanes(known, pitch + first)], weight);
            }
            re[first..][..LANES].copy_from_slice(&values[0]);
            im[first..][..LANES].copy_from_slice(&values[1]);
            for (lane, largest) in largest.iter_mut().enumerate() {
                let size = values[0][lane].abs() + values[1][lane].abs();
                *largest = if size > *largest { size } else { *largest };
            }
        }
        // A NaN never wins, and ties go to the first row, as in LAPACK.
        let largest = largest.into_iter().fold(T::Real::zero(), T::Real::max);
        let is_largest = |re: &T::Real, im: &T::Real| T::from_parts(*re, *im).abs1() == largest;
        let has_it = |&first: &usize| {
            lanes(re, first).iter().zip(lanes(im, first)).fold(false, |any, (re, im)| any | is_largest(re, im))
        };
        let first =
            (j..rows).step_by(LANES).take_while(|_| pivoting == Pivoting::Partial && !largest.is_zero()).find(has_it);
        let best = first.and_then(|first| (first..rows).find(|&row| is_largest(&re[row], &im[row]))).unwrap_or(j);
        *swap = (best - j) as i64;
        columns.chunks_exact_mut(pitch).for_each(|line| line.swap(j, best));
        let (re, im) = columns[2 * j * pitch..].split_at_mut(pitch);
        let pivot = T::from_parts(re[j], im[j]);
        if !pivot.is_zero() {
            divide(&mut re[j + 1..rows], &mut im[j + 1..rows], Divisor::new(pivot));
        }
    }
}
