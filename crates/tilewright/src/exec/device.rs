//! The handle that operations are called on.

use std::cell::Cell;
use std::fmt;
use std::num::NonZeroUsize;
use std::str::FromStr;
use std::sync::atomic::{AtomicBool, Ordering};

use super::budget::Placement;
use super::cost::Work;
use super::stage::Exec;
use crate::core::fork::PerProcess;
use crate::core::primitive::Gemm;
use crate::core::settings::Environment;
use crate::core::trace;
use crate::core::view::Location;
use crate::engine::cpu::{Cpu, Threads};
use crate::engine::cuda::kernels::Cuda;
use crate::engine::cuda::runtime::{self, Gpu};
use crate::engine::transfer::Mover;
use crate::{CpuIsa, CudaTier, Error, Memory, Precision, Result, Scalar};

const DEFAULT_WORKSPACE: usize = 2 << 30;
/// By default, an f64 product of residues may use this part of the card.
const RESIDUES_PARTS: usize = 6;
const LEAST_WORKSPACE: usize = 4 << 20;
const LEAST_MEMORY_LIMIT: usize = 2 << 20;

thread_local!(static LAST_GPU: Cell<Option<usize>> = const { Cell::new(None) });

/// Where operations run, and with what settings. It is cheap to clone, and threads may share it.
///
/// It parses from `auto`, `cpu`, `cuda` and `cuda:N`. In a forked child the CPU gets new threads, but a GPU that the
/// parent had started cannot be used.
///
/// ```
/// use tilewright::{Device, Precision};
///
/// let dev = "cpu".parse::<Device>()?.with_threads(2)?.with_precision(Precision::Native);
/// assert_eq!(dev.window_max(&[3, 1, 4, 1], 2)?.as_slice(), [3, 4, 4]);
/// # Ok::<(), tilewright::Error>(())
/// ```
#[derive(Clone)]
pub struct Device {
    target: Target,
    threads: Option<Threads>,
    isa: Option<CpuIsa>,
    tier: Option<CudaTier>,
    precision: Precision,
    workspace_limit: Option<usize>,
    memory: Memory,
    memory_limit: Option<usize>,
    pub(crate) rehearses_streaming: bool,
}

#[derive(Clone, Copy)]
enum Target {
    /// With the index of its GPU.
    Auto(usize),
    Cpu,
    Cuda(&'static Gpu),
}

impl Device {
    fn new(target: Target) -> Self {
        Self {
            target,
            threads: None,
            isa: None,
            tier: None,
            precision: Precision::Auto,
            workspace_limit: None,
            memory: Memory::Auto,
            memory_limit: None,
            rehearses_streaming: false,
        }
    }

    /// Picks the CPU or the first GPU for each call, by its size, and starts CUDA only when that would pay. If a GPU
    /// is present but cannot be used, it says why once, through [`log`] or else on standard error.
    pub fn auto() -> Self {
        Self::new(Target::Auto(0))
    }

    /// The CPU.
    pub fn cpu() -> Self {
        Self::new(Target::Cpu)
    }

    /// The GPU with this ordinal. It never falls back to the CPU; the error says what is missing.
    pub fn cuda(ordinal: usize) -> Result<Self> {
        Ok(Self::new(Target::Cuda(Gpu::open(ordinal)?)))
    }

    /// Has [`auto`](Self::auto) use this GPU and not the first. The count starts over after the last one, so a
    /// process's local rank will do. Other devices are not changed.
    pub fn with_gpu(self, index: usize) -> Self {
        Self { target: if let Target::Auto(_) = self.target { Target::Auto(index) } else { self.target }, ..self }
    }

    /// Runs `work`, and tells which GPU its operations on this thread were given to, if any. This shows what
    /// [`auto`](Self::auto) chose.
    pub fn noting_gpu<R>(work: impl FnOnce() -> R) -> (R, Option<usize>) {
        let outer = LAST_GPU.take();
        let (result, gpu) = (work(), LAST_GPU.get());
        LAST_GPU.set(gpu.or(outer));
        (result, gpu)
    }

    /// Gives CPU work its own pool of this many threads. By default `TILEWRIGHT_THREADS` decides, or else work runs
    /// in the rayon pool that the caller is in. If no thread can be started, the calling one does the work.
    pub fn with_threads(self, threads: usize) -> Result<Self> {
        let threads = NonZeroUsize::new(threads)
            .ok_or_else(|| Error::InvalidArgument("the number of threads must be at least 1".into()))?;
        Ok(Self { threads: Some(Threads::exactly(threads)), ..self })
    }

    /// Uses the CPU kernels for this instruction set, whatever `TILEWRIGHT_CPU_ISA` says.
    pub fn with_cpu_isa(self, isa: CpuIsa) -> Result<Self> {
        if Cpu::new(Some(isa), Threads::Callers).isa() != isa {
            return Err(Error::InvalidArgument(format!("this processor does not have {isa}")));
        }
        Ok(Self { isa: Some(isa), ..self })
    }

