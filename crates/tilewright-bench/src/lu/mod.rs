//! LU factorisations and solves, beside cuSOLVER, cuBLAS or OpenBLAS.

mod batch;
mod factor;
mod solve;

use anyhow::Result;
use tilewright::{DType, Order, Scalar};

pub(crate) use factor::{Check, Factoring};

use crate::Runner;
use crate::report::{Problem, Work};

/// The flags of `bench lu`.
#[derive(Debug, clap::Args)]
pub struct Options {
    /// Orders of the matrices
    #[arg(long, value_delimiter = ',', value_name = "SIZES", value_parser = crate::positive)]
    sizes: Vec<usize>,
    /// Give tilewright a column-major matrix, as the peers always get
    #[arg(long)]
    col_major: bool,
    /// Factor a diagonally dominant matrix without row exchanges
    #[arg(long)]
    no_pivot: bool,
    /// Factor a narrow RBF kernel plus 0.01·I, in place of a Gaussian matrix
    #[arg(long, conflicts_with_all = ["no_pivot", "solve", "inverse", "refine", "batch"])]
    kernel: bool,
    /// Columns in each of tilewright's block steps
    #[arg(long, value_name = "B", value_parser = crate::positive)]
    block: Option<usize>,
    /// Time the solve from the factors, with this many right sides
    #[arg(long, value_name = "SIDES", value_parser = crate::positive, conflicts_with_all = ["no_pivot", "block"])]
    solve: Option<usize>,
    /// Time the inverse from the factors
    #[arg(long, conflicts_with_all = ["no_pivot", "block", "solve", "refine", "batch"])]
    inverse: bool,
    /// Time the mixed-precision solve of an f64 system, beside the peer's factor and solve in f64
    #[arg(long, conflicts_with_all = ["no_pivot", "block"])]
    refine: bool,
    /// Factor this many matrices in one call
    #[arg(long, value_name = "COUNT", value_parser = crate::positive, conflicts_with_all = ["no_pivot", "block", "solve", "refine"])]
    batch: Option<usize>,
}

/// Runs the benchmark for each of `dtypes`.
pub fn run(runner: &mut Runner, options: &Options, dtypes: &[DType]) -> Result<()> {
    let defaults = if options.batch.is_some() { &[4, 8, 16, 32, 64] } else { usual_orders(runner) };
    for &dtype in if options.refine { &[DType::F64] } else { dtypes } {
        for &n in if options.sizes.is_empty() { defaults } else { &options.sizes } {
            if options.refine {
                solve::compare_refined(runner, options, n)?;
            } else {
                with_scalar!(dtype, T => compare::<T>(runner, options, n)?);
            }
        }
    }
    Ok(())
}

pub(crate) fn usual_orders(runner: &Runner) -> &'static [usize] {
    match (runner.effort.quick, runner.gpu) {
        (true, _) => &[128, 512],
        (false, Some(_)) => &[1024, 2048, 4096, 8192],
        (false, None) => &[256, 512, 1024, 2048],
    }
}

fn compare<T: Scalar>(runner: &mut Runner, options: &Options, n: usize) -> Result<()> {
    match (options.batch, options.solve) {
        _ if options.inverse => solve::compare_inverses::<T>(runner, options, n),
        (Some(len), _) => batch::compare::<T>(runner, options, n, len),
        (_, Some(sides)) => solve::compare::<T>(runner, options, n, sides),
        _ => factor::compare::<T>(runner, options, n),
    }
}

impl Options {
    fn order(&self) -> Order {
        if self.col_major { Order::ColMajor } else { Order::RowMajor }
    }

    fn variant(&self) -> String {
        let words = [(self.col_major, "col-major"), (self.no_pivot, "no-pivot"), (self.kernel, "kernel")];
        words.into_iter().filter_map(|(is_set, word)| is_set.then_some(word)).collect::<Vec<_>>().join(" ")
    }
}

pub(crate) fn problem(workload: &str, dtype: DType, n: usize, variant: String) -> Problem {
    let (workload, dtype, work) =
        (workload.into(), dtype.to_string(), Work::multiply_adds(dtype, (n as f64).powi(3) / 3.0));
    Problem { workload, dtype, variant, shape: format!("{n}×{n}"), size: n as f64, work }
}
