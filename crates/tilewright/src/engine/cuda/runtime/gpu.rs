//! One GPU: its properties, its context, and the stream and allocator that work on it is queued with.

use std::cell::Cell;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};

use super::compile::{Compiler, precompiled_for};
use super::context::{Context, Current};
use super::driver::{Driver, query};
use super::launch::KernelTable;
use super::memory::Pool;
use super::properties::{Properties, device_handle};
use super::queue::{Finally, beside_captures};
use super::stream::Stream;
use super::sys;
use crate::core::trace;
use crate::core::view::Location;
use crate::{Error, Result};

const OLDEST_CAPABILITY: (u32, u32) = (7, 5);

/// A GPU that is ready for work. There is one for each card, and it lasts as long as the process.
///
/// A call's work and its allocations go to one stream: ours, or the one that its caller has lent.
pub struct Gpu {
    properties: Properties,
    pub(super) context: &'static Context,
    pub(crate) stream: Stream,
    /// Page-locked, so that a kernel whose wait timed out can tell the host without a copy.
    alarm: &'static AtomicU32,
    pub(super) pool: Pool,
    pub(super) kernels: &'static KernelTable,
    /// The same card with another stream. It has its own pool, since reusing memory would tie the streams together.
    side: OnceLock<&'static Gpu>,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Gpu {}
// SAFETY: the driver's calls are thread-safe.
unsafe impl Sync for Gpu {}

thread_local!(static IS_FORKED: Cell<bool> = const { Cell::new(false) });

static OPEN: Mutex<Vec<&'static Gpu>> = Mutex::new(Vec::new());

impl Gpu {
    pub(crate) fn open(ordinal: usize) -> Result<&'static Self> {
        Driver::get()?;
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(gpu) = open.iter().find(|gpu| gpu.context.ordinal == ordinal) {
            return Ok(gpu);
        }
        let gpu = Box::leak(Box::new(beside_captures(|| Self::start(ordinal))?));
        open.push(gpu);
        Ok(gpu)
    }

    /// The GPUs that have been started. This loads nothing.
    pub(crate) fn all_open() -> Vec<&'static Self> {
        Driver::if_loaded().map_or(Vec::new(), |_| OPEN.lock().unwrap_or_else(PoisonError::into_inner).clone())
    }

    /// The same for one [index](Driver::ordinal_of).
    pub(crate) fn if_open(index: usize) -> Option<&'static Self> {
        let ordinal = Driver::if_loaded()?.ordinal_of(index);
        Self::all_open().into_iter().find(|gpu| gpu.ordinal() == ordinal)
    }

    fn start(ordinal: usize) -> Result<Self> {
        let _span = trace::host_span(|| format!("start cuda:{ordinal}"));
        let properties = Properties::of(ordinal)?;
        if properties.capability < OLDEST_CAPABILITY {
            let (name, (major, minor)) = (&properties.name, properties.capability);
            return Err(Error::CudaUnavailable(format!(
                "{name} has compute capability {major}.{minor}; 7.5 is the least"
            )));
        }
        let architecture = properties.architecture();
        if precompiled_for(architecture).is_none() {
            Compiler::get()?;
        }
        let context = Context::retain(device_handle(ordinal)?, ordinal)?;
        let _current = context.enter()?;
        let stream = Stream::new(context, "compute", true)?;
        let alarm = new_host_flag(context)?;
        let pool = Pool::new(context, properties.memory_bytes)?;
        let kernels = Box::leak(Box::new(KernelTable::new(architecture)));
        Ok(Self { properties, context, stream, alarm, pool, kernels, side: OnceLock::new() })
    }

    /// The same card, with another stream that gives way to this one. It is never freed.
    pub fn with_new_stream(&self) -> Result<&'static Self> {
        let _current = self.enter()?;
        let (properties, stream) = (self.properties.clone(), Stream::new(self.context, "compute beside", false)?);
        let pool = Pool::new(self.context, properties.memory_bytes)?;
        Ok(Box::leak(Box::new(Self { properties, stream, pool, side: OnceLock::new(), ..*self })))
    }

    fn side(&self) -> Result<&'static Self> {
        match self.side_if_started() {
            Some(side) => Ok(side),
            None => self.with_new_stream().map(|side| *self.side.get_or_init(|| side)),
        }
    }

    pub(super) fn side_if_started(&self) -> Option<&'static Self> {
        self.side.get().copied()
    }

    /// Lends `work` the side stream, whose work runs beside what is queued here and gives way to it. Later work waits
    /// for both, even after a failure or a panic, since memory that the side stream uses must not be freed under it.
    pub(crate) fn fork(&self, work: impl FnOnce(&'static Self) -> Result<()>) -> Result<()> {
        let side = self.side()?;
        side.stream.follow(&self.stream)?;
        let was_forked = IS_FORKED.replace(true);
        let _join = Finally(|| {
            IS_FORKED.set(was_forked);
            // If both fail the context is lost, which the next call reports.
            let _ = self.stream.follow(&side.stream).or_else(|_| side.stream.synchronize());
        });
        work(side)
    }

    /// Whether a launch needs the priority over the side stream that our own stream has, and a caller's may lack.
    pub(super) fn needs_priority(&self) -> bool {
        IS_FORKED.get() && self.stream.queue.scope_id() > 0
    }

    /// The card's properties.
    pub fn properties(&self) -> &Properties {
        &self.properties
    }

    /// The card's number.
    pub fn ordinal(&self) -> usize {
        self.context.ordinal
    }

    /// Our own stream, behind all work so far.
    pub fn stream(&self) -> sys::CUstream {
        self.stream.own_handle()
    }

    pub(crate) fn location(&self) -> Location {
        self.context.location()
    }

    /// Makes the context current until the guard is dropped, which puts the caller's own context back.
    pub fn enter(&self) -> Result<Current> {
        self.context.enter()
    }

    /// Waits for all queued work.
    pub fn synchronize(&self) -> Result<()> {
        let _span = trace::host_span(|| "wait".into());
        self.stream.synchronize()?;
        // It stays set, because any result that is still on the card may be the unfinished one.
        match self.alarm.load(Ordering::Relaxed) {
            0 => Ok(()),
            _ => Err(Error::Cuda(
                "a kernel gave up on a wait, so results on this GPU cannot be trusted; restart the program".into(),
            )),
        }
    }

    pub(crate) fn new_host_flag(&self) -> Result<&'static AtomicU32> {
        new_host_flag(self.context)
    }

    /// The word that a kernel sets when it gives up on a wait. Host and device share its address.
    pub(crate) fn alarm(&self) -> *mut u32 {
        self.alarm.as_ptr()
    }
}

impl Location {
    /// The GPU, unless this is the host.
    pub(crate) fn gpu(self) -> Result<Option<&'static Gpu>> {
        match self {
            Self::Host => Ok(None),
            Self::Cuda(ordinal) => Gpu::open(ordinal).map(Some),
        }
    }
}

/// A word of page-locked memory that kernels can set, at the same address.
fn new_host_flag(context: &Context) -> Result<&'static AtomicU32> {
    let (_current, flags) = (context.enter()?, sys::CU_MEMHOSTALLOC_DEVICEMAP);
    // SAFETY: the allocation is aligned, is initialised here and is never freed.
    unsafe {
        let word = query("cuMemHostAlloc", |out| sys::cuMemHostAlloc(out, size_of::<u32>(), flags))?.cast::<u32>();
        word.write(0);
        Ok(AtomicU32::from_ptr(word))
    }
}
