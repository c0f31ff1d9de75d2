//! Forward and back substitution with the factors of one matrix or many.

use crate::backend::{Backend, View, Views, ViewsMut};
use crate::layout::blocks;
use crate::ops::triangular::{solve_lower, solve_upper};
use crate::primitive::{Diagonal, Direction};
use crate::{BatchMut, DeviceMat, Float, Order, Result};

/// Which of the two systems that the factors describe is solved.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum System {
    Plain,
    Transposed,
}

/// Square factors and their row exchanges, where the back end can read them.
#[derive(Clone, Copy)]
pub(super) struct Substitution<'a, T: Float> {
    pub backend: &'a Backend,
    pub factors: Views<'a, T>,
    pub swaps: Views<'a, i64>,
}

impl<T: Float> Substitution<'_, T> {
    /// Overwrites the right sides with the solutions.
    pub fn solve(self, system: System, x: ViewsMut<T>) -> Result<()> {
        let ((n, sides), backend) = (x.shape(), self.backend);
        let flops = 2.0 * (n as f64).powi(2) * sides as f64 * x.len() as f64;
        backend.deal_out(x, flops, &|start, mut x| {
            let (factors, swaps) = (self.factors.sub(start..start + x.len()), self.swaps.sub(start..start + x.len()));
            match system {
                System::Plain if backend.solve_at_once(factors, swaps, x.view_mut())? => Ok(()),
                System::Plain => {
                    backend.swap_rows(x.view_mut(), swaps, Direction::Forward)?;
                    solve_lower(backend, factors, Diagonal::Unit, x.view_mut())?;
                    solve_upper(backend, factors, Diagonal::Stored, x)
                }
                System::Transposed => {
                    solve_lower(backend, factors.t(), Diagonal::Stored, x.view_mut())?;
                    solve_upper(backend, factors.t(), Diagonal::Unit, x.view_mut())?;
                    backend.swap_rows(x, swaps, Direction::Backward)
                }
            }
        })
    }

    /// The solution of one system, in a new matrix.
    pub fn solution(self, system: System, b: View<T>) -> Result<DeviceMat<T>> {
        if system == System::Plain
            && let Some(x) = self.backend.solution_at_once(self.factors, self.swaps, b)?
        {
            return Ok(x);
        }
        let mut x = self.backend.copy_of(b, Order::RowMajor)?;
        self.solve(system, BatchMut::single(x.view_mut())).map(|()| x)
    }

    /// The inverses, one below the other.
    pub fn inverses(self) -> Result<DeviceMat<T>> {
        let (n, len) = (self.factors.shape().1, self.factors.len());
        let mut stack = self.backend.allocate(n * len, n)?;
        let x = BatchMut::stacked(stack.view_mut(), len)?;
        // Solving X * A = I keeps the left residual small, which is the one that LAPACK's inverse bounds.
        let step = self.backend.inverse_step(n);
        self.backend.deal_out(x.t(), (n as f64).powi(3) * len as f64, &|start, mut x| {
            let (factors, swaps) =
                (self.factors.sub(start..start + x.len()).t(), self.swaps.sub(start..start + x.len()));
            self.backend.fill(x.view_mut().t().as_stack_mut().expect("a run of a stack"), T::zero())?;
            self.backend.fill(x.view_mut().diagonals(), T::one())?;
            // The first solve leaves the zeros above the identity's diagonal, so it skips them.
            for cols in blocks(n, step) {
                let rest = cols.start..n;
                solve_lower(
                    self.backend,
                    factors.block(rest.clone(), rest.clone()),
                    Diagonal::Stored,
                    x.view_mut().block(rest, cols),
                )?;
            }
            solve_upper(self.backend, factors, Diagonal::Unit, x.view_mut())?;
            self.backend.swap_rows(x, swaps, Direction::Backward)
        })?;
        Ok(stack)
    }
}
