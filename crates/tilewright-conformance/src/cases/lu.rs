//! Factorisations.

use anyhow::{Context, Result, ensure};
use tilewright::{Device, Error, Float, Host, Lu, LuOptions, Mat, Order, Pivoting, Resident, Scalar};

use crate::arena::{self, Arena, Arrangement, Residence};
use crate::checked::Checked;
use crate::data::{Random, constant, literal, mapped};
use crate::reference::lu::{check_factors, check_multipliers};

/// Regular n×n matrices of the kinds that LAPACK tests with.
pub(super) fn regular_families<T: Scalar>(n: usize) -> Result<Vec<(&'static str, Mat<T>)>> {
    let base = Random::new(n as u64).uniform::<T>(n, n)?;
    let (u, tiny) = (T::U, T::least_normal() / T::U);
    let grade = |index: usize| u.sqrt().powf(index as f64 / n as f64);
    let heavy_diagonal = |i, j, x: f64| if i == j { x + 2f64.copysign(x) } else { x / n as f64 };
    Ok(vec![
        ("diagonal", mapped(&base, |i, j, x| if i == j { 2.0 + x } else { 0.0 })?),
        ("upper", mapped(&base, |i, j, x| if i <= j { heavy_diagonal(i, j, x) } else { 0.0 })?),
        ("lower", mapped(&base, |i, j, x| if i >= j { heavy_diagonal(i, j, x) } else { 0.0 })?),
        ("shifted", mapped(&base, |i, j, x| heavy_diagonal((i + 1) % n, j, x))?),
        ("graded rows", mapped(&base, |i, _, x| x * grade(n - 1 - i))?),
        ("graded columns", mapped(&base, |_, j, x| x * grade(j))?),
        ("ill-conditioned", with_condition(n, 0.1 / u)?),
        ("near underflow", mapped(&base, |_, _, x| x * tiny)?),
        ("near overflow", mapped(&base, |_, _, x| x / tiny)?),
        ("random", base),
    ])
}

/// Singular values that fall evenly in logarithm from 1 to `1 / condition`, between two reflections.
pub(super) fn with_condition<T: Scalar>(n: usize, condition: f64) -> Result<Mat<T>> {
    let mut random = Random::new(11);
    let mut unit_vector = || -> Result<Vec<f64>> {
        let vector = random.normal::<f64>(n, 1)?.into_vec();
        let length = vector.iter().map(|x| x * x).sum::<f64>().sqrt();
        Ok(vector.iter().map(|x| x / length).collect())
    };
    let (v, w) = (unit_vector()?, unit_vector()?);
    let sigma: Vec<f64> = (0..n).map(|i| condition.powf(-(i as f64) / n as f64)).collect();
    let both: f64 = (0..n).map(|i| v[i] * sigma[i] * w[i]).sum();
    let entry = |i: usize, j: usize| {
        let diagonal = if i == j { sigma[i] } else { 0.0 };
        diagonal - 2.0 * v[i] * v[j] * sigma[j] - 2.0 * sigma[i] * w[i] * w[j] + 4.0 * both * v[i] * w[j]
    };
    Ok(Mat::from_fn(n, n, |i, j| T::nearest(entry(i, j)))?)
}

pub(super) fn factor_and_check<T: Scalar>(device: &Device, a: &Mat<T>, options: LuOptions) -> Result<Lu<T>> {
    let check = || {
        let lu = device.lu_with(a, options)?;
        let factors = lu.factors()?;
        check_factors(a, &factors, lu.pivots())?;
        check_multipliers(&factors)?;
        anyhow::Ok(lu)
    };
    check().with_context(|| format!("{:?} {:?}, {options:?}", a.shape(), a.order()))
}

pub(super) fn log_determinant<T: Scalar>(lu: &Lu<T>) -> Result<(T, f64)> {
    Ok(lu.slogdet().map(|(sign, log)| (sign, log.widen()))?)
}

