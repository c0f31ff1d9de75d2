//! `bench`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use tilewright::DType;
use tilewright_bench::one_of;
use tilewright_bench::report::Report;
use tilewright_bench::{Effort, Runner, auto, classic, factors, gemm, grid, lu, transfer, window};

use crate::arguments::{ALL_TYPES, DeviceFlags, FLOATS};
use crate::output::check_report;

#[derive(clap::Args)]
pub struct Bench {
    #[command(subcommand)]
    workload: Workload,
    /// Element types [default: f32,f64, or each classic workload's own]
    #[arg(long, global = true, value_delimiter = ',', value_parser = one_of(ALL_TYPES))]
    dtype: Vec<DType>,
    /// Save every sample, with the machine's description, as JSON
    #[arg(long, global = true, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Save charts and tables as one HTML page
    #[arg(long, global = true, value_name = "FILE.html")]
    report: Option<PathBuf>,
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
    /// Cholesky factorisation, beside cuSOLVER or OpenBLAS
    Cholesky(factors::Options),
    /// QR factorisation, beside cuSOLVER or OpenBLAS
    Qr(factors::Options),
    /// Windows and stencils, beside a copy of as many bytes
    Window(window::Options),
    /// Stencils on grids, beside a copy for each step
    Grid(grid::Options),
    /// Products from host memory and back, in each memory mode, beside plain copies and cuBLASXt
    Transfer(transfer::Options),
    /// The choice that `auto` makes, beside the CPU and the GPU
    Auto(auto::Options),
    /// Five classic CUDA programs, beside the tuned path and the vendor's
    Classic(classic::Options),
}

pub fn run(command: &Bench) -> Result<()> {
    command.json.iter().try_for_each(|path| check_report(path, "json"))?;
    command.report.iter().try_for_each(|path| check_report(path, "html"))?;
    ensure!(command.json.is_none() || command.json != command.report, "--json and --report name the same file");
    let mut runner = Runner::new(command.device.open_without_choice()?, command.effort, |result| {
        Ok(write!(std::io::stdout(), "{result}")?)
    })?;
    let dtypes = if command.dtype.is_empty() { FLOATS } else { &command.dtype };
    match &command.workload {
        Workload::Gemm(options) => gemm::run(&mut runner, options, dtypes)?,
        Workload::Lu(options) => lu::run(&mut runner, options, dtypes)?,
        Workload::Cholesky(options) => factors::run(&mut runner, factors::Kind::Cholesky, options, dtypes)?,
        Workload::Qr(options) => factors::run(&mut runner, factors::Kind::Qr, options, dtypes)?,
        Workload::Window(options) => window::run(&mut runner, options, dtypes)?,
        Workload::Grid(options) => grid::run(&mut runner, options, dtypes)?,
        Workload::Transfer(options) => transfer::run(&mut runner, options, dtypes)?,
        Workload::Auto(options) => auto::run(&mut runner, options, dtypes)?,
        Workload::Classic(options) => classic::run(&mut runner, options, &command.dtype)?,
    }
    if command.json.is_some() || command.report.is_some() {
        runner.measure_ceilings()?;
    }
    let report = runner.finish();
    for (path, render) in [(&command.json, Report::to_json as fn(_) -> _), (&command.report, Report::to_html)] {
        if let Some(path) = path {
            let text = render(&report)?;
            tilewright_io::internal::write_atomically(path, |file| file.write_all(text.as_bytes()))?;
        }
    }
    if let Some((problem, ratio)) = report.worst().filter(|_| report.comparisons.len() > 1) {
        writeln!(std::io::stdout(), "worst ratio: {ratio:.2}× on {problem}")?;
    }
    writeln!(std::io::stdout(), "measured on {}", report.machine)?;
    ensure!(report.failures() == 0, "{} results failed their checks", report.failures());
    Ok(())
}
