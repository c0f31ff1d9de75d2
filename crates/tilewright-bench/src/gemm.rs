//! Products, beside cuBLAS or OpenBLAS.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use clap::builder::PossibleValuesParser;
use rayon::prelude::*;
use tilewright::{BatchMut, BatchRef, DType, Device, DeviceMat, Mat, Order, Resident, Scalar};
use tilewright_conformance::data::{Random, constant};
use tilewright_conformance::families::Family;
use tilewright_conformance::reference::product::Update;

use crate::Runner;
use crate::method::{Method, repeatable};
use crate::peers::GemmCall;
use crate::report::{Findings, Problem, Role, Work};

/// Multiply-adds that are spent on finding the largest error.
pub(crate) const BUDGET: usize = 1 << 25;

/// The sizes of an m×k by k×n product. It parses from `MxKxN`, or from `N` for a cube.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sizes {
    pub(crate) m: usize,
    pub(crate) k: usize,
    pub(crate) n: usize,
}

impl Sizes {
    pub(crate) fn cube(n: usize) -> Self {
        Self { m: n, k: n, n }
    }

    pub(crate) fn problem(self, workload: &str, dtype: DType, variant: String) -> Problem {
        let volume = self.m as f64 * self.k as f64 * self.n as f64;
        let work = Work::multiply_adds(dtype, volume);
        let (workload, dtype, shape) = (workload.into(), dtype.to_string(), self.to_string());
        Problem { workload, dtype, variant, shape, size: volume.cbrt().round(), work }
    }
}

impl FromStr for Sizes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts: Option<Vec<usize>> =
            text.split(['x', '×']).map(|part| part.parse().ok().filter(|&size| size > 0)).collect();
        match parts.as_deref() {
            Some(&[n]) => Ok(Self::cube(n)),
            Some(&[m, k, n]) => Ok(Self { m, k, n }),
            _ => Err("give N or MxKxN, each at least 1".into()),
        }
    }
}

impl fmt::Display for Sizes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}×{}×{}", self.m, self.k, self.n)
    }
}

/// Which of the row-major factors are transposed.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Transposes {
    Nn,
    Nt,
    Tn,
    Tt,
}

/// The flags of `bench gemm`.
#[derive(Debug, clap::Args)]
pub struct Options {
    /// Sizes, each N or MxKxN
    #[arg(long, value_delimiter = ',', value_name = "SIZES")]
    sizes: Vec<Sizes>,
    /// Add this many random shapes, each with random transposes, and with sides in --sweep-sides
    #[arg(long, value_name = "COUNT", default_value_t = 0)]
    sweep: usize,
    /// The least and the most that a side of a random shape may be
    #[arg(long, num_args = 2, value_names = ["LEAST", "MOST"], default_values = ["256", "8192"], value_parser = crate::positive)]
    sweep_sides: Vec<usize>,
    /// The seed of the random shapes
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Which of the row-major factors A and B are transposed
    #[arg(long, value_delimiter = ',', default_value = "nn", value_name = "PAIRS")]
    transpose: Vec<Transposes>,
    /// Start each factor one value past an aligned address, with an odd distance between its lines
    #[arg(long)]
    unaligned: bool,
    /// Compute C - A·B in place, as a factorisation does, in place of A·B
    #[arg(long)]
    update: bool,
    /// Multiply this many pairs of matrices in one call
    #[arg(long, value_name = "COUNT", default_value_t = 1, value_parser = crate::positive)]
    batch: usize,
    /// Kinds of input
    #[arg(long, value_delimiter = ',', default_value = "normal", value_name = "KINDS", value_parser = family_names())]
    data: Vec<String>,
}

fn family_names() -> PossibleValuesParser {
    PossibleValuesParser::new(Family::ALL.map(|(name, _)| name).into_iter().chain(["realistic", "all"]))
}

impl Options {
    fn shapes(&self, runner: &Runner) -> Vec<(Sizes, Transposes)> {
        let defaults: &[usize] = match (runner.effort.quick, runner.gpu) {
            _ if self.sweep > 0 || !self.sizes.is_empty() => &[],
            (true, _) => &[128, 512],
            (false, Some(_)) => &[512, 1024, 2048, 4096, 8192],
            (false, None) => &[256, 512, 1024, 2048],
        };
        let sizes = || defaults.iter().map(|&n| Sizes::cube(n)).chain(self.sizes.iter().copied());
        let listed = self.transpose.iter().flat_map(|&pair| sizes().map(move |sizes| (sizes, pair)));
        let (mut random, sides) = (Random::new(self.seed), [self.sweep_sides[0] as f64, self.sweep_sides[1] as f64]);
        let swept = (0..self.sweep).map(|_| {
            let [m, k, n] = [(); 3]
                .map(|()| (sides[0] * (sides[1] / sides[0]).powf(random.index(..=1000) as f64 / 1e3)).round() as usize);
            (Sizes { m, k, n }, random.pick(Transposes::value_variants()))
        });
        listed.chain(swept).collect()
    }

    fn variant(&self, transposes: Transposes, data: &str) -> String {
        let words = [
            (true, format!("{transposes:?}").to_lowercase()),
            (self.unaligned, "unaligned".into()),
            (self.update, "update".into()),
            (self.batch > 1, format!("batch of {}", self.batch)),
            (data != "normal", data.into()),
        ];
        words.into_iter().filter_map(|(applies, word)| applies.then_some(word)).collect::<Vec<_>>().join(" ")
    }
}

