//! A matrix that fits the cache, factored where it lies.

use std::ops::Range;

use super::recursion::{self, Halves};
use crate::core::layout::Order;
use crate::core::primitive::{Diagonal, Direction};
use crate::engine::cpu::memory::with_scratch;
use crate::engine::cpu::simd::{Cache, Kernels, LEAF, transpose};
use crate::{Float, MatMut, Pivoting, Result};

struct Factoring<'a, T: Float> {
    kernels: &'a Kernels<T>,
    a: MatMut<'a, T>,
    pivots: &'a mut [i64],
    pivoting: Pivoting,
    /// Room for a leaf's columns.
    scratch: &'a mut [T],
}

/// For a matrix with contiguous rows, no wider than it is tall.
pub(super) fn factor<T: Float>(
    kernels: &Kernels<T>,
    a: MatMut<T>,
    pivots: &mut [i64],
    pivoting: Pivoting,
) -> Result<()> {
    let (rows, cols) = a.shape();
    with_scratch((rows + kernels.lanes) * LEAF, |scratch| {
        recursion::factor(&mut Factoring { kernels, a, pivots, pivoting, scratch }, 0..cols)
    })?
}

impl<T: Float> Halves for Factoring<'_, T> {
    fn update(&mut self, left: Range<usize>, end: usize) -> Result<()> {
        let (rows, half) = (left.start..self.a.rows(), left.len());
        let (left, right) = self.a.view_mut().sub(rows, left.start..end).split_cols(half);
        let ((l11, l21), (mut u12, a22)) = (left.split_rows(half), right.split_rows(half));
        self.kernels.solve_in_place(l11.view(), Diagonal::Unit, u12.view_mut());
        let u12 = self.kernels.right_in_place(u12.view()).expect("contiguous rows");
        self.kernels.multiply((-T::one(), T::one()), l21.view(), u12, a22, Cache::Warm);
        Ok(())
    }

    fn factor_leaf(&mut self, cols: Range<usize>) {
        let (mut below, pivots, lanes) =
            (self.a.view_mut().split_rows(cols.start).1, &mut self.pivots[cols.clone()], self.kernels.lanes);
        let (rows, padded) = (below.rows(), (below.rows() + lanes - 1) & !(lanes - 1));
        if padded > rows {
            self.scratch
                .chunks_mut(padded)
                .take(cols.len())
                .for_each(|column| column[padded - lanes..].fill(T::zero()));
        }
        let mut leaf = MatMut::at_start_of(self.scratch, (padded, cols.len()), Order::ColMajor);
        transpose(below.view().sub(0..rows, cols.clone()), leaf.view_mut().split_rows(rows).0.t());
        self.kernels.factor_leaf(leaf.view_mut(), pivots, self.pivoting);
        self.kernels.swap_rows(below.view_mut(), pivots, Direction::Forward);
        transpose(leaf.split_rows(rows).0.view().t(), below.sub(0..rows, cols));
    }
}
