//! The right-looking blocked driver, with look-ahead, for any factorisation that works on panels of columns.

use std::ops::Range;

use crate::core::{Views, ViewsMut};
use crate::engine::primitives::Engine;
use crate::{Error, Result, Scalar};

/// The steps of a factorisation. Each gets its columns from the panel's first row down.
pub(super) trait Steps<T: Scalar> {
    /// The width of the next panel, when `len` matrices of this shape are left. Zero ends the factorisation.
    fn panel_width(&self, engine: &dyn Engine, left: (usize, usize), len: usize) -> Result<usize>;

    fn factor_panel(&mut self, engine: &dyn Engine, columns: Range<usize>, panel: ViewsMut<T>) -> Result<()>;

    /// Does what [`Self::update`] needs first. `rows` has all columns. It returns how many of those on the left it has
    /// left to [`Self::update_left`], which nothing waits for if the driver `looks_ahead`.
    fn prepare(
        &self,
        _engine: &dyn Engine,
        _columns: Range<usize>,
        _rows: ViewsMut<T>,
        _looks_ahead: bool,
    ) -> Result<usize> {
        Ok(0)
    }

    /// Applies the factored `panel` of these `columns` to the columns that start `skipped` further on.
    fn update(
        &mut self,
        engine: &dyn Engine,
        columns: Range<usize>,
        panel: Views<T>,
        skipped: usize,
        right: ViewsMut<T>,
    ) -> Result<()>;

    fn update_left(&self, _engine: &dyn Engine, _columns: Range<usize>, _left: ViewsMut<T>) -> Result<()> {
        Ok(())
    }
}

pub(super) fn check_block(columns: usize) -> Result<usize> {
    if columns > 0 { Ok(columns) } else { Err(Error::InvalidArgument("the block size must be at least 1".into())) }
}

/// Factors each `a` in place. A panel, which is itself being factored ahead, must not look ahead.
pub(super) fn factor<T: Scalar>(
    engine: &dyn Engine,
    steps: &mut dyn Steps<T>,
    mut a: ViewsMut<T>,
    may_look_ahead: bool,
) -> Result<()> {
    let ((m, n), len) = (a.shape(), a.len());
    let panel_at = |steps: &dyn Steps<T>, start: usize| match m.min(n) - start {
        0 => Ok(start..start),
        left => steps.panel_width(engine, (m - start, n - start), len).map(|width| start..start + width.min(left)),
    };
    let mut columns = panel_at(steps, 0)?;
    steps.factor_panel(engine, columns.clone(), a.view_mut().block(0..m, columns.clone()))?;
    while !columns.is_empty() {
        let (next, mut rows) = (panel_at(steps, columns.end)?, a.view_mut().split_rows(columns.start).1);
        let looks_ahead = may_look_ahead && engine.looks_ahead((m - columns.end, n - columns.end), len);
        let stale = steps.prepare(engine, columns.clone(), rows.view_mut(), looks_ahead)?;
        let (left, rest) = rows.split_cols(columns.start);
        let (mut left, (panel, right)) = (left.split_cols(stale).0, rest.split_cols(columns.len()));
        let (mut near, mut far) = right.split_cols(if looks_ahead { next.len() } else { n - columns.end });
        steps.update(engine, columns.clone(), panel.view(), 0, near.view_mut())?;
        let skipped = near.shape().1;

        let mut next_panel = near.block(columns.len()..m - columns.start, 0..next.len());
        let mut finish = |beside: &dyn Engine| {
            if !next.is_empty() {
                steps.factor_panel(engine, next.clone(), next_panel.view_mut())?;
            }
            steps.update_left(beside, columns.clone(), left.view_mut())?;
            steps.update(beside, columns.clone(), panel.view(), skipped, far.view_mut())
        };
        if looks_ahead { engine.fork(&mut finish) } else { finish(engine) }?;
        columns = next;
    }
    Ok(())
}
