//! What this project's other crates share, mostly the kernel loader. It is not part of the API and changes without
//! notice.

pub use cudarc::driver::sys as driver;

pub use crate::cpu::prefer_huge_pages;
pub use crate::cuda::compile::{Architecture, Compiled, Compiler, Source, Target, Variant, precompile, search};
pub use crate::cuda::{Argument, Gpu, Kernel, Launch, Properties, check, query, unversioned, variants};
use crate::{Device, Result};

/// The GPU that `device` uploads to, or `None` if that is the CPU.
pub fn gpu_of(device: &Device) -> Result<Option<&'static Gpu>> {
    device.home().gpu()
}

/// The threads that CPU work has unless it is told otherwise. A bad setting is left for that work to report.
pub fn default_threads() -> usize {
    Device::cpu().cpu_backend().map_or(1, |cpu| cpu.thread_count())
}

/// The CPU, made to stream through its memory limit as a GPU would, so that the schedules can be tested without one.
pub fn rehearsing_streaming() -> Device {
    let mut device = Device::cpu();
    device.rehearses_streaming = true;
    device
}
