//! Streams, and the events by which they and the host wait for each other.

use std::sync::{Arc, Mutex, PoisonError};

use super::context::Context;
use super::driver::{check, query};
use super::queue::{Queue, check_not_capturing};
use super::sys::{self, CUresult};
use crate::Result;
use crate::core::trace::{self, Label};

pub(crate) struct Stream {
    pub(super) queue: Queue,
    pub(super) context: &'static Context,
    /// Its name in a trace.
    track: Arc<str>,
    /// Recorded again for each wait. The lock keeps a record and its wait together, and a traced span in one piece.
    marker: Mutex<Event>,
}

pub(crate) struct Event {
    pub(super) handle: sys::CUevent,
    context: &'static Context,
}

// SAFETY: the driver's handles may be used from any thread, and its calls are thread-safe.
unsafe impl Send for Stream {}
// SAFETY: as above.
unsafe impl Sync for Stream {}
// SAFETY: as above.
unsafe impl Send for Event {}
// SAFETY: as above.
unsafe impl Sync for Event {}

impl Stream {
    /// When multiprocessors come free, waiting blocks of an urgent stream get them first.
    pub(super) fn new(context: &'static Context, name: &str, is_urgent: bool) -> Result<Self> {
        let (_current, marker) = (context.enter()?, Mutex::new(Event::new(context)?));
        let (flags, priority) = (sys::CU_STREAM_NON_BLOCKING, -i32::from(is_urgent));
        // SAFETY: the call writes one handle.
        let handle = unsafe { query("cuStreamCreate", |out| sys::cuStreamCreateWithPriority(out, flags, priority)) }?;
        Ok(Self {
            queue: Queue::new(context, handle),
            context,
            track: format!("{} {name}", context.location()).into(),
            marker,
        })
    }

    /// Makes the one driver call that queues a piece of work, and times that work if a trace is running.
    pub(super) fn enqueue(&self, label: Label, call: impl FnOnce(sys::CUstream) -> CUresult) -> Result<CUresult> {
        if !trace::is_on() {
            return self.queue.with_stream(call);
        }
        let whole = self.marker.lock().unwrap_or_else(PoisonError::into_inner);
        let (status, lap) = self.context.clock.time(self, || self.queue.with_stream(call));
        drop(whole);
        if status == Ok(sys::CUDA_SUCCESS) {
            trace::record(label, self.track.clone(), lap);
        }
        status
    }

    /// Makes a driver call that orders work, and is not work itself.
    pub(super) fn call(&self, name: &str, call: impl FnOnce(sys::CUstream) -> CUresult) -> Result<()> {
        check(name, self.queue.with_stream(call)?)
    }

    /// Our own handle, behind all work so far.
    pub(super) fn own_handle(&self) -> sys::CUstream {
        // This fails only if the context is lost, which the next call reports.
        self.queue.on_own_stream(|| self.queue.with_stream(|own| own)).unwrap_or(self.queue.own)
    }

    /// # Safety
    /// As [`Queue::lend`].
    pub unsafe fn lend<R>(&self, stream: sys::CUstream, work: impl FnOnce() -> R) -> Result<R> {
        // SAFETY: the caller's contract.
        unsafe { self.queue.lend(stream, work) }
    }

    /// Makes later work wait for all that is now queued in the context.
    pub fn follow_context(&self) -> Result<()> {
        let marker = self.marker.lock().unwrap_or_else(PoisonError::into_inner);
        if self.context.record_all(&marker)? { self.wait_for(&marker) } else { Ok(()) }
    }

    /// Makes later work wait for all that is now queued on `other`.
    pub fn follow(&self, other: &Self) -> Result<()> {
        let marker = other.marker.lock().unwrap_or_else(PoisonError::into_inner);
        marker.record(other).and_then(|()| self.wait_for(&marker))
    }

    pub fn wait_for(&self, event: &Event) -> Result<()> {
        // SAFETY: both handles are live.
        self.call("cuStreamWaitEvent", |stream| unsafe { sys::cuStreamWaitEvent(stream, event.handle, 0) })
    }

    pub fn synchronize(&self) -> Result<()> {
        check_not_capturing()?;
        let stream = self.queue.with_stream(|stream| stream)?;
        // SAFETY: the handle is our own, or the one that this thread has lent.
        self.context.call("cuStreamSynchronize", || unsafe { sys::cuStreamSynchronize(stream) })
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: the handle is not used again. The driver lets queued work finish.
        let _ = self.context.call("cuStreamDestroy", || unsafe { sys::cuStreamDestroy_v2(self.queue.own) });
    }
}

impl Event {
    pub(super) fn new(context: &'static Context) -> Result<Self> {
        Self::with_flags(context, sys::CU_EVENT_DISABLE_TIMING)
    }

    /// An event that notes its time, recorded on `stream`.
    pub(super) fn timed(stream: &Stream) -> Result<Self> {
        let event = Self::with_flags(stream.context, sys::CU_EVENT_DEFAULT)?;
        event.record(stream).map(|()| event)
    }

    fn with_flags(context: &'static Context, flags: u32) -> Result<Self> {
        let _current = context.enter()?;
        // SAFETY: the call writes one handle.
        Ok(Self { handle: unsafe { query("cuEventCreate", |out| sys::cuEventCreate(out, flags)) }?, context })
    }

    /// From now on the event stands for all that is queued on `stream` so far.
    pub fn record(&self, stream: &Stream) -> Result<()> {
        // SAFETY: both handles are live.
        stream.call("cuEventRecord", |stream| unsafe { sys::cuEventRecord(self.handle, stream) })
    }

    pub fn has_happened(&self) -> Result<bool> {
        let _current = self.context.enter()?;
        // SAFETY: the handle is live.
        match unsafe { sys::cuEventQuery(self.handle) } {
            sys::CUDA_ERROR_NOT_READY => Ok(false),
            status => check("cuEventQuery", status).map(|()| true),
        }
    }

    pub fn synchronize(&self) -> Result<()> {
        if self.has_happened()? {
            return Ok(());
        }
        let _span = trace::host_span(|| "wait".into());
        self.block()
    }

    /// The same, with no span in a trace.
    pub(super) fn block(&self) -> Result<()> {
        // SAFETY: the handle is live.
        self.context.call("cuEventSynchronize", || unsafe { sys::cuEventSynchronize(self.handle) })
    }

    /// For two timed events that have happened.
    pub(super) fn seconds_since(&self, earlier: &Self) -> Result<f64> {
        let _current = self.context.enter()?;
        // SAFETY: both handles are live, and the call writes one float.
        let milliseconds =
            unsafe { query("cuEventElapsedTime", |out| sys::cuEventElapsedTime(out, earlier.handle, self.handle)) }?;
        Ok(f64::from(milliseconds) / 1e3)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the handle is not used again. The driver keeps what queued work still needs.
        let _ = self.context.call("cuEventDestroy", || unsafe { sys::cuEventDestroy_v2(self.handle) });
    }
}
