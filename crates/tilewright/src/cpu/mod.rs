//! The CPU back end.

mod elementwise;
mod gemm;
pub(crate) mod lu;
mod memory;
mod simd;
mod threads;
mod window;

pub(crate) use elementwise::{copy, update};
pub(crate) use memory::zeroed;
pub(crate) use threads::Threads;

use crate::{CpuIsa, Float};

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

    fn kernels<T: Float>(&self) -> &'static simd::Kernels<T> {
        simd::kernels(self.isa)
    }
}
