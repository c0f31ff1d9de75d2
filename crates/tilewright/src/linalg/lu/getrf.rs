//! Gaussian elimination, as steps of the blocked driver. Wide panels are halved by the same driver.

use std::ops::Range;

use crate::core::primitive::{Diagonal, Direction, Inspection, LuPanel, Norm, Rows, Trsm, Uplo};
use crate::core::summary::Summary;
use crate::core::{Views, ViewsMut};
use crate::engine::primitives::Engine;
use crate::exec::stage::Exec;
use crate::linalg::blocked::{self, Steps};
use crate::linalg::triangular::{halve, solve_together};
use crate::linalg::verdict::empty_summaries;
use crate::{DeviceMat, Order, Pivoting, Result, Scalar};

/// Settings for [`Device::lu_with`](crate::Device::lu_with).
#[derive(Clone, Copy, Debug, Default)]
pub struct LuOptions {
    pub(super) pivoting: Pivoting,
    pub(super) block: Option<usize>,
}

impl LuOptions {
    /// Partial pivoting, and the block size that suits the device.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets how pivots are chosen.
    pub fn pivoting(self, pivoting: Pivoting) -> Self {
        Self { pivoting, ..self }
    }

    /// Sets the number of columns in each block step.
    pub fn block(self, columns: usize) -> Self {
        Self { block: Some(columns), ..self }
    }
}

/// Overwrites `factors`, in the engine's memory, with those of `source`, or else of itself. It gives each row's distance
/// to its partner, and if it `summarises`, the summaries of the squares that the matrices start with.
#[inline(never)]
pub(super) fn getrf<T: Scalar>(
    exec: &Exec,
    source: Option<Views<T>>,
    mut factors: ViewsMut<T>,
    options: LuOptions,
    summarises: bool,
) -> Result<(DeviceMat<i64>, DeviceMat<f64>)> {
    if summarises {
        exec.check_may_wait()?;
    }
    let (engine, (m, n), len) = (exec.engine(), factors.shape(), factors.len());
    let (side, pivoting) = (m.min(n), options.pivoting);
    let mut swaps = exec.allocate(side.saturating_mul(len), 1)?;
    if factors.has_no_entries() {
        return Ok((swaps, empty_summaries::<T>(exec, len)?));
    }
    let mut summaries = exec.allocate(if summarises { len + 1 } else { 0 }, Summary::WORDS)?;
    let sums_of = |a: Views<T>| summarises.then(|| exec.column_norms(a.block(0..side, 0..side), Norm::Sum)).transpose();

    // A kernel that takes whole matrices makes the copy as it goes.
    let is_one_panel = m >= n
        && pivoting == Pivoting::Partial
        && first_width::<T>(engine, options, (m, n), len)? >= n
        && engine.of::<T>().widest_lu_panel(m, len, pivoting)? >= n;
    let sums = match source {
        Some(source) if is_one_panel && exec.is_at_hand(source) => {
            let into = (summarises && m == n).then(|| summaries.view_mut());
            let panel = LuPanel {
                source: Some(source),
                factors: factors.view_mut(),
                swaps: swaps.members_mut(len),
                pivoting,
                summaries: into,
            };
            match factor_leaf(engine, panel, options)? {
                Rows::Summarised => None,
                Rows::Exchanged => sums_of(source)?,
                Rows::Unmoved => {
                    engine.of().swap_rows(factors.view_mut(), swaps.members(len), Direction::Forward)?;
                    sums_of(source)?
                }
            }
        }
        _ => {
            source.map_or(Ok(()), |source| exec.mover.copy_batch(source, factors.view_mut()))?;
            // A GPU would wait for the host to queue the norms, so they come last if the matrices will still be there.
            let lasting = source.filter(|&it| exec.is_at_hand(it) && it.nearest_order() == Order::RowMajor);
            let sums = if lasting.is_none() { sums_of(factors.view())? } else { None };
            eliminate(engine, factors.view_mut(), swaps.members_mut(len), options, true)?;
            lasting.map_or(Ok(sums), sums_of)?
        }
    };
    if let Some(sums) = sums {
        let factors = factors.view().block(0..side, 0..side);
        let (tops, swaps, into) =
            (exec.column_norms(factors, Norm::LargestUpper)?, swaps.members(len), summaries.view_mut());
        engine.of().inspect(Inspection::Summarise {
            factors,
            swaps: Some(swaps),
            sums: Some(sums.view()),
            tops: Some(tops.view()),
            into,
        })?;
    }
    Ok((swaps, summaries))
}

/// Whether a matrix is better transposed in place before it is factored: rows are exchanged far faster when they run
/// along memory.
pub(super) fn is_worth_transposing<T: Scalar>(a: Views<T>) -> bool {
    a.shape().0 == a.shape().1 && a.nearest_order() == Order::ColMajor
}

