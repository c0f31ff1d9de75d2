//! The `tilewright` command. Results go to standard output or to a file, and messages to standard error.
//!
//! This is a library only so that the Python package can hold it too. Its Rust interface changes without notice.

mod arguments;
#[cfg(feature = "checks")]
mod bench;
mod info;
mod input;
#[cfg(unix)]
mod interrupt;
mod linear;
mod messages;
mod output;
mod progress;
mod run;
#[cfg(feature = "checks")]
mod selftest;
mod window;

use std::ffi::OsString;
use std::io::{ErrorKind, Write};

use anyhow::Result;
use clap::Parser;
use tilewright::Trace;

use arguments::{Arguments, Command};
pub use info::describe;

/// Runs one command, and returns its exit status. The first argument is the program's name.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let arguments = Arguments::parse_from(arguments);
    messages::install(arguments.verbose);
    let outcome = match &arguments.command {
        // Its program must find the signals as they were given to us.
        Command::Run(command) => command.run(),
        _ => run_traced(arguments).map(|()| 0),
    };
    progress::clear();
    match outcome {
        Ok(status) => status,
        // A reader such as `head` has all that it wants.
        Err(error)
            if error.downcast_ref::<std::io::Error>().is_some_and(|cause| cause.kind() == ErrorKind::BrokenPipe) =>
        {
            0
        }
        Err(error) => {
            log::error!("{error:#}");
            1
        }
    }
}

/// The trace is written even if the command fails.
fn run_traced(arguments: Arguments) -> Result<()> {
    #[cfg(unix)]
    interrupt::install();
    let Some(path) = arguments.trace else { return dispatch(arguments.command) };
    output::check_report(&path, "json")?;
    let trace = Trace::start();
    let outcome = dispatch(arguments.command);
    let timeline = trace.finish();
    if timeline.lost() > 0 {
        log::warn!("{}: {} spans are left out", path.display(), timeline.lost());
    }
    let written = tilewright_io::internal::write_atomically(&path, |file| timeline.write_chrome_json(file));
    outcome.and(written.map_err(Into::into))
}

fn dispatch(command: Command) -> Result<()> {
    match command {
        Command::Matmul(command) => linear::run(&command),
        Command::Solve(command) => linear::run(&command),
        Command::Inv(command) => linear::run(&command),
        Command::Det(command) => linear::run(&command),
        Command::Lu(command) => linear::run(&command),
        Command::Cholesky(command) => linear::run(&command),
        Command::Qr(command) => linear::run(&command),
        Command::Lstsq(command) => linear::run(&command),
        Command::Window(command) => command.run(),
        Command::Stencil(command) => command.run(),
        Command::Ewm(command) => command.run(),
        #[cfg(feature = "checks")]
        Command::Bench(command) => bench::run(&command),
        #[cfg(feature = "checks")]
        Command::Selftest(command) => selftest::run(&command),
        Command::Run(_) => unreachable!("it is not traced"),
        Command::Info => Ok(std::io::stdout().write_all(describe()?.as_bytes())?),
        Command::Completions { shell } => arguments::print_completions(shell),
    }
}
