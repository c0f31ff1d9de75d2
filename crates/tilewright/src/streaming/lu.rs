//! The parts of a factorisation or a solve on a host matrix that are not products.

use super::pipeline::DEPTH;
use super::{Card, STEP_BYTES};
use crate::backend::{ViewMut, ViewsMut};
use crate::layout::even_part;
use crate::{Float, MatMut, Order, Result};

/// The right sides that are solved at a time, if there is room.
pub(crate) const LEAST_STRIP: usize = 1024;
/// Panels and strips are cut at whole leaves.
const UNIT: usize = 128;

fn whole_leaves(len: usize) -> usize {
    if len > UNIT { len / UNIT * UNIT } else { len }
}

impl Card {
    /// The columns of a panel with these rows that fit, with their pivots.
    pub fn widest_panel<T: Float>(&self, rows: usize) -> usize {
        whole_leaves(self.room_for::<T>() / (rows + 2))
    }

    /// The order of a triangle that leaves half the room for right sides.
    pub fn largest_triangle<T: Float>(&self) -> usize {
        whole_leaves((self.room_for::<T>() / 2).isqrt())
    }

    /// Has `factor` work on a copy of one host panel, and brings back its factors and pivots.
    pub fn factor_panel<T: Float>(
        &self,
        mut panel: ViewsMut<T>,
        mut pivots: ViewsMut<i64>,
        factor: impl FnOnce(ViewsMut<T>, ViewsMut<i64>) -> Result<()>,
    ) -> Result<()> {
        assert_eq!(panel.len(), 1, "batches are not streamed");
        let (backend, (rows, cols)) = (&self.backend, panel.shape());
        if cols > self.widest_panel::<T>(rows) {
            return Err(self.too_small(rows as u128 * (cols * size_of::<T>()) as u128));
        }
        let (mut copy, mut swaps) = (backend.copy_of(panel.view().at(0), Order::RowMajor)?, backend.allocate(cols, 1)?);
        // Without pivoting, nothing else writes them.
        backend.fill(swaps.view_mut(), 0)?;
        factor(ViewsMut::single(copy.view_mut()), ViewsMut::single(swaps.view_mut()))?;
        backend.mover.copy(copy.view(), panel.at_mut(0))?;
        backend.mover.copy(swaps.view(), pivots.at_mut(0))
    }

    /// Passes a host matrix through `work` in strips of whole columns.
    pub fn update_columns<T: Float>(&self, x: MatMut<T>, work: &dyn Fn(ViewMut<T>) -> Result<()>) -> Result<()> {
        let ((rows, cols), order) = (x.shape(), x.layout().nearest_order());
        if x.view().is_empty() {
            return Ok(());
        }
        let fitting = self.room_for::<T>() / rows;
        let most = if cols <= fitting { cols } else { fitting / DEPTH };
        if most == 0 {
            return Err(self.too_small((rows * DEPTH.min(cols) * size_of::<T>()) as u128));
        }
        let width = even_part(cols, most.min(LEAST_STRIP.max(STEP_BYTES / size_of::<T>() / rows)), UNIT);
        let mut strips = self.ring(rows * width, cols.div_ceil(width))?;
        self.pipeline(|pipeline| {
            x.into_pieces_of((rows, width)).try_for_each(|(_, _, strip)| {
                pipeline.next_step()?;
                let room = strips.next(strip.shape(), order);
                pipeline.update((strip, true), room, work)
            })
        })
    }
}
