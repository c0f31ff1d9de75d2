//! Solutions and the inverse, from the factors.

use super::Lu;
use super::substitute::{Substitution, System};
use crate::backend::ViewMut;
use crate::layout::Order;
use crate::streaming::{Card, LEAST_STRIP, Passage, Reason};
use crate::trace;
use crate::view::Location;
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
        let n = self.order("an inverse")?;
        let _span = trace::host_span(|| format!("inverse {} {n}×{n}", T::DTYPE));
        let (substitution, mover) = (self.substitution()?, &self.backend.mover);
        let Some(card) = self.card_for(P::IS_HOST, n)? else { return mover.deliver(substitution.inverses()?) };
        let mut x = Mat::zeros(n, n)?;
        (0..n).for_each(|i| x[(i, i)] = T::one());
        card.update_columns(x.view_mut().t(), &|x| substitution.solve(System::Transposed, BatchMut::single(x)))?;
        Ok(x.placed())
    }

    pub(super) fn solve_system<Q: Place>(&self, system: System, b: MatRef<T, Q>) -> Result<Mat<T, Q>> {
        check_right_side(self.order("solving")?, b.rows())?;
        let _span = trace::host_span(|| format!("solve {} {}×{}", T::DTYPE, b.rows(), b.cols()));
        let (substitution, mover) = (self.substitution()?, &self.backend.mover);
        let solve = |x: ViewMut<T>| substitution.solve(system, BatchMut::single(x));
        if let Some(card) = self.card_for(Q::IS_HOST, b.cols())? {
            let mut x: Mat<T> = mover.copy_of(b, Location::Host, Order::RowMajor)?;
            return card.update_columns(x.view_mut(), &solve).map(|()| x.placed());
        }
        let mut x = self.backend.copy_of(b, Order::RowMajor)?;
        solve(x.view_mut())?;
        mover.moved_to(x, b.location())
    }

    /// The card that holds the factors, if so many right sides should stay on the host and pass through it.
    fn card_for(&self, is_on_host: bool, sides: usize) -> Result<Option<Card>> {
        let (n, bytes) = (self.shape().0, |cols: usize| self.shape().0 as f64 * cols as f64 * size_of::<T>() as f64);
        // Each strip takes all the steps of a solve, which only a wide one has the arithmetic to hide.
        let reason = if sides >= 2 * LEAST_STRIP { Reason::Speed } else { Reason::Size };
        Ok(
            match (is_on_host && self.backend.may_stream())
                .then(|| Passage::choose(&self.backend, reason, bytes(sides), bytes(n) as usize))
                .transpose()?
            {
                Some(Passage::Streamed(card)) => Some(card),
                _ => None,
            },
        )
    }

    fn substitution(&self) -> Result<Substitution<'_, T>> {
        self.status.into_result()?;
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
