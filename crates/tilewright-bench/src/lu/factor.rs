//! LU factorisation, beside cuSOLVER or OpenBLAS.

use anyhow::{Context, Result, bail};
use tilewright::{DType, Device, DeviceMat, Float, Lu, LuOptions, Mat, Order, Pivoting, Resident};
use tilewright_conformance::data::Random;
use tilewright_conformance::reference::lu::{check_multipliers, probe_factors};

use crate::Runner;
use crate::method::{Method, consuming};
use crate::peers::Peers;
use crate::report::{Findings, Problem, Role, Work};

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
    /// Columns in each of tilewright's block steps
    #[arg(long, value_name = "B", value_parser = crate::positive)]
    block: Option<usize>,
}

/// Runs the benchmark for each of `dtypes`.
pub fn run(runner: &mut Runner, options: &Options, dtypes: &[DType]) -> Result<()> {
    let defaults: &[usize] = match (runner.effort.quick, runner.gpu) {
        (true, _) => &[128, 512],
        (false, Some(_)) => &[1024, 2048, 4096, 8192],
        (false, None) => &[256, 512, 1024, 2048],
    };
    for &dtype in dtypes {
        for &n in if options.sizes.is_empty() { defaults } else { &options.sizes } {
            match dtype {
                DType::F32 => compare::<f32>(runner, options, n)?,
                DType::F64 => compare::<f64>(runner, options, n)?,
                _ => bail!("LU needs f32 or f64, not {dtype}"),
            }
        }
    }
    Ok(())
}

pub(crate) fn problem(workload: &str, dtype: DType, n: usize, variant: String) -> Problem {
    let (workload, dtype, work) = (workload.into(), dtype.to_string(), Work::Flops(2.0 / 3.0 * (n as f64).powi(3)));
    Problem { workload, dtype, variant, shape: format!("{n}×{n}"), size: n as f64, work }
}

fn compare<T: Float>(runner: &mut Runner, options: &Options, n: usize) -> Result<()> {
    let mut a = Random::new(1).normal::<T>(n, n)?;
    if options.no_pivot {
        (0..n).for_each(|i| a[(i, i)] += T::narrow(2.0 * n as f64));
    }
    let check = |factors: &Mat<T>, pivots: &[usize]| {
        let factors = factors.view().to_mat(Order::RowMajor)?;
        check_multipliers(&factors)?;
        Ok(Findings::default().with("residual ratio", probe_factors(&a, &factors, pivots)?))
    };
    let (device, peers) = (runner.device.clone(), runner.peers.clone());
    let original = device.upload(&a)?;
    let pivoting = if options.no_pivot { Pivoting::None } else { Pivoting::Partial };
    let factoring = Factoring { device: &device, original: &original, pivoting, check: &check };
    let order = if options.col_major { Order::ColMajor } else { Order::RowMajor };
    let methods = vec![factoring.ours(order, options.block), factoring.peer(&peers)?];

    let variant = [(options.col_major, "col-major"), (options.no_pivot, "no-pivot")];
    let variant: Vec<_> = variant.into_iter().filter_map(|(set, word)| set.then_some(word)).collect();
    runner.compare(problem("lu", T::DTYPE, n, variant.join(" ")), methods)
}

/// Judges packed factors and their pivots, counted from 0.
pub(crate) type Check<'a, T> = dyn Fn(&Mat<T>, &[usize]) -> Result<Findings> + 'a;

/// A square matrix on a device, which each method factors a fresh copy of.
#[derive(Clone, Copy)]
pub(crate) struct Factoring<'a, T: Float> {
    pub device: &'a Device,
    pub original: &'a DeviceMat<T>,
    pub pivoting: Pivoting,
    pub check: &'a Check<'a, T>,
}

impl<'a, T: Float> Factoring<'a, T> {
    fn on_gpu(self) -> bool {
        self.original.cuda_stream().is_some()
    }

    pub fn ours(self, order: Order, block: Option<usize>) -> Method<'a> {
        let options = LuOptions::new().pivoting(self.pivoting);
        let options = block.map_or(options, |block| options.block_size(block));
        let job = consuming(
            (None::<DeviceMat<T>>, None::<Lu<T, Resident>>),
            move |(matrix, lu)| {
                *lu = None;
                *matrix = Some(self.original.view().to_mat(order)?);
                Ok(())
            },
            move |(matrix, lu)| {
                *lu = Some(self.device.lu_with(matrix.take().context("no matrix to factor")?, options)?);
                Ok(())
            },
            move |(_, lu)| {
                let lu = lu.as_ref().context("no factors")?;
                (self.check)(&lu.factors()?.download()?, lu.pivots())
            },
        );
        Method::new("tilewright", Role::Ours, self.on_gpu(), job)
    }

    /// The device's vendor library.
    pub fn peer(self, peers: &'a Peers) -> Result<Method<'a>> {
        type Getrf<'a, T> = Box<dyn FnMut(&mut DeviceMat<T>, &mut DeviceMat<i32>) -> Result<()> + 'a>;
        let (n, pivoting) = (self.original.rows(), self.pivoting == Pivoting::Partial);
        let name = if self.on_gpu() { "cuSOLVER" } else { "OpenBLAS" };
        let missing = |reason: &str| Ok(Method::missing(name, Role::Peer, self.on_gpu(), reason));
        let mut getrf: Getrf<T> = match (self.on_gpu().then(|| peers.cusolver()), pivoting) {
            (Some(Err(reason)), _) => return missing(reason),
            (Some(Ok(cusolver)), _) => {
                let mut workspace = self.device.zeros(cusolver.getrf_workspace(self.original)?, 1)?;
                // SAFETY: the workspace was sized for this shape, and all three are on the device.
                Box::new(move |a, pivots| unsafe { cusolver.getrf(a, &mut workspace, pivots, pivoting) })
            }
            (None, false) => return missing("it has no LU without pivoting"),
            (None, true) => match peers.openblas() {
                Ok(openblas) => Box::new(|a, pivots| openblas.getrf(a, pivots)),
                Err(reason) => return missing(reason),
            },
        };
        let no_exchanges: Vec<i32> = (1..=i32::try_from(n + 1)?).collect();
        let job = consuming(
            (self.original.view().to_mat(Order::ColMajor)?, self.device.upload(&no_exchanges)?),
            move |(matrix, _)| Ok(matrix.view_mut().copy_from(self.original)?),
            move |(matrix, pivots)| getrf(matrix, pivots),
            move |(matrix, pivots)| {
                let pivots: Vec<usize> =
                    pivots.download()?.as_slice()[..n].iter().map(|&row| (row - 1) as usize).collect();
                (self.check)(&matrix.download()?, &pivots)
            },
        );
        Ok(Method::new(name, Role::Peer, self.on_gpu(), job))
    }
}
