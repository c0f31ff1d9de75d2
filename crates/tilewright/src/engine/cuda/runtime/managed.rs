//! Managed memory, whose pages the driver moves between the host and the card as either touches them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::Gpu;
use super::driver::check;
use super::properties::attribute;
use super::stream::Stream;
use super::sys;
use crate::core::trace::{Label, SpanKind, memory_span};
use crate::core::view::Location;
use crate::core::{View, ViewMut};
use crate::{Element, Error, MatMut, MatRef, Result};

/// `CU_DEVICE_CPU` of cuda.h.
const HOST: sys::CUdevice = -1;

/// One card's managed allocations.
pub(super) struct Managed {
    is_supported: bool,
    /// Without this, the host must not touch memory that is open to the card while any kernel runs, and nothing can be
    /// prefetched. Windows and some embedded cards lack it.
    has_concurrent_access: bool,
    /// Changed only under the lock.
    held_bytes: AtomicUsize,
    blocks: Mutex<BTreeMap<usize, Block>>,
}

struct Block {
    bytes: usize,
    prefetcher: Option<Arc<Stream>>,
}

impl Managed {
    pub fn new(device: sys::CUdevice) -> Result<Self> {
        Ok(Self {
            is_supported: attribute(device, sys::CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY)? != 0,
            has_concurrent_access: attribute(device, sys::CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS)? != 0,
            held_bytes: AtomicUsize::new(0),
            blocks: Mutex::default(),
        })
    }

    pub fn held_bytes(&self) -> usize {
        self.held_bytes.load(Ordering::Relaxed)
    }

    fn blocks(&self) -> MutexGuard<'_, BTreeMap<usize, Block>> {
        self.blocks.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The start of the allocation that holds `address`.
    fn start_of(&self, address: usize) -> Option<usize> {
        let blocks = (self.held_bytes() > 0).then(|| self.blocks())?;
        blocks
            .range(..=address)
            .next_back()
            .filter(|&(start, block)| address - start < block.bytes)
            .map(|(&start, _)| start)
    }
}

impl Gpu {
    /// Refuses `bytes` more of any kind unless all managed memory could then still move to the card: a card that
    /// cannot hold it may hang. The driver does not say which pages are there already, so none are taken to be.
    pub(super) fn check_room_for_managed(&self, bytes: u128) -> Result<()> {
        let held = self.context.managed.held_bytes();
        let fits = |free: usize| bytes + held as u128 <= free as u128;
        if fits(self.context.free_bytes()?) {
            return Ok(());
        }
        self.release_unused_memory()?;
        match self.context.free_bytes()? {
            free if fits(free) => Ok(()),
            free => {
                let device = format!("{}, which has {free} free for {held} bytes of managed memory", self.location());
                Err(Error::OutOfMemory { bytes, device })
            }
        }
    }

    /// The address of `bytes`, which are more than none.
    pub(super) fn allocate_managed_bytes(&self, bytes: usize) -> Result<sys::CUdeviceptr> {
        let managed = &self.context.managed;
        if !managed.is_supported {
            let name = &self.properties().name;
            return Err(Error::InvalidArgument(format!("{name} has no managed memory; use another memory mode")));
        }
        let mut blocks = managed.blocks();
        self.check_room_for_managed(bytes as u128)?;
        let (_current, _span, mut address) =
            (self.enter()?, memory_span("allocate managed", SpanKind::Allocation, bytes), 0);
        // SAFETY: the call writes one address.
        match unsafe { sys::cuMemAllocManaged(&mut address, bytes, sys::CU_MEM_ATTACH_GLOBAL) } {
            sys::CUDA_ERROR_OUT_OF_MEMORY => return Err(self.out_of_memory(bytes as u128)),
            status => check("cuMemAllocManaged", status)?,
        }
        blocks.insert(address as usize, Block { bytes, prefetcher: None });
        managed.held_bytes.fetch_add(bytes, Ordering::Relaxed);
        Ok(address)
    }

    /// Waits for the work that may use the allocation, and frees it.
    ///
    /// # Safety
    /// `address` must come from [`Self::allocate_managed_bytes`], and not be used again.
    pub(super) unsafe fn free_managed(&self, address: sys::CUdeviceptr) {
        let (managed, _) = (&self.context.managed, self.stream.synchronize());
        let mut blocks = managed.blocks();
        let Some(Block { bytes, prefetcher }) = blocks.remove(&(address as usize)) else { return };
        let _span = memory_span("release managed", SpanKind::Release, bytes);
        let _ = prefetcher.map(|stream| stream.synchronize());
        // SAFETY: the caller's contract. A failure means that the context is lost, and the memory with it.
        let _ = self.context.call("cuMemFree", || unsafe { sys::cuMemFree_v2(address) });
        managed.held_bytes.fetch_sub(bytes, Ordering::Relaxed);
    }

