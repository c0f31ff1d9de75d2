//! Every case, on every device and tier.

use std::process::ExitCode;

use tilewright_conformance::{cases, harness, targets};

fn main() -> ExitCode {
    let mut trials = Vec::new();
    for target in targets() {
        for case in cases() {
            let name = format!("{}::{}", target.name, case.name);
            trials.push(harness::trial(name, target.device.clone(), move |device| case.run(device)));
        }
    }
    harness::run(trials)
}
