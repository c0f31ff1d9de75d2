//! f64 and complex128 products that are large enough for a GPU to take them from 8-bit residues, on input that could fool its guard.

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use tilewright::{Device, Mat, MatRef, Order, Precision, Scalar};

use crate::arena::same_bits;
use crate::checked::Checked;
use crate::data::{Random, mapped};
use crate::families::Family;
use crate::reference::check_same;
use crate::reference::product::Update;

fn sizes<T: Scalar>(device: &Device) -> (usize, usize, usize) {
    match (device.cuda_stream().is_some(), T::IS_COMPLEX) {
        (true, false) => (3070, 3500, 3001),
        (true, true) => (2050, 1900, 1901),
        (false, _) => (61, 350, 59),
    }
}

fn natively(device: &Device) -> Device {
    device.clone().with_precision(Precision::Native)
}

/// Every entry is near the native one, and a sample is as near the truth as that is: within twice its error, or 16u
/// in each part.
fn check_product<T: Scalar<Real = f64>>(device: &Device, a: MatRef<T>, b: MatRef<T>) -> Result<Mat<T>> {
    let magnitudes = |of: MatRef<T>| {
        let values = of.to_mat(Order::RowMajor)?.as_slice().par_iter().map(|x| x.modulus()).collect();
        Mat::from_vec(values, of.rows(), of.cols(), Order::RowMajor)
    };
    let (found, native) = (device.matmul(a, b)?, natively(device).matmul(a, b)?);
    let scale = natively(device).matmul(&magnitudes(a)?, &magnitudes(b)?)?;
    let (all, scale, most) =
        ([&found, &native].map(Mat::as_slice), scale.as_slice(), T::product_bound(a.cols()) * T::U);
    let is_wrong = |&at: &usize| {
        let [found, native] = all.map(|values| <[f64; 2]>::from(values[at].parts()));
        let is_near = |(x, y): (f64, f64)| x == y || (x.is_nan() && y.is_nan()) || (x - y).abs() <= most * scale[at];
        !found.into_iter().zip(native).all(is_near)
    };
    if let Some(at) = (0..all[0].len()).find(is_wrong) {
        anyhow::bail!("entry {:?} is {:?}, not {:?}", (at / b.cols(), at % b.cols()), all[0][at], all[1][at]);
    }
    if scale.iter().all(|scale| scale.is_finite()) {
        let [ours, theirs] = [&found, &native].map(|c| Update::product(a, b).sampling(1 << 23).worst_error(c.view()).0);
        ensure!(
            ours <= (2.0 * theirs).max(16.0 * T::from_parts(1.0, 1.0).modulus()),
            "the error is {ours} u, and {theirs} u natively"
        );
    }
    Ok(found)
}

fn check_families<T: Scalar<Real = f64>>(device: &Device, are_realistic: bool) -> Result<()> {
    let device = &super::untiled(device);
    let families =
        Family::ALL.into_iter().enumerate().filter(|(_, (_, family))| family.is_realistic() == are_realistic);
    for (index, (name, family)) in families {
        let (a, b) = family.turned_factors::<T>(sizes::<T>(device))?;
        let orders = [Order::RowMajor, Order::ColMajor];
        let (a, b) = (a.view().to_mat(orders[index % 2])?, b.view().to_mat(orders[index / 2 % 2])?);
        let [a, b] = [(&a, 3), (&b, 5)].map(|(of, turn)| if index % turn == 0 { of.view().conj() } else { of.view() });
        check_product(device, a, b).context(name)?;
    }
    Ok(())
}

pub fn families<T: Scalar<Real = f64>>(device: &Device) -> Result<()> {
    check_families::<T>(device, false)
}

pub fn realistic_factors<T: Scalar<Real = f64>>(device: &Device) -> Result<()> {
    check_families::<T>(device, true)
}