    /// Uses the GPU kernels of this tier, whatever `TILEWRIGHT_CUDA_TIER` says. On `auto` it is an upper limit.
    pub fn with_cuda_tier(self, tier: CudaTier) -> Result<Self> {
        match self.target {
            Target::Cuda(gpu) if tier > gpu.properties().best_tier() => {
                Err(Error::InvalidArgument(format!("{} cannot run the {tier} tier", gpu.properties().name)))
            }
            _ => Ok(Self { tier: Some(tier), ..self }),
        }
    }

    /// Sets the arithmetic that products may use, also inside factorisations and solves.
    pub fn with_precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// Limits the GPU memory that one product may use beside its operands. The default is 2 GiB, or a sixth of the
    /// card for a large f64 product, and the least is 4 MiB. A product that would need more is done in slabs, which may change its rounding.
    pub fn with_workspace_limit(self, bytes: usize) -> Result<Self> {
        if bytes < LEAST_WORKSPACE {
            return Err(Error::InvalidArgument(format!(
                "the workspace limit must be at least {LEAST_WORKSPACE} bytes"
            )));
        }
        Ok(Self { workspace_limit: Some(bytes), ..self })
    }

    /// Sets how data in host memory gets to a GPU and back, in operations and in this device's copies.
    pub fn with_memory(self, memory: Memory) -> Self {
        Self { memory, ..self }
    }

    /// The [memory mode](Self::with_memory).
    pub fn memory(&self) -> Memory {
        self.memory
    }

    /// Limits the GPU memory that one call on host operands may use, for its copies of them and for its workspace.
    /// Products, windows, factorisations and solves that need more stream through it in tiles, which may change
    /// their rounding. The default is nine tenths of what is free at the time, and the least is 2 MiB.
    pub fn with_memory_limit(self, bytes: usize) -> Result<Self> {
        if bytes < LEAST_MEMORY_LIMIT {
            return Err(Error::InvalidArgument(format!(
                "the memory limit must be at least {LEAST_MEMORY_LIMIT} bytes"
            )));
        }
        Ok(Self { memory_limit: Some(bytes), ..self })
    }

    /// The [memory limit](Self::with_memory_limit), if one was set.
    pub fn memory_limit(&self) -> Option<usize> {
        self.memory_limit
    }

    /// Waits until all work queued on this device's GPU is done, and reports any failure in it.
    pub fn synchronize(&self) -> Result<()> {
        self.started_gpus().into_iter().try_for_each(Gpu::synchronize)
    }

    /// The GPUs that this device may have given work to. `auto` follows resident operands to any of them.
    pub(crate) fn started_gpus(&self) -> Vec<&'static Gpu> {
        match self.target {
            Target::Cuda(gpu) => vec![gpu],
            Target::Auto(_) => Gpu::all_open(),
            Target::Cpu => Vec::new(),
        }
    }

    /// Where [`upload`](Self::upload) puts a matrix.
    pub(crate) fn upload_location(&self) -> Location {
        match self.target {
            Target::Cpu => Location::Host,
            Target::Cuda(gpu) => gpu.location(),
            Target::Auto(index) => usable_gpu(index).map_or(Location::Host, Gpu::location),
        }
    }

    /// Gives `call` the engine for `work` on operands at `locations`. If `auto` chose a GPU that turns out to have too
    /// little memory, and no output has been touched, `call` is made again on the CPU.
    pub(crate) fn run<R>(
        &self,
        work: Work,
        locations: &[Location],
        mut call: impl FnMut(&Exec) -> Result<R>,
    ) -> Result<R> {
        let exec = self.exec(work, locations)?;
        let may_fall_back = matches!(self.target, Target::Auto(_))
            && !matches!(exec.placement, Placement::Cpu)
            && locations.iter().all(|&location| location == Location::Host);
        match call(&exec) {
            Err(Error::OutOfMemory { .. }) if may_fall_back => {
                LAST_GPU.set(None);
                call(&exec.on_cpu())
            }
            outcome => outcome,
        }
    }

    /// Whether `work` on host operands would go to a GPU.
    #[doc(hidden)]
    pub fn would_use_gpu(&self, work: Work) -> bool {
        self.exec(work, &[]).is_ok_and(|exec| !matches!(exec.placement, Placement::Cpu))
    }

