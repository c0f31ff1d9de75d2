//! Right-looking blocked elimination, with recursive panels and look-ahead.

use std::ops::Range;

use crate::backend::{Backend, ViewsMut};
use crate::ops::triangular::{halve, solve_lower};
use crate::primitive::{Diagonal, Direction};
use crate::{Float, Pivoting, Result};

#[derive(Clone, Copy)]
pub(super) struct Elimination<'a> {
    pub backend: &'a Backend,
    pub pivoting: Pivoting,
    /// The columns in a block step, unless the back end is to choose.
    pub block: Option<usize>,
}

impl Elimination<'_> {
    /// Overwrites each `a` with L and U. There is one pivot for each diagonal entry.
    pub fn factor<T: Float>(self, mut a: ViewsMut<T>, mut pivots: ViewsMut<i64>) -> Result<()> {
        let (rows, cols) = a.shape();
        let width_at = |start: usize| {
            let block = self.block.unwrap_or_else(|| self.backend.lu_block((rows - start, cols - start)));
            block.min(rows.min(cols) - start)
        };
        let mut columns = 0..width_at(0);
        self.factor_panel(a.view_mut().block(0..rows, columns.clone()), pivots.view_mut().split_rows(columns.end).0)?;
        while !columns.is_empty() {
            let next = columns.end..columns.end + width_at(columns.end);
            self.advance(a.view_mut(), pivots.view_mut(), columns, next.len())?;
            columns = next;
        }
        Ok(())
    }

    /// Without pivoting only the top square is factored. The rows below it are left to [`Self::advance`].
    fn factor_panel<T: Float>(self, panel: ViewsMut<T>, pivots: ViewsMut<i64>) -> Result<()> {
        let width = panel.shape().1;
        if width == 0 {
            return Ok(());
        }
        let panel = if self.pivoting == Pivoting::None { panel.split_rows(width).0 } else { panel };
        match self.backend.widest_leaf::<T>(panel.shape().0, panel.len())? {
            leaf if width <= leaf => self.backend.factor_leaf(None, panel, pivots, self.pivoting),
            leaf => Self { block: Some(halve(width, leaf)), ..self }.factor(panel, pivots),
        }
    }

    /// One block step: applies the panel in `columns` to both sides of it, and factors the next.
    fn advance<T: Float>(
        self,
        a: ViewsMut<T>,
        pivots: ViewsMut<i64>,
        columns: Range<usize>,
        next_width: usize,
    ) -> Result<()> {
        let (backend, width) = (self.backend, columns.len());
        let (left, rest) = a.split_rows(columns.start).1.split_cols(columns.start);
        let (panel, mut right) = rest.split_cols(width);
        let (l11, mut l21) = panel.split_rows(width);
        let (exchanges, later) = pivots.split_rows(columns.start).1.split_rows(width);
        let (exchanges, next_pivots) = (exchanges.view(), later.split_rows(next_width).0);
        let exchange = |backend: &Backend, side: ViewsMut<T>| match self.pivoting {
            Pivoting::Partial => backend.swap_rows(side, exchanges, Direction::Forward),
            Pivoting::None => Ok(()),
        };

        if self.pivoting == Pivoting::None {
            solve_lower(backend, l11.view().t(), Diagonal::Pivots, l21.view_mut().t())?;
        }
        exchange(backend, right.view_mut())?;
        let (mut u12, mut a22) = right.split_rows(width);
        solve_lower(backend, l11.view(), Diagonal::Unit, u12.view_mut())?;
        if !backend.looks_ahead(a22.shape(), a22.len()) {
            backend.subtract_products(l21.view(), u12.view(), a22.view_mut())?;
            exchange(backend, left)?;
            return self.factor_panel(a22.split_cols(next_width).0, next_pivots);
        }

        let ((mut next_panel, far), (above_next, above_far)) = (a22.split_cols(next_width), u12.split_cols(next_width));
        backend.subtract_products(l21.view(), above_next.view(), next_panel.view_mut())?;
        backend.both(
            || self.factor_panel(next_panel, next_pivots),
            |beside| exchange(beside, left).and_then(|()| beside.subtract_products(l21.view(), above_far.view(), far)),
        )
    }
}
