//! Windows and stencils, beside a copy that moves as many bytes.

use anyhow::{Context, Result, bail, ensure};
use tilewright::{DType, Decay, Device, DeviceMat, Element, Float, Mat, MatRef, WindowOptions};
use tilewright_conformance::data::Random;
use tilewright_conformance::reference::moments::{Statistic, check_decayed, quantised};
use tilewright_conformance::reference::window::{Exact, Operation, Windows};

use crate::Runner;
use crate::copy::Copier;
use crate::method::{Method, repeatable};
use crate::report::{Findings, Problem, Role, Work};

/// What is timed.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Timed {
    Sum,
    Mean,
    Min,
    Max,
    /// A stencil with as many weights as the width, for floats
    Weighted,
    /// The variance, for floats
    Var,
    /// The correlation of two series, for floats
    Corr,
    /// The exponentially weighted mean whose span is the width, for floats
    Ewm,
}

/// The flags of `bench window`.
#[derive(Debug, clap::Args)]
pub struct Options {
    /// Values in all series together [default: 2^28 on a GPU, 2^25 on the CPU]
    #[arg(long, value_name = "N", value_parser = crate::positive)]
    len: Option<usize>,
    /// Widths of the window
    #[arg(long, value_delimiter = ',', default_value = "4,32,1024,65536", value_parser = crate::positive)]
    widths: Vec<usize>,
    /// What to compute over each window
    #[arg(long, value_delimiter = ',', value_enum, default_value = "sum")]
    operations: Vec<Timed>,
    /// Slide down this many columns of a row-major matrix, which is the strided axis
    #[arg(long, value_name = "COUNT", default_value_t = 1, value_parser = crate::positive)]
    series: usize,
}

/// Runs the benchmark for each of `dtypes`.
pub fn run(runner: &mut Runner, options: &Options, dtypes: &[DType]) -> Result<()> {
    dtypes.iter().try_for_each(|dtype| match dtype {
        DType::F32 => compare::<f32>(runner, options, Some(of_floats)),
        DType::F64 => compare::<f64>(runner, options, Some(of_floats)),
        DType::I32 => compare::<i32>(runner, options, None),
        DType::I64 => compare::<i64>(runner, options, None),
        _ => bail!("there is no window benchmark for {dtype}"),
    })
}

pub(crate) fn problem(workload: &str, dtype: DType, len: usize, width: usize) -> Problem {
    let work = Work::Bytes(((2 * len + 1 - width) * dtype.size()) as f64);
    let (workload, dtype, variant) = (workload.into(), dtype.to_string(), format!("of {len} values"));
    Problem { workload, dtype, variant, shape: format!("width {width}"), size: width as f64, work }
}

/// Random series, on the host and on the device.
struct Series<T: Element> {
    device: Device,
    host: Mat<T>,
    resident: DeviceMat<T>,
}

type OfFloats<T> = for<'a> fn(&'a Series<T>, Timed, usize) -> Result<Method<'a>>;

fn compare<T: Exact>(runner: &mut Runner, options: &Options, of_floats: Option<OfFloats<T>>) -> Result<()> {
    let default_len = match (runner.effort.quick, runner.gpu) {
        (true, _) => 1 << 20,
        (false, Some(_)) => 1 << 28,
        (false, None) => 1 << 25,
    };
    let (len, count) = (options.len.unwrap_or(default_len) / options.series, options.series);
    let host = Random::new(1).matrix(len, count, T::draw)?;
    let series = Series { device: runner.device.clone(), resident: runner.device.upload(&host)?, host };
    let most_bytes = len * count * (size_of::<T>() + size_of::<T::Mean>().max(2 * size_of::<T>())) / 2;
    let copier = Copier::new(runner.gpu, &runner.device, most_bytes)?;
    for (&timed, &width) in
        options.operations.iter().flat_map(|timed| options.widths.iter().map(move |width| (timed, width)))
    {
        ensure!(width <= len, "a width of {width} does not fit in {len} values");
        let ours = match timed {
            Timed::Sum => series.method(Operation::Sum, width, move |device, input| device.window_sum(input, width)),
            Timed::Mean => series.method(Operation::Mean, width, move |device, input| device.window_mean(input, width)),
            Timed::Min => series.method(Operation::Min, width, move |device, input| device.window_min(input, width)),
            Timed::Max => series.method(Operation::Max, width, move |device, input| device.window_max(input, width)),
            Timed::Weighted | Timed::Var | Timed::Corr | Timed::Ewm => {
                of_floats.context("this operation needs f32 or f64")?(&series, timed, width)?
            }
        };
        let result_bytes = if timed == Timed::Mean { size_of::<T::Mean>() } else { size_of::<T>() };
        let (inputs, results) =
            (1 + usize::from(timed == Timed::Corr), if timed == Timed::Ewm { len } else { len + 1 - width });
        let bytes = count * (inputs * len * size_of::<T>() + results * result_bytes);
        let mut problem = Problem { work: Work::Bytes(bytes as f64), ..problem("window", T::DTYPE, len, width) };
        let name = format!("{timed:?}").to_lowercase();
        problem.variant =
            if count == 1 { format!("{name} {}", problem.variant) } else { format!("{name} down {len}×{count}") };
        runner.compare(problem, vec![ours, copier.method(bytes / 2, 1)?])?;
    }
    Ok(())
}

