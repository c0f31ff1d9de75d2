//! polybench-gemm, filled-gemm and pinned-gemm.

mod input;
mod textbook;

use std::time::Instant;

use anyhow::{Context, Result};
use tilewright::internal::Variant;
use tilewright::{DType, Float, Mat, Memory, PinnedMat};

pub(super) use textbook::BlockShape;

use super::{Options, Side, Workload, without_gpu};
use crate::Runner;
use crate::gemm::Sizes;
use crate::method::{Job, Method};
use crate::peers::Peers;
use crate::report::{Findings, Role};
use crate::runner::Schedule;
use input::{Input, Kind};
use textbook::{Kernel, Operands};

/// The triple loop's second check is no larger than this on any side.
const LARGEST_LOOP_CHECK: usize = 201;

pub(super) fn variants() -> Vec<Variant> {
    let shapes = [BlockShape(32, 32), BlockShape(16, 16), BlockShape(48, 5)];
    shapes.into_iter().flat_map(|shape| [DType::F32, DType::F64].map(|dtype| textbook::variant(dtype, shape))).collect()
}

pub(super) fn run<T: Float>(runner: &mut Runner, options: &Options, workload: Workload) -> Result<()> {
    let (full, quick, side, kernels): (_, _, _, &[Kernel]) = match workload {
        Workload::PolybenchGemm => (Sizes::cube(4096), Sizes::cube(320), 32, &[Kernel::Tiled]),
        Workload::PinnedGemm => (Sizes::cube(1024), Sizes::cube(256), 16, &[Kernel::Naive]),
        _ => (
            Sizes { m: 2000, k: 500, n: 2000 },
            Sizes { m: 400, k: 100, n: 400 },
            32,
            &[Kernel::NaiveGridStride, Kernel::TiledGridStride],
        ),
    };
    let sizes @ Sizes { m, k, n } = options.sizes.unwrap_or(if runner.effort.quick { quick } else { full });
    let inputs = |sizes| {
        let original = if workload == Workload::PolybenchGemm {
            Input::<T>::polybench(sizes)
        } else {
            Input::ones_times_twos(sizes)
        }?;
        let random = original.randomised(sizes)?;
        anyhow::Ok(options.timed_first(original, random))
    };
    let (timed, other) = inputs(sizes)?;
    let (_, small) =
        inputs(Sizes { m: m.min(LARGEST_LOOP_CHECK), k: k.min(LARGEST_LOOP_CHECK), n: n.min(LARGEST_LOOP_CHECK) })?;
    let (peers, shape) = (runner.peers.clone(), options.block_shape.unwrap_or(BlockShape(side, side)));
    let setting = |side| Setting { side, workload, shape, show: options.show, timed: &timed, other: &other };

    let mut methods = Vec::new();
    if let Some(side) = Side::gpu(runner) {
        let (gpu, setting) = (side.gpu.context("a GPU")?, setting(side));
        for &kernel in kernels {
            methods.push(
                setting.method(kernel.name(), Role::Textbook, move |operands| kernel.launch(gpu, shape, operands))?,
            );
        }
        methods.extend(setting.tuned(&peers)?);
    } else {
        methods.extend(without_gpu(kernels.iter().map(|kernel| kernel.name()), "cuBLAS"));
    }
    let cpu = setting(Side::cpu(runner)?);
    methods.push(match options.too_slow("CPU triple loop", m as f64 * k as f64 * n as f64) {
        Some(skipped) => skipped,
        None => {
            Setting { other: &small, ..cpu.clone() }.method("triple loop", Role::Textbook, Operands::triple_loop)?
        }
    });
    methods.extend(cpu.tuned(&peers)?);

    let iterations = (workload == Workload::PinnedGemm).then_some(options.iterations);
    let problem = sizes.problem(&workload.name(), T::DTYPE, options.input_name(runner));
    let mut comparison = runner.measure(problem, methods, Schedule { gpu_runs: iterations, ..runner.schedule() })?;
    if let Some(iterations) = iterations {
        for row in comparison.rows.iter_mut().filter(|row| row.on_gpu) {
            row.add_figure(
                &format!("ms for {iterations} iterations"),
                row.median().map(|each| 1e3 * each * iterations as f64),
            );
        }
    }
    runner.record(comparison)
}

/// What all methods on one side share.
#[derive(Clone)]
struct Setting<'a, T: Float> {
    side: Side,
    workload: Workload,
    shape: BlockShape,
    show: usize,
    timed: &'a Input<T>,
    other: &'a Input<T>,
}

