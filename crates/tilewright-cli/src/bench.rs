//! `bench`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Parser;
use tilewright::DType;
use tilewright_bench::report::Report;
use tilewright_bench::{Effort, Runner, auto, classic, factors, gemm, grid, lu, transfer, window};
use tilewright_io::flags::one_of;

use crate::arguments::{DeviceFlags, FLOATS, SCALARS};
use crate::output::check_report;

#[derive(clap::Args)]
pub struct Bench {
    #[command(subcommand)]
    workload: Workload,
    /// For `--dtype` before the workload's name. Each workload lists its own.
    #[arg(long, global = true, hide = true, value_delimiter = ',', value_parser = one_of(ALL_TYPES))]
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

const ALL_TYPES: &[DType] = &[DType::F32, DType::F64, DType::Complex64, DType::Complex128, DType::I32, DType::I64];
const REALS: &[DType] = &[DType::F32, DType::F64, DType::I32, DType::I64];

fn types(offered: &'static [DType]) -> clap::Arg {
    let flag =
        clap::Arg::new("dtype").long("dtype").value_name("DTYPE").value_delimiter(',').action(clap::ArgAction::Append);
    flag.value_parser(one_of(offered)).help("Element types [default: f32,f64, or each classic workload's own]")
}

#[derive(clap::Parser)]
enum Workload {
    /// Every kind of operation, checked and timed. With --quick it takes about a minute
    #[command(arg = types(FLOATS))]
    All,
    /// Products, beside cuBLAS or OpenBLAS
    #[command(arg = types(SCALARS))]
    Gemm(gemm::Options),
    /// LU factorisation, beside cuSOLVER or OpenBLAS
    #[command(arg = types(SCALARS))]
    Lu(lu::Options),
    /// Cholesky factorisation, beside cuSOLVER or OpenBLAS
    #[command(arg = types(SCALARS))]
    Cholesky(factors::Options),
    /// QR factorisation, beside cuSOLVER or OpenBLAS
    #[command(arg = types(SCALARS))]
    Qr(factors::Options),
    /// Windows and stencils, beside a copy of as many bytes
    #[command(arg = types(REALS))]
    Window(window::Options),
    /// Stencils on grids, beside a copy for each step
    #[command(arg = types(FLOATS))]
    Grid(grid::Options),
    /// Products from host memory and back, in each memory mode, beside plain copies and cuBLASXt
    #[command(arg = types(FLOATS))]
    Transfer(transfer::Options),
    /// The choice that `auto` makes, beside the CPU and the GPU
    #[command(arg = types(FLOATS))]
    Auto(auto::Options),
    /// Five classic CUDA programs, beside the tuned path and the vendor's
    #[command(arg = types(REALS))]
    Classic(classic::Options),
}

/// The benchmarks that `all` runs. Quick ones on a GPU are still large enough to show its speed.
fn survey(runner: &Runner) -> Vec<&'static str> {
    let usual = vec!["gemm", "lu", "cholesky", "qr", "window --operations sum,mean,var", "grid"];
    if !runner.is_quick_on_gpu() {
        return usual;
    }
    vec![
        "gemm --sizes 256,1024,4096",
        "lu --sizes 1024,4096",
        "cholesky --sizes 1024,4096",
        "qr --sizes 2048",
        "window --operations sum,mean,var --widths 256 --len 33554432",
        "grid --sides 4096,256 --points 5,7",
    ]
}

impl Workload {
    /// `named` has the types that were asked for.
    fn run(&self, runner: &mut Runner, named: &[DType]) -> Result<()> {
        let dtypes = if named.is_empty() { FLOATS } else { named };
        match self {
            Self::All => survey(runner).into_iter().try_for_each(|words| {
                Self::try_parse_from(["bench"].into_iter().chain(words.split(' ')))?.run(runner, named)
            }),
            Self::Gemm(options) => gemm::run(runner, options, dtypes),
            Self::Lu(options) => lu::run(runner, options, dtypes),
            Self::Cholesky(options) => factors::run(runner, factors::Kind::Cholesky, options, dtypes),
            Self::Qr(options) => factors::run(runner, factors::Kind::Qr, options, dtypes),
            Self::Window(options) => window::run(runner, options, dtypes),
            Self::Grid(options) => grid::run(runner, options, dtypes),
            Self::Transfer(options) => transfer::run(runner, options, dtypes),
            Self::Auto(options) => auto::run(runner, options, dtypes),
            Self::Classic(options) => classic::run(runner, options, named),
        }
    }
}

pub fn run(command: &Bench) -> Result<()> {
    command.json.iter().try_for_each(|path| check_report(path, "json"))?;
    command.report.iter().try_for_each(|path| check_report(path, "html"))?;
    ensure!(command.json.is_none() || command.json != command.report, "--json and --report name the same file");
    let mut runner = Runner::new(command.device.open_without_choice()?, command.effort, |result| {
        Ok(write!(std::io::stdout(), "{result}")?)
    })?;
    command.workload.run(&mut runner, &command.dtype)?;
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
