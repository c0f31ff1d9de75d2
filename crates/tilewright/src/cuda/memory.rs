//! Device memory, allocated and freed in stream order, and copies to and from the host.

use std::marker::PhantomData;
use std::sync::{Mutex, PoisonError};

use cudarc::driver::sys::{self, CUresult};

use super::Gpu;
use super::driver::{check, query};
use super::gpu::attribute;
use crate::layout::{Layout, Order};
use crate::{Element, Error, MatMut, MatRef, Resident, Result};

/// Free memory that the pool keeps for the next call, unless that is over a quarter of the card. The rest goes back
/// when the stream is next waited for.
const MOST_SPARE_BYTES: usize = 4608 << 20;
/// The pool is told of changes in use this large.
const THRESHOLD_STEP: usize = 64 << 20;

pub(super) struct Pool {
    /// `None` on the few systems that have no stream-ordered allocator.
    handle: Option<sys::CUmemoryPool>,
    spare_bytes: usize,
    used_bytes: Mutex<usize>,
}

impl Pool {
    pub fn new(device: sys::CUdevice, ordinal: usize, memory_bytes: usize) -> Result<Self> {
        let is_supported = attribute(device, sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? != 0;
        let handle = is_supported.then(|| create_pool(ordinal)).transpose()?;
        Ok(Self { handle, spare_bytes: MOST_SPARE_BYTES.min(memory_bytes / 4), used_bytes: Mutex::new(0) })
    }

    /// The driver's release threshold counts memory in use too, so it has to follow the use.
    fn account(&self, change: isize) {
        let mut used = self.used_bytes.lock().unwrap_or_else(PoisonError::into_inner);
        let before = used.next_multiple_of(THRESHOLD_STEP);
        *used = used.saturating_add_signed(change);
        let after = used.next_multiple_of(THRESHOLD_STEP);
        if let Some(pool) = self.handle.filter(|_| after != before) {
            let name = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
            let mut threshold = (after + self.spare_bytes) as u64;
            // SAFETY: this attribute is a 64-bit integer. Failing to set it only costs time.
            let _ = unsafe { sys::cuMemPoolSetAttribute(pool, name, (&raw mut threshold).cast()) };
        }
    }
}

fn create_pool(ordinal: usize) -> Result<sys::CUmemoryPool> {
    /// `CUmemPoolProps`, whose Rust fields differ from one of cudarc's CUDA versions to the next.
    #[repr(C, align(8))]
    struct PoolProperties {
        allocation: sys::CUmemAllocationType,
        handle_types: u32,
        location: sys::CUmemLocationType,
        ordinal: i32,
        reserved: [u8; 72],
    }
    const { assert!(size_of::<PoolProperties>() == size_of::<sys::CUmemPoolProps>()) };
    let properties = PoolProperties {
        allocation: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
        handle_types: 0,
        location: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE,
        ordinal: ordinal as i32,
        reserved: [0; 72],
    };
    // SAFETY: the properties have the driver's layout, and the call writes one handle.
    unsafe { query("cuMemPoolCreate", |out| sys::cuMemPoolCreate(out, (&raw const properties).cast())) }
}

/// Device memory with arbitrary contents. Dropping it frees it after the work that is already queued.
pub(crate) struct DeviceBuffer<T> {
    gpu: &'static Gpu,
    address: sys::CUdeviceptr,
    len: usize,
    element: PhantomData<T>,
}

impl<T> DeviceBuffer<T> {
    pub fn gpu(&self) -> &'static Gpu {
        self.gpu
    }

    pub fn as_ptr(&self) -> *mut T {
        self.address as *mut T
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Sets the bytes of the first `len` elements to zero.
    pub fn clear(&mut self, len: usize) -> Result<()> {
        assert!(len <= self.len);
        let _current = self.gpu.enter()?;
        // SAFETY: the range is inside the buffer.
        check("cuMemsetD8Async", unsafe {
            sys::cuMemsetD8Async(self.address, 0, len * size_of::<T>(), self.gpu.stream())
        })
    }
}

impl<T: Element> DeviceBuffer<T> {
    /// The buffer as a row-major matrix whose rows start `pitch` elements apart.
    pub fn matrix(&mut self, rows: usize, cols: usize, pitch: usize) -> MatMut<'_, T, Resident> {
        assert!(cols <= pitch && rows * pitch <= self.len, "the matrix fits the buffer");
        let layout = Layout { rows, cols, row_stride: pitch as isize, col_stride: 1 };
        // SAFETY: the assertion keeps the rows apart and inside the uniquely borrowed buffer.
        unsafe { MatMut::from_parts(self.as_ptr(), layout, self.gpu.location()) }
    }
}

