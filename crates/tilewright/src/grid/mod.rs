//! Stencils and filters on grids of one to three dimensions.

mod complex;
pub(crate) mod correlate;
pub(crate) mod filters;

use crate::core::sealed::Sealed;
use crate::{BatchRef, Element, Operand, Place};

/// A grid that an operation reads. A vector or a matrix is one of one or two dimensions, and a [`BatchRef`] one of three,
/// whose members are its planes.
pub trait Grid: Sealed {
    /// The type of the cells.
    type Cell: Element;
    /// Where they live, and so where the result will.
    type Place: Place;

    /// Borrows the grid as planes.
    fn as_planes(&self) -> BatchRef<'_, Self::Cell, Self::Place>;
}

impl<O: Operand> Grid for O {
    type Cell = O::Elem;
    type Place = O::Place;

    fn as_planes(&self) -> BatchRef<'_, O::Elem, O::Place> {
        BatchRef::single(self.as_view())
    }
}

impl<T: Element, P: Place> Sealed for BatchRef<'_, T, P> {}
impl<T: Element, P: Place> Grid for BatchRef<'_, T, P> {
    type Cell = T;
    type Place = P;

    fn as_planes(&self) -> BatchRef<'_, T, P> {
        *self
    }
}
