//! A panel that is factored in a column-major copy.

use std::ops::Range;

use super::recursion::{self, Halves};
use super::triangle::solve_strip;
use crate::core::layout::{Order, blocks};
use crate::core::primitive::{Diagonal, Direction};
use crate::engine::cpu::simd::{CACHE_LINE, Cache, Kernels, spaced};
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
        let cols = self.padded.cols();
        recursion::factor(&mut Factoring { panel: self, pivots, pivoting }, 0..cols)
    }

    fn whole_vectors(&self, rows: usize) -> usize {
        (rows + self.kernels.lanes - 1) & !(self.kernels.lanes - 1)
    }
}

struct Factoring<'a, 'p, T: Float> {
    panel: &'a mut Panel<'p, T>,
    pivots: &'a mut [i64],
    pivoting: Pivoting,
}

impl<T: Float> Halves for Factoring<'_, '_, T> {
    fn factor_leaf(&mut self, cols: Range<usize>) {
        let (kernels, rows) = (self.panel.kernels, self.panel.whole_vectors(self.panel.rows - cols.start));
        let (left, rest) = self.panel.padded.view_mut().split_rows(cols.start).1.split_cols(cols.start);
        let ((leaf, right), pivots) = (rest.split_cols(cols.len()), &mut self.pivots[cols]);
        kernels.factor_leaf(leaf.split_rows(rows).0, pivots, self.pivoting);
        [left, right]
            .into_iter()
            .filter(|side| side.cols() > 0)
            .for_each(|side| kernels.swap_rows(side, pivots, Direction::Forward));
    }

    fn update(&mut self, left: Range<usize>, end: usize) -> Result<()> {
        let (kernels, half, below) =
            (self.panel.kernels, left.len(), self.panel.whole_vectors(self.panel.rows - left.end));
        let (left, right) =
            self.panel.padded.view_mut().sub(left.start..left.end + below, left.start..end).split_cols(half);
        let ((l11, l21), (mut u12, mut a22)) = (left.split_rows(half), right.split_rows(half));
        solve_strip(kernels, l11.view(), Diagonal::Unit, u12.view_mut(), |_| {})?;
        // Vectors run down the columns, so this is the transposed product.
        for part in blocks(below, (UPDATE_BYTES / size_of::<T>() / half).next_multiple_of(kernels.tile_cols)) {
            let multipliers =
                kernels.right_in_place(l21.view().sub(part.clone(), 0..half).t()).expect("contiguous columns");
            let target = a22.view_mut().sub(part, 0..u12.cols()).t();
            kernels.multiply((-T::one(), T::one()), u12.view().t(), multipliers, target, Cache::Warm);
        }
        Ok(())
    }
}
