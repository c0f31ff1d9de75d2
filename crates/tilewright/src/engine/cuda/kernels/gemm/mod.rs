//! Products on the GPU: makes a plan, and follows it.

mod complex;
mod cost;
mod memo;
mod parts;
mod plan;
mod residues;
mod shared;
mod sums;
mod tiled;
mod tiles;

use std::ops::Range;

use super::Cuda;
use crate::core::layout::blocks;
use crate::core::primitive::{BatchedGemm, Divisible, Gemm, Sizes};
use crate::engine::cuda::runtime::compile::{Source, Variant};
use crate::engine::cuda::runtime::{DeviceBuffer, PACK_BYTES};
use crate::{BatchMut, BatchRef, CudaTier, DType, Float, Order, Precision, Resident, Result, Scalar, cuda_source};
use memo::Memo;
use plan::{BatchMethod, Method, Plan, Request};
use tiled::{Tiled, is_aligned, lines_of};
use tiles::{Access, tiles};

static PROBLEM: Source = cuda_source!("problem.cuh");
static UPDATE: Source = cuda_source!("update.cuh");
static SURVEY: Source = cuda_source!("survey.cuh");
static BALANCE: Source = cuda_source!("balance.cuh");

/// The lines of each factor that balancing reads, and the steps of k that a block takes at a time.
const SAMPLES: usize = 32;
const SAMPLED_STEPS: usize = 32;

static PLANS: Memo<Request, Plan> = Memo::of(Plan::choose);
static BATCH_METHODS: Memo<Request, BatchMethod> = Memo::of(BatchMethod::choose);

/// The entries of C that the caller needs. Tiles that have none are skipped. Kernels get it as a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u32)]
pub(crate) enum Needed {
    All,
    /// The diagonal and what lies below it.
    Lower,
    Upper,
}

impl Needed {
    /// The same entries, of Cᵀ if it `is_turned`.
    fn turned_if(self, is_turned: bool) -> Self {
        match (self, is_turned) {
            (Self::Lower, true) => Self::Upper,
            (Self::Upper, true) => Self::Lower,
            (Self::All, true) | (_, false) => self,
        }
    }

    fn has_any(self, rows: &Range<usize>, cols: &Range<usize>) -> bool {
        match self {
            Self::All => true,
            Self::Lower => cols.start < rows.end,
            Self::Upper => rows.start < cols.end,
        }
    }

    /// How many square tiles are needed, of so many down and across.
    fn tiles(self, down: usize, across: usize) -> usize {
        let (long, side) = (if self == Self::Lower { down } else { across }, down.min(across));
        if self == Self::All { down * across } else { long * side - side * side.saturating_sub(1) / 2 }
    }
}

pub(super) fn variants(best: CudaTier) -> Vec<Variant> {
    let mut all = Vec::from([DType::F32, DType::F64].map(sums::variant));
    for &tier in CudaTier::ALL.iter().filter(|&&tier| tier <= best) {
        if tier > CudaTier::Portable {
            all.extend(parts::variants(tier).into_iter().chain(residues::variants(tier)));
        }
        for dtype in [DType::F32, DType::F64] {
            all.extend(
                tiles(tier, dtype, true).flat_map(|tile| Access::all().map(move |access| tile.variant(dtype, access))),
            );
            let expanding = tiles(tier, dtype, true).filter(|tile| tile.can_expand());
            all.extend(expanding.flat_map(|tile| Access::expanding().map(|access| tile.variant(dtype, access))));
        }
    }
    all
}

fn for_each_slab<T: Scalar>(
    product: &mut Gemm<T, Resident>,
    slab: Sizes,
    needed: Needed,
    mut visit: impl FnMut(Gemm<T, Resident>, Needed) -> Result<()>,
) -> Result<()> {
    let (m, k, n) = product.sizes();
    for rows in blocks(m, slab.0) {
        for cols in blocks(n, slab.2).filter(|cols| needed.has_any(&rows, cols)) {
            let needed = if rows.start == cols.start { needed } else { Needed::All };
            blocks(k, slab.1).try_for_each(|steps| visit(product.part(rows.clone(), steps, cols.clone()), needed))?;
        }
    }
    Ok(())
}

impl Cuda {
    fn dense_request(&self, sizes: Sizes, count: usize, dtype: DType) -> Request {
        let (card, (m, k, n)) = (self.gpu.properties(), sizes);
        Request {
            sizes: if dtype.is_complex() { (m, 2 * k, 2 * n) } else { sizes },
            count,
            dtype: dtype.real(),
            needed: Needed::All,
            reads_c: false,
            copies_factors: false,
            expands: dtype.is_complex(),
            is_aligned: true,
            tier: self.tier,
            may_split: self.precision == Precision::Auto,
            multiprocessors: card.multiprocessors,
            rates: card.rates.under(self.tier, card.best_tier()),
            has_clusters: self.has_clusters(),
            workspace_limit: self.workspace_limit,
            residues_limit: self.residues_limit,
        }
    }

