//! Project chores, run as `cargo xtask`.

mod bundle;
mod package;
mod python;
mod tools;

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

const USAGE: &str = "\
usage: cargo xtask <task>

  test [ARGS]   run every test, and compile every kernel of each tier; with ARGS, only `cargo test ARGS`
  kernels       compile every kernel for every architecture
  pytest [ARGS] run the Python package's tests
  lint          check formatting, clippy, the documentation, ruff and mypy
  format        format the Rust code, the kernels and the Python code
  package       put the wheel, the archive and the crates in target/dist, with precompiled kernels
  bundle        put stripped binaries and a script in target/bundle, for a GPU host that has no cargo";

const INTEROP: [&str; 2] = ["--features", "tilewright/faer,tilewright/nalgebra,tilewright/ndarray"];
const ARCHITECTURES: [&str; 5] = ["sm_75", "sm_80", "sm_90", "sm_100", "sm_120"];
/// Hopper runs every tier, so Ampere needs only the kernels that are its own.
const EACH_TIER: [&str; 5] = ["sm_75", "sm_90", "sm_80: multiply_ampere", "sm_80: bytes_ampere", "sm_80: tensor_f64"];

fn main() -> Result<()> {
    std::env::set_current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(".."))?;
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.split_first().map(|(task, rest)| (task.as_str(), rest)) {
        Some(("test", rest)) => test(rest),
        Some(("pytest", rest)) => build_tests().and_then(|()| python::test(rest)),
        Some(("kernels", [])) => build_tests().and_then(|()| compile_kernels(&ARCHITECTURES)),
        Some(("package", [])) => {
            build_tests().and_then(|()| compile_kernels(&ARCHITECTURES)).and_then(|()| package::build())
        }
        Some(("lint", [])) => lint(),
        Some(("format", [])) => run(&mut cargo("fmt --all")).and(run(clang_format()?.arg("-i"))).and(python::format()),
        Some(("bundle", [])) => bundle::build(),
        Some(("--help" | "-h", _)) => {
            println!("{USAGE}");
            Ok(())
        }
        _ => bail!("{USAGE}"),
    }
}

/// With the same features as the tests, so that nothing is built twice.
fn build_tests() -> Result<()> {
    run(cargo("build --workspace --lib --bins --tests --examples").args(INTEROP))
}

fn test(arguments: &[String]) -> Result<()> {
    build_tests()?;
    let mut command = cargo("test --workspace");
    for (variable, folder) in tools::libraries()? {
        command.env(variable, folder);
    }
    if !arguments.is_empty() {
        return run(command.args(INTEROP).args(arguments));
    }
    // Many tests keep only one core busy, and the kernels take what they leave.
    tools::nvrtc_for_packages()?;
    std::thread::scope(|scope| {
        let kernels = scope.spawn(|| compile_kernels(&EACH_TIER));
        let tests = run(command.args(INTEROP).args(["--", "--skip", "sm_"])).and_then(|()| python::test(&[]));
        tests.and(kernels.join().expect("the kernels' thread does not panic"))
    })
}

/// With the NVRTC whose output the packages ship. It compiles one kernel at a time, so each core gets a process, and an
/// equal share of the kernels whose names hold each of `filters`.
fn compile_kernels(filters: &[&str]) -> Result<()> {
    let (nvrtc, cache) = (tools::nvrtc_for_packages()?, std::path::absolute(package::KERNELS_FOLDER)?);
    let shards = std::thread::available_parallelism()?.get();
    let compile = |shard: usize, filter: &str| {
        let mut command = yielding(cargo("test --quiet --workspace --test kernels"));
        command.env("TILEWRIGHT_NVRTC", &nvrtc).env("TILEWRIGHT_CACHE", &cache);
        command.env("TILEWRIGHT_SHARD", format!("{shard}/{shards}"));
        run(command.args(INTEROP).args(["--", "--test-threads", "1", filter]))
            .context("a kernel does not compile cleanly")
    };
    std::thread::scope(|scope| {
        let start = |shard| scope.spawn(move || filters.iter().try_for_each(|filter| compile(shard, filter)));
        let threads: Vec<_> = (0..shards).map(start).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("a shard's thread does not panic"))
    })
}

/// The same program and arguments at the lowest priority, where the system has `nice`.
fn yielding(command: Command) -> Command {
    if !cfg!(unix) {
        return command;
    }
    let mut nice = Command::new("nice");
    nice.args(["-n", "19"]).arg(command.get_program()).args(command.get_args());
    nice
}

fn lint() -> Result<()> {
    run(&mut cargo("fmt --all --check"))?;
    run(clang_format()?.args(["--dry-run", "--Werror"]))?;
    run(&mut cargo("clippy --workspace --all-targets --all-features -- --deny warnings"))?;
    run(cargo("doc --workspace --no-deps --all-features").env("RUSTDOCFLAGS", "--deny warnings"))?;
    python::lint()
}

fn clang_format() -> Result<Command> {
    fn add_kernels(folder: &Path, command: &mut Command) -> Result<()> {
        for entry in folder.read_dir()? {
            let path = entry?.path();
            if path.is_dir() {
                add_kernels(&path, command)?;
            } else if path.extension().is_some_and(|extension| ["c", "cu", "cuh"].iter().any(|each| extension == *each))
            {
                command.arg(path);
            }
        }
        Ok(())
    }
    let mut command = Command::new(tools::clang_format()?);
    add_kernels(Path::new("crates"), &mut command)?;
    Ok(command)
}

fn cargo(words: &str) -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    command.args(words.split(' '));
    command
}

fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().to_string_lossy().into_owned();
    let status = command.status().with_context(|| format!("cannot run {program}"))?;
    ensure!(status.success(), "{program} {} failed", command.get_args().next().unwrap_or_default().to_string_lossy());
    Ok(())
}
