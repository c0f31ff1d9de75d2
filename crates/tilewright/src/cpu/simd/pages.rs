//! Makes new memory ready for the kernels.

use std::mem::MaybeUninit;

use crate::Element;
use crate::cpu::threads::Team;

pub(in crate::cpu) const HUGE_PAGE: usize = 2 << 20;

/// Gives a vector that has room for them `len` zeros, with each thread writing a part.
pub(in crate::cpu) fn fill_with_zeros<T: Element>(values: &mut Vec<T>, len: usize, team: Team) {
    values.clear();
    let room = &mut values.spare_capacity_mut()[..len];
    prefer_huge_pages(room);
    team.for_each_part(room.chunks_mut(len.div_ceil(team.size())), &|part| part.fill(MaybeUninit::new(T::default())));
    // SAFETY: every value has just been written.
    unsafe { values.set_len(len) };
}

/// With small pages, touching new memory for the first time takes longer than a window over it does.
#[cfg(target_os = "linux")]
pub(in crate::cpu) fn prefer_huge_pages<T>(values: &[T]) {
    let range = values.as_ptr_range();
    let (start, end) = (range.start.addr().next_multiple_of(HUGE_PAGE), range.end.addr() / HUGE_PAGE * HUGE_PAGE);
    if size_of_val(values) >= 2 * HUGE_PAGE {
        // SAFETY: the range is inside the allocation, and this advice changes no contents. If it fails, nothing is lost.
        unsafe { libc::madvise(range.start.with_addr(start).cast_mut().cast(), end - start, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
pub(in crate::cpu) fn prefer_huge_pages<T>(_: &[T]) {}
