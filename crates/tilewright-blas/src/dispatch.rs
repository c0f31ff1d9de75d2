//! Picks the device for each step of a call, and sees that a call gives its result or goes to the next library.

use std::cell::Cell;
use std::ffi::c_int;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};

use tilewright::internal::{PerProcess, Work};
use tilewright::{Device, Error, MatMut, MatRef, Result, Scalar, Triangle};

use crate::arguments::{Integers, Matrix, Word};
use crate::next::Next;
use crate::ranks::Rank;
use crate::summary::{self, Routine, Server};
use crate::xerbla::bad_argument;
use crate::{fatal, report};

/// A step of fewer operations is not worth a second thread, and starts none.
const LEAST_SHARED_FLOPS: f64 = 4e5;

/// Plain loops finish a call of fewer operations before we have begun, and no GPU gains on one of fewer than the second.
const LEAST_GAINFUL_FLOPS: [f64; 2] = [4e3, 1e7];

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

    /// Whether to serve a call that `next` could. Our CPU kernels beat plain loops, but only match a tuned library.
    #[inline]
    fn gains_on(&self, next: &Next, work: Work) -> bool {
        let on_gpu = || {
            !HAS_GPU_FAILED.load(Ordering::Relaxed)
                && matches!(self.preferred(), Ok(Some(device)) if device.would_use_gpu(work))
        };
        self.name != "auto"
            || (work.real_flops() >= LEAST_GAINFUL_FLOPS[usize::from(next.is_tuned)] && (!next.is_tuned || on_gpu()))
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
    flops: f64,
    gpu: Cell<Option<usize>>,
    /// Whether any argument has been written, so that no other library could start the call again.
    pub has_written: Cell<bool>,
    has_next: bool,
}

impl Step {
    /// `work` is done again on the CPU if it fails on a GPU, unless it says that its input is lost.
    #[inline]
    pub fn run<R>(&self, work: impl Fn(&Device) -> Result<R>) -> Result<R> {
        self.try_devices(&work).inspect(|_| self.has_written.set(true))
    }

    #[inline]
    fn try_devices<R>(&self, work: &dyn Fn(&Device) -> Result<R>) -> Result<R> {
        let devices = Devices::get();
        if let Some(device) = devices.one_thread.as_ref().filter(|_| self.flops < LEAST_SHARED_FLOPS) {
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

    pub unsafe fn solve<T: Scalar>(&self, a: Matrix<T>, triangle: Triangle, b: Matrix<T>) -> Result<()> {
        self.run(|device| device.solve_triangular(T::one(), a.view()?, triangle, b.view_mut()?))
    }

    /// Between host matrices.
    pub fn copy<T: Scalar>(&self, source: MatRef<T>, target: MatMut<T>) -> Result<()> {
        let is_small = 16.0 * source.rows() as f64 * (source.cols() as f64) < LEAST_SHARED_FLOPS;
        let devices = Devices::get();
        devices.one_thread.as_ref().filter(|_| is_small).unwrap_or_else(|| devices.cpu()).copy(source, target)
    }
}

/// Why a call has no result.
pub enum Refusal {
    /// The argument at this position is invalid.
    Argument(c_int),
    /// Nothing has been written, and the next library is to take the call.
    Passed(Next),
    /// It is to finish the call, with as many rows as columns.
    Squared(Next),
    /// It is to say what workspace it wants.
    Query(Next),
}

impl From<c_int> for Refusal {
    fn from(position: c_int) -> Self {
        Self::Argument(position)
    }
}

/// The `info` of a valid call.
pub type Served = Result<i64, Refusal>;

/// Says once why calls that we would have served go to the next library.
fn pass_on(next: Next, cause: impl Display) -> Refusal {
    static IS_EXPLAINED: AtomicBool = AtomicBool::new(false);
    if !IS_EXPLAINED.swap(true, Ordering::Relaxed) {
        report(&format!("tilewright: passing calls to the next library: {cause}\n"));
    }
    Refusal::Passed(next)
}

/// One call of a routine.
pub struct Call {
    pub routine: &'static Routine,
    pub integers: Integers,
    pub next: Option<Next>,
}

impl Call {
    #[inline]
    pub fn new(routine: &'static Routine) -> Self {
        let next = routine.next();
        Self { routine, integers: next.map_or(routine.integers, |next| next.integers), next }
    }

    /// Checks the length of a workspace, which we do not use. Only the next library knows what it would want for the
    /// call, so it answers a query.
    pub unsafe fn is_query<T: Scalar>(
        &self,
        [work, lwork]: [Word; 2],
        least: usize,
        position: c_int,
    ) -> Result<bool, Refusal> {
        let ([len], least) = (self.integers.read([lwork]), least.max(1));
        match (len, self.next) {
            (-1, Some(next)) => return Err(Refusal::Query(next)),
            _ if len != -1 && len < least as i64 => return Err(position.into()),
            _ => {}
        }
        // In f32 the nearest value may be too little.
        let rounded = T::nearest(least as f64);
        (work as *mut T).write(if rounded.modulus() < least as f64 {
            T::nearest(least as f64 * (1.0 + 2e-7))
        } else {
            rounded
        });
        Ok(len == -1)
    }

    /// Has `steps` do the call, unless the next library would be as quick.
    #[inline]
    pub fn run(&self, work: Work, steps: &dyn Fn(&Step) -> Result<i64>) -> Served {
        match self.next.filter(|next| !Devices::get().gains_on(next, work)) {
            Some(next) => Err(Refusal::Passed(next)),
            None => self.serve(work, steps),
        }
    }

    fn serve(&self, work: Work, steps: &dyn Fn(&Step) -> Result<i64>) -> Served {
        let (start, name) = (summary::start(), self.routine.name);
        let step = Step {
            flops: work.real_flops(),
            gpu: Cell::new(None),
            has_written: Cell::new(false),
            has_next: self.next.is_some(),
        };
        match catch_unwind(AssertUnwindSafe(|| steps(&step))) {
            Ok(Ok(info)) => {
                self.routine.count(step.gpu.get().map_or(Server::Cpu, Server::Gpu), start);
                Ok(info)
            }
            Ok(Err(cause)) => {
                match self.next.filter(|_| !step.has_written.get() && !matches!(cause, Error::PartlyWritten(_))) {
                    Some(next) => Err(pass_on(next, cause)),
                    None => fatal(format!("{name}: {cause}")),
                }
            }
            Err(_) => fatal(format!("{name}: an internal error")),
        }
    }

    /// Writes `info`, reports a bad argument, or has `forward` call the next library's routine. CBLAS reports under the
    /// Fortran name and positions, with its layout as argument 0.
    #[inline]
    pub unsafe fn finish(&self, outcome: Served, info: Option<Word>, forward: impl FnOnce(usize)) {
        // Under any other name, only the routine's own library knows the handler.
        let has_usual_handler = self.integers == Integers::Narrow && self.routine.prefix.is_empty();
        let (address, start) = match (outcome, self.next.filter(|_| !has_usual_handler)) {
            (Ok(value), _) => return info.into_iter().for_each(|info| self.integers.write(info, [value])),
            (Err(Refusal::Argument(position)), None) => {
                info.into_iter().for_each(|info| self.integers.write(info, [(-position).into()]));
                return bad_argument(self.routine.reference_name, position);
            }
            (Err(Refusal::Argument(_)), Some(next)) | (Err(Refusal::Query(next)), _) => (next.address, None),
            (Err(Refusal::Passed(next) | Refusal::Squared(next)), _) => (next.address, summary::start()),
        };
        forward(address);
        self.routine.count(Server::Next, start);
    }
}
