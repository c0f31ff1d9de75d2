//! Products, beside cuBLAS or OpenBLAS.

use std::fmt;
use std::str::FromStr;

use anyhow::{Result, bail};
use tilewright::{DType, DeviceMat, Float, MatRef, Order, Place};
use tilewright_conformance::data::{Random, constant};
use tilewright_conformance::reference::product::Update;

use crate::Runner;
use crate::method::{Method, repeatable};
use crate::report::{Findings, Problem, Role, Work};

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
        let (workload, dtype, shape) = (workload.into(), dtype.to_string(), self.to_string());
        Problem { workload, dtype, variant, shape, size: volume.cbrt().round(), work: Work::Flops(2.0 * volume) }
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
    /// Which of the row-major factors A and B are transposed
    #[arg(long, value_delimiter = ',', default_value = "nn", value_name = "PAIRS")]
    transpose: Vec<Transposes>,
    /// Start each factor one value past an aligned address, with an odd distance between its lines
    #[arg(long)]
    unaligned: bool,
    /// Compute C - A·B in place, as a factorisation does, in place of A·B
    #[arg(long)]
    update: bool,
}

/// Runs the benchmark for each of `dtypes`.
pub fn run(runner: &mut Runner, options: &Options, dtypes: &[DType]) -> Result<()> {
    let defaults: &[usize] = match (runner.effort.quick, runner.gpu) {
        (true, _) => &[128, 512],
        (false, Some(_)) => &[512, 1024, 2048, 4096, 8192],
        (false, None) => &[256, 512, 1024, 2048],
    };
    let sizes = if options.sizes.is_empty() {
        defaults.iter().map(|&n| Sizes::cube(n)).collect()
    } else {
        options.sizes.clone()
    };
    for &dtype in dtypes {
        for (&transposes, &sizes) in
            options.transpose.iter().flat_map(|pair| sizes.iter().map(move |sizes| (pair, sizes)))
        {
            match dtype {
                DType::F32 => compare::<f32>(runner, options, sizes, transposes)?,
                DType::F64 => compare::<f64>(runner, options, sizes, transposes)?,
                _ => bail!("products need f32 or f64, not {dtype}"),
            }
        }
    }
    Ok(())
}

/// Where a factor lies in its storage.
#[derive(Clone, Copy)]
struct Placement {
    start: usize,
    shape: (usize, usize),
    strides: (isize, isize),
    len: usize,
}

impl Placement {
    fn new(shape: (usize, usize), is_transposed: bool, is_unaligned: bool) -> Self {
        let (lines, line) = if is_transposed { (shape.1, shape.0) } else { shape };
        let (start, pitch) = if is_unaligned { (1, line | 1) } else { (0, line) };
        let strides = if is_transposed { (1, pitch as isize) } else { (pitch as isize, 1) };
        Self { start, shape, strides, len: lines.saturating_mul(pitch).saturating_add(start) }
    }

    fn view<T: Float, P: Place>(self, storage: &tilewright::Mat<T, P>) -> Result<MatRef<'_, T, P>> {
        Ok(storage.strided_view(self.start, self.shape, self.strides)?)
    }
}

fn compare<T: Float>(runner: &mut Runner, options: &Options, sizes: Sizes, transposes: Transposes) -> Result<()> {
    let (Sizes { m, k, n }, mut random) = (sizes, Random::new(1));
    let left = Placement::new((m, k), matches!(transposes, Transposes::Tn | Transposes::Tt), options.unaligned);
    let right = Placement::new((k, n), matches!(transposes, Transposes::Nt | Transposes::Tt), options.unaligned);
    let (a, b) = (random.normal::<T>(left.len, 1)?, random.normal::<T>(right.len, 1)?);
    let (alpha, beta) = if options.update { (-T::one(), T::one()) } else { (T::one(), T::zero()) };
    let c = if options.update { random.normal(m, n)? } else { constant(m, n, f64::NAN)? };

    // The reference reads along k, which is quick only if k is contiguous.
    let (a_rows, b_columns) = (left.view(&a)?.to_mat(Order::RowMajor)?, right.view(&b)?.to_mat(Order::ColMajor)?);
    let expected = Update::product(a_rows.view(), b_columns.view()).scaled(alpha, beta, c.view());
    let check = |c: &DeviceMat<T>| Ok(Findings::default().with("error/u", expected.check(c.download()?.view())?));

    let (device, peers, on_gpu) = (runner.device.clone(), runner.peers.clone(), runner.gpu.is_some());
    let (a, b) = (device.upload(&a)?, device.upload(&b)?);
    let (a, b) = (left.view(&a)?, right.view(&b)?);
    let ours = repeatable(device.upload(&c)?, |c| Ok(device.gemm(alpha, a, b, beta, c.view_mut())?), check);
    let ours = Method::new("tilewright", Role::Ours, on_gpu, ours);
    let peer = match peers.blas(on_gpu) {
        (name, Ok(blas)) => {
            let job = repeatable(device.upload(&c)?, move |c| blas.gemm(alpha, a, b, beta, c.view_mut()), check);
            Method::new(name, Role::Peer, on_gpu, job)
        }
        (name, Err(reason)) => Method::missing(name, Role::Peer, on_gpu, reason),
    };

    let flags =
        [(options.unaligned, " unaligned"), (options.update, " update")].map(|(set, word)| if set { word } else { "" });
    let variant = format!("{transposes:?}").to_lowercase() + &flags.concat();
    runner.compare(sizes.problem("gemm", T::DTYPE, variant), vec![ours, peer])
}
