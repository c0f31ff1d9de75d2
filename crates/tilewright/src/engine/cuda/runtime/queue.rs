//! Decides which stream a call's work is queued on: our own, or one that the caller has lent for a scope.
//!
//! Our own stream comes after all work, wherever that was queued, so memory can always be freed in it. A caller's
//! stream comes after the work that was queued on our own, but not after other callers' streams, so those overlap. A
//! stream that is capturing a graph is tied to nothing.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::context::Context;
use super::driver::{check, query};
use super::stream::Event;
use super::sys::{self, CUstream};
use crate::{Error, Result};

/// This handle means another stream on each thread, so no other thread could wait for it.
const PER_THREAD_STREAM: usize = 2;

/// A thread's loan of a stream to one queue.
#[derive(Clone, Copy)]
struct Scope {
    own: CUstream,
    stream: CUstream,
    /// Above zero, and never used again.
    id: u64,
    /// The count of work on our own stream that `stream` is known to come after.
    followed: u64,
    is_capturing: bool,
}

thread_local! {
    static SCOPE: Cell<Option<Scope>> = const { Cell::new(None) };
    static IS_FREEING: Cell<bool> = const { Cell::new(false) };
}

/// Calls its function when it is dropped, so also after a panic.
pub(super) struct Finally<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for Finally<F> {
    fn drop(&mut self) {
        self.0();
    }
}

/// Runs calls that disturb no capture, such as loading a kernel, or freeing memory that no graph uses. The driver would otherwise take them for a threat to any capture in the
/// process, and end that.
pub(super) fn beside_captures<R>(work: impl FnOnce() -> R) -> R {
    let mut mode = sys::CU_STREAM_CAPTURE_MODE_RELAXED;
    // SAFETY: the call reads and writes one integer.
    let mut exchange = || _ = unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut mode) };
    exchange();
    let _restore = Finally(exchange);
    work()
}

/// Whether this thread's work is being captured in a graph.
pub(super) fn is_capturing() -> bool {
    SCOPE.get().is_some_and(|scope| scope.is_capturing)
}

/// Comes before a wait for the device or a copy from or to the host, either of which would end a capture.
pub(crate) fn check_not_capturing() -> Result<()> {
    match is_capturing() {
        false => Ok(()),
        true => Err(Error::InvalidArgument(
            "this call waits for the GPU, so it cannot be captured in a CUDA graph; make it outside the capture".into(),
        )),
    }
}

pub(super) struct Queue {
    context: &'static Context,
    pub own: CUstream,
    /// Counts the work on our own stream. Frees and waits are not counted, since no caller needs to follow them.
    queued: AtomicU64,
    shared: Mutex<Shared>,
}

#[derive(Default)]
struct Shared {
    /// The callers' streams that are lent now and not capturing, with their scopes' ids.
    lent: Vec<(u64, CUstream)>,
    scopes: u64,
    /// An event in our own stream, and the count of work that it stands for.
    mark: Option<(Event, u64)>,
    /// Recorded again for each other wait.
    link: Option<Event>,
}

impl Queue {
    pub fn new(context: &'static Context, own: CUstream) -> Self {
        Self { context, own, queued: AtomicU64::new(0), shared: Mutex::default() }
    }

    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn scope(&self) -> Option<Scope> {
        SCOPE.get().filter(|scope| scope.own == self.own)
    }

    /// Tells this thread's scope from all others. It is zero outside one.
    pub fn scope_id(&self) -> u64 {
        self.scope().map_or(0, |scope| scope.id)
    }

    /// Calls `work` with the stream that this thread's work goes to, and with the context current.
    pub fn with_stream<R>(&self, work: impl FnOnce(CUstream) -> R) -> Result<R> {
        let _current = self.context.enter()?;
        if let Some(scope) = self.scope() {
            return self.follow_own(scope).map(|()| work(scope.stream));
        }
        let mut shared = self.shared();
        for index in 0..shared.lent.len() {
            let stream = shared.lent[index].1;
            self.link(&mut shared, stream, self.own)?;
        }
        drop(shared);
        let result = work(self.own);
        self.queued.fetch_add(u64::from(!IS_FREEING.get()), Ordering::Release);
        Ok(result)
    }

