//! Picks the device for each step of a call, and sees that a call either gives its result or ends the program.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Once};

use tilewright::{Device, Error, Float, MatMut, MatRef, Result};

use crate::ranks::Rank;
use crate::summary::{self, Routine};
use crate::{fatal, report};

/// A step of fewer operations is not worth a second thread, and starts none.
const LEAST_SHARED_FLOPS: f64 = 4e5;

/// `TILEWRIGHT_DEVICE`.
static NAME: LazyLock<String> = LazyLock::new(|| {
    std::env::var("TILEWRIGHT_DEVICE").ok().filter(|name| !name.is_empty()).unwrap_or_else(|| "auto".into())
});
/// For small steps, unless the device is named as something else.
static ONE_THREAD: LazyLock<Option<Device>> =
    LazyLock::new(|| Device::cpu().with_threads(1).ok().filter(|_| matches!(NAME.as_str(), "auto" | "cpu")));
static CPU: LazyLock<Device> = LazyLock::new(|| with_threads(Device::cpu()));
static PREFERRED: LazyLock<Option<Device>> = LazyLock::new(|| {
    let index = Rank::of_this_process().index;
    let gpus = || Device::cpu().system_info().map(|system| system.gpus.len().max(1));
    let device = match NAME.as_str() {
        "cpu" => return None,
        "auto" => Ok(Device::auto().with_gpu(index)),
        "cuda" => gpus().and_then(|gpus| Device::cuda(index % gpus)),
        name => name.parse(),
    };
    match device {
        Err(Error::InvalidArgument(cause)) => fatal(format!("TILEWRIGHT_DEVICE: {cause}")),
        device => device.inspect_err(explain_once).ok().map(with_threads),
    }
});
static HAS_GPU_FAILED: AtomicBool = AtomicBool::new(false);

fn with_threads(device: Device) -> Device {
    match Rank::of_this_process().threads() {
        Some(threads) => device.with_threads(threads).unwrap_or_else(|cause| fatal(cause)),
        None => device,
    }
}

fn explain_once(cause: &Error) {
    static EXPLAINED: Once = Once::new();
    EXPLAINED.call_once(|| report(&format!("tilewright: using the CPU: {cause}\n")));
}

/// Runs the steps of one call, and remembers the GPU that did any.
pub struct Step {
    gpu: Cell<Option<usize>>,
}

impl Step {
    /// `work` is done again on the CPU if it fails on a GPU, unless it says that its input is lost.
    #[inline]
    pub fn run<R>(&self, flops: f64, work: impl Fn(&Device) -> Result<R>) -> Result<R> {
        if let Some(device) = ONE_THREAD.as_ref().filter(|_| flops < LEAST_SHARED_FLOPS) {
            return work(device);
        }
        let Some(device) = PREFERRED.as_ref().filter(|_| !HAS_GPU_FAILED.load(Ordering::Relaxed)) else {
            return work(&CPU);
        };
        match Device::noting_gpu(|| work(device)) {
            (Err(cause @ (Error::Cuda(_) | Error::CudaUnavailable(_))), _) => {
                explain_once(&cause);
                HAS_GPU_FAILED.store(true, Ordering::Relaxed);
                work(&CPU)
            }
            (Err(cause @ Error::OutOfMemory { .. }), Some(_)) => {
                explain_once(&cause);
                work(&CPU)
            }
            (outcome, gpu) => {
                self.gpu.set(gpu.or(self.gpu.get()));
                outcome
            }
        }
    }

    /// Between host matrices.
    pub fn copy<T: Float>(&self, source: MatRef<T>, target: MatMut<T>) -> Result<()> {
        let is_small = 16.0 * source.rows() as f64 * (source.cols() as f64) < LEAST_SHARED_FLOPS;
        ONE_THREAD.as_ref().filter(|_| is_small).unwrap_or_else(|| &CPU).copy(source, target)
    }
}

#[inline]
pub fn run<R>(routine: &'static Routine, work: impl FnOnce(&Step) -> Result<R>) -> R {
    let (step, start) = (Step { gpu: Cell::new(None) }, summary::start());
    match catch_unwind(AssertUnwindSafe(|| work(&step))) {
        Ok(Ok(result)) => {
            start.inspect(|start| routine.count(step.gpu.get(), start.elapsed()));
            result
        }
        Ok(Err(cause)) => fatal(format!("{}: {cause}", routine.name)),
        Err(_) => fatal(format!("{}: an internal error", routine.name)),
    }
}
