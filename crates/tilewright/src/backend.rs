//! The primitives that both back ends provide. The operations in `ops` are written once, on top of these.

use std::sync::Arc;

use crate::cpu::{self, Cpu};
use crate::cuda::{self, Cuda, Gpu};
use crate::layout::Order;
use crate::primitive::{BatchedGemm, Direction, Divisible, Gemm, LowerSystem, Norm, Reduction, Rows, Slide};
use crate::streaming::{Card, Passage, Reason};
use crate::transfer::Mover;
use crate::view::Location;
use crate::{BatchMut, BatchRef, DeviceMat, Element, Float, MatMut, MatRef, Pivoting, Place, Resident, Result};

/// A matrix in the back end's own memory.
pub(crate) type View<'a, T> = MatRef<'a, T, Resident>;
pub(crate) type ViewMut<'a, T> = MatMut<'a, T, Resident>;
/// A batch there. LU's primitives take one, so that the same algorithms serve one matrix and many.
pub(crate) type Views<'a, T> = BatchRef<'a, T, Resident>;
pub(crate) type ViewsMut<'a, T> = BatchMut<'a, T, Resident>;

#[derive(Clone)]
pub(crate) struct Backend {
    pub mover: Mover,
    cuda: Option<Cuda>,
    /// With this, matrices stay on the host, which also does the passes that only move or scale them. The arithmetic
    /// goes through the card.
    card: Option<Arc<Card>>,
    /// Whether the CPU takes the place of a card under a memory limit, which is for testing.
    pub rehearses_streaming: bool,
}