impl<T> Drop for DeviceBuffer<T> {
    fn drop(&mut self) {
        let Some(_current) = (self.address != 0).then(|| self.gpu.enter()) else { return };
        self.gpu.pool.account(-((self.len * size_of::<T>()) as isize));
        // SAFETY: the address came from the matching allocator, and all work on it is in this stream. A failure means
        // that the context is lost, and the memory with it.
        let _ = unsafe {
            match self.gpu.pool.handle {
                Some(_) => sys::cuMemFreeAsync(self.address, self.gpu.stream()),
                None => {
                    let _ = sys::cuStreamSynchronize(self.gpu.stream());
                    sys::cuMemFree_v2(self.address)
                }
            }
        };
    }
}

impl Gpu {
    pub(crate) fn allocate<T>(&'static self, rows: usize, cols: usize) -> Result<DeviceBuffer<T>> {
        let bytes = (rows as u128 * cols as u128).saturating_mul(size_of::<T>() as u128);
        let out_of_memory = || Error::OutOfMemory { bytes, device: self.location().to_string() };
        // A pool would take all that is free before it gave up.
        if bytes > self.properties().memory_bytes as u128 {
            return Err(out_of_memory());
        }
        let mut address = 0;
        if bytes > 0 {
            let _current = self.enter()?;
            let mut status = self.try_allocate(bytes as usize, &mut address);
            if status == CUresult::CUDA_ERROR_OUT_OF_MEMORY {
                self.release_unused_memory()?;
                status = self.try_allocate(bytes as usize, &mut address);
            }
            if status == CUresult::CUDA_ERROR_OUT_OF_MEMORY {
                return Err(out_of_memory());
            }
            check("allocating device memory", status)?;
            self.pool.account(bytes as isize);
        }
        Ok(DeviceBuffer { gpu: self, address, len: rows * cols, element: PhantomData })
    }

    fn try_allocate(&self, bytes: usize, address: &mut sys::CUdeviceptr) -> CUresult {
        // SAFETY: both calls write one address.
        unsafe {
            match self.pool.handle {
                Some(pool) => sys::cuMemAllocFromPoolAsync(address, bytes, pool, self.stream()),
                None => sys::cuMemAlloc_v2(address, bytes),
            }
        }
    }

    fn release_unused_memory(&self) -> Result<()> {
        self.side_if_started().map_or(Ok(()), Self::release_unused_memory)?;
        self.synchronize()?;
        // SAFETY: the pool lives as long as `self`.
        self.pool.handle.map_or(Ok(()), |pool| check("cuMemPoolTrimTo", unsafe { sys::cuMemPoolTrimTo(pool, 0) }))
    }

    /// Copies between two matrices of one shape that are both dense in `order`.
    pub(crate) fn upload<T: Element>(
        &self,
        source: MatRef<T>,
        mut target: MatMut<T, Resident>,
        order: Order,
    ) -> Result<()> {
        self.assert_dense_twins(source, target.view(), order);
        let bytes = source.rows() * source.cols() * size_of::<T>();
        // SAFETY: both ranges hold `bytes`, and the copy ends before the borrows do.
        self.finish_copy(|| unsafe {
            sys::cuMemcpyHtoDAsync_v2(target.as_mut_ptr() as u64, source.as_ptr().cast(), bytes, self.stream())
        })
    }

    /// The reverse of [`Self::upload`].
    pub(crate) fn download<T: Element>(
        &self,
        source: MatRef<T, Resident>,
        mut target: MatMut<T>,
        order: Order,
    ) -> Result<()> {
        self.assert_dense_twins(target.view(), source, order);
        let bytes = source.rows() * source.cols() * size_of::<T>();
        // SAFETY: as in `upload`.
        self.finish_copy(|| unsafe {
            sys::cuMemcpyDtoHAsync_v2(target.as_mut_ptr().cast(), source.as_ptr() as u64, bytes, self.stream())
        })
    }

    fn assert_dense_twins<T: Element>(&self, host: MatRef<T>, device: MatRef<T, Resident>, order: Order) {
        assert!(host.shape() == device.shape() && device.location() == self.location());
        assert!(host.layout().is_dense(order) && device.layout().is_dense(order));
    }

    /// Waits even if queueing failed, so that no copy is ever left in flight on the caller's memory.
    fn finish_copy(&self, queue: impl FnOnce() -> CUresult) -> Result<()> {
        let _current = self.enter()?;
        check("copying between host and device", queue()).and(self.synchronize())
    }
}