pub fn special_lines<T: Scalar<Real = f64>>(device: &Device) -> Result<()> {
    let (device, (m, k, n), mut random) = (&super::untiled(device), sizes::<T>(device), Random::new(7));
    let (a, b) = (random.normal::<T>(m, k)?, random.normal::<T>(k, n)?);
    let plain = check_product(device, a.view(), b.view())?;
    ensure!(same_bits(&plain, &device.matmul(&a, &b)?), "a second run gave other bits");
    if tilewright::internal::product_gain::<T>(device, (m, k, n), 1)? > 1.0 {
        ensure!(!same_bits(&plain, &natively(device).matmul(&a, &b)?), "residues were not used");
        // These look hopeless to the survey until they are balanced.
        let scale = |step: usize| if step.is_multiple_of(3) { 2f64.powi(20) } else { 1.0 };
        let (a, b) = (mapped(&a, |_, step, x| x * scale(step))?, mapped(&b, |step, _, x| x / scale(step))?);
        let balanced = check_product(device, a.view(), b.view()).context("opposite scales")?;
        ensure!(!same_bits(&balanced, &natively(device).matmul(&a, &b)?), "residues were not used after balancing");
    }

    let beyond_reach = mapped(&a, |i, step, x| match (i, step) {
        (3, 5) | (7, 0) => f64::INFINITY,
        (9, 1) => f64::NAN,
        (20, _) => x * 1e290,
        (21, _) => x * 1e-290,
        (22, _) => 0.0,
        _ => x,
    })?;
    check_product(device, beyond_reach.view(), b.view()).context("Inf, NaN and extremes")?;
    // Some rows are huge in one step, where some columns have a zero.
    for (rows, cols) in [(50, 40), (2, 1), (700, 2)] {
        let spiked = mapped(&a, |i, step, x| if step == 0 && i % rows == 1 { 1e9 } else { x })?;
        let holed = mapped(&b, |step, j, x| if step == 0 && j % cols == 0 { 0.0 } else { x })?;
        check_product(device, spiked.view(), holed.view()).with_context(|| format!("spikes in every {rows} rows"))?;
    }
    // Factors of two diagonal blocks overlap in just half of C.
    let blocks = |of: &Mat<T>| mapped(of, |i, j, x| if (2 * i < of.rows()) == (2 * j < of.cols()) { x } else { 0.0 });
    check_product(device, blocks(&a)?.view(), blocks(&b)?.view()).context("diagonal blocks")?;
    // Rounding to nearest would err the same way in every term, where native sums cancel exactly.
    let thirds = mapped(&a, |_, step, _| if step % 2 == 0 { 1.0 / 3.0 } else { 2.0 / 3.0 })?;
    let cancelling = mapped(&b, |step, _, _| if step % 2 == 0 { 2.0 } else { -1.0 })?;
    check_product(device, thirds.view(), cancelling.view()).context("cancelling thirds")?;

    // Whole numbers are exact where native sums are, however large a row's norm is.
    let signs = mapped(&b, |step, _, _| if step % 2 == 0 { 1.0 } else { -1.0 })?;
    for (level, b) in [(0.0, &mapped(&b, |_, _, x| (x * 1e5).round())?), (2f64.powi(50), &signs)] {
        let whole = mapped(&a, |_, _, x| level + (x * 1e5).round())?;
        check_same(&device.matmul(&whole, b)?, &natively(device).matmul(&whole, b)?).context("whole numbers")?;
    }
    Ok(())
}

/// With C read, transposed, symmetric, and cut into slabs.
pub fn updates<T: Scalar<Real = f64>>(device: &Device) -> Result<()> {
    let (device, (m, k, n), mut random) = (&super::untiled(device), sizes::<T>(device), Random::new(8));
    let (m, n) = (2 * m, 2 * n + 1);
    let (a, b, c) = (random.normal::<T>(m, k)?, random.normal::<T>(k, n)?, random.normal::<T>(m, n)?);
    let factors = (device.upload(&a)?, device.upload(&b)?);
    for (order, bytes) in [(Order::RowMajor, 4 << 30), (Order::ColMajor, 600 << 20)] {
        let (device, mut updated) =
            (device.clone().with_workspace_limit(bytes)?, device.upload(c.view().to_mat(order)?)?);
        let (alpha, beta) = (T::nearest(-0.75), T::nearest(2.0));
        device.gemm(alpha, &factors.0, &factors.1, beta, updated.view_mut())?;
        Update::product(a.view(), b.view()).scaled(alpha, beta, c.view()).check(updated.download()?.view())?;
        let symmetric = device.matmul(&factors.0, factors.0.t())?.download()?;
        Update::product(a.view(), a.t()).check(symmetric.view()).context("symmetric")?;
        let hermitian = device.matmul(factors.0.view().adjoint(), &factors.0)?.download()?;
        Update::product(a.view().adjoint(), a.view()).check(hermitian.view()).context("Hermitian")?;
        // These factors share their residues, though only one is conjugated.
        let shared = device.matmul(&factors.0, factors.0.view().block(0..m / 2, 0..k)?.adjoint())?.download()?;
        Update::product(a.view(), a.view().block(0..m / 2, 0..k)?.adjoint()).check(shared.view()).context("shared")?;
    }
    Ok(())
}