impl<'a, T: Float> Setting<'a, T> {
    fn method(
        &self,
        name: &str,
        role: Role,
        multiply: impl Fn(&mut Operands<T>) -> Result<()> + 'a,
    ) -> Result<Method<'a>> {
        let job = Product { setting: self.clone(), operands: self.place(self.timed)?, multiply };
        Ok(Method::new(self.side.label(name), role, self.side.gpu.is_some(), job))
    }

    /// The library, and the vendor's.
    fn tuned(&self, peers: &'a Peers) -> Result<[Method<'a>; 2]> {
        let (device, on_gpu) = (self.side.device.clone(), self.side.gpu.is_some());
        let ours = self.method("tilewright", Role::Ours, move |p| {
            Ok(device.gemm(p.alpha, &p.a, &p.b, p.beta, p.c.view_mut())?)
        })?;
        let peer = match peers.blas(on_gpu) {
            (name, Ok(blas)) => self.method(name, Role::Peer, move |p| {
                blas.gemm(p.alpha, p.a.view(), p.b.view(), p.beta, p.c.view_mut())
            })?,
            (name, Err(reason)) => Method::missing(self.side.label(name), Role::Peer, on_gpu, reason),
        };
        Ok([ours, peer])
    }

    /// Brings the operands to the device in the way that the original program does.
    fn place(&self, input: &Input<T>) -> Result<Operands<T>> {
        let device = &self.side.device;
        let place = |matrix: &Mat<T>| match (self.side.gpu, self.workload) {
            (Some(gpu), Workload::FilledGemm) if input.kind == Kind::OnesTimesTwos => {
                let mut filled = device.zeros(matrix.rows(), matrix.cols())?;
                textbook::fill(gpu, self.shape, &mut filled, matrix[(0, 0)]).map(|()| filled)
            }
            _ if self.has_pinned_buffers() => {
                let mut pinned = PinnedMat::zeros(device, matrix.rows(), matrix.cols())?;
                pinned.view_mut().copy_from(matrix)?;
                Ok(device.upload(pinned)?)
            }
            _ => Ok(device.upload(matrix)?),
        };
        Ok(Operands {
            alpha: input.alpha,
            a: place(&input.a)?,
            b: place(&input.b)?,
            beta: input.beta,
            c: place(&input.c)?,
        })
    }

    fn fetch(&self, operands: &Operands<T>) -> Result<Mat<T>> {
        let (device, (rows, cols)) = (&self.side.device, operands.c.shape());
        if !self.has_pinned_buffers() {
            return Ok(device.download(&operands.c)?);
        }
        let mut pinned = PinnedMat::zeros(device, rows, cols)?;
        device.copy(&operands.c, pinned.view_mut())?;
        Ok(pinned.view().to_mat(operands.c.order())?)
    }

    fn has_pinned_buffers(&self) -> bool {
        let memory = self.side.device.memory();
        self.side.gpu.is_some()
            && (memory == Memory::Pinned || (memory, self.workload) == (Memory::Auto, Workload::PinnedGemm))
    }
}

struct Product<'a, T: Float, Multiply> {
    setting: Setting<'a, T>,
    operands: Operands<T>,
    multiply: Multiply,
}

impl<T: Float, Multiply: Fn(&mut Operands<T>) -> Result<()>> Product<'_, T, Multiply> {
    /// One whole run of the program, from allocation to release.
    fn whole_program(&self, input: &Input<T>) -> Result<Mat<T>> {
        let mut operands = self.setting.place(input)?;
        (self.multiply)(&mut operands)?;
        self.setting.fetch(&operands)
    }
}

impl<T: Float, Multiply: Fn(&mut Operands<T>) -> Result<()>> Job for Product<'_, T, Multiply> {
    fn consumes_input(&self) -> bool {
        !self.operands.beta.is_zero()
    }

    fn reset(&mut self) -> Result<()> {
        Ok(self.setting.side.device.clone().with_threads(1)?.copy(&self.setting.timed.c, self.operands.c.view_mut())?)
    }

    fn run(&mut self) -> Result<()> {
        (self.multiply)(&mut self.operands)
    }

    fn check(&mut self) -> Result<Findings> {
        let Setting { timed, other, show, .. } = self.setting;
        let result = self.setting.fetch(&self.operands)?;
        timed.check(&result)?;
        other.check(&self.whole_program(other)?).context("on the other input")?;
        let findings = Findings::default().with("mismatches", 0.0).showing(&result, show);
        if self.setting.side.gpu.is_none() {
            return Ok(findings);
        }
        let start = Instant::now();
        self.whole_program(timed)?;
        findings
            .with("ms from allocation to release", 1e3 * start.elapsed().as_secs_f64())
            .tracing(|| self.whole_program(timed))
    }
}
