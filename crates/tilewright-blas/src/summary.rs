//! The table of calls that `TILEWRIGHT_SUMMARY=1` prints at exit.

use std::fmt::Write;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use tilewright::internal::PerProcess;

use crate::arguments::Integers;
use crate::next::Next;
use crate::ranks::Rank;

/// The process that is to print, or zero. A forked child inherits both the counts and the handler.
static PRINTER: AtomicU32 = AtomicU32::new(0);

/// It runs when the library is loaded, so that a program which makes no call is told so.
#[used]
#[unsafe(link_section = ".init_array")]
static PRINT_AT_EXIT: extern "C" fn() = {
    extern "C" fn register() {
        let is_wanted = std::env::var_os("TILEWRIGHT_SUMMARY").is_some_and(|value| !value.is_empty() && value != "0");
        // SAFETY: the library is never unloaded.
        if is_wanted && unsafe { libc::atexit(print) } == 0 {
            PRINTER.store(std::process::id(), Relaxed);
        }
    }
    register
};
static CALLED: Mutex<Vec<&'static Routine>> = Mutex::new(Vec::new());
/// A process uses only one.
static GPU: AtomicUsize = AtomicUsize::new(0);

/// What did a call.
pub enum Server {
    Cpu,
    Gpu(usize),
    Next,
}

/// One exported name.
pub struct Routine {
    pub name: &'static str,
    pub prefix: &'static str,
    /// Such as `dgemm`.
    pub reference_name: &'static str,
    /// What the name says.
    pub integers: Integers,
    next: PerProcess<Option<Next>>,
    is_listed: AtomicBool,
    /// For each [`Server`].
    calls: [AtomicU64; 3],
    nanoseconds: [AtomicU64; 3],
}

/// `None` if no summary is wanted.
#[inline]
pub fn start() -> Option<Instant> {
    (PRINTER.load(Relaxed) != 0).then(Instant::now)
}

impl Routine {
    pub const fn new(name: &'static str, [prefix, reference_name]: [&'static str; 2], integers: Integers) -> Self {
        let [calls, nanoseconds] = [const { [const { AtomicU64::new(0) }; 3] }; 2];
        Self {
            name,
            prefix,
            reference_name,
            integers,
            next: PerProcess::new(),
            is_listed: AtomicBool::new(false),
            calls,
            nanoseconds,
        }
    }

    #[inline]
    pub fn next(&self) -> Option<Next> {
        *self.next.get_or_init(|| Next::find(self.name, self.prefix, self.integers))
    }

    #[inline]
    pub fn count(&'static self, server: Server, start: Option<Instant>) {
        if let Some(start) = start {
            self.add(server, start.elapsed().as_nanos() as u64);
        }
    }

    fn add(&'static self, server: Server, nanoseconds: u64) {
        if !self.is_listed.swap(true, Relaxed) && PRINTER.load(Relaxed) == std::process::id() {
            CALLED.lock().unwrap_or_else(PoisonError::into_inner).push(self);
        }
        let side = match server {
            Server::Cpu => 0,
            Server::Gpu(ordinal) => {
                GPU.store(ordinal, Relaxed);
                1
            }
            Server::Next => 2,
        };
        self.calls[side].fetch_add(1, Relaxed);
        self.nanoseconds[side].fetch_add(nanoseconds, Relaxed);
    }
}

extern "C" fn print() {
    if PRINTER.load(Relaxed) != std::process::id() {
        return;
    }
    let mut routines = CALLED.lock().unwrap_or_else(PoisonError::into_inner).clone();
    routines.sort_by_key(|routine| routine.name);
    let (Rank { index, count }, mut table) = (Rank::of_this_process(), String::new());
    let prefix = if count > 1 { format!("tilewright, local rank {index}:") } else { "tilewright:".into() };
    if routines.is_empty() {
        let program = std::env::current_exe().unwrap_or_default();
        let _ = writeln!(table, "{prefix} no call was caught in {}", program.display());
    }
    for routine in routines {
        for (side, device) in ["cpu".into(), format!("cuda:{}", GPU.load(Relaxed)), "passed".into()].iter().enumerate()
        {
            let (calls, seconds) =
                (routine.calls[side].load(Relaxed), routine.nanoseconds[side].load(Relaxed) as f64 / 1e9);
            if calls > 0 {
                let _ = writeln!(table, "{prefix} {:<20} {device:<7} {calls:>9} calls {seconds:>11.6} s", routine.name);
            }
        }
    }
    crate::report(&table);
}
