//! Row exchanges outside a factorisation.

use super::{FLOPS_PER_MOVE, dense};
use crate::core::primitive::Direction;
use crate::engine::cpu::Cpu;
use crate::engine::cpu::memory::with_scratch;
use crate::engine::cpu::simd::CACHE_LINE;
use crate::{Float, MatMut, MatRef, Result};

/// In a matrix with fewer rows or columns, working out where each row ends up costs more than it saves.
const LEAST_TO_GATHER: usize = 64;

impl Cpu {
    pub fn exchange<T: Float>(&self, a: MatMut<T>, pivots: MatRef<i64>, direction: Direction) -> Result<()> {
        let (pivots, (rows, cols)) = (dense(pivots), a.shape());
        let gathers = a.view().strides().0 == 1 && pivots.len() == rows && rows.min(cols) >= LEAST_TO_GATHER;
        let sources = gathers.then(|| sources(pivots, direction));
        let exchange = |strip: MatMut<T>| match &sources {
            Some(sources) => with_scratch(rows, |old| gather(strip.t(), sources, old)),
            None => {
                self.kernels().swap_rows(strip, pivots, direction);
                Ok(())
            }
        };
        match self.team_for::<T>(FLOPS_PER_MOVE * pivots.len() as f64 * cols as f64) {
            team if team.size() == 1 => exchange(a),
            team => {
                let width = cols.div_ceil(team.size()).next_multiple_of(CACHE_LINE);
                team.try_for_each_part(a.into_pieces_of((rows, width)), &|(_, _, strip)| exchange(strip))
            }
        }
    }
}

/// The row that the exchanges bring to each place.
fn sources(pivots: &[i64], direction: Direction) -> Vec<usize> {
    let mut rows = Vec::from_iter(0..pivots.len());
    swap_entries(&mut rows, pivots, direction);
    rows
}

/// The exchanges in a single column. On a short one, this saves the kernel's own pass over the pivots to check them.
#[inline]
pub(super) fn swap_entries<T>(column: &mut [T], pivots: &[i64], direction: Direction) {
    let exchange = |(row, &distance): (usize, &i64)| column.swap(row, row + distance as usize);
    match direction {
        Direction::Forward => pivots.iter().enumerate().for_each(exchange),
        Direction::Backward => pivots.iter().enumerate().rev().for_each(exchange),
    }
}

/// Rearranges each contiguous line in one pass, through a copy of it in `old`.
fn gather<T: Float>(mut lines: MatMut<T>, sources: &[usize], old: &mut [T]) {
    for index in 0..lines.rows() {
        let line = lines.row_slice_mut(index).expect("contiguous lines");
        old.copy_from_slice(line);
        line.iter_mut().zip(sources).for_each(|(value, &source)| *value = old[source]);
    }
}
