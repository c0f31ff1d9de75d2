//! Copies of batches.

use super::Mover;
use crate::core::Views;
use crate::core::view::Location;
use crate::{BatchMut, BatchRef, DeviceMat, Element, Mat, Order, Place, Resident, Result};

/// A batch at a location: where it was, or a copy in which its matrices or their transposes lie one below the other.
pub(crate) enum Staged<'a, T: Element> {
    InPlace(Views<'a, T>),
    Copied(DeviceMat<T>, Stacking),
}

/// How a batch lies in one matrix.
#[derive(Clone, Copy)]
pub(crate) struct Stacking {
    len: usize,
    is_transposed: bool,
    /// Whether one matrix stands for them all.
    is_repeated: bool,
}

impl<T: Element> Staged<'_, T> {
    /// A batch of one host matrix, which has those of `batch` one below the other.
    pub fn gathered(mover: &Mover, batch: Views<T>) -> Result<Self> {
        Ok(Self::Copied(
            mover.stack_of(batch, Location::Host)?,
            Stacking { len: 1, is_transposed: false, is_repeated: false },
        ))
    }

    /// A copy at `location` whose rows run along memory.
    pub fn in_rows(mover: &Mover, batch: Views<T>, location: Location) -> Result<Self> {
        Ok(Self::Copied(
            mover.stack_of(batch, location)?,
            Stacking { len: batch.len(), is_transposed: false, is_repeated: false },
        ))
    }

    pub fn view(&self) -> Views<'_, T> {
        let (stack, Stacking { len, is_transposed, is_repeated }) = match self {
            Self::InPlace(batch) => return *batch,
            Self::Copied(stack, stacking) => (stack, *stacking),
        };
        let batch = if is_repeated { BatchRef::repeated(stack.view(), len) } else { stack.members(len) };
        if is_transposed { batch.t() } else { batch }
    }
}

impl Mover {
    /// The batch at `location`. A copy keeps the matrices' order, and has a repeated matrix only once.
    pub fn stage<'a, T: Element>(&self, batch: Views<'a, T>, location: Location) -> Result<Staged<'a, T>> {
        if batch.location() == location {
            return Ok(Staged::InPlace(batch));
        }
        let (len, is_transposed, is_repeated) =
            (batch.len(), batch.nearest_order() == Order::ColMajor, batch.stride() == 0);
        let distinct = if is_transposed { batch.t() } else { batch }.sub(0..if is_repeated { len.min(1) } else { len });
        Ok(Staged::Copied(self.stack_of(distinct, location)?, Stacking { len, is_transposed, is_repeated }))
    }

    /// A copy at `location`, one matrix below the other in row-major order.
    #[inline(never)]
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
    #[inline(never)]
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
        if let (Some(from), Some(to)) = (source.t().as_stack(), target.view_mut().t().as_stack_mut()) {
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
