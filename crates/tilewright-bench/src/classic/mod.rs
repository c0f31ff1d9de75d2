//! Five small, well-known CUDA programs: their methods written afresh, beside the tuned path and the vendor's.

mod block_lu;
mod compare;
mod product;
mod stencil;

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::ValueEnum;
use tilewright::internal::{Gpu, Variant};
use tilewright::{DType, Device, Memory};

use crate::gemm::Sizes;
use crate::method::Method;
use crate::report::Role;
use crate::{Runner, positive};

/// Steps of a plain CPU loop that take about a minute.
const MOST_LOOP_STEPS: f64 = 1e10;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Workload {
    /// C = 1.1·A·B + 1.1·C in 32×32 tiles, from PolyBench/GPU
    PolybenchGemm,
    /// A product of operands that a kernel fills, by grid-stride loops
    FilledGemm,
    /// A naive product, repeated, from pinned host buffers
    PinnedGemm,
    /// Sums of k + 1 neighbours, through shared memory and through a register cache
    KStencil,
    /// LU without pivoting, in rounds over blocks that are dealt out to threads
    BlockedLu,
}

/// The flags of `bench classic`. Each applies to the workloads that have that parameter.
#[derive(Debug, clap::Args)]
pub struct Options {
    /// The workloads to run [default: all five]
    #[arg(value_name = "NAME")]
    workloads: Vec<Workload>,
    /// Time on random input, in place of the original's. Results are always checked on both
    #[arg(long)]
    random: bool,
    /// Print the first N values of each result
    #[arg(long, value_name = "N", default_value_t = 0)]
    show: usize,
    /// Run plain CPU loops even if they will take minutes
    #[arg(long)]
    slow: bool,

    /// NIxNKxNJ, or N for a cube [default: 4096, 2000x500x2000 and 1024 for the three products]
    #[arg(long, value_name = "MxKxN", help_heading = "Products")]
    sizes: Option<Sizes>,
    /// Threads across and down a block [default: 32x32, or 16x16 for pinned-gemm]
    #[arg(long, value_name = "XxY", help_heading = "Products")]
    block_shape: Option<product::BlockShape>,
    /// Launches in each timing of pinned-gemm
    #[arg(long, value_name = "N", default_value_t = 200, value_parser = positive, help_heading = "Products")]
    iterations: usize,

    /// Values in the series [default: 2^26]
    #[arg(long, value_name = "N", value_parser = positive, help_heading = "k-stencil")]
    len: Option<usize>,
    /// Each output sums k + 1 values
    #[arg(long, short, default_value_t = 3, help_heading = "k-stencil")]
    k: usize,
    /// Outputs that one thread computes
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=32), help_heading = "k-stencil")]
    outputs_per_thread: u8,
    /// Timed runs. The trimmed mean leaves out the fastest and the slowest
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = positive, help_heading = "k-stencil")]
    repetitions: usize,

    /// The order of the matrix [default: 1024]
    #[arg(long, short = 'n', value_name = "N", value_parser = positive, conflicts_with = "matrix", help_heading = "blocked-lu")]
    order: Option<usize>,
    /// Threads on the GPU. --threads sets those on the CPU
    #[arg(long, value_name = "P", default_value_t = 256, value_parser = clap::value_parser!(u16).range(1..=1024), help_heading = "blocked-lu")]
    gpu_threads: u16,
    /// The order of a block
    #[arg(long, value_name = "B", default_value_t = 32, value_parser = positive, help_heading = "blocked-lu")]
    block: usize,
    /// How the blocks are allocated
    #[arg(long, default_value = "contiguous", help_heading = "blocked-lu")]
    storage: block_lu::Storage,
    /// Factor the matrix in this file
    #[arg(long, value_name = "FILE", conflicts_with = "random", help_heading = "blocked-lu")]
    matrix: Option<PathBuf>,
}

impl Workload {
    fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
    }

    fn original_dtype(self) -> DType {
        match self {
            Self::PolybenchGemm | Self::FilledGemm | Self::BlockedLu => DType::F32,
            Self::PinnedGemm => DType::F64,
            Self::KStencil => DType::I32,
        }
    }
}

/// Runs the chosen workloads for each of `dtypes`, or in their original types if there are none.
pub fn run(runner: &mut Runner, options: &Options, dtypes: &[DType]) -> Result<()> {
    for &workload in if options.workloads.is_empty() { Workload::value_variants() } else { &options.workloads } {
        let original = [workload.original_dtype()];
        for &dtype in if dtypes.is_empty() { &original } else { dtypes } {
            match (workload, dtype) {
                (Workload::KStencil, DType::F32) => stencil::run::<f32>(runner, options),
                (Workload::KStencil, DType::F64) => stencil::run::<f64>(runner, options),
                (Workload::KStencil, DType::I32) => stencil::run::<i32>(runner, options),
                (Workload::KStencil, DType::I64) => stencil::run::<i64>(runner, options),
                (Workload::BlockedLu, DType::F32) => block_lu::run::<f32>(runner, options),
                (Workload::BlockedLu, DType::F64) => block_lu::run::<f64>(runner, options),
                (_, DType::F32) => product::run::<f32>(runner, options, workload),
                (_, DType::F64) => product::run::<f64>(runner, options, workload),
                _ => bail!("{} needs f32 or f64, not {dtype}", workload.name()),
            }?;
        }
    }
    Ok(())
}

/// Every kind of kernel variant that the workloads compile.
pub(crate) fn variants() -> Vec<Variant> {
    [product::variants(), stencil::variants(), block_lu::variants()].concat()
}

/// The CPU or the GPU. A workload runs its methods on both.
#[derive(Clone)]
struct Side {
    device: Device,
    gpu: Option<&'static Gpu>,
}

impl Side {
    fn cpu(runner: &Runner) -> Result<Self> {
        Ok(Self { device: Device::cpu().with_threads(runner.threads)?, gpu: None })
    }

    fn gpu(runner: &Runner) -> Option<Self> {
        runner.gpu.map(|gpu| Self { device: runner.device.clone(), gpu: Some(gpu) })
    }

    fn label(&self, method: &str) -> String {
        format!("{} {method}", if self.gpu.is_some() { "GPU" } else { "CPU" })
    }
}

/// The rows that say which GPU methods were left out.
fn without_gpu<'a>(textbook: impl IntoIterator<Item = &'a str>, peer: &'a str) -> Vec<Method<'static>> {
    let all =
        textbook.into_iter().map(|name| (name, Role::Textbook)).chain([("tilewright", Role::Ours), (peer, Role::Peer)]);
    all.map(|(name, role)| Method::missing(format!("GPU {name}"), role, true, "no GPU is in use")).collect()
}

impl Options {
    /// The row for a plain CPU loop that would take too long, if it would.
    fn too_slow(&self, name: &str, steps: f64) -> Option<Method<'static>> {
        let reason = "it would take minutes; --slow runs it";
        (steps > MOST_LOOP_STEPS && !self.slow).then(|| Method::missing(name, Role::Textbook, false, reason))
    }

    /// The input that is timed, then the one that is only checked.
    fn timed_first<I>(&self, original: I, random: I) -> (I, I) {
        if self.random { (random, original) } else { (original, random) }
    }

    fn input_name(&self, runner: &Runner) -> String {
        let name = if self.random { "random input" } else { "original input" };
        match runner.device.memory() {
            Memory::Auto => name.into(),
            memory => format!("{name}, {memory} memory"),
        }
    }
}
