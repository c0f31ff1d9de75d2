//! The kernel loader, shared with this project's other crates. It is not part of the API and changes without notice.

pub use cudarc::driver::sys as driver;

pub use crate::cuda::compile::{Architecture, Compiled, Compiler, Source, Variant, search};
pub use crate::cuda::{Argument, Gpu, Kernel, Launch, Properties, check, query, variants};
use crate::view::Location;
use crate::{Device, Result};

/// The GPU that `device` uploads to, or `None` if that is the CPU.
pub fn gpu_of(device: &Device) -> Result<Option<&'static Gpu>> {
    match device.home() {
        Location::Host => Ok(None),
        Location::Cuda(ordinal) => Gpu::open(ordinal).map(Some),
    }
}
