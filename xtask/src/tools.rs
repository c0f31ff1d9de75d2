//! Tools that come as Python wheels, installed under target/tools on first use.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

const NVRTC: &str = "nvidia-cuda-nvrtc==13.0.88";
const OPENBLAS: &str = "scipy-openblas32==0.3.34.481.6";
const CLANG_FORMAT: &str = "clang-format==23.1.5";
/// More drivers load what this version makes.
const NVRTC_FOR_PACKAGES: &str = "nvidia-cuda-nvrtc-cu12==12.9.86";
const MATURIN: &str = "maturin==1.17.0";
const PYTHON_TOOLS: [&str; 11] = [
    "dask[array]==2026.11.0",
    "distributed==2026.11.0",
    "expecttest==0.3.0",
    "matplotlib==3.11.2",
    "mypy==2.5.0",
    "numpy==2.4.6",
    "pandas==3.1.2",
    "polars==2.2.0",
    "pytest==9.2.0",
    "ruff==0.17.8",
    "scipy==1.17.1",
];

pub fn python() -> Command {
    Command::new(std::env::var_os("TILEWRIGHT_PYTHON").unwrap_or("python3".into()))
}

/// Installs one pinned wheel, and gives the folder that holds its files.
fn wheel(requirement: &str) -> Result<PathBuf> {
    install(&requirement.replace("==", "-"), &["--no-deps", requirement])
}

fn install(name: &str, arguments: &[&str]) -> Result<PathBuf> {
    let folder = std::path::absolute("target/tools")?.join(name);
    if !folder.exists() {
        eprintln!("installing {name}");
        // An interrupted install must not look like a finished one.
        let unfinished = folder.with_file_name("unfinished");
        let _ = std::fs::remove_dir_all(&unfinished);
        let mut pip = python();
        pip.args(["-m", "pip", "install", "--quiet", "--no-compile", "--only-binary=:all:"])
            .args(arguments)
            .arg("--target");
        crate::run(pip.arg(&unfinished).env("PIP_ROOT_USER_ACTION", "ignore"))
            .context("this needs Python 3.11 or later, with pip")?;
        std::fs::rename(unfinished, &folder)?;
    }
    Ok(folder)
}

/// A folder for `PYTHONPATH`.
pub fn python_tools() -> Result<PathBuf> {
    let versions = BuildHasherDefault::<DefaultHasher>::new().hash_one(PYTHON_TOOLS);
    install(&format!("python-{versions:x}"), &PYTHON_TOOLS)
}

pub fn maturin() -> Result<PathBuf> {
    Ok(wheel(MATURIN)?.join("bin/maturin"))
}

pub fn nvrtc_for_packages() -> Result<PathBuf> {
    Ok(wheel(NVRTC_FOR_PACKAGES)?.join("nvidia/cuda_nvrtc/lib"))
}

/// The libraries that the tests load, each with the variable that points to it. One that is already set is left alone.
pub fn libraries() -> Result<Vec<(&'static str, PathBuf)>> {
    let known =
        [("TILEWRIGHT_NVRTC", NVRTC, "nvidia/cu13/lib"), ("TILEWRIGHT_OPENBLAS", OPENBLAS, "scipy_openblas32/lib")];
    let wanted =
        known.into_iter().filter(|(variable, ..)| cfg!(target_os = "linux") && std::env::var_os(variable).is_none());
    wanted.map(|(variable, requirement, folder)| Ok((variable, wheel(requirement)?.join(folder)))).collect()
}

pub fn clang_format() -> Result<PathBuf> {
    Ok(wheel(CLANG_FORMAT)?.join("clang_format/data/bin/clang-format"))
}
