//! Shares short jobs between a calling thread and helpers from a rayon pool.
//!
//! rayon's own joins cost tens of microseconds once its threads sleep, and its callers wait for every thread that was
//! woken. Here the caller works too and never waits for a helper to arrive, so a busy or sleeping pool cannot slow it.
//! Helpers stay for a moment after a job, so the next one starts in about a microsecond.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::thread::ThreadId;
use std::time::{Duration, Instant};

use rayon::ThreadPool;

use super::pool::{current_core, leave_core};

/// How long an idle helper stays before it goes back to its pool.
const LINGER: Duration = Duration::from_micros(500);
/// Each member wakes this many others.
const FAN_OUT: usize = 3;
const SPINS_BETWEEN_CHECKS: u32 = 64;

/// A cache line pair of its own, so that threads which poll it disturb no others.
#[derive(Default)]
#[repr(align(128))]
struct CachePadded<T>(T);

/// The tasks that a member has left: the first in the low half, and the end in the high half.
type Share = CachePadded<AtomicU64>;

struct Job<'a> {
    work: &'a (dyn Fn(usize) + Sync),
    members: usize,
    leaders_core: Option<usize>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

/// What one calling thread has in common with its helpers. Seat 0 is the caller's.
struct Helpers {
    /// `None` for the pool that the caller is in, or else the global one.
    pool: Option<Weak<ThreadPool>>,
    leader: ThreadId,
    shares: Box<[Share]>,
    is_taken: Box<[AtomicBool]>,
    /// Valid from the claim of a task until that task is counted as done.
    job: CachePadded<AtomicPtr<Job<'static>>>,
    done: CachePadded<AtomicUsize>,
}

