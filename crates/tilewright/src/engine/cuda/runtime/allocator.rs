//! A caller's allocator, lent to one thread for the workspace of a call.

use std::cell::RefCell;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::rc::Rc;

use super::queue::Finally;

/// Device memory that goes back to its allocator when this is dropped.
pub struct Allocation {
    /// Aligned to 256 bytes.
    pub address: usize,
    /// Frees the memory in the order of the stream that it was allocated for.
    pub owner: Box<dyn Send + Sync + UnwindSafe + RefUnwindSafe>,
}

/// Gives so many bytes for work in the stream with this handle, or `None` if there is no room.
pub type Allocator = dyn Fn(usize, usize) -> Option<Allocation>;

thread_local!(static LENT: RefCell<Option<Rc<Allocator>>> = const { RefCell::new(None) });

/// Has this thread's large allocations come from `allocator` during `work`, and all of them while a graph is captured.
///
/// # Safety
/// `work` must use only the GPU that the allocator serves, from inside a lent stream. No matrix that it allocates may
/// outlive it.
pub unsafe fn with_allocator<R>(allocator: Rc<Allocator>, work: impl FnOnce() -> R) -> R {
    let mut outer = LENT.replace(Some(allocator));
    let _restore = Finally(|| LENT.set(outer.take()));
    work()
}

pub(super) fn lent() -> Option<Rc<Allocator>> {
    LENT.with_borrow(Clone::clone)
}
