//! This test has a process to itself, since any large block that another one freed would hide the fault.
#![cfg(all(target_os = "linux", target_env = "gnu"))]

use tilewright::{Device, Mat};

fn page_faults() -> i64 {
    // SAFETY: zeros are a valid `rusage`, which the call fills in.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        assert_eq!(libc::getrusage(libc::RUSAGE_THREAD, &mut usage), 0);
        usage.ru_minflt
    }
}

#[test]
fn repeated_calls_reuse_their_pages() {
    let device = Device::cpu().with_threads(1).unwrap();
    for n in (200..=500).step_by(20) {
        let a =
            Mat::from_fn(n, n, |i, j| ((i * 7919 + j * j * 31) % 1013) as f32 / 1013.0 + f32::from(i == j)).unwrap();
        let work = |_| drop(device.lu(a.clone()).unwrap());
        (0..3).for_each(work);
        let before = page_faults();
        (0..10).for_each(work);
        let taken = page_faults() - before;
        assert!(taken < 100, "{taken} page faults in ten calls of order {n}");
    }
}