    /// Runs `work` outside this thread's scope.
    pub fn on_own_stream<R>(&self, work: impl FnOnce() -> R) -> R {
        let scope = SCOPE.take();
        let _restore = Finally(|| SCOPE.set(scope));
        work()
    }

    /// Runs `free` for memory that was allocated in `scope_id`. Only that scope's stream is known to be behind all its uses.
    pub fn freeing(&self, scope_id: u64, free: impl FnOnce()) {
        if scope_id > 0 && scope_id == self.scope_id() {
            return free();
        }
        IS_FREEING.set(true);
        beside_captures(|| self.on_own_stream(free));
        IS_FREEING.set(false);
    }

    /// Sends this thread's work to `stream` during `work`.
    ///
    /// # Safety
    /// `stream` must belong to the context, and live until this returns.
    pub unsafe fn lend<R>(&self, stream: CUstream, work: impl FnOnce() -> R) -> Result<R> {
        let current = self.context.enter()?;
        // SAFETY: the stream is live, and the call writes one integer.
        let is_capturing = unsafe { query("cuStreamIsCapturing", |out| sys::cuStreamIsCapturing(stream, out)) }? != 0;
        let (is_per_thread, mut shared) = (stream.addr() == PER_THREAD_STREAM && !is_capturing, self.shared());
        shared.scopes += 1;
        let followed = if is_capturing { u64::MAX } else { 0 };
        let scope = Scope { own: self.own, stream, id: shared.scopes, followed, is_capturing };
        if is_per_thread {
            self.link(&mut shared, stream, self.own)?;
        } else if !is_capturing {
            shared.lent.push((scope.id, stream));
        }
        drop(shared);

        let outer = SCOPE.replace((!is_per_thread).then_some(scope));
        let _end = Finally(|| {
            SCOPE.set(outer);
            let (from, to) = if is_per_thread { (self.own, stream) } else { (stream, self.own) };
            let (current, mut shared) = (self.context.enter(), self.shared());
            shared.lent.retain(|&(id, _)| id != scope.id);
            if !is_capturing && current.is_ok() && self.link(&mut shared, from, to).is_err() {
                // SAFETY: the stream is live. Once it is idle, nothing needs to wait for it.
                unsafe { sys::cuStreamSynchronize(from) };
            }
        });
        self.scope().map_or(Ok(()), |scope| self.follow_own(scope))?;
        drop(current);
        Ok(if is_capturing { beside_captures(work) } else { work() })
    }

    /// Makes a caller's stream wait for the work on our own, but not for the waits that have been put behind it.
    fn follow_own(&self, scope: Scope) -> Result<()> {
        let queued = self.queued.load(Ordering::Acquire);
        if scope.followed >= queued {
            return Ok(());
        }
        let mut shared = self.shared();
        let (event, marked) = shared.mark.take().map_or_else(|| Event::new(self.context).map(|new| (new, 0)), Ok)?;
        let (event, marked) = shared.mark.insert((event, marked));
        // SAFETY: the handles are live.
        unsafe {
            if *marked < queued {
                check("cuEventRecord", sys::cuEventRecord(event.handle, self.own))?;
                *marked = queued;
            }
            check("cuStreamWaitEvent", sys::cuStreamWaitEvent(scope.stream, event.handle, 0))?;
        }
        SCOPE.set(Some(Scope { followed: queued, ..scope }));
        Ok(())
    }

    /// Makes `to` wait for all that is now queued on `from`.
    fn link(&self, shared: &mut Shared, from: CUstream, to: CUstream) -> Result<()> {
        let event = shared.link.take().map_or_else(|| Event::new(self.context), Ok)?;
        let event = shared.link.insert(event).handle;
        // SAFETY: the handles are live.
        unsafe {
            check("cuEventRecord", sys::cuEventRecord(event, from))?;
            check("cuStreamWaitEvent", sys::cuStreamWaitEvent(to, event, 0))
        }
    }
}
