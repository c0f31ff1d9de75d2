//! Where kernels report an integer sum that does not fit.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, PoisonError};

use crate::cuda::gpu::new_host_flag;
use crate::cuda::{DeviceBuffer, Gpu};
use crate::{MatMut, Order, Result};

/// One for each GPU. It is kept ready between calls, so that the usual call clears and copies nothing.
#[derive(Default)]
pub(in crate::cuda) struct OverflowWatch(Mutex<State>);

#[derive(Default)]
struct State {
    /// In host memory.
    has_overflowed: Option<&'static AtomicU32>,
    /// The lowest index so far, which starts as all ones. It is put back only after a call that left it so.
    first: Option<DeviceBuffer<i64>>,
}

impl Gpu {
    /// Calls `launch` with the addresses of the index and the flag, waits, and returns the index if the flag was set.
    pub(super) fn watch_for_overflow(
        &'static self,
        launch: impl FnOnce(*mut i64, *mut u32) -> Result<()>,
    ) -> Result<Option<usize>> {
        let mut state = self.overflow.0.lock().unwrap_or_else(PoisonError::into_inner);
        let flag = state.has_overflowed.map_or_else(|| self.enter().and_then(|_current| new_host_flag()), Ok)?;
        state.has_overflowed = Some(flag);
        let mut first = match state.first.take() {
            Some(first) => first,
            None => {
                let mut first = self.allocate(1, 1)?;
                self.fill(first.matrix(1, 1, 1), -1)?;
                first
            }
        };
        flag.store(0, Ordering::Relaxed);
        launch(first.as_ptr(), flag.as_ptr()).and(self.synchronize())?;
        if flag.load(Ordering::Relaxed) == 0 {
            state.first = Some(first);
            return Ok(None);
        }
        let mut index = [0];
        self.download(first.matrix(1, 1, 1).view(), MatMut::column(&mut index), Order::RowMajor)?;
        Ok(Some(index[0] as usize))
    }
}
