//! Cholesky factors of symmetric positive definite matrices, and what follows from them.

pub(super) mod factors;
pub(crate) mod posv;
mod potrf;
pub(crate) mod public;

pub(super) use potrf::potrf;
