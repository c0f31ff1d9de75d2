//! Solutions, inverses, determinants and condition estimates.

use anyhow::{Context, Result, ensure};
use tilewright::{BatchRef, Complex, Device, Error, Factors, Float, Host, LuOptions, Mat, Order, Resident, Scalar};

use super::lu::{log_determinant, regular_families};
use crate::arena::{Arena, Arrangement, Residence};
use crate::checked::Checked;
use crate::data::{Random, constant, converted, identity, literal, mapped};
use crate::reference::lu::{THRESHOLD, check_inverse, check_solution};
use crate::reference::product::plain;
use crate::reference::{check_same, one_norm};

/// `small` on the diagonal of `scale` times the identity of order `n`, at its middle.
fn planted<T: Scalar>(small: &Mat<T>, n: usize, scale: f64) -> Result<Mat<T>> {
    let start = (n - small.rows()) / 2;
    let entry = |i: usize, j: usize| small.view().get(i.checked_sub(start)?, j.checked_sub(start)?);
    Ok(Mat::from_fn(n, n, |i, j| entry(i, j).unwrap_or(T::nearest(if i == j { scale } else { 0.0 })))?)
}

pub fn families<T: Scalar>(device: &Device) -> Result<()> {
    for (n, block) in [(1, 1), (5, 2), (50, 20), (270, 256)] {
        for (family, a) in regular_families::<T>(n)? {
            let check = || {
                let lu = device.lu_with(&a, LuOptions::new().block(block))?;
                let x = Random::new(20).uniform::<T>(n, 3)?;
                for (a, solve) in [
                    (a.view(), tilewright::Lu::solve as fn(_, _) -> _),
                    (a.t(), tilewright::Lu::solve_transposed),
                    (a.view().adjoint(), tilewright::Lu::solve_adjoint),
                ] {
                    let b = converted::<_, T>(plain(a, x.view())?.view())?;
                    check_solution(a, &solve(&lu, b.clone())?, &b)?;
                }
                let inverse = lu.inverse()?;
                check_inverse(&a, &inverse)?;
                let (estimate, rcond) = (lu.rcond()?.widen(), 1.0 / one_norm(a.view()) / one_norm(inverse.view()));
                ensure!(
                    estimate < THRESHOLD * rcond && rcond < THRESHOLD * estimate,
                    "rcond is {estimate:e}, not {rcond:e}"
                );
                Ok(())
            };
            check().with_context(|| format!("{family} of order {n}"))?;
        }
    }
    Ok(())
}

pub fn right_sides<T: Scalar>(device: &Device) -> Result<()> {
    fn check<T: Scalar, P: Residence>(device: &Device, a: &Mat<T>, b: &Mat<T>, arrangement: Arrangement) -> Result<()> {
        let (lu, arena) = (device.lu(P::put(device, a)?)?, Arena::<T, P>::new(device, b, arrangement)?);
        check_solution(a.view(), &P::fetch(&lu.solve(arena.view()?)?)?, b)?;
        check_solution(a.t(), &P::fetch(&lu.solve_transposed(arena.view()?)?)?, b)?;
        check_solution(a.view(), &lu.solve(b)?, b)?;
        arena.check_unchanged()
    }
    let mut random = Random::new(21);
    for (n, sides) in
        [(33, 0), (1, 1), (2, 1), (33, 1), (256, 1), (64, 2), (100, 31), (129, 33), (200, 700), (900, 1), (600, 130)]
    {
        let a = random.uniform::<T>(n, n)?.view().to_mat(random.pick(&[Order::RowMajor, Order::ColMajor]))?;
        let (b, arrangement) = (random.uniform(n, sides)?, random.pick(&Arrangement::ALL));
        let both = check::<T, Host>(device, &a, &b, arrangement).and(check::<T, Resident>(device, &a, &b, arrangement));
        both.with_context(|| format!("order {n}, {sides} right sides, {arrangement:?}"))?;
    }
    Ok(())
}

pub fn determinants<T: Scalar>(device: &Device) -> Result<()> {
    let close = |found: Complex<f64>, wanted: f64| (found - wanted).norm() <= 16.0 * T::U * wanted.abs();
    for n in [3, 300] {
        let lu = device.lu(planted(&literal::<T, 2>(&[[1.0, 2.0], [3.0, 4.0]])?, n, 1.0)?)?;
        let (det, (sign, log)) = (lu.det()?, log_determinant(&lu)?);
        ensure!(
            close(det.to_complex128(), -2.0) && sign == -T::one() && close(log.into(), 2f64.ln()),
            "order {n}: {det}, {sign}, {log}"
        );

        let lu =
            device.lu(planted(&literal::<T, 3>(&[[1.0, 1.0, 1.0], [2.0, 2.0, 3.0], [4.0, 4.0, 5.0]])?, n, 1.0)?)?;
        let values = (lu.det()?, log_determinant(&lu)?);
        ensure!(values == (T::zero(), (T::zero(), f64::NEG_INFINITY)), "order {n}, zero pivot midway: {values:?}");
    }

    let lu = device.lu(identity::<T>(400, 10.0)?)?;
    let (det, (sign, log)) = (lu.det()?, log_determinant(&lu)?);
    ensure!(
        det == T::nearest(f64::INFINITY) && sign == T::one() && close(log.into(), 400.0 * 10f64.ln()),
        "10·I: {det}, {sign}, {log}"
    );

    // The running product leaves the range of f64 and comes back.
    let there_and_back = mapped(&identity::<T>(100, 1.0)?, |i, _, x| x * 2f64.powi(if i < 50 { 100 } else { -100 }))?;
    let lu = device.lu(there_and_back)?;
    ensure!((lu.det()?, log_determinant(&lu)?) == (T::one(), (T::one(), 0.0)), "{:?}", lu.slogdet());
    Ok(())
}

