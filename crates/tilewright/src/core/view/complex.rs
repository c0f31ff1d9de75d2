//! Views that conjugate, and views of complex entries as real ones.

use super::{MatMut, MatRef, Place};
use crate::core::complex::Arithmetic;
use crate::core::layout::Layout;
use crate::{BatchRef, Element, Scalar};

/// What stands in a system for its matrix, as the BLAS's `op(A)` does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Op {
    pub(crate) transposes: bool,
    pub(crate) conjugates: bool,
}

impl Op {
    /// The matrix itself.
    pub const PLAIN: Self = Self { transposes: false, conjugates: false };
    /// Its transpose.
    pub const TRANSPOSE: Self = Self { transposes: true, conjugates: false };
    /// The conjugate of its transpose.
    pub const ADJOINT: Self = Self { transposes: true, conjugates: true };

    /// The same, in terms of the matrix's adjoint.
    pub(crate) fn of_adjoint(self) -> Self {
        Self { transposes: !self.transposes, conjugates: !self.conjugates }
    }

    /// Whether it is the matrix or its adjoint only once the entries have been conjugated.
    pub(crate) fn needs_conjugates(self) -> bool {
        self.transposes != self.conjugates
    }

    /// A view of each matrix in this form.
    pub fn of<'a, T: Element, P: Place>(self, a: BatchRef<'a, T, P>) -> BatchRef<'a, T, P> {
        if self.transposes { a.t() } else { a }.conj_if(self.conjugates)
    }
}

impl<T: Element, P: Place> MatRef<'_, T, P> {
    /// The complex conjugate, with no copy.
    pub fn conj(self) -> Self {
        self.conj_if(true)
    }

    /// The conjugate of the transpose, with no copy.
    #[doc(alias = "H", alias = "hermitian")]
    pub fn adjoint(self) -> Self {
        self.t().conj()
    }

    /// Whether the entries are the conjugates of what [`as_ptr`](Self::as_ptr) points to.
    #[inline(always)]
    pub fn is_conjugated(self) -> bool {
        T::DTYPE.is_complex() && self.is_conjugated
    }

    #[inline(always)]
    pub(crate) fn conj_if(self, conjugates: bool) -> Self {
        Self { is_conjugated: T::DTYPE.is_complex() && self.is_conjugated != conjugates, ..self }
    }

    /// The values as they are stored.
    #[inline(always)]
    pub(crate) fn stored(self) -> Self {
        Self { is_conjugated: false, ..self }
    }
}

impl<'a, T: Scalar, P: Place> MatRef<'a, T, P> {
    /// The real parts for index 0, and the imaginary ones for 1.
    pub(crate) fn part(self, index: usize) -> MatRef<'a, T::Real, P> {
        assert!(index < T::PARTS && !self.is_conjugated());
        let [row_stride, col_stride] =
            [self.layout.row_stride, self.layout.col_stride].map(|stride| stride.wrapping_mul(T::PARTS as isize));
        let (origin, layout) =
            (self.origin.cast::<T::Real>().wrapping_add(index), Layout { row_stride, col_stride, ..self.layout });
        // SAFETY: an entry is its parts, one after the other.
        unsafe { MatRef::from_parts(origin, layout, self.location) }
    }

    /// Whether a row's parts all follow each other in memory.
    pub(crate) fn has_adjacent_cols(self) -> bool {
        self.layout.col_stride == 1 || self.cols() <= 1
    }

    /// A column for each part of each column, which must be [adjacent](Self::has_adjacent_cols).
    pub(crate) fn interleaved(self) -> MatRef<'a, T::Real, P> {
        assert!(self.has_adjacent_cols());
        let real = self.part(0);
        MatRef { layout: Layout { cols: self.cols() * T::PARTS, col_stride: 1, ..real.layout }, ..real }
    }
}

impl<'a, T: Scalar, P: Place> MatMut<'a, T, P> {
    /// As [`MatRef::part`].
    pub(crate) fn part(self, index: usize) -> MatMut<'a, T::Real, P> {
        // SAFETY: the parts of distinct entries are distinct, and this borrow is given up.
        unsafe { MatMut::from_view(self.into_view().part(index)) }
    }

    /// As [`MatRef::interleaved`].
    pub(crate) fn interleaved(self) -> MatMut<'a, T::Real, P> {
        // SAFETY: as in `part`.
        unsafe { MatMut::from_view(self.into_view().interleaved()) }
    }
}
