//! k-stencil: each output is the sum of k + 1 neighbours.

use std::ffi::CStr;
use std::iter::Sum;

use anyhow::{Context, Result, ensure};
use tilewright::internal::{Gpu, Launch, Source, Variant};
use tilewright::{DType, DeviceMat, Element, Mat, cuda_source};
use tilewright_conformance::data::Random;

use super::compare::check_entries;
use super::{Options, Side, without_gpu};
use crate::copy::Copier;
use crate::method::{Method, repeatable};
use crate::report::{Findings, Role};
use crate::runner::Schedule;
use crate::{Runner, host, window};

static SOURCE: Source = cuda_source!("stencil.cu");

const KERNELS: [(&str, &CStr); 2] = [("shared memory", c"shared_memory"), ("register cache", c"register_cache")];

pub(super) trait Summand: Element + From<i8> + Sum + num_traits::AsPrimitive<f64> {}
impl<T: Element + From<i8> + Sum + num_traits::AsPrimitive<f64>> Summand for T {}

/// Fewer threads for the most outputs, so that a block's tile fits in any card's shared memory.
fn threads(outputs: usize) -> usize {
    if outputs > 16 { 128 } else { 256 }
}

fn variant(dtype: DType, k: usize, outputs: usize) -> Variant {
    Variant::new(&SOURCE, dtype).number("K", k).number("OUTPUTS", outputs).number("THREADS", threads(outputs))
}

pub(super) fn variants() -> Vec<Variant> {
    vec![
        variant(DType::I32, 3, 1),
        variant(DType::F32, 0, 8),
        variant(DType::F64, 5000, 16),
        variant(DType::I64, 40, 32),
    ]
}

/// A series of small whole numbers, whose sums are exact in every type.
struct Input<T: Element> {
    series: Mat<T>,
    /// Running totals, from which each right answer is one exact subtraction.
    totals: Vec<f64>,
}

impl<T: Summand> Input<T> {
    fn new(series: Mat<T>) -> Self {
        let mut totals = vec![0.0; series.rows() + 1];
        series.as_slice().iter().enumerate().for_each(|(i, value)| totals[i + 1] = totals[i] + value.as_());
        Self { series, totals }
    }

    fn check(&self, k: usize, sums: &Mat<T>) -> Result<()> {
        let (count, sums) = (self.series.rows() - k, sums.as_slice());
        ensure!(sums.len() == count, "there are {} sums, not {count}", sums.len());
        check_entries((count, 1), |i, _| {
            Some((sums[i], self.totals[i + k + 1] - self.totals[i])).filter(|(found, wanted)| found.as_() != *wanted)
        })
    }
}

pub(super) fn run<T: Summand>(runner: &mut Runner, options: &Options) -> Result<()> {
    let (len, k) = (options.len.unwrap_or(if runner.effort.quick { 1 << 20 } else { 1 << 26 }), options.k);
    ensure!(k < len, "k is {k}, but must be less than the length, which is {len}");
    let original = Input::new(Mat::from_fn(len, 1, |i, _| T::from((i % 17) as i8))?);
    let random = Input::new(Random::new(1).matrix(len, 1, |rng| T::from(rng.i8(..)))?);
    let (timed, other) = options.timed_first(&original, &random);
    let setting = |side| Setting { side, k, show: options.show, timed, other };

    let mut methods = Vec::new();
    if let Some(side) = Side::gpu(runner) {
        let (gpu, setting) = (side.gpu.context("a GPU")?, setting(side));
        for (name, entry) in KERNELS {
            let slide =
                move |series: &_, sums: &mut _| launch(gpu, entry, options.outputs_per_thread.into(), series, sums);
            methods.push(setting.method(name, Role::Textbook, slide)?);
        }
        methods.extend(setting.tuned()?);
    } else {
        methods.extend(without_gpu(KERNELS.map(|(name, _)| name), "copy"));
    }
    let cpu = setting(Side::cpu(runner)?);
    methods.push(match options.too_slow("CPU plain loop", (len - k) as f64 * k as f64) {
        Some(skipped) => skipped,
        None => cpu.method("plain loop", Role::Textbook, plain_loop)?,
    });
    methods.extend(cpu.tuned()?);

    let mut problem = window::problem("k-stencil", T::DTYPE, len, k + 1);
    problem.variant += &format!(", {} to a thread, {}", options.outputs_per_thread, options.input_name(runner));
    let mut comparison =
        runner.measure(problem, methods, Schedule { samples: options.repetitions, ..runner.schedule() })?;
    comparison
        .rows
        .iter_mut()
        .for_each(|row| row.add_figure("ms trimmed mean", row.trimmed_mean().map(|mean| 1e3 * mean)));
    runner.record(comparison)
}

