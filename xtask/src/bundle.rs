//! Packs the binary and the tests that need a GPU, for a host that has no cargo.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use serde_json::Value;

/// The binary, then the test targets that have something to run on a GPU.
const PROGRAMS: [&str; 5] = ["tilewright", "conformance", "on_devices", "programs", "soak"];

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
            crate::run(Command::new("strip").arg(program).arg("-o").arg(folder.join(name)))?;
        }
    }
    crate::run(
        Command::new("strip")
            .args(["target/release/deps/libtilewright_blas.so", "-o"])
            .arg(folder.join("libtilewright_blas.so")),
    )?;
    fs::copy("xtask/gpu-host.sh", folder.join("run.sh"))?;
    fs::copy("xtask/figures.sh", folder.join("figures.sh"))?;
    println!("copy {} to the host, and run its run.sh", folder.display());
    Ok(())
}
