//! Copies of batches.

use super::Mover;
use crate::view::Location;
use crate::{BatchMut, BatchRef, Element, Mat, Order, Place, Resident, Result};

impl Mover {
    /// A copy at `location`, one matrix below the other in row-major order.
    pub fn stack_of<T: Element, P: Place, Q: Place>(
        &self,
        batch: BatchRef<T, P>,
        location: Location,
    ) -> Result<Mat<T, Q>> {
        if let Some(stack) = batch.as_stack() {
            return self.copy_of(stack, location, Order::RowMajor);
        }
        let (rows, cols) = batch.shape();
        let mut stack = self.allocate(location, (rows.saturating_mul(batch.len()), cols), Order::RowMajor)?;
        self.copy_batch(batch, BatchMut::stacked(stack.view_mut(), batch.len())?).map(|()| stack)
    }

    /// Overwrites each matrix of `target` with the same one of `source`.
    pub fn copy_batch<T: Element, P: Place, Q: Place>(
        &self,
        source: BatchRef<T, P>,
        mut target: BatchMut<T, Q>,
    ) -> Result<()> {
        let ((rows, cols), len) = (target.shape(), target.len());
        if len == 0 || rows == 0 || cols == 0 {
            return Ok(());
        }
        assert_eq!((source.shape(), source.len()), ((rows, cols), len));
        if let (Some(from), Some(to)) = (source.as_stack(), target.as_stack_mut()) {
            return self.copy(from, to);
        }
        let (from, to) = (source.location(), target.view().location());
        if from != to {
            // Scattered matrices are gathered first, so that they cross the bus in one copy.
            let stack: Mat<T, Resident> = self.stack_of(source, if source.as_stack().is_some() { to } else { from })?;
            return self.copy_batch(BatchRef::stacked(stack.view(), len)?, target);
        }
        if len <= rows || from == Location::Host {
            return (0..len).try_for_each(|index| self.copy(source.at(index), target.at_mut(index)));
        }
        // A launch for each row is fewer than one for each matrix.
        (0..rows).try_for_each(|row| {
            let source = source.block(row..row + 1, 0..cols).first_rows();
            self.copy(source, target.view_mut().block(row..row + 1, 0..cols).first_rows())
        })
    }
}
