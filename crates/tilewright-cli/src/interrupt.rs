//! Leaves no half-written file behind when a signal ends the program.

use std::ffi::c_int;

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;
use tilewright_io::internal::discard_unfinished;

/// As under `nohup`, or in a script's background job.
fn is_ignored(signal: c_int) -> bool {
    // SAFETY: the struct is plain data, and with no new action the call only fills it.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

pub fn install() {
    let (ready, is_ready) = std::sync::mpsc::channel::<()>();
    let watch = move || {
        let signals =
            Signals::new([SIGHUP, SIGINT, SIGTERM, SIGXFSZ].into_iter().filter(|&signal| !is_ignored(signal)));
        drop(ready);
        // Once SIGXFSZ is caught, a write past the size limit fails as on a full disk.
        if let Some(signal) = signals.ok().and_then(|mut signals| signals.forever().find(|&signal| signal != SIGXFSZ)) {
            discard_unfinished(|| {
                crate::progress::clear();
                // Dying of the signal tells a shell to stop its script too.
                let _ = signal_hook::low_level::emulate_default_handler(signal);
            });
        }
    };
    // If there is no thread to be had, the signals keep their usual effect.
    let _ = std::thread::Builder::new().spawn(watch).map(|_| is_ready.recv());
}
