//! Page-locked host memory, which a GPU copies to and from by itself.

use std::ffi::c_void;
use std::ops::Range;
use std::ptr::NonNull;

use super::Gpu;
use super::context::Context;
use super::driver::check;
use super::sys;
use crate::core::trace::{SpanKind, memory_span};
use crate::{Element, Error, Result};

/// No copy may be in flight on it when it is borrowed or dropped.
pub(crate) struct PinnedBuffer {
    context: &'static Context,
    start: NonNull<u8>,
    bytes: usize,
}

// SAFETY: it owns plain bytes, as a `Vec` does.
unsafe impl Send for PinnedBuffer {}
// SAFETY: as for `Send`.
unsafe impl Sync for PinnedBuffer {}

impl PinnedBuffer {
    pub(super) fn zeroed(context: &'static Context, bytes: u128) -> Result<Self> {
        let out_of_memory = || Error::OutOfMemory { bytes, device: "the host, page-locked".into() };
        let bytes = isize::try_from(bytes).map_err(|_| out_of_memory())?.cast_unsigned();
        let (_current, _span) = (context.enter()?, memory_span("allocate pinned", SpanKind::Allocation, bytes));
        let mut start = std::ptr::null_mut();
        // SAFETY: the call writes one pointer.
        match unsafe { sys::cuMemHostAlloc(&mut start, bytes.max(1), sys::CU_MEMHOSTALLOC_PORTABLE) } {
            sys::CUDA_ERROR_OUT_OF_MEMORY => return Err(out_of_memory()),
            status => check("cuMemHostAlloc", status)?,
        }
        let start = NonNull::new(start.cast::<u8>()).ok_or_else(out_of_memory)?;
        // SAFETY: the allocation has this many bytes.
        unsafe { start.write_bytes(0, bytes) };
        Ok(Self { context, start, bytes })
    }

    pub fn as_slice<T: Element>(&self) -> &[T] {
        // SAFETY: the bytes are initialised, and the driver aligns them for any type.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr().cast(), self.bytes / size_of::<T>()) }
    }

    pub fn as_mut_slice<T: Element>(&mut self) -> &mut [T] {
        // SAFETY: as in `as_slice`, and the buffer is borrowed uniquely.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr().cast(), self.bytes / size_of::<T>()) }
    }
}

impl Drop for PinnedBuffer {
    fn drop(&mut self) {
        let _span = memory_span("release pinned", SpanKind::Release, self.bytes);
        // SAFETY: the memory came from the matching allocator, and is not used again.
        let _ = self.context.call("cuMemFreeHost", || unsafe { sys::cuMemFreeHost(self.start.as_ptr().cast()) });
    }
}

impl Gpu {
    pub(crate) fn allocate_pinned(&self, bytes: u128) -> Result<PinnedBuffer> {
        PinnedBuffer::zeroed(self.context, bytes)
    }

    /// Whether these host addresses lie in one page-locked range, whoever locked it.
    pub(crate) fn is_pinned(&self, addresses: Range<usize>) -> bool {
        let (mut kind, mut is_managed, mut start, mut len) = (0u32, 0u32, 0usize, 0usize);
        let mut names = [
            sys::CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
            sys::CU_POINTER_ATTRIBUTE_IS_MANAGED,
            sys::CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
            sys::CU_POINTER_ATTRIBUTE_RANGE_SIZE,
        ];
        let mut values: [*mut c_void; 4] =
            [(&raw mut kind).cast(), (&raw mut is_managed).cast(), (&raw mut start).cast(), (&raw mut len).cast()];
        // SAFETY: each value has its attribute's size. Any address may be asked about.
        let asked = self.context.call("cuPointerGetAttributes", || unsafe {
            sys::cuPointerGetAttributes(4, names.as_mut_ptr(), values.as_mut_ptr(), addresses.start as u64)
        });
        asked.is_ok()
            && (kind, is_managed) == (sys::CU_MEMORYTYPE_HOST, 0)
            && (start <= addresses.start && addresses.end <= start + len)
    }
}
