//! Solutions and the inverse, from the factors.

use super::Lu;
use super::substitute::{Substitution, System};
use crate::layout::Order;
use crate::{BatchMut, BatchRef, Error, Float, Mat, MatRef, Operand, Place, Result};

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
        self.order("an inverse")?;
        self.substitution()?.inverses()?.into_place()
    }

    pub(super) fn solve_system<Q: Place>(&self, system: System, b: MatRef<T, Q>) -> Result<Mat<T, Q>> {
        check_right_side(self.order("solving")?, b.rows())?;
        let substitution = self.substitution()?;
        let mut x = b.copy_to(self.backend.location(), Order::RowMajor)?;
        substitution.solve(system, BatchMut::single(x.view_mut()))?;
        x.moved_to(b.location())
    }

    fn substitution(&self) -> Result<Substitution<'_, T>> {
        self.status().into_result()?;
        let (factors, swaps) = (BatchRef::repeated(self.factors.view(), 1), BatchRef::repeated(self.swaps.view(), 1));
        Ok(Substitution { backend: &self.backend, factors, swaps })
    }
}

pub(super) fn check_right_side(n: usize, rows: usize) -> Result<()> {
    if rows != n {
        return Err(Error::Shape(format!("the matrix is {n}×{n}, but the right side has {rows} rows")));
    }
    Ok(())
}
