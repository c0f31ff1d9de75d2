//! Products on the GPU: makes a plan, and follows it.

mod cost;
mod memo;
mod parts;
mod plan;
mod sums;
mod tiled;
mod tiles;

use super::Cuda;
use crate::core::layout::blocks;
use crate::core::primitive::{BatchedGemm, Divisible, Gemm, Sizes};
use crate::engine::cuda::runtime::compile::{Source, Variant};
use crate::{CudaTier, DType, Float, Precision, Resident, Result, cuda_source};
use memo::Memo;
use plan::{BatchMethod, Method, Plan, Request};
use tiled::{Tiled, is_aligned, lines_of};
use tiles::{Access, tiles};

static PROBLEM: Source = cuda_source!("problem.cuh");
static UPDATE: Source = cuda_source!("update.cuh");

static PLANS: Memo<Request, Plan> = Memo::of(Plan::choose);
static BATCH_METHODS: Memo<Request, BatchMethod> = Memo::of(BatchMethod::choose);

pub(super) fn variants(tier: CudaTier) -> Vec<Variant> {
    let mut all = if tier == CudaTier::Hopper { parts::variants() } else { Vec::new() };
    for dtype in [DType::F32, DType::F64] {
        all.push(sums::variant(dtype));
        for tile in CudaTier::ALL.iter().filter(|&&lower| lower <= tier).flat_map(|&tier| tiles(tier, dtype)) {
            all.extend(Access::all().map(|access| tile.variant(dtype, access)));
        }
    }
    all
}

impl Cuda {
    fn dense_request(&self, sizes: Sizes, count: usize, dtype: DType) -> Request {
        Request {
            sizes,
            count,
            dtype,
            reads_c: false,
            copies_factors: false,
            is_aligned: true,
            tier: self.tier,
            may_split: self.precision == Precision::Auto,
            multiprocessors: self.gpu.properties().multiprocessors,
            workspace_limit: self.workspace_limit,
        }
    }

    fn request<T: Float>(&self, product: &Gemm<T, Resident>, count: usize) -> Request {
        let (factors, dense) = ([product.a, product.b.t()], self.dense_request(product.sizes(), count, T::DTYPE));
        Request {
            reads_c: !product.beta.is_zero(),
            copies_factors: factors.iter().any(|&factor| lines_of(factor).is_none()),
            is_aligned: factors.iter().all(|&factor| {
                lines_of(factor).is_none_or(|(pitch, _)| pitch % 4 == 0 && is_aligned(factor.as_ptr(), pitch))
            }),
            // A doubtful sum counts as zero at first, and zero times an infinite alpha would be NaN.
            may_split: dense.may_split && product.alpha.is_finite(),
            ..dense
        }
    }

    /// What the planner expects dense f32 products to gain over plain multiply-adds. No size may be zero.
    pub fn product_gain(&self, sizes: Sizes, count: usize) -> f64 {
        self.dense_request(sizes, count, DType::F32).gain()
    }

    /// Needs all three sizes above zero.
    fn multiply<T: Float>(&self, product: Gemm<T, Resident>) -> Result<()> {
        let product = product.row_oriented();
        let mut product = if plan::prefers_transpose(product.sizes()) { product.transposed() } else { product };
        let plan = PLANS.get(&self.request(&product, 1));
        log::debug!("{} product of {:?}: {plan}", T::DTYPE, product.sizes());
        let (m, k, n) = product.sizes();
        for rows in blocks(m, plan.slab.0) {
            for cols in blocks(n, plan.slab.2) {
                for steps in blocks(k, plan.slab.1) {
                    self.run(product.part(rows.clone(), steps, cols.clone()), plan.method)?;
                }
            }
        }
        Ok(())
    }

    fn run<T: Float>(&self, mut product: Gemm<T, Resident>, method: Method) -> Result<()> {
        let (gpu, (m, k, n)) = (self.gpu, product.sizes());
        let tiling = match method {
            Method::Vector => return sums::matrix_vector(gpu, product, self.workspace_limit),
            Method::Tiled(tiling) => tiling,
            Method::Parts { surveys } => {
                return parts::multiply(gpu, BatchedGemm::single(product).known_as(), surveys, self.shares_gpu);
            }
        };
        let parts = [(0..tiling.whole_rows.min(m), k), (tiling.whole_rows.min(m)..m, tiling.split_depth)];
        parts.into_iter().filter(|(rows, _)| !rows.is_empty()).try_for_each(|(rows, split_depth)| {
            let tiled = Tiled { tile: tiling.tile, split_depth, batch: (1, [0; 3]) };
            // SAFETY: there is one product.
            unsafe { tiled.launch(gpu, product.part(rows, 0..k, 0..n)) }
        })
    }

    /// Needs all three sizes and the count above zero.
    pub fn multiply_batch<T: Float>(&self, mut batch: BatchedGemm<T, Resident>) -> Result<()> {
        if batch.a.len() == 1 {
            return self.multiply(batch.product(0));
        }
        let mut batch = batch.row_oriented();
        let (count, strides) = (batch.c.len(), [batch.a.stride(), batch.b.stride(), batch.c.view().stride()]);
        let first = batch.product(0);
        let method = BATCH_METHODS.get(&self.request(&first, count));
        log::debug!("{count} {} products of {:?}: {method}", T::DTYPE, first.sizes());
        let tile = match method {
            BatchMethod::Tiled(tile) => tile,
            BatchMethod::OneByOne => return (0..count).try_for_each(|index| self.multiply(batch.product(index))),
            BatchMethod::Parts { run } => {
                let mut runs = batch.known_as().into_runs(run);
                return runs.try_for_each(|(_, run)| parts::multiply(self.gpu, run, false, self.shares_gpu));
            }
        };
        // SAFETY: the three batches are borrowed whole, and these are their strides.
        unsafe { Tiled { tile, split_depth: first.sizes().1, batch: (count, strides) }.launch(self.gpu, first) }
    }
}
