//! Packs the binary and the tests that need a GPU, for a host that has no cargo.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use serde_json::Value;

/// The binary, then the test targets that have something to run on a GPU.
const PROGRAMS: [&str; 5] = ["tilewright", "conformance", "on_devices", "programs", "soak"];
/// What `programs` loads.
const LIBRARIES: [&str; 2] = ["libtilewright_blas.so", "libtilewright_stand_in.so"];

fn strip(built: &Path, copy: &Path) -> Result<()> {
    crate::run(Command::new("strip").arg(built).arg("-o").arg(copy))
}

pub fn build() -> Result<()> {
    let folder = Path::new("target/bundle");
    let _ = fs::remove_dir_all(folder);
    fs::create_dir_all(folder)?;

    let mut cargo = crate::cargo("build --release --message-format=json-render-diagnostics --bin tilewright");
    cargo.args(PROGRAMS[1..].iter().flat_map(|test| ["--test", test]));
    let output = cargo.stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "the build failed");
    for message in serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>() {
        let message = message?;
        if let (Some(name), Some(program)) = (message["target"]["name"].as_str(), message["executable"].as_str()) {
            strip(program.as_ref(), &folder.join(name))?;
        }
    }
    for library in LIBRARIES {
        strip(&Path::new("target/release/deps").join(library), &folder.join(library))?;
    }
    fs::copy("xtask/gpu-host.sh", folder.join("run.sh"))?;
    fs::copy("xtask/figures.sh", folder.join("figures.sh"))?;
    println!("copy {} to the host, and run its run.sh", folder.display());
    Ok(())
}
