//! What an MPI launcher says about the ranks on this machine, and this rank's share of the cores.

/// The local rank and the number of them, from Open MPI, MPICH and Intel MPI, MVAPICH, Cray's PALS and Slurm.
const VARIABLES: [[&str; 2]; 5] = [
    ["OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"],
    ["MPI_LOCALRANKID", "MPI_LOCALNRANKS"],
    ["MV2_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_LOCAL_SIZE"],
    ["PALS_LOCAL_RANKID", "PALS_LOCAL_SIZE"],
    ["SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE"],
];

#[derive(Debug, PartialEq)]
pub struct Rank {
    pub index: usize,
    pub count: usize,
}

/// Slurm's counts look like `4(x2),3`, and OpenMP's like `8,1`.
fn leading_number(text: &str) -> Option<usize> {
    text.split(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok()
}

impl Rank {
    pub fn of_this_process() -> Self {
        Self::from_variables(|name| std::env::var(name).ok())
    }

    fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Self {
        let number = |name| leading_number(&variable(name)?);
        let rank = |[index, count]: [&'static str; 2]| {
            number(index).map(|index| Self { index, count: number(count).unwrap_or(0).max(index + 1) })
        };
        VARIABLES.into_iter().find_map(rank).unwrap_or(Self { index: 0, count: 1 })
    }

    /// `None` leaves it to the library, which takes `TILEWRIGHT_THREADS` or all cores.
    pub fn threads(&self) -> Option<usize> {
        if std::env::var_os("TILEWRIGHT_THREADS").is_some_and(|value| !value.is_empty()) {
            return None;
        }
        let for_openmp = std::env::var("OMP_NUM_THREADS").ok().and_then(|text| leading_number(&text));
        for_openmp.filter(|&threads| threads > 0).or_else(|| {
            let usable = tilewright::internal::available_cores();
            (self.count > 1).then(|| {
                self.share(
                    usable,
                    allowed_cores(0).max(usable),
                    allowed_cores(launcher("/proc".as_ref(), std::os::unix::process::parent_id()) as libc::pid_t),
                )
            })
        })
    }

    /// A rank that is bound to some of the launcher's cores shares them with only some of the ranks.
    fn share(&self, usable: usize, own: usize, launchers: usize) -> usize {
        let sharing = if (1..launchers).contains(&own) { (self.count * own).div_ceil(launchers) } else { self.count };
        (usable / sharing).max(1)
    }
}

/// The nearest ancestor that was not itself started as a rank, as a wrapper script is.
fn launcher(processes: &std::path::Path, parent: u32) -> u32 {
    let above_wrapper = |id: &u32| {
        let read = |file: &str| std::fs::read(processes.join(id.to_string()).join(file)).ok();
        let is_rank =
            |entry: &[u8]| VARIABLES[..4].iter().any(|[name, _]| entry.starts_with(format!("{name}=").as_bytes()));
        let (environment, status) = (read("environ")?, String::from_utf8(read("status")?).ok()?);
        // Slurm gives a batch script a local rank too, but only a task has a step.
        let is_task = |entry: &[u8]| entry.starts_with(b"SLURM_STEP_ID=");
        environment.split(|&byte| byte == 0).any(|entry| is_rank(entry) || is_task(entry)).then_some(())?;
        status.lines().find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok()).filter(|&id| id > 0)
    };
    std::iter::successors(Some(parent), above_wrapper).last().unwrap_or(parent)
}

/// Zero if it cannot be found out.
fn allowed_cores(process: libc::pid_t) -> usize {
    // SAFETY: an empty set is all zeros, and the call writes no more than its size.
    unsafe {
        let mut cores = std::mem::zeroed();
        libc::sched_getaffinity(process, size_of::<libc::cpu_set_t>(), &mut cores);
        libc::CPU_COUNT(&cores) as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_launcher_comes_before_the_scheduler() {
        let rank = |set: &[(&str, &str)]| {
            Rank::from_variables(|name| set.iter().find(|(each, _)| *each == name).map(|(_, value)| value.to_string()))
        };
        let slurm = [("SLURM_LOCALID", "2"), ("SLURM_STEP_TASKS_PER_NODE", "4(x2),3")];
        assert_eq!(rank(&slurm), Rank { index: 2, count: 4 });
        assert_eq!(rank(&[slurm[0], ("MPI_LOCALRANKID", "5"), ("MPI_LOCALNRANKS", "8")]), Rank { index: 5, count: 8 });
        assert_eq!(rank(&[("PALS_LOCAL_RANKID", "3")]), Rank { index: 3, count: 4 });
        assert_eq!(rank(&[("SLURM_LOCALID", "none")]), Rank { index: 0, count: 1 });
    }

    #[test]
    fn wrappers_are_not_the_launcher() {
        let processes = tempfile::tempdir().unwrap();
        for (id, environment) in [(9, "A=1\0MPI_LOCALRANKID=2\0"), (8, "MPI_LOCALRANKID=2\0"), (7, "A=1\0")] {
            let folder = processes.path().join(id.to_string());
            std::fs::create_dir(&folder).unwrap();
            std::fs::write(folder.join("environ"), environment).unwrap();
            std::fs::write(folder.join("status"), format!("Name:\tsh\nPPid:\t{}\n", id - 1)).unwrap();
        }
        assert_eq!([9, 7, 3].map(|parent| launcher(processes.path(), parent)), [7, 7, 3]);
    }

    #[test]
    fn four_ranks_share_the_cores_however_they_are_bound() {
        let share = |(usable, own, launchers)| Rank { index: 0, count: 4 }.share(usable, own, launchers);
        let (unbound, by_socket, by_quarter, by_core) = ((64, 64, 64), (32, 32, 64), (16, 16, 64), (1, 1, 64));
        let (with_a_quota, crowded, unknown) = ((8, 64, 64), (2, 2, 2), (64, 64, 0));
        let all = [unbound, by_socket, by_quarter, by_core, with_a_quota, crowded, unknown];
        assert_eq!(all.map(share), [16, 16, 16, 1, 2, 1, 16]);
    }
}
