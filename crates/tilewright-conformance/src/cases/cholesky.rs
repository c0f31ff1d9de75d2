//! Symmetric products, Cholesky factors, and what follows from them.

use anyhow::{Context, Result, ensure};
use tilewright::internal::{cholesky_into, solve_positive_into};
use tilewright::{
    BatchMut, BatchRef, Complex, Device, Double, Error, Fallback, Float, Host, Mat, Order, Resident, Scalar,
};

use crate::arena::{Arena, Arrangement, Residence};
use crate::checked::Checked;
use crate::data::{Random, constant, converted, mirrored, phased};
use crate::realistic::kernel_matrix;
use crate::reference::factors::{check_cholesky, probe_cholesky};
use crate::reference::lu::{backward_error, check_inverse, check_solution};
use crate::reference::product::plain;
use crate::reference::{check_same, one_norm};
use crate::spectra::{families as spectra, graded};

/// With NaN in the triangle that must not be read.
fn lower_only<T: Scalar>(a: &Mat<T>) -> Result<Mat<T>> {
    Ok(Mat::from_fn(a.rows(), a.cols(), |i, j| if j <= i % a.cols() { a[(i, j)] } else { T::nearest(f64::NAN) })?)
}

fn check_hermitian<T: Scalar>(a: &Mat<T>) -> Result<()> {
    check_same(a, &a.view().adjoint().to_mat(Order::RowMajor)?).context("the result is not Hermitian")
}

pub fn symmetric_products<T: Scalar>(device: &Device) -> Result<()> {
    let mut random = Random::new(90);
    for (n, k) in [(0, 3), (4, 0), (1, 5), (7, 3), (50, 90), (97, 20), (300, 130), (2200, 3)] {
        let (a, c) = (random.integers::<T>(n, k, 9)?, random.integers::<T>(n, n, 9)?);
        for is_hermitian in [false, true].into_iter().take(1 + usize::from(T::IS_COMPLEX)) {
            let turned = if is_hermitian { a.view().adjoint() } else { a.t() };
            let (exact, old) = (converted::<_, T>(plain(a.view(), turned)?.view())?, mirrored(&c, is_hermitian)?);
            let mut result = Arena::<T, Resident>::new(device, &lower_only(&c)?, random.pick(&Arrangement::ALL))?;
            let (alpha, beta) = (T::nearest(Complex::new(2.0, f64::from(!is_hermitian))), -T::one());
            if is_hermitian {
                device.herk(alpha.parts().0, device.upload(&a)?, beta.parts().0, result.view_mut()?)?;
            } else {
                device.syrk(alpha, device.upload(&a)?, beta, result.view_mut()?)?;
            }
            let wanted = Mat::from_fn(n, n, |i, j| alpha * exact[(i, j)] - old[(i, j)])?;
            check_same(&result.result()?, &wanted).with_context(|| format!("{n}×{k}, Hermitian {is_hermitian}"))?;
            check_same(&device.matmul(&a, turned)?, &exact)?;
        }
    }
    let a = random.normal::<T>(900, 330)?;
    check_hermitian(&device.matmul(a.view().adjoint(), &a)?)?;
    let (stack, parts) = (random.integers::<T>(600, 5, 9)?, 3);
    let batch = BatchRef::stacked(stack.view(), parts)?;
    let copy = stack.clone();
    check_same(
        &device.matmul_batched(batch, batch.adjoint())?,
        &device.matmul_batched(batch, BatchRef::stacked(copy.view(), parts)?.adjoint())?,
    )
}

fn check_all<T: Scalar, P: Residence>(
    device: &Device,
    a: &Mat<T>,
    block: Option<usize>,
    random: &mut Random,
) -> Result<()> {
    let stored = Arena::<T, P>::new(device, &lower_only(a)?, random.pick(&Arrangement::ALL))?;
    let factored = block.map_or_else(
        || Ok::<_, anyhow::Error>(device.cholesky(stored.view()?)?),
        |block| Ok(device.cholesky_in_blocks(stored.view()?, block)?),
    )?;
    check_cholesky(a, &P::fetch(&factored.factor()?)?)?;
    let b = device.matmul(a, random.uniform::<T>(a.rows(), 3)?)?;
    check_solution(a.view(), &factored.solve(&b)?, &b)?;
    let (inverse, rcond) = (P::fetch(&factored.inverse()?)?, factored.rcond()?.widen());
    check_inverse(a, &inverse).and_then(|()| check_hermitian(&inverse))?;
    let ratio = rcond * one_norm(a.view()) * one_norm(inverse.view());
    ensure!((0.5..30.0).contains(&ratio), "the condition estimate is off by {ratio}");
    stored.check_unchanged()
}

pub fn families<T: Scalar>(device: &Device) -> Result<()> {
    let mut random = Random::new(91);
    for (n, block) in
        [(1, None), (2, None), (9, Some(1)), (17, None), (32, None), (50, Some(7)), (128, None), (150, None)]
    {
        for (condition, scale) in spectra::<T>() {
            let a = graded::<T>((n, n), condition, scale, true)?;
            let outcome = match random.index(..2) {
                0 => check_all::<T, Host>(device, &a, block, &mut random),
                _ => check_all::<T, Resident>(device, &a, block, &mut random),
            };
            outcome.with_context(|| format!("order {n}, condition {condition:e}, scale {scale:e}"))?;
        }
        let (found, mean) =
            (device.cholesky(graded::<T>((n, n), 100.0, 1e20, true)?)?.logdet()?, if n > 1 { 1e19f64 } else { 1e20 });
        ensure!((found.widen() / (n as f64 * mean.ln()) - 1.0).abs() < 100.0 * T::U, "order {n}: logdet {found}");
    }
    let empty = device.cholesky(Mat::<T>::zeros(0, 0)?)?;
    ensure!(empty.logdet()?.widen() == 0.0 && empty.inverse()?.shape() == (0, 0));
    Ok(())
}

