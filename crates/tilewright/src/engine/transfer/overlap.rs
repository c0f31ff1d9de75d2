//! Uploads, kernels and downloads at the same time, all driven by the calling thread.
//!
//! Ordinary memory goes through pinned staging buffers, which a team of threads fills or empties while the bus carries
//! the ones before. Only memory that is pinned already is ever given to the bus.

use std::collections::VecDeque;
use std::mem::ManuallyDrop;

use super::{has_long_lines, written};
use crate::core::layout::Order;
use crate::core::trace::{SpanKind, memory_span};
use crate::core::{View, ViewMut};
use crate::engine::cpu::{Cpu, Stores};
use crate::engine::cuda::runtime::staging::{SLOT_BYTES, SLOTS, STEPS_IN_FLIGHT, Staging};
use crate::engine::cuda::runtime::{Gpu, Memcpy};
use crate::{Element, MatMut, MatRef, Result};

/// A copy is cut into this many pieces or more, so that filling one overlaps sending another.
const LEAST_PIECES: usize = 4;
const LEAST_PIECE_BYTES: usize = 2 << 20;

/// Work in steps, each some uploads, then kernels, then downloads. Host memory stays borrowed for `'h`, and dropping
/// this waits for every copy, so it must never be forgotten. Device memory must be allocated before it and outlive it.
pub(crate) struct Overlap<'h, U> {
    gpu: &'static Gpu,
    cpu: &'h Cpu,
    staging: ManuallyDrop<Staging>,
    step: usize,
    uploaded: usize,
    /// The first `in_flight` have been given slots, from number `retired` on.
    downloads: VecDeque<Download<'h, U>>,
    in_flight: usize,
    retired: usize,
}

struct Download<'h, U> {
    step: usize,
    source: View<'h, U>,
    target: MatMut<'h, U>,
    order: Order,
    is_direct: bool,
}

impl<'h, U: Element> Overlap<'h, U> {
    pub fn new(gpu: &'static Gpu, cpu: &'h Cpu) -> Result<Self> {
        let (staging, downloads) = (ManuallyDrop::new(gpu.take_staging()?), VecDeque::new());
        let overlap = Self { gpu, cpu, staging, step: 0, uploaded: 0, downloads, in_flight: 0, retired: 0 };
        // Allocations, and earlier work on the targets, are ordered by the compute stream.
        overlap.staging.up.stream.follow(&gpu.stream).map(|()| overlap)
    }

    /// The order that a copy goes in, whether the bus can take the host's side as it is, and the entries in a piece.
    fn route<T: Element>(&self, host: MatRef<T>, device: View<T>) -> (Order, bool, usize) {
        assert_eq!((host.shape(), device.location()), (device.shape(), self.gpu.location()));
        assert!(!host.is_conjugated() && !device.is_conjugated(), "the bus carries what is stored");
        let order = [host.layout().nearest_order(), Order::RowMajor, Order::ColMajor]
            .into_iter()
            .find(|&order| device.layout().pitch(order).is_some())
            .expect("the device's side has lines");
        let is_direct = has_long_lines::<T>(host.layout(), order) && self.gpu.is_pinned(host.addresses());
        // Steps overlap each other already.
        let pieces = if self.step == 0 { LEAST_PIECES } else { 1 };
        let piece_bytes = (super::bytes_of(device) / pieces).clamp(LEAST_PIECE_BYTES, SLOT_BYTES);
        (order, is_direct, if is_direct { usize::MAX } else { piece_bytes / size_of::<T>() })
    }

    /// Starts a step, once the one that is [`STEPS_IN_FLIGHT`] before it is wholly done.
    pub fn next_step(&mut self) -> Result<()> {
        self.step += 1;
        while self.downloads.front().is_some_and(|download| download.step + STEPS_IN_FLIGHT <= self.step) {
            self.retire()?;
        }
        self.staging.computed[self.step % STEPS_IN_FLIGHT].synchronize()
    }

