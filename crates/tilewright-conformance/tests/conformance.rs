//! Every case, on every device and tier. The CPU also plays a card with little memory, which tests the tiling anywhere.

use std::process::ExitCode;

use tilewright_conformance::{cases, harness, targets};

fn main() -> ExitCode {
    let (mut trials, best_isa) = (Vec::new(), tilewright::Device::cpu().system_info().unwrap().cpu_isa);
    for target in targets() {
        // A CPU's tiers share their index arithmetic, and their complex products are real ones, so these run once.
        let is_slow = |name: &str| {
            name.starts_with("huge::") || (name.contains("::complex") && !name.starts_with("lu::families"))
        };
        let runs_all = target.is_gpu || target.name == format!("cpu/{best_isa}");
        for case in cases().into_iter().filter(|case| runs_all || !is_slow(&case.name)) {
            let name = format!("{}::{}", target.name, case.name);
            trials.push(harness::trial(name, target.device.clone(), move |device| case.run(device)));
        }
    }
    for case in cases().into_iter().filter(|case| case.name.starts_with("host::")) {
        let (name, device) = (format!("cpu/streaming::{}", case.name), tilewright::internal::rehearsing_streaming());
        trials.push(harness::trial(name, Ok(device), move |device| case.run(device)));
    }
    harness::run(trials)
}
