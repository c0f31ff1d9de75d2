//! Measures what the hardware can do at best: arithmetic with no memory traffic, and a plain copy.

mod spin;

use std::hint::black_box;

use anyhow::Result;
use tilewright::internal::{Gpu, Launch, Source, Variant};
use tilewright::{CpuIsa, CudaTier, DType, Device, Float, Mat, cuda_source};

use crate::report::{Ceiling, Work};
use crate::timing::time;
use crate::{Runner, copy, host};

static SOURCE: Source = cuda_source!("peak.cu");

/// A ceiling is the best of this many tries.
const TRIES: usize = 5;

pub(crate) fn variants() -> Vec<Variant> {
    [DType::F32, DType::F64].map(|dtype| Variant::new(&SOURCE, dtype)).into()
}

/// The ceilings of the CPU, or of the runner's GPU.
pub(crate) fn measure(runner: &Runner, on_gpu: bool) -> Result<Vec<Ceiling>> {
    let copied_values = if runner.effort.quick { 1 << 23 } else { 1 << 27 };
    match runner.gpu.filter(|_| on_gpu) {
        Some(gpu) => {
            let device = &runner.device;
            Ok(vec![
                gpu_arithmetic::<f32>(device, gpu)?,
                gpu_arithmetic::<f64>(device, gpu)?,
                gpu_copy(device, gpu, copied_values)?,
            ])
        }
        None => {
            runner.settle();
            let (isa, threads) = (runner.device.system_info()?.cpu_isa, runner.threads);
            Ok(vec![
                cpu_arithmetic(isa, DType::F32, threads)?,
                cpu_arithmetic(isa, DType::F64, threads)?,
                cpu_copy(threads, copied_values / 2)?,
            ])
        }
    }
}

fn best(
    gpu: Option<&'static Gpu>,
    name: &str,
    dtype: Option<DType>,
    work: Work,
    mut run: impl FnMut() -> Result<()>,
) -> Result<Ceiling> {
    let seconds = (0..TRIES).try_fold(f64::INFINITY, |best, _| time(gpu, &mut run).map(|seconds| best.min(seconds)))?;
    let (name, dtype) = (name.into(), dtype.map(|dtype| dtype.to_string()));
    Ok(Ceiling { name, on_gpu: gpu.is_some(), dtype, rate: work.amount() / seconds / 1e9 })
}

fn gpu_arithmetic<T: Float>(device: &Device, gpu: &'static Gpu) -> Result<Ceiling> {
    const ROUNDS: i32 = 1 << 13;
    let has_tensor_cores = T::DTYPE == DType::F64 && gpu.properties().best_tier() == CudaTier::Hopper;
    let (entry, name, flops_per_round) = if has_tensor_cores {
        (c"tensor_f64", "tensor cores", 128.0)
    } else {
        (c"multiply_add", "multiply-add units", 32.0)
    };
    let (kernel, blocks, threads) =
        (gpu.kernel(Variant::new(&SOURCE, T::DTYPE), entry)?, 8 * gpu.properties().multiprocessors, 256);
    let mut sink = device.zeros::<T>(blocks, threads)?;
    let work = Work::Flops((blocks * threads) as f64 * f64::from(ROUNDS) * flops_per_round);
    best(Some(gpu), name, Some(T::DTYPE), work, || {
        // SAFETY: the sink has a value for each thread.
        Ok(unsafe { kernel.launch(Launch::new(blocks, threads), &[&T::narrow(0.7), &ROUNDS, &sink.as_mut_ptr()]) }?)
    })
}

fn gpu_copy(device: &Device, gpu: &'static Gpu, len: usize) -> Result<Ceiling> {
    let (source, mut target) = (device.zeros::<f64>(len, 1)?, device.zeros(len, 1)?);
    best(Some(gpu), "copy", None, Work::Bytes(16.0 * len as f64), || copy::device_copy(gpu, &source, &mut target))
}

fn cpu_copy(threads: usize, len: usize) -> Result<Ceiling> {
    let (source, mut target, part) =
        (Mat::from_fn(len, 1, |i, _| i as f64)?, Device::cpu().zeros(len, 1)?, len.div_ceil(threads));
    best(None, "copy", None, Work::Bytes(16.0 * len as f64), || {
        let parts = host::values_mut(&mut target)?.chunks_mut(part).zip(source.as_slice().chunks(part));
        std::thread::scope(|scope| {
            parts.for_each(|(to, from)| drop(scope.spawn(move || black_box(to).copy_from_slice(from))))
        });
        Ok(())
    })
}

fn cpu_arithmetic(isa: CpuIsa, dtype: DType, threads: usize) -> Result<Ceiling> {
    let (flops, spin) = spin::for_isa(isa, dtype);
    best(None, "multiply-add units", Some(dtype), Work::Flops(flops * threads as f64), || {
        // SAFETY: the library reported `isa` for this processor.
        std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(move || unsafe { spin() }))));
        Ok(())
    })
}
