//! Prints the library's messages and our own on standard error.

use std::io::Write;

use log::{Level, LevelFilter, Log, Metadata, Record};

struct StandardError;

impl Log for StandardError {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("tilewright")
    }

    fn log(&self, record: &Record) {
        let label = match record.level() {
            Level::Error => "error: ",
            Level::Warn => "warning: ",
            _ => "",
        };
        if self.enabled(record.metadata()) {
            // There is nowhere left to report a closed standard error.
            let _ = crate::progress::suspend(|| writeln!(std::io::stderr(), "tilewright: {label}{}", record.args()));
        }
    }

    fn flush(&self) {}
}

pub fn install(verbose: bool) {
    // A program that has a logger already keeps it.
    let _ = log::set_logger(&StandardError);
    log::set_max_level(if verbose { LevelFilter::Debug } else { LevelFilter::Info });
}
