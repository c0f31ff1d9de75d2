//! One line on a terminal that says what a long job is doing.

use std::io::IsTerminal;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

/// A job that ends sooner shows nothing.
const DELAY: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(100);

fn current() -> MutexGuard<'static, Option<ProgressBar>> {
    static CURRENT: Mutex<Option<ProgressBar>> = Mutex::new(None);
    CURRENT.lock().unwrap_or_else(PoisonError::into_inner)
}

fn start() -> ProgressBar {
    let reveal = || {
        std::thread::sleep(DELAY);
        if let Some(bar) = &*current() {
            bar.set_draw_target(ProgressDrawTarget::stderr());
            bar.enable_steady_tick(TICK);
        }
    };
    // Without the thread, there is only no line.
    let _ = std::io::stderr().is_terminal().then(|| std::thread::Builder::new().spawn(reveal));
    ProgressBar::hidden()
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("a valid template")
}

fn begin(step: &str, template: &str) -> ProgressBar {
    let bar = current().get_or_insert_with(start).clone();
    bar.set_style(style(template));
    bar.set_message(step.to_owned());
    bar.unset_length();
    bar.reset();
    bar
}

/// Shows a step whose length is not known.
pub fn show(step: &str) {
    begin(step, "{spinner} {msg} ({elapsed})");
}

/// Shows a step, and gives the function that takes the bytes that are done and their total.
pub fn show_bytes(step: &str) -> impl Fn(u64, Option<u64>) + Send + Sync + use<> {
    let bar = begin(step, "{spinner} {msg} ({bytes})");
    move |done, total| {
        if let Some(total) = total.filter(|_| bar.length().is_none()) {
            bar.set_length(total);
            bar.set_style(style("{spinner} {msg} {wide_bar} {bytes} of {total_bytes}"));
        }
        bar.set_position(done);
    }
}

/// Shows a step of `total` parts, and gives the function that takes how many are done.
pub fn show_count(step: &str, total: u64) -> impl Fn(u64) + use<> {
    let bar = begin(step, "{spinner} {msg} {wide_bar} {pos} of {len} ({eta} left)");
    bar.set_length(total);
    move |done| bar.set_position(done)
}

pub fn clear() {
    current().take().inspect(|bar| bar.finish_and_clear());
}

/// Takes the line away while `print` runs.
pub fn suspend<R>(print: impl FnOnce() -> R) -> R {
    match &*current() {
        Some(bar) => bar.suspend(print),
        None => print(),
    }
}
