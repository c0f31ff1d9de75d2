//! Solutions and the inverse, from the factors.

use super::Lu;
use crate::backend::ViewMut;
use crate::layout::Order;
use crate::ops::triangular::{solve_lower, solve_upper};
use crate::primitive::{Diagonal, Direction};
use crate::{Error, Float, Mat, MatRef, Operand, Place, Result};

/// Which of the two systems that the factors describe is solved.
#[derive(Clone, Copy)]
pub(super) enum System {
    Plain,
    Transposed,
}

impl<T: Float, P: Place> Lu<T, P> {
    /// Solves `A * X = B` for every column of `b`. The solution lives where `b` does.
    ///
    /// A zero pivot gives [`Error::Singular`]. A matrix that is singular but for rounding does not:
    /// compare [`rcond`](Self::rcond) with [`Float::UNIT_ROUNDOFF`] to find out.
    pub fn solve<Q: Place>(&self, b: impl Operand<Elem = T, Place = Q>) -> Result<Mat<T, Q>> {
        self.solve_system(System::Plain, b.as_view())
    }

    /// Solves `Aᵀ * X = B`, as [`solve`](Self::solve) does for `A`.
    pub fn solve_transposed<Q: Place>(&self, b: impl Operand<Elem = T, Place = Q>) -> Result<Mat<T, Q>> {
        self.solve_system(System::Transposed, b.as_view())
    }

    /// The inverse of `A`. To solve a system, [`solve`](Self::solve) is faster and more accurate.
    pub fn inverse(&self) -> Result<Mat<T, P>> {
        let n = self.order("an inverse")?;
        self.check_invertible()?;
        let mut x = self.backend.allocate(n, n)?;
        self.backend.fill(x.view_mut(), T::zero())?;
        self.backend.fill(x.view_mut().diagonal(), T::one())?;
        // Solving X * A = I keeps the left residual small, which is the one that LAPACK's inverse bounds.
        self.substitute(System::Transposed, x.view_mut().t())?;
        x.into_place()
    }

    pub(super) fn solve_system<Q: Place>(&self, system: System, b: MatRef<T, Q>) -> Result<Mat<T, Q>> {
        let n = self.order("solving")?;
        if b.rows() != n {
            return Err(Error::Shape(format!("the matrix is {n}×{n}, but the right side has {} rows", b.rows())));
        }
        self.check_invertible()?;
        let mut x = b.copy_to(self.backend.location(), Order::RowMajor)?;
        self.substitute(system, x.view_mut())?;
        if x.view().location() == b.location() { x.into_place() } else { x.view().copy_to(b.location(), x.order()) }
    }

    fn check_invertible(&self) -> Result<()> {
        match self.first_zero_pivot() {
            _ if !self.is_finite() => Err(Error::NotFinite),
            Some(pivot) => Err(Error::Singular { pivot }),
            None => Ok(()),
        }
    }

    fn substitute(&self, system: System, mut x: ViewMut<T>) -> Result<()> {
        let (backend, factors, swaps) = (&self.backend, self.factors.view(), self.swaps.view());
        let flops = 2.0 * (x.rows() as f64).powi(2) * x.cols() as f64;
        backend.with_workers(flops, || match system {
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
        })
    }
}