/// Large enough for look-ahead and for halved panels, whole and streamed.
pub fn kernel_matrices<T: Scalar>(device: &Device) -> Result<()> {
    let a = phased(&kernel_matrix::<T::Real>(1100)?)?;
    let (given, mut factor) = (lower_only(&a)?, constant::<T>(1100, 1100, f64::NAN)?);
    probe_cholesky::<T>(&a, &device.cholesky_in_blocks(&given, 400)?.factor()?)?;
    let limited = device.clone().with_memory_limit(2 << 20)?;
    for device in [device, &limited] {
        cholesky_into(device, BatchRef::stacked(given.view(), 1)?, BatchMut::stacked(factor.view_mut(), 1)?)?;
        probe_cholesky(&a, &factor)?;
        check_same(&factor, &Mat::from_fn(1100, 1100, |i, j| if j <= i { factor[(i, j)] } else { T::zero() })?)?;
    }
    Ok(())
}

pub fn batches<T: Scalar>(device: &Device) -> Result<()> {
    for (n, len) in [(1, 3), (8, 70), (20, 9), (33, 5), (64, 3), (140, 3)] {
        let one = graded::<T>((n, n), 50.0, 1.0, true)?;
        let stack = Mat::from_fn(len * n, n, |i, j| one[(i % n, j)] * T::nearest((1 + i / n) as f64))?;
        let (given, b) = (device.upload(lower_only(&stack)?)?, Random::new(92).uniform::<T>(len * n, 2)?);
        let (a, sides) = (BatchRef::stacked(given.view(), len)?, device.upload(&b)?);
        let (mut factors, mut x) = (device.filled(len * n, n, T::nearest(f64::NAN))?, device.zeros(len * n, 2)?);
        cholesky_into(device, a, BatchMut::stacked(factors.view_mut(), len)?)?;
        let report = solve_positive_into(
            device,
            [a, BatchRef::stacked(sides.view(), len)?],
            BatchMut::stacked(x.view_mut(), len)?,
            true,
        )?;
        ensure!(report.irregular.is_none() && report.ill_conditioned.is_none(), "{report:?}");
        let kept = device.cholesky_batched(a)?.solve(BatchRef::stacked(b.view(), len)?)?;
        let (factors, x) = (factors.download()?, x.download()?);
        for index in 0..len {
            let part = |of: &Mat<T>| of.view().block(index * n..(index + 1) * n, 0..of.cols())?.to_mat(Order::RowMajor);
            check_cholesky(&part(&stack)?, &part(&factors)?).with_context(|| format!("order {n}, matrix {index}"))?;
            check_solution(part(&stack)?.view(), &part(&x)?, &part(&b)?)?;
            check_solution(part(&stack)?.view(), &part(&kept)?, &part(&b)?)?;
        }
    }
    Ok(())
}

/// The error names the first leading minor that fails, and the member.
pub fn indefinite<T: Scalar>(device: &Device) -> Result<()> {
    for (n, row) in [(1, 0), (6, 5), (30, 11), (100, 0), (300, 129), (300, 299)] {
        let good = graded::<T>((n, n), 10.0, 1.0, true)?;
        for (col, value) in [(row, -1.0), (row, 0.0), (row, f64::INFINITY), (row / 2, f64::NAN), (0, f64::NEG_INFINITY)]
        {
            let stack =
                Mat::from_fn(
                    3 * n,
                    n,
                    |i, j| if (i, j) == (n + row, col) { T::nearest(value) } else { good[(i % n, j)] },
                )?;
            let batch = BatchRef::stacked(stack.view(), 3)?;
            let outcomes =
                [device.cholesky_batched(batch).err(), device.cholesky(batch.get(1).context("three")?).err()];
            for (error, wanted) in outcomes.into_iter().zip([Some(1), None]) {
                let is_right = matches!(error, Some(Error::NotPositiveDefinite { minor, member, .. }) if (minor, member) == (row + 1, wanted));
                ensure!(is_right, "order {n}, {value} at ({row}, {col}): {error:?}");
            }
        }
    }
    ensure!(matches!(device.cholesky(constant::<T>(2, 2, 9.0)?), Err(Error::NotPositiveDefinite { minor: 2, .. })));
    ensure!(matches!(device.cholesky(Mat::<T>::zeros(2, 3)?), Err(Error::Shape(_))));
    Ok(())
}

pub fn refinement<T: Double>(device: &Device) -> Result<()> {
    let b = Random::new(93).uniform::<T>(150, 2)?;
    for (condition, scale, falls_back) in [(1e3, 1.0, false), (1e12, 1.0, true), (10.0, 1e200, true)] {
        let a = graded::<T>((150, 150), condition, scale, true)?;
        let refined = device.cholesky_solve_refined(lower_only(&a)?, &b)?;
        ensure!(refined.fallback.is_some() == falls_back && refined.rcond.is_some() == falls_back, "{refined:?}");
        ensure!((refined.fallback == Some(Fallback::OutOfRange)) == (scale > 1.0), "{refined:?}");
        ensure!(backward_error(a.view(), &refined.solution, &b, 1)? <= 1.0, "condition {condition:e}");
    }
    Ok(())
}
