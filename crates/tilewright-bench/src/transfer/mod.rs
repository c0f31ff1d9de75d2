//! Products whose operands start and end in host memory.

mod bounds;
mod phases;

use anyhow::{Context, Result, bail};
use tilewright::internal::Gpu;
use tilewright::{DType, Device, Float, Mat, MatMut, MatRef, Memory, PinnedMat};
use tilewright_conformance::data::Random;
use tilewright_conformance::reference::product::Update;

use crate::Runner;
use crate::gemm::{BUDGET, Sizes};
use crate::method::{Method, repeatable};
use crate::peers::{CublasXt, Peers};
use crate::report::{Findings, Role};

/// cuBLASXt's tile, and whether it pins the caller's memory. The first is its default.
const XT_SETTINGS: [(usize, bool); 4] = [(1024, false), (4096, false), (2048, true), (4096, true)];

/// The flags of `bench transfer`.
#[derive(Debug, clap::Args)]
pub struct Options {
    /// Sizes, each N or MxKxN [default: 4096 for f32, and 8192 for f64]
    #[arg(long, value_delimiter = ',', value_name = "SIZES")]
    sizes: Vec<Sizes>,
    /// The memory modes to compare, beside that of --memory
    #[arg(long, value_delimiter = ',', default_value = "auto,pageable,pinned", value_parser = crate::one_of(Memory::ALL))]
    modes: Vec<Memory>,
    /// The factor of C. With 0, C is not uploaded
    #[arg(long, default_value_t = 0.5, allow_negative_numbers = true)]
    beta: f64,
}

/// Runs the benchmark for each of `dtypes`.
pub fn run(runner: &mut Runner, options: &Options, dtypes: &[DType]) -> Result<()> {
    let gpu = runner.gpu.context("transfers need a GPU; `tilewright info` says what is missing")?;
    for &dtype in dtypes {
        let default = [Sizes::cube(if runner.effort.quick { 768 } else { 1024 * dtype.size() })];
        for &sizes in if options.sizes.is_empty() { &default[..] } else { &options.sizes } {
            match dtype {
                DType::F32 => compare(runner, options, gpu, &Operands::<f32>::random(sizes, options.beta)?)?,
                DType::F64 => compare(runner, options, gpu, &Operands::<f64>::random(sizes, options.beta)?)?,
                _ => bail!("products need f32 or f64, not {dtype}"),
            }
        }
    }
    Ok(())
}

/// `a * b + beta * c`, in ordinary memory.
struct Operands<T: Float> {
    sizes: Sizes,
    a: Mat<T>,
    b: Mat<T>,
    beta: T,
    c: Mat<T>,
}

impl<T: Float> Operands<T> {
    fn random(sizes @ Sizes { m, k, n }: Sizes, beta: f64) -> Result<Self> {
        let mut random = Random::new(1);
        Ok(Self {
            sizes,
            a: random.uniform(m, k)?,
            b: random.uniform(k, n)?,
            beta: T::narrow(beta),
            c: random.uniform(m, n)?,
        })
    }

    fn check(&self, result: MatRef<T>) -> Result<Findings> {
        let update = Update::product(self.a.view(), self.b.view()).scaled(T::one(), self.beta, self.c.view());
        Ok(Findings::default().with("error/u", update.sampling(BUDGET).check(result)?))
    }

    fn new_c(&self) -> Result<Mat<T>> {
        Ok(self.c.view().to_mat(self.c.order())?)
    }

    fn multiply(&self, device: &Device, [a, b]: [MatRef<T>; 2], c: MatMut<T>) -> Result<()> {
        Ok(device.gemm(T::one(), a, b, self.beta, c)?)
    }

    fn factors(&self) -> [MatRef<'_, T>; 2] {
        [self.a.view(), self.b.view()]
    }

