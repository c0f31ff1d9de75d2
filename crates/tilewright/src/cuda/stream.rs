//! Streams, and the events by which they and the host wait for each other.

use std::sync::{Arc, Mutex, PoisonError};

use cudarc::driver::sys::{self, CUevent_flags, CUresult};

use super::context::Context;
use super::driver::{check, query, unversioned};
use crate::Result;
use crate::trace::{self, Label};

pub(crate) struct Stream {
    pub(super) handle: sys::CUstream,
    pub(super) context: &'static Context,
    /// Its name in a trace.
    track: Arc<str>,
    /// Recorded again for each wait. The lock keeps a record and its wait together, and a traced span in one piece.
    marker: Mutex<Event>,
}

pub(crate) struct Event {
    handle: sys::CUevent,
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
        let (flags, priority) = (sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32, -i32::from(is_urgent));
        // SAFETY: the call writes one handle.
        let handle = unsafe { query("cuStreamCreate", |out| sys::cuStreamCreateWithPriority(out, flags, priority)) }?;
        Ok(Self { handle, context, track: format!("{} {name}", context.location()).into(), marker })
    }

    /// Makes the one driver call that queues a piece of work, and times that work if a trace is running.
    pub(super) fn queue(&self, label: Label, call: impl FnOnce(sys::CUstream) -> CUresult) -> Result<CUresult> {
        let _current = self.context.enter()?;
        if !trace::is_on() {
            return Ok(call(self.handle));
        }
        let whole = self.marker.lock().unwrap_or_else(PoisonError::into_inner);
        let (status, lap) = self.context.clock.time(self, || call(self.handle));
        drop(whole);
        if status == CUresult::CUDA_SUCCESS {
            trace::record(label, self.track.clone(), lap);
        }
        Ok(status)
    }

    /// Makes later work wait for all that is now queued on `other`.
    pub fn follow(&self, other: &Self) -> Result<()> {
        let marker = other.marker.lock().unwrap_or_else(PoisonError::into_inner);
        marker.record(other).and_then(|()| self.wait_for(&marker))
    }

    pub fn wait_for(&self, event: &Event) -> Result<()> {
        // SAFETY: both handles are live.
        self.context.call("cuStreamWaitEvent", || unsafe { sys::cuStreamWaitEvent(self.handle, event.handle, 0) })
    }

    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the handle is live.
        self.context.call("cuStreamSynchronize", || unsafe { sys::cuStreamSynchronize(self.handle) })
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: the handle is not used again. The driver lets queued work finish.
        let _ = self.context.call("cuStreamDestroy", || unsafe { sys::cuStreamDestroy_v2(self.handle) });
    }
}

impl Event {
    pub(super) fn new(context: &'static Context) -> Result<Self> {
        Self::with_flags(context, CUevent_flags::CU_EVENT_DISABLE_TIMING)
    }

    /// An event that notes its time, recorded on `stream`.
    pub(super) fn timed(stream: &Stream) -> Result<Self> {
        let event = Self::with_flags(stream.context, CUevent_flags::CU_EVENT_DEFAULT)?;
        event.record(stream).map(|()| event)
    }

    fn with_flags(context: &'static Context, flags: CUevent_flags) -> Result<Self> {
        let _current = context.enter()?;
        // SAFETY: the call writes one handle.
        Ok(Self { handle: unsafe { query("cuEventCreate", |out| sys::cuEventCreate(out, flags as u32)) }?, context })
    }

    /// From now on the event stands for all that is queued on `stream` so far.
    pub fn record(&self, stream: &Stream) -> Result<()> {
        // SAFETY: both handles are live.
        self.context.call("cuEventRecord", || unsafe { sys::cuEventRecord(self.handle, stream.handle) })
    }

    pub fn has_happened(&self) -> Result<bool> {
        let _current = self.context.enter()?;
        // SAFETY: the handle is live.
        match unsafe { sys::cuEventQuery(self.handle) } {
            CUresult::CUDA_ERROR_NOT_READY => Ok(false),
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
        type Elapsed = unsafe extern "C" fn(*mut f32, sys::CUevent, sys::CUevent) -> CUresult;
        let _current = self.context.enter()?;
        // SAFETY: the signature is from cuda.h, both handles are live, and the call writes one float.
        let milliseconds = unsafe {
            let elapsed = unversioned::<Elapsed>("cuEventElapsedTime")?;
            query("cuEventElapsedTime", |out| elapsed(out, earlier.handle, self.handle))?
        };
        Ok(f64::from(milliseconds) / 1e3)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the handle is not used again. The driver keeps what queued work still needs.
        let _ = self.context.call("cuEventDestroy", || unsafe { sys::cuEventDestroy_v2(self.handle) });
    }
}
