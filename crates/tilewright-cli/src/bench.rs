//! `bench`.

use std::io::Write;

use anyhow::{Result, ensure};
use tilewright::DType;
use tilewright_bench::{Effort, Runner, gemm, lu, window};

use crate::arguments::{ALL_TYPES, DeviceFlags, FLOATS, dtype};

#[derive(clap::Args)]
pub struct Bench {
    #[command(subcommand)]
    workload: Workload,
    /// Element types [default: f32,f64]
    #[arg(long, global = true, value_delimiter = ',', value_parser = dtype(ALL_TYPES))]
    dtype: Vec<DType>,
    #[command(flatten)]
    effort: Effort,
    #[command(flatten)]
    device: DeviceFlags,
}

#[derive(clap::Subcommand)]
enum Workload {
    /// Products, beside cuBLAS or OpenBLAS
    Gemm(gemm::Options),
    /// LU factorisation, beside cuSOLVER or OpenBLAS
    Lu(lu::Options),
    /// Window sums, beside a copy of as many bytes
    Window(window::Options),
}

pub fn run(command: &Bench) -> Result<()> {
    let mut runner =
        Runner::new(command.device.open()?, command.effort, |result| Ok(write!(std::io::stdout(), "{result}")?))?;
    let dtypes = if command.dtype.is_empty() { FLOATS } else { &command.dtype };
    match &command.workload {
        Workload::Gemm(options) => gemm::run(&mut runner, options, dtypes)?,
        Workload::Lu(options) => lu::run(&mut runner, options, dtypes)?,
        Workload::Window(options) => window::run(&mut runner, options, dtypes)?,
    }
    let report = runner.finish();
    writeln!(std::io::stdout(), "measured on {}", report.machine)?;
    ensure!(report.failures() == 0, "{} results failed their checks", report.failures());
    Ok(())
}
