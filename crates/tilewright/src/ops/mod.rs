//! The public operations. Each checks its arguments once, then hands over to a back end.

mod gemm;
mod gemm_batched;
pub(crate) mod lu;
mod transfer;
pub(crate) mod triangular;
pub(crate) mod window;