pub fn families<T: Scalar>(device: &Device) -> Result<()> {
    let blocked = |size| LuOptions::new().block(size);
    for (n, options) in [
        (1, blocked(1)),
        (2, blocked(1)),
        (19, blocked(3)),
        (50, blocked(20)),
        (97, blocked(64)),
        (300, LuOptions::new()),
    ] {
        for (family, a) in regular_families::<T>(n)? {
            factor_and_check(device, &a, options).context(family)?;
        }
    }
    let a = Random::new(12).uniform::<T>(1111, 1111)?;
    factor_and_check(device, &a, LuOptions::new())?;
    factor_and_check(device, &a.view().to_mat(Order::ColMajor)?, blocked(300))?;
    Ok(())
}

pub fn random_shapes<T: Scalar>(device: &Device) -> Result<()> {
    let mut random = Random::new(13);
    for _ in 0..40 {
        let (m, n, arrangement) = (random.size(600) - 1, random.size(300) - 1, random.pick(&Arrangement::ALL));
        let (a, options) = (random.uniform::<T>(m, n)?, LuOptions::new().block(random.size(400)));
        let check = || {
            let arena = Arena::<T, Resident>::new(device, &a, arrangement)?;
            let lu = device.lu_with(arena.view()?, options)?;
            let factors = lu.factors()?.download()?;
            check_factors(&a, &factors, lu.pivots()).and(check_multipliers(&factors)).and(arena.check_unchanged())
        };
        check().with_context(|| format!("{m}×{n}, {arrangement:?}, {options:?}"))?;
    }
    Ok(())
}

/// The tallest panels do not fit in a GPU's shared memory.
pub fn tall_and_wide<T: Scalar>(device: &Device) -> Result<()> {
    let mut random = Random::new(14);
    for (m, n) in [(5000, 70), (70, 5000), (40_000, 35), (1_000_000, 3)] {
        let a = random.uniform::<T>(m, n)?;
        factor_and_check(device, &a, LuOptions::new())?;
        factor_and_check(device, &a.view().to_mat(Order::ColMajor)?, LuOptions::new())?;
    }
    Ok(())
}

pub fn singular<T: Scalar>(device: &Device) -> Result<()> {
    for n in [1, 7, 300] {
        let base = Random::new(15).uniform::<T>(n, n)?;
        for zeros in [0..1, n / 2..n / 2 + 1, n - 1..n, n / 2..n, 0..n] {
            let a = mapped(&base, |_, j, x| if zeros.contains(&j) { 0.0 } else { x })?;
            let lu = factor_and_check(device, &a, LuOptions::new())?;
            let context = format!("order {n} with zeros in columns {zeros:?}");
            ensure!(lu.first_zero_pivot() == Some(zeros.start), "{context}: {:?}", lu.first_zero_pivot());
            for refusal in [lu.solve(&base).err(), lu.solve_transposed(&base).err(), lu.inverse().err()] {
                ensure!(
                    matches!(refusal, Some(Error::Singular { pivot, .. }) if pivot == zeros.start),
                    "{context}: {refusal:?}"
                );
            }
            let values = (lu.det()?, log_determinant(&lu)?, lu.rcond()?.widen());
            ensure!(values == (T::zero(), (T::zero(), f64::NEG_INFINITY), 0.0), "{context}: {values:?}");
        }
    }
    Ok(())
}

pub fn without_pivoting<T: Scalar>(device: &Device) -> Result<()> {
    let options = LuOptions::new().pivoting(Pivoting::None);
    for (m, n) in [(3, 3), (70, 70), (600, 600), (700, 90), (90, 700)] {
        // The last row is the largest, so pivoting would take it first.
        let weight = |i| if i == m - 1 { 4.0 * m as f64 } else { 1.0 };
        let a = mapped(&Random::new(16).uniform::<T>(m, n)?, |i, j, x| weight(i) * if i == j { m as f64 } else { x })?;
        let lu = device.lu_with(&a, options)?;
        ensure!(lu.pivots().iter().copied().eq(0..m.min(n)), "{m}×{n}: rows were exchanged");
        check_factors(&a, &lu.factors()?, lu.pivots()).with_context(|| format!("{m}×{n}"))?;
    }
    let breakdown = device.lu_with(literal::<T, 2>(&[[0.0, 1.0], [1.0, 0.0]])?, options).err();
    ensure!(matches!(breakdown, Some(Error::NeedsPivoting { pivot: 0, .. })), "{breakdown:?}");
    // A zero pivot with nothing below it is harmless, also where the rows below are solved for apart from it.
    let a = mapped(&Random::new(16).uniform::<T>(400, 300)?, |i, j, x| {
        if j == 7 {
            0.0
        } else if i == j {
            400.0
        } else {
            x
        }
    })?;
    let lu = device.lu_with(&a, options)?;
    check_factors(&a, &lu.factors()?, lu.pivots())?;
    ensure!(lu.first_zero_pivot() == Some(7), "{:?}", lu.first_zero_pivot());
    let singular = device.lu_with(literal::<T, 2>(&[[1.0, 2.0], [2.0, 4.0]])?, options)?;
    ensure!(singular.first_zero_pivot() == Some(1), "{:?}", singular.first_zero_pivot());
    Ok(())
}

