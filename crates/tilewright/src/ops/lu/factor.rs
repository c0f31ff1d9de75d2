//! Right-looking blocked elimination, with recursive panels and look-ahead.

use std::ops::Range;

use crate::backend::{Backend, ViewsMut};
use crate::ops::triangular::{halve, solve_together};
use crate::primitive::{Diagonal, Direction, LowerSystem, Rows};
use crate::{Float, Pivoting, Result};

#[derive(Clone, Copy)]
pub(super) struct Elimination<'a> {
    pub backend: &'a Backend,
    pub pivoting: Pivoting,
    /// The columns in a block step, unless the back end is to choose.
    pub block: Option<usize>,
    /// Not inside a panel, which is itself being factored ahead.
    pub may_look_ahead: bool,
}

impl Elimination<'_> {
    /// Overwrites each `a` with L and U. There is one pivot for each diagonal entry.
    pub fn factor<T: Float>(self, mut a: ViewsMut<T>, mut pivots: ViewsMut<i64>) -> Result<()> {
        let (rows, cols) = a.shape();
        let width_at = |start: usize| {
            // On the host, the card's memory decides, and the caller's block size applies inside each panel.
            let chosen = self.block.filter(|_| self.backend.card().is_none());
            let block =
                chosen.unwrap_or_else(|| self.backend.lu_block::<T>((rows - start, cols - start), self.pivoting));
            block.min(rows.min(cols) - start)
        };
        let mut columns = 0..width_at(0);
        let mut panel_rows = self
            .factor_panel(a.view_mut().block(0..rows, columns.clone()), pivots.view_mut().split_rows(columns.end).0)?;
        while !columns.is_empty() {
            let next = columns.end..columns.end + width_at(columns.end);
            panel_rows = self.advance(a.view_mut(), pivots.view_mut(), (columns, panel_rows), next.len())?;
            columns = next;
        }
        Ok(())
    }

    /// Without pivoting only the top square is factored. The rows below it are left to [`Self::advance`].
    fn factor_panel<T: Float>(self, panel: ViewsMut<T>, pivots: ViewsMut<i64>) -> Result<Rows> {
        let width = panel.shape().1;
        if width == 0 {
            return Ok(Rows::Exchanged);
        }
        let panel = if self.pivoting == Pivoting::None { panel.split_rows(width).0 } else { panel };
        if let Some(card) = self.backend.card() {
            let factor = |panel: ViewsMut<T>, pivots: ViewsMut<i64>| {
                Elimination { backend: &card.backend, ..self }.factor(panel, pivots)
            };
            return card.factor_panel(panel, pivots, factor).map(|()| Rows::Exchanged);
        }
        match self.backend.widest_leaf::<T>(panel.shape().0, panel.len(), self.pivoting)? {
            leaf if width <= leaf => self.backend.factor_leaf(None, panel, pivots, self.pivoting),
            leaf => Self { block: Some(halve(width, leaf)), may_look_ahead: false, ..self }
                .factor(panel, pivots)
                .map(|()| Rows::Exchanged),
        }
    }

    /// One block step: applies the panel in `columns` to both sides of it, and factors the next.
    fn advance<T: Float>(
        self,
        a: ViewsMut<T>,
        pivots: ViewsMut<i64>,
        (columns, panel_rows): (Range<usize>, Rows),
        next_width: usize,
    ) -> Result<Rows> {
        let (backend, width, mut unfinished) = (self.backend, columns.len(), a.split_rows(columns.start).1);
        let (rows, cols) = unfinished.shape();
        let looks_ahead =
            self.may_look_ahead && backend.looks_ahead((rows - width, cols - columns.end), unfinished.len());
        let (exchanges, later) = pivots.split_rows(columns.start).1.split_rows(width);
        let (exchanges, next_pivots) = (exchanges.view(), later.split_rows(next_width).0);
        let exchange = |backend: &Backend, part: ViewsMut<T>| match self.pivoting {
            Pivoting::Partial => backend.swap_rows(part, exchanges, Direction::Forward),
            Pivoting::None => Ok(()),
        };

        // Nothing waits for the exchanges on the left, so they come last unless they can share this pass.
        let first_exchanged = match panel_rows {
            Rows::Exchanged => columns.end,
            Rows::Unmoved if looks_ahead => columns.start,
            Rows::Unmoved => 0,
        };
        exchange(backend, unfinished.view_mut().split_cols(first_exchanged).1)?;
        let (left, rest) = unfinished.split_cols(columns.start);
        let left = left.split_cols(first_exchanged.min(columns.start)).0;
        let (panel, right) = rest.split_cols(width);
        let ((l11, mut l21), (mut u12, mut a22)) = (panel.split_rows(width), right.split_rows(width));
        let row_of_u = LowerSystem { lower: l11.view(), diagonal: Diagonal::Unit, b: u12.view_mut() };
        let column_of_l = LowerSystem { lower: l11.view().t(), diagonal: Diagonal::Pivots, b: l21.view_mut().t() };
        match self.pivoting {
            Pivoting::Partial => solve_together(backend, [row_of_u])?,
            Pivoting::None => solve_together(backend, [row_of_u, column_of_l])?,
        }
        if !looks_ahead {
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
