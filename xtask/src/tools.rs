//! Tools that come as Python wheels, installed under target/tools on first use.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

const NVRTC: &str = "nvidia-cuda-nvrtc==13.0.88";
const OPENBLAS: &str = "scipy-openblas32==0.3.34.481.6";
const CLANG_FORMAT: &str = "clang-format==23.1.5";

/// Installs one pinned wheel, and gives the folder that holds its files.
fn wheel(requirement: &str) -> Result<PathBuf> {
    let folder = std::path::absolute("target/tools")?.join(requirement.replace("==", "-"));
    if !folder.exists() {
        eprintln!("installing {requirement}");
        // An interrupted install must not look like a finished one.
        let unfinished = folder.with_file_name("unfinished");
        let _ = std::fs::remove_dir_all(&unfinished);
        let mut pip = Command::new("python3");
        pip.args(["-m", "pip", "install", "--quiet", "--no-deps", "--only-binary=:all:", requirement, "--target"]);
        crate::run(pip.arg(&unfinished).env("PIP_ROOT_USER_ACTION", "ignore"))
            .context("this needs Python 3 with pip")?;
        std::fs::rename(unfinished, &folder)?;
    }
    Ok(folder)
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
