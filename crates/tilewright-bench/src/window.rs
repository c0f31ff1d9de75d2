//! Window sums, beside a copy that moves as many bytes.

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;
use tilewright::internal::{Gpu, check, driver};
use tilewright::{DType, Device, DeviceMat, Element, Mat};
use tilewright_conformance::data::Random;
use tilewright_conformance::reference::window::{Exact, check_sums};

use crate::Runner;
use crate::method::{Method, repeatable};
use crate::report::{Findings, Problem, Role, Work};

/// The flags of `bench window`.
#[derive(Debug, clap::Args)]
pub struct Options {
    /// Values in the series [default: 2^28 on a GPU, 2^25 on the CPU]
    #[arg(long, value_name = "N", value_parser = crate::positive)]
    len: Option<usize>,
    /// Widths of the window
    #[arg(long, value_delimiter = ',', default_value = "4,32,1024,65536", value_parser = crate::positive)]
    widths: Vec<usize>,
}

/// Runs the benchmark for each of `dtypes`.
pub fn run(runner: &mut Runner, options: &Options, dtypes: &[DType]) -> Result<()> {
    dtypes.iter().try_for_each(|dtype| match dtype {
        DType::F32 => compare::<f32>(runner, options),
        DType::F64 => compare::<f64>(runner, options),
        DType::I32 => compare::<i32>(runner, options),
        DType::I64 => compare::<i64>(runner, options),
        _ => bail!("there is no window benchmark for {dtype}"),
    })
}

pub(crate) fn problem(workload: &str, dtype: DType, len: usize, width: usize) -> Problem {
    let work = Work::Bytes(((2 * len + 1 - width) * dtype.size()) as f64);
    let (workload, dtype, variant) = (workload.into(), dtype.to_string(), format!("of {len} values"));
    Problem { workload, dtype, variant, shape: format!("width {width}"), size: width as f64, work }
}

fn compare<T: Exact>(runner: &mut Runner, options: &Options) -> Result<()> {
    let default_len = if runner.effort.quick {
        1 << 20
    } else if runner.gpu.is_some() {
        1 << 28
    } else {
        1 << 25
    };
    let series = Random::new(1).matrix(options.len.unwrap_or(default_len), 1, T::draw)?;
    let (device, len) = (runner.device.clone(), series.rows());
    let resident = device.upload(&series)?;
    for &width in &options.widths {
        ensure!(width <= len, "a width of {width} does not fit in {len} values");
        let check = |sums: &Mat<T>| check_sums(series.as_slice(), width, sums.as_slice()).map(|()| Findings::default());
        let methods =
            vec![ours(&device, &resident, width, check), copy(runner.gpu, &device, &series, len - width / 2)?];
        runner.compare(problem("window", T::DTYPE, len, width), methods)?;
    }
    Ok(())
}

/// The library's window sum, with the allocation of its result.
fn ours<'a, T: Element>(
    device: &'a Device,
    series: &'a DeviceMat<T>,
    width: usize,
    check: impl Fn(&Mat<T>) -> Result<Findings> + 'a,
) -> Method<'a> {
    let job = repeatable(
        None,
        move |sums| {
            *sums = None;
            *sums = Some(device.window_sum(series, width)?);
            Ok(())
        },
        move |sums| check(&sums.as_ref().context("no sums")?.download()?),
    );
    Method::new("tilewright", Role::Ours, series.cuda_stream().is_some(), job)
}

/// A copy of the first `len` values: by the driver on a GPU, and by all threads into a new allocation on the CPU.
pub(crate) fn copy<'a, T: Element>(
    gpu: Option<&'static Gpu>,
    device: &Device,
    series: &'a Mat<T>,
    len: usize,
) -> Result<Method<'a>> {
    const TASK: usize = 1 << 16;
    let values = &series.as_slice()[..len];
    let same = move |copy: &Mat<T>| {
        ensure!(copy.as_slice() == values, "the copy differs");
        Ok(Findings::default())
    };
    let Some(gpu) = gpu else {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(device.system_info()?.threads).build()?;
        let run = move |copy: &mut Mat<T>| {
            *copy = Mat::zeros(len, 1)?;
            let parts = copy.as_mut_slice().par_chunks_mut(TASK).zip(values.par_chunks(TASK));
            pool.install(|| parts.for_each(|(to, from)| to.copy_from_slice(from)));
            Ok(())
        };
        return Ok(Method::new("copy", Role::Peer, false, repeatable(Mat::zeros(0, 1)?, run, same)));
    };
    let source = device.upload(values)?;
    let run = move |copy: &mut DeviceMat<T>| device_copy(gpu, &source, copy);
    Ok(Method::new(
        "device copy",
        Role::Peer,
        true,
        repeatable(device.zeros(len, 1)?, run, move |copy| same(&copy.download()?)),
    ))
}

/// The driver's copy between two columns on `gpu`.
pub(crate) fn device_copy<T: Element>(gpu: &Gpu, source: &DeviceMat<T>, target: &mut DeviceMat<T>) -> Result<()> {
    ensure!(source.shape() == target.shape(), "the shapes do not agree");
    let (to, from, _current) = (target.as_mut_ptr() as u64, source.as_ptr() as u64, gpu.enter()?);
    // SAFETY: both matrices hold this many bytes.
    let status = unsafe { driver::cuMemcpyDtoDAsync_v2(to, from, source.rows() * size_of::<T>(), gpu.stream()) };
    Ok(check("cuMemcpyDtoD", status)?)
}