    /// Host operands can go anywhere; those on a GPU stay there.
    fn exec(&self, work: Work, locations: &[Location]) -> Result<Exec> {
        let on_gpus = || locations.iter().copied().filter(|&location| location != Location::Host);
        let mover = self.mover()?;
        let location = match (self.target, on_gpus().next()) {
            (Target::Auto(_), Some(location)) => location,
            (Target::Auto(index), None) if !work.prefers_gpu(&mover.cpu, index) => Location::Host,
            _ => self.upload_location(),
        };
        if let Some(other) = on_gpus().find(|&other| other != location) {
            return Err(Error::WrongDevice(format!(
                "an operand lives on {other} but the call runs on {location}; download it, or upload it to this device"
            )));
        }
        let on_host = if self.rehearses_streaming { Placement::Rehearsal } else { Placement::Cpu };
        let exec = Exec {
            mover,
            placement: location.gpu()?.map_or(Ok(on_host), |gpu| self.cuda_engine(gpu).map(Placement::Gpu))?,
        };
        let budgeted = on_gpus().next().is_none().then(|| exec.within_budget(work.streams, work.held_bytes, 0));
        Ok(budgeted.transpose()?.flatten().unwrap_or(exec))
    }

    /// The instruction set for a call that is too small to weigh, unless such calls need the usual way.
    #[inline]
    fn isa_for_small_calls(&self) -> Option<CpuIsa> {
        let environment =
            Environment::get().ok().filter(|_| !matches!(self.target, Target::Cuda(_)) && !trace::is_on())?;
        Some(self.isa.or(environment.highest_isa).unwrap_or(CpuIsa::Avx512))
    }

    /// Does a product of host matrices at once if staging would take as long, and otherwise gives it back.
    #[inline]
    pub(crate) fn gemm_if_small<'a, T: Scalar>(&self, product: Gemm<'a, T>) -> Option<Gemm<'a, T>> {
        match self.isa_for_small_calls() {
            Some(isa) if !T::IS_COMPLEX => {
                crate::engine::cpu::gemm_if_small::<T::Real>(isa, product.known_as()).map(Gemm::known_as)
            }
            _ => Some(product),
        }
    }

    pub(crate) fn mover(&self) -> Result<Mover> {
        Ok(Mover { cpu: self.cpu_engine()?, memory: self.memory, limit: self.memory_limit })
    }

    pub(crate) fn cpu_engine(&self) -> Result<Cpu> {
        static PRESET_THREADS: PerProcess<Threads> = PerProcess::new();
        let environment = Environment::get()?;
        let threads = match (&self.threads, environment.threads) {
            (Some(threads), _) => threads.clone(),
            (None, Some(count)) => PRESET_THREADS.get_or_init(|| Threads::exactly(count)).clone(),
            (None, None) => Threads::Callers,
        };
        Ok(Cpu::new(self.isa.or(environment.highest_isa), threads))
    }

    pub(crate) fn cuda_engine(&self, gpu: &'static Gpu) -> Result<Cuda> {
        LAST_GPU.set(Some(gpu.ordinal()));
        let tier = gpu.properties().tier_under(self.highest_tier(Environment::get()?));
        let [workspace_limit, residues_limit] = [DEFAULT_WORKSPACE, gpu.properties().memory_bytes / RESIDUES_PARTS]
            .map(|default| self.workspace_limit.unwrap_or(default));
        Ok(Cuda {
            gpu,
            tier,
            precision: self.precision,
            workspace_limit,
            residues_limit,
            shares_gpu: false,
            has_pairs: false,
        })
    }

    pub(crate) fn highest_tier(&self, environment: &Environment) -> Option<CudaTier> {
        self.tier.or(environment.highest_tier)
    }
}

fn usable_gpu(index: usize) -> Option<&'static Gpu> {
    static IS_EXPLAINED: AtomicBool = AtomicBool::new(false);
    let explain = |cause: &Error| {
        if !runtime::hardware_is_present() {
            log::debug!("using the CPU: {cause}");
        } else if log::max_level() == log::LevelFilter::Off {
            use std::io::Write;
            // Nothing can be done about a closed standard error, and `eprintln!` would panic.
            let _ = writeln!(std::io::stderr(), "tilewright: using the CPU: {cause}");
        } else {
            log::warn!("using the CPU: {cause}");
        }
    };
    let gpu = runtime::Driver::get().and_then(|driver| Gpu::open(driver.ordinal_of(index)));
    gpu.inspect_err(|cause| _ = (!IS_EXPLAINED.swap(true, Ordering::Relaxed)).then(|| explain(cause))).ok()
}

impl Default for Device {
    fn default() -> Self {
        Self::auto()
    }
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match (name, name.strip_prefix("cuda:").map(str::parse)) {
            ("auto", _) => Ok(Self::auto()),
            ("cpu", _) => Ok(Self::cpu()),
            ("cuda", _) => Self::cuda(0),
            (_, Some(Ok(ordinal))) => Self::cuda(ordinal),
            _ => Err(Error::InvalidArgument(format!("`{name}` is not a device; use auto, cpu, cuda or cuda:N"))),
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.target {
            Target::Auto(_) => f.write_str("auto"),
            Target::Cpu | Target::Cuda(_) => self.upload_location().fmt(f),
        }
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({self})")
    }
}