    /// The plain call in the device's memory mode. Its check also times the same work phase by phase, unless there is
    /// a memory limit, which uploading whole operands would break.
    fn ours(&self, device: Device) -> Result<Method<'_>> {
        let (name, checker) = (format!("tilewright, {}", device.memory()), device.clone());
        let check = move |c: &Mat<T>| {
            let mut findings = self.check(c.view())?;
            if checker.memory_limit().is_none() {
                findings.figures.extend(phases::measure(&checker, self)?);
            }
            let mut again = self.new_c()?;
            findings.tracing(|| self.multiply(&checker, self.factors(), again.view_mut()))
        };
        let run = move |c: &mut Mat<T>| self.multiply(&device, self.factors(), c.view_mut());
        Ok(Method::new(name, Role::Ours, true, repeatable(self.new_c()?, run, check)))
    }

    /// The driver's copies around cuBLAS, with device memory that is allocated beforehand.
    fn plain<'a>(&'a self, device: &Device, peers: &'a Peers) -> Result<Method<'a>> {
        const NAME: &str = "copy, cuBLAS, copy";
        let blas = match peers.blas(true).1 {
            Ok(blas) => blas,
            Err(reason) => return Ok(Method::missing(NAME, Role::Textbook, true, reason)),
        };
        let device = device.clone().with_memory(Memory::Pageable);
        let [mut a, mut b, mut sum] = self.upload(&device)?;
        let run = move |c: &mut Mat<T>| {
            device.copy(&self.a, a.view_mut())?;
            device.copy(&self.b, b.view_mut())?;
            if !self.beta.is_zero() {
                device.copy(&*c, sum.view_mut())?;
            }
            blas.gemm(T::one(), a.view(), b.view(), self.beta, sum.view_mut())?;
            Ok(device.copy(&sum, c.view_mut())?)
        };
        Ok(Method::new(NAME, Role::Textbook, true, repeatable(self.new_c()?, run, |c| self.check(c.view()))))
    }

    fn cublas_xt(&self, gpu: &'static Gpu, (block, pins): (usize, bool)) -> Result<Method<'_>> {
        let name = format!("cuBLASXt, tiles of {block}{}", if pins { ", pinning" } else { "" });
        Ok(match CublasXt::load(gpu, block, pins) {
            Ok(peer) => {
                let run =
                    move |c: &mut Mat<T>| peer.gemm(T::one(), self.a.view(), self.b.view(), self.beta, c.view_mut());
                Method::new(name, Role::Peer, true, repeatable(self.new_c()?, run, |c| self.check(c.view())))
            }
            Err(reason) => Method::missing(name, Role::Peer, true, format!("{reason:#}")),
        })
    }
}

fn pinned_copy<T: Float>(device: &Device, matrix: &Mat<T>) -> Result<PinnedMat<T>> {
    let mut pinned = PinnedMat::zeros(device, matrix.rows(), matrix.cols())?;
    Ok(pinned.view_mut().copy_from(matrix).map(|()| pinned)?)
}

fn compare<T: Float>(runner: &mut Runner, options: &Options, gpu: &'static Gpu, operands: &Operands<T>) -> Result<()> {
    let (device, peers) = (runner.device.clone(), runner.peers.clone());
    let problem =
        |memory: &str| operands.sizes.problem("transfer", T::DTYPE, format!("{memory}, beta {}", options.beta));
    if let Some(limit) = device.memory_limit() {
        let methods = vec![operands.resident(&device)?, operands.ours(device.clone())?];
        return runner.compare(problem(&format!("from ordinary memory, through {limit} bytes")), methods);
    }

    let mut methods = vec![operands.plain(&device, &peers)?];
    for setting in XT_SETTINGS {
        methods.push(operands.cublas_xt(gpu, setting)?);
    }
    let extra = Some(device.memory()).filter(|memory| *memory != Memory::Auto && !options.modes.contains(memory));
    for memory in options.modes.iter().copied().chain(extra) {
        methods.push(operands.ours(device.clone().with_memory(memory))?);
    }
    runner.compare(problem("from ordinary memory"), methods)?;

    let device = device.with_memory(Memory::Auto);
    let [a, b, c] = [&operands.a, &operands.b, &operands.c].map(|matrix| pinned_copy(&device, matrix));
    let (a, b) = (a?, b?);
    let run = |c: &mut PinnedMat<T>| operands.multiply(&device, [a.view(), b.view()], c.view_mut());
    let check = |c: &PinnedMat<T>| {
        let mut again = pinned_copy(&device, &operands.c)?;
        operands.check(c.view())?.tracing(|| run(&mut again))
    };
    let ours = Method::new("tilewright", Role::Ours, true, repeatable(c?, run, check));
    let methods = vec![operands.copies_alone(gpu, &device, [&a, &b])?, operands.resident(&device)?, ours];
    let mut comparison = runner.measure(problem("from pinned memory"), methods, runner.schedule())?;
    // The baseline is the faster peer, and here it should be the longer bound.
    let longer =
        comparison.rows[..2].iter_mut().max_by(|a, b| a.median().unwrap_or(0.0).total_cmp(&b.median().unwrap_or(0.0)));
    longer.context("two bounds")?.role = Role::Textbook;
    runner.record(comparison)
}