    fn request<T: Float>(&self, product: &Gemm<T, Resident>, count: usize, needed: Needed) -> Request {
        let (factors, dense) = ([product.a, product.b.t()], self.dense_request(product.sizes(), count, T::DTYPE));
        Request {
            needed,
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

    /// What the planner expects dense products to gain over native arithmetic. No size may be zero.
    pub fn product_gain(&self, sizes: Sizes, count: usize, dtype: DType) -> f64 {
        self.dense_request(sizes, count, dtype).gain()
    }

    /// Whether an update of a square by so many steps gains from residues, which need wide block steps.
    pub fn gains_from_depth(&self, dtype: DType, side: usize, depth: usize) -> bool {
        matches!(PLANS.get(&self.dense_request((side, depth, side), 1, dtype)).method, Method::Residues(_))
    }

    /// Needs all three sizes above zero.
    fn multiply<T: Float>(&self, product: Gemm<T, Resident>, needed: Needed) -> Result<()> {
        let needed = needed.turned_if(product.c.layout().nearest_order() == Order::ColMajor);
        let product = product.row_oriented();
        let is_turned = plan::prefers_transpose(product.sizes());
        if is_turned && self.has_pairs {
            return Self { has_pairs: false, ..*self }.multiply(product, needed);
        }
        let (mut product, needed) =
            (if is_turned { product.transposed() } else { product }, needed.turned_if(is_turned));
        let request = self.request(&product, 1, needed);
        let (mut plan, mut room) = (PLANS.get(&request), None);
        if let Method::Residues(_) = plan.method {
            room = self.residues_room(plan.slab, request.moduli())?;
            if room.is_none() {
                plan = PLANS.get(&Request { may_split: false, ..request });
            }
        }
        log::debug!("{} product of {:?}: {plan}", T::DTYPE, product.sizes());
        for_each_slab(&mut product, plan.slab, needed, |slab, needed| {
            self.run(slab, plan.method, needed, room.as_mut())
        })
    }

    fn run<T: Float>(
        &self,
        mut product: Gemm<T, Resident>,
        method: Method,
        needed: Needed,
        room: Option<&mut DeviceBuffer<u32>>,
    ) -> Result<()> {
        let (gpu, (m, k, n)) = (self.gpu, product.sizes());
        let tiling = match method {
            Method::Vector => return sums::matrix_vector(gpu, product, self.workspace_limit),
            Method::Tiled(tiling) => tiling,
            Method::Parts { is_long } => {
                return self.multiply_parts(BatchedGemm::single(product).known_as(), is_long, needed);
            }
            Method::Residues(guard) => {
                let room = room.expect("it is allocated with the plan");
                let mut product = product.known_as::<f64>();
                let native = self.multiply_residues(&mut product, (guard, needed), room)?;
                // SAFETY: there is one product.
                return unsafe { native.launch(gpu, product) };
            }
            Method::SplitParts { depth } => return self.split_parts(product, depth, needed),
        };
        // SAFETY: there is one product.
        tiling
            .launches((m, k), needed)
            .try_for_each(|(rows, tiled)| unsafe { tiled.launch(gpu, product.part(rows, 0..k, 0..n)) })
    }

    /// Multiplies the stretches of k that are `depth` long as a batch, sums them, and adds the few steps that are left.
    fn split_parts<T: Float>(&self, mut product: Gemm<T, Resident>, depth: usize, needed: Needed) -> Result<()> {
        let (m, k, n) = product.sizes();
        let (splits, pitch) = (k / depth, n.next_multiple_of(PACK_BYTES / size_of::<T>()));
        let whole = product.part(0..m, 0..splits * depth, 0..n);
        let (a, b) = (BatchRef::stacked(whole.a.t(), splits)?.t(), BatchRef::stacked(whole.b, splits)?);
        let mut partials = self.gpu.allocate::<T>(splits * m, pitch)?;
        let c = BatchMut::stacked(partials.matrix(splits * m, n, pitch), splits)?;
        self.multiply_parts(BatchedGemm { alpha: T::one(), a, b, beta: T::zero(), c }.known_as(), false, needed)?;
        sums::reduce(self.gpu, &partials, (pitch, splits), whole.into())?;
        if splits * depth < k { self.multiply(product.part(0..m, splits * depth..k, 0..n), needed) } else { Ok(()) }
    }

    /// Needs all three sizes and the count above zero.
    pub(crate) fn multiply_batch<T: Float>(&self, mut batch: BatchedGemm<T, Resident>, needed: Needed) -> Result<()> {
        if batch.a.len() == 1 {
            return self.multiply(batch.product(0), needed);
        }
        let needed = needed.turned_if(batch.c.view().nearest_order() == Order::ColMajor);
        let mut batch = batch.row_oriented();
        let (count, strides) = (batch.c.len(), [batch.a.stride(), batch.b.stride(), batch.c.view().stride()]);
        let first = batch.product(0);
        let method = BATCH_METHODS.get(&self.request(&first, count, needed));
        log::debug!("{count} {} products of {:?}: {method}", T::DTYPE, first.sizes());
        let tile = match method {
            BatchMethod::Tiled(tile) => tile,
            BatchMethod::OneByOne => {
                return (0..count).try_for_each(|index| self.multiply(batch.product(index), needed));
            }
            BatchMethod::Parts { run } => {
                return batch
                    .known_as()
                    .into_runs(run)
                    .try_for_each(|(_, run)| self.multiply_parts(run, false, needed));
            }
        };
        // SAFETY: the three batches are borrowed whole, and these are their strides.
        unsafe {
            Tiled { batch: (count, strides), ..Tiled::single(tile, first.sizes().1, needed) }.launch(self.gpu, first)
        }
    }
}
