//! The GPU's primitives for factoring panels and for solving from the factors. Each takes a batch, which may have one matrix.

mod blocking;
mod cholesky;
mod householder;
mod leaf;
mod plan;
mod swap;
mod triangle;

pub(crate) use plan::LEAST_LOOK_AHEAD;

use super::{Cuda, DIVIDE, HOPPER, SCALAR, SCALARS, SUMMARY};
use crate::engine::cuda::runtime::WARP;
use crate::engine::cuda::runtime::compile::{Source, Variant};
use crate::{DType, Result, cuda_source};

static PIVOT: Source = cuda_source!("pivot.cuh");
static MEET: Source = cuda_source!("meet.cuh");
static EXCHANGE: Source = cuda_source!("exchange.cuh");
static PANEL: Source = cuda_source!("panel.cu", EXCHANGE, PIVOT, DIVIDE, SCALAR, SUMMARY, HOPPER, MEET);
static SMALL: Source = cuda_source!("small.cu", PIVOT, DIVIDE, SCALAR, SUMMARY);
static TALL: Source = cuda_source!("tall.cu", MEET, PIVOT, DIVIDE, SCALAR);
static SQUARE: Source = cuda_source!("square.cu", PIVOT, DIVIDE, SCALAR);

const THREADS: usize = 256;

pub(super) fn variants(has_clusters: bool) -> Vec<Variant> {
    let of_type = |dtype| {
        let factoring = leaf::variants(has_clusters, dtype)
            .chain(cholesky::variants(dtype))
            .chain(householder::variants(has_clusters, dtype));
        swap::variants(dtype).chain(triangle::variants(dtype)).chain(factoring)
    };
    SCALARS.into_iter().flat_map(of_type).collect()
}

impl Cuda {
    /// The most blocks that can share a panel through each other's shared memory.
    fn largest_cluster(&self, dtype: DType) -> Result<usize> {
        let any_kernel = || self.gpu.kernel(swap::variant(dtype.real(), 1), c"swap_rows");
        Ok(if self.has_clusters() { self.gpu.largest_cluster(any_kernel)?.min(plan::MOST_BLOCKS) } else { 1 })
    }
}
