//! Launches the kernels that factor a panel for LU.

use super::plan::{self, LEAST_THREADS, Leaf, Limits, MOST_BLOCKS, RegisterTile, Schedule, TALL_LEAF};
use super::{PANEL, SMALL, SQUARE, TALL, THREADS};
use crate::core::ViewMut;
use crate::core::primitive::{Getrs, LuPanel, PROBES, Rows, Screen, Sides};
use crate::engine::cuda::kernels::Cuda;
use crate::engine::cuda::kernels::elementwise::{new_stamp, with_summaries};
use crate::engine::cuda::runtime::compile::Variant;
use crate::engine::cuda::runtime::{Argument, Launch, WARP};
use crate::{DType, Pivoting, Result, Scalar};

const SMALL_THREADS: usize = 128;
/// `small.cu` takes a matrix's right sides in turn, so more are better spread over the card.
const MOST_SMALL_SIDES: usize = 64;
/// Shared memory that `tall.cu` needs beside its slab.
const TALL_FIXED_BYTES: usize = 1024;
/// A bound on the size of `Post` in `exchange.cuh`, which checks it.
const POST_BYTES: usize = 34 << 10;

fn small_variant(dtype: DType, order: usize) -> Variant {
    with_summaries(&SMALL, dtype)
        .number("THREADS", SMALL_THREADS)
        .number("ORDER", order)
        .number("PROBES", PROBES)
        .number("ROWS", plan::small_rows(dtype, order))
}

fn panel_variant(dtype: DType, tile: RegisterTile) -> Variant {
    with_summaries(&PANEL, dtype)
        .number("ROWS", tile.rows)
        .number("LEAF", tile.leaf)
        .number("CLUSTERED", tile.schedule == Schedule::Cluster)
        .number("COOPERATIVE", tile.schedule == Schedule::Cooperative)
        .number("POST_BYTES", POST_BYTES)
        .number("IS_ONE_OF_MANY", tile.schedule == Schedule::ManyPerSm)
        .number("SUMMARISES", tile.summarises())
        .number("MOST_THREADS", THREADS)
        .number("LEAST_THREADS", LEAST_THREADS)
        .number("MOST_BLOCKS", MOST_BLOCKS)
        .number("FIXED_BYTES", tile.fixed_bytes(dtype))
}

fn square_variant(dtype: DType) -> Variant {
    Variant::new(&SQUARE, dtype).number("THREADS", THREADS).number("ORDER", plan::square_order(dtype))
}

fn tall_variant(dtype: DType) -> Variant {
    Variant::new(&TALL, dtype).number("LEAF", TALL_LEAF).number("THREADS", THREADS)
}

pub(super) fn variants(has_clusters: bool, dtype: DType) -> impl Iterator<Item = Variant> {
    let schedules = [Schedule::OneBlock, Schedule::ManyPerSm, Schedule::Cooperative]
        .into_iter()
        .chain(has_clusters.then_some(Schedule::Cluster));
    let panels = schedules
        .flat_map(move |schedule| plan::register_tiles(dtype, schedule))
        .map(move |tile| panel_variant(dtype, tile));
    panels
        .chain(plan::small_orders(dtype).map(move |order| small_variant(dtype, order)))
        .chain([square_variant(dtype), tall_variant(dtype)])
}

/// `Offer` of `tall.cu`.
#[repr(C)]
struct Offer<T: Scalar> {
    value: T::Real,
    position: i64,
    row: [T; TALL_LEAF],
}

impl Cuda {
    fn leaf(&self, dtype: DType, rows: usize, len: usize, pivoting: Pivoting) -> Result<Leaf> {
        if pivoting == Pivoting::None {
            return Ok(Leaf::Square);
        }
        let properties = self.gpu.properties();
        let limits = Limits {
            multiprocessors: properties.multiprocessors,
            shared_bytes: properties.shared_bytes,
            largest_cluster: self.largest_cluster(dtype)?,
        };
        Ok(Leaf::choose(limits, dtype, rows, len))
    }

    pub fn widest_leaf(&self, dtype: DType, rows: usize, len: usize, pivoting: Pivoting) -> Result<usize> {
        Ok(self.leaf(dtype, rows, len, pivoting)?.widest(dtype))
    }

