//! The steps of LU and of its solves, and their sizes.

use super::{Backend, Engine, View, ViewMut, Views, ViewsMut};
use crate::cpu::{self, Cpu};
use crate::primitive::{Direction, LowerSystem, Rows};
use crate::transfer::Mover;
use crate::view::Location;
use crate::{DeviceMat, Float, Mat, Order, Pivoting, Result, cuda};

impl Backend {
    /// The back end for factoring a matrix of this shape, if that is not this one.
    pub fn for_factoring<T: Float>(&self, shape: (usize, usize)) -> Option<Self> {
        let cpu = self.cpu_alone()?.for_factoring::<T>(shape)?;
        Some(Self::new(Mover { cpu, memory: self.mover.memory, limit: self.mover.limit }, None, false))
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
            _ if a.shape().1 == 0 || pivots.shape().0 == 0 => Ok(()),
            Engine::Cpu(cpu) => {
                (0..a.len()).try_for_each(|i| cpu.swap_rows(a.at_mut(i).placed(), pivots.at(i).placed(), direction))
            }
            Engine::Cuda(cuda) => cuda.swap_rows(a, pivots, direction),
        }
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

    /// Solves from the factors in one step if the back end has one for these shapes, and says whether it has.
    pub fn solve_at_once<T: Float>(&self, factors: Views<T>, swaps: Views<i64>, mut x: ViewsMut<T>) -> Result<bool> {
        let Some(cpu) = self.cpu_alone() else { return Ok(false) };
        // The systems have one layout, so only the first can be turned down.
        for index in 0..x.len() {
            if !cpu.solve(factors.at(index).placed(), swaps.at(index).placed(), x.at_mut(index).placed())? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The same for one system, into a new matrix, from right sides that are left alone.
    pub fn solution_at_once<T: Float>(
        &self,
        factors: Views<T>,
        swaps: Views<i64>,
        b: View<T>,
    ) -> Result<Option<DeviceMat<T>>> {
        let Some(cpu) = self.cpu_alone().filter(|_| b.location() == Location::Host) else { return Ok(None) };
        Ok(cpu.solution(factors.at(0).placed(), swaps.at(0).placed(), b.placed())?.map(Mat::placed))
    }

    /// The CPU, unless some of the arithmetic is a card's.
    fn cpu_alone(&self) -> Option<&Cpu> {
        (self.cuda.is_none() && self.card.is_none()).then_some(&self.mover.cpu)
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
}
