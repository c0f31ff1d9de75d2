//! The kernels. Each source sits beside the code that launches it.

mod elementwise;
mod gemm;
mod grid;
pub(super) mod panel;
mod window;

pub(super) use gemm::Needed;

use super::runtime::Gpu;
use super::runtime::compile::{Source, Variant};
use crate::{CudaTier, Precision, cuda_source};

static DIVIDE: Source = cuda_source!("divide.cuh");
static HOPPER: Source = cuda_source!("hopper.cuh");
static SUMMARY: Source = cuda_source!("summary.cuh");

/// A GPU, and the settings of the call that is using it.
#[derive(Clone, Copy)]
pub(crate) struct Cuda {
    pub gpu: &'static Gpu,
    pub tier: CudaTier,
    pub precision: Precision,
    pub workspace_limit: usize,
    /// The same for a product of residues.
    pub residues_limit: usize,
    /// Whether other work holds some multiprocessors, so that a kernel cannot count on having them all.
    pub shares_gpu: bool,
}

/// Every kernel variant that the library can ask for on a card whose best tier is `tier`.
pub fn variants(tier: CudaTier) -> Vec<Variant> {
    let mut all =
        [elementwise::variants(), gemm::variants(tier), panel::variants(tier), window::variants(), grid::variants()]
            .concat();
    let mut seen = std::collections::HashSet::new();
    all.retain(|variant| seen.insert(variant.clone()));
    all
}
