//! The CPU back end.

mod elementwise;
mod gemm;
pub(crate) mod lu;
mod memory;
mod simd;
mod threads;
mod window;

pub(crate) use elementwise::{column_norms, combine, copy, update};
pub(crate) use memory::zeroed;
pub(crate) use threads::Threads;

use crate::primitive::Divisible;
use crate::{CpuIsa, Float, Result};

/// Several tasks a thread let the quick ones make up for the slow.
const TASKS_PER_WORKER: usize = 4;

#[derive(Clone)]
pub(crate) struct Cpu {
    /// Never above [`Cpu::best_isa`], which is what makes calling its kernels sound.
    isa: CpuIsa,
    threads: Threads,
}

impl Cpu {
    pub fn new(highest_isa: Option<CpuIsa>, threads: Threads) -> Self {
        let best = Self::best_isa();
        Self { isa: highest_isa.map_or(best, |highest| highest.min(best)), threads }
    }

    pub fn best_isa() -> CpuIsa {
        simd::detect()
    }

    pub fn isa(&self) -> CpuIsa {
        self.isa
    }

    pub fn thread_count(&self) -> usize {
        self.threads.count()
    }

    /// Calls `work` with the number of threads that `flops` operations can keep busy, inside the pool if it is over 1.
    pub fn with_workers<R: Send>(&self, flops: f64, work: impl FnOnce(usize) -> R + Send) -> R {
        self.threads.run(flops, work)
    }

    /// Calls `work` with each matrix of a batch and its index, on as many threads as `flops` can keep busy.
    pub fn deal_out<B: Divisible>(
        &self,
        batch: B,
        flops: f64,
        work: &(dyn Fn(&Self, usize, B) -> Result<()> + Sync),
    ) -> Result<()> {
        self.with_workers(flops, |workers| {
            let (len, tasks) = (batch.len(), TASKS_PER_WORKER * workers);
            // Threads that each have matrices of their own need not share any.
            let each = if len >= tasks { &Self::new(Some(self.isa), Threads::One) } else { self };
            let task_len = if workers == 1 { len } else { len.div_ceil(tasks) };
            threads::for_each_matrix(batch, 0, task_len, &|index, one| work(each, index, one))
        })
    }

    fn kernels<T: Float>(&self) -> &'static simd::Kernels<T> {
        simd::kernels(self.isa)
    }
}
