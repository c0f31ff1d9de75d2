//! Householder QR, and least squares.

mod geqrf;
pub(crate) mod lstsq;
pub(crate) mod packed;
pub(crate) mod public;
pub(crate) mod range;
pub(super) mod reflectors;
mod seminormal;
mod svd;
mod tall;
