//! The kernels. Each source sits beside the code that launches it.

mod elementwise;
mod gemm;
mod grid;
pub(super) mod panel;
mod window;

pub(super) use gemm::Needed;

use super::runtime::Gpu;
use super::runtime::compile::{Architecture, Source, Variant};
use crate::{CudaTier, DType, Precision, cuda_source};

static AMPERE: Source = cuda_source!("ampere.cuh");
static DIVIDE: Source = cuda_source!("divide.cuh");
static HOPPER: Source = cuda_source!("hopper.cuh");
static SCALAR: Source = cuda_source!("scalar.cuh");
static SUMMARY: Source = cuda_source!("summary.cuh");

const SCALARS: [DType; 4] = [DType::F32, DType::F64, DType::Complex64, DType::Complex128];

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
    /// Whether a real product stands for a complex one, whose parts alternate along the rows of C.
    pub has_pairs: bool,
}

impl Cuda {
    /// A tier below the card's own does without them, as the cards that it stands for must.
    fn has_clusters(&self) -> bool {
        let architecture = self.gpu.properties().architecture();
        architecture.has_clusters() && self.tier == architecture.best_tier()
    }
}

/// Every kernel variant that the library can ask for on a card of this architecture.
pub fn variants(architecture: Architecture) -> Vec<Variant> {
    let mut all = [
        elementwise::variants(),
        gemm::variants(architecture.best_tier()),
        panel::variants(architecture.has_clusters()),
        window::variants(),
        grid::variants(),
    ]
    .concat();
    let mut seen = std::collections::HashSet::new();
    all.retain(|variant| seen.insert(variant.clone()));
    all
}
