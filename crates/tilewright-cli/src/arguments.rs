//! The commands, and the flags that several of them share.

use std::io::Write;
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Context, Result};
use clap::{Args, CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use tilewright::{DType, Device, Memory, Precision};
use tilewright_io::flags::one_of;

use crate::{linear, run, window};

/// Dense matrix products, solves, least squares and sliding windows, on NVIDIA GPUs and CPUs.
///
/// Files are .npy, .npz (as file.npz:member), Matrix Market (.mtx) or tables of text, and - is standard input.
#[derive(Parser)]
#[command(name = "tilewright", version)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// Say which kernels are chosen and compiled
    #[arg(short, long, global = true, help_heading = "Diagnostics", display_order = 1000)]
    pub verbose: bool,
    /// Save a timeline of allocations, copies and kernels, as JSON that Perfetto opens
    #[arg(long, global = true, value_name = "FILE", help_heading = "Diagnostics", display_order = 1000)]
    pub trace: Option<PathBuf>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Compute alpha·A·B + beta·C
    Matmul(linear::Matmul),
    /// Solve A·X = B
    Solve(linear::Solve),
    /// Find the X of least norm that makes ‖A·X − B‖ least
    Lstsq(linear::LeastSquares),
    /// Invert A
    Inv(linear::Inverse),
    /// Print the determinant of A, with its sign and logarithm
    Det(linear::Determinant),
    /// Factor A, and save `lu` and `piv` as SciPy's lu_factor gives them
    Lu(linear::Lu),
    /// Find the L of A = L·Lᴴ; an .npz gets `c` and `lower` as SciPy's cho_factor gives them
    Cholesky(linear::Cholesky),
    /// Factor A, and save `q` and `r` as NumPy's qr gives them
    Qr(linear::Qr),
    /// A statistic of each window along a series, such as its mean or its standard deviation
    Window(window::Window),
    /// A weighted sum over each window along a series, or around each cell of a grid
    Stencil(window::Stencil),
    /// An exponentially weighted mean along a series, as in pandas
    Ewm(window::Ewm),
    /// Run a program with its BLAS and LAPACK calls sent here, such as `run -- python script.py`
    Run(run::Run),
    /// Time tilewright beside cuBLAS, cuSOLVER or OpenBLAS
    #[cfg(feature = "checks")]
    Bench(crate::bench::Bench),
    /// Run the conformance suite on this machine's devices
    #[cfg(feature = "checks")]
    Selftest(crate::selftest::Selftest),
    /// Show the devices, the compiler and the cache, and how to get what is missing
    Info,
    /// Print a script that completes commands and flags in this shell
    Completions {
        /// The shell that will read it
        shell: Shell,
    },
}

pub fn print_completions(shell: Shell) -> Result<()> {
    // The generator panics if a write fails.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "tilewright", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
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
#[command(next_help_heading = "Device")]
pub struct DeviceFlags {
    /// Where to compute: auto, cpu, cuda or cuda:N
    #[arg(long, global = true, default_value = "auto")]
    device: DeviceName,
    /// Threads for work on the CPU [default: TILEWRIGHT_THREADS, or all cores]
    #[arg(long, global = true, value_name = "P", value_parser = tilewright_io::flags::positive)]
    pub threads: Option<usize>,
    /// The arithmetic for products: auto, or native for plain multiply-adds
    #[arg(long, global = true, default_value = "auto", value_parser = one_of(Precision::ALL))]
    precision: Precision,
    /// How data gets to a GPU and back. The managed modes have not been run on hardware
    #[arg(long, global = true, value_name = "MODE", default_value = "auto", value_parser = one_of(Memory::ALL))]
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
        self.configure(self.device.0.parse()?)
    }

    /// Here `auto` means the GPU if there is one, so that a benchmark's row runs where its name says.
    #[cfg(feature = "checks")]
    pub fn open_without_choice(&self) -> Result<Device> {
        let is_gpu = self.device.0 == "auto" && tilewright::internal::gpu_of(&Device::auto())?.is_some();
        if is_gpu { self.configure(Device::cuda(0)?) } else { self.open() }
    }

    fn configure(&self, device: Device) -> Result<Device> {
        let device = device.with_precision(self.precision).with_memory(self.memory);
        let device = self.memory_limit.map_or(Ok(device.clone()), |limit| device.with_memory_limit(limit))?;
        Ok(match self.threads {
            Some(threads) => device.with_threads(threads)?,
            None => device,
        })
    }
}

pub const FLOATS: &[DType] = &[DType::F32, DType::F64];
pub const SCALARS: &[DType] = &[DType::F32, DType::F64, DType::Complex64, DType::Complex128];

#[cfg(test)]
mod tests {
    use super::*;

    fn describe(command: &clap::Command, path: &str, lines: &mut Vec<String>) {
        lines.push(path.into());
        for argument in command.get_arguments().filter(|argument| argument.get_id() != "help") {
            let short = argument.get_short().map(|letter| format!("-{letter}"));
            let values: Vec<_> =
                argument.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect();
            let values = (argument.get_action().takes_values() && !values.is_empty()).then(|| values.join("|"));
            let default = argument.get_default_values().iter().map(|value| format!("(default {})", value.display()));
            let required = argument.is_required_set().then(|| "(required)".into());
            let words = short.into_iter().chain([argument.to_string()]).chain(values).chain(default).chain(required);
            lines.push(format!("    {}", words.collect::<Vec<_>>().join(" ")));
        }
        for below in command.get_subcommands().filter(|below| below.get_name() != "help") {
            describe(below, &format!("{path} {}", below.get_name()), lines);
        }
    }

    #[test]
    fn the_flags_are_those_of_the_snapshot() {
        let (mut command, mut lines) = (Arguments::command(), Vec::new());
        command.build();
        describe(&command, "tilewright", &mut lines);
        expect_test::expect_file!["../../../api/command-line.txt"].assert_eq(&(lines.join("\n") + "\n"));
    }
}
