//! Systems whose plain factors give a wrong answer, alone and planted in a large matrix or a batch.

use anyhow::{Context, Result, ensure};
use tilewright::internal::{determinants_into, inverse_into, solve_into, solve_positive_into, solve_refined_into};
use tilewright::{BatchMut, BatchRef, Device, Error, Factors, Float, Mat, MatMut, Scalar, Triangle};

use crate::checked::Checked;
use crate::data::{Random, identity, literal, mapped};

/// A well-conditioned matrix of order `n` whose last block on the diagonal is `small`.
pub(super) fn planted<T: Scalar>(small: &Mat<T>, n: usize) -> Result<Mat<T>> {
    let start = n - small.rows();
    let rest = mapped(&Random::new(80).uniform::<T>(n, n)?, |i, j, x| f64::from(i == j) + x / n as f64)?;
    Ok(Mat::from_fn(n, n, |i, j| match (i.checked_sub(start), j.checked_sub(start)) {
        (Some(i), Some(j)) => small[(i, j)],
        (None, None) => rest[(i, j)],
        _ => T::zero(),
    })?)
}

/// Five well-conditioned matrices, one below the other, with `special` as number 3.
pub(super) fn among_others<T: Scalar>(special: &Mat<T>) -> Result<Mat<T>> {
    let n = special.rows();
    let rest = mapped(&Random::new(81).uniform::<T>(5 * n, n)?, |i, j, x| f64::from(i % n == j) + x / (2 * n) as f64)?;
    Ok(Mat::from_fn(5 * n, n, |i, j| if i / n == 3 { special[(i % n, j)] } else { rest[(i, j)] })?)
}

pub fn refinement(device: &Device) -> Result<()> {
    let singular = literal::<f64, 3>(&[[7.0, 3.0, 0.0], [-4.0, -4.0, -9.0], [3.0, -1.0, -9.0]])?;
    for n in [3, 500] {
        let a = planted(&singular, n)?;
        // The right side is in the matrix's range, so it alone would converge.
        let b = device.matmul(&a, Random::new(85).integers(n, 1, 9)?)?;
        match device.solve_refined(&a, &b) {
            Ok(refined) => ensure!(refined.rcond.is_some_and(|rcond| rcond < f64::UNIT_ROUNDOFF), "{refined:?}"),
            Err(error) => ensure!(matches!(error, Error::Singular { .. }), "{error}"),
        }
        for (scale, size) in [(1e-12, 1.0), (1e-5, 1.0), (1.0, 1e-12)] {
            let a = planted(&literal(&[[1.0, 0.0], [0.0, scale]])?, n)?;
            let b = Mat::from_fn(n, 1, |i, _| if i == n - 1 { scale * size / 3.0 } else { 1.0 })?;
            let last = device.solve_refined(&a, &b)?.solution[(n - 1, 0)];
            ensure!((3.0 * last / size - 1.0).abs() < 2e-15, "order {n}, scale {scale}, size {size}: {last}");
        }
    }
    Ok(())
}

/// Each whole job names the member that is singular, or singular but for rounding, and solves the others.
pub fn reports<T: Scalar>(device: &Device) -> Result<()> {
    for n in [2, 7, 32, 33, 150] {
        let exact = planted(&literal::<T, 2>(&[[1.0, 2.0], [2.0, 4.0]])?, n)?;
        let nearly = planted(&literal::<T, 2>(&[[1.0, 1.0], [1.0, 1.0 + 2.0 * T::U]])?, n)?;
        for (special, is_exact) in [(exact, true), (nearly, false)] {
            let (stack, sides) = (device.upload(among_others(&special)?)?, if is_exact { 1 } else { 40 });
            let (a, b) = (BatchRef::stacked(stack.view(), 5)?, device.filled(5 * n, sides, T::one())?);
            let (mut x, mut inverses) = (device.zeros(5 * n, sides)?, device.zeros(5 * n, n)?);
            let reports = [
                solve_into(device, [a, BatchRef::stacked(b.view(), 5)?], BatchMut::stacked(x.view_mut(), 5)?, true)?,
                inverse_into(device, a, BatchMut::stacked(inverses.view_mut(), 5)?, true)?,
            ];
            for (report, result) in reports.into_iter().zip([x.download()?, inverses.download()?]) {
                let found = (report.irregular.map(|it| it.0), report.ill_conditioned.map(|it| it.0));
                ensure!(found == if is_exact { (Some(3), None) } else { (None, Some(3)) }, "order {n}: {report:?}");
                let is_right =
                    |(place, value): (usize, &T)| value.has_nan() == (is_exact && place / result.cols() / n == 3);
                ensure!(result.as_slice().iter().enumerate().all(is_right), "order {n}: NaN is in the wrong places");
            }
        }
    }
    Ok(())
}

