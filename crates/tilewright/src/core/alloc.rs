//! Host allocations that fail with an error, where the standard ones would end the process.

use super::view::Location;
use crate::{Element, Error, Result};

pub(crate) const HUGE_PAGE: usize = 2 << 20;

pub(crate) fn out_of_memory<T>(rows: usize, cols: usize) -> Error {
    let bytes = (rows as u128 * cols as u128).saturating_mul(size_of::<T>() as u128);
    Error::OutOfMemory { bytes, device: Location::Host.to_string() }
}

pub(crate) fn zeroed<T: Element>(rows: usize, cols: usize) -> Result<Vec<T>> {
    let values = rows.checked_mul(cols).and_then(|len| bytemuck::try_zeroed_vec(len).ok());
    values.inspect(prefer_huge_pages).ok_or_else(|| out_of_memory::<T>(rows, cols))
}

/// An empty vector that can take a matrix of this shape.
pub(crate) fn with_room<T>(rows: usize, cols: usize) -> Result<Vec<T>> {
    let mut values = Vec::new();
    values.try_reserve_exact(rows.saturating_mul(cols)).map_err(|_| out_of_memory::<T>(rows, cols))?;
    Ok(values)
}

pub(crate) fn filled<T: Copy>(rows: usize, cols: usize, value: T) -> Result<Vec<T>> {
    let mut values = with_room(rows, cols)?;
    values.resize(rows * cols, value);
    Ok(values)
}

/// The `len` values of an iterator.
pub(crate) fn collected<T>(len: usize, values: impl IntoIterator<Item = T>) -> Result<Vec<T>> {
    let mut all = with_room(len, 1)?;
    all.extend(values);
    Ok(all)
}

/// Frees one untouched block, once. glibc keeps free memory only up to twice the largest block that was ever freed, so
/// a call with two matrices of that size would get new pages each time, and take up to 2.5 times as long. Matrices
/// that are larger than this block have huge pages.
pub(crate) fn keep_freed_pages() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        static ONCE: super::fork::PerProcess<()> = super::fork::PerProcess::new();
        // SAFETY: `free` takes whatever `malloc` gives, even null.
        ONCE.get_or_init(|| unsafe { libc::free(std::hint::black_box(libc::malloc(2 * HUGE_PAGE))) });
    }
}

/// Asks for huge pages under a large vector and its spare room. With small ones, touching new memory for the first time
/// takes longer than a window over it does.
#[cfg(target_os = "linux")]
pub fn prefer_huge_pages<T>(values: &Vec<T>) {
    let bytes = values.capacity() * size_of::<T>();
    if bytes < 2 * HUGE_PAGE {
        return;
    }
    // SAFETY: this advice changes no contents, even of a neighbour on the same page. If it fails, nothing is lost.
    unsafe {
        // Advice on only a part would split the mapping, and the vector could then grow only by being copied.
        let before = values.as_ptr().addr() % libc::sysconf(libc::_SC_PAGESIZE) as usize;
        libc::madvise(values.as_ptr().wrapping_byte_sub(before).cast_mut().cast(), before + bytes, libc::MADV_HUGEPAGE);
    }
}

/// Only Linux takes such advice.
#[cfg(not(target_os = "linux"))]
pub fn prefer_huge_pages<T>(_: &Vec<T>) {}
