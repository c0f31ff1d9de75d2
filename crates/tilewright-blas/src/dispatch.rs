//! Picks the device for each step of a call, and sees that a call gives its result or goes to the next library.

use std::cell::Cell;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};

use tilewright::internal::PerProcess;
use tilewright::{Device, Error, Float, MatMut, MatRef, Result};

use crate::next::Next;
use crate::ranks::Rank;
use crate::summary::{self, Routine};
use crate::{fatal, report};

/// A step of fewer operations is not worth a second thread, and starts none.
const LEAST_SHARED_FLOPS: f64 = 4e5;

/// The devices that the variables ask for. Each is made when it is first needed.
struct Devices {
    /// `TILEWRIGHT_DEVICE`.
    name: String,
    /// For small steps, unless the device is named as something else.
    one_thread: Option<Device>,
    cpu: PerProcess<Device>,
    preferred: PerProcess<Result<Option<Device>>>,
}

static HAS_GPU_FAILED: AtomicBool = AtomicBool::new(false);

impl Devices {
    #[inline]
    fn get() -> &'static Self {
        static DEVICES: PerProcess<Devices> = PerProcess::new();
        DEVICES.get_or_init(|| {
            let name = std::env::var("TILEWRIGHT_DEVICE").ok().filter(|name| !name.is_empty()).unwrap_or("auto".into());
            let one_thread = Device::cpu().with_threads(1).ok().filter(|_| matches!(&*name, "auto" | "cpu"));
            Self { name, one_thread, cpu: PerProcess::new(), preferred: PerProcess::new() }
        })
    }

    fn cpu(&self) -> &Device {
        self.cpu.get_or_init(|| with_threads(Device::cpu()))
    }

    fn preferred(&self) -> &Result<Option<Device>> {
        self.preferred.get_or_init(|| {
            let index = Rank::of_this_process().index;
            let gpus = || Device::cpu().system_info().map(|system| system.gpus.len().max(1));
            let device = match &*self.name {
                "cpu" => return Ok(None),
                "auto" => Ok(Device::auto().with_gpu(index)),
                "cuda" => gpus().and_then(|gpus| Device::cuda(index % gpus)),
                name => name.parse(),
            };
            match device {
                Err(Error::InvalidArgument(cause)) => {
                    Err(Error::InvalidArgument(format!("TILEWRIGHT_DEVICE: {cause}")))
                }
                device => Ok(device.inspect_err(explain_once).ok().map(with_threads)),
            }
        })
    }
}

fn with_threads(device: Device) -> Device {
    Rank::of_this_process().threads().and_then(|threads| device.clone().with_threads(threads).ok()).unwrap_or(device)
}

fn explain_once(cause: &Error) {
    static IS_EXPLAINED: AtomicBool = AtomicBool::new(false);
    if !IS_EXPLAINED.swap(true, Ordering::Relaxed) {
        report(&format!("tilewright: using the CPU: {cause}\n"));
    }
}

/// Runs the steps of one call, and remembers the GPU that did any.
pub struct Step {
    gpu: Cell<Option<usize>>,
    /// Whether any argument has been written, so that no other library could start the call again.
    pub has_written: Cell<bool>,
    has_next: bool,
}

impl Step {
    /// `work` is done again on the CPU if it fails on a GPU, unless it says that its input is lost.
    #[inline]
    pub fn run<R>(&self, flops: f64, work: impl Fn(&Device) -> Result<R>) -> Result<R> {
        self.try_devices(flops, &work).inspect(|_| self.has_written.set(true))
    }

    #[inline]
    fn try_devices<R>(&self, flops: f64, work: &dyn Fn(&Device) -> Result<R>) -> Result<R> {
        let devices = Devices::get();
        if let Some(device) = devices.one_thread.as_ref().filter(|_| flops < LEAST_SHARED_FLOPS) {
            return work(device);
        }
        let preferred = match devices.preferred() {
            Err(cause) if self.has_next && !self.has_written.get() => return Err(cause.clone()),
            preferred => preferred.as_ref().inspect_err(|cause| explain_once(cause)).ok().and_then(Option::as_ref),
        };
        let Some(device) = preferred.filter(|_| !HAS_GPU_FAILED.load(Ordering::Relaxed)) else {
            return work(devices.cpu());
        };
        match Device::noting_gpu(|| work(device)) {
            (Err(cause @ (Error::Cuda(_) | Error::CudaUnavailable(_))), _) => {
                explain_once(&cause);
                HAS_GPU_FAILED.store(true, Ordering::Relaxed);
                work(devices.cpu())
            }
            (Err(cause @ Error::OutOfMemory { .. }), Some(_)) => {
                explain_once(&cause);
                work(devices.cpu())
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
        let devices = Devices::get();
        devices.one_thread.as_ref().filter(|_| is_small).unwrap_or_else(|| devices.cpu()).copy(source, target)
    }
}

/// Why a call has no result.
pub enum Refusal {
    /// The argument at this position is invalid.
    Argument(std::ffi::c_int),
    /// Nothing has been written, and the next library is to take the call.
    Passed(Next),
}

impl From<std::ffi::c_int> for Refusal {
    fn from(position: std::ffi::c_int) -> Self {
        Self::Argument(position)
    }
}

pub type Served<T = ()> = Result<T, Refusal>;

/// Says once why calls go to the next library.
pub fn pass_on(next: Next, cause: impl Display) -> Next {
    static IS_EXPLAINED: AtomicBool = AtomicBool::new(false);
    if !IS_EXPLAINED.swap(true, Ordering::Relaxed) {
        report(&format!("tilewright: passing calls to the next library: {cause}\n"));
    }
    next
}

#[inline]
pub fn run<R>(routine: &'static Routine, work: impl FnOnce(&Step) -> Result<R>) -> Served<R> {
    let (next, start) = (routine.next(), summary::start());
    let step = Step { gpu: Cell::new(None), has_written: Cell::new(false), has_next: next.is_some() };
    match catch_unwind(AssertUnwindSafe(|| work(&step))) {
        Ok(Ok(result)) => {
            start.inspect(|start| routine.count(step.gpu.get(), start.elapsed()));
            Ok(result)
        }
        Ok(Err(cause)) => match next.filter(|_| !step.has_written.get() && !matches!(cause, Error::PartlyWritten(_))) {
            Some(next) => Err(Refusal::Passed(pass_on(next, cause))),
            None => fatal(format!("{}: {cause}", routine.name)),
        },
        Err(_) => fatal(format!("{}: an internal error", routine.name)),
    }
}