thread_local! {
    static HELPERS: RefCell<Option<Arc<Helpers>>> = const { RefCell::new(None) };
    static IS_IN_TASK: Cell<bool> = const { Cell::new(false) };
    static LAST_JOB: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Tasks do not share out their own work, since the other members are busy too.
pub(super) fn is_in_task() -> bool {
    IS_IN_TASK.get()
}

/// Calls `work` with each of `0..count`, on up to `members` threads. Each starts on a run of its own, the caller on the
/// first. A brief job wakes no thread unless it follows another closely, since waking costs more than it would save.
pub(super) fn share(
    pool: Option<&Arc<ThreadPool>>,
    (members, is_brief): (usize, bool),
    count: usize,
    work: &(dyn Fn(usize) + Sync),
) {
    assert!(u32::try_from(count).is_ok(), "tasks are coarse");
    let is_worth_waking = !is_brief || LAST_JOB.get().is_some_and(|end| end.elapsed() < LINGER);
    // A thread's helpers have room for one job, so a task that shares out work of its own does it alone.
    match (is_worth_waking && !is_in_task()).then(|| Helpers::of_this_thread(pool, members)).flatten() {
        Some(helpers) => helpers.lead(members, count, work),
        None => (0..count).for_each(work),
    }
    LAST_JOB.set(Some(Instant::now()));
}

impl Helpers {
    /// `None` only while the thread exits.
    fn of_this_thread(pool: Option<&Arc<ThreadPool>>, members: usize) -> Option<Arc<Self>> {
        let suits = |helpers: &Arc<Self>| {
            helpers.pool.as_ref().map(Weak::as_ptr) == pool.map(Arc::as_ptr) && helpers.shares.len() >= members
        };
        let hire = || {
            let seats = pool.map_or_else(rayon::current_num_threads, |pool| pool.current_num_threads()).max(members);
            Arc::new(Self {
                pool: pool.map(Arc::downgrade),
                leader: std::thread::current().id(),
                shares: (0..seats).map(|_| Share::default()).collect(),
                is_taken: (0..seats).map(|_| AtomicBool::new(false)).collect(),
                job: CachePadded::default(),
                done: CachePadded::default(),
            })
        };
        let kept = |kept: &RefCell<Option<Arc<Self>>>| {
            let helpers = kept.take().filter(suits).unwrap_or_else(hire);
            kept.borrow_mut().insert(helpers).clone()
        };
        HELPERS.try_with(kept).ok()
    }

    fn lead(self: &Arc<Self>, members: usize, count: usize, work: &(dyn Fn(usize) + Sync)) {
        let job = Job { work, members, leaders_core: current_core(), panic: Mutex::new(None) };
        // This may start threads, and so may panic, which must not happen while the job is on offer.
        self.recruit(0, members);
        self.job.0.store((&raw const job).cast_mut().cast(), Relaxed);
        self.done.0.store(0, Relaxed);
        let start = |seat: usize| (seat * count).div_ceil(members) as u64;
        for (seat, share) in self.shares[..members].iter().enumerate() {
            share.0.store(start(seat) | start(seat + 1) << 32, Release);
        }
        let mut own = self.work(0);
        // A helper may have left, or not come yet, so any share may still be whole.
        while let Some(task) = self.steal(0, members) {
            own += self.run(task, 0);
        }
        let mut spins = 0;
        while self.done.0.load(Acquire) + own < count {
            pause(&mut spins);
        }
        if let Some(panic) = job.panic.into_inner().unwrap_or_else(PoisonError::into_inner) {
            resume_unwind(panic);
        }
    }

    /// Fills the empty seats below `seat`, in a tree, so that no thread makes all the system calls.
    fn recruit(self: &Arc<Self>, seat: usize, members: usize) {
        for below in (FAN_OUT * seat + 1..members).take(FAN_OUT) {
            if self.is_taken[below].load(Relaxed) || self.is_taken[below].swap(true, AcqRel) {
                self.recruit(below, members);
                continue;
            }
            let helpers = self.clone();
            let help = move || helpers.help(below, members);
            match self.pool.as_ref().map(Weak::upgrade) {
                None => rayon::spawn(help),
                Some(Some(pool)) => pool.spawn(help),
                Some(None) => self.is_taken[below].store(false, Release),
            }
        }
    }

    fn help(self: Arc<Self>, seat: usize, members: usize) {
        // In a busy pool, the request for help comes back to the thread that made it, after the job.
        if std::thread::current().id() != self.leader {
            self.recruit(seat, members);
            let (mut idle_since, mut spins) = (Instant::now(), 0);
            // Others may have taken this seat's share while it was empty, and left theirs.
            let mut stolen = self.steal(seat, members);
            loop {
                let done = stolen.take().map_or_else(|| self.work(seat), |task| self.run(task, seat));
                if done > 0 {
                    self.done.0.fetch_add(done, Release);
                    (idle_since, spins) = (Instant::now(), 0);
                } else if pause(&mut spins) && idle_since.elapsed() > LINGER {
                    break;
                }
            }
        }
        self.is_taken[seat].store(false, Release);
    }

    /// Does the seat's share and then what it can take from others, and returns the number of tasks.
    fn work(&self, seat: usize) -> usize {
        self.claim_first(seat).map_or(0, |task| self.run(task, seat))
    }

    /// The same, starting with a task that has been claimed.
    fn run(&self, first: usize, seat: usize) -> usize {
        #[allow(unsafe_code, reason = "every safe way to lend a job makes the caller wait for helpers to arrive")]
        // SAFETY: the leader stays in `lead`, with the job, until the claimed task has been counted as done.
        let job = unsafe { &*self.job.0.load(Relaxed) };
        // Linux may wake a helper on its leader's core, and leave both there for many jobs while another core idles.
        if let Some(core) = job.leaders_core.filter(|_| seat > 0 && current_core() == job.leaders_core) {
            leave_core(core);
        }
        IS_IN_TASK.set(true);
        let tasks = std::iter::once(first)
            .chain(std::iter::from_fn(|| self.claim_first(seat).or_else(|| self.steal(seat, job.members))));
        let mut done = 0;
        for task in tasks {
            if let Err(panic) = catch_unwind(AssertUnwindSafe(|| (job.work)(task))) {
                *job.panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(panic);
            }
            done += 1;
        }
        IS_IN_TASK.set(false);
        done
    }

    fn claim_first(&self, seat: usize) -> Option<usize> {
        self.claim(seat, |share| share + 1).map(|share| share as u32 as usize)
    }

    /// Takes the last task of another seat, which its owner would reach last.
    fn steal(&self, seat: usize, members: usize) -> Option<usize> {
        let mut others = (seat + 1..members).chain(0..seat.min(members));
        others.find_map(|other| self.claim(other, |share| share - (1 << 32))).map(|share| (share >> 32) as usize - 1)
    }

    fn claim(&self, seat: usize, shrink: impl Fn(u64) -> u64) -> Option<u64> {
        let has_tasks = |share: u64| u64::from(share as u32) < share >> 32;
        self.shares[seat].0.fetch_update(AcqRel, Relaxed, |share| has_tasks(share).then(|| shrink(share))).ok()
    }
}

/// One turn of a wait. Now and then it lets other threads have the core, and says so.
fn pause(spins: &mut u32) -> bool {
    *spins = spins.wrapping_add(1);
    let is_time = spins.is_multiple_of(SPINS_BETWEEN_CHECKS);
    if is_time && *spins > 4 * SPINS_BETWEEN_CHECKS {
        std::thread::yield_now();
    }
    std::hint::spin_loop();
    is_time
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pool(threads: usize) -> Arc<ThreadPool> {
        Arc::new(rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap())
    }

    #[test]
    fn each_task_runs_once() {
        let pool = pool(5);
        for round in 0..3000 {
            let runs: Vec<_> = (0..round % 23).map(|_| AtomicUsize::new(0)).collect();
            share(Some(&pool), (2 + round % 4, false), runs.len(), &|task| _ = runs[task].fetch_add(1, Relaxed));
            assert!(runs.iter().all(|runs| runs.load(Relaxed) == 1));
        }
    }

    #[test]
    fn helpers_come_from_the_pool_that_the_caller_is_in() {
        let (pool, meeting) = (pool(3), std::sync::Barrier::new(3));
        let meet = |_| {
            meeting.wait();
            assert!(pool.current_thread_index().is_some());
        };
        pool.install(|| share(None, (3, false), 3, &meet));
    }

    #[test]
    fn a_task_may_share_a_job_of_its_own() {
        let (pool, runs) = (pool(3), AtomicUsize::new(0));
        share(Some(&pool), (3, false), 40, &|_| {
            share(Some(&pool), (3, false), 50, &|_| _ = runs.fetch_add(1, Relaxed))
        });
        assert_eq!(runs.into_inner(), 2000);
    }

    #[test]
    fn a_blocked_pool_does_not_block_the_caller() {
        let (pool, (release, blocked)) = (pool(1), std::sync::mpsc::channel::<()>());
        pool.spawn(move || _ = blocked.recv());
        let sum = AtomicUsize::new(0);
        share(Some(&pool), (2, false), 10, &|task| _ = sum.fetch_add(task, Relaxed));
        assert_eq!(sum.into_inner(), 45);
        drop(release);
    }

    #[test]
    fn a_panic_reaches_the_caller_and_the_helpers_go_on() {
        let pool = pool(3);
        let failing = || share(Some(&pool), (3, false), 9, &|task| assert_ne!(task, 7));
        assert!(catch_unwind(AssertUnwindSafe(failing)).is_err());
        assert!(!is_in_task());
        share(Some(&pool), (3, false), 9, &|task| assert!(task < 9));
    }
}
