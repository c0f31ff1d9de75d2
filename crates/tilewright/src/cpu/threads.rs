//! Where parallel work runs, and how a matrix is dealt out to the threads.

use std::num::NonZeroUsize;
use std::sync::Arc;

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::primitive::Divisible;
use crate::{Element, Error, MatMut, Result};

/// Waking a thread takes about as long as this many operations.
const FLOPS_PER_WORKER: f64 = 1e6;

#[derive(Clone)]
pub(crate) enum Threads {
    /// The rayon pool that the caller is in, or else the global one.
    Callers,
    One,
    Own(Arc<ThreadPool>),
}

impl Threads {
    pub fn exactly(count: NonZeroUsize) -> Result<Self> {
        if count.get() == 1 {
            return Ok(Self::One);
        }
        let pool = ThreadPoolBuilder::new().num_threads(count.get()).thread_name(|i| format!("tilewright-{i}")).build();
        let pool = pool.map_err(|cause| Error::InvalidArgument(format!("cannot start {count} threads: {cause}")))?;
        Ok(Self::Own(Arc::new(pool)))
    }

    pub fn count(&self) -> usize {
        match self {
            Self::Callers => rayon::current_num_threads(),
            Self::One => 1,
            Self::Own(pool) => pool.current_num_threads(),
        }
    }

    pub fn run<R: Send>(&self, flops: f64, work: impl FnOnce(usize) -> R + Send) -> R {
        let useful = (flops / FLOPS_PER_WORKER) as usize;
        // Asking for the count starts the global pool, which a small call should not pay for.
        let workers = if useful < 2 { 1 } else { useful.min(self.count()) };
        match self {
            Self::Own(pool) if workers > 1 => pool.install(|| work(workers)),
            Self::Callers if workers > 1 => rayon::scope(|_| work(workers)),
            _ => work(1),
        }
    }
}

/// Calls `work` with each matrix of a batch that starts at `start`. Runs of more than `task_len` are shared out.
pub(super) fn for_each_matrix<B: Divisible>(
    mut batch: B,
    start: usize,
    task_len: usize,
    work: &(dyn Fn(usize, B) -> Result<()> + Sync),
) -> Result<()> {
    let len = batch.len();
    if len > task_len {
        let (first, second) = batch.split_at(len / 2);
        let (first, second) = rayon::join(
            || for_each_matrix(first, start, task_len, work),
            || for_each_matrix(second, start + len / 2, task_len, work),
        );
        return first.and(second);
    }
    for index in start..start + len {
        let one;
        (one, batch) = batch.split_at(1);
        work(index, one)?;
    }
    Ok(())
}

/// Calls `work(start, chunk)` on each run of `len` items, in parallel if `workers > 1`.
pub(super) fn for_each_chunk<T: Send>(
    items: &mut [T],
    len: usize,
    workers: usize,
    work: &(dyn Fn(usize, &mut [T]) + Sync),
) {
    let work = |(index, chunk)| work(index * len, chunk);
    if workers > 1 {
        items.par_chunks_mut(len).enumerate().for_each(work)
    } else {
        items.chunks_mut(len).enumerate().for_each(work)
    }
}

/// Calls `work(first_row, first_col, block)` on each `step`-shaped block of `matrix`, in parallel if `workers > 1`.
pub(super) fn for_each_block<T: Element>(
    matrix: MatMut<T>,
    step: (usize, usize),
    workers: usize,
    work: &(dyn Fn(usize, usize, MatMut<T>) + Sync),
) {
    split(matrix, (0, 0), step, workers > 1, work);
}

fn split<T: Element>(
    matrix: MatMut<T>,
    (row, col): (usize, usize),
    step: (usize, usize),
    parallel: bool,
    work: &(dyn Fn(usize, usize, MatMut<T>) + Sync),
) {
    let (down, across) = (matrix.rows().div_ceil(step.0), matrix.cols().div_ceil(step.1));
    let ((first, second), second_origin) = if across > 1 {
        (matrix.split_cols(across / 2 * step.1), (row, col + across / 2 * step.1))
    } else if down > 1 {
        (matrix.split_rows(down / 2 * step.0), (row + down / 2 * step.0, col))
    } else {
        return work(row, col, matrix);
    };
    let first = || split(first, (row, col), step, parallel, work);
    let second = || split(second, second_origin, step, parallel, work);
    if parallel {
        rayon::join(first, second);
    } else {
        first();
        second();
    }
}
