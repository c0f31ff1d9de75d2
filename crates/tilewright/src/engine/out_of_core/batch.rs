//! Batches of products on host operands.

use std::ops::Range;

use super::pipeline::DEPTH;
use super::{OutOfCore, STEP_BYTES};
use crate::core::layout::blocks;
use crate::core::primitive::{BatchedGemm, Divisible};
use crate::core::view::Location;
use crate::core::{View, Views};
use crate::engine::transfer::{Mover, Staged};
use crate::{BatchMut, BatchRef, Mat, MatRef, Order, Result, Scalar};

/// A batch of factors as one host matrix, in which they or their transposes lie one below the other.
struct Stack<'a, T: Scalar> {
    matrix: Staged<'a, T>,
    /// The rows of each.
    rows: usize,
    is_transposed: bool,
    /// Whether one matrix stands for them all.
    is_repeated: bool,
}

impl<'a, T: Scalar> Stack<'a, T> {
    fn of(mover: &Mover, batch: BatchRef<'a, T>) -> Result<Self> {
        let (is_transposed, is_repeated) = (batch.nearest_order() == Order::ColMajor, batch.stride() == 0);
        let batch = if is_transposed { batch.t() } else { batch };
        let matrix = match batch.sub(0..if is_repeated { 1 } else { batch.len() }).as_stack() {
            Some(stack) => Staged::InPlace(BatchRef::single(stack.placed())),
            None => Staged::gathered(mover, batch.placed())?,
        };
        Ok(Self { matrix, rows: batch.shape().0, is_transposed, is_repeated })
    }

    fn rows_of(&self, run: Range<usize>) -> MatRef<'_, T> {
        let (matrix, run) = (self.matrix.view().at(0).placed(), if self.is_repeated { 0..1 } else { run });
        matrix.sub(run.start * self.rows..run.end * self.rows, 0..matrix.cols())
    }

    /// The `len` factors in a copy of such rows.
    fn batch<'b>(&self, rows: View<'b, T>, len: usize) -> Result<Views<'b, T>> {
        let batch = if self.is_repeated { BatchRef::repeated(rows, len) } else { BatchRef::stacked(rows, len)? };
        Ok(if self.is_transposed { batch.t() } else { batch })
    }
}

impl OutOfCore {
    /// Needs all three sizes and the count above zero.
    pub(super) fn stream_products<T: Scalar>(&self, mut batch: BatchedGemm<T>) -> Result<()> {
        let (len, (m, k, n), mover) = (batch.len(), batch.product(0).sizes(), &self.mover);
        let each = (m * k).saturating_add(k * n).saturating_add(m * n);
        let run = (self.room_for::<T>() / DEPTH).min(STEP_BYTES / size_of::<T>()) / each;
        if run == 0 || len == 1 {
            return (0..len).try_for_each(|index| self.stream_product(batch.product(index)));
        }
        let BatchedGemm { alpha, a, b, beta, mut c } = batch;
        let Some(stack) = c.as_stack_mut() else {
            let mut stack: Mat<T> = match beta.is_zero() {
                true => Mat::zeros(m * len, n)?,
                false => mover.stack_of(c.view(), Location::Host)?,
            };
            self.stream_products(BatchedGemm { alpha, a, b, beta, c: BatchMut::stacked(stack.view_mut(), len)? })?;
            return mover.copy_batch(BatchRef::stacked(stack.view(), len)?, c);
        };
        let (a, b) = (Stack::of(mover, a)?, Stack::of(mover, b)?);
        let [lefts, rights, results] =
            [m * k, k * n, m * n].map(|each| self.ring(each * run.min(len), len.div_ceil(run)));
        let (mut lefts, mut rights, mut results) = (lefts?, rights?, results?);

        self.pipeline(|pipeline| {
            for (run, (_, _, target)) in blocks(len, run).zip(stack.into_pieces_of((m * run, n))) {
                pipeline.next_step()?;
                let a = a.batch(pipeline.fetch(a.rows_of(run.clone()), &mut lefts)?, run.len())?;
                let b = b.batch(pipeline.fetch(b.rows_of(run.clone()), &mut rights)?, run.len())?;
                let room = results.next(target.shape(), Order::RowMajor);
                pipeline.update((target, !beta.is_zero()), room, |c| {
                    self.inner().multiply(BatchedGemm { alpha, a, b, beta, c: BatchMut::stacked(c, run.len())? })
                })?;
            }
            Ok(())
        })
    }
}
