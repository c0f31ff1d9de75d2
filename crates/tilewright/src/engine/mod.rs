//! The engines, and the one trait of primitives through which algorithms use them.

mod complex_product;
pub(crate) mod cpu;
pub(crate) mod cuda;
pub(crate) mod out_of_core;
pub(crate) mod primitives;
pub(crate) mod transfer;
