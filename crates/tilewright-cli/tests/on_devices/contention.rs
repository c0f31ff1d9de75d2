//! Blocks that wait on each other, while other work competes for the card.

use std::sync::atomic::{AtomicBool, Ordering};

use tilewright::internal::{Launch, Source, Variant, gpu_of};
use tilewright::{DType, Device, Float, Mat, cuda_source};
use tilewright_conformance::Outcome;
use tilewright_conformance::data::Random;

static BUSY: Source = cuda_source!("busy.cu");

const REPEATS: usize = 1000;

/// The factors' bits and the pivots.
fn fingerprint<T: Float>(device: &Device, a: &tilewright::DeviceMat<T>) -> (Vec<u64>, Vec<usize>) {
    let lu = device.lu(a).unwrap();
    let factors = lu.factors().unwrap().download().unwrap();
    (factors.as_slice().iter().map(|value| value.widen().to_bits()).collect(), lu.pivots().to_vec())
}

/// Returns a job that factors the matrices in turn, and compares each result with one from the idle card.
fn repeater<T: Float>(device: &Device, shapes: [(usize, usize); 3]) -> impl FnOnce() + Send {
    let mut matrices: Vec<Mat<T>> = shapes.iter().map(|&(m, n)| Random::new(1).normal(m, n).unwrap()).collect();
    matrices.push(matrices[0].clone());
    matrices[3][(100, 70)] = T::nan();
    let matrices: Vec<_> = matrices.iter().map(|a| device.upload(a).unwrap()).collect();
    let expected: Vec<_> = matrices.iter().map(|a| fingerprint(device, a)).collect();
    move || {
        for repeat in 0..REPEATS {
            let index = repeat % matrices.len();
            assert!(fingerprint(device, &matrices[index]) == expected[index], "repeat {repeat} gave other bits");
        }
    }
}

/// Two threads factor at once, beside a stream whose blocks take whole multiprocessors for uneven times.
pub fn lu_under_load(device: &Device) -> Outcome {
    let singles = repeater::<f32>(device, [(520, 520), (9000, 40), (34_000, 8)]);
    let doubles = repeater::<f64>(device, [(520, 520), (3000, 100), (17_000, 20)]);
    let (other, is_done) = (gpu_of(device).unwrap().unwrap().with_new_stream().unwrap(), AtomicBool::new(false));
    let card = other.properties();
    let launch = Launch::new(8 * card.multiprocessors, 256).shared_bytes(card.shared_bytes * 2 / 3);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let busy = other.kernel(Variant::new(&BUSY, DType::F32), c"stay_busy").unwrap();
            while !is_done.load(Ordering::Relaxed) {
                // SAFETY: the kernel takes one number, and touches no memory.
                (0..8).for_each(|_| unsafe { busy.launch(launch, &[&60_000u32]) }.unwrap());
                other.synchronize().unwrap();
            }
        });
        let ends = [scope.spawn(singles), scope.spawn(doubles)].map(|thread| thread.join());
        is_done.store(true, Ordering::Relaxed);
        assert!(ends.iter().all(Result::is_ok));
    });
    Outcome::Passed
}