/// Only the flagged members of a large batch are looked at again, whether they are few, more than are read at first, or
/// most. Among suspects that are sound, a report must name the one that is not.
pub fn some_among_many<T: Scalar>(device: &Device) -> Result<()> {
    for (len, n, every) in [(3000, 9, 1000), (3000, 9, 10), (600, 9, 2), (100, 34, 20), (3000, 3, 10), (100, 8, 2)] {
        for (worst, is_ill) in [(4.0 * T::U, false), (T::U / 4.0, true)] {
            // Each matrix is diagonal. The scale makes an inverse overflow unless its right sides are scaled too.
            let last = |index: usize| match index {
                61 => worst,
                _ if index.is_multiple_of(every) => 4.0 * T::U,
                _ => 1.0,
            };
            let stack = |scale: f64| {
                let entry = |i: usize, j: usize| if j == n - 1 { last(i / n) } else { 1.0 } * f64::from(i % n == j);
                anyhow::Ok(device.upload(Mat::from_fn(len * n, n, |i, j| T::nearest(scale * entry(i, j)))?)?)
            };
            let (plain, tiny) = (stack(1.0)?, stack(T::least_normal() * 256.0)?);
            let (b, mut x) = (device.zeros(len * n, 1)?, device.zeros(len * n, n)?);
            let (a, b) = (BatchRef::stacked(plain.view(), len)?, BatchRef::stacked(b.view(), len)?);
            let mut reports = vec![inverse_into(device, a, BatchMut::stacked(x.view_mut(), len)?, true)?];
            for (solve, a) in [
                (solve_into as fn(_, [BatchRef<_, _>; 2], BatchMut<_, _>, _) -> _, a),
                (solve_positive_into, a),
                (solve_into, BatchRef::stacked(tiny.view(), len)?),
            ] {
                let x = BatchMut::stacked(x.view_mut().block(0..len * n, 0..1)?, len)?;
                reports.push(solve(device, [a, b], x, true)?);
            }
            for report in reports {
                let found = report.ill_conditioned.map(|(index, rcond)| (index, (rcond / worst - 1.0).abs() < 0.01));
                ensure!(
                    found == is_ill.then_some((61, true)) && report.irregular.is_none(),
                    "order {n}, one suspect in {every}: {report:?}"
                );
            }
        }
    }
    Ok(())
}

/// The screen leaves solutions as they are, and finds the inverse's large column wherever it is. The row sums of that
/// inverse would give another condition.
pub fn screened_solutions<T: Scalar>(device: &Device) -> Result<()> {
    for (n, sides) in [(2, 1), (3, 2), (4, 5), (5, 1), (8, 4), (9, 1), (16, 64), (17, 3), (32, 1), (7, 65)] {
        // The matrix is I + c·eᵀ with its rows rotated, and the inverse I - c·eᵀ with its columns rotated.
        let weight = 4.0 / T::U.sqrt() / (n - 1) as f64;
        let (b, expected) = (Random::new(87).uniform::<T>(5 * n, sides)?, (1.0 + (n - 1) as f64 * weight).powi(-2));
        let b = device.upload(b)?;
        for turn in 0..n {
            let entry = |i: usize, j: usize| if j == n - 1 && i < j { weight } else { f64::from(i == j) };
            let special = Mat::from_fn(n, n, |i, j| T::nearest(entry((i + turn) % n, j)))?;
            let (stack, mut x) = (device.upload(among_others(&special)?)?, device.zeros(5 * n, sides)?);
            let (a, b) = (BatchRef::stacked(stack.view(), 5)?, BatchRef::stacked(b.view(), 5)?);
            let report = solve_into(device, [a, b], BatchMut::stacked(x.view_mut(), 5)?, true)?;
            let found = report.ill_conditioned.map(|(index, rcond)| (index, (rcond / expected - 1.0).abs() < 1e-3));
            ensure!(found == Some((3, true)), "order {n}, turned by {turn}: {report:?}");
            let (x, plain) = (x.download()?, device.lu_batched(a)?.solve(b)?.download()?);
            let is_near = |(x, plain): (&T, &T)| (*x - *plain).modulus() <= 64.0 * T::U * (1.0 + plain.modulus());
            ensure!(x.as_slice().iter().zip(plain.as_slice()).all(is_near), "order {n}, turned by {turn}");
        }
    }
    Ok(())
}