    pub(crate) fn is_managed<T: Element>(&self, view: View<T>) -> bool {
        !view.is_empty() && self.context.managed.start_of(view.as_ptr().addr()).is_some()
    }

    /// Starts moving a managed matrix to the card, on its allocation's own stream. Later kernels wait for it.
    pub(crate) fn prefetch<T: Element>(&self, view: View<T>) -> Result<()> {
        self.migrate(view.addresses(), self.context.device)?.map_or(Ok(()), |stream| self.stream.follow(&stream))
    }

    /// Returns the stream that moves the pages, or `None` if they will move on demand.
    fn migrate(&self, addresses: Range<usize>, to: sys::CUdevice) -> Result<Option<Arc<Stream>>> {
        let managed = &self.context.managed;
        let can_move = managed.has_concurrent_access && !addresses.is_empty();
        let Some(start) = managed.start_of(addresses.start).filter(|_| can_move) else { return Ok(None) };
        let stream = {
            let mut blocks = managed.blocks();
            let Some(Block { prefetcher, .. }) = blocks.get_mut(&start) else { return Ok(None) };
            let new = || Stream::new(self.context, &format!("prefetch {start:#x}"), false).map(Arc::new);
            let stream = prefetcher.clone().map_or_else(new, Ok)?;
            prefetcher.insert(stream).clone()
        };
        let name = if to == HOST { "prefetch to host" } else { "prefetch to device" };
        // SAFETY: the range is managed. A prefetch changes no value.
        let status = unsafe {
            stream.enqueue(Label::of_bytes(name, SpanKind::Prefetch, addresses.len()), |stream| {
                sys::cuMemPrefetchAsync(addresses.start as u64, addresses.len(), to, stream)
            })?
        };
        check("cuMemPrefetchAsync", status).map(|()| Some(stream))
    }

    /// Waits for the work on a managed matrix and lets the host read it, with its pages fetched first if `prefetches`.
    /// Gives `None` on a card where that could fault, because another thread may start a kernel on it meanwhile.
    pub(crate) fn read_managed<'a, T: Element>(
        &self,
        view: View<'a, T>,
        prefetches: bool,
    ) -> Result<Option<MatRef<'a, T>>> {
        if !(self.is_managed(view) && self.context.managed.has_concurrent_access) {
            return Ok(None);
        }
        self.synchronize()?;
        if prefetches {
            self.migrate(view.addresses(), HOST)?.map_or(Ok(()), |stream| stream.synchronize())?;
        }
        // SAFETY: the host shares these addresses, no work that writes them is left, and none can start while they are
        // borrowed.
        Ok(Some(unsafe { MatRef::from_parts(view.as_ptr(), view.layout(), Location::Host) }))
    }

    /// Lets the host write a managed matrix. It first waits for queued work, unless the allocation `is_new`.
    pub(crate) fn write_managed<T: Element, R>(
        &self,
        mut view: ViewMut<T>,
        is_new: bool,
        work: impl FnOnce(MatMut<T>) -> R,
    ) -> Result<R> {
        let managed = &self.context.managed;
        let start = managed.start_of(view.as_mut_ptr().addr()).expect("the matrix is managed") as u64;
        let closed = (!managed.has_concurrent_access).then(|| ClosedToCard::new(self, start)).transpose()?;
        if !is_new || closed.is_some() {
            self.synchronize()?;
        }
        // SAFETY: the host shares these addresses and may touch them now, and the view is borrowed uniquely.
        let result = work(unsafe { MatMut::from_parts(view.as_mut_ptr(), view.layout(), Location::Host) });
        closed.map_or(Ok(()), ClosedToCard::open).map(|()| result)
    }
}

/// Keeps an allocation from the card, so that the host may touch it while other kernels run.
struct ClosedToCard<'a>(&'a Gpu, sys::CUdeviceptr);

impl<'a> ClosedToCard<'a> {
    fn new(gpu: &'a Gpu, start: sys::CUdeviceptr) -> Result<Self> {
        let closed = Self(gpu, start);
        closed.attach(sys::CU_MEM_ATTACH_HOST).map(|()| closed)
    }

    fn open(self) -> Result<()> {
        self.attach(sys::CU_MEM_ATTACH_GLOBAL).map(|()| std::mem::forget(self))
    }

    fn attach(&self, to: u32) -> Result<()> {
        // SAFETY: the address starts a managed allocation, and a length of zero means all of it.
        self.0
            .stream
            .call("cuStreamAttachMemAsync", |stream| unsafe { sys::cuStreamAttachMemAsync(stream, self.1, 0, to) })
    }
}

/// For a failure or a panic on the way.
impl Drop for ClosedToCard<'_> {
    fn drop(&mut self) {
        let _ = self.attach(sys::CU_MEM_ATTACH_GLOBAL);
    }
}
