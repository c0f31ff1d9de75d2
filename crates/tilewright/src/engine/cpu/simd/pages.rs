//! Makes new memory ready for the kernels.

use std::mem::MaybeUninit;

use crate::Element;
use crate::core::alloc::prefer_huge_pages;
use crate::engine::cpu::threads::Team;

/// Gives a vector that has room for them `len` zeros, with each thread writing a part.
pub(in crate::engine::cpu) fn fill_with_zeros<T: Element>(values: &mut Vec<T>, len: usize, team: Team) {
    values.clear();
    prefer_huge_pages(values);
    let room = &mut values.spare_capacity_mut()[..len];
    team.for_each_part(room.chunks_mut(len.div_ceil(team.size())), &|part| part.fill(MaybeUninit::new(T::default())));
    // SAFETY: every value has just been written.
    unsafe { values.set_len(len) };
}
