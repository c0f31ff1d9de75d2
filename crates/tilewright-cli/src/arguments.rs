//! The commands, and the flags that several of them share.

use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Context, Result};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand};
use tilewright::{DType, Device, Memory, Precision};

use crate::{bench, linear, selftest, window};

/// Dense matrix products, LU solves and sliding windows, on NVIDIA GPUs and CPUs.
///
/// Files are .npy, .npz (as file.npz:member), Matrix Market (.mtx) or CSV.
#[derive(Parser)]
#[command(name = "tilewright", version)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// Say which kernels are chosen and compiled
    #[arg(short, long, global = true)]
    pub verbose: bool,
    /// Save a timeline of allocations, copies and kernels, as JSON that Perfetto opens
    #[arg(long, global = true, value_name = "FILE")]
    pub trace: Option<PathBuf>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Compute alpha·A·B + beta·C
    Matmul(linear::Matmul),
    /// Solve A·X = B
    Solve(linear::Solve),
    /// Invert A
    Inv(linear::Inverse),
    /// Print the determinant of A, with its sign and logarithm
    Det(linear::Determinant),
    /// Factor A, and save `lu` and `piv` as SciPy's lu_factor gives them
    Lu(linear::Factor),
    /// The sum, mean, least or greatest value of each window along a series
    Window(window::Window),
    /// A weighted sum over each window along a series
    Stencil(window::Stencil),
    /// Time tilewright beside cuBLAS, cuSOLVER or OpenBLAS
    Bench(bench::Bench),
    /// Run the conformance suite on this machine's devices
    Selftest(selftest::Selftest),
    /// Show the devices, the compiler and the cache, and how to get what is missing
    Info,
}

/// A device's name, checked without starting CUDA: a missing GPU is not a mistake in usage.
#[derive(Clone)]
pub struct DeviceName(pub String);

impl FromStr for DeviceName {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let is_numbered = name.strip_prefix("cuda:").is_some_and(|ordinal| ordinal.parse::<usize>().is_ok());
        if is_numbered || ["auto", "cpu", "cuda"].contains(&name) {
            Ok(Self(name.into()))
        } else {
            Err("use auto, cpu, cuda or cuda:N")
        }
    }
}

#[derive(Args)]
pub struct DeviceFlags {
    /// Where to compute: auto, cpu, cuda or cuda:N
    #[arg(long, global = true, default_value = "auto")]
    device: DeviceName,
    /// Threads for work on the CPU [default: TILEWRIGHT_THREADS, or all cores]
    #[arg(long, global = true, value_name = "P", value_parser = tilewright_bench::positive)]
    threads: Option<usize>,
    /// The arithmetic for products: auto, or native for plain multiply-adds
    #[arg(long, global = true, default_value = "auto")]
    precision: Precision,
    /// How data gets to a GPU and back. The managed modes have not been run on hardware
    #[arg(long, global = true, value_name = "MODE", default_value = "auto", value_parser = tilewright_bench::memory_mode())]
    memory: Memory,
    /// The GPU memory that one operation may use, such as 6GiB; larger problems stream through it [default: 90% of what is free]
    #[arg(long, global = true, value_name = "SIZE", value_parser = memory_limit)]
    memory_limit: Option<usize>,
}

fn memory_limit(text: &str) -> Result<usize> {
    let size: bytesize::ByteSize = text.parse().ok().context("give a size such as 500MB or 6GiB")?;
    let bytes = usize::try_from(size.as_u64())?;
    Ok(Device::cpu().with_memory_limit(bytes).map(|_| bytes)?)
}

impl DeviceFlags {
    pub fn open(&self) -> Result<Device> {
        let device = self.device.0.parse::<Device>()?.with_precision(self.precision).with_memory(self.memory);
        let device = self.memory_limit.map_or(Ok(device.clone()), |limit| device.with_memory_limit(limit))?;
        Ok(match self.threads {
            Some(threads) => device.with_threads(threads)?,
            None => device,
        })
    }
}

pub const FLOATS: &[DType] = &[DType::F32, DType::F64];
pub const ALL_TYPES: &[DType] = &[DType::F32, DType::F64, DType::I32, DType::I64];

/// Parses one of the `allowed` element types.
pub fn dtype(allowed: &'static [DType]) -> impl TypedValueParser<Value = DType> {
    let names = PossibleValuesParser::new(allowed.iter().map(|dtype| dtype.name()));
    names.map(|name| *allowed.iter().find(|dtype| dtype.name() == name).expect("one of the listed names"))
}
