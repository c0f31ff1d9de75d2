//! The device that `auto` picks for host operands, beside both choices.

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use tilewright::{BatchRef, DType, Device, Float, Mat};
use tilewright_conformance::data::Random;
use tilewright_conformance::reference::lu::{THRESHOLD, backward_error, check_inverse};
use tilewright_conformance::reference::product::Update;
use tilewright_conformance::reference::window::{Exact, Operation as Reduction, Windows};

use crate::Runner;
use crate::method::{Method, producing};
use crate::report::{Findings, Problem, Role, Work};

/// Multiply-adds that are spent on checking a product.
const BUDGET: usize = 1 << 20;
/// The windows that are checked, at the end of the series.
const CHECKED_WINDOWS: usize = 1 << 14;
const WIDTH: usize = 32;
const BATCH_ORDER: usize = 32;
const THIN: usize = 32;

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Operation {
    /// n×n times n×n
    Product,
    /// n×n times n×32
    ThinProduct,
    /// Products of order 32, with n² values in each factor
    Batch,
    /// Factoring n×n, and one solve
    Solve,
    /// The inverses of matrices of order 32, with n² values in all
    Inverses,
    /// Sums of 32 over n² values
    Window,
    /// 32 weights over n² values
    Stencil,
}

/// The flags of `bench auto`.
#[derive(Debug, clap::Args)]
pub struct Options {
    /// The operations to sweep [default: all]
    #[arg(value_name = "OPERATION")]
    operations: Vec<Operation>,
    /// Values of n
    #[arg(long, value_delimiter = ',', value_name = "SIZES", value_parser = clap::value_parser!(u32).range(32..))]
    sizes: Vec<u32>,
}

/// Runs the sweep for each of `dtypes`.
pub fn run(runner: &mut Runner, options: &Options, dtypes: &[DType]) -> Result<()> {
    runner.gpu.context("the choice needs a GPU; `tilewright info` says what is missing")?;
    let sizes: &[u32] = match runner.effort.quick {
        _ if !options.sizes.is_empty() => &options.sizes,
        true => &[32, 700],
        false => &[32, 128, 256, 362, 512, 724, 1024, 1448, 2048, 2896, 4096],
    };
    for &operation in if options.operations.is_empty() { Operation::value_variants() } else { &options.operations } {
        for (&dtype, &n) in dtypes.iter().flat_map(|dtype| sizes.iter().map(move |n| (dtype, n))) {
            match dtype {
                DType::F32 => sweep::<f32>(runner, operation, n as usize)?,
                DType::F64 => sweep::<f64>(runner, operation, n as usize)?,
                _ => bail!("the sweep needs f32 or f64, not {dtype}"),
            }
        }
    }
    Ok(())
}

fn sweep<T: Float + Exact>(runner: &mut Runner, operation: Operation, n: usize) -> Result<()> {
    let (mut random, values) = (Random::new(1), n * n);
    let mut compare =
        |flops: usize, run: &dyn Fn(&Device) -> tilewright::Result<Mat<T>>, check: &dyn Fn(&Mat<T>) -> Result<()>| {
            let devices = [("CPU", Device::cpu()), ("GPU", runner.device.clone()), ("auto", Device::auto())];
            let method = |(name, device): (&str, Device)| {
                let is_default = runner.threads == Device::cpu().system_info()?.threads;
                let device = if is_default { device } else { device.with_threads(runner.threads)? };
                // The process is to be warm, with its kernels loaded.
                run(&device)?;
                let job = producing(move || Ok(run(&device)?), |result| check(result).map(|()| Findings::default()));
                // All three are timed by the host's clock, and against each other.
                Ok(Method::new(name, if name == "auto" { Role::Ours } else { Role::Peer }, false, job))
            };
            let methods = devices.into_iter().map(method).collect::<Result<_>>()?;
            let variant = operation.to_possible_value().context("a name")?.get_name().into();
            let (workload, dtype, shape) = ("auto".into(), T::DTYPE.to_string(), n.to_string());
            runner.compare(
                Problem { workload, dtype, variant, shape, size: n as f64, work: Work::Flops(flops as f64) },
                methods,
            )
        };
    match operation {
        Operation::Product | Operation::ThinProduct => {
            let cols = if matches!(operation, Operation::Product) { n } else { THIN };
            let (a, b) = (random.uniform::<T>(n, n)?, random.uniform(n, cols)?);
            let expected = Update::product(a.view(), b.view()).sampling(BUDGET);
            compare(2 * values * cols, &|device| device.matmul(&a, &b), &|c| expected.check(c.view()).map(drop))
        }
        Operation::Batch => {
            let len = values / BATCH_ORDER.pow(2);
            let (a, b) =
                (random.uniform::<T>(len * BATCH_ORDER, BATCH_ORDER)?, random.uniform(len * BATCH_ORDER, BATCH_ORDER)?);
            let (a, b) = (BatchRef::stacked(a.view(), len)?, BatchRef::stacked(b.view(), len)?);
            compare(2 * len * BATCH_ORDER.pow(3), &|device| device.matmul_batched(a, b), &|c| {
                let c = BatchRef::stacked(c.view(), len)?;
                (0..len).rev().step_by(len.div_ceil(16)).try_for_each(|index| {
                    let [Some(a), Some(b), Some(c)] = [a, b, c].map(|batch| batch.get(index)) else {
                        bail!("a short batch")
                    };
                    Update::product(a, b).check(c).map(drop)
                })
            })
        }
        Operation::Solve => {
            let (a, b) = (random.uniform::<T>(n, n)?, random.uniform(n, 1)?);
            compare(2 * values * n / 3, &|device| device.lu(&a)?.solve(&b), &|x| {
                let error = backward_error(a.view(), x, &b, 0)?;
                ensure!(error < THRESHOLD, "the backward error is {error}");
                Ok(())
            })
        }
        Operation::Inverses => {
            let (len, order) = (values / BATCH_ORDER.pow(2), BATCH_ORDER);
            let stack = random.uniform::<T>(len * order, order)?;
            let last =
                |stack: &Mat<T>| stack.view().block((len - 1) * order..len * order, 0..order)?.to_mat(stack.order());
            let run = |device: &Device| device.lu_batched(BatchRef::stacked(stack.view(), len)?)?.inverse();
            compare(2 * len * order.pow(3), &run, &|inverses| check_inverse(&last(&stack)?, &last(inverses)?))
        }
        Operation::Window | Operation::Stencil => {
            let (series, weights) = (random.uniform::<T>(values, 1)?, random.uniform::<T>(WIDTH, 1)?);
            let (first, is_sum) = (values.saturating_sub(CHECKED_WINDOWS), matches!(operation, Operation::Window));
            let run = |device: &Device| {
                if is_sum { device.window_sum(&series, WIDTH) } else { device.stencil(&series, &weights) }
            };
            compare(values * if is_sum { 1 } else { 2 * WIDTH }, &run, &|results| {
                let (series, results) =
                    (series.view().block(first..values, 0..1)?, results.view().block(first..results.rows(), 0..1)?);
                match is_sum {
                    true => Windows::full(WIDTH).check(Reduction::Sum, series, results),
                    false => Windows::full(WIDTH).check_weighted(weights.as_slice(), series, results, 1),
                }
            })
        }
    }
}
