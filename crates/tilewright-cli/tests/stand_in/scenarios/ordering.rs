//! Data arrives before it is used, by the way that was asked for, within the memory that was allowed.

use tilewright::{BatchRef, Device, Memory, Order, PinnedMat, SpanKind, Trace};
use tilewright_stand_in::Control;

use super::{MIB, check_product, count, random};

fn limited(memory: Memory, bytes: usize) -> Device {
    Device::cuda(0).unwrap().with_memory(memory).with_memory_limit(bytes).unwrap()
}

pub fn streamed_results_are_right(control: &Control) {
    let (series, large) = (random(700_001, 1), random(2300, 2400));
    for &memory in Memory::ALL {
        for device in [limited(memory, 2 * MIB), limited(memory, 500 * MIB)] {
            for sizes in [(1100, 40, 1300), (30, 20_000, 20), (9000, 90, 20), (500, 500, 400)] {
                check_product(&device, sizes);
            }
            assert_eq!(device.window_sum(&series, 9), Device::cpu().window_sum(&series, 9));
        }
        let (device, part) = (limited(memory, 500 * MIB), large.view().block(1..2300, 2..2399).unwrap());
        let turned = device.upload(part).unwrap().view().to_mat(Order::ColMajor).unwrap();
        assert_eq!(device.download(&turned).unwrap(), part.to_mat(Order::RowMajor).unwrap());
        assert_eq!(control.holdings().copies_in_flight, 0);
    }
}

pub fn each_mode_takes_its_way(control: &Control) {
    let (device, small, large) = (Device::cuda(0).unwrap(), random(10, 10), random(1000, 1000));
    let ways = |memory, matrix| {
        control.take_calls();
        let device = device.clone().with_memory(memory);
        device.download(device.upload(matrix).unwrap()).unwrap();
        let calls = control.take_calls();
        assert_eq!(count(&calls, "allocate Managed"), 0);
        ["upload pageable", "download pageable", "upload pinned", "download pinned", "allocate Pinned"]
            .map(|start| count(&calls, start))
    };
    assert_eq!(ways(Memory::Auto, small.view()), [1, 1, 0, 0, 0]);
    assert_eq!(ways(Memory::Pageable, large.view()), [1, 1, 0, 0, 0]);
    assert_eq!(ways(Memory::Pinned, small.view()), [0, 0, 1, 1, 2]);
    assert_eq!(ways(Memory::Auto, large.view()), [0, 0, 4, 4, 6]);
    assert_eq!(ways(Memory::Auto, large.view()), [0, 0, 4, 4, 0], "the pinned buffers are used again");
    let pinned = PinnedMat::zeros(&device, 1000, 1000).unwrap();
    assert_eq!(ways(Memory::Auto, pinned.view()), [0, 0, 1, 4, 0], "pinned memory goes in one piece");
}

pub fn the_limit_holds(control: &Control) {
    let (square, sides, stack) = (random(1200, 1200), random(400, 3000), random(64_000, 16));
    let (turned, batch) = (square.t(), BatchRef::stacked(stack.view(), 4000).unwrap());
    for limit in [2 * MIB, 7 * MIB] {
        let device = limited(Memory::Auto, limit);
        // The stand-in does not factor, so these are their own factors.
        let regular = |n| tilewright_conformance::data::identity::<f64>(n, 1.0).unwrap();
        let calls: [(&str, &dyn Fn() -> tilewright::Result<()>); 10] = [
            ("product", &|| device.matmul(turned, square.view().block(0..1200, 0..100)?).map(drop)),
            ("batch", &|| device.matmul_batched(batch, batch.t()).map(drop)),
            ("windows", &|| device.window_max(&square, 700).map(drop)),
            ("stencil", &|| device.stencil(square.as_slice(), [1.0; 300]).map(drop)),
            ("factors", &|| device.lu(turned).map(drop)),
            ("inverse", &|| device.lu(regular(700))?.inverse().map(drop)),
            ("solve", &|| device.lu(regular(400))?.solve(&sides).map(drop)),
            ("batch of factors", &|| device.lu_batched(BatchRef::repeated(regular(20).view(), 9000)).map(drop)),
            ("batch of solves", &|| {
                let lu = device.lu_batched(BatchRef::repeated(regular(20).view(), 100))?;
                lu.solve(BatchRef::repeated(square.view().block(0..20, 0..1000)?, 100)).map(drop)
            }),
            ("refinement", &|| device.solve_refined(regular(700), [1.0; 700]).map(drop)),
        ];
        for (name, call) in calls {
            control.take_peak_bytes();
            call().unwrap_or_else(|error| panic!("{name}: {error}"));
            let peak = control.take_peak_bytes();
            assert!((limit / 8..=limit).contains(&peak), "{name} used {peak} of {limit} bytes");
        }
    }
}

