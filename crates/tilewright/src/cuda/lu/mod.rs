//! The GPU's primitives for LU and for solving from the factors. Each takes a batch, which may have one matrix.

mod leaf;
mod plan;

use super::compile::{Source, Variant};
use super::{Cuda, HOPPER, Launch};
use crate::backend::{Views, ViewsMut};
use crate::primitive::{Diagonal, Direction};
use crate::{CudaTier, DType, Float, Result, cuda_source};

static PIVOT: Source = cuda_source!("pivot.cuh");
static EXCHANGE: Source = cuda_source!("exchange.cuh");
static PANEL: Source = cuda_source!("panel.cu", EXCHANGE, PIVOT, HOPPER);
static SMALL: Source = cuda_source!("small.cu", PIVOT);
static TALL: Source = cuda_source!("tall.cu");
static SWAP: Source = cuda_source!("swap.cu");
static SUBSTITUTE: Source = cuda_source!("triangle.cuh");
static TRIANGLE: Source = cuda_source!("triangle.cu", SUBSTITUTE, PIVOT);

const WARP: usize = 32;
const THREADS: usize = 256;
/// Columns that a block exchanges: few, to be done sooner, or a warp's worth, to move the most.
const STRIPS: [usize; 2] = [8, 32];
/// The largest triangle, in squares of a warp's width along its side.
const BANDS: usize = 4;
/// Right sides for each warp, likewise.
const SIDES: [usize; 2] = [1, 4];

fn swap_variant(dtype: DType, strip: usize) -> Variant {
    Variant::new(&SWAP, dtype).number("THREADS", THREADS).number("STRIP", strip)
}

fn triangle_variant(dtype: DType, sides: usize) -> Variant {
    Variant::new(&TRIANGLE, dtype).number("MOST_THREADS", THREADS).number("BANDS", BANDS).number("SIDES", sides)
}

pub(super) fn variants(tier: CudaTier) -> Vec<Variant> {
    let mut all = Vec::new();
    for dtype in [DType::F32, DType::F64] {
        all.extend(STRIPS.map(|strip| swap_variant(dtype, strip)));
        all.extend(SIDES.map(|sides| triangle_variant(dtype, sides)));
        all.extend(leaf::variants(tier, dtype));
    }
    all
}

/// The size of `Triangle`'s squares.
fn triangle_bytes(order: usize, dtype: DType) -> usize {
    let bands = order.div_ceil(WARP);
    bands * (bands + 1) / 2 * WARP * (WARP + 1) * dtype.size()
}

impl Cuda {
    pub fn swap_rows<T: Float>(&self, mut a: ViewsMut<T>, pivots: Views<i64>, direction: Direction) -> Result<()> {
        let (gpu, (_, cols), len) = (self.gpu, a.shape(), a.len());
        let fills_card = cols.div_ceil(STRIPS[1]) * len >= 1 * gpu.properties().multiprocessors;
        let strip = STRIPS[usize::from(fills_card && cols > STRIPS[0])];
        let kernel = gpu.kernel(swap_variant(T::DTYPE, strip), c"swap_rows")?;
        let launch = Launch::new(cols.div_ceil(strip) * len, THREADS).overlapping();
        let backward = direction == Direction::Backward;
        // SAFETY: the pivots come from factoring panels with the same rows as `a`.
        unsafe { kernel.launch(launch, &[&gpu.outputs(&mut a), &gpu.inputs(pivots), &backward]) }
    }

    pub fn largest_triangle(&self, dtype: DType) -> usize {
        let fits = triangle_bytes(BANDS * WARP, dtype) <= self.gpu.properties().shared_bytes;
        if fits { BANDS * WARP } else { BANDS * WARP / 2 }
    }

    pub fn solve_lower_leaf<T: Float>(&self, lower: Views<T>, diagonal: Diagonal, mut b: ViewsMut<T>) -> Result<()> {
        let (gpu, (order, cols), len) = (self.gpu, b.shape(), b.len());
        assert!(order <= self.largest_triangle(T::DTYPE) && lower.shape() == (order, order) && lower.len() == len);
        let fills_card = cols * len > THREADS / WARP * gpu.properties().multiprocessors;
        let sides = SIDES[usize::from(fills_card && cols > 1)];
        // Warps with no right side still help to load a large triangle.
        let warps = if order > WARP { THREADS / WARP } else { cols.div_ceil(sides).min(THREADS / WARP) };
        let launch = Launch::new(cols.div_ceil(warps * sides) * len, warps * WARP)
            .shared_bytes(triangle_bytes(order, T::DTYPE))
            .overlapping();
        let kernel = gpu.kernel(triangle_variant(T::DTYPE, sides), c"solve_lower")?;
        // SAFETY: the kernel stays inside the two shapes, which agree.
        unsafe { kernel.launch(launch, &[&gpu.inputs(lower), &diagonal, &gpu.outputs(&mut b)]) }
    }
}
