//! The binary on the CPU and on a GPU: the benchmarks, and the public matrices in `TILEWRIGHT_MATRICES`.

mod common;
#[path = "on_devices/contention.rs"]
mod contention;
#[path = "../../tilewright/examples/cudarc.rs"]
mod cudarc_example;
#[path = "on_devices/memory.rs"]
mod memory;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use common::Folder;
use tilewright::{CudaTier, Device, Mat, Precision};
use tilewright_bench::report::{Outcome as Measured, Report, Role};
use tilewright_conformance::families::Family;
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
        folder.output(&format!("solve {name} b.npy -o refined.csv --refine --device {device}"));
        for (file, limit) in [("x.csv", 1e-15), ("refined.csv", (a.rows() as f64).sqrt() * f64::EPSILON)] {
            let x = load(folder.path(file));
            let residual = product::largest_difference(product::plain(a.view(), x.view()).unwrap().view(), b.view());
            let relative = residual / (one_norm(a.t()) * max_norm(x.view()));
            assert!(relative < limit, "{name}, {file}: the residual is {relative:e}");
        }
    }
    let singular = folder_with(&matrices, "gent113.mtx").run(&format!("inv gent113.mtx --device {device}"));
    assert!(singular.stderr.contains("singular"), "{}", singular.stderr);
    let old = folder_with(&matrices, "win64python2.npy");
    assert_eq!(old.output(&format!("window sum win64python2.npy --width 2 --device {device}")), "2.0\n");
    Outcome::Passed
}

/// The flags of a benchmark, and how many of our own methods, tuned or textbook, must pass on the CPU and on a GPU.
/// The classic sizes fit no tile, and each method there is checked on the original input and on a random one.
const BENCHMARKS: [(&str, usize, usize); 25] = [
    ("gemm --sizes 65x130x33,1x9x1 --transpose nn,nt,tn,tt", 16, 16),
    ("gemm --sweep 3 --sweep-sides 2 90 --unaligned --update --dtype f32", 3, 3),
    ("gemm --sizes 5x6x7 --batch 50 --transpose nt,tn --unaligned", 4, 4),
    ("lu --sizes 1,150", 4, 4),
    ("lu --sizes 150 --col-major --no-pivot --block 7", 2, 2),
    ("lu --sizes 150 --solve 3", 2, 2),
    ("lu --sizes 150 --refine --col-major", 1, 1),
    ("lu --sizes 5,40 --batch 30 --col-major", 4, 4),
    ("cholesky --sizes 1,150 --kernel", 4, 4),
    ("qr --sizes 1,150", 4, 4),
    ("window --widths 1,5000 --dtype f32,f64,i32,i64", 8, 8),
    ("window --widths 3,70 --len 9000 --series 5 --operations mean,min,max,weighted", 16, 16),
    ("window --widths 70 --len 9000 --series 5 --operations var,corr,ewm", 6, 6),
    ("classic", 11, 24),
    ("classic polybench-gemm filled-gemm pinned-gemm --sizes 67x45x1093 --iterations 3", 6, 13),
    ("classic polybench-gemm filled-gemm pinned-gemm --sizes 1100x33x5 --block-shape 48x5 --dtype f64 --random", 6, 13),
    ("classic pinned-gemm --sizes 70000x2x3 --block-shape 3x1 --iterations 1", 2, 4),
    ("classic k-stencil --len 1 -k 0", 2, 5),
    ("classic k-stencil --len 10007 -k 31 --outputs-per-thread 8", 2, 5),
    ("classic k-stencil --len 10007 -k 32 --outputs-per-thread 3 --dtype f64", 2, 5),
    ("classic k-stencil --len 9001 -k 2500 --outputs-per-thread 32 --dtype f32,i64 --random", 4, 10),
    ("classic blocked-lu -n 101 --block 17 --threads 3 --gpu-threads 5 --storage per-block --dtype f32,f64", 6, 12),
    ("classic blocked-lu -n 9 --block 1 --random", 3, 6),
    ("classic blocked-lu -n 9 --block 100 --gpu-threads 1024", 3, 6),
    ("classic blocked-lu --matrix a.csv", 3, 6),
];

fn report(flags: &str, device: &str) -> Report {
    let folder = Folder::with(&[("a.csv", "4,1,0\n1,4,1\n0,1,4\n")]);
    // These run side by side, so each takes few threads.
    let folder = folder.variable("TILEWRIGHT_THREADS", "2").variable("OPENBLAS_NUM_THREADS", "2");
    folder.output(&format!("bench {flags} --quick --samples 1 --device {device} --json report.json"));
    Report::from_json(&std::fs::read_to_string(folder.path("report.json")).unwrap()).unwrap()
}

