//! Products, solves and factorisations. Each checks its arguments, asks `exec` for an engine, and runs one algorithm
//! over that engine's primitives.

mod blocked;
pub(crate) mod cholesky;
mod condition;
pub(crate) mod exact;
mod gemm;
pub(crate) mod in_place;
pub(crate) mod kept;
pub(crate) mod lu;
pub(crate) mod mixed;
pub(crate) mod qr;
mod refine;
mod symmetric;
pub(crate) mod triangular;
pub(crate) mod verdict;
