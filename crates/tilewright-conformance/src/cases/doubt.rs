//! Products whose tiny terms matter in a few entries, in some tiles, or everywhere. A method that scales and splits its
//! input redoes each of those in another way.

use anyhow::{Context, Result, ensure};
use tilewright::{BatchMut, BatchRef, Device, Mat, Order};

use crate::arena::same_bits;
use crate::data::{Random, mapped};
use crate::families::Family;
use crate::reference::product::Update;
use crate::reference::{check_same, widened};

/// On a GPU, k gives each shape of patch in a single splitting pass, then two passes, and is then split itself. The
/// second size and the fifth take long enough to be balanced.
fn sizes(device: &Device) -> &'static [(usize, usize, usize)] {
    if device.cuda_stream().is_some() {
        &[
            (1300, 520, 1411),
            (4100, 1800, 4000),
            (1290, 2200, 1540),
            (1540, 4300, 1301),
            (1500, 9100, 1540),
            (510, 9001, 515),
        ]
    } else {
        &[(130, 150, 141)]
    }
}

/// Checks every entry of `0.5·A·B − C` against the same in f64, and that a second run gives the same bits.
fn check_every_entry(device: &Device, a: &Mat<f32>, b: &Mat<f32>) -> Result<()> {
    let widened =
        |x: &Mat<f32>, change: fn(f64) -> f64| Mat::from_fn(x.rows(), x.cols(), |i, j| change(x[(i, j)].into()));
    let exact = device.matmul(&widened(a, |x| x)?, &widened(b, |x| x)?)?;
    let scale = device.matmul(&widened(a, f64::abs)?, &widened(b, f64::abs)?)?;
    // C is as small as the product, so that it hides no error.
    let old =
        Mat::from_fn(
            a.rows(),
            b.cols(),
            |i, j| if scale[(i, j)].is_finite() { (scale[(i, j)] / 8.0) as f32 } else { 1.0 },
        )?;
    let [mut first, mut second] = [old.clone(), old.clone()];
    device.gemm(0.5, a, b, -1.0, first.view_mut())?;
    device.gemm(0.5, a, b, -1.0, second.view_mut())?;
    ensure!(same_bits(&first, &second), "a second run gave other bits");
    let terms = a.cols() as f64 + 16.0;
    for (i, j) in (0..a.rows()).flat_map(|i| (0..b.cols()).map(move |j| (i, j))) {
        let (found, wanted) = (f64::from(first[(i, j)]), 0.5 * exact[(i, j)] - f64::from(old[(i, j)]));
        let bound = terms * (2f64.powi(-24) * 0.625 * scale[(i, j)] + 2f64.powi(-149));
        let agrees = if wanted.is_finite() {
            (found - wanted).abs() <= bound
        } else {
            found == wanted || (found.is_nan() && wanted.is_nan())
        };
        ensure!(agrees, "entry ({i}, {j}) is {found:e}, not {wanted:e}");
    }
    Ok(())
}

pub fn realistic_factors(device: &Device) -> Result<()> {
    let device = &super::untiled(device);
    for (index, (name, family)) in Family::realistic().enumerate() {
        let sizes = sizes(device)[index % sizes(device).len()];
        let (a, b) = family.factors::<f32>(sizes)?;
        let order = [Order::RowMajor, Order::ColMajor][index % 2];
        check_every_entry(device, &a.view().to_mat(order)?, &b).with_context(|| format!("{name}, {sizes:?}"))?;
    }
    Ok(())
}

pub fn wide_ranges(device: &Device) -> Result<()> {
    let device = &super::untiled(device);
    for &(m, k, n) in sizes(device) {
        let mut random = Random::new(4);
        let (a, b) = (random.normal::<f32>(m, k)?, random.normal::<f32>(k, n)?);
        // Step 0 is huge in some rows, and meets zeros.
        let b = mapped(&b, |step, _, x| if step == 0 { 0.0 } else { x })?;
        let huge_in = |rows: usize, small: f64| {
            mapped(&a, |i, step, x| {
                if i >= rows {
                    x
                } else if step == 0 {
                    1e30
                } else {
                    x * small
                }
            })
        };
        let not_finite = mapped(&a, |i, step, x| match (i, step) {
            (3, 5) | (77, 0) | (129, 9) => f64::INFINITY,
            (50, 1) | (129, 100) => f64::NAN,
            _ => x,
        })?;
        let band = |i: usize, j: usize, x: f64| if i >= j { x * 0.8f64.powi((i - j) as i32) } else { 0.0 };
        let pairs = [
            ("one row", huge_in(1, 1.0)?, b.clone()),
            ("a sixth of the rows", huge_in(m / 6, 1.0)?, b.clone()),
            ("every row", huge_in(m, 1.0)?, b.clone()),
            ("f32's whole range", huge_in(m / 2, 1e-30)?, b.clone()),
            ("Inf and NaN", not_finite, b.clone()),
            ("decaying triangles", mapped(&a, band)?, mapped(&b, band)?),
        ];
        let graded = Family::Graded.factors((m, k, n))?;
        for (name, a, b) in pairs.into_iter().chain([("graded", graded.0, graded.1)]) {
            check_every_entry(device, &a, &b).with_context(|| format!("{name}, {:?}", (m, k, n)))?;
        }
    }
    Ok(())
}

