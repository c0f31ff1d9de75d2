//! Debian's programs. They exit with 0 even when they fail, so their reports are read.

use std::fs::File;
use std::path::Path;

use libtest_mimic::Trial;

use super::run::{Finished, Run, installed, library, trial};

/// The programs take up to 9 and 12 sizes, of at most 65 and 132.
const BLAS_SIZES: &str = "0 1 2 3 7 16 33 65";
const LAPACK_SIZES: &str = "0 1 2 3 5 17 50 132";
const FEWER_SIZES: &str = "0 1 3 17 50";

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
    let (program, file) = match is_cblas {
        true => (format!("x{letter}cblat3"), format!("{letter}in3")),
        false => (format!("xblat3{letter}"), format!("{letter}blat3.in")),
    };
    let names = &["gemm", "trsm", "trmm", "syrk", "herk"][..if "sd".contains(letter) { 4 } else { 5 }];
    let export = |name| if is_cblas { format!("cblas_{letter}{name}") } else { format!("{letter}{name}_") };
    let is_not_ours = |line: &str| ["symm", "hemm", "r2k"].iter().any(|name| line.to_lowercase().contains(name));
    let change = |line: &str| with_sizes(line, BLAS_SIZES).or(is_not_ours(line).then(|| line.replace(" T ", " F ")));
    let finished = with_input(&format!("blas/{program}"), &input(installed(&format!("blas/{file}")), change));
    finished.check_ran(&names.iter().map(export).collect::<Vec<_>>(), 1);
    finished.check_says(&format!("FOR N {BLAS_SIZES}"), 1);
    finished.check_says("PASSED THE TESTS OF ERROR-EXITS", names.len());
    finished.check_says("COMPUTATIONAL TESTS (", names.len() * if is_cblas { 2 } else { 1 });
    finished.check(!finished.text.contains("***"));
}

/// Each path of LAPACK's tests, how many groups of tests it has, and our routines that it reaches.
const PATHS: [(&str, usize, &[&str]); 4] = [
    ("GE", 2, &["getrf", "getrs", "getri", "gesv"]),
    ("PO", 2, &["potrf", "potrs", "potri", "posv"]),
    ("QR", 1, &["geqrf", "orgqr", "ormqr"]),
    ("LS", 1, &["gels", "gelsd", "trtrs"]),
];

/// `letters` names a type, or is `ds`.
fn lapack(letters: &str, (path, groups, routines): (&str, usize, &[&str])) {
    // The last two paths try every pair of sizes with each of several block sizes, which we do not have.
    let sizes = if groups == 2 { LAPACK_SIZES } else { FEWER_SIZES };
    let is_other =
        |line: &str| line.starts_with(['S', 'D', 'C', 'Z']) && !line.starts_with("Data") && &line[1..3] != path;
    let change = |line: &str| with_sizes(line, sizes).filter(|_| letters != "ds").or(is_other(line).then(String::new));
    let input = input(installed(&format!("lapack/{letters}test.in")), change);
    let finished = with_input(&format!("lapack/xlintst{letters}"), &input);
    let export = |name: &&str| match "cz".contains(letters) {
        true => format!("{letters}{}_", name.replace("orgqr", "ungqr").replace("ormqr", "unmqr")),
        false => format!("{letters}{name}_"),
    };
    finished.check_ran(&routines.iter().map(export).collect::<Vec<_>>(), 1);
    finished.check_says("passed the tests of the error exits", groups);
    finished.check_says("passed the threshold", groups);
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

fn scalapack((program, name, routines): (&str, &str, &[&str])) {
    let change = |line: &str| match line.split_once("values of ") {
        Some((_, "M" | "N")) => Some("4 17 57 200".into()),
        Some((_, "NB" | "MB")) => Some("3 16 32 8".into()),
        // ScaLAPACK's own refinement of Cholesky's solutions fails under Open MPI, without us too.
        _ => (program == "xdllt" && line.contains("Iter. Ref.")).then(|| "F".into()),
    };
    let folder = installed("scalapack/openmpi-tests");
    let finished = under_mpi(folder.join(program), (name, &input(folder.join(name), change)));
    finished.check_ran(&routines.iter().map(|name| name.to_string()).collect::<Vec<_>>(), 4);
    finished.check_says(" 0 tests completed and passed", 0);
    finished.check_says("tests completed and passed residual checks", 1);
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
    let mut trials =
        vec![trial("mpi::hpl", "/usr/bin/hpcc", hpl), trial("numpy", "/usr/lib/python3/dist-packages/numpy", numpy)];
    let distributed: [(_, _, &[_]); 3] = [
        ("xdlu", "LU.dat", &["dgemm_", "dtrsm_"]),
        ("xdllt", "LLT.dat", &["dtrsm_", "dsyrk_"]),
        ("xdqr", "QR.dat", &["dgemm_", "dtrmm_"]),
    ];
    for test @ (program, ..) in distributed {
        trials.push(trial(&format!("mpi::{program}"), installed("scalapack/openmpi-tests/xdlu"), move || {
            scalapack(test)
        }));
    }
    for letter in ['s', 'd', 'c', 'z'] {
        trials.push(trial(&format!("blas::xblat3{letter}"), installed("blas/xblat3d"), move || blas(letter, false)));
        trials.push(trial(&format!("blas::x{letter}cblat3"), installed("blas/xblat3d"), move || blas(letter, true)));
    }
    let paths = ["s", "d", "c", "z"].into_iter().flat_map(|letters| PATHS.map(|path| (letters, path)));
    for (letters, path) in paths.chain([("ds", ("GE", 1, &["gesv"][..]))]) {
        let name = format!("lapack::xlintst{letters}::{}", path.0);
        trials.push(trial(&name, installed("lapack/xlintstd"), move || lapack(letters, path)));
    }
    trials
}
