//! Refuses what memory cannot hold. Linux would grant it, and end the process once it was filled.

use std::path::Path;

use crate::error::{Problem, problem};

/// Less is not worth asking about.
const LEAST_CHECKED_BYTES: u128 = 64 << 20;

/// The number after `key` at the start of a line.
fn number_in(file: impl AsRef<Path>, key: &str) -> Option<u64> {
    let text = std::fs::read_to_string(file).ok()?;
    text.lines().find_map(|line| line.strip_prefix(key)?.split_whitespace().next()?.parse().ok())
}

/// The least room in the process's control groups and those above them, where Slurm and systemd set their limits.
fn room_in_groups(root: &Path, memberships: &str) -> Option<u64> {
    let rooms = memberships.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (tree, limit, used) = match controllers {
            "" => (root.into(), "memory.max", "anon "),
            "memory" => (root.join("memory"), "memory.limit_in_bytes", "total_rss "),
            _ => return None,
        };
        let room = |folder: &Path| {
            Some(number_in(folder.join(limit), "")?.saturating_sub(number_in(folder.join("memory.stat"), used)?))
        };
        Path::new(group).ancestors().filter_map(|group| room(&tree.join(group))).min()
    });
    rooms.min()
}

/// `None` on other systems, which refuse an allocation themselves.
fn available_bytes() -> Option<u64> {
    let [free, swap] = ["MemAvailable:", "SwapFree:"].map(|key| Some(1024 * number_in("/proc/meminfo", key)?));
    let memberships = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    Some(free?.min(room_in_groups("/sys/fs/cgroup".as_ref(), &memberships).unwrap_or(u64::MAX)) + swap?)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_above_the_own_group_counts() {
        let root = tempfile::tempdir().unwrap();
        for (group, limit) in [("job", "1000"), ("job/step", "max")] {
            let folder = root.path().join(group);
            std::fs::create_dir(&folder).unwrap();
            std::fs::write(folder.join("memory.max"), limit).unwrap();
            std::fs::write(folder.join("memory.stat"), "file 900\nanon 300\n").unwrap();
        }
        assert_eq!(room_in_groups(root.path(), "1:cpu:/job\n0::/job/step\n"), Some(700));
        assert_eq!(room_in_groups(root.path(), "0::/\n"), None);
    }
}
