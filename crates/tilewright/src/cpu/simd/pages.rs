//! Makes new memory ready for the kernels.

use std::mem::MaybeUninit;

use crate::Element;
use crate::cpu::threads::Team;

pub(in crate::cpu) const HUGE_PAGE: usize = 2 << 20;

/// Gives a vector that has room for them `len` zeros, with each thread writing a part.
pub(in crate::cpu) fn fill_with_zeros<T: Element>(values: &mut Vec<T>, len: usize, team: Team) {
    values.clear();
    prefer_huge_pages(values);
    let room = &mut values.spare_capacity_mut()[..len];
    team.for_each_part(room.chunks_mut(len.div_ceil(team.size())), &|part| part.fill(MaybeUninit::new(T::default())));
    // SAFETY: every value has just been written.
    unsafe { values.set_len(len) };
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
