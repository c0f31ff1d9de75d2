//! The CPU's primitives for LU and for solving from the factors.

pub(super) mod leaf;

use super::memory::with_scratch;
use super::{Cpu, copy, update};
use crate::layout::Order;
use crate::primitive::{Diagonal, Direction};
use crate::{BatchMut, BatchRef, Float, MatMut, MatRef, Pivoting, Result};

pub(crate) const LEAF: usize = 16;
pub(crate) const DEFAULT_BLOCK: usize = 256;

/// Moving an entry that is not in cache takes about as long as this many operations in a product.
const FLOPS_PER_MOVE: f64 = 64.0;

impl Cpu {
    pub fn factor_leaf<T: Float>(
        &self,
        source: Option<BatchRef<T>>,
        mut panels: BatchMut<T>,
        mut pivots: BatchMut<i64>,
        pivoting: Pivoting,
    ) -> Result<()> {
        let (rows, cols) = panels.shape();
        with_scratch(rows * cols, |columns| {
            for index in 0..panels.len() {
                let pivots =
                    pivots.at_mut(index).into_dense_slice(Order::RowMajor).expect("the pivots are a dense column");
                copy(source.unwrap_or(panels.view()).at(index), MatMut::col_major(columns, rows, cols)?);
                self.kernels().factor_columns(columns, pivots, pivoting);
                copy(MatRef::col_major(columns, rows, cols)?, panels.at_mut(index));
            }
            Ok(())
        })?
    }

    pub fn swap_rows<T: Float>(&self, a: MatMut<T>, pivots: MatRef<i64>, direction: Direction) {
        let pivots = pivots.dense_slice(Order::RowMajor).expect("the pivots are a dense column");
        let exchanges = || {
            (0..pivots.len())
                .map(|step| if direction == Direction::Forward { step } else { pivots.len() - 1 - step })
                .map(|row| (row, row + pivots[row] as usize))
                .filter(|(row, partner)| row != partner)
        };
        self.for_each_strip(a, 2.0 * FLOPS_PER_MOVE * pivots.len() as f64, &|mut strip| {
            if strip.row_slice_mut(0).is_some() {
                for (row, partner) in exchanges() {
                    let (mut above, mut below) = strip.view_mut().split_rows(partner);
                    if let (Some(first), Some(second)) = (above.row_slice_mut(row), below.row_slice_mut(0)) {
                        first.swap_with_slice(second);
                    }
                }
                return;
            }
            for col in 0..strip.cols() {
                for (row, partner) in exchanges() {
                    let value = strip.view().at(row, col);
                    *strip.at_mut(row, col) = std::mem::replace(strip.at_mut(partner, col), value);
                }
            }
        });
    }

    pub fn solve_lower_leaf<T: Float>(&self, lower: MatRef<T>, diagonal: Diagonal, b: MatMut<T>) {
        let flops_per_column = FLOPS_PER_MOVE * lower.rows() as f64;
        self.for_each_strip(b, flops_per_column, &|strip| self.kernels().solve_lower(lower, diagonal, strip));
    }

    /// Deals the columns of `a` out to as many threads as the work can keep busy.
    fn for_each_strip<T: Float>(&self, a: MatMut<T>, flops_per_column: f64, work: &(dyn Fn(MatMut<T>) + Sync)) {
        let (rows, cols) = a.shape();
        let team = self.team(flops_per_column * cols as f64);
        team.for_each_block(a, (rows, cols.div_ceil(team.size()).next_multiple_of(LEAF)), &|_, _, strip| work(strip));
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
