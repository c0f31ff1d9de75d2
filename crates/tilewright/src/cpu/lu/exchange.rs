//! Row exchanges outside a factorisation.

use super::{FLOPS_PER_MOVE, dense};
use crate::cpu::Cpu;
use crate::cpu::simd::CACHE_LINE;
use crate::primitive::Direction;
use crate::{Float, MatMut, MatRef};

/// In a matrix with fewer rows or columns, working out where each row ends up costs more than it saves.
const LEAST_TO_GATHER: usize = 64;

impl Cpu {
    pub fn swap_rows<T: Float>(&self, a: MatMut<T>, pivots: MatRef<i64>, direction: Direction) {
        let (pivots, (rows, cols)) = (dense(pivots), a.shape());
        let gathers = a.view().strides().0 == 1 && pivots.len() == rows && rows.min(cols) >= LEAST_TO_GATHER;
        let sources = gathers.then(|| sources(pivots, direction));
        let exchange = |strip: MatMut<T>| match &sources {
            Some(sources) => gather(strip.t(), sources),
            None => self.kernels().swap_rows(strip, pivots, direction),
        };
        match self.team_for::<T>(FLOPS_PER_MOVE * pivots.len() as f64 * cols as f64) {
            team if team.size() == 1 => exchange(a),
            team => {
                let width = cols.div_ceil(team.size()).next_multiple_of(CACHE_LINE);
                team.for_each_block(a, (rows, width), &|_, _, strip| exchange(strip))
            }
        }
    }
}

/// The row that the exchanges bring to each place.
fn sources(pivots: &[i64], direction: Direction) -> Vec<usize> {
    let mut rows = Vec::from_iter(0..pivots.len());
    let exchange = |(row, &distance): (usize, &i64)| rows.swap(row, row + distance as usize);
    match direction {
        Direction::Forward => pivots.iter().enumerate().for_each(exchange),
        Direction::Backward => pivots.iter().enumerate().rev().for_each(exchange),
    }
    rows
}

/// Rearranges each contiguous line in one pass.
fn gather<T: Float>(mut lines: MatMut<T>, sources: &[usize]) {
    let mut old = vec![T::zero(); sources.len()];
    for index in 0..lines.rows() {
        let line = lines.row_slice_mut(index).expect("contiguous lines");
        old.copy_from_slice(line);
        line.iter_mut().zip(sources).for_each(|(value, &source)| *value = old[source]);
    }
}
