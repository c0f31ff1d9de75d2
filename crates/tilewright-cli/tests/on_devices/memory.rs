//! Traces and managed memory on a real card.

use serde_json::Value;
use tilewright::{Device, ManagedMat, Mat, Memory};
use tilewright_conformance::{Outcome, cases};
use tilewright_io::{Array, write};

use crate::common::Folder;

/// The streams' spans fall inside the host's span for the call, in the order that the data needs.
pub fn trace() -> Outcome {
    /// What it takes the host to notice that a wait is over, on a busy machine.
    const SLACK_MICROSECONDS: f64 = 2000.0;
    let folder = Folder::with(&[]);
    write(folder.path("a.npy"), &Array::matrix(Mat::from_fn(2048, 2048, |i, j| (i ^ j) as f64).unwrap())).unwrap();
    folder.output("matmul a.npy a.npy -o c.npy --device cuda --trace t.json");
    let trace: Value = serde_json::from_slice(&std::fs::read(folder.path("t.json")).unwrap()).unwrap();
    let extent = |key: &str, value: &str| {
        let spans = trace["traceEvents"].as_array().unwrap().iter().filter(|event| event[key] == value);
        let times = spans.map(|span| ["ts", "dur"].map(|field| span[field].as_f64().unwrap()));
        times.map(|[start, length]| (start, start + length)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap()
    };
    let call = extent("name", "product f64 2048×2048×2048");
    let [up, kernels, down] = ["upload", "kernel", "download"].map(|kind| extent("cat", kind));
    let times = format!("{call:?} {up:?} {kernels:?} {down:?}");
    assert!([call.0, up.0, kernels.0, down.0].is_sorted_by(|a, b| *a < b + SLACK_MICROSECONDS), "{times}");
    assert!([up.1, kernels.1, down.1, call.1].is_sorted_by(|a, b| *a < b + SLACK_MICROSECONDS), "{times}");
    assert!(kernels.0 < up.1, "nothing overlaps: {times}");
    Outcome::Passed
}

/// Only for a card of your own: see `docs/memory.md`.
pub fn managed(device: &Device) -> Outcome {
    if std::env::var_os("TILEWRIGHT_TEST_MANAGED").is_none_or(|value| value != "1") {
        return Outcome::Skipped("TILEWRIGHT_TEST_MANAGED=1 allocates managed memory on the card".into());
    }
    let [mut a, mut c] = [(); 2].map(|()| ManagedMat::zeros(device, 2000, 2000).unwrap());
    a.with_host(|values| values.fill(2.0)).and(a.prefetch()).unwrap();
    device.gemm(1.0, &a, &a, 0.0, c.view_mut()).unwrap();
    assert!(c.with_host(|values| values.iter().all(|&value| value == 8000.0)).unwrap());

    for memory in [Memory::Managed, Memory::ManagedPrefetch] {
        for case in cases().into_iter().filter(|case| !case.name.starts_with("huge")) {
            if let Outcome::Failed(message) = case.run(&device.clone().with_memory(memory)) {
                return Outcome::Failed(format!("{} with {memory} memory: {message}", case.name));
            }
        }
    }
    Outcome::Passed
}
