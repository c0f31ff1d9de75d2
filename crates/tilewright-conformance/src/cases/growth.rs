//! Well-conditioned matrices whose LU factors grow under partial pivoting.

use anyhow::{Context, Result, ensure};
use tilewright::internal::{determinants_into, inverse_into, lu_into, solve_into};
use tilewright::{BatchMut, BatchRef, Complex, Device, Error, Float, LuStatus, Mat, Scalar};

use super::spoiled::{among_others, planted};
use crate::checked::Checked;
use crate::data::{Random, converted, identity, literal, mapped};
use crate::reference::lu::{check_inverse, check_solution};
use crate::reference::product::{largest_difference, plain};

/// Partial pivoting doubles the last column at each step, though the condition number is only about the order.
fn wilkinson<T: Scalar>(n: usize) -> Result<Mat<T>> {
    Ok(Mat::from_fn(n, n, |i, j| T::nearest(if j == n - 1 || i == j { 1.0 } else { -f64::from(i > j) }))?)
}

/// Wright's matrix: multiple shooting for a boundary value problem, over so many `steps`. The factors grow by 1.25 with
/// each, and the determinant is (1 + 1.25^steps)(1 + 0.625^steps).
fn wright<T: Scalar>(steps: usize) -> Result<Mat<T>> {
    let entry = |i: usize, j: usize| match (i / 2, j / 2) {
        (row, col) if row == col + 1 => [-0.9375, -0.3125][(i + j) % 2],
        (row, col) => f64::from(i % 2 == j % 2 && (row == col || (row, col) == (0, steps))),
    };
    Ok(Mat::from_fn(2 * steps + 2, 2 * steps + 2, |i, j| T::nearest(entry(i, j)))?)
}

/// As Wilkinson's, with two columns that double. They differ by `gap` in the last row, which rounding then loses.
fn twin_columns<T: Scalar>(n: usize, gap: f64) -> Result<Mat<T>> {
    Ok(mapped(&wilkinson::<T>(n)?, |i, j, x| if j == n - 2 { 1.0 - gap * f64::from(i == n - 1) } else { x })?)
}

fn check_near<T: Scalar>(actual: &Mat<T>, expected: &Mat<T>, roundoffs: f64) -> Result<()> {
    let error = largest_difference(actual.view(), expected.view()) / T::U;
    ensure!(error <= roundoffs, "the error is {error:e} u");
    Ok(())
}

pub fn solutions<T: Scalar>(device: &Device) -> Result<()> {
    // The growth is about 64 / u.
    let small = wilkinson::<T>(7 + (-T::U.log2()) as usize)?;
    for a in [small.clone(), planted(&small, 600)?] {
        let (n, lu) = (a.rows(), device.lu(&a)?);
        let x = Random::new(82).uniform::<T>(n, 2)?;
        let rounded = |product: Mat<T::Double>| converted::<_, T>(product.view());
        let (b, transposed) = (rounded(plain(a.view(), x.view())?)?, rounded(plain(a.t(), x.view())?)?);
        check_near(&lu.solve(&b)?, &x, 2000.0).context("a solve")?;
        check_near(&lu.solve_transposed(&transposed)?, &x, 2000.0).context("a transposed solve")?;
        check_near(&device.lu(device.upload(&a)?.view())?.solve(&device.upload(&b)?)?.download()?, &x, 2000.0)?;
        let product = plain(a.view(), lu.inverse()?.view())?;
        ensure!(largest_difference(product.view(), identity(n, 1.0)?.view()) < 2000.0 * T::U, "the inverse");
        // A large matrix that is moved in no longer exists to refine with.
        match device.lu(a)?.solve(&b) {
            Err(error) => ensure!(n == 600 && error.to_string().contains("by reference"), "{error}"),
            Ok(moved) => check_near(&moved, &x, 2000.0).context("a moved matrix")?,
        }
    }

    let (n, stack) = (small.rows(), among_others(&small)?);
    let (a, x) = (BatchRef::stacked(stack.view(), 5)?, Random::new(83).uniform::<T>(5 * n, 1)?);
    let b = device.matmul_batched(a, BatchRef::stacked(x.view(), 5)?)?;
    let (b, mut found) = (BatchRef::stacked(b.view(), 5)?, x.clone());
    check_near(&device.lu_batched(a)?.solve(b)?, &x, 4000.0).context("a batch")?;
    let mut resident = device.upload(&stack)?;
    let lu = device.lu_batched(BatchRef::stacked(resident.view(), 5)?)?;
    device.copy(&Mat::zeros(5 * n, n)?, resident.view_mut())?;
    check_near(&lu.solve(b)?, &x, 4000.0).context("a batch that has since been overwritten")?;
    let report = solve_into(device, [a, b], BatchMut::stacked(found.view_mut(), 5)?, true)?;
    ensure!(report.irregular.is_none() && report.ill_conditioned.is_none(), "{report:?}");
    check_near(&found, &x, 4000.0).context("a whole job")
}

