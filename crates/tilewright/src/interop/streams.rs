//! Sharing a GPU with other code.

use std::ffi::c_void;

use crate::{Device, Error, Result};

impl Device {
    /// Runs `work` in the order of a `CUstream` of yours. What this thread then asks of this GPU comes after all that
    /// is queued on the stream, and before all that is queued on it later. The host does not wait. Null is the
    /// default stream.
    ///
    /// The work also comes after earlier calls that were made outside this function, and before later ones. It is not
    /// ordered against calls in your other streams. If the stream is capturing a graph, it is ordered against nothing,
    /// and calls that do not wait are captured. The others give an error, and the capture goes on.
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
        let gpu = self
            .upload_location()
            .gpu()?
            .ok_or_else(|| Error::WrongDevice("the CPU has no streams; use a GPU".into()))?;
        // SAFETY: the caller's contract.
        unsafe { gpu.stream.lend(stream.cast(), work) }
    }

    /// The `CUstream` that this device queues its work on outside [`in_stream`](Self::in_stream), or `None` for the
    /// CPU. It comes after all work so far, wherever that was queued.
    pub fn cuda_stream(&self) -> Option<*mut c_void> {
        Some(self.upload_location().gpu().ok()??.stream().cast())
    }

    /// Makes later work wait for all that is now queued on any stream of this GPU's primary context. Call it before you
    /// drop a matrix that unknown code may still be using. The host waits too if the driver is older than CUDA 12.5.
    /// No stream may be capturing a graph.
    pub fn follow_all_streams(&self) -> Result<()> {
        self.upload_location().gpu()?.map_or(Ok(()), |gpu| gpu.stream.follow_context())
    }

    /// Waits for queued work, and gives back the GPU memory that is kept for later calls, which can be several GiB.
    pub fn release_memory(&self) -> Result<()> {
        self.started_gpus().into_iter().try_for_each(|gpu| gpu.release_unused_memory())
    }
}
