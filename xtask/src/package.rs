//! Builds the wheel, the archive and the crates from a copy of the source that has the precompiled kernels in it.

use std::env::consts::{ARCH, OS};
use std::fs;
use std::path::{Path, PathBuf, absolute};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::{cargo, run, tools};

/// Cubins for the common cards, and PTX for those that come later.
const TARGETS: [&str; 6] = ["sm_75", "sm_80", "sm_90a", "sm_100", "sm_120", "compute_100"];
const PACK: &str = "crates/tilewright/src/engine/cuda/runtime/compile/precompiled.pack";
const CRATES: [&str; 6] =
    ["tilewright", "tilewright-io", "tilewright-conformance", "tilewright-bench", "tilewright-cli", "tilewright-blas"];
/// Cargo cannot tell the copy from the checkout, so in a shared folder each would pass for a fresh build of the other.
const BUILD_FOLDER: &str = "target/package-build";
/// The check of the kernels leaves them here, so that they are compiled once.
pub const KERNELS_FOLDER: &str = "target/package-kernels";
const VERSION: &str = env!("CARGO_PKG_VERSION");
const DROP_IN: &str = "libtilewright_blas.so";
const MOST_WHEEL_BYTES: u64 = 40_000_000;

pub fn build() -> Result<()> {
    ensure!(cfg!(target_os = "linux"), "packages are built on Linux");
    let (target, dist) = (absolute(BUILD_FOLDER)?, absolute("target/dist")?);
    let (pack, source) = (precompile()?, stage()?);
    let _ = fs::remove_dir_all(&dist);
    fs::create_dir_all(&dist)?;
    let in_source = |command: &mut Command| run(command.current_dir(&source).env("CARGO_TARGET_DIR", &target));

    // The wheel's two libraries share one file of kernels. Every other product holds its own.
    let in_wheel = source.join("crates/tilewright-py/python/tilewright");
    in_source(&mut cargo("build --release --locked --package tilewright-blas"))?;
    run(Command::new("strip").arg(target.join("release").join(DROP_IN)).arg("-o").arg(in_wheel.join(DROP_IN)))?;
    fs::write(in_wheel.join("tilewright-kernels.pack"), &pack)?;
    in_source(Command::new(tools::maturin()?).args(["build", "--release", "--locked", "--out"]).arg(&dist))?;

    fs::write(source.join(PACK), &pack)?;
    in_source(&mut cargo("build --release --locked --package tilewright-cli --package tilewright-blas"))?;
    archive(&dist)?;
    in_source(cargo("package --no-verify --allow-dirty").args(CRATES.map(|name| format!("--package={name}"))))?;
    for file in CRATES.map(|name| format!("{name}-{VERSION}.crate")) {
        fs::copy(target.join("package").join(&file), dist.join(&file))?;
    }

    for entry in fs::read_dir(&dist)? {
        let path = entry?.path();
        let bytes = path.metadata()?.len();
        println!("{:5.1} MB  {}", bytes as f64 / 1e6, path.display());
        let is_wheel = path.extension().is_some_and(|extension| extension == "whl");
        ensure!(!is_wheel || bytes < MOST_WHEEL_BYTES, "that is over the limit of {MOST_WHEEL_BYTES} bytes");
    }
    Ok(())
}

/// A process for each target, since this NVRTC compiles one kernel at a time. Kernels that have not changed come from
/// a cache.
fn precompile() -> Result<Vec<u8>> {
    let (folder, nvrtc) = (absolute(KERNELS_FOLDER)?, tools::nvrtc_for_packages()?);
    fs::create_dir_all(&folder)?;
    run(&mut cargo("build --package xtask --example precompile"))?;
    let start = |target| {
        let mut command = Command::new("target/debug/examples/precompile");
        command.arg(target).arg(folder.join(target)).env("TILEWRIGHT_NVRTC", &nvrtc).env("TILEWRIGHT_CACHE", &folder);
        command.spawn()
    };
    let mut pack = Vec::new();
    for (target, process) in TARGETS.into_iter().zip(TARGETS.map(start)) {
        ensure!(process?.wait()?.success(), "the kernels for {target} did not compile");
        pack.extend(fs::read(folder.join(target))?);
    }
    Ok(pack)
}

fn stage() -> Result<PathBuf> {
    let (folder, listed) = (absolute("target/package-source")?, Command::new("git").arg("ls-files").output()?);
    ensure!(listed.status.success(), "this needs a git checkout");
    let _ = fs::remove_dir_all(&folder);
    String::from_utf8(listed.stdout)?.lines().try_for_each(|name| copy(name, &folder.join(name)))?;
    Ok(folder)
}

fn copy(from: &str, to: &Path) -> Result<()> {
    fs::create_dir_all(to.parent().context("a file is in a folder")?)?;
    fs::copy(from, to).map(drop).with_context(|| format!("cannot copy {from}"))
}

fn archive(dist: &Path) -> Result<()> {
    let name = format!("tilewright-{VERSION}-{ARCH}-{OS}");
    let folder = dist.join(&name);
    for (from, to) in [("tilewright", "bin"), (DROP_IN, "lib")] {
        let to = folder.join(to).join(from);
        copy(&format!("{BUILD_FOLDER}/release/{from}"), &to)?;
        run(Command::new("strip").arg(to))?;
    }
    for file in ["include/tilewright_blas.h", "examples/solve.c"] {
        copy(&format!("crates/tilewright-blas/{file}"), &folder.join(file))?;
    }
    run(Command::new("cp").args(["-r", "README.md", "LICENSE-APACHE", "LICENSE-MIT", "docs", "samples"]).arg(&folder))?;
    run(Command::new("tar").current_dir(dist).args([
        "--owner=0",
        "--group=0",
        "-czf",
        &format!("{name}.tar.gz"),
        &name,
    ]))?;
    Ok(fs::remove_dir_all(folder)?)
}
