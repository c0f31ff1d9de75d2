//! The GPU's primitives for LU and for solving from the factors.

use super::compile::{Source, Variant};
use super::{Cuda, Launch};
use crate::backend::{View, ViewMut};
use crate::primitive::{Diagonal, Direction};
use crate::{DType, Float, Pivoting, Result, cuda_source};

pub(crate) const LEAF: usize = 32;
pub(crate) const DEFAULT_BLOCK: usize = 512;

const WARP: usize = 32;
const THREADS: usize = 256;
const SOLVE_THREADS: usize = 128;
/// Shared memory that the panel kernel needs beside its slab.
const PANEL_FIXED_BYTES: usize = 1024;

static PANEL: Source = cuda_source!("panel.cu");
static ROWS: Source = cuda_source!("rows.cu");

fn variant(source: &'static Source, dtype: DType) -> Variant {
    Variant::new(source, dtype).number("LEAF", LEAF).number("THREADS", THREADS).number("SOLVE_THREADS", SOLVE_THREADS)
}

pub(super) fn variants() -> Vec<Variant> {
    [&PANEL, &ROWS]
        .into_iter()
        .flat_map(|source| [DType::F32, DType::F64].map(|dtype| variant(source, dtype)))
        .collect()
}

/// `Offer` of `panel.cu`.
#[repr(C)]
struct Offer<T> {
    magnitude: f64,
    index: i64,
    row: [T; LEAF],
}

impl Cuda {
    pub fn factor_leaf<T: Float>(
        &self,
        mut panel: ViewMut<T>,
        mut pivots: ViewMut<i64>,
        pivoting: Pivoting,
    ) -> Result<()> {
        let (gpu, properties) = (self.gpu, self.gpu.properties());
        assert!(panel.cols() <= LEAF.min(panel.rows()) && pivots.rows() == panel.cols());
        let slab_rows = panel.rows().div_ceil(properties.multiprocessors).max(THREADS);
        let blocks = panel.rows().div_ceil(slab_rows);
        let slab_bytes = slab_rows * (LEAF + 1) * size_of::<T>();
        let (entry, shared_bytes) = if slab_bytes + PANEL_FIXED_BYTES <= properties.shared_bytes {
            (c"factor_cached", slab_bytes)
        } else {
            (c"factor_in_place", 0)
        };
        // One more offer's room at the end holds the count of arrivals.
        let mut offers = gpu.allocate::<Offer<T>>(2 * (blocks + 1) + 1, 1)?;
        offers.clear(offers.len())?;
        let arrivals = offers.as_ptr().wrapping_add(2 * (blocks + 1));
        let launch = Launch::new(blocks, THREADS).shared_bytes(shared_bytes).cooperative();
        let (panel, pivoting) = (gpu.output(&mut panel), pivoting == Pivoting::Partial);
        let kernel = gpu.kernel(variant(&PANEL, T::DTYPE), entry)?;
        // SAFETY: the slabs cover the panel, and there is a pivot for each column and an offer for each block.
        unsafe {
            kernel.launch(launch, &[&panel, &pivots.as_mut_ptr(), &pivoting, &slab_rows, &offers.as_ptr(), &arrivals])
        }
    }

    pub fn swap_rows<T: Float>(&self, mut a: ViewMut<T>, pivots: View<i64>, direction: Direction) -> Result<()> {
        let launch = Launch::new(a.cols().div_ceil(WARP), THREADS);
        let kernel = self.gpu.kernel(variant(&ROWS, T::DTYPE), c"swap_rows")?;
        let backward = direction == Direction::Backward;
        // SAFETY: the pivots come from factoring a panel with the same rows as `a`.
        unsafe { kernel.launch(launch, &[&self.gpu.output(&mut a), &pivots.as_ptr(), &pivots.rows(), &backward]) }
    }

    pub fn solve_lower_leaf<T: Float>(&self, lower: View<T>, diagonal: Diagonal, mut b: ViewMut<T>) -> Result<()> {
        assert!(lower.rows() <= LEAF && lower.shape() == (b.rows(), b.rows()));
        let launch = Launch::new(b.cols().div_ceil(SOLVE_THREADS), SOLVE_THREADS);
        let kernel = self.gpu.kernel(variant(&ROWS, T::DTYPE), c"solve_lower")?;
        // SAFETY: the kernel stays inside the two shapes, which agree.
        unsafe {
            kernel.launch(launch, &[&self.gpu.input(lower), &(diagonal == Diagonal::Unit), &self.gpu.output(&mut b)])
        }
    }

    pub fn one_norm<T: Float>(&self, a: View<T>, mut norm: ViewMut<f64>) -> Result<()> {
        self.gpu.fill(norm.view_mut(), 0.0)?;
        let launch = Launch::new(a.cols().div_ceil(WARP), WARP * WARP);
        let kernel = self.gpu.kernel(variant(&ROWS, T::DTYPE), c"one_norm")?;
        // SAFETY: the kernel reads `a` and writes one value.
        unsafe { kernel.launch(launch, &[&self.gpu.input(a), &norm.as_mut_ptr()]) }
    }
}
