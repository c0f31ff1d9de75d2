//! The one place that picks an engine for a call, keeps its memory budget, stages its operands and falls back.

mod budget;
pub(crate) mod buffers;
mod copies;
pub(crate) mod cost;
pub(crate) mod device;
pub(crate) mod info;
pub(crate) mod stage;
