//! What holds for every operation: copies, errors, memory and threads.

use anyhow::{Context, Result, ensure};
use tilewright::{Device, Element, Error, Host, LuOptions, Mat, MatMut, MatRef, Resident};

use crate::arena::{Arena, Arrangement};
use crate::data::{Random, identity};
use crate::reference::window::{Exact, Operation, Windows};
use crate::reference::{check_same, lu::check_solution, product::Update};

pub fn copies<T: Exact>(device: &Device) -> Result<()> {
    let mut random = Random::new(1);
    for (rows, cols) in [(0, 3), (1, 1), (1, 1500), (1500, 1), (37, 70)] {
        let (matrix, blank) = (random.matrix(rows, cols, T::draw)?, Mat::zeros(rows, cols)?);
        check_same(&device.zeros(rows, cols)?.download()?, &blank)?;
        for (from, to) in Arrangement::ALL.into_iter().flat_map(|from| Arrangement::ALL.map(|to| (from, to))) {
            let source = Arena::<T, Host>::new(device, &matrix, from)?;
            let mut first = Arena::<T, Resident>::new(device, &blank, to)?;
            let mut second = Arena::<T, Resident>::new(device, &blank, from)?;
            let mut back = Arena::<T, Host>::new(device, &blank, to)?;
            first.view_mut()?.copy_from(source.view()?)?;
            second.view_mut()?.copy_from(first.view()?)?;
            back.view_mut()?.copy_from(second.view()?)?;
            for copy in [first.result()?, second.result()?, back.result()?] {
                check_same(&copy, &matrix).with_context(|| format!("{rows}×{cols} from {from:?} to {to:?}"))?;
            }
        }
    }
    Ok(())
}

pub fn bad_arguments(device: &Device) -> Result<()> {
    let (wide, mut square) = (Mat::<f64>::zeros(2, 3)?, identity::<f64>(2, 1.0)?);
    let (rectangular, regular) = (device.lu(&wide)?, device.lu(&square)?);
    let shape_errors = [
        device.matmul(&wide, &wide).err(),
        device.gemm(1.0, wide.t(), &wide, 0.0, square.view_mut()).err(),
        rectangular.solve(&square).err(),
        rectangular.inverse().err(),
        rectangular.det().err(),
        rectangular.rcond().err(),
        regular.solve(wide.t()).err(),
        square.view_mut().copy_from(&wide).err(),
    ];
    ensure!(shape_errors.iter().all(|error| matches!(error, Some(Error::Shape(_)))), "{shape_errors:?}");
    let argument_errors = [
        device.window_sum([1, 2], 0).err(),
        device.window_sum([1, 2], 3).err(),
        device.window_sum([0f32; 0], 1).err(),
        device.lu_with(&square, LuOptions::new().block(0)).err(),
    ];
    ensure!(
        argument_errors.iter().all(|error| matches!(error, Some(Error::InvalidArgument(_)))),
        "{argument_errors:?}"
    );

    let resident = device.upload(&square)?;
    let elsewhere = Device::cpu().matmul(&resident, &resident).err();
    ensure!(matches!(elsewhere, Some(Error::WrongDevice(_))) == resident.cuda_stream().is_some(), "{elsewhere:?}");
    Ok(())
}

pub fn out_of_memory(device: &Device) -> Result<()> {
    for len in [1 << 24, 1 << 31, isize::MAX as usize] {
        let column = MatRef::strided(&[1.0], len, 0, 0, 0)?;
        let error = device.matmul(column, column.t()).err();
        ensure!(matches!(error, Some(Error::OutOfMemory { .. })), "a {len}×{len} product gave {error:?}");
    }
    let a = identity::<f64>(40, 2.0)?;
    check_same(&device.matmul(&a, &a)?, &identity(40, 4.0)?)
}

pub fn shared_by_threads(device: &Device) -> Result<()> {
    let work = |seed| -> Result<()> {
        let mut random = Random::new(seed);
        for _ in 0..3 {
            let n = random.index(200..400);
            let (a, b) = (random.uniform::<f64>(n, n)?, random.uniform(n, 3)?);
            Update::product(a.view(), a.t()).check(device.matmul(&a, a.t())?.view())?;
            check_solution(a.view(), &device.lu(&a)?.solve(&b)?, &b)?;
            let sums = device.window_sum(a.as_slice(), 5 * n)?;
            Windows::full(5 * n).check(Operation::Sum, tilewright::MatRef::column(a.as_slice()), sums.view())?;
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..4).map(|seed| scope.spawn(move || work(seed))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().ok().context("a thread panicked")?)
    })
}

pub fn conversions(device: &Device) -> Result<()> {
    fn check<S: Element, T: Element>(device: &Device, source: [S; 3], wanted: [T; 3]) -> Result<()> {
        let (source, mut random) = (Mat::from_fn(37, 70, |i, j| source[(i + j) % 3])?, Random::new(2));
        for from in Arrangement::ALL {
            let source = Arena::<S, Resident>::new(device, &source, from)?;
            let mut target = Arena::new(device, &Mat::zeros(37, 70)?, random.pick(&Arrangement::ALL))?;
            device.convert(source.view()?, target.view_mut()?)?;
            check_same(&target.result()?, &Mat::from_fn(37, 70, |i, j| wanted[(i + j) % 3])?)?;
        }
        Ok(())
    }
    check(device, [0.1f64, 1e300, 1e-40], [0.1f32, f32::INFINITY, 1e-40])?;
    check(device, [0.5, f32::NAN, f32::MAX], [0.5, f64::NAN, f32::MAX.into()])?;
    check(device, [-1, i32::MIN, i32::MAX], [-1i64, i32::MIN.into(), i32::MAX.into()])?;
    check(device, [-1, 0, i32::MAX], [-1.0, 0.0, f64::from(i32::MAX)])?;
    check(
        device,
        [-1, i64::MIN, (1 << 60) + (1 << 36) + (1 << 20)],
        [-1f32, i64::MIN as f32, ((1i64 << 60) + (1 << 37)) as f32],
    )?;
    let lossy =
        [device.convert([1.0], MatMut::column(&mut [0i64])), device.convert([1i64], MatMut::column(&mut [0i32]))];
    ensure!(lossy.iter().all(|error| matches!(error, Err(Error::InvalidArgument(_)))), "{lossy:?}");
    Ok(())
}

pub fn raw_views(device: &Device) -> Result<()> {
    let (a, mut c) = (device.upload([1.0f64, 2.0, 3.0, 4.0])?, device.zeros::<f64>(2, 2)?);
    // SAFETY: the views that are made lie inside the two matrices, which outlive the work on them.
    unsafe {
        let reversed = device.view_raw(a.as_ptr().wrapping_add(3), (2, 2), (-2, -1))?;
        device.gemm(1.0, reversed, reversed, 0.0, device.view_raw_mut(c.as_mut_ptr(), (2, 2), (1, 2))?)?;
        let refused = [
            device.view_raw(std::ptr::null::<f64>(), (1, 1), (1, 1)).err(),
            device.view_raw(a.as_ptr().wrapping_byte_add(4), (1, 1), (1, 1)).err(),
            device.view_raw(a.as_ptr(), (3, 1), (isize::MAX, 1)).err(),
            device.view_raw_mut(c.as_mut_ptr(), (2, 2), (1, 1)).err(),
        ];
        ensure!(refused.iter().all(|error| matches!(error, Some(Error::InvalidView(_)))), "{refused:?}");
    }
    ensure!(c.download()?.as_slice() == [22.0, 10.0, 15.0, 7.0], "the product is {:?}", c.download());
    Ok(())
}