pub fn failing_member(device: &Device) -> Result<()> {
    let (stack, ones) = (among_others(&literal::<f64, 2>(&[[1.0, 2.0], [2.0, 4.0]])?)?, [1.0; 10]);
    let (a, mut x) = (BatchRef::stacked(stack.view(), 5)?, [0.0; 10]);
    let (packed, pivots) = device.lu_batched(a)?.into_parts()?;
    let outcome = device.lu_solve(Factors::batched(BatchRef::stacked(packed.view(), 5)?, pivots.as_slice())?, ones);
    ensure!(matches!(outcome, Err(Error::Singular { member: Some(3), .. })), "{outcome:?}");
    let b = BatchRef::stacked(tilewright::MatRef::column(&ones), 5)?;
    let report = solve_refined_into(device, [a, b], BatchMut::stacked(MatMut::column(&mut x), 5)?, true)?;
    ensure!(report.irregular.is_some_and(|(index, _)| index == 3) && x[6].is_nan() && x[8].is_finite(), "{report:?}");
    Ok(())
}

/// The determinants are in range, or their logarithms are, but a multiplier or an entry of U is not.
pub fn determinants<T: Scalar>(device: &Device) -> Result<()> {
    let (big, most) = (T::largest().powf(0.65), T::largest() * 0.6);
    for (rows, sign, log) in [
        ([[big, big], [1.0 / big, 0.0]], -1.0, 0.0),
        ([[big, big], [1.0 / big, 3.0 / big]], 1.0, 2f64.ln()),
        ([[most, most], [-most, most]], 1.0, 2f64.ln() + 2.0 * most.ln()),
    ] {
        let small = literal::<T, 2>(&rows)?;
        let check = |(found_sign, found): (T, T::Real), (turn, offset): (T, f64)| {
            let is_right = (found_sign - turn.times(sign)).modulus() <= if T::IS_COMPLEX { 1e-4 } else { 0.0 }
                && (found.widen() - offset - log).abs() < 1e-4 * log.max(1.0);
            is_right.then_some(()).with_context(|| format!("{rows:?} gave {found_sign} and {found}"))
        };
        check(device.lu(small.clone())?.slogdet()?, (T::one(), 0.0))?;
        let offset = super::lu::log_determinant(&device.lu(planted(&identity::<T>(2, 1.0)?, 300)?)?)?;
        check(device.lu(&planted(&small, 300)?)?.slogdet()?, offset)?;
        let stack = device.upload(among_others(&small)?)?;
        let (a, mut signs, mut logs) = (BatchRef::stacked(stack.view(), 5)?, device.zeros(5, 1)?, device.zeros(5, 1)?);
        check(device.lu_batched(a)?.slogdet()?[3], (T::one(), 0.0))?;
        // Among so many, the special one is looked at apart, beside one that is simply singular.
        let entry =
            |i: usize, j| if i / 2 == 17 { small[(i % 2, j)] } else { T::nearest(f64::from(i % 2 == j && i != 5)) };
        let many = device.upload(Mat::from_fn(40, 2, entry)?)?;
        check(device.lu_batched(BatchRef::stacked(many.view(), 20)?)?.slogdet()?[17], (T::one(), 0.0))?;
        determinants_into(device, a, signs.view_mut(), Some(logs.view_mut()))?;
        check((signs.download()?[(3, 0)], logs.download()?[(3, 0)]), (T::one(), 0.0))?;
        determinants_into(device, a, signs.view_mut(), None)?;
        let (det, expected) = (signs.download()?[(3, 0)], T::nearest(sign * log.exp()));
        ensure!(det == expected || (det - expected).modulus() < 1e-4, "{rows:?} gave {det}");
    }
    Ok(())
}

/// The solution for B alone would overflow.
pub fn alpha_comes_first(device: &Device) -> Result<()> {
    for n in [1, 700] {
        let mut x = vec![1e30f32; n];
        device.solve_triangular(1e-20, identity::<f32>(n, 1e-10)?, Triangle::lower(), MatMut::column(&mut x))?;
        ensure!(x.iter().all(|x| (x / 1e20 - 1.0).abs() < 1e-6), "order {n}: {}", x[0]);
    }
    Ok(())
}

/// NaN is never a pivot while a column has another entry, whichever kernel takes the panel.
pub fn nan_is_no_pivot<T: Scalar>(device: &Device) -> Result<()> {
    for rows in [3, 200, 3000, 40_000] {
        let column =
            Mat::from_fn(rows, 1, |i, _| if i == 1 { T::nearest(f64::NAN) } else { T::nearest(f64::from(i == 2)) })?;
        ensure!(device.lu(&column)?.pivots() == [2], "{rows} rows");
    }
    Ok(())
}
