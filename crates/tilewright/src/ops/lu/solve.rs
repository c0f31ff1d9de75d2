//! Solutions and the inverse, from the factors.

use super::substitute::{Substitution, System};
use super::{Lu, bytes_on_card};
use crate::backend::ViewMut;
use crate::layout::Order;
use crate::streaming::{LEAST_STRIP, Passage, Reason};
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
        let passage = self.passage(P::IS_HOST, n)?;
        let substitution = self.substitution(passage.as_ref())?;
        let Some(Passage::Streamed(card)) = &passage else {
            return self.backend.mover.deliver(substitution.inverses()?);
        };
        let mut x = Mat::zeros(n, n)?;
        (0..n).for_each(|i| x[(i, i)] = T::one());
        card.update_columns(x.view_mut().t(), &|x| substitution.solve(System::Transposed, BatchMut::single(x)))?;
        Ok(x.placed())
    }

    pub(super) fn solve_system<Q: Place>(&self, system: System, b: MatRef<T, Q>) -> Result<Mat<T, Q>> {
        check_right_side(self.order("solving")?, b.rows())?;
        let _span = trace::host_span(|| format!("solve {} {}×{}", T::DTYPE, b.rows(), b.cols()));
        let (passage, mover) = (self.passage(Q::IS_HOST, b.cols())?, &self.backend.mover);
        let substitution = self.substitution(passage.as_ref())?;
        if let Some(Passage::Streamed(card)) = &passage {
            let solve = |x: ViewMut<T>| substitution.solve(system, BatchMut::single(x));
            let mut x: Mat<T> = mover.copy_of(b, Location::Host, Order::RowMajor)?;
            return card.update_columns(x.view_mut(), &solve).map(|()| x.placed());
        }
        mover.moved_to(substitution.solution(system, b.placed())?, b.location())
    }

    /// How so many right sides get to the card that holds the factors, if they are on the host and there is one.
    fn passage(&self, is_on_host: bool, sides: usize) -> Result<Option<Passage>> {
        let n = self.shape().0;
        let (bytes, held) = (n as f64 * sides as f64 * size_of::<T>() as f64, bytes_on_card::<T>((n, n)) as usize);
        // Each strip takes all the steps of a solve, which only a wide one has the arithmetic to hide.
        let reason = if sides >= 2 * LEAST_STRIP { Reason::Speed } else { Reason::Size };
        (is_on_host && self.backend.may_stream())
            .then(|| Passage::choose(&self.backend, reason, bytes, held))
            .transpose()
    }

    fn substitution<'a>(&'a self, passage: Option<&'a Passage>) -> Result<Substitution<'a, T>> {
        self.status.into_result()?;
        let (factors, swaps) = (BatchRef::repeated(self.factors.view(), 1), BatchRef::repeated(self.swaps.view(), 1));
        Ok(Substitution { backend: passage.map_or(&self.backend, Passage::backend), factors, swaps })
    }
}

pub(super) fn check_right_side(n: usize, rows: usize) -> Result<()> {
    if rows != n {
        return Err(Error::Shape(format!("the matrix is {n}×{n}, but the right side has {rows} rows")));
    }
    Ok(())
}
