//! What people are told when the driver is too old or NVRTC is missing. A stand-in driver library plays the part.

#![cfg(target_os = "linux")]

mod common;

use common::Folder;

fn with_driver(version: &str) -> Folder {
    let folder = Folder::with(&[("a.csv", "2")]).with_stand_in();
    folder.variable("STAND_IN_VERSION", version).variable("TILEWRIGHT_NVRTC", "/no/such/libnvrtc.so")
}

/// `cuda` fails and `auto` works. The benchmark asks `auto` for the GPU many times, and is told why not once.
fn check_advice(folder: &Folder, advice: &str) {
    folder.refuses("inv a.csv --device cuda", &[advice]);
    assert_eq!(folder.output("inv a.csv"), "0.5\n");
    let finished = folder.run("bench lu --quick --sizes 4,5");
    assert!(finished.code == Some(0) && finished.stderr.matches(advice).count() == 1, "{finished:?}");
    assert!(folder.output("info").contains(advice));
}

#[test]
fn an_old_driver_is_named() {
    check_advice(&with_driver("11040"), "only CUDA 11.4; install version 525");
}

#[test]
fn a_missing_compiler_is_named_with_the_package_that_suits_the_driver() {
    check_advice(&with_driver("12040"), "`pip install nvidia-cuda-nvrtc-cu12`");
    check_advice(&with_driver("13000"), "`pip install nvidia-cuda-nvrtc`");
}

#[test]
fn cuda_never_falls_back_to_the_cpu() {
    let folder = Folder::with(&[("a.csv", "2")]).variable("CUDA_VISIBLE_DEVICES", "");
    folder.refuses("inv a.csv --device cuda", &["CUDA is not available", "NVIDIA driver"]);
    assert_eq!(folder.run("bench lu --quick --sizes 4").stderr, "");
}
