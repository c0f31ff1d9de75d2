//! `run`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tilewright::internal::search::own_folder;

use crate::arguments::DeviceName;

const LIBRARY: &str = "libtilewright_blas.so";

#[derive(clap::Args)]
pub struct Run {
    /// At exit, list the calls that were caught, where they ran, and for how long
    #[arg(long)]
    summary: bool,
    /// Where to compute: auto, cpu, cuda or cuda:N. Only auto leaves a call to the program's own library when that is as quick [default: TILEWRIGHT_DEVICE, or auto]
    #[arg(long)]
    device: Option<DeviceName>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

/// It lies beside us in a wheel and in a build, and in `lib` in the archive.
fn library_folder() -> Result<PathBuf> {
    let own = own_folder().context("cannot find the folder that tilewright is in")?;
    let folders = [own.with_file_name("lib"), own.clone()];
    folders.into_iter().rfind(|folder| folder.join(LIBRARY).is_file()).with_context(|| {
        format!(
            "{LIBRARY} is not in {}. The wheel and the archive have it, and `cargo build --release -p tilewright-blas` builds it",
            own.display()
        )
    })
}

/// Puts `first` ahead of what a list in the environment has.
fn prepend(command: &mut Command, variable: &str, mut first: OsString) {
    if let Some(rest) = std::env::var_os(variable).filter(|rest| !rest.is_empty()) {
        first.extend([":".into(), rest]);
    }
    command.env(variable, first);
}

impl Run {
    /// The program takes this process's place, so its status and its signals are ours. Otherwise this gives a shell's
    /// status for a program that cannot be started.
    pub fn run(&self) -> Result<u8> {
        ensure!(cfg!(target_os = "linux"), "`run` needs Linux");
        let (folder, mut command) = (library_folder()?, Command::new(&self.command[0]));
        let name = folder.to_string_lossy();
        ensure!(!name.contains([':', ';']), "the loader cannot take a path with a colon or a semicolon: {name}");
        // The list of libraries ends a path at a space, but the list of folders does not.
        if name.contains(' ') {
            prepend(&mut command, "LD_LIBRARY_PATH", folder.into());
            prepend(&mut command, "LD_PRELOAD", LIBRARY.into());
        } else {
            prepend(&mut command, "LD_PRELOAD", folder.join(LIBRARY).into());
        }
        command.args(&self.command[1..]).envs(self.summary.then_some(("TILEWRIGHT_SUMMARY", "1")));
        command.envs(self.device.iter().map(|device| ("TILEWRIGHT_DEVICE", &device.0)));
        #[cfg(unix)]
        let cause = std::os::unix::process::CommandExt::exec(&mut command);
        #[cfg(not(unix))]
        let cause = std::io::Error::from(std::io::ErrorKind::Unsupported);
        log::error!("cannot run {}: {cause}", self.command[0].display());
        Ok(if cause.kind() == std::io::ErrorKind::NotFound { 127 } else { 126 })
    }
}
