//! Where parallel work runs, and how a matrix is dealt out to the threads.

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::crew;
use crate::{Element, Error, MatMut, Result, fork};

/// A thread that is awake is worth a task of this many operations, as AVX2 does them in f64.
const FLOPS_PER_MEMBER: f64 = 1.5e5;
/// Waking threads takes as long as this many.
const FLOPS_TO_WAKE: f64 = 8e6;

#[derive(Clone)]
pub(crate) enum Threads {
    /// The rayon pool that the caller is in, or else the global one.
    Callers,
    One,
    /// With the [generation](fork::generation) of the process that has its threads.
    Own(Arc<ThreadPool>, usize),
}

impl Threads {
    pub fn exactly(count: NonZeroUsize) -> Result<Self> {
        if count.get() == 1 {
            return Ok(Self::One);
        }
        let pool = ThreadPoolBuilder::new().num_threads(count.get()).thread_name(|i| format!("tilewright-{i}")).build();
        let pool = pool.map_err(|cause| Error::InvalidArgument(format!("cannot start {count} threads: {cause}")))?;
        Ok(Self::Own(Arc::new(pool), fork::generation()))
    }

    /// A forked child has none of its parent's threads, so it gets as many new ones.
    #[inline]
    pub fn in_this_process(self) -> Self {
        match (&self, fork::generation()) {
            (_, 0) | (Self::One, _) => self,
            (&Self::Own(_, made_in), generation) if made_in == generation => self,
            (Self::Callers, _) if rayon::current_thread_index().is_some() => self,
            (_, generation) => Self::replacement(self.count(), generation).unwrap_or(Self::One),
        }
    }

    #[cold]
    fn replacement(count: usize, generation: usize) -> Option<Self> {
        /// A lock for each generation, since the one before may have been held at the fork.
        static MADE: [Mutex<Vec<Threads>>; 8] = [const { Mutex::new(Vec::new()) }; 8];
        let mut made = MADE.get(generation)?.lock().unwrap_or_else(PoisonError::into_inner);
        if made.iter().all(|threads| threads.count() != count) {
            made.push(Self::exactly(NonZeroUsize::new(count)?).ok()?);
        }
        made.iter().find(|threads| threads.count() == count).cloned()
    }

    pub fn count(&self) -> usize {
        match self {
            Self::Callers => rayon::current_num_threads(),
            Self::One => 1,
            Self::Own(pool, _) => pool.current_num_threads(),
        }
    }

    /// As many threads as `flops` operations can keep busy.
    #[inline]
    pub fn team(&self, flops: f64) -> Team<'_> {
        let useful = (flops / FLOPS_PER_MEMBER) as usize;
        // Asking for the count starts the global pool, which a small call should not pay for.
        let size = if useful < 3 || crew::is_in_task() { 1 } else { useful.min(self.count()) };
        Team {
            pool: if let Self::Own(pool, _) = self { Some(pool) } else { None },
            size,
            is_brief: flops < FLOPS_TO_WAKE,
        }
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
            members => crew::share(self.pool, (members, self.is_brief), count, work),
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
