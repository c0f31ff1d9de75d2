//! Host memory that the textbook methods work in directly.

use anyhow::{Result, ensure};
use tilewright::{Device, DeviceMat, Element, MatRef, Resident};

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

/// Restores a method's input on this thread alone, so that no thread of ours is still awake when a peer is timed.
pub(crate) fn restore<T: Element>(source: MatRef<T, Resident>, target: &mut DeviceMat<T>) -> Result<()> {
    Ok(Device::cpu().with_threads(1)?.copy(source, target.view_mut())?)
}
