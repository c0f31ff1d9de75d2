//! The out-of-core primitives. Arithmetic goes to the inner engine, and passes that read each entry once stay on the host.

use super::OutOfCore;
use crate::core::erased::{AnyView, with_windows_types};
use crate::core::grid::Sweep;
use crate::core::primitive::{
    Above, BatchedGemm, Blocking, Combination, Direction, Getrs, Inspection, LuPanel, Norm, Operation, QrPanel,
    Rescale, Rows, Screen, Trsm, Widths, Windows,
};
use crate::core::view::Location;
use crate::core::{View, ViewMut, Views, ViewsMut};
use crate::engine::primitives::{BlockedLu, BlockedTrsm, Engine, Primitives};
use crate::engine::transfer::written;
use crate::{BatchRef, DType, Element, Pivoting, Resident, Result, Scalar};

impl OutOfCore {
    fn host<T: Scalar>(&self) -> &dyn Primitives<T> {
        &self.mover.cpu
    }

    /// The same, for a pass after which a caller's matrix is no longer as it was.
    fn host_writing<T: Scalar>(&self) -> &dyn Primitives<T> {
        written::note();
        self.host()
    }

    fn stream_windows<T: Element, U: Element>(&self, job: Windows) -> Result<()> {
        let held;
        let (rest, operation) = match job.operation {
            Operation::Reduce(_) => (self, job.operation),
            Operation::Correlate { weights, is_mean } => {
                held = self.holding::<T>(BatchRef::single(weights.typed()))?;
                (&held.0, Operation::Correlate { weights: held.1.view().erased(), is_mean })
            }
            Operation::Decay(_) => {
                written::note();
                return self.mover.cpu.windows(job);
            }
        };
        let inputs = (job.input.typed(), job.second.map(AnyView::typed));
        rest.slide::<T, U>(job.slide, inputs, job.output.typed(), &|slide, (input, second), output| {
            let (input, second, output) = (input.erased(), second.map(View::erased), output.erased());
            self.inner.windows(Windows { operation, slide, input, second, output })
        })
    }
}

impl Engine for OutOfCore {
    fn location(&self) -> Location {
        Location::Host
    }

    fn looks_ahead(&self, _: (usize, usize), _: usize) -> bool {
        false
    }

    fn fork(&self, work: &mut dyn FnMut(&dyn Engine) -> Result<()>) -> Result<()> {
        work(self)
    }

    fn inverse_step(&self, n: usize) -> usize {
        n
    }

    /// Leaves are a vanishing share of a matrix this large, so the host factors them. Each block step sends the rest of
    /// the matrix there and back, so there are few.
    fn blocking(&self, dtype: DType, side: usize) -> Blocking {
        let (host, block) = (self.mover.cpu.blocking(dtype, side), (side / 8).next_multiple_of(128).max(128));
        let (cholesky, qr) = (Widths { block, ..host.cholesky }, Widths { block: block.min(2048), ..host.qr });
        Blocking { cholesky, qr, tall_block: usize::MAX, whole_square: 2 * block }
    }

    fn pivot_rows(&self, swaps: View<i64>, pivots: ViewMut<i32>) -> Result<()> {
        self.mover.cpu.pivot_rows(swaps, pivots)
    }

    fn rescale(&self, job: Rescale) -> Result<()> {
        self.mover.cpu.rescale(job)
    }

    fn windows(&self, job: Windows) -> Result<()> {
        with_windows_types!(job.input.dtype(), job.output.dtype(), T, U => self.stream_windows::<T, U>(job))
    }
}

impl<T: Scalar> Primitives<T> for OutOfCore {
    fn fill(&self, target: ViewMut<T>, value: T) -> Result<()> {
        self.host_writing().fill(target, value)
    }

    fn scale(&self, target: ViewMut<T>, factor: T) -> Result<()> {
        self.host_writing().scale(target, factor)
    }

    fn combine(&self, pass: Combination<T>) -> Result<()> {
        self.host_writing().combine(pass)
    }

    fn transpose(&self, a: ViewMut<T>) -> Result<()> {
        self.host().transpose(a)
    }

    fn copy_lower(&self, source: Option<Views<T>>, target: ViewsMut<T>, above: Above) -> Result<()> {
        self.host_writing().copy_lower(source, target, above)
    }

    fn column_norms(&self, a: Views<T>, norm: Norm, norms: ViewMut<f64>) -> Result<()> {
        self.host().column_norms(a, norm, norms)
    }

    fn inspect(&self, pass: Inspection<T>) -> Result<()> {
        self.host().inspect(pass)
    }

    fn gemm(&self, batch: BatchedGemm<T, Resident>) -> Result<()> {
        self.stream_products(batch.placed())
    }

    fn gemm_lower(&self, batch: BatchedGemm<T, Resident>) -> Result<()> {
        Primitives::gemm(self, batch)
    }

    fn largest_triangle(&self, _: Views<T>, _: usize) -> usize {
        self.fitting_triangle::<T>()
    }

    fn trsm(&self, systems: &mut [Trsm<T>], blocked: BlockedTrsm<T>) -> Result<()> {
        systems
            .iter_mut()
            .filter(|system| !system.b.has_no_entries())
            .try_for_each(|system| self.solve_triangles(system, blocked))
    }

    /// The memory decides, and the caller's block size applies inside each panel.
    fn lu_block(&self, (rows, _): (usize, usize), _: Pivoting, _: Option<usize>) -> usize {
        self.widest_panel::<T>(rows).max(1)
    }

    fn widest_lu_panel(&self, rows: usize, _: usize, _: Pivoting) -> Result<usize> {
        Ok(self.widest_panel::<T>(rows).max(1))
    }

    fn lu_panel(&self, panel: LuPanel<T>, blocked: BlockedLu<T>) -> Result<Rows> {
        self.factor_panels(panel, blocked).map(|()| Rows::Exchanged)
    }

    fn cholesky_panel(&self, source: Option<Views<T>>, a: ViewsMut<T>) -> Result<()> {
        self.host_writing().cholesky_panel(source, a)
    }

    fn qr_panel(&self, panel: QrPanel<T>) -> Result<()> {
        self.host_writing().qr_panel(panel)
    }

    fn swap_rows(&self, a: ViewsMut<T>, swaps: Views<i64>, direction: Direction) -> Result<()> {
        self.host_writing().swap_rows(a, swaps, direction)
    }

    fn sweep(&self, job: Sweep<T>) -> Result<()> {
        self.stream_sweep(job.into_real())
    }

    fn getrs(&self, _: Getrs<T>, _: Option<Screen>) -> Result<bool> {
        Ok(false)
    }
}