    pub fn factor_leaf<T: Scalar>(&self, panel: LuPanel<T>) -> Result<Rows> {
        let LuPanel { source, factors: mut panels, swaps: mut pivots, pivoting, summaries } = panel;
        let (gpu, (rows, cols), len) = (self.gpu, panels.shape(), panels.len());
        let leaf = self.leaf(T::DTYPE, rows, len, pivoting)?;
        assert!(cols <= leaf.widest(T::DTYPE).min(rows) && (pivots.len(), pivots.shape()) == (len, (cols, 1)));
        assert!(source.is_none_or(|source| (source.len(), source.shape()) == (len, (rows, cols))));
        let (to, distances) = (gpu.outputs(&mut panels), gpu.outputs(&mut pivots));
        let from = source.map_or(to, |source| gpu.inputs(source));
        let summaries = summaries.map_or(std::ptr::null_mut(), |mut summaries| summaries.as_mut_ptr());
        match leaf {
            Leaf::Small(order) => {
                let each = SMALL_THREADS * plan::small_rows(T::DTYPE, order) / order;
                let launch = Launch::new(len.div_ceil(each), SMALL_THREADS).overlapping();
                let kernel = gpu.kernel(small_variant(T::DTYPE, order), c"factor")?;
                // SAFETY: the shapes agree, and the kernel stays inside them.
                unsafe { kernel.launch(launch, &[&from, &to, &distances, &len, &summaries, &new_stamp()]) }?;
                Ok(if summaries.is_null() { Rows::Exchanged } else { Rows::Summarised })
            }
            Leaf::Panel { tile, blocks, threads } => {
                let summarises = tile.summarises() && !summaries.is_null();
                let norms_bytes = if summarises { (threads / WARP * cols + 1) * size_of::<[f64; 2]>() } else { 0 };
                let launch = Launch::new(len * blocks, threads)
                    .shared_bytes(tile.shared_bytes(T::DTYPE, threads, cols) + norms_bytes);
                let (launch, posts) = if tile.schedule == Schedule::Cooperative {
                    let mut posts = gpu.allocate::<u32>(len, POST_BYTES / size_of::<u32>())?;
                    posts.clear(posts.len())?;
                    (launch.cooperative(), Some(posts))
                } else {
                    (launch.in_clusters(blocks).overlapping(), None)
                };
                let posts_at = posts.as_ref().map_or(std::ptr::null_mut(), |posts| posts.as_ptr());
                let kernel = gpu.kernel(panel_variant(T::DTYPE, tile), c"factor")?;
                let arguments: [&dyn Argument; 8] =
                    [&from, &to, &distances, &(blocks as u32), &posts_at, &gpu.alarm(), &summaries, &new_stamp()];
                // SAFETY: the shapes agree, and the plan's blocks cover the rows.
                unsafe { kernel.launch(launch, &arguments) }?;
                let rows = if tile.schedule == Schedule::ManyPerSm { Rows::Exchanged } else { Rows::Unmoved };
                Ok(if summarises { Rows::Summarised } else { rows })
            }
            Leaf::Square => {
                assert!(rows == cols && source.is_none(), "without pivoting, only squares are factored, in place");
                let kernel = gpu.kernel(square_variant(T::DTYPE), c"factor_square")?;
                // SAFETY: there is a pivot for each row, and the kernel stays inside the shapes.
                unsafe { kernel.launch(Launch::new(len, THREADS).overlapping(), &[&to, &distances]) }?;
                Ok(Rows::Exchanged)
            }
            Leaf::Tall => {
                for index in 0..len {
                    source.map_or(Ok(()), |source| gpu.copy(source.at(index), panels.at_mut(index)))?;
                    self.factor_tall(panels.at_mut(index), pivots.at_mut(index))?;
                }
                Ok(Rows::Exchanged)
            }
        }
    }

    pub fn solve_small<T: Scalar>(&self, job: Getrs<T>, screen: Option<Screen>) -> Result<bool> {
        let Getrs { factors, swaps, is_transposed, b, mut x } = job;
        let (gpu, (n, sides), len) = (self.gpu, x.shape(), x.len());
        let is_conjugated = factors.is_conjugated() || matches!(b, Sides::Given(b) if b.is_conjugated());
        let fits = |&order: &usize| n <= order && sides <= MOST_SMALL_SIDES && !is_conjugated;
        let Some(order) = plan::small_orders(T::DTYPE).find(fits) else {
            return Ok(false);
        };
        let to = gpu.outputs(&mut x);
        let from = match b {
            Sides::Given(b) => gpu.inputs(b),
            Sides::InPlace => to,
            Sides::Identity => to.without_origin(),
        };
        let launch = Launch::new(len.div_ceil(SMALL_THREADS / order), SMALL_THREADS).overlapping();
        let kernel = gpu.kernel(small_variant(T::DTYPE, order), c"substitute")?;
        let (summaries, most) =
            screen.map_or((std::ptr::null_mut(), 0.0), |mut it| (it.summaries.as_mut_ptr(), it.most));
        let arguments: [&dyn Argument; 8] =
            [&gpu.inputs(factors), &gpu.inputs(swaps), &from, &to, &len, &is_transposed, &summaries, &most];
        // SAFETY: the shapes agree, the swaps stay inside their matrices, and there is a summary for each or for none.
        unsafe { kernel.launch(launch, &arguments) }.map(|()| true)
    }

    fn factor_tall<T: Scalar>(&self, mut panel: ViewMut<T>, mut pivots: ViewMut<i64>) -> Result<()> {
        let (gpu, properties) = (self.gpu, self.gpu.properties());
        let slab_rows = panel.rows().div_ceil(properties.multiprocessors).max(THREADS);
        let blocks = panel.rows().div_ceil(slab_rows);
        let slab_bytes = slab_rows * (TALL_LEAF + 1) * size_of::<T>();
        let (entry, shared_bytes) = if slab_bytes + TALL_FIXED_BYTES <= properties.shared_bytes {
            (c"factor_cached", slab_bytes)
        } else {
            (c"factor_in_place", 0)
        };
        // One more offer's room at the end holds the count of arrivals.
        let mut offers = gpu.allocate::<Offer<T>>(2 * (blocks + 1) + 1, 1)?;
        offers.clear(offers.len())?;
        let arrivals = offers.as_ptr().wrapping_add(2 * (blocks + 1));
        let launch = Launch::new(blocks, THREADS).shared_bytes(shared_bytes).cooperative();
        let (panel, pivots) = (gpu.output(&mut panel), pivots.as_mut_ptr());
        let kernel = gpu.kernel(tall_variant(T::DTYPE), entry)?;
        // SAFETY: the slabs cover the panel, and there is a pivot for each column and an offer for each block.
        unsafe { kernel.launch(launch, &[&panel, &pivots, &slab_rows, &offers.as_ptr(), &arrivals, &gpu.alarm()]) }
    }
}
