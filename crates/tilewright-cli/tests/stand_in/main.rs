//! What the library and the binary ask of the driver, and in what order, with a stand-in in its place.

#[path = "../common/mod.rs"]
mod common;
#[cfg(target_os = "linux")]
mod scenarios;

use libtest_mimic::Arguments;

fn main() -> std::process::ExitCode {
    #[cfg(target_os = "linux")]
    let trials = scenarios::trials();
    #[cfg(not(target_os = "linux"))]
    let trials = Vec::new();
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
