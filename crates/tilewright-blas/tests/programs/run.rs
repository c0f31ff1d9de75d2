//! Runs a program in a new folder, and reads the library's summary from what it printed.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use libtest_mimic::Trial;
use tempfile::TempDir;

pub fn library() -> PathBuf {
    let built = || std::env::current_exe().unwrap().with_file_name("libtilewright_blas.so");
    std::env::var_os("TILEWRIGHT_BLAS").map_or_else(built, PathBuf::from)
}

/// A file in Debian's folder of libraries.
pub fn installed(path: &str) -> PathBuf {
    let debian = || format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH).into();
    std::env::var_os("TILEWRIGHT_PROGRAMS").map_or_else(debian, PathBuf::from).join(path)
}

pub fn trial(name: &str, needed: impl AsRef<Path>, test: impl FnOnce() + Send + 'static) -> Trial {
    let is_ignored = !needed.as_ref().exists() && std::env::var_os("TILEWRIGHT_REQUIRE_PROGRAMS").is_none();
    let run = move || {
        test();
        Ok(())
    };
    Trial::test(name, run).with_ignored_flag(is_ignored)
}

pub struct Run {
    pub folder: TempDir,
    pub command: Command,
}

pub struct Finished {
    pub status: ExitStatus,
    /// Standard output and error, and the files whose names hold `out`.
    pub text: String,
}

impl Run {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        let (folder, mut command) = (tempfile::tempdir().unwrap(), Command::new("timeout"));
        command.arg("600").arg(program).current_dir(folder.path()).env("TILEWRIGHT_SUMMARY", "1");
        Self { folder, command }
    }

    /// With the library ahead of the reference BLAS and LAPACK. A device is named, so that it serves every call.
    pub fn preloaded(program: impl AsRef<OsStr>) -> Self {
        let others = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        let folders = [installed("blas"), installed("lapack")].into_iter().chain(std::env::split_paths(&others));
        let mut run = Self::new(program);
        run.command.env("TILEWRIGHT_DEVICE", std::env::var("TILEWRIGHT_DEVICE").unwrap_or("cpu".into()));
        run.command.env("LD_PRELOAD", library()).env("LD_LIBRARY_PATH", std::env::join_paths(folders).unwrap());
        run
    }

    pub fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.folder.path().join(name);
        std::fs::write(&path, text).unwrap();
        path
    }

    pub fn finish(mut self) -> Finished {
        let output = self.command.output().unwrap();
        let files = self.folder.path().read_dir().unwrap().map(|entry| entry.unwrap());
        let files = files.filter(|entry| entry.file_name().to_string_lossy().contains("out"));
        let all =
            [output.stdout, output.stderr].into_iter().chain(files.map(|file| std::fs::read(file.path()).unwrap()));
        Finished {
            status: output.status,
            text: all.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).collect(),
        }
    }
}

impl Finished {
    #[track_caller]
    pub fn check(&self, is_right: bool) {
        assert!(is_right, "{}:\n{}", self.status, self.text);
    }

    #[track_caller]
    pub fn check_says(&self, wanted: &str, times: usize) {
        let text = self.text.split_whitespace().collect::<Vec<_>>().join(" ");
        assert_eq!(text.matches(wanted).count(), times, "`{wanted}`, {}:\n{}", self.status, self.text);
    }

    /// The program succeeded, and each of its processes ran each routine in the library, on the device that was forced.
    #[track_caller]
    pub fn check_ran(&self, routines: &[String], processes: usize) {
        self.check(self.status.success());
        self.check_says("using the CPU", 0);
        let is_on_gpu = std::env::var("TILEWRIGHT_DEVICE").is_ok_and(|device| device.starts_with("cuda"));
        for routine in routines {
            self.check_says(&format!(": {routine} {}", if is_on_gpu { "cuda:" } else { "cpu" }), processes);
        }
        self.text.lines().filter(|line| line.starts_with("tilewright")).for_each(|line| println!("{line}"));
    }
}
