//! Tells a forked child from its parent, whose threads, locks and CUDA context it cannot use.

use std::marker::PhantomData;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};

static FORKS: AtomicUsize = AtomicUsize::new(0);

/// The handler is registered when the library is loaded, since a later registration could race with a fork.
#[cfg(unix)]
#[used]
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
#[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func"))]
static COUNT_FORKS: extern "C" fn() = {
    extern "C" fn count() {
        FORKS.fetch_add(1, Ordering::Relaxed);
    }
    extern "C" fn register() {
        // SAFETY: the handler only touches an atomic, which is allowed after a fork.
        unsafe { libc::pthread_atfork(None, None, Some(count)) };
    }
    register
};

/// The number of forks between the process that loaded the library and this one.
#[inline]
pub(crate) fn generation() -> usize {
    FORKS.load(Ordering::Relaxed)
}

/// A `OnceLock` that a forked child finds empty. A plain one hangs the child if another thread was filling it.
#[derive(Default)]
pub struct PerProcess<T>(AtomicPtr<(usize, OnceLock<T>)>, PhantomData<OnceLock<T>>);

impl<T> PerProcess<T> {
    /// An empty cell.
    pub const fn new() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()), PhantomData)
    }

    /// The value, made by `make` if this process has none yet.
    #[inline]
    pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        loop {
            let seen = self.0.load(Ordering::Acquire);
            // SAFETY: a published cell is freed only with `self`. A parent's cell is leaked, as it may be half made.
            if let Some((_, cell)) = unsafe { seen.as_ref() }.filter(|(made_in, _)| *made_in == generation()) {
                return cell.get_or_init(make);
            }
            let new = Box::into_raw(Box::new((generation(), OnceLock::new())));
            if self.0.compare_exchange(seen, new, Ordering::AcqRel, Ordering::Relaxed).is_err() {
                // SAFETY: this cell was never published.
                drop(unsafe { Box::from_raw(new) });
            }
        }
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        let cell = *self.0.get_mut();
        // SAFETY: the cell came from a box, and nothing borrows it any more.
        unsafe { cell.as_ref().is_some_and(|(made_in, _)| *made_in == generation()).then(|| Box::from_raw(cell)) };
    }
}
