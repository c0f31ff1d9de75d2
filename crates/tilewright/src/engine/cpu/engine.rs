//! The CPU's primitives.

use super::{Cpu, combine, complex_leaves, lu, panels};
use crate::core::complex::Arithmetic;
use crate::core::erased::with_float;
use crate::core::grid::Sweep;
use crate::core::primitive::{
    Above, BatchedGemm, Blocking, Combination, Direction, Getrs, Inspection, LuPanel, Norm, QrPanel, Rescale, Rows,
    Screen, Trsm, Windows,
};
use crate::core::view::Location;
use crate::core::{View, ViewMut, Views, ViewsMut};
use crate::engine::primitives::{BlockedLu, BlockedTrsm, Engine, Primitives};
use crate::{DType, Float, MatMut, MatRef, Pivoting, Resident, Result, Scalar};

impl Engine for Cpu {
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
        (n / 10).max(1).next_multiple_of(if n < 384 { 48 } else { 96 })
    }

    fn blocking(&self, _: DType, side: usize) -> Blocking {
        panels::blocking(side)
    }

    fn pivot_rows(&self, swaps: View<i64>, pivots: ViewMut<i32>) -> Result<()> {
        combine(swaps.placed(), pivots.placed(), |(_, row), distance, _| row as i32 + distance as i32);
        Ok(())
    }

    fn rescale(&self, Rescale { source, scales, accumulates, target }: Rescale) -> Result<()> {
        fn rescale<S: Float, T: Float>(source: MatRef<S>, scales: MatRef<f64>, accumulates: bool, target: MatMut<T>) {
            let rows = source.rows() / scales.rows();
            combine(source, target, |(row, col), value, old| match scales.at(row / rows, col) {
                0.0 => {
                    if accumulates {
                        old
                    } else {
                        T::zero()
                    }
                }
                scale if accumulates => T::narrow(old.widen() + value.widen() * scale),
                scale => T::narrow(value.widen() / scale),
            });
        }
        with_float!(source.dtype(), S => with_float!(target.dtype(), T => {
            rescale::<S, T>(source.typed(), scales.placed(), accumulates, target.typed())
        }));
        Ok(())
    }

    fn windows(&self, job: Windows) -> Result<()> {
        self.slide(job)
    }
}

impl<T: Scalar> Primitives<T> for Cpu {
    fn fill(&self, target: ViewMut<T>, value: T) -> Result<()> {
        self.update(target.placed(), |_| value);
        Ok(())
    }

    fn scale(&self, target: ViewMut<T>, factor: T) -> Result<()> {
        self.update(target.placed(), |value| value.times(factor));
        Ok(())
    }

    fn combine(&self, pass: Combination<T>) -> Result<()> {
        if T::IS_COMPLEX { self.combine_complex(pass) } else { unreachable!("the type is complex") }
    }

    fn transpose(&self, a: ViewMut<T>) -> Result<()> {
        self.transpose_square(a.placed());
        Ok(())
    }

    fn copy_lower(&self, source: Option<Views<T>>, target: ViewsMut<T>, above: Above) -> Result<()> {
        self.copy_triangles(source, target, above)
    }

    fn column_norms(&self, a: Views<T>, norm: Norm, norms: ViewMut<f64>) -> Result<()> {
        self.measure_columns(a.stored().placed(), norm, norms.placed())
    }

    fn inspect(&self, pass: Inspection<T>) -> Result<()> {
        self.inspect_each(pass)
    }

    fn gemm(&self, batch: BatchedGemm<T, Resident>) -> Result<()> {
        if T::IS_COMPLEX {
            return self.multiply_complex(batch);
        }
        let mut batch = batch.known_as::<T::Real>().placed();
        let flops = batch.product(0).flops() * batch.a.len() as f64;
        self.deal_out(batch, flops, &|_, mut one| self.multiply(one.product(0)))
    }

    fn gemm_lower(&self, batch: BatchedGemm<T, Resident>) -> Result<()> {
        Primitives::gemm(self, batch)
    }

    fn largest_triangle(&self, triangles: Views<T>, sides: usize) -> usize {
        if T::IS_COMPLEX {
            complex_leaves::TRIANGLE
        } else {
            lu::largest_triangle(triangles.at(0).placed().part(0), sides)
        }
    }

    fn trsm(&self, systems: &mut [Trsm<T>], _: BlockedTrsm<T>) -> Result<()> {
        systems.iter_mut().filter(|system| !system.b.has_no_entries()).try_for_each(|system| {
            let Trsm { a, diagonal, b, .. } = system.as_lower();
            let flops = (a.shape().0 as f64).powi(2) * b.shape().1 as f64 * a.len() as f64;
            self.deal_out(b, flops, &|index, b| {
                let (a, b) = (a.at(index).placed(), b.into_first().placed());
                if T::IS_COMPLEX {
                    self.solve_complex(a, diagonal, b)
                } else {
                    self.solve_lower(a.part(0), diagonal, b.part(0))
                }
            })
        })
    }

    fn lu_block(&self, (rows, cols): (usize, usize), _: Pivoting, asked: Option<usize>) -> usize {
        asked.unwrap_or(if T::IS_COMPLEX { complex_leaves::lu_block(rows.min(cols)) } else { usize::MAX })
    }

    fn widest_lu_panel(&self, _: usize, _: usize, _: Pivoting) -> Result<usize> {
        Ok(if T::IS_COMPLEX { complex_leaves::TRIANGLE } else { usize::MAX })
    }

    fn lu_panel(&self, panel: LuPanel<T>, _: BlockedLu<T>) -> Result<Rows> {
        self.factor_each(panel)
    }

    fn cholesky_panel(&self, source: Option<Views<T>>, a: ViewsMut<T>) -> Result<()> {
        self.factor_cholesky(source, a)
    }

    fn qr_panel(&self, panel: QrPanel<T>) -> Result<()> {
        self.factor_householder(panel)
    }

    fn swap_rows(&self, a: ViewsMut<T>, swaps: Views<i64>, direction: Direction) -> Result<()> {
        let flops = lu::FLOPS_PER_MOVE * swaps.shape().0 as f64 * a.shape().1 as f64 * a.len() as f64;
        self.deal_out(a, flops, &|index, a| {
            a.for_each_real_view(|a| self.exchange(a.into_first().placed(), swaps.at(index).placed(), direction))
        })
    }

    fn sweep(&self, job: Sweep<T>) -> Result<()> {
        self.sweep_grid(job.into_real())
    }

    fn getrs(&self, job: Getrs<T>, screen: Option<Screen>) -> Result<bool> {
        match screen {
            Some(_) => Ok(false),
            None if T::IS_COMPLEX => self.solve_tiny(job),
            None => self.solve_each(job.known_as::<T::Real>()),
        }
    }
}
