//! Finds the NVIDIA driver, and turns its status codes into errors.

use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::sys::{self, CUresult};
use crate::core::fork;
use crate::{Error, Result};

/// CUDA 12.0, whose driver (525) has every entry point that we call.
const OLDEST_VERSION: i32 = 12000;

/// Proof that the driver is loaded and new enough.
pub(crate) struct Driver {
    /// The newest CUDA version that it supports, as `(major, minor)`.
    pub version: (u32, u32),
    pub gpu_count: usize,
}

static DRIVER: OnceLock<Result<Driver>> = OnceLock::new();
/// The [generation](fork::generation) of the process that began to load the driver.
static LOADED_IN: AtomicUsize = AtomicUsize::new(usize::MAX);

impl Driver {
    pub fn get() -> Result<&'static Self> {
        if !matches!(DRIVER.get(), Some(Err(_))) {
            Self::check_not_forked()?;
        }
        let load = || {
            LOADED_IN.store(fork::generation(), Ordering::SeqCst);
            Self::load()
        };
        DRIVER.get_or_init(load).as_ref().map_err(Error::clone)
    }

    pub fn if_loaded() -> Option<&'static Self> {
        DRIVER.get().and_then(|_| Self::get().ok())
    }

    /// The GPU that a count reaches if it starts over after the last.
    pub fn ordinal_of(&self, index: usize) -> usize {
        index % self.gpu_count.max(1)
    }

    /// A forked child must touch neither the driver nor any lock that its parent's threads may have held.
    #[inline]
    pub fn check_not_forked() -> Result<()> {
        if LOADED_IN.load(Ordering::Relaxed) < fork::generation() {
            return Err(Error::CudaUnavailable(
                "this process was forked after CUDA had started; start it anew, as multiprocessing's `spawn` does"
                    .into(),
            ));
        }
        Ok(())
    }

    fn load() -> Result<Self> {
        let unavailable = |cause: String| Err(Error::CudaUnavailable(cause));
        let mut number = 0;
        // SAFETY: the call writes one integer.
        let status = unsafe { sys::cuDriverGetVersion(&mut number) };
        if let sys::CUDA_ERROR_NOT_FOUND | sys::CUDA_ERROR_STUB_LIBRARY = status {
            return unavailable("no NVIDIA driver was found; install version 525 or later".into());
        }
        let version = (number as u32 / 1000, number as u32 % 1000 / 10);
        if number < OLDEST_VERSION {
            let (major, minor) = version;
            return unavailable(format!(
                "the NVIDIA driver supports only CUDA {major}.{minor}; install version 525 or later, for CUDA 12"
            ));
        }
        // SAFETY: the driver is new enough, and the call takes no pointer.
        match unsafe { sys::cuInit(0) } {
            sys::CUDA_SUCCESS => {}
            sys::CUDA_ERROR_NO_DEVICE => return Ok(Self { version, gpu_count: 0 }),
            status => {
                let cause = describe(status);
                return unavailable(format!("the NVIDIA driver did not start ({cause}); check it with nvidia-smi"));
            }
        }
        // SAFETY: the call writes one integer.
        let count = unsafe { query("cuDeviceGetCount", |out| sys::cuDeviceGetCount(out)) }?;
        Ok(Self { version, gpu_count: count as usize })
    }
}

/// Whether the machine seems to have an NVIDIA GPU, usable or not. If it has none, its absence needs no explaining.
pub(crate) fn hardware_is_present() -> bool {
    match Driver::get() {
        Ok(driver) => driver.gpu_count > 0,
        Err(_) if Driver::check_not_forked().is_err() => true,
        // SAFETY: the call writes one integer. The toolkit's stub fails it.
        Err(_) => (unsafe { sys::cuDriverGetVersion(&mut 0) } == 0) || std::path::Path::new("/dev/nvidiactl").exists(),
    }
}

/// Turns the status of the driver call named `call` into a result.
pub fn check(call: &str, status: CUresult) -> Result<()> {
    match status {
        sys::CUDA_SUCCESS => Ok(()),
        _ => Err(Error::Cuda(format!("{call}: {}", describe(status)))),
    }
}

/// Makes a driver call that returns its result through a pointer.
///
/// # Safety
/// `call` must write the value whenever it reports success.
pub unsafe fn query<T>(name: &str, call: impl FnOnce(*mut T) -> CUresult) -> Result<T> {
    let mut value = MaybeUninit::uninit();
    check(name, call(value.as_mut_ptr()))?;
    // SAFETY: the caller's contract.
    Ok(unsafe { value.assume_init() })
}

fn describe(status: CUresult) -> String {
    let mut text = std::ptr::null();
    // SAFETY: the call stores a pointer to a static string, or null.
    unsafe {
        let _ = sys::cuGetErrorString(status, &mut text);
        if text.is_null() { format!("error {status}") } else { CStr::from_ptr(text).to_string_lossy().into() }
    }
}
