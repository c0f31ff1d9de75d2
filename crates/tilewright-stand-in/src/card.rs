//! The stand-in's streams and events, and the moments at which their work runs.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{LazyLock, Mutex, MutexGuard};
use std::time::Instant;

use crate::Holdings;
use crate::memory::{Kind, Memory};

/// A stream, and how much of its work there was at some time.
pub type Point = (usize, usize);

pub enum Work {
    Wait(Point),
    Mark,
    Copy(Box<dyn FnOnce(&mut Memory) + Send>),
    Kernel(Box<dyn FnOnce(&mut Memory) + Send>),
    Other(Box<dyn FnOnce(&mut Memory) + Send>),
}

#[derive(Default)]
pub struct Stream {
    pub queue: VecDeque<Work>,
    /// When each piece of work so far was done.
    done: Vec<Instant>,
    pub is_destroyed: bool,
}

pub struct Card {
    pub memory: Memory,
    pub streams: Vec<Stream>,
    pub events: BTreeMap<usize, Option<Point>>,
    pub calls: Vec<String>,
    pub calls_until_fault: usize,
    /// The call that was made to fail.
    pub failed: Option<&'static str>,
    pub random: fastrand::Rng,
}

pub fn card() -> MutexGuard<'static, Card> {
    static CARD: LazyLock<Mutex<Card>> = LazyLock::new(|| {
        let (memory, streams, events, calls) = Default::default();
        let random = fastrand::Rng::with_seed(1);
        Mutex::new(Card {
            memory,
            streams,
            events,
            calls,
            calls_until_fault: setting("FAIL_AT", usize::MAX),
            failed: None,
            random,
        })
    });
    CARD.lock().unwrap()
}

pub fn setting(name: &str, default: usize) -> usize {
    std::env::var(format!("STAND_IN_{name}")).map_or(default, |value| value.parse().unwrap())
}

impl Card {
    pub fn end_of(&self, stream: usize) -> Point {
        (stream, self.streams[stream].done.len() + self.streams[stream].queue.len())
    }

    pub fn time_of(&self, (stream, count): Point) -> Option<Instant> {
        self.streams[stream].done.get(count - 1).copied()
    }

    /// Queues work, and sometimes lets one stream get ahead.
    pub fn queue(&mut self, stream: usize, work: Work) {
        assert!(!self.streams[stream].is_destroyed, "work was queued on a destroyed stream");
        self.streams[stream].queue.push_back(work);
        if self.random.u8(..4) == 0 {
            let lucky = self.random.usize(..self.streams.len());
            self.run_to(self.end_of(lucky));
        }
    }

    /// Does the work up to a point, and only what that waits for.
    pub fn run_to(&mut self, (stream, count): Point) {
        while self.streams[stream].done.len() < count {
            match self.streams[stream].queue.pop_front().expect("a point that was queued") {
                Work::Wait(point) => self.run_to(point),
                Work::Mark => {}
                Work::Copy(work) | Work::Kernel(work) | Work::Other(work) => work(&mut self.memory),
            }
            self.streams[stream].done.push(Instant::now());
        }
    }

    fn queued(&self) -> impl Iterator<Item = &Work> {
        self.streams.iter().flat_map(|stream| &stream.queue)
    }

    pub fn has_kernels(&self) -> bool {
        self.queued().any(|work| matches!(work, Work::Kernel(_)))
    }

    /// Whether this call, which could fail, is to.
    pub fn fails(&mut self, name: &'static str) -> bool {
        if self.calls_until_fault == 0 {
            self.failed = Some(name);
        }
        let is_now = self.calls_until_fault == 0 || (name.contains("Alloc") && self.failed == Some(name));
        self.calls_until_fault = self.calls_until_fault.wrapping_sub(1);
        is_now
    }

    pub fn holdings(&self) -> Holdings {
        Holdings {
            device_bytes: self.memory.held(&[Kind::Device]),
            managed_bytes: self.memory.held(&[Kind::Managed, Kind::ManagedOnHost]),
            pinned_bytes: self.memory.held(&[Kind::Pinned]),
            streams: self.streams.iter().filter(|stream| !stream.is_destroyed).count(),
            events: self.events.len(),
            copies_in_flight: self.queued().filter(|work| matches!(work, Work::Copy(_))).count(),
        }
    }
}
