//! Full disks, closed pipes, signals and shared caches: each has a clear outcome, and no file is lost.

#![cfg(target_os = "linux")]

mod common;

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::ptr::{null, null_mut};
use std::time::{Duration, Instant};

use common::Folder;

/// An outer product, which is quick to compute and slow to write.
const LONG_OUTPUT: &str = "matmul column.csv row.csv";

fn samples() -> Folder {
    let values: Vec<_> = (1..=1500).map(|index| (1.0 / f64::from(index)).to_string()).collect();
    let (column, row) = (values.join("\n"), values.join(","));
    Folder::with(&[("column.csv", &column), ("row.csv", &row), ("a.csv", "1,2\n3,4\n"), ("old.csv.gz", "kept")])
}

fn names(folder: &Folder) -> Vec<String> {
    let names = folder.path("").read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

#[track_caller]
fn check_untouched(folder: &Folder) {
    assert_eq!(names(folder), ["a.csv", "column.csv", "old.csv.gz", "row.csv"]);
    assert_eq!(fs::read(folder.path("old.csv.gz")).unwrap(), b"kept");
    assert_eq!(fs::read(folder.path("a.csv")).unwrap(), b"1,2\n3,4\n");
}

#[track_caller]
fn check_fails(command: &mut Command, cause: &str) {
    let output = command.output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.code() == Some(1) && message.contains(cause), "{}: {message}", output.status);
}

fn before_start(command: &mut Command, call: impl Fn() + Send + Sync + 'static) -> &mut Command {
    let hook = move || {
        call();
        Ok(())
    };
    // SAFETY: each caller makes one system call.
    unsafe { command.pre_exec(hook) }
}

#[test]
fn a_full_disk_is_an_error_and_keeps_the_old_file() {
    let folder = samples();
    for line in ["inv a.csv", "det a.csv", "info", "completions bash"] {
        check_fails(folder.command(line).stdout(File::create("/dev/full").unwrap()), "No space left");
    }
    let limit = libc::rlimit { rlim_cur: 100, rlim_max: 100 };
    for line in [&format!("{LONG_OUTPUT} -o old.csv.gz"), "lu a.csv -o new.npz", "inv a.csv -o new.npy"] {
        // SAFETY: the limit outlives the call.
        let limit_files = move || _ = unsafe { libc::setrlimit(libc::RLIMIT_FSIZE, &limit) };
        check_fails(before_start(&mut folder.command(line), limit_files), "too large");
    }
    check_untouched(&folder);
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let folder = samples();
    let mut child = folder.command(LONG_OUTPUT).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 4]).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), vec![]));
}

/// Sends the signal while the output is being written.
fn interrupted(folder: &Folder, signal: i32, action: libc::sighandler_t) -> Child {
    let mut command = folder.command(&format!("{LONG_OUTPUT} -o old.csv.gz"));
    // SAFETY: the action is one of the two that need no handler.
    let child = before_start(&mut command, move || _ = unsafe { libc::signal(signal, action) }).spawn().unwrap();
    let start = Instant::now();
    while names(folder).len() == 4 {
        assert!(start.elapsed() < Duration::from_secs(60), "nothing was written");
        std::thread::sleep(Duration::from_millis(1));
    }
    // SAFETY: the child has not been waited for, so the number is still its own.
    unsafe { libc::kill(child.id() as i32, signal) };
    child
}

#[test]
fn a_signal_leaves_no_trace_unless_it_is_ignored() {
    let folder = samples();
    for signal in [libc::SIGINT, libc::SIGTERM] {
        assert_eq!(interrupted(&folder, signal, libc::SIG_DFL).wait().unwrap().signal(), Some(signal));
        check_untouched(&folder);
    }
    assert!(interrupted(&folder, libc::SIGHUP, libc::SIG_IGN).wait().unwrap().success());
    assert_eq!(tilewright_io::read(folder.path("old.csv.gz")).unwrap().shape(), (1500, 1500));
}

#[test]
fn an_output_never_replaces_an_input() {
    let folder = samples();
    std::os::unix::fs::symlink("a.csv", folder.path("link.csv")).unwrap();
    folder.output("lu a.csv -o f.npz");
    for line in [
        "inv a.csv -o ./a.csv",
        "inv a.csv -o link.csv",
        "matmul link.csv link.csv --add link.csv -o a.csv",
        "stencil row.csv --weights a.csv -o a.csv",
        "lu f.npz:lu -o f.npz",
    ] {
        folder.refuses(line, &["also an input"]);
    }
    check_fails(folder.command("inv - -o a.csv").stdin(File::open(folder.path("a.csv")).unwrap()), "also an input");
    folder.refuses("inv a.csv -o new.csv --trace new.csv", &["only a .json"]);
    folder.refuses("bench lu --report a.csv", &["only a .html"]);
    ["link.csv", "f.npz"].into_iter().for_each(|name| fs::remove_file(folder.path(name)).unwrap());
    check_untouched(&folder);
}

#[test]
fn a_kernel_cache_may_be_shared_damaged_or_unwritable() {
    const LINE: &str = "matmul a.csv a.csv --device cuda --verbose";
    let folder = samples().with_stand_in();
    let cache = folder.path("kernels");
    let folder = folder.variable("TILEWRIGHT_CACHE", &cache);
    let messages = |folder: &Folder| {
        let finished = folder.run(LINE);
        assert_eq!(finished.stdout, "7.0,10.0\n15.0,22.0\n", "{finished:?}");
        finished.stderr
    };
    std::thread::scope(|scope| {
        (0..8).for_each(|_| _ = scope.spawn(|| assert!(!messages(&folder).contains("warning"))))
    });
    assert!(!messages(&folder).contains("compil"));

    let entries: Vec<_> = cache.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!entries.is_empty() && entries.iter().all(|entry| entry.extension().is_some_and(|end| end == "kernel")));
    entries.iter().for_each(|entry| fs::write(entry, [7; 40]).unwrap());
    assert!(messages(&folder).contains("compil") && !messages(&folder).contains("compil"));

    // Nobody can write here, not even root.
    let unwritable = folder.variable("TILEWRIGHT_CACHE", "/proc/self");
    assert_eq!(messages(&unwritable).matches("set TILEWRIGHT_CACHE to a writable folder").count(), 1);
}

#[test]
fn a_long_job_shows_progress_only_on_a_terminal() {
    let slow_job = |stderr: Stdio| {
        let folder = samples();
        let mut command = folder.command("det -");
        command.env("TERM", "xterm").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr);
        let mut child = command.spawn().unwrap();
        child.stdin.as_ref().unwrap().write_all(b"2\n").unwrap();
        std::thread::sleep(Duration::from_secs(3));
        drop(child.stdin.take());
        let output = child.wait_with_output().unwrap();
        assert!(output.stdout.ends_with(b"2.0\n"));
        output.stderr
    };
    let (mut screen, mut terminal) = (0, 0);
    // SAFETY: the call writes two new descriptors, which nothing else owns.
    let (mut screen, terminal) = unsafe {
        assert_eq!(libc::openpty(&mut screen, &mut terminal, null_mut(), null(), null()), 0);
        (File::from_raw_fd(screen), OwnedFd::from_raw_fd(terminal))
    };
    std::thread::scope(|scope| {
        scope.spawn(|| assert_eq!(slow_job(Stdio::piped()), b""));
        slow_job(terminal.try_clone().unwrap().into());
    });
    let mut shown = [0; 4096];
    File::from(terminal).write_all(b"end").unwrap();
    let len = screen.read(&mut shown).unwrap();
    assert!(String::from_utf8_lossy(&shown[..len]).contains("reading standard input"));
}
