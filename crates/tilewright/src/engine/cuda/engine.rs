//! The GPU's primitives.

use super::kernels::{Cuda, Needed, panel};
use crate::core::grid::Sweep;
use crate::core::primitive::{
    Above, BatchedGemm, Blocking, Combination, Direction, Getrs, Inspection, LuPanel, Norm, QrPanel, Rescale, Rows,
    Screen, Trsm, Windows,
};
use crate::core::view::Location;
use crate::core::{View, ViewMut, Views, ViewsMut};
use crate::engine::primitives::{BlockedLu, BlockedTrsm, Engine, Primitives};
use crate::{DType, Pivoting, Resident, Result, Scalar};

impl Engine for Cuda {
    fn location(&self) -> Location {
        self.gpu.location()
    }

    fn looks_ahead(&self, (rows, cols): (usize, usize), len: usize) -> bool {
        len == 1 && rows.min(cols) > panel::LEAST_LOOK_AHEAD
    }

    fn fork(&self, work: &mut dyn FnMut(&dyn Engine) -> Result<()>) -> Result<()> {
        self.gpu.fork(|gpu| work(&Self { gpu, shares_gpu: true, ..*self }))
    }

    fn inverse_step(&self, n: usize) -> usize {
        // In a smaller matrix, the further launches cost what the skipped zeros save.
        n.div_ceil((n / 3000).clamp(1, 6)).next_multiple_of(128)
    }

    fn blocking(&self, dtype: DType, side: usize) -> Blocking {
        self.block_sizes(dtype, side)
    }

    fn pivot_rows(&self, swaps: View<i64>, pivots: ViewMut<i32>) -> Result<()> {
        self.gpu.pivot_rows(swaps, pivots)
    }

    fn rescale(&self, job: Rescale) -> Result<()> {
        self.gpu.rescale(job)
    }

    fn windows(&self, job: Windows) -> Result<()> {
        self.slide(job)
    }
}

impl<T: Scalar> Primitives<T> for Cuda {
    fn fill(&self, target: ViewMut<T>, value: T) -> Result<()> {
        self.gpu.fill(target, value)
    }

    fn scale(&self, target: ViewMut<T>, factor: T) -> Result<()> {
        self.gpu.scale(target, factor)
    }

    fn combine(&self, pass: Combination<T>) -> Result<()> {
        if T::IS_COMPLEX { self.gpu.combine(pass) } else { unreachable!("the type is complex") }
    }

    fn transpose(&self, a: ViewMut<T>) -> Result<()> {
        self.gpu.transpose(a)
    }

    fn copy_lower(&self, source: Option<Views<T>>, target: ViewsMut<T>, above: Above) -> Result<()> {
        self.gpu.copy_lower(source, target, above)
    }

    fn column_norms(&self, a: Views<T>, norm: Norm, norms: ViewMut<f64>) -> Result<()> {
        self.gpu.column_norms(a, norm, norms)
    }

    fn inspect(&self, pass: Inspection<T>) -> Result<()> {
        self.gpu.inspect(pass)
    }

    fn gemm(&self, batch: BatchedGemm<T, Resident>) -> Result<()> {
        if T::IS_COMPLEX {
            self.multiply_complex(batch, Needed::All)
        } else {
            self.multiply_batch(batch.known_as::<T::Real>(), Needed::All)
        }
    }

    fn gemm_lower(&self, batch: BatchedGemm<T, Resident>) -> Result<()> {
        if T::IS_COMPLEX {
            self.multiply_complex(batch, Needed::Lower)
        } else {
            self.multiply_batch(batch.known_as::<T::Real>(), Needed::Lower)
        }
    }

    fn largest_triangle(&self, triangles: Views<T>, sides: usize) -> usize {
        self.largest_order(T::DTYPE, (triangles.len(), triangles.shape().0), sides)
    }

    fn trsm(&self, systems: &mut [Trsm<T>], _: BlockedTrsm<T>) -> Result<()> {
        self.solve_triangles(systems)
    }

    fn lu_block(&self, (rows, cols): (usize, usize), pivoting: Pivoting, asked: Option<usize>) -> usize {
        asked.unwrap_or_else(|| self.lu_width(T::DTYPE, rows.min(cols), pivoting))
    }

    fn widest_lu_panel(&self, rows: usize, len: usize, pivoting: Pivoting) -> Result<usize> {
        self.widest_leaf(T::DTYPE, rows, len, pivoting)
    }

    fn lu_panel(&self, panel: LuPanel<T>, _: BlockedLu<T>) -> Result<Rows> {
        self.factor_leaf(panel)
    }

    fn cholesky_panel(&self, source: Option<Views<T>>, a: ViewsMut<T>) -> Result<()> {
        self.factor_cholesky(source, a)
    }

    fn qr_panel(&self, panel: QrPanel<T>) -> Result<()> {
        self.factor_householder(panel)
    }

    fn swap_rows(&self, a: ViewsMut<T>, swaps: Views<i64>, direction: Direction) -> Result<()> {
        a.for_each_real_view(|a| self.exchange(a, swaps, direction))
    }

    fn sweep(&self, job: Sweep<T>) -> Result<()> {
        self.sweep_grid(job.into_real())
    }

    fn getrs(&self, job: Getrs<T>, screen: Option<Screen>) -> Result<bool> {
        self.solve_small(job, screen)
    }
}
