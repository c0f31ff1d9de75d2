//! Where parallel work runs, and how a matrix is dealt out to the threads.

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use rayon::ThreadPool;

use super::{pool, share};
use crate::core::fork::PerProcess;
use crate::{Element, MatMut, Result};

/// A thread that is awake is worth a task of this many operations, as AVX2 does them in f64.
const FLOPS_PER_MEMBER: f64 = 1.5e5;
/// Waking threads takes as long as this many.
const FLOPS_TO_WAKE: f64 = 8e6;

#[derive(Clone)]
pub(crate) enum Threads {
    /// The rayon pool that the caller is in, or else the global one.
    Callers,
    One,
    /// So many, which each process starts when it first needs them.
    Own(usize, Arc<LazyPool>),
}

/// `None` if its threads could not be started. The calling thread then does all the work.
type LazyPool = PerProcess<Option<Arc<ThreadPool>>>;

impl Threads {
    pub fn exactly(count: NonZeroUsize) -> Self {
        if count.get() == 1 { Self::One } else { Self::Own(count.get(), Arc::default()) }
    }

    /// The number of threads and their pool, unless that is rayon's own choice. This starts them.
    fn started(&self) -> (usize, Option<&Arc<ThreadPool>>) {
        static DEFAULT: LazyPool = PerProcess::new();
        let (count, lazy) = match self {
            Self::One => return (1, None),
            Self::Callers if rayon::current_thread_index().is_some() || pool::has_global() => {
                return (rayon::current_num_threads(), None);
            }
            Self::Callers => (0, &DEFAULT),
            Self::Own(count, lazy) => (*count, &**lazy),
        };
        let pool = lazy.get_or_init(|| pool::start(count).map(Arc::new)).as_ref();
        (pool.map_or(1, |pool| pool.current_num_threads()), pool)
    }

    pub fn count(&self) -> usize {
        self.started().0
    }

    /// As many threads as `flops` operations can keep busy.
    #[inline]
    pub fn team(&self, flops: f64) -> Team<'_> {
        let useful = (flops / FLOPS_PER_MEMBER) as usize;
        if useful < 3 || share::is_in_task() {
            return Team::SOLO;
        }
        let (count, pool) = self.started();
        Team { pool, size: useful.min(count), is_brief: flops < FLOPS_TO_WAKE }
    }
}

/// The calling thread and some helpers.
#[derive(Clone, Copy)]
pub(crate) struct Team<'a> {
    pool: Option<&'a Arc<ThreadPool>>,
    size: usize,
    is_brief: bool,
}

impl Team<'_> {
    /// The calling thread alone.
    pub const SOLO: Self = Self { pool: None, size: 1, is_brief: true };

    pub fn size(self) -> usize {
        self.size
    }

    /// Calls `work` with each of `0..count`. A thread takes neighbouring tasks, and the caller starts with task 0.
    fn for_each(self, count: usize, work: &(dyn Fn(usize) + Sync)) {
        match self.size.min(count) {
            0 | 1 => (0..count).for_each(work),
            members => share::share(self.pool, (members, self.is_brief), count, work),
        }
    }

    /// Calls `work` with each of `parts`. All are done even if some fail.
    pub fn try_for_each_part<P: Send>(
        self,
        parts: impl Iterator<Item = P>,
        work: &(dyn Fn(P) -> Result<()> + Sync),
    ) -> Result<()> {
        let failure = OnceLock::new();
        self.for_each_part(parts, &|part| _ = work(part).map_err(|error| failure.set(error)));
        failure.into_inner().map_or(Ok(()), Err)
    }

    pub fn for_each_part<P: Send>(self, parts: impl Iterator<Item = P>, work: &(dyn Fn(P) + Sync)) {
        if self.size == 1 {
            return parts.for_each(work);
        }
        let parts: Vec<_> = parts.map(|part| Mutex::new(Some(part))).collect();
        self.for_each(parts.len(), &|index| {
            let part = parts[index].lock().unwrap_or_else(PoisonError::into_inner).take();
            work(part.expect("each task runs once"));
        });
    }

    /// Calls `work(first_row, first_col, block)` on each `step`-shaped block of `matrix`, down one column of blocks
    /// after the other.
    pub fn for_each_block<T: Element>(
        self,
        matrix: MatMut<T>,
        step: (usize, usize),
        work: &(dyn Fn(usize, usize, MatMut<T>) + Sync),
    ) {
        let blocks = matrix.t().into_pieces_of((step.1, step.0));
        self.for_each_part(blocks, &|(cols, rows, block)| work(rows.start, cols.start, block.t()));
    }
}