/// Where most rows are in doubt, the survey skips the halves. Those would round the other rows, which thirds select exactly.
pub fn foreseen_doubt(device: &Device) -> Result<()> {
    let device = &super::untiled(device);
    for &(m, k, n) in sizes(device).iter().take(5) {
        let a =
            mapped(&Random::new(7).normal::<f32>(m, k)?, |i, step, x| if step == 0 && i > m / 8 { 1e20 } else { x })?;
        let selected = |j: usize| 1 + j % (k - 1);
        let c = device.matmul(&a, &Mat::from_fn(k, n, |step, j| f32::from(step == selected(j)))?)?;
        check_same(&c, &Mat::from_fn(m, n, |i, j| a[(i, selected(j))])?).with_context(|| format!("{:?}", (m, k, n)))?;
    }
    Ok(())
}

/// Each member has doubt of its own, and the right factor is shared or not. The survey finds it in most members
/// or in few.
pub fn batches(device: &Device) -> Result<()> {
    let device = &super::untiled(device);
    let (count, (m, k, n)) = if device.cuda_stream().is_some() { (60, (380, 300, 509)) } else { (4, (38, 30, 51)) };
    let mut random = Random::new(5);
    let a = random.normal::<f32>(count * m, k)?;
    let huge_in = |rows: usize| mapped(&a, |i, step, x| if step == 0 && i % m < i / m * rows { 1e25 } else { x });
    let (most, few) = (huge_in(6)?, huge_in(1)?);
    let b = mapped(&random.normal::<f32>(count * k, n)?, |step, _, x| if step % k == 0 { 0.0 } else { x })?;
    let b = BatchRef::stacked(b.view(), count)?;
    let shared = BatchRef::repeated(b.get(1).context("a member")?, count);
    for (a, b) in [(&most, b), (&most, shared), (&few, b)] {
        let a = BatchRef::stacked(a.view(), count)?;
        let mut c = Mat::zeros(count * m, n)?;
        device.gemm_batched(1.0, a, b, 0.0, BatchMut::stacked(c.view_mut(), count)?)?;
        let c = BatchRef::stacked(c.view(), count)?;
        for index in 0..count {
            let [a, b, c] = [a, b, c].map(|batch| batch.get(index).context("a member"));
            Update::product(a?, b?).sampling(1 << 19).check(c?).with_context(|| format!("member {index}"))?;
        }
    }
    Ok(())
}

/// Only one triangle's tiles are computed, from one split of the factor. Their number may be odd or even.
pub fn symmetric_products(device: &Device) -> Result<()> {
    let device = &super::untiled(device);
    let sizes: &[_] =
        if device.cuda_stream().is_some() { &[(1900, 600), (2000, 1300), (700, 9001)] } else { &[(130, 150)] };
    for (index, &(n, k)) in sizes.iter().flat_map(|size| [size; 2]).enumerate() {
        // A few rows are huge in a step of their own, which the others do not have.
        let a = mapped(&Random::new(6).normal::<f32>(n, k)?, |i, step, x| match (step < 9, i == 211 * step) {
            (true, true) => 1e15,
            (true, false) => 0.0,
            (false, _) => x,
        })?;
        let mut c = Mat::zeros(n, n)?;
        device.gemm(1.0, &a, a.t(), 0.0, if index % 2 == 0 { c.view_mut() } else { c.view_mut().t() })?;
        ensure!(same_bits(&c, &c.t().to_mat(Order::RowMajor)?), "{n}×{k} is not symmetric");
        let [a, scale] = [widened(a.view())?, mapped(&widened(a.view())?, |_, _, x| x.abs())?];
        let (exact, scale) = (device.matmul(&a, a.t())?, device.matmul(&scale, scale.t())?);
        let is_near = |at: usize| {
            (f64::from(c.as_slice()[at]) - exact.as_slice()[at]).abs()
                <= (k + 16) as f64 * 2f64.powi(-24) * scale.as_slice()[at]
        };
        ensure!((0..n * n).all(is_near), "{n}×{k}");
    }
    Ok(())
}
