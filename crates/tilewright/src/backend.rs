//! The primitives that both back ends provide. The operations in `ops` are written once, on top of these.

use crate::cpu::{self, Cpu};
use crate::cuda::{self, Cuda};
use crate::layout::Order;
use crate::primitive::{BatchedGemm, Direction, Divisible, Gemm, LowerSystem, Norm, Reduction, Rows, Slide};
use crate::view::Location;
use crate::{BatchMut, BatchRef, DeviceMat, Element, Float, Mat, MatMut, MatRef, Pivoting, Place, Resident, Result};

/// A matrix in the back end's own memory.
pub(crate) type View<'a, T> = MatRef<'a, T, Resident>;
pub(crate) type ViewMut<'a, T> = MatMut<'a, T, Resident>;
/// A batch there. LU's primitives take one, so that the same algorithms serve one matrix and many.
pub(crate) type Views<'a, T> = BatchRef<'a, T, Resident>;
pub(crate) type ViewsMut<'a, T> = BatchMut<'a, T, Resident>;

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
        if batch.a.len() == 1 {
            return self.gemm(batch.product(0));
        }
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

    /// `c -= a * b` for each matrix of a batch that is not empty.
    pub fn subtract_products<T: Float>(&self, a: Views<T>, b: Views<T>, c: ViewsMut<T>) -> Result<()> {
        match c.shape() {
            (0, _) | (_, 0) => Ok(()),
            _ => self.gemm_batched(BatchedGemm { alpha: -T::one(), a, b, beta: T::one(), c }),
        }
    }

    /// Calls `work` with parts of a batch that together cover it, and with the index that each part starts at. The
    /// CPU's threads take a part each; a GPU takes all at once.
    pub fn deal_out<B: Divisible>(
        &self,
        batch: B,
        flops: f64,
        work: &(dyn Fn(&Self, usize, B) -> Result<()> + Sync),
    ) -> Result<()> {
        match self {
            _ if batch.len() == 0 => Ok(()),
            Self::Cpu(cpu) => {
                cpu.deal_out(batch, flops, &|cpu, start, part| work(&Self::Cpu(cpu.clone()), start, part))
            }
            Self::Cuda(_) => work(self, 0, batch),
        }
    }

    /// Whether factoring the next panel during an update of this shape, by [`Self::both`], gains more than it costs.
    pub fn looks_ahead(&self, (rows, cols): (usize, usize), len: usize) -> bool {
        matches!(self, Self::Cuda(_)) && len == 1 && rows.min(cols) > cuda::lu::LEAST_LOOK_AHEAD
    }

    /// Runs two pieces of work that do not depend on each other, at the same time if that can be done.
    pub fn both<R>(&self, first: impl FnOnce() -> Result<R>, second: impl FnOnce(&Self) -> Result<()>) -> Result<R> {
        match self {
            Self::Cpu(_) => first().and_then(|result| second(self).map(|()| result)),
            Self::Cuda(cuda) => cuda.both(first, |cuda| second(&Self::Cuda(cuda))),
        }
    }

    /// The number of columns in the next block step, when a matrix of this shape is left.
    pub fn lu_block(&self, shape: (usize, usize), pivoting: Pivoting) -> usize {
        match self {
            Self::Cpu(_) => cpu::lu::DEFAULT_BLOCK,
            Self::Cuda(_) => cuda::lu::block_width(shape.0.min(shape.1), pivoting),
        }
    }

    /// The most columns that [`Self::factor_leaf`] takes in `len` panels of this height.
    pub fn widest_leaf<T: Float>(&self, rows: usize, len: usize, pivoting: Pivoting) -> Result<usize> {
        match self {
            Self::Cpu(_) => Ok(cpu::lu::LEAF),
            Self::Cuda(cuda) => cuda.widest_leaf(T::DTYPE, rows, len, pivoting),
        }
    }

    /// Factors panels, in place or from `source`. They are no wider than they are tall, and square if there is no
    /// pivoting. `pivots[j]` becomes the distance from row `j` down to the row it was exchanged with, which stays valid
    /// for any view that starts at the same row as the pivots do.
    pub fn factor_leaf<T: Float>(
        &self,
        source: Option<Views<T>>,
        panels: ViewsMut<T>,
        pivots: ViewsMut<i64>,
        pivoting: Pivoting,
    ) -> Result<Rows> {
        match self {
            Self::Cpu(cpu) => cpu
                .factor_leaf(source.map(Views::placed), panels.placed(), pivots.placed(), pivoting)
                .map(|()| Rows::Exchanged),
            Self::Cuda(cuda) => cuda.factor_leaf(source, panels, pivots, pivoting),
        }
    }

    /// Exchanges each row `j` of `a` with row `j + pivots[j]`.
    pub fn swap_rows<T: Float>(&self, mut a: ViewsMut<T>, pivots: Views<i64>, direction: Direction) -> Result<()> {
        match self {
            _ if a.shape().1 == 0 || pivots.shape().0 == 0 => {}
            Self::Cpu(cpu) => {
                (0..a.len()).for_each(|i| cpu.swap_rows(a.at_mut(i).placed(), pivots.at(i).placed(), direction));
            }
            Self::Cuda(cuda) => cuda.swap_rows(a, pivots, direction)?,
        }
        Ok(())
    }

    /// The largest order for [`Self::solve_lower_leaf`].
    pub fn largest_triangle<T: Float>(&self) -> usize {
        match self {
            Self::Cpu(_) => cpu::lu::LEAF,
            Self::Cuda(cuda) => cuda.largest_triangle(T::DTYPE),
        }
    }

    /// Solves one or two batches of systems, of one order and length. Some system has a right side.
    pub fn solve_lower_leaf<T: Float>(&self, systems: &mut [LowerSystem<T>]) -> Result<()> {
        match self {
            Self::Cpu(cpu) => {
                for LowerSystem { lower, diagonal, b } in systems.iter_mut().filter(|system| system.b.shape().1 > 0) {
                    (0..b.len())
                        .for_each(|i| cpu.solve_lower_leaf(lower.at(i).placed(), *diagonal, b.at_mut(i).placed()));
                }
            }
            Self::Cuda(cuda) => cuda.solve_lower_leaf(systems)?,
        }
        Ok(())
    }

    /// Fills each of `results` with NaN if the same row of `diagonals` holds a zero, an Inf or a NaN.
    pub fn spoil<T: Float>(&self, diagonals: View<T>, results: ViewsMut<T>) -> Result<()> {
        match self {
            Self::Cpu(_) => cpu::lu::spoil(diagonals.placed(), results.placed()),
            Self::Cuda(cuda) => cuda.gpu().spoil(diagonals, results)?,
        }
        Ok(())
    }

    /// A matrix that is about to be factored in place, in the order that suits the back end, if it can be had without
    /// more memory. A GPU exchanges rows far faster when they run along memory.
    pub fn arrange_for_lu<T: Float>(&self, mut a: DeviceMat<T>) -> Result<DeviceMat<T>> {
        match self {
            Self::Cuda(cuda) if a.order() == Order::ColMajor && a.rows() == a.cols() => {
                cuda.gpu().transpose(a.view_mut().t())?;
                Ok(a.into_transposed())
            }
            _ => Ok(a),
        }
    }

    /// The norm of each column, as a column. A NaN is never lost.
    pub fn column_norms<T: Float>(&self, a: View<T>, norm: Norm) -> Result<DeviceMat<f64>> {
        let mut norms = self.allocate(a.cols(), 1)?;
        match self {
            Self::Cpu(_) => cpu::column_norms(a.placed(), norm, norms.view_mut().placed()),
            Self::Cuda(cuda) => cuda.gpu().column_norms(a, norm, norms.view_mut())?,
        }
        Ok(norms)
    }

    /// A row-major copy in f32, after dividing each column by its scale. A scale of zero counts as one.
    pub fn narrow(&self, a: View<f64>, scales: Option<View<f64>>) -> Result<DeviceMat<f32>> {
        let mut copy = self.allocate(a.rows(), a.cols())?;
        match self {
            Self::Cpu(_) => cpu::combine(a.placed(), copy.view_mut().placed(), |col, value, _| {
                let scale = scales.map_or(0.0, |scales| scales.placed().at(col, 0));
                (if scale == 0.0 { value } else { value / scale }) as f32
            }),
            Self::Cuda(cuda) => cuda.gpu().narrow(a, scales, copy.view_mut())?,
        }
        Ok(copy)
    }

    /// Adds each column of `a`, times its scale, to `sum`.
    pub fn add_widened(&self, a: View<f32>, scales: View<f64>, sum: ViewMut<f64>) -> Result<()> {
        match self {
            Self::Cpu(_) => {
                cpu::combine(a.placed(), sum.placed(), |col, value, old| {
                    old + f64::from(value) * scales.placed().at(col, 0)
                });
            }
            Self::Cuda(cuda) => cuda.gpu().add_widened(a, scales, sum)?,
        }
        Ok(())
    }

    /// Slides a window down each column of `input`, which has some. A mean has the type `T::Mean`, and all else `T`.
    pub fn reduce_windows<T: Element, U: Element>(
        &self,
        reduction: Reduction,
        slide: Slide,
        input: View<T>,
        output: ViewMut<U>,
    ) -> Result<()> {
        match self {
            Self::Cpu(cpu) => cpu.reduce_windows(reduction, slide, input.placed(), output.placed()),
            Self::Cuda(cuda) => cuda.reduce_windows(reduction, slide, input, output),
        }
    }

    /// The same for a sum that is weighted by the column `weights`.
    pub fn correlate<T: Float>(
        &self,
        weights: View<T>,
        slide: Slide,
        input: View<T>,
        output: ViewMut<T>,
    ) -> Result<()> {
        match self {
            Self::Cpu(cpu) => cpu.correlate(weights.placed(), slide, input.placed(), output.placed()),
            Self::Cuda(cuda) => cuda.correlate(weights, slide, input, output),
        }
    }
}
