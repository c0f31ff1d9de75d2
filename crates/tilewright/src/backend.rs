//! The primitives that both back ends provide. The operations in `ops` are written once, on top of these.

use crate::cpu::{self, Cpu};
use crate::cuda::{self, Cuda};
use crate::layout::Order;
use crate::primitive::{BatchedGemm, Diagonal, Direction, Gemm};
use crate::view::Location;
use crate::{DeviceMat, Element, Float, Mat, MatMut, MatRef, Pivoting, Place, Resident, Result};

/// A matrix in the back end's own memory.
pub(crate) type View<'a, T> = MatRef<'a, T, Resident>;
pub(crate) type ViewMut<'a, T> = MatMut<'a, T, Resident>;

#[derive(Clone)]
pub(crate) enum Backend {
    Cpu(Cpu),
    Cuda(Cuda),
}

/// An operand where the back end can read it.
pub(crate) enum Staged<'a, T: Element> {
    InPlace(View<'a, T>),
    Copied(DeviceMat<T>),
}

impl<T: Element> Staged<'_, T> {
    pub fn view(&self) -> View<'_, T> {
        match self {
            Self::InPlace(view) => *view,
            Self::Copied(copy) => copy.view(),
        }
    }
}

impl Backend {
    pub fn location(&self) -> Location {
        match self {
            Self::Cpu(_) => Location::Host,
            Self::Cuda(cuda) => cuda.gpu().location(),
        }
    }

    /// A row-major matrix whose entries are yet to be written.
    pub fn allocate<T: Element>(&self, rows: usize, cols: usize) -> Result<DeviceMat<T>> {
        Mat::allocate(self.location(), rows, cols, Order::RowMajor)
    }

    pub fn stage<'a, T: Element, P: Place>(&self, operand: MatRef<'a, T, P>) -> Result<Staged<'a, T>> {
        if operand.location() == self.location() {
            return Ok(Staged::InPlace(operand.placed()));
        }
        operand.copy_to(self.location(), operand.layout().nearest_order()).map(Staged::Copied)
    }

    /// Runs many primitives that together take `flops`, entering the CPU's thread pool once for them all.
    pub fn with_workers<R: Send>(&self, flops: f64, work: impl FnOnce() -> R + Send) -> R {
        match self {
            Self::Cpu(cpu) => cpu.with_workers(flops, |_| work()),
            Self::Cuda(_) => work(),
        }
    }

    pub fn fill<T: Element>(&self, target: ViewMut<T>, value: T) -> Result<()> {
        match self {
            Self::Cpu(_) => cpu::update(target.placed(), |_| value),
            Self::Cuda(cuda) => cuda.gpu().fill(target, value)?,
        }
        Ok(())
    }

    /// `c = alpha * a * b + beta * c`, for any shapes that agree.
    pub fn gemm<T: Float>(&self, product: Gemm<T, Resident>) -> Result<()> {
        let Gemm { alpha, beta, .. } = product;
        if product.c.view().is_empty() {
            return Ok(());
        }
        if alpha.is_zero() || product.a.is_empty() {
            return self.scale(product.c, beta);
        }
        match self {
            Self::Cpu(cpu) => cpu.gemm(product.placed()),
            Self::Cuda(cuda) => cuda.gemm(product),
        }
    }

    /// Needs at least one product, with at least one entry.
    pub fn gemm_batched<T: Float>(&self, mut batch: BatchedGemm<T, Resident>) -> Result<()> {
        if batch.alpha.is_zero() || batch.a.shape().1 == 0 {
            return match batch.c.as_stack_mut() {
                Some(stack) => self.scale(stack, batch.beta),
                None => (0..batch.a.len()).try_for_each(|index| self.gemm(batch.product(index))),
            };
        }
        match self {
            Self::Cpu(cpu) => cpu.gemm_batched(batch.placed()),
            Self::Cuda(cuda) => cuda.gemm_batched(batch),
        }
    }

    /// Multiplies by `factor`. A factor of zero gives zeros, whatever was there.
    fn scale<T: Float>(&self, target: ViewMut<T>, factor: T) -> Result<()> {
        match self {
            _ if factor.is_zero() => self.fill(target, T::zero())?,
            _ if factor.is_one() => {}
            Self::Cpu(_) => cpu::update(target.placed(), |value| value * factor),
            Self::Cuda(cuda) => cuda.gpu().scale(target, factor)?,
        }
        Ok(())
    }

    /// The widest panel for [`Self::factor_leaf`], and the largest triangle for [`Self::solve_lower_leaf`].
    pub fn leaf_size(&self) -> usize {
        match self {
            Self::Cpu(_) => cpu::lu::LEAF,
            Self::Cuda(_) => cuda::lu::LEAF,
        }
    }

    pub fn default_lu_block(&self) -> usize {
        match self {
            Self::Cpu(_) => cpu::lu::DEFAULT_BLOCK,
            Self::Cuda(_) => cuda::lu::DEFAULT_BLOCK,
        }
    }

    /// Factors a panel that is no wider than it is tall. `pivots[j]` becomes the distance from row `j` down to the row
    /// it was exchanged with, which stays valid for any view that starts at the same row as the pivots do. A negative
    /// distance means that the kernel gave up.
    pub fn factor_leaf<T: Float>(&self, panel: ViewMut<T>, pivots: ViewMut<i64>, pivoting: Pivoting) -> Result<()> {
        match self {
            Self::Cpu(cpu) => cpu.factor_leaf(panel.placed(), pivots.placed(), pivoting),
            Self::Cuda(cuda) => cuda.factor_leaf(panel, pivots, pivoting),
        }
    }

    /// Exchanges each row `j` of `a` with row `j + pivots[j]`.
    pub fn swap_rows<T: Float>(&self, a: ViewMut<T>, pivots: View<i64>, direction: Direction) -> Result<()> {
        match self {
            _ if a.view().is_empty() || pivots.is_empty() => {}
            Self::Cpu(cpu) => cpu.swap_rows(a.placed(), pivots.placed(), direction),
            Self::Cuda(cuda) => cuda.swap_rows(a, pivots, direction)?,
        }
        Ok(())
    }

    /// Overwrites `b` with the solution of `lower * x = b`.
    pub fn solve_lower_leaf<T: Float>(&self, lower: View<T>, diagonal: Diagonal, b: ViewMut<T>) -> Result<()> {
        match self {
            Self::Cpu(cpu) => cpu.solve_lower_leaf(lower.placed(), diagonal, b.placed()),
            Self::Cuda(cuda) => cuda.solve_lower_leaf(lower, diagonal, b)?,
        }
        Ok(())
    }

    /// The largest sum of magnitudes in a column, as a 1×1 matrix, so that the GPU need not be waited for.
    pub fn one_norm<T: Float>(&self, a: View<T>) -> Result<DeviceMat<f64>> {
        let mut norm = self.allocate(1, 1)?;
        match self {
            Self::Cpu(_) => self.fill(norm.view_mut(), cpu::lu::one_norm(a.placed()))?,
            Self::Cuda(cuda) => cuda.one_norm(a, norm.view_mut())?,
        }
        Ok(norm)
    }

    /// Sums each run of `width` values of the column `series` into the dense column `sums`.
    pub fn window_sum<T: Element>(&self, series: View<T>, width: usize, sums: ViewMut<T>) -> Result<()> {
        match self {
            Self::Cpu(cpu) => cpu.window_sum(series.placed(), width, sums.placed()),
            Self::Cuda(cuda) => cuda.window_sum(series, width, sums),
        }
    }
}
