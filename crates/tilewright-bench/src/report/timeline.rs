//! One traced run, as it is stored and drawn.

use anyhow::Result;
use maud::{Markup, html};
use serde::{Deserialize, Serialize};
use tilewright::Trace;

use super::Findings;
use super::table::figure;

/// More would not be seen at this width.
const MOST_INTERVALS: usize = 4000;
const WIDTH: f64 = 1000.0;
const LEFT: f64 = 190.0;
const LINE: f64 = 24.0;
/// From Okabe and Ito's palette. Host spans nest, so they let those behind them show.
const COLOURS: [(&str, &str); 7] = [
    ("upload", "#56b4e9"),
    ("kernel", "#009e73"),
    ("download", "#e69f00"),
    ("prefetch", "#0072b2"),
    ("allocation", "#cc79a7"),
    ("release", "#d55e00"),
    ("host", "#00000030"),
];

/// One piece of work on a thread or a stream.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Interval {
    /// Such as a kernel's name.
    pub name: String,
    /// Such as `upload`.
    pub kind: String,
    /// The thread or the stream.
    pub track: String,
    /// In seconds, from the start of the run.
    pub start: f64,
    /// How long it took.
    pub seconds: f64,
    /// What was allocated, released or moved.
    pub bytes: Option<usize>,
}

impl Findings {
    /// Adds the timeline of one run of `work`.
    pub(crate) fn tracing<R>(self, work: impl FnOnce() -> Result<R>) -> Result<Self> {
        let trace = Trace::start();
        work()?;
        let interval = |span: &tilewright::Span| Interval {
            name: span.name.clone(),
            kind: span.kind.to_string(),
            track: span.track.clone(),
            start: span.start.as_secs_f64(),
            seconds: span.duration.as_secs_f64(),
            bytes: span.bytes,
        };
        Ok(Self { timeline: trace.finish().spans().iter().take(MOST_INTERVALS).map(interval).collect(), ..self })
    }
}

/// A line for each track. Pointing at an interval names it.
pub(super) fn draw(intervals: &[Interval]) -> Markup {
    let mut tracks: Vec<&str> = intervals.iter().map(|interval| &*interval.track).collect();
    tracks.sort_unstable_by(|a, b| b.cmp(a));
    tracks.dedup();
    let end = intervals.iter().map(|interval| interval.start + interval.seconds).fold(1e-9, f64::max);
    let (scale, bottom) = ((WIDTH - LEFT - 40.0) / end, LINE * tracks.len() as f64);
    let top = |track: &str| LINE * tracks.iter().take_while(|&&other| other != track).count() as f64;
    let colour = |kind: &str| COLOURS.iter().find(|(name, _)| *name == kind).map_or("#888", |(_, colour)| colour);
    let kinds = COLOURS.iter().filter(|(kind, _)| intervals.iter().any(|interval| interval.kind == *kind));
    html! {
        svg width=(WIDTH) viewBox={ "0 0 " (WIDTH) " " (bottom + 2.0 * LINE) } font-size="13" role="img" {
            @for track in &tracks { text x="0" y=(top(track) + 15.0) { (track) } }
            @for tick in (0..=5).map(|fifths| end * f64::from(fifths) / 5.0) {
                @let x = LEFT + tick * scale;
                line x1=(x) x2=(x) y1="0" y2=(bottom) stroke="#e4e4e4" {}
                text x=(x) y=(bottom + 14.0) text-anchor="middle" { (figure(1e3 * tick)) " ms" }
            }
            @for Interval { name, kind, track, start, seconds, bytes } in intervals {
                rect x=(format!("{:.2}", LEFT + start * scale)) y=(top(track) + 2.0) height=(LINE - 6.0)
                    width=(format!("{:.2}", (seconds * scale).max(0.3))) fill=(colour(kind)) {
                    title { (name) ": " (figure(1e3 * seconds)) " ms" @if let Some(bytes) = bytes { ", " (bytes) " bytes" } }
                }
            }
            @for (index, (kind, colour)) in kinds.enumerate() {
                @let x = LEFT + 110.0 * index as f64;
                rect x=(x) y=(bottom + LINE + 4.0) width="14" height="14" fill=(colour) {}
                text x=(x + 20.0) y=(bottom + LINE + 16.0) { (kind) }
            }
        }
    }
}
