//! The primitives that both back ends provide. The operations in `ops` are written once, on top of these.

mod elementwise;
mod gemm;
mod lu;
mod window;

use std::sync::Arc;

use crate::cpu::Cpu;
use crate::cuda::{Cuda, Gpu};
use crate::layout::Order;
use crate::primitive::Divisible;
use crate::streaming::{Card, Passage, Reason};
use crate::transfer::Mover;
use crate::view::Location;
use crate::{BatchMut, BatchRef, DeviceMat, Element, MatMut, MatRef, Place, Resident, Result};

/// A matrix in the back end's own memory.
pub(crate) type View<'a, T> = MatRef<'a, T, Resident>;
pub(crate) type ViewMut<'a, T> = MatMut<'a, T, Resident>;
/// A batch there. LU's primitives take one, so that the same algorithms serve one matrix and many.
pub(crate) type Views<'a, T> = BatchRef<'a, T, Resident>;
pub(crate) type ViewsMut<'a, T> = BatchMut<'a, T, Resident>;

#[derive(Clone)]
pub(crate) struct Backend {
    pub mover: Mover,
    cuda: Option<Cuda>,
    /// With this, matrices stay on the host, which also does the passes that only move or scale them. The arithmetic
    /// goes through the card.
    card: Option<Arc<Card>>,
    /// Whether the CPU takes the place of a card under a memory limit, which is for testing.
    pub rehearses_streaming: bool,
}

enum Engine<'a> {
    Cpu(&'a Cpu),
    Cuda(&'a Cuda),
}

/// An operand where the back end can read it.
pub(crate) enum Staged<'a, T: Element> {
    InPlace(View<'a, T>),
    Copied(DeviceMat<T>),
}

impl<T: Element> Staged<'_, T> {
    pub fn view(&self) -> View<'_, T> {
        match self {
            Self::InPlace(view) => *view,
            Self::Copied(copy) => copy.view(),
        }
    }
}

impl Backend {
    pub fn new(mover: Mover, cuda: Option<Cuda>, rehearses_streaming: bool) -> Self {
        Self { mover, cuda, card: None, rehearses_streaming }
    }

    fn engine(&self) -> Engine<'_> {
        self.cuda.as_ref().map_or(Engine::Cpu(&self.mover.cpu), Engine::Cuda)
    }

    pub fn gpu(&self) -> Option<&'static Gpu> {
        self.cuda.as_ref().map(Cuda::gpu)
    }

    pub fn card(&self) -> Option<&Card> {
        self.card.as_deref()
    }

    pub fn location(&self) -> Location {
        self.gpu().map_or(Location::Host, Gpu::location)
    }

    pub fn workspace_limit(&self) -> usize {
        self.cuda.map_or(usize::MAX, |cuda| cuda.workspace_limit)
    }

    pub fn with_workspace_limit(&self, bytes: usize) -> Self {
        let mut backend = self.clone();
        backend.cuda.iter_mut().for_each(|cuda| cuda.workspace_limit = bytes);
        backend
    }

    /// Whether there is a card that host operands could pass through.
    #[inline]
    pub fn may_stream(&self) -> bool {
        self.cuda.is_some() || self.rehearses_streaming
    }

    /// The back end for a call whose operands are at `locations` and would take `bytes` on a GPU.
    #[inline]
    pub fn for_operands(self, locations: &[Location], reason: Reason, bytes: f64) -> Result<Self> {
        if !self.may_stream() || locations.iter().any(|&location| location != Location::Host) {
            return Ok(self);
        }
        Ok(match Passage::choose(&self, reason, bytes, 0)? {
            Passage::Whole(backend) => backend,
            Passage::Streamed(card) => Self { card: Some(Arc::new(card)), ..Self::new(self.mover, None, false) },
        })
    }

    /// A row-major matrix whose entries are yet to be written.
    pub fn allocate<T: Element>(&self, rows: usize, cols: usize) -> Result<DeviceMat<T>> {
        self.allocate_in((rows, cols), Order::RowMajor)
    }

    pub fn allocate_in<T: Element>(&self, shape: (usize, usize), order: Order) -> Result<DeviceMat<T>> {
        match self.card {
            Some(_) => self.mover.reserve(Location::Host, shape, order, true),
            None => self.mover.allocate(self.location(), shape, order),
        }
    }

    /// A dense copy in the back end's memory.
    pub fn copy_of<T: Element, P: Place>(&self, matrix: MatRef<T, P>, order: Order) -> Result<DeviceMat<T>> {
        self.mover.copy_of(matrix, self.location(), order)
    }

    pub fn stage<'a, T: Element, P: Place>(&self, operand: MatRef<'a, T, P>) -> Result<Staged<'a, T>> {
        if operand.location() == self.location() {
            return Ok(Staged::InPlace(operand.placed()));
        }
        self.copy_of(operand, operand.layout().nearest_order()).map(Staged::Copied)
    }

    /// Calls `work` with parts of a batch that together cover it, and with the index that each part starts at. The
    /// CPU's threads take a part each; a GPU takes all at once.
    pub fn deal_out<B: Divisible>(
        &self,
        batch: B,
        flops: f64,
        work: &(dyn Fn(usize, B) -> Result<()> + Sync),
    ) -> Result<()> {
        match self.engine() {
            _ if batch.len() == 0 => Ok(()),
            Engine::Cpu(cpu) if batch.len() > 1 => cpu.deal_out(batch, flops, work),
            _ => work(0, batch),
        }
    }
}