enum Engine<'a> {
    Cpu(&'a Cpu),
    Cuda(&'a Cuda),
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
    pub fn new(mover: Mover, cuda: Option<Cuda>, rehearses_streaming: bool) -> Self {
        Self { mover, cuda, card: None, rehearses_streaming }
    }

    fn engine(&self) -> Engine<'_> {
        self.cuda.as_ref().map_or(Engine::Cpu(&self.mover.cpu), Engine::Cuda)
    }

    pub fn gpu(&self) -> Option<&'static Gpu> {
        self.cuda.as_ref().map(Cuda::gpu)
    }

    pub fn card(&self) -> Option<&Card> {
        self.card.as_deref()
    }

    pub fn location(&self) -> Location {
        self.gpu().map_or(Location::Host, Gpu::location)
    }

    pub fn workspace_limit(&self) -> usize {
        self.cuda.map_or(usize::MAX, |cuda| cuda.workspace_limit)
    }

    pub fn with_workspace_limit(&self, bytes: usize) -> Self {
        let mut backend = self.clone();
        backend.cuda.iter_mut().for_each(|cuda| cuda.workspace_limit = bytes);
        backend
    }

    /// Whether there is a card that host operands could pass through.
    #[inline]
    pub fn may_stream(&self) -> bool {
        self.cuda.is_some() || self.rehearses_streaming
    }

    /// The back end for a call whose operands are at `locations` and would take `bytes` on a GPU.
    #[inline]
    pub fn for_operands(self, locations: &[Location], reason: Reason, bytes: f64) -> Result<Self> {
        if !self.may_stream() || locations.iter().any(|&location| location != Location::Host) {
            return Ok(self);
        }
        Ok(match Passage::choose(&self, reason, bytes, 0)? {
            Passage::Whole(backend) => backend,
            Passage::Streamed(card) => Self { card: Some(Arc::new(card)), ..Self::new(self.mover, None, false) },
        })
    }

    /// The back end for factoring a matrix of this shape, if that is not this one.
    pub fn for_factoring<T: Float>(&self, shape: (usize, usize)) -> Option<Self> {
        let cpu = self.mover.cpu.for_factoring::<T>(shape).filter(|_| self.cuda.is_none() && self.card.is_none())?;
        Some(Self::new(Mover { cpu, memory: self.mover.memory, limit: self.mover.limit }, None, false))
    }

    /// A row-major matrix whose entries are yet to be written.
    pub fn allocate<T: Element>(&self, rows: usize, cols: usize) -> Result<DeviceMat<T>> {
        self.allocate_in((rows, cols), Order::RowMajor)
    }

    pub fn allocate_in<T: Element>(&self, shape: (usize, usize), order: Order) -> Result<DeviceMat<T>> {
        match self.card {
            Some(_) => self.mover.reserve(Location::Host, shape, order, true),
            None => self.mover.allocate(self.location(), shape, order),
        }
    }

    /// A dense copy in the back end's memory.
    pub fn copy_of<T: Element, P: Place>(&self, matrix: MatRef<T, P>, order: Order) -> Result<DeviceMat<T>> {
        self.mover.copy_of(matrix, self.location(), order)
    }

    pub fn stage<'a, T: Element, P: Place>(&self, operand: MatRef<'a, T, P>) -> Result<Staged<'a, T>> {
        if operand.location() == self.location() {
            return Ok(Staged::InPlace(operand.placed()));
        }
        self.copy_of(operand, operand.layout().nearest_order()).map(Staged::Copied)
    }

    pub fn fill<T: Element>(&self, target: ViewMut<T>, value: T) -> Result<()> {
        match self.engine() {
            Engine::Cpu(cpu) => cpu.update(target.placed(), |_| value),
            Engine::Cuda(cuda) => cuda.gpu().fill(target, value)?,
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
        if let Some(card) = self.card() {
            return card.gemm(product.placed());
        }
        match self.engine() {
            Engine::Cpu(cpu) => cpu.gemm(product.placed()),
            Engine::Cuda(cuda) => cuda.gemm(product),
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
        if let Some(card) = self.card() {
            return card.gemm_batched(batch.placed());
        }
        match self.engine() {
            Engine::Cpu(cpu) => cpu.gemm_batched(batch.placed()),
            Engine::Cuda(cuda) => cuda.gemm_batched(batch),
        }
    }

    /// Multiplies by `factor`. A factor of zero gives zeros, whatever was there.
    pub fn scale<T: Float>(&self, target: ViewMut<T>, factor: T) -> Result<()> {
        match self.engine() {
            _ if factor.is_zero() => self.fill(target, T::zero())?,
            _ if factor.is_one() => {}
            Engine::Cpu(cpu) => cpu.update(target.placed(), |value| value * factor),
            Engine::Cuda(cuda) => cuda.gpu().scale(target, factor)?,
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
        work: &(dyn Fn(usize, B) -> Result<()> + Sync),
    ) -> Result<()> {
        match self.engine() {
            _ if batch.len() == 0 => Ok(()),
            Engine::Cpu(cpu) if batch.len() > 1 => cpu.deal_out(batch, flops, work),
            _ => work(0, batch),
        }
    }

    /// Whether factoring the next panel during an update of this shape, by [`Self::both`], gains more than it costs.
    pub fn looks_ahead(&self, (rows, cols): (usize, usize), len: usize) -> bool {
        self.cuda.is_some() && len == 1 && rows.min(cols) > cuda::lu::LEAST_LOOK_AHEAD
    }

    /// Runs two pieces of work that do not depend on each other, at the same time if that can be done.
    pub fn both<R>(&self, first: impl FnOnce() -> Result<R>, second: impl FnOnce(&Self) -> Result<()>) -> Result<R> {
        match self.engine() {
            Engine::Cpu(_) => first().and_then(|result| second(self).map(|()| result)),
            Engine::Cuda(cuda) => cuda.both(first, |cuda| second(&Self { cuda: Some(cuda), ..self.clone() })),
        }
    }

    /// The number of columns in the next block step, when a matrix of this shape is left.
    pub fn lu_block<T: Float>(&self, shape: (usize, usize), pivoting: Pivoting) -> usize {
        if let Some(card) = self.card() {
            return card.widest_panel::<T>(shape.0).max(1);
        }
        match self.engine() {
            Engine::Cpu(_) => usize::MAX,
            Engine::Cuda(_) => cuda::lu::block_width(shape.0.min(shape.1), pivoting),
        }
    }

    /// The columns of the identity that an inverse of order `n` solves for at a time. Fewer save arithmetic, but take
    /// more steps.
    pub fn inverse_step(&self, n: usize) -> usize {
        if self.cuda.is_some() || self.card.is_some() {
            n.max(1)
        } else {
            (n / 10).max(1).next_multiple_of(if n < 384 { 48 } else { 96 })
        }
    }

    /// The most columns that [`Self::factor_leaf`] takes in `len` panels of this height.
    pub fn widest_leaf<T: Float>(&self, rows: usize, len: usize, pivoting: Pivoting) -> Result<usize> {
        match self.engine() {
            Engine::Cpu(_) => Ok(usize::MAX),
            Engine::Cuda(cuda) => cuda.widest_leaf(T::DTYPE, rows, len, pivoting),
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
        match self.engine() {
            Engine::Cpu(cpu) => cpu.factor_leaf(source.map(Views::placed), panels.placed(), pivots.placed(), pivoting),
            Engine::Cuda(cuda) => cuda.factor_leaf(source, panels, pivots, pivoting),
        }
    }

    /// Exchanges each row `j` of `a` with row `j + pivots[j]`.
    pub fn swap_rows<T: Float>(&self, mut a: ViewsMut<T>, pivots: Views<i64>, direction: Direction) -> Result<()> {
        match self.engine() {
            _ if a.shape().1 == 0 || pivots.shape().0 == 0 => {}
            Engine::Cpu(cpu) => {
                (0..a.len()).for_each(|i| cpu.swap_rows(a.at_mut(i).placed(), pivots.at(i).placed(), direction));
            }
            Engine::Cuda(cuda) => cuda.swap_rows(a, pivots, direction)?,
        }
        Ok(())
    }

    /// The largest order for [`Self::solve_lower_leaf`], for such triangles and this many right sides.
    pub fn largest_triangle<T: Float>(&self, triangles: Views<T>, sides: usize) -> usize {
        if let Some(card) = self.card() {
            return card.largest_triangle::<T>();
        }
        match self.engine() {
            Engine::Cpu(_) => cpu::lu::largest_triangle(triangles.at(0).placed(), sides),
            Engine::Cuda(cuda) => cuda.largest_triangle(T::DTYPE),
        }
    }

    /// Solves one or two batches of systems, of one order and length. Some system has a right side.
    pub fn solve_lower_leaf<T: Float>(&self, systems: &mut [LowerSystem<T>]) -> Result<()> {
        match self.engine() {
            Engine::Cpu(cpu) => {
                for LowerSystem { lower, diagonal, b } in systems.iter_mut().filter(|system| system.b.shape().1 > 0) {
                    (0..b.len()).try_for_each(|i| {
                        cpu.solve_lower_leaf(lower.at(i).placed(), *diagonal, b.at_mut(i).placed())
                    })?;
                }
            }
            Engine::Cuda(cuda) => cuda.solve_lower_leaf(systems)?,
        }
        Ok(())
    }

    /// Solves from the factors in one step where the back end has one for these shapes, or else gives `x` back.
    pub fn solve_at_once<'a, T: Float>(
        &self,
        factors: Views<T>,
        swaps: Views<i64>,
        mut x: ViewsMut<'a, T>,
    ) -> Result<Option<ViewsMut<'a, T>>> {
        let is_solved = match self.engine() {
            Engine::Cpu(cpu) if self.card.is_none() && x.len() == 1 => {
                cpu.solve_by_strips(factors.at(0).placed(), swaps.at(0).placed(), x.at_mut(0).placed())?.is_none()
            }
            _ => false,
        };
        Ok((!is_solved).then_some(x))
    }

    /// Fills each of `results` with NaN if the same row of `diagonals` holds a zero, an Inf or a NaN.
    pub fn spoil<T: Float>(&self, diagonals: View<T>, results: ViewsMut<T>) -> Result<()> {
        match self.engine() {
            Engine::Cpu(_) => cpu::lu::spoil(diagonals.placed(), results.placed()),
            Engine::Cuda(cuda) => cuda.gpu().spoil(diagonals, results)?,
        }
        Ok(())
    }

    /// The row that each pivot names, from the swaps of `len` matrices. Each matrix gets one row of the result.
    pub fn pivot_rows(&self, swaps: &DeviceMat<i64>, (len, n): (usize, usize)) -> Result<DeviceMat<i32>> {
        let (distances, mut pivots) = (swaps.strided_view(0, (len, n), (n as isize, 1))?, self.allocate(len, n)?);
        match self.engine() {
            Engine::Cpu(_) => cpu::combine(distances.placed(), pivots.view_mut().placed(), |row, distance, _| {
                row as i32 + distance as i32
            }),
            Engine::Cuda(cuda) => cuda.gpu().pivot_rows(distances, pivots.view_mut())?,
        }
        Ok(pivots)
    }

    /// A matrix that is about to be factored in place, in row-major order if that can be had without more memory.
    /// Rows are exchanged far faster when they run along memory.
    pub fn arrange_for_lu<T: Float>(&self, mut a: DeviceMat<T>) -> Result<DeviceMat<T>> {
        if a.order() == Order::RowMajor || a.rows() != a.cols() {
            return Ok(a);
        }
        self.transpose_square(a.view_mut().t()).map(|()| a.into_transposed())
    }

    pub fn transpose_square<T: Float>(&self, a: ViewMut<T>) -> Result<()> {
        match self.engine() {
            Engine::Cpu(cpu) => cpu.transpose_square(a.placed()),
            Engine::Cuda(cuda) => cuda.gpu().transpose(a)?,
        }
        Ok(())
    }

    /// The norm of each column, as a column. A NaN is never lost.
    pub fn column_norms<T: Float>(&self, a: View<T>, norm: Norm) -> Result<DeviceMat<f64>> {
        let mut norms = self.allocate(a.cols(), 1)?;
        match self.engine() {
            Engine::Cpu(cpu) => cpu.column_norms(a.placed(), norm, norms.view_mut().placed()),
            Engine::Cuda(cuda) => cuda.gpu().column_norms(a, norm, norms.view_mut())?,
        }
        Ok(norms)
    }

    /// A row-major copy in f32, after dividing each column by its scale. A scale of zero counts as one.
    pub fn narrow(&self, a: View<f64>, scales: Option<View<f64>>) -> Result<DeviceMat<f32>> {
        let mut copy = self.allocate(a.rows(), a.cols())?;
        match self.engine() {
            Engine::Cpu(_) => cpu::combine(a.placed(), copy.view_mut().placed(), |col, value, _| {
                let scale = scales.map_or(0.0, |scales| scales.placed().at(col, 0));
                (if scale == 0.0 { value } else { value / scale }) as f32
            }),
            Engine::Cuda(cuda) => cuda.gpu().narrow(a, scales, copy.view_mut())?,
        }
        Ok(copy)
    }

    /// Adds each column of `a`, times its scale, to `sum`.
    pub fn add_widened(&self, a: View<f32>, scales: View<f64>, sum: ViewMut<f64>) -> Result<()> {
        match self.engine() {
            Engine::Cpu(_) => {
                cpu::combine(a.placed(), sum.placed(), |col, value, old| {
                    old + f64::from(value) * scales.placed().at(col, 0)
                });
            }
            Engine::Cuda(cuda) => cuda.gpu().add_widened(a, scales, sum)?,
        }
        Ok(())
    }

    /// Slides a window down each column of `input`, which has some. A mean has the type `T::Mean`, a sum of i32 may
    /// be i64, and all else is `T`.
    pub fn reduce_windows<T: Element, U: Element>(
        &self,
        reduction: Reduction,
        slide: Slide,
        input: View<T>,
        output: ViewMut<U>,
    ) -> Result<()> {
        if let Some(card) = self.card() {
            return card.slide(slide, input.placed(), output.placed(), &|slide, input, output| {
                card.backend.reduce_windows(reduction, slide, input, output)
            });
        }
        match self.engine() {
            Engine::Cpu(cpu) => cpu.reduce_windows(reduction, slide, input.placed(), output.placed()),
            Engine::Cuda(cuda) => cuda.reduce_windows(reduction, slide, input, output),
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
        if let Some(card) = self.card() {
            let (card, weights) = card.holding(weights)?;
            return card.slide(slide, input.placed(), output.placed(), &|slide, input, output| {
                card.backend.correlate(weights.view(), slide, input, output)
            });
        }
        match self.engine() {
            Engine::Cpu(cpu) => cpu.correlate(weights.placed(), slide, input.placed(), output.placed()),
            Engine::Cuda(cuda) => cuda.correlate(weights, slide, input, output),
        }
    }
}
