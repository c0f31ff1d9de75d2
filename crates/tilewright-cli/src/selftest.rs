//! `selftest`.

use std::io::Write;
use std::time::Instant;

use anyhow::{Result, ensure};
use tilewright::Device;
use tilewright_conformance::{Outcome, cases, targets};

use crate::arguments::DeviceName;

#[derive(clap::Args)]
pub struct Selftest {
    /// Run only the checks whose name holds one of these, such as `gemm` or `avx2`
    filters: Vec<String>,
    /// Leave out the checks whose name holds this, such as `huge`, whose checks need 9 GB
    #[arg(long, value_name = "FILTER")]
    skip: Vec<String>,
    /// Test only this device: cpu, cuda or cuda:N [default: all]
    #[arg(long)]
    device: Option<DeviceName>,
}

pub fn run(command: &Selftest) -> Result<()> {
    // Opening the device makes a missing GPU an error if it was asked for by name.
    let only = command.device.as_ref().map(|name| name.0.parse::<Device>()).transpose()?;
    let only = only.map(|device| format!("{device}/")).filter(|prefix| prefix != "auto/").unwrap_or_default();
    let holds = |name: &str, words: &[String]| words.iter().any(|word| name.contains(word));
    let is_wanted =
        |name: &str| (command.filters.is_empty() || holds(name, &command.filters)) && !holds(name, &command.skip);

    let (mut out, [mut passed, mut failed, mut skipped]) = (std::io::stdout(), [0; 3]);
    for target in targets().into_iter().filter(|target| target.name.starts_with(&only)) {
        let named = cases().into_iter().map(|case| (format!("{}::{}", target.name, case.name), case));
        let wanted: Vec<_> = named.filter(|(name, _)| is_wanted(name)).collect();
        let device = match target.device {
            Ok(device) => device,
            Err(_) if wanted.is_empty() => continue,
            Err(reason) => {
                skipped += wanted.len();
                writeln!(out, "skipped  {}: {reason}", target.name)?;
                continue;
            }
        };
        for (name, case) in wanted {
            let start = Instant::now();
            let (count, line) = match case.run(&device) {
                Outcome::Passed => (&mut passed, format!("ok       {name} ({:.2} s)", start.elapsed().as_secs_f64())),
                Outcome::Skipped(reason) => (&mut skipped, format!("skipped  {name}: {reason}")),
                Outcome::Failed(mismatch) => (&mut failed, format!("FAILED   {name}: {mismatch}")),
            };
            *count += 1;
            writeln!(out, "{line}")?;
        }
    }
    writeln!(out, "{passed} passed, {failed} failed, {skipped} skipped")?;
    ensure!(failed == 0, "{failed} checks failed");
    ensure!(passed > 0, "no check ran");
    Ok(())
}