fn plain_loop<T: Summand>(series: &DeviceMat<T>, sums: &mut DeviceMat<T>) -> Result<()> {
    let windows = host::values(series)?.windows(series.rows() - sums.rows() + 1);
    host::values_mut(sums)?.iter_mut().zip(windows).for_each(|(sum, window)| *sum = window.iter().copied().sum());
    Ok(())
}

fn launch<T: Element>(
    gpu: &'static Gpu,
    entry: &'static CStr,
    outputs: usize,
    series: &DeviceMat<T>,
    sums: &mut DeviceMat<T>,
) -> Result<()> {
    let kernel = gpu.kernel(variant(T::DTYPE, series.rows() - sums.rows(), outputs), entry)?;
    let launch = Launch::new(sums.rows().div_ceil(threads(outputs) * outputs), threads(outputs));
    // SAFETY: both are columns on this GPU, and K is the difference of their lengths.
    Ok(unsafe { kernel.launch(launch, &[&series.as_ptr(), &series.rows(), &sums.as_mut_ptr()]) }?)
}

/// What all methods on one side share.
#[derive(Clone)]
struct Setting<'a, T: Element> {
    side: Side,
    k: usize,
    show: usize,
    timed: &'a Input<T>,
    other: &'a Input<T>,
}

impl<'a, T: Summand> Setting<'a, T> {
    fn method(
        &self,
        name: &str,
        role: Role,
        slide: impl Fn(&DeviceMat<T>, &mut DeviceMat<T>) -> Result<()> + Clone + 'a,
    ) -> Result<Method<'a>> {
        let Self { side: Side { device, .. }, k, show, timed, other } = self.clone();
        let downloader = device.clone();
        // No window sums to -1 in the original input, and few do in the random one, so an unwritten output shows.
        let place = move |input: &Input<T>| {
            anyhow::Ok((device.upload(&input.series)?, device.upload(vec![T::from(-1); input.series.rows() - k])?))
        };
        let (state, slide_again) = (place(timed)?, slide.clone());
        let check = move |(_, sums): &(_, DeviceMat<T>)| {
            let sums = downloader.download(sums)?;
            timed.check(k, &sums)?;
            let (series, mut again) = place(other)?;
            slide_again(&series, &mut again)?;
            other.check(k, &again.download()?).context("on the other input")?;
            Ok(Findings::default().with("mismatches", 0.0).showing(&sums, show))
        };
        let job = repeatable(state, move |(series, sums)| slide(series, sums), check);
        Ok(Method::new(self.side.label(name), role, self.side.gpu.is_some(), job))
    }

    /// The library, and a copy of as many bytes.
    fn tuned(&self) -> Result<[Method<'a>; 2]> {
        let (device, width, series) = (self.side.device.clone(), self.k + 1, &self.timed.series);
        let slide = move |series: &DeviceMat<T>, sums: &mut DeviceMat<T>| {
            *sums = device.window_sum(series, width)?;
            Ok(())
        };
        let bytes = (series.rows() - width / 2) * size_of::<T>();
        let copy = Copier::new(self.side.gpu, &self.side.device, bytes)?.method(bytes, 1)?;
        Ok([self.method("tilewright", Role::Ours, slide)?, Method { name: self.side.label("copy"), ..copy }])
    }
}
