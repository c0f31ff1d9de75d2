//! Refuses what memory cannot hold. The system would grant it, and end the process once it was filled.

use sysinfo::System;

use crate::error::{Problem, problem};

/// Less is not worth asking about.
const LEAST_CHECKED_BYTES: u128 = 64 << 20;

fn available_bytes() -> Option<u64> {
    let mut system = System::new();
    system.refresh_memory();
    let in_container = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory.saturating_sub(limits.rss));
    (system.total_memory() > 0).then(|| system.available_memory().min(in_container) + system.free_swap())
}

pub(crate) fn check_room(bytes: u128) -> Result<(), Problem> {
    match (bytes >= LEAST_CHECKED_BYTES).then(available_bytes).flatten() {
        Some(available) if bytes > available.into() => {
            let [bytes, available] = [bytes as f64 / 1e9, available as f64 / 1e9];
            Err(problem!("out of memory: this needs {bytes:.1} GB, but only {available:.1} GB is available"))
        }
        _ => Ok(()),
    }
}

pub(crate) fn zeros<T: tilewright::Element>((rows, cols): (usize, usize)) -> Result<tilewright::Mat<T>, Problem> {
    check_room((rows as u128 * cols as u128).saturating_mul(size_of::<T>() as u128))?;
    Ok(tilewright::Mat::zeros(rows, cols)?)
}

/// Makes room for `more` values. A large vector grows in small steps, so that nearly all memory can be used.
#[inline]
pub(crate) fn reserve<T>(values: &mut Vec<T>, more: usize) -> Result<(), Problem> {
    #[cold]
    fn grow<T>(values: &mut Vec<T>, more: usize) -> Result<(), Problem> {
        let doubling = values.len().min(LEAST_CHECKED_BYTES as usize / size_of::<T>());
        let step = more.max(doubling).max(values.len() / 8);
        check_room(step as u128 * size_of::<T>() as u128)?;
        values.try_reserve_exact(step).map_err(|_| problem!("out of memory"))?;
        tilewright::internal::prefer_huge_pages(values);
        Ok(())
    }
    if values.capacity() - values.len() < more { grow(values, more) } else { Ok(()) }
}

#[inline]
pub(crate) fn append<T: Copy>(values: &mut Vec<T>, more: &[T]) -> Result<(), Problem> {
    reserve(values, more.len()).map(|()| values.extend_from_slice(more))
}
