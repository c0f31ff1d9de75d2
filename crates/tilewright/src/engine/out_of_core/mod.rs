//! An engine whose matrices stay in host memory, and pass through another engine in tiles. This hides the copies behind
//! each other and behind the arithmetic, and it lets a problem be larger than a GPU. `docs/memory.md` has the schedules.

mod batch;
mod blocks;
mod engine;
mod grid;
mod pipeline;
mod product;
mod product_plan;
mod window;

use std::sync::Arc;

pub(crate) use blocks::LEAST_STRIP;

use super::primitives::Engine;
use super::transfer::Mover;
use crate::core::Views;
use crate::core::primitive::{BatchedGemm, Gemm};
use crate::{DeviceMat, Element, Error, Order, Resident, Result, Scalar};

/// What a step moves, if there is room and nothing else decides.
const STEP_BYTES: usize = 16 << 20;
/// Lines this short, cut from longer ones, cross the bus at about half its speed.
const LINE_BYTES: usize = 2048;

#[derive(Clone)]
pub(crate) struct OutOfCore {
    inner: Arc<dyn Engine>,
    /// Its CPU also does the passes that only move, scale or measure entries.
    mover: Mover,
    /// The bytes that operands may take in the inner engine's memory.
    room: usize,
}

impl OutOfCore {
    pub fn new(inner: Arc<dyn Engine>, mover: Mover, room: usize) -> Self {
        Self { inner, mover, room }
    }

    pub fn inner(&self) -> &dyn Engine {
        &*self.inner
    }

    fn gemm_inside<T: Scalar>(&self, product: Gemm<T, Resident>) -> Result<()> {
        self.inner().multiply(BatchedGemm::single(product))
    }

    /// The values of `T` that operands may take.
    fn room_for<T>(&self) -> usize {
        self.room / size_of::<T>()
    }

    fn allocate<T: Element>(&self, rows: usize, cols: usize) -> Result<DeviceMat<T>> {
        self.mover.allocate(self.inner.location(), (rows, cols), Order::RowMajor)
    }

    /// Uploads matrices that stay while others pass, and gives the engine with the room that is then left.
    fn holding<T: Element>(&self, batch: Views<T>) -> Result<(Self, DeviceMat<T>)> {
        let bytes = batch.len() * batch.shape().0 * batch.shape().1 * size_of::<T>();
        let room = self.room.checked_sub(bytes).ok_or_else(|| self.too_small(bytes as u128))?;
        Ok((Self { room, ..self.clone() }, self.mover.stack_of(batch, self.inner.location())?))
    }

    /// The error for a part that cannot be cut any smaller than `bytes`.
    fn too_small(&self, bytes: u128) -> Error {
        let device =
            format!("{} within its memory limit, which leaves {} for operands", self.inner.location(), self.room);
        Error::OutOfMemory { bytes, device }
    }
}
