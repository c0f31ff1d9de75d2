//! The CUDA back end. Each kernel's source sits beside the code that launches it.

mod bus;
mod clock;
pub(crate) mod compile;
mod context;
mod driver;
mod elementwise;
mod gemm;
mod gpu;
pub(crate) mod lane;
mod launch;
pub(crate) mod lu;
mod managed;
mod memory;
mod pinned;
mod relay;
mod stream;
mod window;

pub(crate) use bus::Crossing;
pub(crate) use driver::{Driver, hardware_is_present};
pub use driver::{check, query, unversioned};
pub use gpu::{Gpu, Properties};
pub use launch::{Argument, Kernel, Launch};
pub(crate) use memory::DeviceBuffer;
pub(crate) use pinned::PinnedBuffer;
pub(crate) use relay::Route;

use crate::{CudaTier, Precision, Result};
use compile::{Source, Variant};

static DIVIDE: Source = crate::cuda_source!("divide.cuh");
static HOPPER: Source = crate::cuda_source!("hopper.cuh");

const WARP: usize = 32;
/// The size of the widest load.
const PACK_BYTES: usize = 16;

/// A GPU, and the settings of the call that is using it.
#[derive(Clone, Copy)]
pub(crate) struct Cuda {
    gpu: &'static Gpu,
    tier: CudaTier,
    precision: Precision,
    pub workspace_limit: usize,
    /// Whether other work holds some multiprocessors, so that a kernel cannot count on having them all.
    shares_card: bool,
}

impl Cuda {
    pub fn new(
        gpu: &'static Gpu,
        highest_tier: Option<CudaTier>,
        precision: Precision,
        workspace_limit: usize,
    ) -> Self {
        Self { gpu, tier: gpu.properties().tier_under(highest_tier), precision, workspace_limit, shares_card: false }
    }

    pub fn gpu(&self) -> &'static Gpu {
        self.gpu
    }

    /// Queues `first` as usual, and `second` to run beside it on the multiprocessors that it leaves.
    pub fn both<R>(&self, first: impl FnOnce() -> Result<R>, second: impl FnOnce(Self) -> Result<()>) -> Result<R> {
        self.gpu.both(first, |gpu| second(Self { gpu, shares_card: true, ..*self }))
    }
}

/// Every kernel variant that the library can ask for on a card whose best tier is `tier`.
pub fn variants(tier: CudaTier) -> Vec<Variant> {
    let mut all = [elementwise::variants(), gemm::variants(tier), lu::variants(tier), window::variants()].concat();
    let mut seen = std::collections::HashSet::new();
    all.retain(|variant| seen.insert(variant.clone()));
    all
}
