//! Stencils on grids, on the GPU. `docs/grids.md` explains the methods.

mod march;
mod step;

use std::cell::LazyCell;

use super::Cuda;
use crate::core::grid::{Boundary, Sweep};
use crate::engine::cuda::runtime::compile::{Source, Variant};
use crate::{DType, DeviceMat, Float, Order, Result, cuda_source};
use march::Marcher;
use step::Stepper;

static GRID: Source = cuda_source!("grid.cuh");

pub(super) fn variants() -> Vec<Variant> {
    [DType::F32, DType::F64]
        .into_iter()
        .flat_map(|dtype| march::variants(dtype).chain([step::variant(dtype)]))
        .collect()
}

/// `Boundary` of `grid.cuh`.
fn code(boundary: Boundary) -> u32 {
    match boundary {
        Boundary::Reflect => 0,
        Boundary::Constant(_) => 1,
        Boundary::Nearest => 2,
        Boundary::Mirror => 3,
        Boundary::Wrap => 4,
        Boundary::Fixed => 5,
    }
}

impl Cuda {
    fn allocate_grid<T: Float>(&self, [planes, rows, cols]: [usize; 3]) -> Result<DeviceMat<T>> {
        Ok(self.gpu.allocate(planes * rows, cols)?.into_matrix((planes * rows, cols), Order::RowMajor))
    }

    pub fn sweep_grid<T: Float>(&self, job: Sweep<T>) -> Result<()> {
        let [planes, rows, cols] = job.output.view().lens();
        let (stencil, lens) = (job.stencil, [planes, rows, cols]);
        let stepper = LazyCell::new(|| Stepper::new(stencil, lens));
        let marcher = Marcher::choose(&job, self.gpu.properties());
        let most = marcher.map_or(1, Marcher::levels);
        let planes = if job.steps > most { planes } else { 0 };
        job.in_passes(most, self.allocate_grid([planes, rows, cols])?.members_mut(planes), &mut |pass| match marcher {
            Some(marcher) => marcher.march(self, pass),
            None => stepper.step(self.gpu, pass),
        })
    }
}
