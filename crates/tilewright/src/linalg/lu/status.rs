//! What the diagonal of U says about a matrix.

use crate::core::summary::Summary;
use crate::{Error, Result};

/// Whether a factored matrix can be solved with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LuStatus {
    /// Every pivot is finite and not zero, or only element growth has spoiled one and QR solves instead. The matrix
    /// may still be singular but for rounding.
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
    pub(in crate::linalg) fn of(summary: &Summary) -> Self {
        match summary.is_regular() {
            true => Self::Regular,
            false if summary.has(Summary::NOT_FINITE) => Self::NotFinite,
            false => Self::Singular { pivot: summary.first_zero as usize },
        }
    }

    /// The error that solving with this one matrix would give.
    pub fn into_result(self) -> Result<()> {
        match self {
            Self::Regular => Ok(()),
            Self::Singular { pivot } => Err(Error::Singular { pivot, member: None }),
            Self::NotFinite => Err(Error::NotFinite),
        }
    }
}
