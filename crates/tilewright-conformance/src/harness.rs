//! Runs checks as `cargo test` tests, so that one which this machine cannot run shows as ignored, never as passed.

use std::process::ExitCode;

use libtest_mimic::{Arguments, Completion, Trial};
use tilewright::{Device, Error};

use crate::Outcome;

/// A test of `check` on `device`. With `TILEWRIGHT_REQUIRE_GPU=1`, a missing GPU fails it. A tier or an instruction
/// set that the hardware does not have never does, and any other error in making the device always does.
pub fn trial(
    name: String,
    device: tilewright::Result<Device>,
    check: impl FnOnce(&Device) -> Outcome + Send + 'static,
) -> Trial {
    let gpu_is_required = std::env::var_os("TILEWRIGHT_REQUIRE_GPU").is_some_and(|value| value == "1");
    let is_ignored = match &device {
        Ok(_) => false,
        Err(Error::InvalidArgument(cause)) => {
            ["processor does not have", "cannot run the"].iter().any(|lack| cause.contains(lack))
        }
        Err(Error::CudaUnavailable(_)) => !gpu_is_required,
        Err(_) => false,
    };
    let run = move || match check(&device?) {
        Outcome::Passed => Ok(Completion::Completed),
        Outcome::Skipped(reason) => Ok(Completion::ignored_with(reason)),
        Outcome::Failed(message) => Err(message.into()),
    };
    Trial::ignorable_test(name, run).with_ignored_flag(is_ignored)
}

/// The `main` of a test target with `harness = false`.
pub fn run(trials: Vec<Trial>) -> ExitCode {
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