    /// No unfinished step may be using `target`.
    pub fn upload<T: Element>(&mut self, source: MatRef<'h, T>, target: ViewMut<T>) -> Result<()> {
        if source.is_empty() {
            return Ok(());
        }
        let (order, is_direct, piece_len) = self.route(source, target.view());
        for (rows, cols, mut target) in target.into_pieces(order, piece_len) {
            self.retire_arrived()?;
            let (source, channel) = (source.sub(rows, cols), &mut self.staging.up);
            if is_direct {
                // SAFETY: the source is borrowed for `'h`, and the target outlives `self`.
                unsafe { Memcpy::upload(source, &mut target, order).queue(&channel.stream) }?;
                continue;
            }
            let slot = &mut channel.slots[self.uploaded % SLOTS];
            slot.copied.synchronize()?;
            let mut buffer = MatMut::at_start_of(slot.values()?, source.shape(), order);
            let span = memory_span("fill pinned buffer", SpanKind::Host, super::bytes_of(target.view()));
            self.cpu.copy(source, buffer.view_mut(), Stores::Cached);
            drop(span);
            // SAFETY: the slot is not touched again before its event, or else the return of the buffers, has been waited for.
            unsafe { Memcpy::upload(buffer.view(), &mut target, order).queue(&channel.stream) }?;
            slot.copied.record(&channel.stream)?;
            self.uploaded += 1;
        }
        Ok(())
    }

    /// Has `work` queue the step's kernels, to run after its uploads.
    pub fn compute<R>(&mut self, work: impl FnOnce() -> Result<R>) -> Result<R> {
        self.gpu.stream.follow(&self.staging.up.stream)?;
        let result = work()?;
        self.staging.computed[self.step % STEPS_IN_FLIGHT].record(&self.gpu.stream).map(|()| result)
    }

    /// Copies a result of the step's kernels, by the time that the step is done.
    pub fn download(&mut self, source: View<U>, target: MatMut<'h, U>) -> Result<()> {
        let ((order, is_direct, piece_len), step) = (self.route(target.view(), source), self.step);
        // SAFETY: this is device memory, which outlives `self`, and which the host never reads through a view.
        let source: View<'h, U> = unsafe { MatRef::from_parts(source.as_ptr(), source.layout(), source.location()) };
        let download =
            |(rows, cols, target)| Download { step, source: source.sub(rows, cols), target, order, is_direct };
        self.downloads.extend(target.into_pieces(order, piece_len).map(download));
        self.retire_arrived()
    }

    /// Waits until all steps so far are done.
    pub fn drain(&mut self) -> Result<()> {
        while !self.downloads.is_empty() {
            self.retire()?;
        }
        self.staging.up.stream.synchronize()?;
        self.gpu.synchronize()
    }

    /// Gives each free slot a download.
    fn start_downloads(&mut self) -> Result<()> {
        let Staging { down: channel, computed, .. } = &mut *self.staging;
        while let Some(download) = self.downloads.get_mut(self.in_flight).filter(|_| self.in_flight < SLOTS) {
            let Download { step, source, ref mut target, order, is_direct } = *download;
            let slot = &mut channel.slots[(self.retired + self.in_flight) % SLOTS];
            let mut target =
                if is_direct { target.view_mut() } else { MatMut::at_start_of(slot.values()?, source.shape(), order) };
            channel.stream.wait_for(&computed[step % STEPS_IN_FLIGHT])?;
            if is_direct {
                written::note();
            }
            // SAFETY: a direct target is borrowed for `'h`, and a slot is not read before its event has happened.
            unsafe { Memcpy::download(source, &mut target, order).queue(&channel.stream) }?;
            slot.copied.record(&channel.stream)?;
            self.in_flight += 1;
        }
        Ok(())
    }

    /// Finishes the downloads that need no wait.
    fn retire_arrived(&mut self) -> Result<()> {
        self.start_downloads()?;
        while self.in_flight > 0 && self.staging.down.slots[self.retired % SLOTS].copied.has_happened()? {
            self.retire()?;
        }
        Ok(())
    }

    /// Finishes the oldest download.
    fn retire(&mut self) -> Result<()> {
        self.start_downloads()?;
        let slot = &mut self.staging.down.slots[self.retired % SLOTS];
        slot.copied.synchronize()?;
        if let Some(Download { source, target, order, is_direct: false, .. }) = self.downloads.pop_front() {
            written::note();
            let _span = memory_span("empty pinned buffer", SpanKind::Host, super::bytes_of(source));
            self.cpu.copy(MatMut::at_start_of(slot.values()?, source.shape(), order).view(), target, Stores::Streaming);
        }
        (self.retired, self.in_flight) = (self.retired + 1, self.in_flight - 1);
        self.start_downloads()
    }
}

impl<U> Drop for Overlap<'_, U> {
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        self.gpu.return_staging(unsafe { ManuallyDrop::take(&mut self.staging) });
    }
}
