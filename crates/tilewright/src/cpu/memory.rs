//! Host allocations that fail with an error, and scratch space that is kept between calls.

use std::cell::RefCell;

use crate::view::Location;
use crate::{Element, Error, Result};

const CACHE_LINE: usize = 64;
/// Larger scratch buffers go back to the system after use.
const MOST_BYTES_KEPT: usize = 32 << 20;

pub(crate) fn zeroed<T: Element>(rows: usize, cols: usize) -> Result<Vec<T>> {
    let bytes = (rows as u128 * cols as u128).saturating_mul(size_of::<T>() as u128);
    rows.checked_mul(cols)
        .and_then(|len| bytemuck::try_zeroed_vec(len).ok())
        .ok_or_else(|| Error::OutOfMemory { bytes, device: Location::Host.to_string() })
}

thread_local! {
    /// A stack, because a thread that waits in rayon may start another task that needs scratch too.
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