pub fn non_finite<T: Scalar>(device: &Device) -> Result<()> {
    for (n, bad) in [8, 300].into_iter().flat_map(|n| [(n, f64::NAN), (n, f64::INFINITY)]) {
        let base = Random::new(17).uniform::<T>(n, n)?;
        let mut matrices = vec![constant(n, n, bad)?];
        for place in [(0, 0), (0, n - 1), (n - 1, 0), (n - 1, n - 1), (n / 2, 3)] {
            matrices.push(mapped(&base, |i, j, x| if (i, j) == place { bad } else { x })?);
            matrices.push(mapped(&base, |i, j, _| if (i, j) == place { bad } else { f64::from(i == j) })?);
        }
        for (index, a) in matrices.iter().enumerate() {
            let (lu, context) = (device.lu(a)?, format!("matrix {index} of order {n} with {bad}"));
            ensure!(
                lu.pivots().iter().enumerate().all(|(row, partner)| (row..n).contains(partner)),
                "{context}: {:?}",
                lu.pivots()
            );
            ensure!(lu.solve(&base).err() == Some(Error::NotFinite), "{context} was solved");
            ensure!(lu.inverse().err() == Some(Error::NotFinite), "{context} was inverted");
            ensure!(!lu.det()?.is_bounded() && lu.rcond()?.has_nan(), "{context} has a determinant of {}", lu.det()?);
        }
    }
    Ok(())
}

pub fn same_bits<T: Scalar>(device: &Device) -> Result<()> {
    let a = Random::new(18).uniform::<T>(700, 700)?;
    let first = device.lu(&a)?;
    for threads in [1, 3] {
        let again = device.clone().with_threads(threads)?.lu(a.clone())?;
        ensure!(again.pivots() == first.pivots(), "the pivots differ on {threads} threads");
        ensure!(arena::same_bits(&first.factors()?, &again.factors()?), "the factors differ on {threads} threads");
        ensure!(arena::same_bits(&first.solve(&a)?, &again.solve(&a)?), "the solutions differ on {threads} threads");
    }
    Ok(())
}

pub(super) fn check_in_place<T: Scalar, P: Residence>(
    device: &Device,
    a: &Mat<T>,
    arrangement: Arrangement,
) -> Result<()> {
    let mut arena = Arena::<T, P>::new(device, a, arrangement)?;
    let (pivots, factors) = (device.lu_in_place(arena.view_mut()?)?, arena.result()?);
    let checked = check_factors(a, &factors, &pivots).and(check_multipliers(&factors));
    checked.with_context(|| format!("{:?}, {arrangement:?}", a.shape()))
}

pub fn in_place<T: Scalar>(device: &Device) -> Result<()> {
    let mut random = Random::new(19);
    for (m, n) in [(0, 3), (1, 1), (9, 9), (40, 7), (7, 40), (300, 300), (700, 130), (130, 700)] {
        let a = random.uniform::<T>(m, n)?;
        for arrangement in Arrangement::ALL {
            check_in_place::<T, Host>(device, &a, arrangement).and(check_in_place::<T, Resident>(
                device,
                &a,
                arrangement,
            ))?;
        }
    }
    Ok(())
}
