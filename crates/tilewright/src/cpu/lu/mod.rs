//! The CPU's primitives for LU and for solving from the factors.

mod blocked;
mod exchange;
mod panel;
mod small;
mod triangle;

use super::gemm::block_cols;
use super::memory::{with_room, with_scratch};
use super::simd::CACHE_LINE;
use super::threads::Team;
use super::{Cpu, Threads, copy, update};
use crate::layout::Order;
use crate::primitive::{Diagonal, Rows};
use crate::{BatchMut, BatchRef, Float, Mat, MatMut, MatRef, Pivoting, Result};

/// The largest triangle that is solved without products, which are faster beyond it, and shared by more threads.
pub(crate) fn largest_triangle<T: Float>(triangle: MatRef<T>, sides: usize) -> usize {
    match sides {
        _ if triangle.strides().1.abs() != 1 => 192,
        1 => 256,
        2..8 => 128,
        _ => 512,
    }
}

/// Whether a whole solve should keep each strip of right sides in one core's cache throughout, or else use products.
fn suits_strips<T: Float>(factors: MatRef<T>, sides: usize) -> bool {
    // These give the threads a strip each, and no waits between products.
    let largest = if (64..=256).contains(&sides) { 1024 } else { largest_triangle(factors, sides) };
    sides >= 2 && (1..=largest).contains(&factors.rows()) && factors.strides().1 == 1
}

/// Whether one right side needs no products. A small solve would spend half its time finding that out step by step.
fn suits_one<T: Float>(factors: MatRef<T>, sides: usize) -> bool {
    sides == 1 && factors.strides().1 == 1 && (2..=largest_triangle(factors, 1)).contains(&factors.rows())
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
            source.inspect(|source| copy(source.at(index), panels.at_mut(index)));
            self.factor(panels.at_mut(index), dense_mut(pivots.at_mut(index)), pivoting)?;
        }
        Ok(Rows::Exchanged)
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
        let (team, width) = self.strips::<T>((n, sides), n as f64);
        team.try_for_each_part(b.into_pieces_of((n, width)), &|(_, _, strip)| {
            triangle::solve_strip(kernels, lower, diagonal, strip, |_| {})
        })
    }

    /// Overwrites `x` with the solution from square factors. If the shapes call for products, it says no instead.
    pub fn solve<T: Float>(&self, factors: MatRef<T>, pivots: MatRef<i64>, mut x: MatMut<T>) -> Result<bool> {
        let (kernels, pivots, (n, sides)) = (self.kernels::<T>(), dense(pivots), x.shape());
        if suits_one(factors, sides)
            && let Some(x) = x.view_mut().into_dense_slice(Order::RowMajor)
        {
            triangle::solve_one(kernels, (factors, pivots), x);
            return Ok(true);
        }
        if !suits_strips(factors, sides) {
            return Ok(false);
        }
        let (team, width) = self.strips::<T>((n, sides), 2.0 * n as f64);
        team.try_for_each_part(x.into_pieces_of((n, width)), &|(_, _, strip)| {
            with_scratch(kernels.packed_len(strip.shape()), |packed| {
                triangle::solve_into_packed(kernels, (factors, pivots), strip.view(), packed);
                kernels.unpack_right(packed, strip);
            })
        })?;
        Ok(true)
    }

    /// The same, into a new matrix.
    pub fn solution<T: Float>(&self, factors: MatRef<T>, pivots: MatRef<i64>, b: MatRef<T>) -> Result<Option<Mat<T>>> {
        let (kernels, pivots, (n, sides)) = (self.kernels::<T>(), dense(pivots), b.shape());
        if suits_one(factors, sides) {
            let mut x = with_room(n, 1)?;
            x.extend((0..n).map(|row| b.at(row, 0)));
            triangle::solve_one(kernels, (factors, pivots), &mut x);
            return Mat::from_vec(x, n, 1, Order::RowMajor).map(Some);
        }
        // Copying `b` first would put all of it in one core's cache.
        let fill =
            |cols, packed: &mut [T]| triangle::solve_into_packed(kernels, (factors, pivots), b.sub(0..n, cols), packed);
        let by_strips = || kernels.unpacked_strips((n, sides), self.strips::<T>((n, sides), 2.0 * n as f64), &fill);
        suits_strips(factors, sides).then(by_strips).transpose()
    }

    /// As many threads as the right sides can keep busy, and a width for their strips that fits the cache.
    fn strips<T: Float>(&self, (n, sides): (usize, usize), flops_per_entry: f64) -> (Team<'_>, usize) {
        let kernels = self.kernels::<T>();
        // Narrow strips run at about half the speed of a product.
        let team = self.team_for::<T>(2.0 * (flops_per_entry + FLOPS_PER_MOVE) * n as f64 * sides as f64);
        let width = sides.div_ceil(team.size()).next_multiple_of(CACHE_LINE / size_of::<T>());
        (team, width.min(block_cols(kernels, n.max(kernels.depth))))
    }
}

fn dense(pivots: MatRef<'_, i64>) -> &[i64] {
    pivots.dense_slice(Order::RowMajor).expect("the pivots are a dense column")
}

fn dense_mut(pivots: MatMut<'_, i64>) -> &mut [i64] {
    pivots.into_dense_slice(Order::RowMajor).expect("the pivots are a dense column")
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
