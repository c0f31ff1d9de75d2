//! Sharing a GPU with other code.

use std::ffi::c_void;

use crate::{Device, Error, Result};

impl Device {
    /// Runs `work` in the order of a `CUstream` of yours. What this thread then asks of this GPU comes after all that
    /// is queued on the stream, and before all that is queued on it later. So does all that tilewright had queued
    /// before. The host does not wait. Null is the default stream. The stream must not be capturing a graph.
    ///
    /// With [cudarc](https://docs.rs/cudarc), whose contexts are the primary ones:
    ///
    /// ```no_run
    #[doc = include_str!("../../examples/cudarc.rs")]
    /// ```
    ///
    /// # Safety
    /// `stream` must belong to this GPU's primary context, and live until this returns.
    pub unsafe fn in_stream<R>(&self, stream: *mut c_void, work: impl FnOnce() -> R) -> Result<R> {
        let gpu = self.home().gpu()?.ok_or_else(|| Error::WrongDevice("the CPU has no streams; use a GPU".into()))?;
        // SAFETY: the caller's contract.
        unsafe { gpu.stream.detour(stream.cast(), work) }
    }

    /// The `CUstream` that this device queues its work on outside [`in_stream`](Self::in_stream), or `None` for the
    /// CPU. It comes after all work so far, wherever that was queued.
    pub fn cuda_stream(&self) -> Option<*mut c_void> {
        Some(self.home().gpu().ok()??.stream().cast())
    }

    /// Makes later work wait for all that is now queued on any stream of this GPU's primary context. Call it before you
    /// drop a matrix that unknown code may still be using. The host waits too if the driver is older than CUDA 12.5.
    pub fn follow_all_streams(&self) -> Result<()> {
        self.home().gpu()?.map_or(Ok(()), |gpu| gpu.stream.follow_context())
    }

    /// Waits for queued work, and gives back the GPU memory that is kept for later calls, which can be several GiB.
    pub fn release_memory(&self) -> Result<()> {
        self.started_gpu().map_or(Ok(()), |gpu| gpu.release_unused_memory())
    }
}
