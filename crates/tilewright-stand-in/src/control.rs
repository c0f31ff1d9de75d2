//! How a test puts the stand-in in the driver's place, and then steers it.

use std::ffi::{CString, c_char};
use std::path::{Path, PathBuf};

use libloading::Library;

use crate::card::card;

/// What the process holds on the card.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Holdings {
    /// Device memory.
    pub device_bytes: usize,
    /// Managed memory.
    pub managed_bytes: usize,
    /// Pinned memory.
    pub pinned_bytes: usize,
    /// Streams.
    pub streams: usize,
    /// Events.
    pub events: usize,
    /// Copies to or from the host that have not happened yet.
    pub copies_in_flight: usize,
}

/// Puts the stand-in in `folder`, and gives the variables with which a new process uses it. That process may also set
/// `STAND_IN_VERSION`, `STAND_IN_MEMORY` in bytes, `STAND_IN_COUNT` of cards, `STAND_IN_FAIL_AT` as in
/// [`Control::failing`], and `STAND_IN_CONCURRENT`, `STAND_IN_MANAGED` or `STAND_IN_POOLS` to 0.
pub fn install(folder: &Path) -> [(&'static str, PathBuf); 3] {
    let built = std::env::current_exe().unwrap().with_file_name("libtilewright_stand_in.so");
    assert!(built.exists(), "cargo builds {} beside the tests", built.display());
    let driver = folder.join("libcuda.so.1");
    std::os::unix::fs::symlink(built, &driver).unwrap();
    [("LD_LIBRARY_PATH", folder.into()), ("TILEWRIGHT_NVRTC", driver), ("TILEWRIGHT_CACHE", folder.join("cache"))]
}

/// The stand-in that this process has loaded.
pub struct Control(Library);

impl Control {
    /// Panics if the process would load a real driver, so that no test of managed memory ever reaches one.
    pub fn connect() -> Self {
        // SAFETY: loading either driver runs only its own initialisers.
        let control = Self(unsafe { Library::new("libcuda.so.1") }.unwrap());
        control.holdings();
        control
    }

    fn function<F: Copy>(&self, name: &str) -> F {
        // SAFETY: each caller names the type of a function below, and the library outlives the call.
        *unsafe { self.0.get(name.as_bytes()) }.expect("the driver is the stand-in")
    }

    /// What is held now.
    pub fn holdings(&self) -> Holdings {
        self.function::<extern "C" fn() -> Holdings>("stand_in_holdings")()
    }

    /// Destroys the context, as `cudaDeviceReset` does.
    pub fn reset(&self) {
        self.function::<extern "C" fn() -> i32>("cuDevicePrimaryCtxReset_v2")();
    }

    /// The pieces of work that are queued and not yet done.
    pub fn pending_work(&self) -> usize {
        self.function::<extern "C" fn() -> usize>("stand_in_pending_work")()
    }

    /// The most device and managed memory that was held at once since this was last asked.
    pub fn take_peak_bytes(&self) -> usize {
        self.function::<extern "C" fn() -> usize>("stand_in_take_peak")()
    }

    /// Runs `work` with the fallible call that has this number failing, and names that call if it got that far. If it is
    /// an allocation, later ones fail too.
    pub fn failing<R>(&self, number: usize, work: impl FnOnce() -> R) -> (R, Option<String>) {
        let arm = self.function::<extern "C" fn(usize) -> *mut c_char>("stand_in_fail_at");
        take_text(arm(number));
        (work(), Some(take_text(arm(usize::MAX))).filter(|name| !name.is_empty()))
    }

    /// The calls that touched memory or launched a kernel since this was last asked, such as `launch fill on 0`.
    pub fn take_calls(&self) -> Vec<String> {
        take_text(self.function::<extern "C" fn() -> *mut c_char>("stand_in_take_calls")())
            .lines()
            .map(String::from)
            .collect()
    }
}

fn give_text(text: &str) -> *mut c_char {
    CString::new(text).unwrap_or_default().into_raw()
}

fn take_text(text: *mut c_char) -> String {
    // SAFETY: it comes from `give_text`, and both sides use the system's allocator.
    unsafe { CString::from_raw(text) }.to_string_lossy().into()
}

#[unsafe(no_mangle)]
extern "C" fn stand_in_holdings() -> Holdings {
    card().holdings()
}

#[unsafe(no_mangle)]
extern "C" fn stand_in_pending_work() -> usize {
    card().streams.iter().map(|stream| stream.queue.len()).sum()
}

#[unsafe(no_mangle)]
extern "C" fn stand_in_take_peak() -> usize {
    std::mem::take(&mut card().memory.peak_bytes)
}

#[unsafe(no_mangle)]
extern "C" fn stand_in_fail_at(number: usize) -> *mut c_char {
    let mut card = card();
    card.calls_until_fault = number;
    give_text(card.failed.take().unwrap_or_default())
}

#[unsafe(no_mangle)]
extern "C" fn stand_in_take_calls() -> *mut c_char {
    give_text(&std::mem::take(&mut card().calls).join("\n"))
}
