//! A stream, and the way to make one wait for another.

use std::sync::{Mutex, PoisonError};

use cudarc::driver::sys;

use super::driver::{check, query};
use crate::Result;

/// It is never destroyed. Every method needs its context to be current.
pub(super) struct Stream {
    pub handle: sys::CUstream,
    /// Recorded again for each wait. The lock keeps a record and its wait together.
    marker: Mutex<sys::CUevent>,
}

impl Stream {
    /// When multiprocessors come free, waiting blocks of an urgent stream get them first.
    pub fn new(is_urgent: bool) -> Result<Self> {
        let (stream_flags, event_flags) =
            (sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32, sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32);
        // SAFETY: each call writes one handle.
        unsafe {
            let handle = query("cuStreamCreate", |out| {
                sys::cuStreamCreateWithPriority(out, stream_flags, -i32::from(is_urgent))
            })?;
            Ok(Self { handle, marker: Mutex::new(query("cuEventCreate", |out| sys::cuEventCreate(out, event_flags))?) })
        }
    }

    /// Makes later work wait for all that is now queued on `other`.
    pub fn follow(&self, other: &Self) -> Result<()> {
        let marker = other.marker.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: all three handles are live.
        unsafe {
            check("cuEventRecord", sys::cuEventRecord(*marker, other.handle))?;
            check("cuStreamWaitEvent", sys::cuStreamWaitEvent(self.handle, *marker, 0))
        }
    }

    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the handle is live.
        check("cuStreamSynchronize", unsafe { sys::cuStreamSynchronize(self.handle) })
    }
}
