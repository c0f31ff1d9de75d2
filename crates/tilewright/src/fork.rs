//! Tells a forked child from its parent, whose threads and CUDA context it does not inherit.

use std::sync::atomic::{AtomicUsize, Ordering};

static FORKS: AtomicUsize = AtomicUsize::new(0);

/// The number of forks between the first call of this function and this process.
#[inline]
pub(crate) fn generation() -> usize {
    #[cfg(unix)]
    {
        // A `Once` would hang a child that was forked while another thread was inside it.
        static IS_COUNTING: std::sync::atomic::AtomicBool = std::sync::atomic::AtomicBool::new(false);
        extern "C" fn count() {
            FORKS.fetch_add(1, Ordering::Relaxed);
        }
        if !IS_COUNTING.load(Ordering::Relaxed) && !IS_COUNTING.swap(true, Ordering::Relaxed) {
            // SAFETY: the handler only touches an atomic, which is allowed after a fork.
            unsafe { libc::pthread_atfork(None, None, Some(count)) };
        }
    }
    FORKS.load(Ordering::Relaxed)
}
