//! Debian's programs. They exit with 0 even when they fail, so their reports are read.

use std::fs::File;
use std::path::Path;

use libtest_mimic::Trial;

use super::run::{Finished, Run, installed, library, trial};

/// The programs take up to 9 and 12 sizes, of at most 65 and 132.
const BLAS_SIZES: &str = "0 1 2 3 7 16 33 65";
const LAPACK_SIZES: &str = "0 1 2 3 5 17 50 132";

/// A program's own input, with each line that `change` has another for replaced. An empty one is dropped.
fn input(path: impl AsRef<Path>, change: impl Fn(&str) -> Option<String>) -> String {
    let text = std::fs::read_to_string(path).unwrap();
    let lines = text.lines().map(|line| change(line).unwrap_or(line.into()));
    lines.filter(|line| !line.is_empty()).map(|line| line + "\n").collect()
}

fn with_input(program: &str, input: &str) -> Finished {
    let mut run = Run::preloaded(installed(program));
    run.command.stdin(File::open(run.write("input", input)).unwrap());
    run.finish()
}

fn with_sizes(line: &str, sizes: &str) -> Option<String> {
    let line = line.to_lowercase();
    let words: Vec<_> = line.split_whitespace().collect();
    let is_about_sizes = words.windows(3).any(|words| words == ["values", "of", "m"] || words == ["values", "of", "n"]);
    is_about_sizes.then(|| if line.contains("number") { sizes.split(' ').count().to_string() } else { sizes.into() })
}

fn blas(letter: char, is_cblas: bool) {
    let (program, file, routines) = match is_cblas {
        true => (
            format!("x{letter}cblat3"),
            format!("{letter}in3"),
            ["gemm", "trsm"].map(|name| format!("cblas_{letter}{name}")),
        ),
        false => (
            format!("xblat3{letter}"),
            format!("{letter}blat3.in"),
            ["gemm", "trsm"].map(|name| format!("{letter}{name}_")),
        ),
    };
    let is_not_ours = |line: &str| ["sy", "trmm"].iter().any(|name| line.to_lowercase().contains(name));
    let change = |line: &str| with_sizes(line, BLAS_SIZES).or(is_not_ours(line).then(|| line.replace(" T ", " F ")));
    let finished = with_input(&format!("blas/{program}"), &input(installed(&format!("blas/{file}")), change));
    finished.check_ran(&routines, 1);
    finished.check_says(&format!("FOR N {BLAS_SIZES}"), 1);
    finished.check_says("PASSED THE TESTS OF ERROR-EXITS", 2);
    finished.check_says("COMPUTATIONAL TESTS (", if is_cblas { 4 } else { 2 });
    finished.check(!finished.text.contains("***"));
}

/// `letters` is `s`, `d` or `ds`.
fn lapack(letters: &str) {
    let is_other_path = |line: &str| line.starts_with(['S', 'D']) && !line.starts_with("Data") && &line[1..3] != "GE";
    let sizes = |line: &str| with_sizes(line, LAPACK_SIZES).filter(|_| letters != "ds");
    let change = |line: &str| sizes(line).or(is_other_path(line).then(String::new));
    let input = input(installed(&format!("lapack/{letters}test.in")), change);
    let finished = with_input(&format!("lapack/xlintst{letters}"), &input);
    let (routines, passes) =
        if letters == "ds" { (&["gesv"][..], 1) } else { (&["getrf", "getrs", "getri", "gesv"][..], 2) };
    finished.check_ran(&routines.iter().map(|name| format!("{letters}{name}_")).collect::<Vec<_>>(), 1);
    finished.check(finished.text.contains(" 132"));
    finished.check_says("passed the tests of the error exits", passes);
    finished.check_says("passed the threshold", passes);
    finished.check(!finished.text.contains("***") && !finished.text.contains("failed"));
}

/// On four ranks, which talk through shared memory and are started over loopback.
fn under_mpi(program: impl AsRef<Path>, (name, input): (&str, &str)) -> Finished {
    let mut run = Run::preloaded("mpirun.openmpi");
    run.write(name, input);
    run.command.args("--allow-run-as-root --oversubscribe --bind-to none -n 4".split(' '));
    run.command.args("--mca pml ob1 --mca btl self,vader --mca osc sm --mca oob_tcp_if_include lo".split(' '));
    run.command.args(["--mca", "mpi_yield_when_idle", "1", "-x"]).arg(format!("LD_PRELOAD={}", library().display()));
    run.command.env_remove("LD_PRELOAD").arg(program.as_ref());
    run.finish()
}

fn scalapack() {
    let change = |line: &str| match line.split_once("values of ") {
        Some((_, "M" | "N")) => Some("4 17 57 200".into()),
        Some((_, "NB")) => Some("3 16 32".into()),
        _ => None,
    };
    let input = input(installed("scalapack/openmpi-tests/LU.dat"), change);
    let finished = under_mpi(installed("scalapack/openmpi-tests/xdlu"), ("LU.dat", &input));
    finished.check_ran(&["dgemm_".into(), "dtrsm_".into()], 4);
    finished.check_says("432 tests completed and passed residual checks", 1);
    finished.check_says(" 0 tests completed and failed residual checks. 0 tests skipped", 1);
}

fn hpl() {
    let input = input("/usr/share/doc/hpcc/examples/_hpccinf.txt", |_| None);
    let finished = under_mpi("/usr/bin/hpcc", ("hpccinf.txt", &input));
    finished.check_ran(&["cblas_dgemm".into(), "cblas_dtrsm".into()], 4);
    finished.check_says(" 1 tests completed and passed residual checks, 0 tests completed and failed", 1);
    finished.check_says("Success=1", 1);
    (0..4).for_each(|rank| finished.check_says(&format!("local rank {rank}: cblas_dtrsm"), 1));
}

fn numpy() {
    let mut run = Run::preloaded("/usr/bin/python3");
    run.write("check.py", include_str!("check_numpy.py"));
    run.command.args(["-I", "check.py"]);
    run.finish().check_ran(&["cblas_sgemm", "cblas_dgemm", "dgesv_", "dgetrf_"].map(String::from), 1);
}

pub fn trials() -> Vec<Trial> {
    let mut trials = vec![
        trial("mpi::xdlu", installed("scalapack/openmpi-tests/xdlu"), scalapack),
        trial("mpi::hpl", "/usr/bin/hpcc", hpl),
        trial("numpy", "/usr/lib/python3/dist-packages/numpy", numpy),
    ];
    for letter in ['s', 'd'] {
        trials.push(trial(&format!("blas::xblat3{letter}"), installed("blas/xblat3d"), move || blas(letter, false)));
        trials.push(trial(&format!("blas::x{letter}cblat3"), installed("blas/xblat3d"), move || blas(letter, true)));
    }
    for letters in ["s", "d", "ds"] {
        trials.push(trial(&format!("lapack::xlintst{letters}"), installed("lapack/xlintstd"), || lapack(letters)));
    }
    trials
}
