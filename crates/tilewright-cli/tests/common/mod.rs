//! Runs the binary in a folder of its own.

#![allow(dead_code, reason = "each test target uses some of these")]

use std::path::PathBuf;
use std::process::Command;

pub struct Folder {
    folder: tempfile::TempDir,
    variables: Vec<(&'static str, PathBuf)>,
}

#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Folder {
    pub fn with(files: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        files.iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
        Self { folder, variables: Vec::new() }
    }

    pub fn variable(mut self, name: &'static str, value: impl Into<PathBuf>) -> Self {
        self.variables.push((name, value.into()));
        self
    }

    /// Puts the stand-in in the place of the driver and NVRTC.
    #[cfg(target_os = "linux")]
    pub fn with_stand_in(mut self) -> Self {
        self.variables.extend(tilewright_stand_in::install(self.folder.path()));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn command(&self, line: &str) -> Command {
        // A bundle runs on another machine than the one that built it.
        let binary = std::env::var_os("TILEWRIGHT_BINARY").unwrap_or(env!("CARGO_BIN_EXE_tilewright").into());
        let mut command = Command::new(binary);
        command.args(line.split_whitespace()).envs(self.variables.clone()).current_dir(&self.folder);
        command
    }

    pub fn run(&self, line: &str) -> Finished {
        let output = self.command(line).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Finished { code: output.status.code(), stdout, stderr }
    }

    /// The standard output of a command that must succeed.
    #[track_caller]
    pub fn output(&self, line: &str) -> String {
        let finished = self.run(line);
        assert_eq!(finished.code, Some(0), "{line}: {finished:#?}");
        finished.stdout
    }

    #[track_caller]
    pub fn refuses_after_notices(&self, line: &str, part: &str) {
        let Finished { code, stdout, stderr } = self.run(line);
        let says_why = stderr.lines().last().is_some_and(|last| last.contains(part));
        assert!(code == Some(1) && stdout.is_empty() && says_why, "{line}: {code:?}, {stdout}, {stderr}");
    }

    /// Checks that a command exits with 1, and says why in one line that holds each of `parts`.
    #[track_caller]
    pub fn refuses(&self, line: &str, parts: &[&str]) {
        let Finished { code, stdout, stderr } = self.run(line);
        assert!(
            code == Some(1) && stdout.is_empty() && stderr.lines().count() == 1,
            "{line}: {code:?}, {stdout}, {stderr}"
        );
        assert!(parts.iter().all(|part| stderr.contains(part)), "{line}: {stderr}");
    }
}
