//! Where a matrix lives, in its type and at run time.

use std::fmt;

use crate::core::sealed::Sealed;

/// Where a matrix lives: [`Host`] or [`Resident`].
pub trait Place: Sealed + Copy + Send + Sync + 'static {
    #[doc(hidden)]
    const IS_HOST: bool;
}

/// Marks a matrix in ordinary memory, which the program can read.
#[derive(Clone, Copy, Debug)]
pub enum Host {}

/// Marks a matrix in the memory of a [`Device`](crate::Device).
#[derive(Clone, Copy, Debug)]
pub enum Resident {}

impl Sealed for Host {}
impl Place for Host {
    const IS_HOST: bool = true;
}
impl Sealed for Resident {}
impl Place for Resident {
    const IS_HOST: bool = false;
}

/// The address space behind a view. A matrix that is resident on the CPU device is in host memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Location {
    Host,
    Cuda(usize),
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host => f.write_str("cpu"),
            Self::Cuda(ordinal) => write!(f, "cuda:{ordinal}"),
        }
    }
}
