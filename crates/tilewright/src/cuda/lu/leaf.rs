//! Launches the kernels that factor a panel.

use super::plan::{
    self, Card, Company, Holding, LEAST_THREADS, Leaf, MOST_BLOCKS, SMALL_ORDERS, SQUARE_ORDER, TALL_LEAF,
};
use super::{PANEL, SMALL, SQUARE, STRIPS, TALL, THREADS, swap_variant};
use crate::backend::{ViewMut, Views, ViewsMut};
use crate::cuda::compile::Variant;
use crate::cuda::{Cuda, Launch};
use crate::primitive::Rows;
use crate::{CudaTier, DType, Float, Pivoting, Result};

const SMALL_THREADS: usize = 128;
/// Shared memory that `tall.cu` needs beside its slab.
const TALL_FIXED_BYTES: usize = 1024;

fn small_variant(dtype: DType, order: usize) -> Variant {
    Variant::new(&SMALL, dtype).number("THREADS", SMALL_THREADS).number("ORDER", order)
}

fn panel_variant(dtype: DType, holding: Holding) -> Variant {
    Variant::new(&PANEL, dtype)
        .number("ROWS", holding.rows)
        .number("LEAF", holding.leaf)
        .number("CLUSTERED", holding.company == Company::Cluster)
        .number("IS_ONE_OF_MANY", holding.company == Company::Crowd)
        .number("MOST_THREADS", THREADS)
        .number("LEAST_THREADS", LEAST_THREADS)
        .number("MOST_BLOCKS", MOST_BLOCKS)
        .number("FIXED_BYTES", holding.fixed_bytes(dtype))
}

fn square_variant(dtype: DType) -> Variant {
    Variant::new(&SQUARE, dtype).number("THREADS", THREADS).number("ORDER", SQUARE_ORDER)
}

fn tall_variant(dtype: DType) -> Variant {
    Variant::new(&TALL, dtype).number("LEAF", TALL_LEAF).number("THREADS", THREADS)
}

pub(super) fn variants(tier: CudaTier, dtype: DType) -> impl Iterator<Item = Variant> {
    let companies =
        [Company::Alone, Company::Crowd].into_iter().chain((tier == CudaTier::Hopper).then_some(Company::Cluster));
    let panels = companies
        .flat_map(move |company| plan::holdings(dtype, company))
        .map(move |holding| panel_variant(dtype, holding));
    panels
        .chain(SMALL_ORDERS.map(|order| small_variant(dtype, order)))
        .chain([square_variant(dtype), tall_variant(dtype)])
}

/// `Offer` of `tall.cu`.
#[repr(C)]
struct Offer<T> {
    magnitude: f64,
    index: i64,
    row: [T; TALL_LEAF],
}

impl Cuda {
    fn leaf(&self, dtype: DType, rows: usize, len: usize, pivoting: Pivoting) -> Result<Leaf> {
        if pivoting == Pivoting::None {
            return Ok(Leaf::Square);
        }
        let properties = self.gpu.properties();
        let largest_cluster = match self.tier {
            CudaTier::Hopper => {
                self.gpu.largest_cluster(|| self.gpu.kernel(swap_variant(dtype, STRIPS[0]), c"swap_rows"))?
            }
            _ => 1,
        };
        let card = Card {
            multiprocessors: properties.multiprocessors,
            shared_bytes: properties.shared_bytes,
            largest_cluster: largest_cluster.min(MOST_BLOCKS),
        };
        Ok(Leaf::choose(card, dtype, rows, len))
    }

    pub fn widest_leaf(&self, dtype: DType, rows: usize, len: usize, pivoting: Pivoting) -> Result<usize> {
        Ok(self.leaf(dtype, rows, len, pivoting)?.widest())
    }

    pub fn factor_leaf<T: Float>(
        &self,
        source: Option<Views<T>>,
        mut panels: ViewsMut<T>,
        mut pivots: ViewsMut<i64>,
        pivoting: Pivoting,
    ) -> Result<Rows> {
        let (gpu, (rows, cols), len) = (self.gpu, panels.shape(), panels.len());
        let leaf = self.leaf(T::DTYPE, rows, len, pivoting)?;
        assert!(cols <= leaf.widest().min(rows) && (pivots.len(), pivots.shape()) == (len, (cols, 1)));
        assert!(source.is_none_or(|source| (source.len(), source.shape()) == (len, (rows, cols))));
        let (to, distances) = (gpu.outputs(&mut panels), gpu.outputs(&mut pivots));
        let from = source.map_or(to, |source| gpu.inputs(source));
        match leaf {
            Leaf::Small(order) => {
                let launch = Launch::new(len.div_ceil(SMALL_THREADS / order), SMALL_THREADS).overlapping();
                let kernel = gpu.kernel(small_variant(T::DTYPE, order), c"factor")?;
                // SAFETY: the shapes agree, and the kernel stays inside them.
                unsafe { kernel.launch(launch, &[&from, &to, &distances, &len]) }?;
            }
            Leaf::Panel { holding, blocks, threads } => {
                let launch = Launch::new(len * blocks, threads)
                    .shared_bytes(holding.shared_bytes(T::DTYPE, threads, cols))
                    .in_clusters(blocks)
                    .overlapping();
                let kernel = gpu.kernel(panel_variant(T::DTYPE, holding), c"factor")?;
                // SAFETY: the shapes agree, and the plan's blocks cover the rows.
                unsafe { kernel.launch(launch, &[&from, &to, &distances, &(blocks as u32), &gpu.alarm()]) }?;
                if holding.company != Company::Crowd {
                    return Ok(Rows::Unmoved);
                }
            }
            Leaf::Square => {
                assert!(rows == cols && source.is_none(), "without pivoting, only squares are factored, in place");
                let kernel = gpu.kernel(square_variant(T::DTYPE), c"factor_square")?;
                // SAFETY: there is a pivot for each row, and the kernel stays inside the shapes.
                unsafe { kernel.launch(Launch::new(len, THREADS).overlapping(), &[&to, &distances]) }?;
            }
            Leaf::Tall => {
                for index in 0..len {
                    source.map_or(Ok(()), |source| gpu.copy(source.at(index), panels.at_mut(index)))?;
                    self.factor_tall(panels.at_mut(index), pivots.at_mut(index))?;
                }
            }
        }
        Ok(Rows::Exchanged)
    }

    fn factor_tall<T: Float>(&self, mut panel: ViewMut<T>, mut pivots: ViewMut<i64>) -> Result<()> {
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