pub fn the_default_limit_is_what_is_free(control: &Control) {
    let device = Device::cuda(0).unwrap();
    let _held = device.zeros::<f64>(MIB / 2, 1).unwrap();
    check_product(&device, (1100, 40, 1300));
    assert!(control.take_peak_bytes() < 8 * MIB);
}

pub fn tracing(control: &Control) {
    let device = Device::cuda(0).unwrap();
    check_product(&device, (1100, 40, 1300));
    let (idle, _) = (control.holdings(), control.take_calls());
    let ((), reached) = control.failing(0, || drop(Trace::start().finish()));
    assert!(reached.is_none(), "an empty trace called the driver");

    let trace = Trace::start();
    check_product(&device, (1100, 40, 1300));
    let (timeline, calls) = (trace.finish(), control.take_calls());
    let of_kind = |kind| timeline.spans().iter().filter(move |span| span.kind == kind);
    for (kind, call) in [(SpanKind::Kernel, "launch"), (SpanKind::Upload, "upload"), (SpanKind::Allocation, "allocate")]
    {
        assert_eq!(of_kind(kind).count(), count(&calls, call), "{kind}");
    }
    let moved = |kind| of_kind(kind).filter_map(|span| span.bytes).sum::<usize>() / 8;
    assert_eq!([SpanKind::Upload, SpanKind::Download].map(moved), [2400 * 40 + 1100 * 1300, 1100 * 1300]);
    assert_eq!(moved(SpanKind::Allocation), moved(SpanKind::Release));
    let tracks =
        [SpanKind::Upload, SpanKind::Kernel, SpanKind::Download].map(|kind| &*of_kind(kind).next().unwrap().track);
    assert_eq!((tracks, timeline.lost()), (["cuda:0 uploads 0", "cuda:0 compute", "cuda:0 downloads 0"], 0));

    // The clock keeps one event. With no trace, a call makes none and records only those that order its streams.
    assert_eq!(control.holdings().events, idle.events + 1);
    let (a, mut c) = (device.zeros::<f64>(9, 9).unwrap(), device.zeros(9, 9).unwrap());
    device.gemm(1.0, &a, &a, 0.0, c.view_mut()).unwrap();
    assert!(control.failing(1, || device.gemm(1.0, &a, &a, 0.0, c.view_mut())).1.is_none(), "a product is one launch");
}

pub fn auto_starts_cuda_only_when_it_pays(control: &Control) {
    let device = Device::auto().with_threads(1).unwrap();
    let a = random(30, 30);
    for _ in 0..20_000 {
        device.lu(&a).unwrap().solve([1.0; 30]).unwrap();
    }
    device.window_sum(vec![1.0; 1 << 22], 5).unwrap();
    device.matmul(random(900, 900), random(900, 900)).unwrap();
    assert_eq!(control.take_calls(), [""; 0]);

    // Each of these loses a little on the CPU, until starting CUDA would have paid.
    let a = tilewright::Mat::<f32>::zeros(1200, 1200).unwrap();
    let launches = || device.matmul(&a, &a).map(|_| count(&control.take_calls(), "launch")).unwrap();
    let on_the_cpu = (0..100).take_while(|_| launches() == 0).count();
    assert!((1..100).contains(&on_the_cpu), "{on_the_cpu}");
    device.lu(random(30, 30)).unwrap();
    assert_eq!(control.take_calls(), [""; 0]);
}

pub fn auto_keeps_what_does_not_fit(control: &Control) {
    let gpu = Device::cuda(0).unwrap();
    let auto = Device::auto().with_cpu_isa(tilewright::CpuIsa::Portable).unwrap().with_threads(1).unwrap();
    let auto = auto.with_memory_limit(2 * MIB).unwrap();
    let sums = auto.window_sum(vec![1.0; 1 << 20], 1 << 19).unwrap();
    assert_eq!(sums.as_slice(), vec![f64::from(1 << 19); (1 << 19) + 1]);
    // The weights alone are more than the limit.
    let (ones, taps) = (vec![1.0; 300_010], 300_000);
    assert_eq!(auto.stencil(&ones, &ones[..taps]).unwrap().as_slice(), [taps as f64; 11]);
    assert!(
        gpu.with_memory_limit(2 * MIB)
            .unwrap()
            .stencil(&ones, &ones[..taps])
            .unwrap_err()
            .to_string()
            .contains("memory limit")
    );
    assert_eq!(count(&control.take_calls(), "launch"), 0);
}

/// `auto` follows an operand to whichever GPU it is on.
pub fn auto_waits_for_the_gpu_that_worked(control: &Control) {
    let (a, auto) = (Device::cuda(1).unwrap().filled(40, 40, 1.0).unwrap(), Device::auto());
    let before = control.holdings().device_bytes;
    (0..50).for_each(|_| drop(auto.matmul(&a, &a).unwrap()));
    auto.synchronize().unwrap();
    assert_eq!(control.pending_work(), 0);
    assert_eq!(control.holdings().device_bytes, before);
}
