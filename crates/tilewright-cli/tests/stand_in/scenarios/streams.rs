//! Work in a caller's stream. The stand-in runs each stream as late as it may, and objects to one that was destroyed.

use tilewright::internal::{check, driver, gpu_of, query};
use tilewright::{Device, Mat};
use tilewright_stand_in::Control;

use super::random;

const PER_THREAD_STREAM: usize = 2;

/// Uploads, doubles and downloads a matrix in a new stream, which is then destroyed. `beside` runs in between.
fn double_in_a_new_stream(device: &Device, beside: impl FnOnce()) -> tilewright::Result<usize> {
    let (values, mut doubled) = (random(30, 30), Mat::<f64>::zeros(30, 30)?);
    let two = device.upload(Mat::from_fn(30, 30, |i, j| if i == j { 2.0 } else { 0.0 })?)?;
    let (mut a, mut c, bytes) = (device.filled(30, 30, f64::NAN)?, device.filled(30, 30, f64::NAN)?, 30 * 30 * 8);
    let _current = gpu_of(device)?.unwrap().enter()?;
    // SAFETY: the stream is waited for before any of these matrices is dropped.
    unsafe {
        let stream = query("a new stream", |out| driver::cuStreamCreateWithPriority(out, 1, 0))?;
        let mut work = || {
            device.in_stream(stream.cast(), || ())?;
            check(
                "upload",
                driver::cuMemcpyHtoDAsync_v2(a.as_mut_ptr() as u64, values.as_ptr().cast(), bytes, stream),
            )?;
            device.in_stream(stream.cast(), || device.gemm(1.0, &a, &two, 0.0, c.view_mut()))??;
            let to = doubled.as_mut_ptr().cast();
            check("download", driver::cuMemcpyDtoHAsync_v2(to, c.as_ptr() as u64, bytes, stream))
        };
        let outcome = work().map(|()| beside());
        check("wait", driver::cuStreamSynchronize(stream))?;
        check("destroy", driver::cuStreamDestroy_v2(stream))?;
        outcome?;
        assert_eq!(doubled, Mat::from_fn(30, 30, |i, j| 2.0 * values[(i, j)])?);
        assert_eq!(c.download()?, doubled);
        Ok(stream.addr())
    }
}

pub fn launches_go_there(control: &Control) {
    let device = Device::cuda(0).unwrap();
    for round in 0..30 {
        let stream = double_in_a_new_stream(&device, || ()).unwrap();
        assert_eq!(stream == PER_THREAD_STREAM, round == 0);
        let wanted = format!("launch multiply on {}", if round == 0 { 0 } else { stream - 1 });
        assert!(control.take_calls().contains(&wanted), "{wanted}");
    }
}

pub fn threads_take_turns(_: &Control) {
    let device = Device::cuda(0).unwrap();
    let work = || {
        for _ in 0..100 {
            double_in_a_new_stream(&device, || super::check_product(&device, (9, 8, 7))).unwrap();
        }
    };
    std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(work)));
}

pub fn a_fault_leaves_the_stream_behind(control: &Control) {
    let device = Device::cuda(0).unwrap();
    for number in 0.. {
        let (outcome, failed) = control.failing(number, || double_in_a_new_stream(&device, || ()));
        super::check_product(&device, (9, 8, 7));
        if failed.is_none() {
            return assert!(outcome.is_ok() && number > 10);
        }
    }
}

/// Neither of two callers' streams waits for the other, and our own stream comes after both.
pub fn callers_streams_are_independent(control: &Control) {
    let (device, values) = (Device::cuda(0).unwrap(), random(30, 30));
    let (a, _current) = (device.upload(&values).unwrap(), gpu_of(&device).unwrap().unwrap().enter().unwrap());
    // SAFETY: the streams are never destroyed.
    let products = unsafe {
        let streams =
            [(); 3].map(|()| query("a new stream", |out| driver::cuStreamCreateWithPriority(out, 1, 0)).unwrap());
        let multiply = |stream| device.in_stream(stream, || device.matmul(&a, &a)).unwrap().unwrap();
        let first = multiply(streams[1]);
        control.take_calls();
        let products = [first, multiply(streams[2]), multiply(streams[1]), multiply(streams[2])];
        // The event that the callers wait for was recorded once, before our stream began to wait for them.
        assert_eq!(super::count(&control.take_calls(), "record on 0"), 0);
        products
    };
    products
        .iter()
        .for_each(|product| assert_eq!(product.download().unwrap(), Device::cpu().matmul(&values, &values).unwrap()));
}

pub fn a_reset_by_the_host_is_an_error(control: &Control) {
    let device = Device::cuda(0).unwrap();
    let a = device.filled(9, 9, 1.0).unwrap();
    control.reset();
    for error in
        [device.matmul(&a, &a).err(), a.download().err(), device.matmul(random(900, 900), random(900, 900)).err()]
    {
        assert!(error.is_some_and(|error| error.to_string().contains("reset")));
    }
}
