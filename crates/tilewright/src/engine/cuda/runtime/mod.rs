//! The driver, contexts, streams, memory, and the compiler with its cache. Nothing here knows a kernel.

mod allocator;
mod clock;
pub(crate) mod compile;
mod context;
mod driver;
mod gpu;
pub(crate) mod launch;
mod managed;
mod memcpy;
mod memory;
mod pinned;
mod properties;
mod queue;
mod rates;
pub(crate) mod staging;
mod stream;
pub mod sys;

pub use allocator::{Allocation, Allocator, with_allocator};
pub(crate) use driver::{Driver, hardware_is_present};
pub use driver::{check, query};
pub use gpu::Gpu;
pub use launch::{Argument, Kernel, Launch};
pub(crate) use memcpy::Memcpy;
pub(crate) use memory::DeviceBuffer;
pub(crate) use pinned::PinnedBuffer;
pub use properties::Properties;
pub(crate) use queue::check_not_capturing;
pub(crate) use rates::Rates;

pub(crate) const WARP: usize = 32;
/// The size of the widest load.
pub(crate) const PACK_BYTES: usize = 16;
