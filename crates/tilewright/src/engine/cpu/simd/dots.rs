//! Matrix × vector for a matrix whose rows are contiguous.

use num_traits::Zero;

use super::table::Kernels;
use super::vector::{Vector, unaligned_head};
use super::{CACHE_LINE, needs_prefetch, prefetch};
use crate::{Float, MatMut, MatRef};

/// Sums for each row, so that a multiply-add need not wait for the one before.
const CHAINS: usize = 2;

impl<T: Float> Kernels<T> {
    /// `y = alpha * a * x + beta * y`, for a column `y`.
    pub fn dots(&self, (alpha, beta): (T, T), a: MatRef<T>, x: &[T], y: MatMut<T>) {
        assert!(a.cols() == x.len() && y.shape() == (a.rows(), 1) && (a.strides().1 == 1 || x.len() == 1));
        // SAFETY: tables are handed out only if the processor can run them, and the shapes were checked.
        unsafe { (self.dots)(alpha, a, x, beta, y) }
    }
}

/// `ROWS` share each load of the vector. More keep more loads in flight, and a tile's still fit the registers.
///
/// # Safety
/// The processor must have `V`'s instruction set, and the arguments be as [`Kernels::dots`] checks.
#[inline(always)]
pub(super) unsafe fn dots<V: Vector, const ROWS: usize>(
    alpha: V::Scalar,
    a: MatRef<V::Scalar>,
    x: &[V::Scalar],
    beta: V::Scalar,
    mut y: MatMut<V::Scalar>,
) {
    let (rows, pitch) = (a.rows(), a.strides().0);
    let mut finish = |row: usize, sum: V::Scalar| {
        let entry = y.at_mut(row, 0);
        *entry = if beta.is_zero() { alpha * sum } else { alpha * sum + beta * *entry };
    };
    // SAFETY: these are rows of the matrix, each as long as the vector.
    unsafe {
        for first in (0..rows / ROWS * ROWS).step_by(ROWS) {
            let sums = sums::<V, ROWS>(a.as_ptr().offset(first as isize * pitch), pitch, x);
            sums.into_iter().enumerate().for_each(|(row, sum)| finish(first + row, sum));
        }
        for row in rows / ROWS * ROWS..rows {
            finish(row, sums::<V, 1>(a.as_ptr().offset(row as isize * pitch), pitch, x)[0]);
        }
    }
}

/// A row's arithmetic is the same for any `N`.
///
/// # Safety
/// The processor must have `V`'s instruction set, and `a` start `N` rows that are as long as `x`.
#[inline(always)]
pub(super) unsafe fn sums<V: Vector, const N: usize>(
    a: *const V::Scalar,
    pitch: isize,
    x: &[V::Scalar],
) -> [V::Scalar; N] {
    let (round, mut totals) = (CHAINS * V::LANES, [V::Scalar::zero(); N]);
    // SAFETY: the caller's contract. Each load lies within the rows.
    unsafe {
        let mut chains = [[V::splat(V::Scalar::zero()); N]; CHAINS];
        // This only rotates the sums through the lanes of both chains, so the result's bits do not depend on it.
        let mut done = unaligned_head::<V>(a, x.len(), pitch);
        if done > 0 {
            let factor = V::load_last(x.as_ptr(), done);
            for (row, sum) in chains[CHAINS - 1].iter_mut().enumerate() {
                *sum = V::load_last(a.offset(row as isize * pitch), done).mul_add(factor, *sum);
            }
        }
        let is_cold = needs_prefetch::<V::Scalar>(x.len(), pitch);
        while done + round <= x.len() {
            if is_cold {
                for start in (done..done + round).step_by(CACHE_LINE / size_of::<V::Scalar>()) {
                    (N..2 * N).for_each(|row| prefetch(a.wrapping_offset(row as isize * pitch).wrapping_add(start)));
                }
            }
            for (chain, sums) in chains.iter_mut().enumerate() {
                let start = done + chain * V::LANES;
                let factor = V::load(x.as_ptr().add(start));
                for (row, sum) in sums.iter_mut().enumerate() {
                    *sum = V::load(a.offset(row as isize * pitch).add(start)).mul_add(factor, *sum);
                }
            }
            done += round;
        }
        for sums in &mut chains {
            let len = (x.len() - done).min(V::LANES);
            if len > 0 {
                let from = x.as_ptr().add(done);
                let factor = if len < V::LANES { V::load_first(from, len) } else { V::load(from) };
                for (row, sum) in sums.iter_mut().enumerate() {
                    let from = a.offset(row as isize * pitch).add(done);
                    *sum = if len < V::LANES { V::load_first(from, len) } else { V::load(from) }.mul_add(factor, *sum);
                }
            }
            done += len;
        }
        for (row, total) in totals.iter_mut().enumerate() {
            *total = chains[0][row].add(chains[1][row]).sum_of_lanes();
        }
    }
    totals
}
