//! C programs that link the library alone, some with the stand-in in the driver's place.

use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use libtest_mimic::Trial;
use tempfile::TempDir;

use super::run::{Finished, Run, library, trial};

const COMPILER: &str = "/usr/bin/cc";
const SIGABRT: i32 = 6;

struct Program(TempDir);

impl Program {
    fn compile(source: &str) -> Self {
        let (folder, library) = (tempfile::tempdir().unwrap(), library());
        std::fs::write(folder.path().join("main.c"), source).unwrap();
        std::fs::write(folder.path().join("tilewright_blas.h"), include_str!("../../include/tilewright_blas.h"))
            .unwrap();
        let mut command = Command::new(COMPILER);
        command.current_dir(&folder).args("-O2 -Wall -Wextra -Werror -pthread main.c -o main".split(' ')).arg(&library);
        assert!(command.arg(format!("-Wl,-rpath,{}", library.parent().unwrap().display())).status().unwrap().success());
        Self(folder)
    }

    fn calls() -> Self {
        Self::compile(include_str!("calls.c"))
    }

    fn run(&self, arguments: &str, variables: &[(&str, &str)], with_stand_in: bool) -> Finished {
        let mut run = Run::new(self.0.path().join("main"));
        let stand_in: Option<[(&str, PathBuf); 3]> =
            with_stand_in.then(|| tilewright_stand_in::install(run.folder.path()));
        run.command.args(arguments.split(' ')).envs(stand_in.into_iter().flatten()).envs(variables.iter().copied());
        run.finish()
    }
}

fn passes(scenario: &str, routines: &[&str]) {
    Program::calls()
        .run(scenario, &[], false)
        .check_ran(&routines.iter().map(|name| name.to_string()).collect::<Vec<_>>(), 1);
}

fn the_example() {
    let program = Program::compile(include_str!("../../examples/solve.c"));
    program.run("700", &[], false).check_ran(&["dgesv_".into()], 1);
    let quiet = program.run("9", &[("TILEWRIGHT_SUMMARY", "0")], false);
    quiet.check(quiet.status.success() && !quiet.text.contains("tilewright"));
    let misnamed = program.run("9", &[("TILEWRIGHT_DEVICE", "gpu")], false);
    misnamed.check(misnamed.status.success() && misnamed.text.contains("`gpu` is not a device"));
    let missing = program.run("9", &[("TILEWRIGHT_DEVICE", "cuda:99")], false);
    missing.check(missing.status.success());
    missing.check_says("using the CPU: CUDA is not available", 1);
}

fn each_rank_takes_its_gpu() {
    let program = Program::calls();
    for (device, rank, wanted) in [("cuda", "0", 0), ("cuda", "4", 1), ("auto", "5", 2), ("cuda:1", "2", 1)] {
        let variables = [
            ("TILEWRIGHT_DEVICE", device),
            ("OMPI_COMM_WORLD_LOCAL_RANK", rank),
            ("STAND_IN_COUNT", "3"),
            ("TILEWRIGHT_CPU_ISA", "portable"),
            ("TILEWRIGHT_THREADS", "1"),
        ];
        program
            .run(if device == "auto" { "large" } else { "update 1" }, &variables, true)
            .check_says(&format!("gemm_ cuda:{wanted}"), 1);
    }
}

/// Each call of the driver fails in turn. With beta = 0 the product can always be done again.
fn a_failing_gpu_never_gives_a_wrong_result(beta: u8) {
    let (program, mut on_cpu, mut stopped) = (Program::calls(), 0, 0);
    for number in 0.. {
        let variables =
            [("TILEWRIGHT_DEVICE", "cuda"), ("STAND_IN_MEMORY", "8000000"), ("STAND_IN_FAIL_AT", &number.to_string())];
        let finished = program.run(&format!("update {beta}"), &variables, true);
        if finished.status.signal() == Some(SIGABRT) || finished.status.code() == Some(128 + SIGABRT) {
            finished.check_says("the output is partly overwritten", 1);
            stopped += 1;
            continue;
        }
        finished.check(finished.status.success());
        if finished.text.contains("cuda:0 ") && !finished.text.contains("using the CPU") {
            break;
        }
        finished.check_says("using the CPU", 1);
        on_cpu += 1;
    }
    assert!(on_cpu > 20 && (stopped > 0) == (beta != 0), "{on_cpu} finished on the CPU, and {stopped} stopped");
}

pub fn trials() -> Vec<Trial> {
    let tests: [(&str, fn()); 9] = [
        ("the_example", the_example),
        ("arguments", || passes("arguments", &["dsgesv_"])),
        ("huge_fits", || passes("huge_fits", &["dgels_"])),
        ("threads", || passes("threads", &["dgemm_", "dgesv_"])),
        ("stand_in::small_calls_start_nothing", || {
            Program::calls().run("small", &[("TILEWRIGHT_DEVICE", "auto")], true).check_says("dgemm_ cpu", 1)
        }),
        ("stand_in::each_rank_takes_its_gpu", each_rank_takes_its_gpu),
        ("stand_in::faults_with_beta_0", || a_failing_gpu_never_gives_a_wrong_result(0)),
        ("stand_in::faults_with_beta_1", || a_failing_gpu_never_gives_a_wrong_result(1)),
        ("large_systems", || passes("systems", &["dgetrf_", "dgetrs_", "dgetri_", "dsgesv_"])),
    ];
    tests.map(|(name, test)| trial(&format!("c::{name}"), Path::new(COMPILER), test)).into()
}
