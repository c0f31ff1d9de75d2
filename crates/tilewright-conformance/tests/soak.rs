//! Sixteen threads share one device on mixed work. Each result must have the bits that it has on a quiet device, and
//! memory must not grow. `TILEWRIGHT_SOAK_SECONDS` sets how long it runs.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use tilewright::{BatchRef, Device, Error, Float, Mat, Result};
use tilewright_conformance::data::Random;
use tilewright_conformance::{Outcome, harness};

const THREADS: u64 = 16;
/// Allocators and pools keep a little more as the threads meet in new ways.
const MOST_GROWTH_BYTES: usize = 48 << 20;

type Job = Box<dyn Fn(&Device) -> Result<u64> + Sync>;

fn digest<T: Float>(result: Mat<T>) -> u64 {
    result.as_slice().iter().fold(0, |sum: u64, value| sum.wrapping_mul(0x0100_0000_01b3) ^ value.widen().to_bits())
}

fn jobs<T: Float>(n: usize) -> Vec<Job> {
    let mut random = Random::new(n as u64);
    let mut matrix = |rows, cols| &*Box::leak(Box::new(random.normal::<T>(rows, cols).unwrap()));
    let (a, b, series, stack) = (matrix(n, n), matrix(n, 3), matrix(n * n, 1), matrix(8 * n, 8));
    vec![
        Box::new(move |device| device.matmul(a, a.t()).map(digest)),
        Box::new(move |device| device.clone().with_memory_limit(8 << 20)?.matmul(a, a).map(digest)),
        Box::new(move |device| device.lu(a)?.solve(b).map(digest)),
        Box::new(move |device| device.lu(device.upload(a)?)?.inverse()?.download().map(digest)),
        Box::new(move |device| device.lu_batched(BatchRef::stacked(stack.view(), n)?)?.inverse().map(digest)),
        Box::new(move |device| device.window_mean(series, n).map(digest)),
        Box::new(move |device| {
            device.stencil(&device.upload(series)?, b.view().block(0..9, 0..1)?)?.download().map(digest)
        }),
        Box::new(
            move |device| Ok(matches!(device.lu(Mat::zeros(n, n)?)?.solve(b), Err(Error::Singular { .. })).into()),
        ),
    ]
}

fn resident_bytes() -> Option<usize> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?.split_whitespace().next()?;
    Some(kibibytes.parse::<usize>().ok()? << 10)
}

fn soak(device: &Device) -> Outcome {
    if resident_bytes().is_none() {
        return Outcome::Skipped("memory is read from /proc".into());
    }
    let seconds = std::env::var("TILEWRIGHT_SOAK_SECONDS").map_or(8, |seconds| seconds.parse().unwrap());
    let gpu = tilewright::internal::gpu_of(device).unwrap();
    let sizes = [13, 130, if gpu.is_some() { 1500 } else { 400 }];
    let all: Vec<Job> = sizes.into_iter().flat_map(|n| [jobs::<f32>(n), jobs::<f64>(n)]).flatten().collect();
    let expected: Vec<u64> = all.iter().map(|job| job(device).unwrap()).collect();
    let on_gpu = || device.synchronize().map(|()| gpu.map_or(0, |gpu| gpu.allocated_bytes())).unwrap();
    let (gpu_before, end) = (on_gpu(), Instant::now() + Duration::from_secs(seconds));

    let work = |seed| {
        let mut random = Random::new(seed);
        let picks = std::iter::repeat_with(|| random.index(..all.len())).take_while(|_| Instant::now() < end);
        picks.inspect(|&job| assert_eq!(all[job](device).unwrap(), expected[job], "job {job}")).count()
    };
    let mut samples = Vec::new();
    let calls: usize = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS).map(|seed| scope.spawn(move || work(seed))).collect();
        while Instant::now() < end {
            samples.extend(resident_bytes());
            std::thread::sleep(Duration::from_millis(20));
        }
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    });

    let quarters: Vec<usize> =
        samples.chunks(samples.len().div_ceil(4)).map(|part| part.iter().sum::<usize>() / part.len()).collect();
    let mebibytes: Vec<_> = quarters.iter().map(|bytes| bytes >> 20).collect();
    println!("{device}: {calls} jobs; MiB in each quarter {mebibytes:?}; GPU bytes {gpu_before}, then {}", on_gpu());
    assert!(quarters[3] < quarters[1] + MOST_GROWTH_BYTES && on_gpu() <= gpu_before);
    Outcome::Passed
}

fn main() -> ExitCode {
    // One at a time, since they measure the same process.
    static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let in_turn = |device: &Device| (TURN.lock(), soak(device)).1;
    harness::run(["cpu", "cuda"].map(|name| harness::trial(format!("{name}::soak"), name.parse(), in_turn)).into())
}