pub fn subnormal_pivots<T: Scalar>(device: &Device) -> Result<()> {
    let t = T::least_normal() / 256.0;
    for n in [2, 300] {
        let lu = device.lu(planted(&literal::<T, 2>(&[[2.0 * t, t], [t, 2.0 * t]])?, n, 3.0 * t)?)?;
        check_same(&lu.solve(constant(n, 1, 3.0 * t)?)?, &constant(n, 1, 1.0)?)
            .with_context(|| format!("order {n}"))?;
        ensure!((0.3..=1.0).contains(&lu.rcond()?.widen()), "order {n}: rcond is {}, not 1/3", lu.rcond()?);
    }
    Ok(())
}

pub fn singular_but_for_rounding<T: Scalar>(device: &Device) -> Result<()> {
    for n in [3, 300] {
        let lu =
            device.lu(planted(&literal::<T, 3>(&[[3.0, 2.0, 1.0], [2.0, 2.0, 0.0], [1.0, 0.0, 1.0]])?, n, 1.0)?)?;
        let rcond = lu.rcond()?.widen();
        ensure!(lu.inverse().is_err() || rcond < T::U, "order {n}: rcond is {rcond:e}");
    }
    Ok(())
}

pub fn empty<T: Scalar>(device: &Device) -> Result<()> {
    let lu = device.lu(Mat::<T>::zeros(0, 0)?)?;
    let values = (lu.det()?, log_determinant(&lu)?, lu.rcond()?.widen());
    ensure!(values == (T::one(), (T::one(), 0.0), 1.0), "{values:?}");
    check_same(&lu.inverse()?, &Mat::zeros(0, 0)?)?;
    check_same(&lu.solve(Mat::zeros(0, 4)?)?, &Mat::zeros(0, 4)?)
}

/// Factors that the caller holds, in any layout.
pub fn borrowed_factors<T: Scalar>(device: &Device) -> Result<()> {
    fn check<T: Scalar, P: Residence>(device: &Device, random: &mut Random, n: usize) -> Result<()> {
        let sides = random.size(50);
        let (a, b) = (random.uniform::<T>(n, n)?, random.uniform::<T>(n, sides)?);
        let (packed, pivots) = device.lu(P::put(device, &a)?)?.into_parts()?;
        let packed = Arena::<T, P>::new(device, &P::fetch(&packed)?, random.pick(&Arrangement::ALL))?;
        let pivots = P::fetch(&pivots)?;
        let factors = Factors::new(packed.view()?, pivots.as_slice())?;
        check_solution(a.view(), &P::fetch(&device.lu_solve(factors, P::put(device, &b)?)?)?, &b)?;
        check_solution(a.t(), &P::fetch(&device.lu_solve(factors.t(), P::put(device, &b)?)?)?, &b)?;
        check_solution(a.view().adjoint(), &P::fetch(&device.lu_solve(factors.adjoint(), P::put(device, &b)?)?)?, &b)?;
        let inverse = P::fetch(&device.lu_inverse(factors)?)?;
        let turned = P::fetch(&device.lu_inverse(factors.t())?)?.t().to_mat(Order::RowMajor)?;
        // The order of a complex product's sums follows the layout of its result.
        if T::IS_COMPLEX { check_inverse(&a, &turned) } else { check_same(&turned, &inverse) }?;
        check_inverse(&a, &inverse).and(packed.check_unchanged())
    }
    let mut random = Random::new(22);
    for n in [1, 2, 7, 33, 130, 290] {
        check::<T, Host>(device, &mut random, n).and(check::<T, Resident>(device, &mut random, n)).context(n)?;
    }

    let (regular, singular) = (identity::<T>(2, 1.0)?, literal::<T, 2>(&[[1.0, 0.0], [0.0, 0.0]])?);
    for pivots in [&[0, 2][..], &[1, 0], &[-1, 1], &[0]] {
        ensure!(Factors::new(regular.view(), pivots).is_err(), "the pivots {pivots:?} were taken");
    }
    let error = device.lu_solve(Factors::new(singular.view(), &[0, 1])?, &regular);
    ensure!(matches!(error, Err(Error::Singular { pivot: 1, .. })), "{error:?}");
    Ok(())
}

/// Exchanges that carry one row through all the others, and random ones.
pub fn long_cycles<T: Scalar>(device: &Device) -> Result<()> {
    let (n, mut random) = (700, Random::new(23));
    let partners = (0..n).flat_map(|row| [n - 1, (row + 1).min(n - 1), random.index(row..n)]).collect::<Vec<_>>();
    let (mut pivots, mut origins) = (Vec::new(), (0..3 * n).collect::<Vec<_>>());
    for (index, row) in (0..3).flat_map(|index| (0..n).map(move |row| (index, row))) {
        pivots.push(partners[3 * row + index] as i32);
        origins.swap(index * n + row, index * n + partners[3 * row + index]);
    }
    let unit = identity::<T>(n, 1.0)?;
    let factors = Factors::batched(BatchRef::repeated(unit.view(), 3), &pivots)?;
    for sides in [1, 9, 100] {
        let b = random.uniform::<T>(3 * n, sides)?;
        let exchanged = Mat::from_fn(3 * n, sides, |i, j| b[(origins[i], j)])?;
        check_same(&device.lu_solve(factors, &b)?, &exchanged)?;
        check_same(&device.lu_solve(factors.t(), &exchanged)?, &b)?;
    }
    Ok(())
}
