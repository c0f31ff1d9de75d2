//! Host memory that the textbook methods work in directly.

use anyhow::{Result, ensure};
use tilewright::internal::{Gpu, driver, query};
use tilewright::{DeviceMat, Element};

/// The entries of a matrix on the CPU device.
pub(crate) fn values<T: Element>(matrix: &DeviceMat<T>) -> Result<&[T]> {
    ensure!(matrix.cuda_stream().is_none(), "the matrix is on a GPU");
    // SAFETY: an owned matrix is dense, and this one is in host memory.
    Ok(unsafe { std::slice::from_raw_parts(matrix.as_ptr(), matrix.rows() * matrix.cols()) })
}

/// As [`values`], for writing.
pub(crate) fn values_mut<T: Element>(matrix: &mut DeviceMat<T>) -> Result<&mut [T]> {
    let len = values(matrix)?.len();
    // SAFETY: as in `values`, and the matrix is borrowed uniquely.
    Ok(unsafe { std::slice::from_raw_parts_mut(matrix.as_mut_ptr(), len) })
}

/// Page-locked memory, which the GPU copies from without the driver staging it first.
pub(crate) struct Pinned<T> {
    gpu: &'static Gpu,
    start: *mut T,
    len: usize,
}

impl<T: Element> Pinned<T> {
    pub fn copy_of(gpu: &'static Gpu, values: &[T]) -> Result<Self> {
        let _current = gpu.enter()?;
        // SAFETY: the call writes one pointer, to as many bytes as are then copied.
        let start = unsafe {
            let start =
                query("cuMemHostAlloc", |out| driver::cuMemHostAlloc(out, size_of_val(values).max(1), 0))?.cast::<T>();
            start.copy_from_nonoverlapping(values.as_ptr(), values.len());
            start
        };
        Ok(Self { gpu, start, len: values.len() })
    }

    pub fn as_mut_slice(&mut self) -> &mut [T] {
        // SAFETY: the allocation holds `len` initialised values.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.len) }
    }
}

impl<T> Drop for Pinned<T> {
    fn drop(&mut self) {
        let _current = self.gpu.enter();
        // SAFETY: the library's copies are over when they return, so none is in flight.
        let _ = unsafe { driver::cuMemFreeHost(self.start.cast()) };
    }
}
