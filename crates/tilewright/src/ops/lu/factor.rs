//! Right-looking blocked elimination, with recursive panels.

use std::ops::Range;

use crate::backend::{Backend, ViewMut};
use crate::layout::blocks;
use crate::ops::triangular::{halve, solve_lower};
use crate::primitive::{Diagonal, Direction, Gemm};
use crate::{Float, Pivoting, Result};

pub(super) struct Elimination<'a> {
    pub backend: &'a Backend,
    pub pivoting: Pivoting,
}

impl Elimination<'_> {
    /// Overwrites `a` with L and U, `block` columns at a time. There is one pivot for each diagonal entry.
    pub fn factor<T: Float>(&self, mut a: ViewMut<T>, mut pivots: ViewMut<i64>, block: usize) -> Result<()> {
        blocks(pivots.rows(), block).try_for_each(|columns| self.eliminate(a.view_mut(), pivots.view_mut(), columns))
    }

    /// One block step: factors `columns`, then brings the columns on both sides up to date.
    fn eliminate<T: Float>(&self, a: ViewMut<T>, pivots: ViewMut<i64>, columns: Range<usize>) -> Result<()> {
        let (backend, width) = (self.backend, columns.len());
        let (_, unfinished) = a.split_rows(columns.start);
        let (left, rest) = unfinished.split_cols(columns.start);
        let (mut panel, mut right) = rest.split_cols(width);
        let mut pivots = pivots.sub(columns, 0..1);

        if width <= backend.leaf_size() {
            backend.factor_leaf(panel.view_mut(), pivots.view_mut(), self.pivoting)?;
        } else {
            self.factor(panel.view_mut(), pivots.view_mut(), halve(width, backend.leaf_size()))?;
        }
        if self.pivoting == Pivoting::Partial {
            backend.swap_rows(left, pivots.view(), Direction::Forward)?;
            backend.swap_rows(right.view_mut(), pivots.view(), Direction::Forward)?;
        }
        let (l11, l21) = panel.split_rows(width);
        let (mut u12, a22) = right.split_rows(width);
        solve_lower(backend, l11.view(), Diagonal::Unit, u12.view_mut())?;
        backend.gemm(Gemm::subtract(l21.view(), u12.view(), a22))
    }
}