/// A GPU checks so many matrices in the kernel that factors them, up to order 160.
pub fn large_batches<T: Scalar>(device: &Device) -> Result<()> {
    let len = 300;
    for n in [60, 150, 170] {
        let (grown, x) = (wilkinson::<T>(n)?, Random::new(84).uniform::<T>(n, 1)?);
        let stack = device.upload(Mat::from_fn(len * n, n, |i, j| match (i / n, i % n) {
            (7, _) if j == n - 1 => T::zero(),
            (8, 0) if j == n - 2 => T::nearest(f64::NAN),
            (290, row) => grown[(row, j)],
            (_, row) => T::nearest(f64::from((row + 1) % n == j)),
        })?)?;
        let (a, b) = (BatchRef::stacked(stack.view(), len)?, device.matmul(&grown, &x)?);
        let lu = device.lu_batched(a)?;
        let (statuses, solutions) = (lu.statuses()?, lu.solve(BatchRef::repeated(b.view(), len))?);
        let irregular: Vec<_> = (0..len).filter(|&index| statuses[index] != LuStatus::Regular).collect();
        ensure!(irregular == [7, 8] && statuses[8] == LuStatus::NotFinite, "order {n}: {irregular:?}");
        ensure!(matches!(statuses[7], LuStatus::Singular { pivot, .. } if pivot == n - 1), "{:?}", statuses[7]);
        ensure!(lu.det()?[len - 1] == -T::one() && lu.rcond(a)?[0].widen() > 0.99, "a permutation of order {n}");
        check_near(&Mat::from_fn(n, 1, |i, _| solutions[(290 * n + i, 0)])?, &x, 4000.0)?;
    }
    Ok(())
}

/// The last column of U reaches 2^13 in row 14, and its pivot shows nothing of that.
pub fn above_the_diagonal<T: Scalar>(device: &Device) -> Result<()> {
    for (n, last_doubled) in [(16, 14), (16, 13), (17, 14), (32, 14), (32, 13), (40, 14)] {
        let entry = |i: usize, j: usize| match j == n - 1 {
            true => f64::from(i == 0) + f64::from(i == j) / 2.0,
            false => f64::from(i == j) - f64::from(j < i && i <= last_doubled),
        };
        let stack = device.upload(among_others(&Mat::from_fn(n, n, |i, j| T::nearest(entry(i, j)))?)?)?;
        let (mut factors, mut pivots) = (device.zeros(5 * n, n)?, device.zeros(5, n)?);
        let (a, factors) = (BatchRef::stacked(stack.view(), 5)?, BatchMut::stacked(factors.view_mut(), 5)?);
        let report = lu_into(device, a, factors, pivots.view_mut(), true)?;
        ensure!(report.grown == (last_doubled == 14).then_some(3), "order {n}, row {last_doubled}: {report:?}");
    }
    Ok(())
}

/// Growth of 2^400 on entries that round is beyond refinement, and in f32 it overflows. QR then solves.
pub fn beyond_refinement<T: Scalar>(device: &Device) -> Result<()> {
    let a = mapped(&wilkinson::<T>(400)?, |i, j, x| if j == 399 { 1.0 + (i as f64).sin() / 3.0 } else { x })?;
    let (b, lu) = (Random::new(84).uniform::<T>(400, 1)?, device.lu(&a)?);
    check_solution(a.view(), &lu.solve(&b)?, &b)?;
    check_solution(a.t(), &lu.solve_transposed(&b)?, &b)?;
    check_solution(a.view().adjoint(), &lu.solve_adjoint(&b)?, &b)?;
    check_inverse(&a, &lu.inverse()?)?;
    let (stack, sides, mut x) = (among_others(&a)?, BatchRef::repeated(b.view(), 5), Mat::zeros(2000, 1)?);
    let report =
        solve_into(device, [BatchRef::stacked(stack.view(), 5)?, sides], BatchMut::stacked(x.view_mut(), 5)?, true)?;
    ensure!(report.irregular.is_none() && report.ill_conditioned.is_none(), "{report:?}");
    check_solution(a.view(), &x.view().block(1200..1600, 0..1)?.to_mat(tilewright::Order::RowMajor)?, &b).map(drop)
}

