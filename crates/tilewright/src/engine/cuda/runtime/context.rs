//! A card's primary context, which PyTorch and other users of the CUDA runtime share, and what all streams on it share.

use std::marker::PhantomData;

use super::clock::Clock;
use super::driver::{Driver, check, query};
use super::managed::Managed;
use super::staging::StagingPool;
use super::stream::Event;
use super::sys;
use crate::core::view::Location;
use crate::{Error, Result};

/// It lasts as long as the process.
pub(super) struct Context {
    handle: sys::CUcontext,
    /// It changes if the host program resets the card, which destroys our streams, modules and memory.
    id: u64,
    pub device: sys::CUdevice,
    pub ordinal: usize,
    pub clock: Clock,
    pub staging_pool: StagingPool,
    pub managed: Managed,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Context {}
// SAFETY: the driver's calls are thread-safe.
unsafe impl Sync for Context {}

impl Context {
    pub fn retain(device: sys::CUdevice, ordinal: usize) -> Result<&'static Self> {
        let managed = Managed::new(device)?;
        // SAFETY: the call writes one handle.
        let handle = unsafe { query("cuDevicePrimaryCtxRetain", |out| sys::cuDevicePrimaryCtxRetain(out, device)) }?;
        // SAFETY: the context is live, and the call writes one integer.
        let id = unsafe { query("cuCtxGetId", |out| sys::cuCtxGetId(handle, out)) }?;
        let (clock, staging_pool) = Default::default();
        Ok(Box::leak(Box::new(Self { handle, id, device, ordinal, clock, staging_pool, managed })))
    }

    pub fn location(&self) -> Location {
        Location::Cuda(self.ordinal)
    }

    pub fn enter(&self) -> Result<Current> {
        Driver::check_not_forked()?;
        let mut id = self.id;
        // SAFETY: the handle of a primary context stays valid, and the call writes one integer.
        if unsafe { sys::cuCtxGetId(self.handle, &mut id) } != sys::CUDA_SUCCESS || id != self.id {
            return Err(Error::Cuda(format!("{} was reset by other code; restart the program", self.location())));
        }
        // SAFETY: the context is never released.
        check("cuCtxPushCurrent", unsafe { sys::cuCtxPushCurrent_v2(self.handle) })?;
        Ok(Current(PhantomData))
    }

    /// Makes one driver call with the context current.
    pub fn call(&self, name: &str, call: impl FnOnce() -> sys::CUresult) -> Result<()> {
        let _current = self.enter()?;
        check(name, call())
    }

    /// Makes `event` stand for all work that is queued in the context. A driver before CUDA 12.5 cannot: then this
    /// waits for that work, and returns false.
    pub fn record_all(&self, event: &Event) -> Result<bool> {
        let _current = self.enter()?;
        // SAFETY: both handles are live.
        unsafe {
            match sys::cuCtxRecordEvent(self.handle, event.handle) {
                sys::CUDA_ERROR_NOT_FOUND => check("cuCtxSynchronize", sys::cuCtxSynchronize()).map(|()| false),
                status => check("cuCtxRecordEvent", status).map(|()| true),
            }
        }
    }

    /// Memory that no process holds.
    pub fn free_bytes(&self) -> Result<usize> {
        let (mut free, mut total) = (0, 0);
        // SAFETY: the call writes two integers.
        self.call("cuMemGetInfo", || unsafe { sys::cuMemGetInfo_v2(&mut free, &mut total) }).map(|()| free)
    }
}

/// Keeps a context current on this thread.
pub struct Current(PhantomData<*const ()>);

impl Drop for Current {
    fn drop(&mut self) {
        let mut popped = std::ptr::null_mut();
        // SAFETY: this undoes the push that made `self`, on the same thread.
        let _ = unsafe { sys::cuCtxPopCurrent_v2(&mut popped) };
    }
}
