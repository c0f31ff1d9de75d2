//! Solutions, inverses, determinants and condition estimates.

use anyhow::{Context, Result, ensure};
use tilewright::{Device, Error, Factors, Float, Host, LuOptions, Mat, Order, Resident};

use super::lu::regular_families;
use crate::arena::{Arena, Arrangement, Residence};
use crate::data::{Random, constant, identity, literal, mapped};
use crate::reference::lu::{THRESHOLD, check_inverse, check_solution};
use crate::reference::product::plain;
use crate::reference::{check_same, one_norm};

/// `small` on the diagonal of `scale` times the identity of order `n`, at its middle.
fn planted<T: Float>(small: &Mat<T>, n: usize, scale: f64) -> Result<Mat<T>> {
    let start = (n - small.rows()) / 2;
    let entry = |i: usize, j: usize| small.view().get(i.checked_sub(start)?, j.checked_sub(start)?);
    Ok(mapped(&identity(n, scale)?, |i, j, x| entry(i, j).map_or(x, T::widen))?)
}

pub fn families<T: Float>(device: &Device) -> Result<()> {
    for (n, block) in [(1, 1), (5, 2), (50, 20), (270, 256)] {
        for (family, a) in regular_families::<T>(n)? {
            let check = || {
                let lu = device.lu_with(&a, LuOptions::new().block(block))?;
                let x = Random::new(20).uniform::<T>(n, 3)?;
                for (a, solve) in
                    [(a.view(), tilewright::Lu::solve as fn(_, _) -> _), (a.t(), tilewright::Lu::solve_transposed)]
                {
                    let b = plain(a, x.view())?;
                    let b = mapped(&x, |i, j, _| b[(i, j)])?;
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

pub fn right_sides<T: Float>(device: &Device) -> Result<()> {
    fn check<T: Float, P: Residence>(device: &Device, a: &Mat<T>, b: &Mat<T>, arrangement: Arrangement) -> Result<()> {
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

pub fn determinants<T: Float>(device: &Device) -> Result<()> {
    let close = |found: T, wanted: f64| (found.widen() - wanted).abs() <= 16.0 * T::UNIT_ROUNDOFF * wanted.abs();
    for n in [3, 300] {
        let lu = device.lu(planted(&literal::<T, 2>(&[[1.0, 2.0], [3.0, 4.0]])?, n, 1.0)?)?;
        let (det, (sign, log)) = (lu.det()?, lu.slogdet()?);
        ensure!(close(det, -2.0) && sign == -T::one() && close(log, 2f64.ln()), "order {n}: {det}, {sign}, {log}");

        let lu =
            device.lu(planted(&literal::<T, 3>(&[[1.0, 1.0, 1.0], [2.0, 2.0, 3.0], [4.0, 4.0, 5.0]])?, n, 1.0)?)?;
        let values = (lu.det()?, lu.slogdet()?);
        ensure!(values == (T::zero(), (T::zero(), T::neg_infinity())), "order {n}, zero pivot midway: {values:?}");
    }

    let lu = device.lu(identity::<T>(400, 10.0)?)?;
    let (det, (sign, log)) = (lu.det()?, lu.slogdet()?);
    ensure!(det == T::infinity() && sign == T::one() && close(log, 400.0 * 10f64.ln()), "10·I: {det}, {sign}, {log}");

    // The running product leaves the range of f64 and comes back.
    let there_and_back = mapped(&identity::<T>(100, 1.0)?, |i, _, x| x * 2f64.powi(if i < 50 { 100 } else { -100 }))?;
    let lu = device.lu(there_and_back)?;
    ensure!((lu.det()?, lu.slogdet()?) == (T::one(), (T::one(), T::zero())), "{:?}", lu.slogdet());
    Ok(())
}

pub fn subnormal_pivots<T: Float>(device: &Device) -> Result<()> {
    let t = T::min_positive_value().widen() / 256.0;
    for n in [2, 300] {
        let lu = device.lu(planted(&literal::<T, 2>(&[[2.0 * t, t], [t, 2.0 * t]])?, n, 3.0 * t)?)?;
        check_same(&lu.solve(constant(n, 1, 3.0 * t)?)?, &constant(n, 1, 1.0)?)
            .with_context(|| format!("order {n}"))?;
        ensure!((0.3..=1.0).contains(&lu.rcond()?.widen()), "order {n}: rcond is {}, not 1/3", lu.rcond()?);
    }
    Ok(())
}

pub fn singular_but_for_rounding<T: Float>(device: &Device) -> Result<()> {
    for n in [3, 300] {
        let lu =
            device.lu(planted(&literal::<T, 3>(&[[3.0, 2.0, 1.0], [2.0, 2.0, 0.0], [1.0, 0.0, 1.0]])?, n, 1.0)?)?;
        let rcond = lu.rcond()?.widen();
        ensure!(lu.inverse().is_err() || rcond < T::UNIT_ROUNDOFF, "order {n}: rcond is {rcond:e}");
    }
    Ok(())
}

pub fn empty<T: Float>(device: &Device) -> Result<()> {
    let lu = device.lu(Mat::<T>::zeros(0, 0)?)?;
    let values = (lu.det()?, lu.slogdet()?, lu.rcond()?);
    ensure!(values == (T::one(), (T::one(), T::zero()), T::one()), "{values:?}");
    check_same(&lu.inverse()?, &Mat::zeros(0, 0)?)?;
    check_same(&lu.solve(Mat::zeros(0, 4)?)?, &Mat::zeros(0, 4)?)
}

/// Factors that the caller holds, in any layout.
pub fn borrowed_factors<T: Float>(device: &Device) -> Result<()> {
    fn check<T: Float, P: Residence>(device: &Device, random: &mut Random, n: usize) -> Result<()> {
        let sides = random.size(50);
        let (a, b) = (random.uniform::<T>(n, n)?, random.uniform::<T>(n, sides)?);
        let (packed, pivots) = device.lu(P::put(device, &a)?)?.into_parts()?;
        let packed = Arena::<T, P>::new(device, &P::fetch(&packed)?, random.pick(&Arrangement::ALL))?;
        let pivots = P::fetch(&pivots)?;
        let factors = Factors::new(packed.view()?, pivots.as_slice())?;
        check_solution(a.view(), &P::fetch(&device.lu_solve(factors, P::put(device, &b)?)?)?, &b)?;
        check_solution(a.t(), &P::fetch(&device.lu_solve(factors.t(), P::put(device, &b)?)?)?, &b)?;
        let inverse = P::fetch(&device.lu_inverse(factors)?)?;
        check_same(&P::fetch(&device.lu_inverse(factors.t())?)?, &inverse.t().to_mat(Order::RowMajor)?)?;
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
