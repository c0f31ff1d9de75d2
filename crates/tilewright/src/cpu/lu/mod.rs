//! The CPU's primitives for LU and for solving from the factors.

mod blocked;
mod panel;
mod small;
mod triangle;

use super::gemm::block_cols;
use super::memory::with_scratch;
use super::simd::CACHE_LINE;
use super::{Cpu, Threads, copy, update};
use crate::layout::Order;
use crate::primitive::{Diagonal, Direction, Rows};
use crate::{BatchMut, BatchRef, Float, MatMut, MatRef, Pivoting, Result};

/// The largest triangle that is solved without products, which are faster beyond it, and shared by more threads.
pub(crate) fn largest_triangle<T: Float>(triangle: MatRef<T>, sides: usize) -> usize {
    match sides {
        _ if triangle.strides().1.abs() != 1 => 192,
        1 => 256,
        2..8 => 128,
        _ => 512,
    }
}

/// From here on, a triangle is copied if its rows are not contiguous, which the kernel is slower at.
const LEAST_SIDES_TO_COPY: usize = 40;
/// Moving an entry takes about as long as this many operations in a product.
const FLOPS_PER_MOVE: f64 = 12.0;

impl Cpu {
    /// This processor with one thread, if more would only pass a matrix of this shape from cache to cache.
    pub fn for_factoring<T: Float>(&self, shape: (usize, usize)) -> Option<Self> {
        blocked::is_for_one_thread::<T>(shape, || self.thread_count())
            .then_some(Self { isa: self.isa, threads: Threads::One })
    }

    /// Factors each matrix whole.
    pub fn factor_leaf<T: Float>(
        &self,
        source: Option<BatchRef<T>>,
        mut panels: BatchMut<T>,
        mut pivots: BatchMut<i64>,
        pivoting: Pivoting,
    ) -> Result<Rows> {
        for index in 0..panels.len() {
            let pivots = pivots.at_mut(index).into_dense_slice(Order::RowMajor).expect("the pivots are a dense column");
            source.inspect(|source| copy(source.at(index), panels.at_mut(index)));
            self.factor(panels.at_mut(index), pivots, pivoting)?;
        }
        Ok(Rows::Exchanged)
    }

    pub fn swap_rows<T: Float>(&self, a: MatMut<T>, pivots: MatRef<i64>, direction: Direction) {
        let (pivots, (rows, cols)) =
            (pivots.dense_slice(Order::RowMajor).expect("the pivots are a dense column"), a.shape());
        match self.team_for::<T>(FLOPS_PER_MOVE * pivots.len() as f64 * cols as f64) {
            team if team.size() == 1 => self.kernels().swap_rows(a, pivots, direction),
            team => team.for_each_block(
                a,
                (rows, cols.div_ceil(team.size()).next_multiple_of(CACHE_LINE)),
                &|_, _, strip| self.kernels().swap_rows(strip, pivots, direction),
            ),
        }
    }

    pub fn solve_lower_leaf<T: Float>(&self, lower: MatRef<T>, diagonal: Diagonal, b: MatMut<T>) -> Result<()> {
        let (kernels, (n, sides)) = (self.kernels::<T>(), b.shape());
        if lower.strides().1.abs() != 1 && sides >= LEAST_SIDES_TO_COPY && n >= LEAST_SIDES_TO_COPY {
            return with_scratch(n * n, |values| {
                let mut rows = MatMut::at_start_of(values, (n, n), Order::RowMajor);
                copy(lower, rows.view_mut());
                self.solve_lower_leaf(rows.view(), diagonal, b)
            })?;
        }
        let Some(b) = kernels.solve_vector(lower, diagonal, b) else { return Ok(()) };
        self.for_each_strip(b, n as f64, &|strip| triangle::solve_strip(kernels, lower, diagonal, strip, |_| {}))
    }

    /// The whole solve from square factors, with each strip of right sides kept in one core's cache throughout. It
    /// gives `x` back if the shapes call for products.
    pub fn solve_by_strips<'a, T: Float>(
        &self,
        factors: MatRef<T>,
        pivots: MatRef<i64>,
        x: MatMut<'a, T>,
    ) -> Result<Option<MatMut<'a, T>>> {
        let (kernels, (n, sides)) = (self.kernels::<T>(), x.shape());
        if n == 0 || sides < 2 || n > largest_triangle(factors, sides) || factors.strides().1 != 1 {
            return Ok(Some(x));
        }
        let pivots = pivots.dense_slice(Order::RowMajor).expect("the pivots are a dense column");
        self.for_each_strip(x, 2.0 * n as f64, &|strip| triangle::solve_with_factors(kernels, factors, pivots, strip))
            .map(|()| None)
    }

    /// Deals the columns of `b` out in strips that fit the cache, to as many threads as the work can keep busy.
    fn for_each_strip<T: Float>(
        &self,
        b: MatMut<T>,
        flops_per_entry: f64,
        work: &(dyn Fn(MatMut<T>) -> Result<()> + Sync),
    ) -> Result<()> {
        let (kernels, (n, sides)) = (self.kernels::<T>(), b.shape());
        // Narrow strips run at about half the speed of a product.
        let team = self.team_for::<T>(2.0 * (flops_per_entry + FLOPS_PER_MOVE) * n as f64 * sides as f64);
        let strip = sides.div_ceil(team.size()).next_multiple_of(CACHE_LINE / size_of::<T>());
        let strip = strip.min(block_cols(kernels, n.max(kernels.depth)));
        team.try_for_each_part(b.into_pieces_of((n, strip)), &|(_, _, strip)| work(strip))
    }
}

/// Fills each of `results` with NaN if the same row of `diagonals` holds a zero, an Inf or a NaN.
pub(crate) fn spoil<T: Float>(diagonals: MatRef<T>, mut results: BatchMut<T>) {
    for index in 0..results.len() {
        if diagonals
            .sub(index..index + 1, 0..diagonals.cols())
            .iter()
            .any(|pivot| pivot.is_zero() || !pivot.is_finite())
        {
            update(results.at_mut(index), |_| T::nan());
        }
    }
}
