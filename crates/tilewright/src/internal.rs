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

pub use crate::cuda::gemm::{Method, Plan, Tile, Tiling, Units, tiles};

/// Runs a product on resident operands with a plan of the caller's choice, for tuning.
pub fn gemm_planned<T: crate::Float>(
    device: &Device,
    plan: Plan,
    (alpha, beta): (T, T),
    a: crate::MatRef<T, crate::Resident>,
    b: crate::MatRef<T, crate::Resident>,
    c: crate::MatMut<T, crate::Resident>,
) -> Result<()> {
    let crate::backend::Backend::Cuda(cuda) = device.backend(&[], crate::device::Work { flops: 0.0, bytes: 0.0 })?
    else {
        unreachable!()
    };
    cuda.gemm_planned(crate::primitive::Gemm { alpha, a, b, beta, c }, plan)
}
