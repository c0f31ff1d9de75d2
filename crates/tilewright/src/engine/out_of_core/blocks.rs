//! The parts of a factorisation or a solve on a host matrix that are not products.

use std::ops::Range;

use super::pipeline::DEPTH;
use super::{OutOfCore, STEP_BYTES};
use crate::core::layout::{blocks, even_part};
use crate::core::primitive::{LuPanel, Trsm};
use crate::core::{ViewMut, ViewsMut};
use crate::engine::primitives::{BlockedLu, BlockedTrsm};
use crate::{BatchMut, DeviceMat, MatMut, Order, Result, Scalar};

/// The right sides that are solved at a time, if there is room.
pub(crate) const LEAST_STRIP: usize = 1024;
/// Panels and strips are cut at whole leaves.
const UNIT: usize = 128;

fn whole_leaves(len: usize) -> usize {
    if len > UNIT { len / UNIT * UNIT } else { len }
}

impl OutOfCore {
    /// The columns of a panel with these rows that fit, with their pivots.
    pub(super) fn widest_panel<T: Scalar>(&self, rows: usize) -> usize {
        whole_leaves(self.room_for::<T>() / (rows + 2))
    }

    /// The order of a triangle that leaves half the room for right sides.
    pub(super) fn fitting_triangle<T: Scalar>(&self) -> usize {
        whole_leaves((self.room_for::<T>() / 2).isqrt())
    }

    /// Factors copies of as many host panels at a time as fit, and brings back their factors and pivots.
    pub(super) fn factor_panels<T: Scalar>(&self, panel: LuPanel<T>, blocked: BlockedLu<T>) -> Result<()> {
        let LuPanel { source, mut factors, mut swaps, .. } = panel;
        let (rows, cols) = factors.shape();
        if cols > self.widest_panel::<T>(rows) {
            return Err(self.too_small(rows as u128 * (cols * size_of::<T>()) as u128));
        }
        blocks(factors.len(), self.room_for::<T>() / ((rows + 2) * cols)).try_for_each(|run| {
            let (_, mut copy) = self.holding(source.unwrap_or(factors.view()).sub(run.clone()))?;
            let mut found = self.allocate(run.len() * cols, 1)?;
            blocked(self.inner(), copy.members_mut(run.len()), found.members_mut(run.len()))?;
            self.mover.copy_batch(copy.members(run.len()), factors.view_mut().sub(run.clone()))?;
            self.mover.copy_batch(found.members(run.len()), swaps.view_mut().sub(run))
        })
    }

    /// Sends as many triangles at a time as leave half the room, and passes their right sides through.
    pub(super) fn solve_triangles<T: Scalar>(&self, system: &mut Trsm<T>, blocked: BlockedTrsm<T>) -> Result<()> {
        let Trsm { a, uplo, diagonal, ref mut b } = *system;
        // A copy in the triangles' own order is far quicker.
        let is_transposed = a.nearest_order() == Order::ColMajor;
        blocks(a.len(), (self.room_for::<T>() / 2 / a.shape().0.pow(2)).max(1)).try_for_each(|run| {
            let (rest, copy) = self.holding(if is_transposed { a.t() } else { a }.sub(run.clone()))?;
            let held = if is_transposed { copy.members(run.len()).t() } else { copy.members(run.len()) };
            rest.update_batch(b.view_mut().sub(run), &|part, b| {
                blocked(self.inner(), Trsm { a: held.sub(part), uplo, diagonal, b })
            })
        })
    }

    /// Passes host matrices through `work` in runs, or each in strips of columns. `work` is told which matrices it has.
    pub fn update_batch<T: Scalar>(
        &self,
        mut x: ViewsMut<T>,
        work: &impl Fn(Range<usize>, ViewsMut<T>) -> Result<()>,
    ) -> Result<()> {
        let fitting = self.room_for::<T>() / (x.shape().0 * x.shape().1).max(1);
        blocks(x.len(), fitting.max(1)).try_for_each(|run| {
            let part = x.view_mut().sub(run.clone());
            if run.len() == 1 {
                return self
                    .update_columns(part.into_first().placed(), &|strip| work(run.clone(), BatchMut::single(strip)));
            }
            let mut copy: DeviceMat<T> = self.holding(part.view())?.1;
            work(run.clone(), copy.members_mut(run.len()))?;
            self.mover.copy_batch(copy.members(run.len()), part)
        })
    }

    /// Passes a host matrix through `work` in strips of whole columns.
    fn update_columns<T: Scalar>(&self, x: MatMut<T>, work: &dyn Fn(ViewMut<T>) -> Result<()>) -> Result<()> {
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
