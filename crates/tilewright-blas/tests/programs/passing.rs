//! A program that links Debian's LAPACK, in which the preloaded library meets calls that it cannot serve.

use std::process::Command;

use libtest_mimic::Trial;

use super::run::{Finished, Run, installed, library, trial};

const NARROW: &str = "lapack/liblapack.so.3";
const WIDE: &str = "lapack64/liblapack64.so.3";
const PASSING: &str = "passing calls to the next library";

fn run(lapack: &str, scenario: &str, variables: &[(&str, &str)]) -> Finished {
    let mut run = Run::new("env");
    let (source, lapack_path) = (run.write("main.c", include_str!("passing.c")), installed(lapack));
    let mut compiler = Command::new("cc");
    compiler.current_dir(&run.folder).arg(source).arg(if lapack == WIDE { "-DINTEGER=long" } else { "-DINTEGER=int" });
    compiler.args(["-o", "main", "-fopenmp", "-Wl,--no-as-needed", "-lgomp", "-lm"]).arg(&lapack_path);
    assert!(
        compiler.arg(format!("-Wl,-rpath,{}", lapack_path.parent().unwrap().display())).status().unwrap().success()
    );
    run.command.arg(format!("LD_PRELOAD={}", library().display())).args(["./main", scenario]);
    run.command.env("TILEWRIGHT_DEVICE", "cpu").envs(variables.iter().copied());
    let finished = run.finish();
    finished.check(finished.status.success());
    finished
}

fn openmp_does_not_pin_our_threads() {
    let finished = run(NARROW, "pinned", &[("OMP_PROC_BIND", "true"), ("OMP_PLACES", "threads")]);
    let masks = finished.text.matches("Cpus_allowed_list").count();
    finished.check((masks > 1) == (std::thread::available_parallelism().unwrap().get() > 1));
}

pub fn trials() -> Vec<Trial> {
    let tests: [(&str, &str, fn()); 8] = [
        ("wide_integers", WIDE, || run(WIDE, "solve", &[]).check_says("dgesv_ cpu 1 calls", 1)),
        ("plain_loops_keep_only_tiny_calls", NARROW, || {
            let finished = run(NARROW, "tiny", &[("TILEWRIGHT_DEVICE", "auto"), ("CUDA_VISIBLE_DEVICES", "")]);
            ["dgesv_ cpu 1 calls", "dgesv_ passed 1 calls"].into_iter().for_each(|line| finished.check_says(line, 1));
        }),
        ("a_bad_device", NARROW, || run(NARROW, "solve", &[("TILEWRIGHT_DEVICE", "gpu")]).check_says(PASSING, 1)),
        ("a_bad_variable", NARROW, || run(NARROW, "solve", &[("TILEWRIGHT_THREADS", "many")]).check_says(PASSING, 1)),
        ("no_memory", NARROW, || run(NARROW, "cramped", &[]).check_says(PASSING, 1)),
        ("element_growth", NARROW, || run(NARROW, "growth", &[]).check_says("dgesv_ cpu 2 calls", 1)),
        ("no_calls", NARROW, || run(NARROW, "idle", &[]).check_says("no call was caught", 1)),
        ("openmp", NARROW, openmp_does_not_pin_our_threads),
    ];
    tests.map(|(name, needed, test)| trial(&format!("passing::{name}"), installed(needed), test)).into()
}
