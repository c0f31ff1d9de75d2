//! New matrices that the threads clear together, and scratch space that is kept between calls.

use std::cell::RefCell;
use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering};

use super::Cpu;
use super::simd::{CACHE_LINE, PAGE, fill_with_zeros};
use crate::core::alloc::{HUGE_PAGE, keep_freed_pages, with_room, zeroed};
use crate::core::fork::PerProcess;
use crate::{Element, Result};

/// Larger scratch buffers go back to the system after use.
const MOST_BYTES_KEPT: usize = 32 << 20;
/// The allocator gives larger blocks new pages, which are zero already. It clears smaller ones, on one thread.
const LEAST_NEW_BYTES: usize = 32 << 20;
const LEAST_SHARED_BYTES: usize = 512 << 10;
/// Clearing a byte takes about as long as this many operations in a product.
const FLOPS_PER_BYTE: f64 = 4.0;

impl Cpu {
    /// As [`zeroed`], but with all threads sharing the work. If the pages are new, they are touched only if they
    /// `are_needed_soon`, since the thread that computes a page's values is otherwise the best one to do that.
    pub fn zeroed<T: Element>(&self, rows: usize, cols: usize, are_needed_soon: bool) -> Result<Vec<T>> {
        let (len, bytes) = (rows.saturating_mul(cols), rows.saturating_mul(cols).saturating_mul(size_of::<T>()));
        keep_freed_pages();
        if !(LEAST_SHARED_BYTES..LEAST_NEW_BYTES).contains(&bytes) {
            let mut values = zeroed(rows, cols)?;
            if bytes >= LEAST_NEW_BYTES && are_needed_soon {
                let touch = |part: &mut [T]| {
                    part.iter_mut().step_by(PAGE / size_of::<T>()).for_each(|value| *value = black_box(T::default()))
                };
                self.team(FLOPS_PER_BYTE * bytes as f64)
                    .for_each_part(values.chunks_mut(HUGE_PAGE / size_of::<T>()), &touch);
            }
            return Ok(values);
        }
        let (mut values, team) = (with_room(rows, cols)?, self.team(FLOPS_PER_BYTE * bytes as f64));
        fill_with_zeros(&mut values, len, team);
        Ok(values)
    }
}

/// A buffer, and the name of what it holds.
#[derive(Default)]
struct Scratch {
    words: Vec<i64>,
    name: Option<Name>,
}

thread_local! {
    /// A stack, because work that holds scratch calls other work that needs some.
    static SPARE: RefCell<Vec<Scratch>> = const { RefCell::new(Vec::new()) };
}

/// Tells one content of a scratch buffer from all others in the process.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Name(u64, usize);

impl Name {
    pub fn fresh() -> Self {
        static TAKEN: AtomicU64 = AtomicU64::new(0);
        Self(TAKEN.fetch_add(1, Ordering::Relaxed), 0)
    }

    pub fn part(self, index: usize) -> Self {
        Self(self.0, index)
    }
}

/// Lends `work` a buffer of `len` arbitrary values that starts on a cache line.
pub(super) fn with_scratch<T: Element, R>(len: usize, work: impl FnOnce(&mut [T]) -> R) -> Result<R> {
    with_named_scratch(None, len, |values, _| work(values))
}

/// The same, and tells `work` whether the buffer is still as this thread's last call with that name left it.
pub(super) fn with_named_scratch<T: Element, R>(
    name: Option<Name>,
    len: usize,
    work: impl FnOnce(&mut [T], bool) -> R,
) -> Result<R> {
    let words = len.saturating_mul(size_of::<T>()).saturating_add(CACHE_LINE).div_ceil(CACHE_LINE)
        * (CACHE_LINE / size_of::<i64>());
    let mut scratch = SPARE.try_with(|spare| spare.borrow_mut().pop()).ok().flatten().unwrap_or_default();
    if scratch.words.len() < words {
        scratch = Scratch { words: zeroed(words, 1)?, name: None };
    }
    let values: &mut [T] = bytemuck::cast_slice_mut(&mut scratch.words);
    let start = values.as_ptr().addr().wrapping_neg() % CACHE_LINE / size_of::<T>();
    let result = work(&mut values[start..start + len], name.is_some() && scratch.name == name);
    if size_of_val(scratch.words.as_slice()) <= MOST_BYTES_KEPT {
        // This fails only while the thread exits, and then the buffer should be freed anyway.
        let _ = SPARE.try_with(|spare| spare.borrow_mut().push(Scratch { name, ..scratch }));
    }
    Ok(result)
}

/// The size of one core's L2 cache.
pub(super) fn l2_bytes() -> usize {
    static BYTES: PerProcess<usize> = PerProcess::new();
    *BYTES.get_or_init(|| {
        let listed = std::fs::read_to_string("/sys/devices/system/cpu/cpu0/cache/index2/size").ok();
        let kibibytes = listed.and_then(|size| size.trim().strip_suffix('K')?.parse::<usize>().ok());
        // A larger one is shared by several cores.
        kibibytes.unwrap_or(512).clamp(256, 2048) << 10
    })
}
