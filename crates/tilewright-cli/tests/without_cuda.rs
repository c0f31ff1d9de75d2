//! What people are told when the driver is too old or NVRTC is missing. A stand-in driver library plays the part.

#![cfg(target_os = "linux")]

mod common;

use std::process::Command;

use common::Folder;

/// Answers the calls that come before a context is made, as a driver for CUDA `VERSION` with one H100 would.
const STAND_IN: &str = r#"
#[no_mangle] extern "C" fn cuDriverGetVersion(out: &mut i32) -> i32 { *out = VERSION; 0 }
#[no_mangle] extern "C" fn cuInit(_: u32) -> i32 { 0 }
#[no_mangle] extern "C" fn cuDeviceGetCount(out: &mut i32) -> i32 { *out = 1; 0 }
#[no_mangle] extern "C" fn cuDeviceGet(out: &mut i32, _: i32) -> i32 { *out = 0; 0 }
#[no_mangle] extern "C" fn cuDeviceGetName(out: &mut [u8; 5], _: i32, _: i32) -> i32 { *out = *b"H100\0"; 0 }
#[no_mangle] extern "C" fn cuDeviceTotalMem_v2(out: &mut usize, _: i32) -> i32 { *out = 80 << 30; 0 }
#[no_mangle] extern "C" fn cuDeviceGetAttribute(out: &mut i32, name: i32, _: i32) -> i32 {
    *out = match name { 75 => 9, 76 => 0, _ => 132 };
    0
}
"#;

fn with_driver(version: &str) -> Folder {
    let folder = Folder::with(&[("a.csv", "2"), ("driver.rs", &STAND_IN.replace("VERSION", version))]);
    let mut rustc = Command::new("rustc");
    assert!(
        rustc
            .arg("--crate-type=cdylib")
            .arg(folder.path("driver.rs"))
            .arg("-o")
            .arg(folder.path("libcuda.so"))
            .status()
            .unwrap()
            .success()
    );
    let libraries = folder.path("");
    folder.variable("LD_LIBRARY_PATH", libraries).variable("TILEWRIGHT_NVRTC", "/no/such/libnvrtc.so")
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
