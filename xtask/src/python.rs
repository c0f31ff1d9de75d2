//! Tests and checks the Python package.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::fs;
use std::path::{Path, absolute};
use std::process::Command;

use anyhow::Result;

use crate::{run, tools};

const SOURCE: &str = "crates/tilewright-py/python";
/// The package is put together here, from the build that the Rust tests use.
const ASSEMBLED: &str = "target/python";

fn module(words: &str) -> Result<Command> {
    let mut command = tools::python();
    command.arg("-m").args(words.split(' ')).env("PYTHONPATH", tools::python_tools()?);
    Ok(command)
}

fn copy_folder(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (path, copy) = (entry.path(), to.join(entry.file_name()));
        if path.is_dir() { copy_folder(&path, &copy)? } else { _ = fs::copy(path, copy)? }
    }
    Ok(())
}

pub fn test(arguments: &[String]) -> Result<()> {
    let package = absolute(ASSEMBLED)?.join("tilewright");
    let _ = fs::remove_dir_all(ASSEMBLED);
    copy_folder(Path::new(SOURCE), Path::new(ASSEMBLED))?;
    let built = |name| absolute(format!("target/debug/{DLL_PREFIX}tilewright_{name}{DLL_SUFFIX}"));
    fs::copy(built("py")?, package.join(if cfg!(windows) { "_native.pyd" } else { "_native.abi3.so" }))?;

    let mut pytest = module("pytest --quiet")?;
    pytest.env("PYTHONPATH", std::env::join_paths([absolute(ASSEMBLED)?, tools::python_tools()?])?);
    pytest.envs(tools::libraries()?);
    if cfg!(target_os = "linux") {
        fs::copy(built("blas")?, package.join("libtilewright_blas.so"))?;
        pytest.env("TILEWRIGHT_STAND_IN", built("stand_in")?);
    }
    run(pytest.args(arguments))
}

pub fn lint() -> Result<()> {
    ["ruff format --check", "ruff check", "mypy"].into_iter().try_for_each(|words| run(&mut module(words)?))
}

pub fn format() -> Result<()> {
    run(&mut module("ruff format")?)
}
