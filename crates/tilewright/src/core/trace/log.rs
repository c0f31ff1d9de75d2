//! The one list of spans that all running traces share.

use std::borrow::Cow;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::{Span, SpanKind};

const MOST_SPANS: usize = 1_000_000;
/// Stopwatches hold events on the GPU, so no more than this many are left unread.
const MOST_UNREAD: usize = 4096;

pub(crate) struct Label {
    pub name: Cow<'static, str>,
    pub kind: SpanKind,
    pub bytes: Option<usize>,
}

impl Label {
    pub fn kernel(name: &'static str) -> Self {
        Self { name: name.into(), kind: SpanKind::Kernel, bytes: None }
    }

    pub fn of_bytes(name: &'static str, kind: SpanKind, bytes: usize) -> Self {
        Self { name: name.into(), kind, bytes: Some(bytes) }
    }
}

/// Times work that may not have happened yet.
pub(crate) trait Stopwatch: Send {
    /// Waits for the work, and gives its start and its length.
    fn read(&self) -> Option<(Instant, Duration)>;
}

impl Stopwatch for Option<(Instant, Duration)> {
    fn read(&self) -> Self {
        *self
    }
}

struct Entry {
    label: Label,
    track: Arc<str>,
    stopwatch: Box<dyn Stopwatch>,
}

/// How far the log had got.
#[derive(Clone, Copy, Debug)]
pub(super) struct Position {
    entries: usize,
    dropped: usize,
}

struct Log {
    entries: Vec<Entry>,
    dropped: usize,
}

/// Changed only under the log's lock.
static LISTENERS: AtomicUsize = AtomicUsize::new(0);
static LOG: Mutex<Log> = Mutex::new(Log { entries: Vec::new(), dropped: 0 });

fn log() -> MutexGuard<'static, Log> {
    LOG.lock().unwrap_or_else(PoisonError::into_inner)
}

#[inline]
pub(crate) fn is_on() -> bool {
    LISTENERS.load(Ordering::Relaxed) > 0
}

pub(super) fn listen() -> Position {
    let log = log();
    LISTENERS.fetch_add(1, Ordering::Relaxed);
    Position { entries: log.entries.len(), dropped: log.dropped }
}

pub(super) fn stop_listening() {
    let mut log = log();
    if LISTENERS.fetch_sub(1, Ordering::Relaxed) == 1 {
        log.entries = Vec::new();
    }
}

pub(crate) fn record(label: Label, track: Arc<str>, stopwatch: impl Stopwatch + 'static) {
    let mut log = log();
    if !is_on() || log.entries.len() == MOST_SPANS {
        log.dropped += 1;
        return;
    }
    if let Some(old) = log.entries.len().checked_sub(MOST_UNREAD) {
        log.entries[old].stopwatch = Box::new(log.entries[old].stopwatch.read());
    }
    log.entries.push(Entry { label, track, stopwatch: Box::new(stopwatch) });
}

/// The spans from `start` on, and the number that are missing.
pub(super) fn spans_since(start: Position, origin: Instant) -> (Vec<Span>, usize) {
    let log = log();
    let read = |Entry { label, track, stopwatch }: &Entry| {
        let (began, duration) = stopwatch.read()?;
        Some(Span {
            name: label.name.to_string(),
            kind: label.kind,
            track: track.to_string(),
            start: began.saturating_duration_since(origin),
            duration: duration.saturating_sub(origin.saturating_duration_since(began)),
            bytes: label.bytes,
        })
    };
    let spans: Vec<_> = log.entries[start.entries..].iter().filter_map(read).collect();
    let lost = log.dropped - start.dropped + (log.entries.len() - start.entries - spans.len());
    (spans, lost)
}

/// Records a span on this thread when it is dropped.
pub(crate) struct HostSpan {
    label: Option<Label>,
    start: Instant,
}

impl HostSpan {
    pub(super) fn new(label: Label) -> Self {
        Self { label: Some(label), start: Instant::now() }
    }
}

impl Drop for HostSpan {
    fn drop(&mut self) {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static TRACK: Arc<str> = format!("host thread {}", THREADS.fetch_add(1, Ordering::Relaxed)).into());
        if let (Some(label), Ok(track)) = (self.label.take(), TRACK.try_with(Arc::clone)) {
            record(label, track, Some((self.start, self.start.elapsed())));
        }
    }
}
