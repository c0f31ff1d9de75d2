//! Factors that take the place of a borrowed matrix.

use super::factor::Elimination;
use super::{Lu, bytes_on_card};
use crate::choice::Work;
use crate::cuda::Route;
use crate::streaming::Reason;
use crate::transfer::overwriting;
use crate::{BatchMut, Device, Float, LuOptions, MatMut, Order, Pivoting, Place, Resident, Result, trace};

impl Device {
    /// Overwrites `a` with its [factors](Lu::factors), as LAPACK's `getrf` does, and returns the
    /// [pivots](Lu::pivots). It needs no second matrix where `a` lives.
    ///
    /// If a GPU fails on the way, an `a` in host memory is unchanged unless the error is
    /// [`PartlyWritten`](crate::Error::PartlyWritten).
    ///
    /// ```
    /// let mut a = [0.0, 2.0, 4.0, 1.0];
    /// let pivots = tilewright::Device::cpu().lu_in_place(tilewright::MatMut::row_major(&mut a, 2, 2)?)?;
    /// assert_eq!((a, pivots), ([4.0, 1.0, 0.0, 2.0], vec![1, 1]));
    /// # Ok::<(), tilewright::Error>(())
    /// ```
    pub fn lu_in_place<T: Float, P: Place>(&self, a: MatMut<'_, T, P>) -> Result<Vec<usize>> {
        let ((m, n), locations, mut a) = (a.shape(), [a.view().location()], a.placed::<Resident>());
        let _span = trace::host_span(|| format!("lu {} {m}×{n}", T::DTYPE));
        let mut backend = self.backend(&locations, Work::factoring::<T>((m, n)))?;
        if P::IS_HOST {
            backend = backend.for_operands(&locations, Reason::Size, bytes_on_card::<T>((m, n)))?;
        }
        if backend.location() != locations[0] {
            let lu = Lu::<T, Resident>::new(backend, a.view(), LuOptions::new())?;
            return overwriting(|| lu.backend.mover.copy(lu.factors.view(), a)).map(|()| lu.pivots);
        }

        let _route = backend.looks_ahead((m, n), 1).then(Route::own);
        let backend = backend.for_factoring::<T>((m, n)).unwrap_or(backend);
        let mut swaps = backend.allocate(m.min(n), 1)?;
        let elimination =
            Elimination { backend: &backend, pivoting: Pivoting::Partial, block: None, may_look_ahead: true };
        // Rows are exchanged far faster when they run along memory.
        let is_turned = m == n && a.layout().nearest_order() == Order::ColMajor;
        let turn =
            |a: &mut MatMut<T, Resident>| if is_turned { backend.transpose_square(a.view_mut()) } else { Ok(()) };
        a = if is_turned { a.t() } else { a };
        turn(&mut a)?;
        let factored =
            overwriting(|| elimination.factor(BatchMut::single(a.view_mut()), BatchMut::single(swaps.view_mut())));
        factored.and(turn(&mut a))?;
        backend.mover.read_column(swaps.view(), |row, distance| row + distance as usize)
    }
}