impl<T: Exact> Series<T> {
    fn method<'a, U: Exact>(
        &'a self,
        operation: Operation,
        width: usize,
        slide: impl Fn(&Device, &DeviceMat<T>) -> tilewright::Result<DeviceMat<U>> + 'a,
    ) -> Method<'a> {
        self.timing(slide, move |results| Windows::full(width).check(operation, self.host.view(), results))
    }

    /// The library's call, with the allocation of its result.
    fn timing<'a, U: Element>(
        &'a self,
        slide: impl Fn(&Device, &DeviceMat<T>) -> tilewright::Result<DeviceMat<U>> + 'a,
        check: impl Fn(MatRef<U>) -> Result<()> + 'a,
    ) -> Method<'a> {
        let job = repeatable(
            None,
            move |results| {
                *results = None;
                *results = Some(slide(&self.device, &self.resident)?);
                Ok(())
            },
            move |results| {
                check(results.as_ref().context("no results")?.download()?.view()).map(|()| Findings::default())
            },
        );
        Method::new("tilewright", Role::Ours, self.resident.cuda_stream().is_some(), job)
    }
}

fn of_floats<T: Float + Exact>(series: &Series<T>, timed: Timed, width: usize) -> Result<Method<'_>> {
    let statistic = match timed {
        Timed::Var => Statistic::Variance,
        Timed::Corr => Statistic::Correlation,
        Timed::Ewm => {
            let check = move |results: MatRef<T>| check_decayed(2.0 / (width + 1) as f64, series.host.view(), results);
            return Ok(series.timing(move |device, input| device.ewm_mean(input, Decay::Span(width as f64)), check));
        }
        _ => return weighted(series, width),
    };
    // The second series are the first, a row later.
    let (rows, cols) = series.host.shape();
    let host = Mat::from_fn(rows + 1, cols, |i, j| quantised::<T>(series.host[(i.min(rows - 1), j)].widen()))?;
    let resident = series.device.upload(&host)?;
    let slide = move |device: &Device, _: &DeviceMat<T>| {
        let pair = [resident.view().block(0..rows, 0..cols)?, resident.view().block(1..rows + 1, 0..cols)?];
        statistic.compute(device, pair, width, WindowOptions::new())
    };
    Ok(series.timing(slide, move |results| {
        let pair = [host.view().block(0..rows, 0..cols)?, host.view().block(1..rows + 1, 0..cols)?];
        statistic.check((Windows::full(width), 1), (pair, 0.0), results)
    }))
}

fn weighted<T: Float + Exact>(series: &Series<T>, width: usize) -> Result<Method<'_>> {
    let weights = Random::new(2).uniform::<T>(width, 1)?;
    let resident = series.device.upload(&weights)?;
    // An odd step meets every place in a tile.
    let check = move |results: MatRef<T>| {
        Windows::full(width).check_weighted(weights.as_slice(), series.host.view(), results, (2 * width) | 1)
    };
    Ok(series.timing(move |device, input| device.stencil(input, &resident), check))
}
