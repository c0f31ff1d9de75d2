//! The recursive factorisation of a panel, for any way of storing it.

use std::ops::Range;

use crate::Result;
use crate::engine::cpu::simd::LEAF;

/// A panel that is being factored.
pub(super) trait Halves {
    /// Factors at most [`LEAF`] columns that are up to date from their diagonal down, and exchanges whole rows.
    fn factor_leaf(&mut self, cols: Range<usize>);

    /// Applies the factored columns `left` to the columns after them, up to `end`.
    fn update(&mut self, left: Range<usize>, end: usize) -> Result<()>;
}

#[doc(alias = "getrf2")]
pub(super) fn factor(panel: &mut impl Halves, cols: Range<usize>) -> Result<()> {
    if cols.len() <= LEAF {
        panel.factor_leaf(cols);
        return Ok(());
    }
    let unit = if cols.len() > 4 * LEAF { 2 * LEAF } else { LEAF };
    let middle = cols.start + cols.len().div_ceil(2).next_multiple_of(unit);
    factor(panel, cols.start..middle)?;
    panel.update(cols.start..middle, cols.end)?;
    factor(panel, middle..cols.end)
}
