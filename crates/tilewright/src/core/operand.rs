//! What can be passed where an operation takes a matrix.

use crate::core::sealed::Sealed;
use crate::{Element, Host, Mat, MatMut, MatRef, Place, Result};

/// A matrix that an operation reads: a view, an owned matrix, or a slice, array or `Vec` taken as one column.
pub trait Operand: Sealed {
    /// The type of the entries.
    type Elem: Element;
    /// Where the entries live, and so where the result will.
    type Place: Place;

    /// Borrows the operand.
    fn as_view(&self) -> MatRef<'_, Self::Elem, Self::Place>;

    /// The matrix itself if it was moved in, so that an operation may overwrite it.
    #[doc(hidden)]
    fn try_into_owned(self) -> Result<Mat<Self::Elem, Self::Place>, Self>
    where
        Self: Sized,
    {
        Err(self)
    }
}

impl<T: Element, P: Place> Sealed for MatRef<'_, T, P> {}
impl<T: Element, P: Place> Operand for MatRef<'_, T, P> {
    type Elem = T;
    type Place = P;

    fn as_view(&self) -> MatRef<'_, T, P> {
        *self
    }
}

impl<T: Element, P: Place> Sealed for MatMut<'_, T, P> {}
impl<T: Element, P: Place> Operand for MatMut<'_, T, P> {
    type Elem = T;
    type Place = P;

    fn as_view(&self) -> MatRef<'_, T, P> {
        self.view()
    }
}

impl<T: Element, P: Place> Sealed for Mat<T, P> {}
impl<T: Element, P: Place> Operand for Mat<T, P> {
    type Elem = T;
    type Place = P;

    fn try_into_owned(self) -> Result<Self, Self> {
        Ok(self)
    }

    fn as_view(&self) -> MatRef<'_, T, P> {
        self.view()
    }
}

impl<A: Operand + ?Sized> Sealed for &A {}
impl<A: Operand + ?Sized> Operand for &A {
    type Elem = A::Elem;
    type Place = A::Place;

    fn as_view(&self) -> MatRef<'_, A::Elem, A::Place> {
        A::as_view(self)
    }
}

macro_rules! column_operand {
    ($type:ty $(, const $len:ident)?) => {
        impl<T: Element $(, const $len: usize)?> Sealed for $type {}
        impl<T: Element $(, const $len: usize)?> Operand for $type {
            type Elem = T;
            type Place = Host;

            fn as_view(&self) -> MatRef<'_, T> {
                MatRef::column(self)
            }
        }
    };
}
column_operand!([T]);
column_operand!(Vec<T>);
column_operand!([T; N], const N);
