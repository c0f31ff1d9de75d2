//! The pool of copy streams and pinned buffers. Pinning is far slower than copying, so they are kept between calls.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use super::Gpu;
use super::context::Context;
use super::pinned::PinnedBuffer;
use super::queue::check_not_capturing;
use super::stream::{Event, Stream};
use crate::{Element, Result};

/// Enough that sharing a buffer out to threads and queueing its copy are a small part of its time.
pub(crate) const SLOT_BYTES: usize = 8 << 20;
/// Buffers in each direction.
pub(crate) const SLOTS: usize = 4;
/// Steps of a pipeline that may be under way: one being uploaded, one computed and one downloaded.
pub(crate) const STEPS_IN_FLIGHT: usize = 3;
const MOST_IDLE: usize = 4;

#[derive(Default)]
pub(super) struct StagingPool {
    idle: Mutex<Vec<Staging>>,
    made: AtomicUsize,
}

/// All that one call needs to copy both ways while it computes.
pub(crate) struct Staging {
    pub up: Channel,
    pub down: Channel,
    pub computed: Vec<Event>,
}

pub(crate) struct Channel {
    pub stream: Stream,
    pub slots: Vec<Slot>,
}

pub(crate) struct Slot {
    context: &'static Context,
    /// Allocated on first use.
    buffer: Option<PinnedBuffer>,
    /// Stands for the slot's last copy.
    pub copied: Event,
}

impl Slot {
    /// The slot's last copy must be done.
    pub fn values<T: Element>(&mut self) -> Result<&mut [T]> {
        let buffer = self.buffer.take().map_or_else(|| PinnedBuffer::zeroed(self.context, SLOT_BYTES as u128), Ok)?;
        Ok(self.buffer.insert(buffer).as_mut_slice())
    }
}

impl Channel {
    fn new(context: &'static Context, name: &str) -> Result<Self> {
        let slots = (0..SLOTS).map(|_| Ok(Slot { context, buffer: None, copied: Event::new(context)? }));
        Ok(Self { slots: slots.collect::<Result<_>>()?, stream: Stream::new(context, name, false)? })
    }
}

impl Gpu {
    /// Each call has a staging to itself, so none waits for another's.
    pub(crate) fn take_staging(&self) -> Result<Staging> {
        check_not_capturing()?;
        let (context, staging_pool) = (self.context, &self.context.staging_pool);
        if let Some(staging) = staging_pool.idle.lock().unwrap_or_else(PoisonError::into_inner).pop() {
            return Ok(staging);
        }
        let number = staging_pool.made.fetch_add(1, Ordering::Relaxed);
        Ok(Staging {
            up: Channel::new(context, &format!("uploads {number}"))?,
            down: Channel::new(context, &format!("downloads {number}"))?,
            computed: (0..STEPS_IN_FLIGHT).map(|_| Event::new(context)).collect::<Result<_>>()?,
        })
    }

    /// Waits for the staging's copies, whatever became of the call, and keeps it for the next.
    pub(crate) fn return_staging(&self, staging: Staging) {
        let is_sound = staging.up.stream.synchronize().and(staging.down.stream.synchronize()).is_ok();
        let mut idle = self.context.staging_pool.idle.lock().unwrap_or_else(PoisonError::into_inner);
        if is_sound && idle.len() < MOST_IDLE {
            idle.push(staging);
        }
    }
}
