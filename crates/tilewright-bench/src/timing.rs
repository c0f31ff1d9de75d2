//! Clocks: the host's for the CPU, and events on the stream for a GPU.

use std::time::Instant;

use anyhow::Result;
use tilewright::internal::{Gpu, check, driver, query};

/// The seconds from the start of `work` until all that it queued is done.
pub(crate) fn time(gpu: Option<&'static Gpu>, work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let Some(gpu) = gpu else {
        let start = Instant::now();
        work()?;
        return Ok(start.elapsed().as_secs_f64());
    };
    let _current = gpu.enter()?;
    let (start, end) = (Event::new()?, Event::new()?);
    // With earlier work still running, the host would get a head start on queueing.
    gpu.synchronize()?;
    start.record(gpu)?;
    work()?;
    end.record(gpu)?;
    gpu.synchronize()?;
    // SAFETY: both events have happened, and the call writes one float.
    let milliseconds = unsafe { query("cuEventElapsedTime", |out| driver::cuEventElapsedTime(out, start.0, end.0)) }?;
    Ok(f64::from(milliseconds) / 1e3)
}

struct Event(driver::CUevent);

impl Event {
    fn new() -> Result<Self> {
        // SAFETY: the call writes one handle.
        Ok(Self(unsafe { query("cuEventCreate", |out| driver::cuEventCreate(out, 0)) }?))
    }

    fn record(&self, gpu: &Gpu) -> Result<()> {
        // SAFETY: both handles are live.
        Ok(check("cuEventRecord", unsafe { driver::cuEventRecord(self.0, gpu.stream()) })?)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and is not used again.
        let _ = unsafe { driver::cuEventDestroy_v2(self.0) };
    }
}
