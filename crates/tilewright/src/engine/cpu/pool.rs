//! Starts worker threads that leave the host program alone: they take no signals, and are not pinned with its thread.

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::core::fork::{self, PerProcess};

/// A pool of `count` threads, or of one for each core if that is zero. `None` if they cannot be started.
pub(super) fn start(count: usize) -> Option<ThreadPool> {
    as_a_worker(|| ThreadPoolBuilder::new().num_threads(count).thread_name(|i| format!("tilewright-{i}")).build()).ok()
}

/// Whether rayon's global pool has threads. A forked child has none of them, and starts a pool of its own.
pub(super) fn has_global() -> bool {
    static HAS_THREADS: PerProcess<bool> = PerProcess::new();
    // An error with no source says that the host program has started the pool already.
    let start = || {
        as_a_worker(|| ThreadPoolBuilder::new().build_global())
            .err()
            .is_none_or(|e| std::error::Error::source(&e).is_none())
    };
    *HAS_THREADS.get_or_init(|| fork::generation() == 0 && start())
}

/// The cores that worker threads may use.
pub fn available_cores() -> usize {
    as_a_worker(|| std::thread::available_parallelism().map_or(1, usize::from))
}

/// Runs `work` with the signal mask and the cores that workers should have. New threads inherit both.
#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "the standard library has neither call")]
fn as_a_worker<R>(work: impl FnOnce() -> R) -> R {
    use std::mem::zeroed;
    // SAFETY: zeros are valid sets, and each call gets sets of the size that it expects.
    unsafe {
        let (mut blocked, mut old_mask, mut old_cores) = (zeroed(), zeroed(), zeroed());
        libc::sigfillset(&mut blocked);
        // A fault must still reach the host's handler.
        for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGPROF] {
            libc::sigdelset(&mut blocked, fault);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut old_mask);
        let size = size_of::<libc::cpu_set_t>();
        let cores = openmp_places().filter(|_| libc::sched_getaffinity(0, size, &mut old_cores) == 0);
        cores.map(|cores| libc::sched_setaffinity(0, size, &cores));
        let result = work();
        cores.map(|_| libc::sched_setaffinity(0, size, &old_cores));
        libc::pthread_sigmask(libc::SIG_SETMASK, &old_mask, std::ptr::null_mut());
        result
    }
}

#[cfg(not(target_os = "linux"))]
fn as_a_worker<R>(work: impl FnOnce() -> R) -> R {
    work()
}

#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "the standard library has no such call")]
pub(super) fn current_core() -> Option<usize> {
    // SAFETY: it has no preconditions.
    usize::try_from(unsafe { libc::sched_getcpu() }).ok().filter(|&core| core < libc::CPU_SETSIZE as usize)
}

/// Moves this thread to another of its cores, if it has one. It stays free to run on any.
#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "the standard library has no such call")]
pub(super) fn leave_core(core: usize) {
    // SAFETY: zeros are a valid set, and each call gets a set of the size that it expects.
    unsafe {
        let (mut own, size) = (std::mem::zeroed(), size_of::<libc::cpu_set_t>());
        if libc::sched_getaffinity(0, size, &mut own) == 0 {
            let mut others = own;
            libc::CPU_CLR(core, &mut others);
            libc::sched_setaffinity(0, size, &others);
            libc::sched_setaffinity(0, size, &own);
        }
    }
}

#[cfg(not(target_os = "linux"))]
pub(super) fn current_core() -> Option<usize> {
    None
}

#[cfg(not(target_os = "linux"))]
pub(super) fn leave_core(_: usize) {}

/// The process's cores, if an OpenMP runtime has been told to pin its threads: it pins the main thread too, and only its
/// list of places still has the others.
#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "the runtime is the host program's, and is found by name")]
fn openmp_places() -> Option<libc::cpu_set_t> {
    ["OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"].iter().find_map(std::env::var_os)?;
    let program = libloading::os::unix::Library::this();
    // SAFETY: the signatures are those of omp.h, and the buffer has as many ids as the place.
    unsafe {
        let places = program.get::<unsafe extern "C" fn() -> i32>("omp_get_num_places").ok()?();
        let len_of = program.get::<unsafe extern "C" fn(i32) -> i32>("omp_get_place_num_procs").ok()?;
        let ids_of = program.get::<unsafe extern "C" fn(i32, *mut i32)>("omp_get_place_proc_ids").ok()?;
        let mut cores = std::mem::zeroed();
        for place in 0..places {
            let mut ids = vec![0; len_of(place).max(0) as usize];
            ids_of(place, ids.as_mut_ptr());
            ids.into_iter()
                .filter(|id| (0..libc::CPU_SETSIZE).contains(id))
                .for_each(|id| libc::CPU_SET(id as usize, &mut cores));
        }
        (places > 0).then_some(cores)
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_thread_leaves_its_core_and_keeps_its_choice_of_cores() {
        let cores = available_cores();
        // The scheduler may move it back at any moment, but not every time.
        let has_left =
            |_: &usize| current_core().is_some_and(|core| (leave_core(core), current_core()).1 != Some(core));
        let moves = (0..20).filter(has_left).count();
        assert!(cores == 1 || moves >= 10, "{moves}");
        assert_eq!(available_cores(), cores);
    }
}
