//! The recursive factorisation of a panel, in a column-major copy.

use super::triangle::solve_strip;
use crate::cpu::simd::{CACHE_LINE, Cache, Kernels, LEAF, spaced};
use crate::layout::{Order, blocks};
use crate::primitive::{Diagonal, Direction};
use crate::{Float, MatMut, Pivoting, Result};

/// The part of the columns that an update works on at a time, so that it stays in L1.
const UPDATE_BYTES: usize = 24 << 10;

/// Scratch space for a panel's columns. Each has zeros after it, so that kernels may run on to the end of a vector.
pub(super) struct Panel<'a, T: Float> {
    kernels: &'a Kernels<T>,
    /// With the zeros.
    padded: MatMut<'a, T>,
    rows: usize,
}

fn pitch<T>(rows: usize) -> usize {
    spaced::<T>(rows + CACHE_LINE / size_of::<T>())
}

impl<'a, T: Float> Panel<'a, T> {
    pub fn len((rows, cols): (usize, usize)) -> usize {
        pitch::<T>(rows) * cols
    }

    pub fn new(kernels: &'a Kernels<T>, scratch: &'a mut [T], (rows, cols): (usize, usize)) -> Self {
        let (pitch, scratch) = (pitch::<T>(rows), &mut scratch[..Self::len((rows, cols))]);
        scratch.chunks_exact_mut(pitch).for_each(|column| column[rows..].fill(T::zero()));
        Self { kernels, padded: MatMut::at_start_of(scratch, (pitch, cols), Order::ColMajor), rows }
    }

    pub fn matrix(&mut self) -> MatMut<'_, T> {
        self.padded.view_mut().split_rows(self.rows).0
    }

    pub fn factor(&mut self, pivots: &mut [i64], pivoting: Pivoting) -> Result<()> {
        factor(self.kernels, self.padded.view_mut(), self.rows, pivots, pivoting)
    }
}

/// `a` has `rows` and then zeros.
fn factor<T: Float>(
    kernels: &Kernels<T>,
    a: MatMut<T>,
    rows: usize,
    pivots: &mut [i64],
    pivoting: Pivoting,
) -> Result<()> {
    let (cols, whole_vectors) = (a.cols(), |rows: usize| (rows + kernels.lanes - 1) & !(kernels.lanes - 1));
    if cols <= LEAF {
        kernels.factor_leaf(a.split_rows(whole_vectors(rows)).0, pivots, pivoting);
        return Ok(());
    }
    let half = cols.div_ceil(2).next_multiple_of(LEAF);
    let ((mut left, mut right), (first, later)) = (a.split_cols(half), pivots.split_at_mut(half));
    factor(kernels, left.view_mut(), rows, first, pivoting)?;
    kernels.swap_rows(right.view_mut(), first, Direction::Forward);

    let ((l11, mut l21), (mut u12, mut a22)) = (left.split_rows(half), right.split_rows(half));
    solve_strip(kernels, l11.view(), Diagonal::Unit, u12.view_mut(), |_| {})?;
    // Vectors run down the columns, so this is the transposed product.
    let step = (UPDATE_BYTES / size_of::<T>() / half).next_multiple_of(kernels.tile_cols);
    for part in blocks(whole_vectors(rows - half), step) {
        let multipliers =
            kernels.right_in_place(l21.view().sub(part.clone(), 0..half).t()).expect("contiguous columns");
        let target = a22.view_mut().sub(part, 0..cols - half).t();
        kernels.multiply((-T::one(), T::one()), u12.view().t(), multipliers, target, Cache::Warm);
    }

    factor(kernels, a22, rows - half, later, pivoting)?;
    kernels.swap_rows(l21.view_mut(), later, Direction::Forward);
    Ok(())
}
