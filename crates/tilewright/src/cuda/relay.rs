//! Lets a stream's work go on in a caller's stream for a while.
//!
//! All work stays in one order: whenever the next piece is for another stream than the last, that stream first waits
//! for the last. Calls in a row on one stream of the caller's thus never wait for a second one.

use std::cell::Cell;
use std::sync::{PoisonError, RwLock};

use cudarc::driver::sys::{self, CUstream};

use super::context::Context;
use super::driver::{check, query};
use super::stream::Event;
use crate::Result;

/// This handle means another stream on each thread, so no other thread could wait for it.
const PER_THREAD_STREAM: usize = 2;

thread_local! {
    /// The own stream of a relay, and the stream that this thread's work for it goes to.
    static DETOUR: Cell<Option<(CUstream, CUstream)>> = const { Cell::new(None) };
}

pub(super) struct Relay {
    context: &'static Context,
    own: CUstream,
    baton: RwLock<Baton>,
}

struct Baton {
    /// The stream that has the latest work, or `None` if the event stands for it. A caller's stream is here only
    /// during a detour, since it may be destroyed afterwards.
    holder: Option<CUstream>,
    event: Option<Event>,
    /// The stream that the event is in. Unlike a handle, an id is never used again.
    laid_in: Option<u64>,
}

/// Puts this thread's detour back as it was when this is dropped.
pub(crate) struct Route(Option<(CUstream, CUstream)>);

impl Route {
    /// Until it is dropped, this thread's work goes to our own streams.
    pub fn own() -> Self {
        Self(DETOUR.take())
    }
}

impl Drop for Route {
    fn drop(&mut self) {
        DETOUR.set(self.0);
    }
}

impl Relay {
    pub fn new(context: &'static Context, own: CUstream) -> Self {
        Self { context, own, baton: RwLock::new(Baton { holder: Some(own), event: None, laid_in: None }) }
    }

    pub fn own(&self) -> CUstream {
        self.own
    }

    /// Calls `queue` with the stream that this thread's work goes to, behind all earlier work, and with the context
    /// current. It must not come back here.
    pub fn with_stream<R>(&self, queue: impl FnOnce(CUstream) -> R) -> Result<R> {
        let stream = DETOUR.get().filter(|&(own, _)| own == self.own).map_or(self.own, |(_, detour)| detour);
        let _current = self.context.enter()?;
        let baton = self.baton.read().unwrap_or_else(PoisonError::into_inner);
        if baton.holder == Some(stream) {
            return Ok(queue(stream));
        }
        drop(baton);
        let mut baton = self.baton.write().unwrap_or_else(PoisonError::into_inner);
        baton.pass_to(self.context, stream).map(|()| queue(stream))
    }

    /// Sends this thread's work to `stream` during `work`.
    ///
    /// # Safety
    /// `stream` must belong to the context, and live until this returns.
    pub unsafe fn detour<R>(&self, stream: CUstream, work: impl FnOnce() -> R) -> Result<R> {
        /// Ends the detour even if `work` panics.
        struct Unfinished<'a>(&'a Relay, CUstream);
        impl Drop for Unfinished<'_> {
            fn drop(&mut self) {
                let _ = self.0.pass_through(self.1);
            }
        }

        let unfinished = Unfinished(self, stream);
        let _route = if stream.addr() == PER_THREAD_STREAM {
            self.pass_through(stream).map(|()| Route::own())?
        } else {
            let route = Route(DETOUR.replace(Some((self.own, stream))));
            self.with_stream(|_| route)?
        };
        let result = work();
        std::mem::forget(unfinished);
        self.pass_through(stream).map(|()| result)
    }

    /// Makes `stream` wait for earlier work, and later work wait for `stream`, which is then not used again.
    fn pass_through(&self, stream: CUstream) -> Result<()> {
        let current = self.context.enter();
        let mut baton = self.baton.write().unwrap_or_else(PoisonError::into_inner);
        let passed = current.as_ref().map_err(Clone::clone).and_then(|_| baton.pass_to(self.context, stream));
        let passed = passed.and_then(|()| baton.lay_down(self.context));
        if baton.holder == Some(stream) {
            // SAFETY: the stream is still live. Once it is idle, nothing needs to wait for it.
            let _ = self.context.call("cuStreamSynchronize", || unsafe { sys::cuStreamSynchronize(stream) });
            baton.holder = Some(self.own);
        }
        passed
    }
}

fn id_of(stream: CUstream) -> Option<u64> {
    // SAFETY: the stream is live, and the call writes one integer.
    unsafe { query("cuStreamGetId", |out| sys::cuStreamGetId(stream, out)) }.ok()
}

/// These need the context to be current.
impl Baton {
    fn lay_down(&mut self, context: &'static Context) -> Result<()> {
        let Some(holder) = self.holder else { return Ok(()) };
        let event = self.event.take().map_or_else(|| Event::new(context), Ok)?;
        // SAFETY: both handles are live.
        check("cuEventRecord", unsafe { sys::cuEventRecord(self.event.insert(event).handle, holder) })?;
        (self.holder, self.laid_in) = (None, id_of(holder));
        Ok(())
    }

    fn pass_to(&mut self, context: &'static Context, stream: CUstream) -> Result<()> {
        if self.holder != Some(stream) {
            self.lay_down(context)?;
            if self.laid_in.is_none() || self.laid_in != id_of(stream) {
                let event = self.event.as_ref().expect("the baton was laid down");
                // SAFETY: both handles are live.
                check("cuStreamWaitEvent", unsafe { sys::cuStreamWaitEvent(stream, event.handle, 0) })?;
            }
            self.holder = Some(stream);
        }
        Ok(())
    }
}
