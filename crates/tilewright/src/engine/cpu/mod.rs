//! The CPU engine.

#![deny(unsafe_code)]

mod complex;
mod complex_leaves;
mod copy;
mod elementwise;
mod engine;
mod gemm;
mod grid;
mod inspect;
mod lu;
mod memory;
mod panels;
mod pool;
mod share;
#[allow(unsafe_code)]
mod simd;
mod threads;
mod window;

pub(crate) use copy::{Stores, copy};
pub(crate) use elementwise::{combine, update};
pub(crate) use gemm::gemm_if_small;
pub use pool::available_cores;
pub(crate) use threads::Threads;

use crate::core::primitive::Divisible;
use crate::{CpuIsa, Float, Result};
use threads::Team;

/// Several tasks a thread let the quick ones make up for the slow.
const TASKS_PER_MEMBER: usize = 4;

#[derive(Clone)]
pub(crate) struct Cpu {
    /// One that the processor has, which is what makes calling its kernels sound.
    isa: CpuIsa,
    threads: Threads,
}

impl Cpu {
    pub fn new(highest_isa: Option<CpuIsa>, threads: Threads) -> Self {
        Self { isa: simd::best_under(highest_isa.unwrap_or(CpuIsa::Avx512)), threads }
    }

    pub fn isa(&self) -> CpuIsa {
        self.isa
    }

    pub fn thread_count(&self) -> usize {
        self.threads.count()
    }

    /// As many threads as `flops` operations can keep busy.
    #[inline]
    fn team(&self, flops: f64) -> Team<'_> {
        self.threads.team(flops)
    }

    /// The same for operations on vectors of `T`, which take less time if there are more in a vector.
    #[inline]
    fn team_for<T: Float>(&self, flops: f64) -> Team<'_> {
        self.team(flops * 4.0 / self.kernels::<T>().lanes as f64)
    }

    /// Calls `work` with each matrix of a batch and its index, on as many threads as `flops` can keep busy.
    pub fn deal_out<B: Divisible>(
        &self,
        batch: B,
        flops: f64,
        work: &(dyn Fn(usize, B) -> Result<()> + Sync),
    ) -> Result<()> {
        let len = batch.len();
        if len == 1 {
            return work(0, batch);
        }
        // A few large matrices are better taken in turn, each by all the threads.
        let team = self.team(if self.team(flops / len as f64).size() > len { 0.0 } else { flops });
        let runs = batch.into_runs(len.div_ceil(TASKS_PER_MEMBER * team.size()));
        team.try_for_each_part(runs, &|(start, run)| {
            run.into_runs(1).try_for_each(|(index, one)| work(start + index, one))
        })
    }

    fn kernels<T: Float>(&self) -> &'static simd::Kernels<T> {
        simd::kernels(self.isa)
    }
}
