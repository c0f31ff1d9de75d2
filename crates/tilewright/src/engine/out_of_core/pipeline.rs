//! Steps of uploads, kernels and downloads, and the device buffers that they take turns with.

use super::OutOfCore;
use crate::core::layout::{Layout, Order};
use crate::core::{View, ViewMut};
use crate::engine::cuda::runtime::staging::STEPS_IN_FLIGHT;
use crate::engine::transfer::{Mover, Overlap};
use crate::{DeviceMat, Element, MatMut, MatRef, Result};

pub(super) const DEPTH: usize = STEPS_IN_FLIGHT;

/// An [`Overlap`] if the memory mode allows one, and otherwise the same steps one after the other.
pub(super) enum Pipeline<'h, U: Element> {
    Overlapped(Box<Overlap<'h, U>>),
    Plain(&'h Mover),
}

/// Device memory that each step lays a matrix over.
pub(super) struct Buffer<T: Element>(DeviceMat<T>);

/// Buffers that are handed out in turn, at most one to a step, so that each is free again when its turn comes.
pub(super) struct Ring<T: Element> {
    buffers: Vec<Buffer<T>>,
    taken: usize,
}

impl OutOfCore {
    pub(super) fn buffer<T: Element>(&self, len: usize) -> Result<Buffer<T>> {
        self.allocate(len, 1).map(Buffer)
    }

    /// A ring that is used up to `turns` times before the pipeline is drained.
    pub(super) fn ring<T: Element>(&self, len: usize, turns: usize) -> Result<Ring<T>> {
        Ok(Ring { buffers: (0..turns.min(DEPTH)).map(|_| self.buffer(len)).collect::<Result<_>>()?, taken: 0 })
    }

    /// Runs the steps of `work` to their end. All buffers must have been allocated.
    pub(super) fn pipeline<'h, U: Element>(
        &'h self,
        work: impl FnOnce(&mut Pipeline<'h, U>) -> Result<()>,
    ) -> Result<()> {
        let mover = &self.mover;
        let mut pipeline = match self.inner.location().gpu()?.filter(|_| mover.overlaps()) {
            Some(gpu) => Pipeline::Overlapped(Box::new(Overlap::new(gpu, &mover.cpu)?)),
            None => Pipeline::Plain(mover),
        };
        work(&mut pipeline).and_then(|()| pipeline.drain())
    }
}

impl<T: Element> Buffer<T> {
    pub fn matrix(&mut self, (rows, cols): (usize, usize), order: Order) -> ViewMut<'_, T> {
        self.0.view_mut().restride(0, Layout::dense(rows, cols, order)).expect("the plan made room")
    }
}

impl<T: Element> Ring<T> {
    /// The next buffer, laid out as `host` is.
    pub fn next_like(&mut self, host: MatRef<T>) -> ViewMut<'_, T> {
        self.next(host.shape(), host.layout().nearest_order())
    }

    pub fn next(&mut self, shape: (usize, usize), order: Order) -> ViewMut<'_, T> {
        let index = self.taken % self.buffers.len();
        self.taken += 1;
        self.buffers[index].matrix(shape, order)
    }
}

impl<'h, U: Element> Pipeline<'h, U> {
    pub fn next_step(&mut self) -> Result<()> {
        if let Self::Overlapped(overlap) = self { overlap.next_step() } else { Ok(()) }
    }

    pub fn upload<T: Element>(&mut self, source: MatRef<'h, T>, target: ViewMut<T>) -> Result<()> {
        match self {
            Self::Overlapped(overlap) => overlap.upload(source, target),
            Self::Plain(mover) => mover.copy(source, target),
        }
    }

    /// Uploads `source` to the next buffer of `ring`.
    pub fn fetch<'r, T: Element>(&mut self, source: MatRef<'h, T>, ring: &'r mut Ring<T>) -> Result<View<'r, T>> {
        let mut target = ring.next_like(source);
        self.upload(source.stored(), target.view_mut()).map(|()| target.into_view().conj_if(source.is_conjugated()))
    }

    pub fn compute(&mut self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        if let Self::Overlapped(overlap) = self { overlap.compute(work) } else { work() }
    }

    /// Ends a step that overwrites `host`: uploads it to `device` if it `is_read`, has `work` change it there, and
    /// downloads it.
    pub fn update(
        &mut self,
        (host, is_read): (MatMut<'h, U>, bool),
        mut device: ViewMut<U>,
        work: impl FnOnce(ViewMut<U>) -> Result<()>,
    ) -> Result<()> {
        if is_read {
            self.upload_output(&host, device.view_mut())?;
        }
        self.compute(|| work(device.view_mut()))?;
        self.download(device.view(), host)
    }

    /// Uploads a matrix that is then left alone until it is given to [`Self::download`].
    pub fn upload_output(&mut self, host: &MatMut<'h, U>, device: ViewMut<U>) -> Result<()> {
        let view = host.view();
        // SAFETY: the memory is borrowed for `'h`, and its download comes after kernels that wait for this upload.
        self.upload(unsafe { MatRef::from_parts(view.as_ptr(), view.layout(), view.location()) }, device)
    }

    pub fn download(&mut self, source: View<U>, target: MatMut<'h, U>) -> Result<()> {
        match self {
            Self::Overlapped(overlap) => overlap.download(source, target),
            Self::Plain(mover) => mover.copy(source, target),
        }
    }

    /// Waits until all steps so far are done, so that any buffer may be used again.
    pub fn drain(&mut self) -> Result<()> {
        if let Self::Overlapped(overlap) = self { overlap.drain() } else { Ok(()) }
    }
}