fn benchmark(flags: &str, device: &str, expected: usize) -> Outcome {
    let report = report(flags, device);
    let rows = report.comparisons.iter().flat_map(|comparison| &comparison.rows);
    assert_eq!(rows.filter(|row| row.role != Role::Peer && row.median().is_some()).count(), expected, "{report:#?}");
    Outcome::Passed
}

/// On each family, our largest error is at most twice cuBLAS's or 16 u, whichever is greater.
fn errors_beside_cublas(flags: &str) -> Outcome {
    let mut worse = Vec::new();
    for comparison in report(&format!("gemm --data all --dtype f32 {flags}"), "cuda").comparisons {
        let errors = comparison.rows.iter().map(|row| match &row.outcome {
            Measured::Passed { findings, .. } => Some(findings.figures["error/u"]),
            _ => None,
        });
        let [Some(ours), Some(cublas)] = errors.collect::<Vec<_>>()[..] else {
            return Outcome::Skipped("cuBLAS is missing".into());
        };
        if ours > (2.0 * cublas).max(16.0) {
            worse.push(format!("{}: {ours:.1} u against {cublas:.1} u", comparison.problem));
        }
    }
    if worse.is_empty() { Outcome::Passed } else { Outcome::Failed(worse.join("\n")) }
}

/// The methods round differently, so the bits tell whether the tensor cores ran.
fn tensor_cores_take_every_family(device: &Device) -> Outcome {
    let native = device.clone().with_precision(Precision::Native);
    for family in [Family::Normal, Family::Graded, Family::LogNormal(8), Family::HugeMeetsZero(60), Family::Subnormal] {
        let (a, b) = family.factors::<f32>((2048, 512, 2048)).unwrap();
        let (a, b) = (device.upload(a).unwrap(), device.upload(b).unwrap());
        let [usual, plain] = [device, &native].map(|device| device.matmul(&a, &b).unwrap().download().unwrap());
        assert!(usual != plain, "{family:?}");
    }
    Outcome::Passed
}

fn main() -> ExitCode {
    let mut trials = Vec::new();
    for device in ["cpu", "cuda"] {
        trials.push(harness::trial(format!("{device}::real_matrices"), device.parse(), move |_| real_matrices(device)));
        for (flags, on_cpu, on_gpu) in BENCHMARKS {
            let expected = if device == "cpu" { on_cpu } else { on_gpu };
            let check = move |_: &Device| benchmark(flags, device, expected);
            trials.push(harness::trial(format!("{device}::bench {flags}"), device.parse(), check));
        }
    }
    for flags in ["--sizes 2048x128x2048", "--sizes 1500x600x1700 --transpose tt", "--sizes 1400x4096x1400"] {
        trials.push(harness::trial(format!("cuda::errors {flags}"), Device::cuda(0), move |_| {
            errors_beside_cublas(flags)
        }));
    }
    // Large enough for every block width up to 512, and for f16 products beside a panel.
    for flags in ["lu --sizes 9501", "lu --sizes 9501 --no-pivot"] {
        trials.push(harness::trial(format!("cuda::bench {flags}"), Device::cuda(0), move |_| {
            benchmark(flags, "cuda", 2)
        }));
    }
    for (flags, expected) in [("transfer", 8), ("auto", 28), ("classic filled-gemm --memory pinned", 2)] {
        let check = move |_: &Device| {
            let rows = report(flags, "cuda").comparisons.into_iter().flat_map(|comparison| comparison.rows);
            assert_eq!(rows.filter(|row| row.role == Role::Ours && row.median().is_some()).count(), expected);
            Outcome::Passed
        };
        trials.push(harness::trial(format!("cuda::bench {flags}"), Device::cuda(0), check));
    }
    trials.push(harness::trial("cuda::trace".into(), Device::cuda(0), |_| memory::trace()));
    trials.push(harness::trial("cuda::managed_memory".into(), Device::cuda(0), memory::managed));
    let hopper = Device::cuda(0).and_then(|device| device.with_cuda_tier(CudaTier::Hopper));
    trials.push(harness::trial("cuda::tensor_cores_take_every_family".into(), hopper, tensor_cores_take_every_family));
    for &tier in CudaTier::ALL {
        let device = Device::cuda(0).and_then(|device| device.with_cuda_tier(tier));
        trials.push(harness::trial(format!("cuda::lu_under_load::{tier}"), device, contention::lu_under_load));
    }
    trials.push(harness::trial("cuda::cudarc_example".into(), Device::cuda(0), |_| {
        cudarc_example::main().map_or_else(|error| Outcome::Failed(error.to_string()), |()| Outcome::Passed)
    }));
    harness::run(trials)
}
