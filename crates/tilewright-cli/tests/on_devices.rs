//! The binary on the CPU and on a GPU: the benchmarks, and the public matrices in `TILEWRIGHT_MATRICES`.

mod common;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use common::Folder;
use tilewright::Mat;
use tilewright_bench::report::{Report, Role};
use tilewright_conformance::reference::{max_norm, one_norm, product};
use tilewright_conformance::{Outcome, harness};
use tilewright_io::{Array, read, write};

/// Each file, with the sign and logarithm of its determinant as SciPy gives them.
const REGULAR: [(&str, f64, f64); 5] = [
    ("west0067.mtx", -1.0, -10.108_169_580_1),
    ("west0479.mtx", 1.0, 307.617_596_292),
    ("494_bus.mtx", 1.0, 1_628.406_032_61),
    ("plskz362.mtx", 1.0, -922.599_586_055),
    ("carex_18_data.npz:A", 1.0, 514.527_857_945),
];

fn load(path: impl AsRef<Path>) -> Mat<f64> {
    read(path).unwrap().into_mat().unwrap()
}

/// A folder with a copy of the file, so that no path has a space in it.
fn folder_with(matrices: &Path, name: &str) -> Folder {
    let (folder, file) = (Folder::with(&[]), name.split(':').next().unwrap());
    std::fs::copy(matrices.join(file), folder.path(file)).unwrap();
    folder
}

fn real_matrices(device: &str) -> Outcome {
    let Some(matrices) = std::env::var_os("TILEWRIGHT_MATRICES").map(PathBuf::from) else {
        return Outcome::Skipped("TILEWRIGHT_MATRICES is not set".into());
    };
    for (name, sign, log) in REGULAR {
        let folder = folder_with(&matrices, name);
        let det: serde_json::Value =
            serde_json::from_str(&folder.output(&format!("det {name} --json --device {device}"))).unwrap();
        assert_eq!(det["sign"].as_f64(), Some(sign), "{name}");
        assert!((det["logabsdet"].as_f64().unwrap() / log - 1.0).abs() < 1e-11, "{name}: {det}");

        let a = load(folder.path(name));
        let b = product::plain(a.view(), Mat::from_fn(a.rows(), 1, |_, _| 1.0).unwrap().view()).unwrap();
        write(folder.path("b.npy"), &Array::matrix(b.clone())).unwrap();
        folder.output(&format!("solve {name} b.npy -o x.csv --device {device}"));
        let x = load(folder.path("x.csv"));
        let residual = product::largest_difference(product::plain(a.view(), x.view()).unwrap().view(), b.view());
        let relative = residual / (one_norm(a.t()) * max_norm(x.view()));
        assert!(relative < 1e-15, "{name}: the residual is {relative:e}");
    }
    let singular = folder_with(&matrices, "gent113.mtx").run(&format!("inv gent113.mtx --device {device}"));
    assert!(singular.stderr.contains("singular"), "{}", singular.stderr);
    let old = folder_with(&matrices, "win64python2.npy");
    assert_eq!(old.output(&format!("window sum win64python2.npy --width 2 --device {device}")), "2.0\n");
    Outcome::Passed
}

fn benchmarks(device: &str) -> Outcome {
    let folder = Folder::with(&[]);
    for (flags, comparisons) in [
        ("gemm --sizes 65x130x33,1x9x1 --transpose nn,nt,tn,tt", 16),
        ("gemm --sizes 70 --unaligned --update --dtype f32", 1),
        ("lu --sizes 1,150", 4),
        ("lu --sizes 150 --col-major --no-pivot --block 7", 2),
        ("window --widths 1,5000 --dtype f32,f64,i32,i64", 8),
    ] {
        let output = folder.output(&format!("bench {flags} --quick --device {device}"));
        let ours = output.lines().filter(|line| line.starts_with("  tilewright ") && line.contains(" ok"));
        assert_eq!(ours.count(), comparisons, "{flags}: {output}");
    }
    Outcome::Passed
}

/// Every method, at sizes that fit no tile, each on the original input and on a random one.
fn classic(device: &str) -> Outcome {
    let folder = Folder::with(&[("a.csv", "4,1,0\n1,4,1\n0,1,4\n")]);
    for (flags, cpu_rows, gpu_rows) in [
        ("", 11, 13),
        ("polybench-gemm filled-gemm pinned-gemm --sizes 67x45x1093 --iterations 3", 6, 7),
        ("polybench-gemm filled-gemm pinned-gemm --sizes 1100x33x5 --block-shape 48x5 --dtype f64 --random", 6, 7),
        ("pinned-gemm --sizes 70000x2x3 --block-shape 3x1 --iterations 1", 2, 2),
        ("k-stencil --len 1 -k 0", 2, 3),
        ("k-stencil --len 10007 -k 31 --outputs-per-thread 8", 2, 3),
        ("k-stencil --len 10007 -k 32 --outputs-per-thread 3 --dtype f64", 2, 3),
        ("k-stencil --len 9001 -k 2500 --outputs-per-thread 32 --dtype f32,i64 --random", 4, 6),
        ("blocked-lu -n 101 --block 17 --threads 3 --gpu-threads 5 --storage per-block --dtype f32,f64", 6, 6),
        ("blocked-lu -n 9 --block 1 --random", 3, 3),
        ("blocked-lu --matrix a.csv", 3, 3),
    ] {
        folder.output(&format!("bench classic {flags} --quick --device {device} --json report.json"));
        let report = Report::from_json(&std::fs::read_to_string(folder.path("report.json")).unwrap()).unwrap();
        let rows = report.comparisons.iter().flat_map(|comparison| &comparison.rows);
        let passed = |on_gpu| {
            rows.clone().filter(|row| row.role != Role::Peer && row.on_gpu == on_gpu && row.median().is_some()).count()
        };
        assert_eq!((passed(false), passed(true)), (cpu_rows, if device == "cuda" { gpu_rows } else { 0 }), "{flags}");
    }
    Outcome::Passed
}

fn main() -> ExitCode {
    let checks =
        [("real_matrices", real_matrices as fn(&str) -> Outcome), ("benchmarks", benchmarks), ("classic", classic)];
    let on = |device: &'static str| {
        checks.map(|(name, check)| harness::trial(format!("{device}::{name}"), device.parse(), move |_| check(device)))
    };
    harness::run(["cpu", "cuda"].into_iter().flat_map(on).collect())
}