/// Runs the benchmark for each of `dtypes`.
pub fn run(runner: &mut Runner, options: &Options, dtypes: &[DType]) -> Result<()> {
    let is_chosen = |name: &str| options.data.iter().any(|chosen| chosen == name);
    let families = Family::ALL.into_iter().filter(|(name, family)| {
        is_chosen(name) || is_chosen("all") || (is_chosen("realistic") && family.is_realistic())
    });
    for (&dtype, family) in dtypes.iter().flat_map(|dtype| families.clone().map(move |family| (dtype, family))) {
        for shape in options.shapes(runner) {
            with_scalar!(dtype, T => compare::<T>(runner, options, shape, family)?);
        }
    }
    Ok(())
}

/// A batch of factors on the device, each in a row of its own.
struct Placed<T: Scalar> {
    slots: DeviceMat<T>,
    start: usize,
    shape: (usize, usize),
    strides: (isize, isize),
}

impl<T: Scalar> Placed<T> {
    fn new(device: &Device, batch: BatchRef<T>, is_transposed: bool, is_unaligned: bool) -> Result<Self> {
        let shape = batch.shape();
        let (lines, line) = if is_transposed { (shape.1, shape.0) } else { shape };
        let (start, pitch) = if is_unaligned { (1, line | 1) } else { (0, line) };
        let strides = if is_transposed { (1, pitch as isize) } else { (pitch as isize, 1) };
        let mut slots = Mat::zeros(batch.len(), start + lines * pitch)?;
        let mut placed =
            BatchMut::strided(slots.view_mut().block(0..batch.len(), start..start + lines * pitch)?, shape, strides)?;
        for index in 0..batch.len() {
            placed.get_mut(index).context("a slot")?.copy_from(batch.get(index).context("a matrix")?)?;
        }
        Ok(Self { slots: device.upload(&slots)?, start, shape, strides })
    }

    fn batch(&self) -> Result<BatchRef<'_, T, Resident>> {
        let slots = self.slots.view().block(0..self.slots.rows(), self.start..self.slots.cols())?;
        Ok(BatchRef::strided(slots, self.shape, self.strides)?)
    }
}

fn compare<T: Scalar>(
    runner: &mut Runner,
    options: &Options,
    (sizes, transposes): (Sizes, Transposes),
    (data, family): (&str, Family),
) -> Result<()> {
    let (Sizes { m, k, n }, count) = (sizes, options.batch);
    let (a, b) = family.turned_factors::<T>((m.saturating_mul(count), k, n.saturating_mul(count)))?;
    // The reference reads along k, which is quick only if k is contiguous.
    let b = b.t().to_mat(Order::RowMajor)?;
    let (a, b) = (BatchRef::stacked(a.view(), count)?, BatchRef::stacked(b.view(), count)?.t());
    let (alpha, beta) = if options.update { (-T::one(), T::one()) } else { (T::one(), T::zero()) };
    let c = if options.update { Random::new(2).normal(m * count, n)? } else { constant(m * count, n, f64::NAN)? };
    let check = |result: &DeviceMat<T>| {
        let result = result.download()?;
        let (c, result) = (BatchRef::stacked(c.view(), count)?, BatchRef::stacked(result.view(), count)?);
        let error = |index| {
            let [Some(a), Some(b), Some(c), Some(result)] = [a, b, c, result].map(|batch| batch.get(index)) else {
                bail!("a short batch")
            };
            Update::product(a, b).scaled(alpha, beta, c).sampling(BUDGET / count).check(result)
        };
        Ok(Findings::default()
            .with("error/u", (0..count).into_par_iter().map(error).try_reduce(|| 0.0, |a, b| Ok(a.max(b)))?))
    };

    let (device, peers, on_gpu) = (runner.device.clone(), runner.peers.clone(), runner.gpu.is_some());
    let left = Placed::new(&device, a, matches!(transposes, Transposes::Tn | Transposes::Tt), options.unaligned)?;
    let right = Placed::new(&device, b, matches!(transposes, Transposes::Nt | Transposes::Tt), options.unaligned)?;
    let (a, b) = (left.batch()?, right.batch()?);
    let first = a.get(0).zip(b.get(0)).filter(|_| count == 1);
    let run = |c: &mut DeviceMat<T>| match first {
        Some((a, b)) => Ok(device.gemm(alpha, a, b, beta, c.view_mut())?),
        None => Ok(device.gemm_batched(alpha, a, b, beta, BatchMut::stacked(c.view_mut(), count)?)?),
    };
    let mut methods = vec![Method::new("tilewright", Role::Ours, on_gpu, repeatable(device.upload(&c)?, run, check))];
    for peer in peers.all_blas::<T>(on_gpu) {
        methods.push(match peer {
            (name, Ok(blas)) => {
                let mut c = device.upload(&c)?;
                let call = GemmCall::new(alpha, a, b, beta, BatchMut::stacked(c.view_mut(), count)?)?;
                // SAFETY: the factors outlive the method, and C's storage is in its state.
                let run = move |_: &mut DeviceMat<T>| unsafe { blas.run(&call) };
                Method::new(name, Role::Peer, on_gpu, repeatable(c, run, check))
            }
            (name, Err(reason)) => Method::missing(name, Role::Peer, on_gpu, reason),
        });
    }
    let problem = sizes.problem("gemm", T::DTYPE, options.variant(transposes, data));
    runner.compare(Problem { work: Work::Flops(problem.work.amount() * count as f64), ..problem }, methods)
}
