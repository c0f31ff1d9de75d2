//! Host allocations that fail with an error, and scratch space that is kept between calls.

use std::cell::RefCell;

use crate::view::Location;
use crate::{Element, Error, Result};

const CACHE_LINE: usize = 64;
/// Larger scratch buffers go back to the system after use.
const MOST_BYTES_KEPT: usize = 32 << 20;

fn out_of_memory<T>(rows: usize, cols: usize) -> Error {
    let bytes = (rows as u128 * cols as u128).saturating_mul(size_of::<T>() as u128);
    Error::OutOfMemory { bytes, device: Location::Host.to_string() }
}

pub(crate) fn zeroed<T: Element>(rows: usize, cols: usize) -> Result<Vec<T>> {
    let values = rows.checked_mul(cols).and_then(|len| bytemuck::try_zeroed_vec(len).ok());
    values.inspect(|values| prefer_huge_pages(values)).ok_or_else(|| out_of_memory::<T>(rows, cols))
}

pub(super) fn filled<T: Copy>(rows: usize, cols: usize, value: T) -> Result<Vec<T>> {
    let (mut values, len) = (Vec::new(), rows.saturating_mul(cols));
    values.try_reserve_exact(len).map_err(|_| out_of_memory::<T>(rows, cols))?;
    values.resize(len, value);
    Ok(values)
}

/// With small pages, touching new memory for the first time takes longer than a window over it does.
#[cfg(target_os = "linux")]
fn prefer_huge_pages<T>(values: &[T]) {
    const HUGE_PAGE: usize = 2 << 20;
    // The allocator reuses smaller blocks, whose pages have been touched already.
    const LEAST_BYTES: usize = 64 << 20;
    let range = values.as_ptr_range();
    let (start, end) = (range.start.addr().next_multiple_of(HUGE_PAGE), range.end.addr() / HUGE_PAGE * HUGE_PAGE);
    if size_of_val(values) >= LEAST_BYTES {
        // SAFETY: the range is inside the allocation, and this advice changes no contents. If it fails, nothing is lost.
        unsafe { libc::madvise(range.start.with_addr(start).cast_mut().cast(), end - start, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
fn prefer_huge_pages<T>(_: &[T]) {}

thread_local! {
    /// A stack, because work that holds scratch calls other work that needs some.
    static SPARE: RefCell<Vec<Vec<i64>>> = const { RefCell::new(Vec::new()) };
}

/// Lends `work` a buffer of `len` arbitrary values that starts on a cache line.
pub(super) fn with_scratch<T: Element, R>(len: usize, work: impl FnOnce(&mut [T]) -> R) -> Result<R> {
    let words = len.saturating_mul(size_of::<T>()).saturating_add(CACHE_LINE).div_ceil(size_of::<i64>());
    let mut buffer = SPARE.try_with(|spare| spare.borrow_mut().pop()).ok().flatten().unwrap_or_default();
    if buffer.len() < words {
        buffer = zeroed(words, 1)?;
    }
    let values: &mut [T] = bytemuck::cast_slice_mut(&mut buffer);
    let start = values.as_ptr().addr().wrapping_neg() % CACHE_LINE / size_of::<T>();
    let result = work(&mut values[start..start + len]);
    if size_of_val(buffer.as_slice()) <= MOST_BYTES_KEPT {
        // This fails only while the thread exits, and then the buffer should be freed anyway.
        let _ = SPARE.try_with(|spare| spare.borrow_mut().push(buffer));
    }
    Ok(result)
}
