//! Puts work on a GPU's streams on the host's clock, for traces.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::context::Context;
use super::stream::{Event, Stream};
use crate::Result;
use crate::core::trace::Stopwatch;

/// The two clocks drift apart, and the driver gives an interval only 24 bits.
const ANCHOR_LIFE: Duration = Duration::from_secs(1);

/// An event whose time on the host is known, to within the few microseconds that a wait takes to end.
struct Anchor {
    event: Event,
    at: Instant,
}

#[derive(Default)]
pub(super) struct Clock(Mutex<Option<Arc<Anchor>>>);

/// The events around a piece of work, unless they could not be had. A trace never makes work fail.
pub(super) struct Lap(Option<(Arc<Anchor>, [Event; 2])>);

impl Clock {
    pub fn time<R>(&self, stream: &Stream, queue: impl FnOnce() -> R) -> (R, Lap) {
        let before = self.anchor(stream.context).and_then(|anchor| Ok((anchor, Event::timed(stream)?)));
        let result = queue();
        (result, Lap(before.and_then(|(anchor, start)| Ok((anchor, [start, Event::timed(stream)?]))).ok()))
    }

    fn anchor(&self, context: &'static Context) -> Result<Arc<Anchor>> {
        let mut latest = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(anchor) = latest.as_ref().filter(|anchor| anchor.at.elapsed() < ANCHOR_LIFE) {
            return Ok(anchor.clone());
        }
        let idle = Stream::new(context, "clock", true)?;
        let event = Event::timed(&idle)?;
        idle.synchronize()?;
        Ok(latest.insert(Arc::new(Anchor { event, at: Instant::now() })).clone())
    }
}

impl Stopwatch for Lap {
    fn read(&self) -> Option<(Instant, Duration)> {
        let (anchor, [start, end]) = self.0.as_ref()?;
        end.block().ok()?;
        let since_anchor =
            |event: &Event| Duration::try_from_secs_f64(event.seconds_since(&anchor.event).ok()?.max(0.0)).ok();
        let (start, end) = (since_anchor(start)?, since_anchor(end)?);
        Some((anchor.at + start, end.saturating_sub(start)))
    }
}
