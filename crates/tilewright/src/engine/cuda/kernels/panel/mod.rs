//! The GPU's primitives for factoring panels and for solving from the factors. Each takes a batch, which may have one matrix.

mod blocking;
mod cholesky;
mod householder;
mod leaf;
mod plan;

pub(crate) use plan::LEAST_LOOK_AHEAD;

use super::{Cuda, DIVIDE, HOPPER, SCALAR, SCALARS, SUMMARY};
use crate::core::primitive::{Diagonal, Direction, Trsm};
use crate::core::{Views, ViewsMut};
use crate::engine::cuda::runtime::compile::{Source, Variant};
use crate::engine::cuda::runtime::launch::RawBatch;
use crate::engine::cuda::runtime::{Launch, WARP};
use crate::{DType, Float, Result, Scalar, cuda_source};

static PIVOT: Source = cuda_source!("pivot.cuh");
static MEET: Source = cuda_source!("meet.cuh");
static EXCHANGE: Source = cuda_source!("exchange.cuh");
static PANEL: Source = cuda_source!("panel.cu", EXCHANGE, PIVOT, DIVIDE, SCALAR, HOPPER, MEET);
static SMALL: Source = cuda_source!("small.cu", PIVOT, DIVIDE, SCALAR, SUMMARY);
static TALL: Source = cuda_source!("tall.cu", MEET, PIVOT, DIVIDE, SCALAR);
static SWAP: Source = cuda_source!("swap.cu");
static SQUARE: Source = cuda_source!("square.cu", PIVOT, DIVIDE, SCALAR);
static TRIANGLE: Source = cuda_source!("triangle.cu", PIVOT, DIVIDE, SCALAR);

const THREADS: usize = 256;
/// Columns that a block exchanges, in a narrow matrix and in any other.
const STRIPS: [usize; 2] = [8, 32];
/// Lanes that share a right side.
const TEAM: usize = 8;
/// The orders that `triangle.cu` is compiled for.
const TRIANGLES: [usize; 3] = [16, 64, 128];
/// Right sides for each team: one, to be done sooner, or two, to do the most.
const SIDES: [usize; 2] = [1, 2];

/// A complex right side has enough arithmetic by itself.
fn most_sides(dtype: DType) -> usize {
    SIDES[usize::from(!dtype.is_complex())]
}

fn swap_variant(dtype: DType, strip: usize) -> Variant {
    Variant::new(&SWAP, dtype).number("THREADS", THREADS).number("STRIP", strip)
}

fn triangle_variant(dtype: DType, order: usize, sides: usize) -> Variant {
    Variant::new(&TRIANGLE, dtype)
        .number("MOST_THREADS", THREADS)
        .number("TEAM", TEAM)
        .number("BANDS", order / (2 * TEAM))
        .number("SIDES", sides)
}

pub(super) fn variants(has_clusters: bool) -> Vec<Variant> {
    let mut all = Vec::new();
    for dtype in SCALARS {
        all.extend(STRIPS.map(|strip| swap_variant(dtype.real(), strip)));
        all.extend(
            TRIANGLES
                .into_iter()
                .flat_map(|order| SIDES.map(|sides| triangle_variant(dtype, order, sides.min(most_sides(dtype))))),
        );
        all.extend(
            leaf::variants(has_clusters, dtype)
                .chain(cholesky::variants(dtype))
                .chain(householder::variants(has_clusters, dtype)),
        );
    }
    all
}

/// The size of `Triangle`'s values.
fn triangle_bytes(order: usize, dtype: DType) -> usize {
    order * ((order + 2 * TEAM) / 2 + 2) * dtype.size()
}

/// `System` of `triangle.cu`.
#[derive(Clone, Copy)]
#[repr(C)]
struct RawSystem {
    lowers: RawBatch,
    sides: RawBatch,
    diagonal: Diagonal,
    is_conjugated: bool,
}

impl Cuda {
    /// The most blocks that can share a panel through each other's shared memory.
    fn largest_cluster(&self, dtype: DType) -> Result<usize> {
        let any_kernel = || self.gpu.kernel(swap_variant(dtype.real(), STRIPS[0]), c"swap_rows");
        Ok(if self.has_clusters() { self.gpu.largest_cluster(any_kernel)?.min(plan::MOST_BLOCKS) } else { 1 })
    }

    pub fn exchange<T: Float>(&self, mut a: ViewsMut<T>, pivots: Views<i64>, direction: Direction) -> Result<()> {
        let (gpu, (_, cols), len) = (self.gpu, a.shape(), a.len());
        let strip = STRIPS[usize::from(cols > STRIPS[0])];
        let kernel = gpu.kernel(swap_variant(T::DTYPE, strip), c"swap_rows")?;
        let launch = Launch::new(cols.div_ceil(strip) * len, THREADS).overlapping();
        let backward = direction == Direction::Backward;
        // SAFETY: the pivots come from factoring panels with the same rows as `a`.
        unsafe { kernel.launch(launch, &[&gpu.outputs(&mut a), &gpu.inputs(pivots), &backward]) }
    }

    pub fn fitting_triangle(&self, dtype: DType) -> usize {
        let fits = |&order: &usize| triangle_bytes(order, dtype) <= self.gpu.properties().shared_bytes;
        TRIANGLES.into_iter().rfind(fits).unwrap_or(TRIANGLES[0])
    }

    pub fn solve_triangles<T: Scalar>(&self, systems: &mut [Trsm<T>]) -> Result<()> {
        let (gpu, rows, len, count) = (self.gpu, systems[0].b.shape().0, systems[0].b.len(), systems.len());
        assert!(rows <= self.fitting_triangle(T::DTYPE) && count <= 2);
        let mut cols = 0;
        let raw = [0, count - 1].map(|index| {
            let Trsm { a: lower, diagonal, mut b, .. } = systems[index].as_lower();
            assert_eq!((lower.shape(), lower.len(), b.shape().0, b.len()), ((rows, rows), len, rows, len));
            cols = cols.max(b.shape().1);
            RawSystem {
                lowers: gpu.inputs(lower.stored()),
                sides: gpu.outputs(&mut b),
                diagonal,
                is_conjugated: lower.is_conjugated(),
            }
        });
        let order = TRIANGLES.into_iter().find(|&compiled| compiled >= rows).expect("the order was checked");
        // The right sides are spread over the whole card before any block takes more.
        let each = (cols * len * count).div_ceil(gpu.properties().multiprocessors).min(cols);
        let sides = SIDES[usize::from(each > THREADS / 2 / TEAM)].min(most_sides(T::DTYPE));
        let teams = each.div_ceil(sides).next_multiple_of(WARP / TEAM).min(THREADS / TEAM);
        let (strips, threads) =
            (cols.div_ceil(teams * sides), if order > TRIANGLES[0] { THREADS } else { teams * TEAM });
        let launch = Launch::shaped([strips * len, count, 1], [threads, 1, 1])
            .shared_bytes(triangle_bytes(order, T::DTYPE))
            .overlapping();
        let kernel = gpu.kernel(triangle_variant(T::DTYPE, order, sides), c"solve_lower")?;
        // SAFETY: the kernel stays inside the shapes, which agree.
        unsafe { kernel.launch(launch, &[&raw, &(strips as u32), &(teams as u32)]) }
    }
}