/// So near the end of the range, a growth that is harmless elsewhere overflows.
pub fn overflow<T: Scalar>(device: &Device) -> Result<()> {
    let a = mapped(&wilkinson::<T>(3)?, |_, _, x| x * 0.3 * T::largest())?;
    let x = literal::<T, 1>(&[[0.5], [-0.25], [0.125]])?;
    let b = converted::<_, T>(plain(a.view(), x.view())?.view())?;
    check_near(&device.lu(&a)?.solve(&b)?, &x, 8.0)?;
    check_near(&device.lu_batched(BatchRef::repeated(a.view(), 1))?.solve(BatchRef::repeated(b.view(), 1))?, &x, 8.0)
}

/// The growth is mild, loses every digit in f32, does so in f64, and overflows in f32.
pub fn determinants<T: Scalar>(device: &Device) -> Result<()> {
    let turn = T::nearest(if T::IS_COMPLEX { Complex::I } else { -Complex::<f64>::ONE });
    for steps in [38, 100, 200, 420] {
        let (plain, n) = (wright::<T>(steps)?, 2 * steps + 2);
        let a = Mat::from_fn(n, n, |i, j| if i == 0 { plain[(i, j)] * turn } else { plain[(i, j)] })?;
        let expected = [1.25f64, 0.625].map(|factor| factor.powi(steps as i32).ln_1p()).iter().sum::<f64>();
        let check = |(sign, log): (T, T::Real)| {
            let error = (sign - turn).modulus() + (log.widen() - expected).abs();
            (error < 4.0 * n as f64 * T::U).then_some(()).with_context(|| format!("{steps} steps: {sign} and {log}"))
        };
        check(device.lu(&a)?.slogdet()?)?;
        if steps <= 100 {
            let stack = device.upload(among_others(&a)?)?;
            let (a, mut signs, mut logs) =
                (BatchRef::stacked(stack.view(), 5)?, device.zeros(5, 1)?, device.zeros(5, 1)?);
            check(device.lu_batched(a)?.slogdet()?[3])?;
            determinants_into(device, a, signs.view_mut(), Some(logs.view_mut()))?;
            check((signs.download()?[(3, 0)], logs.download()?[(3, 0)]))?;
        }
    }
    Ok(())
}

/// A pivot that only growth has made zero does not make the matrix singular.
pub fn cancelled_pivot<T: Scalar>(device: &Device) -> Result<()> {
    let (n, regular, singular) = (60, twin_columns::<T>(60, 1.0)?, twin_columns::<T>(60, 0.0)?);
    let (b, lu) = (Random::new(86).uniform::<T>(n, 1)?, device.lu(&regular)?);
    ensure!(lu.first_zero_pivot() == Some(n - 1), "the pivot has not cancelled");
    check_solution(regular.view(), &lu.solve(&b)?, &b)?;
    check_solution(regular.view().adjoint(), &lu.solve_adjoint(&b)?, &b)?;
    check_inverse(&regular, &lu.inverse()?)?;
    let (det, rcond) = (lu.det()?, lu.rcond()?.widen());
    ensure!((det.to_complex128() / 2f64.powi(58) - 1.0).norm() < 1000.0 * T::U, "the determinant is {det}");
    ensure!(rcond > 1e-4, "rcond is {rcond}");

    let lu = device.lu(&singular)?;
    ensure!(matches!(lu.solve(&b), Err(Error::Singular { .. })) && lu.det()?.is_zero(), "a singular matrix");

    for (special, is_regular) in [(&regular, true), (&singular, false)] {
        let (stack, sides) = (among_others(special)?, BatchRef::repeated(b.view(), 5));
        let (a, mut x, mut inverses) = (BatchRef::stacked(stack.view(), 5)?, Mat::zeros(5 * n, 1)?, stack.clone());
        ensure!((device.lu_batched(a)?.statuses()?[3] == LuStatus::Regular) == is_regular, "the status");
        for report in [
            solve_into(device, [a, sides], BatchMut::stacked(x.view_mut(), 5)?, true)?,
            inverse_into(device, a, BatchMut::stacked(inverses.view_mut(), 5)?, true)?,
        ] {
            ensure!(report.irregular.is_none() == is_regular && report.ill_conditioned.is_none(), "{report:?}");
        }
        let x = Mat::from_fn(n, 1, |i, _| x[(3 * n + i, 0)])?;
        ensure!(if is_regular { check_solution(special.view(), &x, &b).is_ok() } else { x[(0, 0)].has_nan() });
    }
    Ok(())
}

/// A large matrix that is moved in no longer exists, so nothing can be mended.
pub fn moved_matrix<T: Scalar>(device: &Device) -> Result<()> {
    let lu = device.lu(device.upload(planted(&twin_columns::<T>(60, 1.0)?, 600)?)?)?;
    for error in [lu.inverse().err(), lu.det().err(), lu.rcond().err()] {
        ensure!(error.as_ref().is_some_and(|error| error.to_string().contains("by reference")), "{error:?}");
    }
    Ok(())
}
