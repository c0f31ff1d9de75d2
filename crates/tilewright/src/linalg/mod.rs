//! Products, solves and factorisations. Each checks its arguments, asks `exec` for an engine, and runs one algorithm
//! over that engine's primitives.

mod blocked;
mod condition;
pub(crate) mod exact;
mod gemm;
pub(crate) mod lu;
mod refine;
pub(crate) mod triangular;
