//! The CUDA engine: a runtime that knows no kernel, and the kernels with their launchers.

mod engine;
pub(crate) mod kernels;
pub(crate) mod runtime;
