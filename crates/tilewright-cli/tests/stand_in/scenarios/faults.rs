//! Fails each allocation, copy, launch and other fallible call of an operation in turn.

use tilewright::{BatchRef, Device, Error, Mat, Memory, PinnedMat, Result};
use tilewright_stand_in::{Control, Holdings};

use super::{MIB, check_product, random};

/// A panic, or a fault on memory that has been freed, ends the process and so fails the test.
fn fail_each_call(control: &Control, name: &str, operation: &dyn Fn() -> Result<()>) {
    // The first pass meets the calls that load kernels and fill pools, so only the second can tell a leak.
    for is_warm in [false, true] {
        let (before, mut number) = (control.holdings(), 0);
        loop {
            let (outcome, failed) = control.failing(number, operation);
            let after = control.holdings();
            // If one stream cannot be made to wait for another, the host may wait instead.
            let may_recover = matches!(failed.as_deref(), Some("cuEventRecord" | "cuStreamWaitEvent"));
            assert!(
                outcome.is_err() == failed.is_some() || may_recover,
                "{name}, call {number}, {failed:?}: {outcome:?}"
            );
            assert_eq!(after.copies_in_flight, 0, "{name}, call {number}");
            // A failed sum of integers gives up a word that it would have kept.
            let kept = Holdings { device_bytes: before.device_bytes.max(after.device_bytes), ..after };
            assert!(!is_warm || kept == before, "{name}, call {number}: {before:?} became {after:?}");
            if failed.is_none() {
                break;
            }
            number += 1;
        }
        assert!(number > 2, "{name} made only {number} calls");
    }
}

fn fail_each_operation(control: &Control, memory: Memory) {
    let whole = Device::cuda(0).unwrap().with_memory(memory);
    let tight = whole.clone().with_memory_limit(2 * MIB).unwrap();
    // The stand-in computes nothing in f32, which keeps these quick. They are their own factors.
    let eye = |rows, cols| Mat::from_fn(rows, cols, |i, j| f32::from(i == j)).unwrap();
    let (wide, long, square, small, stack) =
        (eye(700, 30), eye(20, 30_000), eye(680, 680), eye(40, 40), eye(60_000, 8));
    let (pinned, batch) =
        (PinnedMat::<f32>::zeros(&whole, 800, 800).unwrap(), BatchRef::stacked(stack.view(), 7500).unwrap());
    let operations: [(&str, &dyn Fn() -> Result<()>); 12] = [
        ("a round trip", &|| whole.download(whole.upload(&square)?).map(drop)),
        ("a round trip with gaps", &|| {
            whole.copy(whole.upload(square.t())?.view().block(1..600, 0..3)?, eye(599, 3).view_mut())
        }),
        ("a small product", &|| whole.gemm(1.0, &small, &small, 1.0, small.clone().view_mut())),
        ("a product in strips", &|| tight.gemm(1.0, &wide, wide.t(), 1.0, eye(700, 700).view_mut())),
        ("a product in slices", &|| tight.matmul(&long, long.t()).map(drop)),
        ("a product from pinned memory", &|| tight.matmul(&pinned, pinned.view().block(0..800, 0..100)?).map(drop)),
        ("a batch", &|| tight.matmul_batched(batch, batch).map(drop)),
        ("windows", &|| tight.window_mean(long.as_slice(), 5000).map(drop)),
        ("integer sums", &|| whole.window_sum([1, 2, 3], 2).map(drop)),
        ("a solve", &|| whole.lu(&small)?.solve(&small).map(drop)),
        ("a batch of inverses", &|| whole.lu_batched(BatchRef::repeated(small.view(), 3))?.inverse().map(drop)),
        ("a solve by panels", &|| tight.lu(&square)?.solve(&wide.as_slice()[..680]).map(drop)),
    ];
    for (name, operation) in operations {
        fail_each_call(control, name, operation);
    }
    let Holdings { device_bytes, managed_bytes, pinned_bytes, streams, events, .. } = control.holdings();
    assert!(device_bytes <= 8 && managed_bytes == 0 && pinned_bytes < 68 * MIB && streams <= 4 && events <= 15);
    check_product(&tight, (600, 30, 700));
}

pub fn overlapped(control: &Control) {
    fail_each_operation(control, Memory::Pinned);
    // A factorisation this large looks ahead, on a second stream.
    let device = Device::cuda(0).unwrap();
    let a = device.filled(600, 600, 1f32).unwrap();
    fail_each_call(control, "look-ahead", &|| device.lu(&a).map(drop));
    assert_eq!(control.holdings().streams, 4);
}

pub fn an_output_is_whole_or_said_not_to_be(control: &Control) {
    let (a, c) = (random(700, 2), random(700, 700));
    for memory in [Memory::Auto, Memory::Pageable] {
        let device = Device::cuda(0).unwrap().with_memory(memory).with_memory_limit(2 * MIB).unwrap();
        let (mut untouched, mut changed) = (0, 0);
        for number in 0.. {
            let mut output = c.clone();
            match control.failing(number, || device.gemm(1.0, &a, a.t(), 1.0, output.view_mut())) {
                (_, None) => break,
                (Err(Error::PartlyWritten(_)), _) => changed += usize::from(output != c),
                (Err(error), _) => {
                    assert!(output == c, "call {number} changed the output, but gave {error}");
                    untouched += 1;
                }
                (Ok(()), _) => {}
            }
        }
        assert!(untouched > 5 && changed > 5, "{untouched}, {changed}");
    }
}

pub fn pageable(control: &Control) {
    fail_each_operation(control, Memory::Pageable);
}

pub fn managed(control: &Control) {
    fail_each_operation(control, Memory::ManagedPrefetch);
}
