//! Cholesky factors of symmetric or Hermitian positive definite matrices, and what follows from them.

pub(super) mod factors;
pub(crate) mod posv;
pub(super) mod potrf;
pub(crate) mod public;

pub(super) use potrf::potrf;
