//! Device memory, allocated and freed in stream order.

use std::marker::PhantomData;
use std::sync::{Mutex, PoisonError};

use super::Gpu;
use super::allocator::{self, Allocation};
use super::context::Context;
use super::driver::{Driver, check, query};
use super::properties::attribute;
use super::queue::{beside_captures, is_capturing};
use super::sys;
use crate::core::layout::Layout;
use crate::core::matrix::DeviceMemory;
use crate::core::trace::{Label, SpanKind};
use crate::{DeviceMat, Element, Error, MatMut, Order, Resident, Result};

/// The part of the card that the pool keeps free for the next call, which is more than a product's workspace. The rest
/// goes back when the stream is next waited for.
const SPARE_PARTS: usize = 5;
/// The pool is told of changes in use this large.
const THRESHOLD_STEP: usize = 64 << 20;

/// Less than this stays in our pool, since the work on it is too short to hide the time that a caller's allocator takes.
const LEAST_BORROWED_BYTES: usize = 32 << 20;

pub(super) struct Pool {
    /// `None` on the few systems that have no stream-ordered allocator.
    handle: Option<sys::CUmemoryPool>,
    spare_bytes: usize,
    used_bytes: Mutex<usize>,
}

impl Pool {
    pub fn new(context: &Context, memory_bytes: usize) -> Result<Self> {
        let is_supported = attribute(context.device, sys::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? != 0;
        let handle = is_supported.then(|| create_pool(context.ordinal)).transpose()?;
        Ok(Self { handle, spare_bytes: memory_bytes / SPARE_PARTS, used_bytes: Mutex::new(0) })
    }

    /// One of the driver's counts of bytes, or 0 if it cannot be read.
    fn count(&self, name: u32) -> usize {
        let mut bytes = 0u64;
        // SAFETY: these attributes are 64-bit integers.
        let _ = self
            .handle
            .map(|pool| beside_captures(|| unsafe { sys::cuMemPoolGetAttribute(pool, name, (&raw mut bytes).cast()) }));
        bytes as usize
    }

    /// Memory that the pool holds and nothing uses.
    fn idle_bytes(&self) -> usize {
        let reserved = self.count(sys::CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT);
        reserved.saturating_sub(*self.used_bytes.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// The driver's release threshold counts memory in use too, so it has to follow the use.
    fn account(&self, change: isize) {
        let mut used = self.used_bytes.lock().unwrap_or_else(PoisonError::into_inner);
        let before = used.next_multiple_of(THRESHOLD_STEP);
        *used = used.saturating_add_signed(change);
        let after = used.next_multiple_of(THRESHOLD_STEP);
        if let Some(pool) = self.handle.filter(|_| after != before) {
            let name = sys::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
            let mut threshold = (after + self.spare_bytes) as u64;
            // SAFETY: this attribute is a 64-bit integer. Failing to set it only costs time.
            let _ = beside_captures(|| unsafe { sys::cuMemPoolSetAttribute(pool, name, (&raw mut threshold).cast()) });
        }
    }
}

fn create_pool(ordinal: usize) -> Result<sys::CUmemoryPool> {
    let properties = sys::CUmemPoolProps {
        allocation: sys::CU_MEM_ALLOCATION_TYPE_PINNED,
        handle_types: 0,
        location: sys::CU_MEM_LOCATION_TYPE_DEVICE,
        ordinal: ordinal as i32,
        reserved: [0; 72],
    };
    // SAFETY: the first call writes one handle, and the second reads one integer.
    unsafe {
        let pool = query("cuMemPoolCreate", |out| sys::cuMemPoolCreate(out, &properties))?;
        // The driver would otherwise make one caller's stream wait for another's, to reuse the memory that it frees.
        let (name, mut is_allowed) = (sys::CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES, 0i32);
        check("cuMemPoolSetAttribute", sys::cuMemPoolSetAttribute(pool, name, (&raw mut is_allowed).cast()))
            .map(|()| pool)
    }
}

/// Device memory with arbitrary contents. Dropping it frees it after the work that is already queued.
pub(crate) struct DeviceBuffer<T> {
    gpu: &'static Gpu,
    address: sys::CUdeviceptr,
    len: usize,
    origin: Origin,
    element: PhantomData<fn() -> T>,
}

enum Origin {
    /// With the scope of a lent stream that it was allocated in.
    Pool(u64),
    Managed,
    Borrowed {
        _allocation: Allocation,
    },
}

impl<T> DeviceBuffer<T> {
    pub fn as_ptr(&self) -> *mut T {
        self.address as *mut T
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Sets the bytes of the first `len` elements to zero.
    pub fn clear(&mut self, len: usize) -> Result<()> {
        assert!(len <= self.len);
        // SAFETY: the range is inside the buffer.
        let clear = |stream| unsafe { sys::cuMemsetD8Async(self.address, 0, len * size_of::<T>(), stream) };
        check("cuMemsetD8Async", self.gpu.stream.enqueue(Label::kernel("clear"), clear)?)
    }
}

impl<T: Element> DeviceBuffer<T> {
    pub fn into_matrix(self, shape: (usize, usize), order: Order) -> DeviceMat<T> {
        assert_eq!(shape.0.checked_mul(shape.1), Some(self.len));
        let start = (self.address as usize, self.gpu.location());
        // SAFETY: the buffer has as many values as the matrix.
        unsafe { DeviceMat::on_device(Box::new(self), start, shape, order) }
    }

    /// The buffer as a row-major matrix whose rows start `pitch` elements apart.
    pub fn matrix(&mut self, rows: usize, cols: usize, pitch: usize) -> MatMut<'_, T, Resident> {
        assert!(cols <= pitch && rows * pitch <= self.len, "the matrix fits the buffer");
        let layout = Layout { rows, cols, row_stride: pitch as isize, col_stride: 1 };
        // SAFETY: the assertion keeps the rows apart and inside the uniquely borrowed buffer.
        unsafe { MatMut::from_parts(self.as_ptr(), layout, self.gpu.location()) }
    }
}

impl<T: Element> DeviceMemory for DeviceBuffer<T> {
    fn stream(&self) -> sys::CUstream {
        self.gpu.stream()
    }
}

impl<T> Drop for DeviceBuffer<T> {
    fn drop(&mut self) {
        let (gpu, bytes) = (self.gpu, self.len * size_of::<T>());
        if bytes == 0 || Driver::check_not_forked().is_err() {
            return;
        }
        let scope_id = match self.origin {
            Origin::Pool(scope_id) => scope_id,
            // SAFETY: the address came from the matching allocator.
            Origin::Managed => return unsafe { gpu.free_managed(self.address) },
            Origin::Borrowed { .. } => return,
        };
        gpu.pool.account(-(bytes as isize));
        // SAFETY: the address came from the matching allocator, and all work on it is in this stream or is done. A
        // failure means that the context is lost, and the memory with it.
        let free = |stream| unsafe {
            match gpu.pool.handle {
                Some(_) => sys::cuMemFreeAsync(self.address, stream),
                None => {
                    let _ = sys::cuStreamSynchronize(stream);
                    sys::cuMemFree_v2(self.address)
                }
            }
        };
        let label = Label::of_bytes("release", SpanKind::Release, bytes);
        gpu.stream.queue.freeing(scope_id, || _ = gpu.stream.enqueue(label, free));
    }
}

impl Gpu {
    /// What is allocated from the pool, by the driver's own count.
    pub fn allocated_bytes(&self) -> usize {
        self.pool.count(sys::CU_MEMPOOL_ATTR_USED_MEM_CURRENT)
    }

    pub(crate) fn allocate<T>(&'static self, rows: usize, cols: usize) -> Result<DeviceBuffer<T>> {
        self.allocate_buffer(rows, cols, false)
    }

    /// Memory that outlives the call, and so never comes from the caller's allocator.
    pub(crate) fn allocate_to_keep<T>(&'static self, len: usize) -> Result<DeviceBuffer<T>> {
        let address = self.allocate_bytes(len * size_of::<T>())?;
        Ok(DeviceBuffer { gpu: self, address, len, origin: Origin::Pool(0), element: PhantomData })
    }

    pub(crate) fn allocate_buffer<T>(
        &'static self,
        rows: usize,
        cols: usize,
        is_managed: bool,
    ) -> Result<DeviceBuffer<T>> {
        let (address, origin) = match (rows as u128 * cols as u128).saturating_mul(size_of::<T>() as u128) {
            0 => (0, Origin::Pool(0)),
            // A pool would take all that is free before it gave up.
            bytes if bytes > self.properties().memory_bytes as u128 => return Err(self.out_of_memory(bytes)),
            bytes if is_managed => (self.allocate_managed_bytes(bytes as usize)?, Origin::Managed),
            bytes => self.borrow_or_allocate(bytes as usize)?,
        };
        Ok(DeviceBuffer { gpu: self, address, len: rows * cols, origin, element: PhantomData })
    }

    fn borrow_or_allocate(&self, bytes: usize) -> Result<(sys::CUdeviceptr, Origin)> {
        let own = || Ok((self.allocate_bytes(bytes)?, Origin::Pool(self.stream.queue.scope_id())));
        let Some(allocator) = allocator::lent() else { return own() };
        let borrow = || {
            let stream = self.stream.queue.with_stream(|stream| stream.addr())?;
            let allocation = allocator(bytes, stream).ok_or_else(|| self.out_of_memory(bytes as u128))?;
            Ok((allocation.address as sys::CUdeviceptr, Origin::Borrowed { _allocation: allocation }))
        };
        if bytes >= LEAST_BORROWED_BYTES || is_capturing() {
            return borrow();
        }
        // The caller's cache may hold all of the card.
        own().or_else(|error| if matches!(error, Error::OutOfMemory { .. }) { borrow() } else { Err(error) })
    }

    fn allocate_bytes(&self, bytes: usize) -> Result<sys::CUdeviceptr> {
        if self.context.managed.held_bytes() > 0 {
            self.check_room_for_managed(bytes as u128)?;
        }
        let mut address = 0;
        let mut try_allocate = || {
            // SAFETY: both calls write one address.
            self.stream.enqueue(Label::of_bytes("allocate", SpanKind::Allocation, bytes), |stream| unsafe {
                match self.pool.handle {
                    Some(pool) => sys::cuMemAllocFromPoolAsync(&mut address, bytes, pool, stream),
                    None => sys::cuMemAlloc_v2(&mut address, bytes),
                }
            })
        };
        let mut status = try_allocate()?;
        if status == sys::CUDA_ERROR_OUT_OF_MEMORY {
            self.release_unused_memory()?;
            status = try_allocate()?;
        }
        if status == sys::CUDA_ERROR_OUT_OF_MEMORY {
            return Err(self.out_of_memory(bytes as u128));
        }
        check("allocating device memory", status)?;
        self.pool.account(bytes as isize);
        Ok(address)
    }

    pub(super) fn out_of_memory(&self, bytes: u128) -> Error {
        Error::OutOfMemory { bytes, device: self.location().to_string() }
    }

    /// What could be allocated now.
    pub fn available_bytes(&self) -> Result<usize> {
        let idle = self.pool.idle_bytes() + self.side_if_started().map_or(0, |side| side.pool.idle_bytes());
        Ok((self.context.free_bytes()? + idle).saturating_sub(self.context.managed.held_bytes()))
    }

    pub(crate) fn release_unused_memory(&self) -> Result<()> {
        self.side_if_started().map_or(Ok(()), Self::release_unused_memory)?;
        self.synchronize()?;
        // SAFETY: the pool lives as long as `self`.
        self.pool
            .handle
            .map_or(Ok(()), |pool| self.context.call("cuMemPoolTrimTo", || unsafe { sys::cuMemPoolTrimTo(pool, 0) }))
    }
}