fn eliminate<T: Scalar>(
    engine: &dyn Engine,
    a: ViewsMut<T>,
    swaps: ViewsMut<i64>,
    options: LuOptions,
    may_look_ahead: bool,
) -> Result<()> {
    blocked::factor(engine, &mut Elimination { swaps, options, rows: Rows::Exchanged }, a, may_look_ahead)
}

fn factor_leaf<T: Scalar>(engine: &dyn Engine, panel: LuPanel<T>, options: LuOptions) -> Result<Rows> {
    engine.of().lu_panel(panel, &|inner, a, swaps| eliminate(inner, a, swaps, options, true))
}

/// The matrices of a batch hide each other's waits, so each is best taken whole.
fn first_width<T: Scalar>(
    engine: &dyn Engine,
    LuOptions { pivoting, block }: LuOptions,
    (m, n): (usize, usize),
    len: usize,
) -> Result<usize> {
    let is_whole = len > 1 && block.is_none() && m.min(n) <= engine.of::<T>().widest_lu_panel(m, len, pivoting)?;
    Ok(if is_whole { n } else { engine.of::<T>().lu_block((m, n), pivoting, block) })
}

struct Elimination<'a> {
    swaps: ViewsMut<'a, i64>,
    options: LuOptions,
    /// Of the panel that was factored last.
    rows: Rows,
}

impl<T: Scalar> Steps<T> for Elimination<'_> {
    fn panel_width(&self, engine: &dyn Engine, left: (usize, usize), len: usize) -> Result<usize> {
        // Only the first step asks about the whole batch: later ones have blocks that suit the products.
        first_width::<T>(engine, self.options, left, if left.0.min(left.1) == self.swaps.shape().0 { len } else { 1 })
    }

    /// Without pivoting only the top square is factored. The rows below it are solved for in [`Self::prepare`].
    fn factor_panel(&mut self, engine: &dyn Engine, columns: Range<usize>, panel: ViewsMut<T>) -> Result<()> {
        let (width, options @ LuOptions { pivoting, .. }) = (columns.len(), self.options);
        let factors = if pivoting == Pivoting::None { panel.split_rows(width).0 } else { panel };
        let swaps = self.swaps.view_mut().block(columns, 0..1);
        self.rows = match engine.of::<T>().widest_lu_panel(factors.shape().0, factors.len(), pivoting)? {
            leaf if width <= leaf => {
                factor_leaf(engine, LuPanel { source: None, factors, swaps, pivoting, summaries: None }, options)?
            }
            leaf => {
                eliminate(engine, factors, swaps, options.block(halve(width, leaf)), false).map(|()| Rows::Exchanged)?
            }
        };
        Ok(())
    }

    fn prepare(
        &self,
        engine: &dyn Engine,
        columns: Range<usize>,
        mut rows: ViewsMut<T>,
        looks_ahead: bool,
    ) -> Result<usize> {
        let first_exchanged = match self.rows {
            Rows::Exchanged | Rows::Summarised => columns.end,
            Rows::Unmoved if looks_ahead => columns.start,
            Rows::Unmoved => 0,
        };
        self.update_left(engine, columns.clone(), rows.view_mut().split_cols(first_exchanged).1)?;
        let (panel, right) = rows.split_cols(columns.start).1.split_cols(columns.len());
        let ((l11, l21), u12) = (panel.split_rows(columns.len()), right.split_rows(columns.len()).0);
        let row_of_u = Trsm { a: l11.view(), uplo: Uplo::Lower, diagonal: Diagonal::Unit, b: u12 };
        let column_of_l = Trsm { a: l11.view().t(), uplo: Uplo::Lower, diagonal: Diagonal::Pivots, b: l21.t() };
        match self.options.pivoting {
            Pivoting::Partial => solve_together(engine, [row_of_u])?,
            Pivoting::None => solve_together(engine, [row_of_u, column_of_l])?,
        }
        Ok(first_exchanged.min(columns.start))
    }

    fn update(
        &mut self,
        engine: &dyn Engine,
        _: Range<usize>,
        panel: Views<T>,
        _: usize,
        right: ViewsMut<T>,
    ) -> Result<()> {
        let (rows, width) = panel.shape();
        let (u12, a22) = right.split_rows(width);
        engine.subtract_products(panel.block(width..rows, 0..width), u12.view(), a22)
    }

    fn update_left(&self, engine: &dyn Engine, columns: Range<usize>, left: ViewsMut<T>) -> Result<()> {
        match self.options.pivoting == Pivoting::None || left.has_no_entries() {
            true => Ok(()),
            false => engine.of().swap_rows(left, self.swaps.view().block(columns, 0..1), Direction::Forward),
        }
    }
}
