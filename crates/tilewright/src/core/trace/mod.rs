//! Records what the library does, on the host and on each stream, against one clock.

mod chrome;
mod log;

use std::fmt;
use std::time::{Duration, Instant};

pub(crate) use log::{HostSpan, Label, Stopwatch, is_on, record};

/// Records all of the library's work in this process, on every thread and device, until it is finished or dropped.
///
/// While no trace is running, nothing is recorded and no event is queued. While one is, each kernel and copy costs a
/// few microseconds more, and short kernels no longer overlap.
///
/// ```
/// use tilewright::{Device, Trace};
///
/// let trace = Trace::start();
/// Trace::span("sums", || Device::cpu().window_sum(&[1, 2, 3], 2))?;
/// let timeline = trace.finish();
/// assert!(timeline.spans().iter().any(|span| span.name == "sums"));
/// timeline.write_chrome_json(std::io::sink())?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Trace {
    origin: Instant,
    start: log::Position,
}

/// What a [`Trace`] recorded.
#[derive(Clone, Debug)]
pub struct Timeline {
    spans: Vec<Span>,
    lost: usize,
}

/// One piece of work.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Span {
    /// Such as a kernel's name.
    pub name: String,
    /// What sort of work it was.
    pub kind: SpanKind,
    /// The thread or the stream that did it.
    pub track: String,
    /// When it began, from the start of the trace.
    pub start: Duration,
    /// How long it took.
    pub duration: Duration,
    /// What was allocated, released or moved.
    pub bytes: Option<usize>,
}

/// What sort of work a [`Span`] was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SpanKind {
    /// Device, pinned or managed memory was allocated.
    Allocation,
    /// Such memory was released.
    Release,
    /// A copy from the host to a GPU.
    Upload,
    /// A copy from a GPU to the host.
    Download,
    /// Managed memory was moved ahead of its use.
    Prefetch,
    /// Work on a GPU.
    Kernel,
    /// Anything else that a thread did, such as a whole call, a wait or a copy into pinned memory.
    Host,
}

impl Trace {
    /// Starts recording. Traces may overlap, and then each sees all that happens while it runs.
    #[must_use = "dropping a trace ends it"]
    pub fn start() -> Self {
        Self { origin: Instant::now(), start: log::listen() }
    }

    /// Runs `work` as a span of your own on this thread, in any trace that is running.
    pub fn span<R>(name: &str, work: impl FnOnce() -> R) -> R {
        let _span = host_span(|| name.into());
        work()
    }

    /// Stops recording, and waits for the recorded work on GPUs.
    pub fn finish(self) -> Timeline {
        let (mut spans, lost) = log::spans_since(self.start, self.origin);
        spans.sort_by_key(|span| (span.start, std::cmp::Reverse(span.duration)));
        Timeline { spans, lost }
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        log::stop_listening();
    }
}

impl Timeline {
    /// The spans, in the order in which they began.
    pub fn spans(&self) -> &[Span] {
        &self.spans
    }

    /// The number of spans that are missing: those after the first million, and those that a failed GPU did not time.
    pub fn lost(&self) -> usize {
        self.lost
    }
}

impl fmt::Display for SpanKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Allocation => "allocation",
            Self::Release => "release",
            Self::Upload => "upload",
            Self::Download => "download",
            Self::Prefetch => "prefetch",
            Self::Kernel => "kernel",
            Self::Host => "host",
        })
    }
}

/// A span on this thread, which lasts until it is dropped.
#[inline]
pub(crate) fn host_span(name: impl FnOnce() -> String) -> Option<HostSpan> {
    is_on().then(|| HostSpan::new(Label { name: name().into(), kind: SpanKind::Host, bytes: None }))
}

/// The same, for work on so many bytes.
#[inline]
pub(crate) fn memory_span(name: &'static str, kind: SpanKind, bytes: usize) -> Option<HostSpan> {
    is_on().then(|| HostSpan::new(Label::of_bytes(name, kind, bytes)))
}
