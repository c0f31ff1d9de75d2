//! The `tilewright` command. Results go to standard output or to a file, and messages to standard error.

mod arguments;
mod bench;
mod files;
mod info;
mod linear;
mod messages;
mod selftest;
mod window;

use std::io::ErrorKind;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use tilewright::Trace;

use arguments::{Arguments, Command};

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    messages::install(arguments.verbose);
    match run_traced(arguments) {
        Ok(()) => ExitCode::SUCCESS,
        // A reader such as `head` has all that it wants.
        Err(error)
            if error.downcast_ref::<std::io::Error>().is_some_and(|cause| cause.kind() == ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            log::error!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

/// The trace is written even if the command fails.
fn run_traced(arguments: Arguments) -> Result<()> {
    let Some(path) = arguments.trace else { return run(arguments.command) };
    files::check_trace(&path)?;
    let trace = Trace::start();
    let outcome = run(arguments.command);
    let timeline = trace.finish();
    if timeline.lost() > 0 {
        log::warn!("{}: {} spans are left out", path.display(), timeline.lost());
    }
    let written = tilewright_io::write_atomically(&path, |file| timeline.write_chrome_json(file));
    outcome.and(written.map_err(Into::into))
}

fn run(command: Command) -> Result<()> {
    match command {
        Command::Matmul(command) => linear::run(&command),
        Command::Solve(command) => linear::run(&command),
        Command::Inv(command) => linear::run(&command),
        Command::Det(command) => linear::run(&command),
        Command::Lu(command) => linear::run(&command),
        Command::Window(command) => command.run(),
        Command::Stencil(command) => command.run(),
        Command::Bench(command) => bench::run(&command),
        Command::Selftest(command) => selftest::run(&command),
        Command::Info => info::run(),
    }
}
