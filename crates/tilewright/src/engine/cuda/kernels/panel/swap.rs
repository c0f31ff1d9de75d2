//! Launches row exchanges.

use super::THREADS;
use crate::core::primitive::Direction;
use crate::core::{Views, ViewsMut};
use crate::engine::cuda::kernels::Cuda;
use crate::engine::cuda::runtime::Launch;
use crate::engine::cuda::runtime::compile::{Source, Variant};
use crate::{DType, Float, Result, cuda_source};

static SOURCE: Source = cuda_source!("swap.cu");

/// Columns that a block exchanges, in a narrow matrix and in any other.
const STRIPS: [usize; 2] = [8, 32];
/// The exchanges that become one gather.
const RUN: usize = THREADS / 2;
/// With fewer runs, or with blocks enough to fill the card, a plan does not pay for its launch.
const LEAST_PLANNED_RUNS: usize = 4;

/// `Move` of `swap.cu`.
type Move = [i64; 2];

fn strip(cols: usize) -> usize {
    STRIPS[usize::from(cols > STRIPS[0])]
}

pub(super) fn variant(dtype: DType, cols: usize) -> Variant {
    Variant::new(&SOURCE, dtype).number("THREADS", THREADS).number("STRIP", strip(cols))
}

pub(super) fn variants(dtype: DType) -> impl Iterator<Item = Variant> {
    STRIPS.into_iter().map(move |cols| variant(dtype.real(), cols))
}

impl Cuda {
    pub fn exchange<T: Float>(&self, mut a: ViewsMut<T>, pivots: Views<i64>, direction: Direction) -> Result<()> {
        let (gpu, (_, cols), len, runs) = (self.gpu, a.shape(), a.len(), pivots.shape().0.div_ceil(RUN));
        let (kernel, blocks) = (|entry| gpu.kernel(variant(T::DTYPE, cols), entry), cols.div_ceil(strip(cols)) * len);
        let launch = |blocks| Launch::new(blocks, THREADS).overlapping();
        let (a, pivots, backward) = (gpu.outputs(&mut a), gpu.inputs(pivots), direction == Direction::Backward);
        let is_planned = runs >= LEAST_PLANNED_RUNS
            && (1..=gpu.properties().multiprocessors).contains(&blocks)
            && len * runs * THREADS * size_of::<Move>() <= self.workspace_limit;
        // SAFETY: the pivots come from factoring panels with the same rows as `a`, and each thread has its move.
        unsafe {
            if !is_planned {
                return kernel(c"swap_rows")?.launch(launch(blocks), &[&a, &(runs as u32), &backward, &pivots]);
            }
            let plan = gpu.allocate::<Move>(len * runs, THREADS)?;
            kernel(c"plan_moves")?.launch(launch(len * runs), &[&pivots, &(runs as u32), &plan.as_ptr()])?;
            kernel(c"follow_plan")?.launch(launch(blocks), &[&a, &(runs as u32), &backward, &plan.as_ptr()])
        }
    }
}
