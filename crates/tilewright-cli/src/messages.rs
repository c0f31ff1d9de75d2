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
            let _ = writeln!(std::io::stderr(), "tilewright: {label}{}", record.args());
        }
    }

    fn flush(&self) {}
}

pub fn install(verbose: bool) {
    log::set_logger(&StandardError).expect("the logger is set once");
    log::set_max_level(if verbose { LevelFilter::Debug } else { LevelFilter::Info });
}
