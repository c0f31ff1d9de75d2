//! Where kernels report an integer sum that does not fit.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, PoisonError};

use crate::engine::cuda::runtime::{DeviceBuffer, Gpu, check_not_capturing};
use crate::{MatMut, Order, Result};

/// `Overflow` of `reduction.cuh`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Overflow {
    first: *mut i64,
    has_happened: *mut u32,
}

impl Overflow {
    pub const UNWATCHED: Self = Self { first: std::ptr::null_mut(), has_happened: std::ptr::null_mut() };
}

/// Watches are kept ready between calls, so that the usual call clears and copies nothing.
static IDLE: Mutex<Vec<Watch>> = Mutex::new(Vec::new());

struct Watch {
    ordinal: usize,
    /// In host memory.
    has_happened: &'static AtomicU32,
    /// The lowest index so far, which starts as all ones. It is kept only after a call that left it so.
    first: Option<DeviceBuffer<i64>>,
}

impl Gpu {
    /// Calls `launch`, waits, and returns the first index that a kernel reported.
    pub(super) fn watch_for_overflow(
        &'static self,
        launch: impl FnOnce(Overflow) -> Result<()>,
    ) -> Result<Option<usize>> {
        check_not_capturing()?;
        let (idle, ordinal) = (|| IDLE.lock().unwrap_or_else(PoisonError::into_inner), self.ordinal());
        let found = idle().extract_if(.., |watch| watch.ordinal == ordinal).next();
        let mut watch = found.map_or_else(
            || self.new_host_flag().map(|has_happened| Watch { ordinal, has_happened, first: None }),
            Ok,
        )?;
        let outcome = self.watch(&mut watch, launch);
        idle().push(watch);
        outcome
    }

    fn watch(&'static self, watch: &mut Watch, launch: impl FnOnce(Overflow) -> Result<()>) -> Result<Option<usize>> {
        let new =
            || self.allocate_to_keep(1).and_then(|mut first| self.fill(first.matrix(1, 1, 1), -1).map(|()| first));
        let mut first = watch.first.take().map_or_else(new, Ok)?;
        watch.has_happened.store(0, Ordering::Relaxed);
        launch(Overflow { first: first.as_ptr(), has_happened: watch.has_happened.as_ptr() })
            .and(self.synchronize())?;
        if watch.has_happened.load(Ordering::Relaxed) == 0 {
            watch.first = Some(first);
            return Ok(None);
        }
        let mut index = [0];
        self.download(first.matrix(1, 1, 1).view(), MatMut::column(&mut index), Order::RowMajor)?;
        Ok(Some(index[0] as usize))
    }
}
