//! What the diagonal of U says about a matrix.

use crate::{Error, Float, Result};

/// Whether a factored matrix can be solved with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LuStatus {
    /// Every pivot is finite and not zero. The matrix may still be singular but for rounding.
    Regular,
    /// A pivot is exactly zero.
    #[non_exhaustive]
    Singular {
        /// The first zero on the diagonal of U, counted from 0.
        pivot: usize,
    },
    /// The matrix holds an Inf or a NaN, or its elimination overflowed.
    NotFinite,
}

impl LuStatus {
    /// In a square matrix, elimination carries any Inf or NaN to the diagonal.
    pub(super) fn of<T: Float>(diagonal: &[T]) -> Self {
        match diagonal.iter().position(T::is_zero) {
            _ if !diagonal.iter().all(|pivot| pivot.is_finite()) => Self::NotFinite,
            Some(pivot) => Self::Singular { pivot },
            None => Self::Regular,
        }
    }

    /// The error that solving with this one matrix would give.
    pub fn into_result(self) -> Result<()> {
        match self {
            Self::Regular => Ok(()),
            Self::Singular { pivot } => Err(Error::Singular { pivot }),
            Self::NotFinite => Err(Error::NotFinite),
        }
    }
}
