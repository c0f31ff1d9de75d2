//! The mixed-precision solve.

use anyhow::{Context, Result, ensure};
use tilewright::{Device, Double, Error, Fallback, Mat, Resident};

use super::lu::with_condition;
use crate::arena::{Arena, Arrangement};
use crate::checked::Checked;
use crate::data::{Random, literal, mapped};
use crate::reference::check_same;
use crate::reference::lu::backward_error;

pub fn converges<T: Double>(device: &Device) -> Result<()> {
    let mut random = Random::new(70);
    for (n, scale) in [(1, 1.0), (2, 1e20), (33, 1e-20), (200, 1.0), (700, 1.0)] {
        // The right sides are far outside the range of f32, and one is zero.
        let sizes = [1.0, 1e200, 0.0, 1e-200];
        let a = mapped(&random.uniform::<T>(n, n)?, |_, _, x| x * scale)?;
        let b = mapped(&random.uniform::<T>(n, sizes.len())?, |_, j, x| x * sizes[j])?;
        let layouts = [(); 2].map(|()| random.pick(&Arrangement::ALL));
        let (left, right) =
            (Arena::<_, Resident>::new(device, &a, layouts[0])?, Arena::<_, Resident>::new(device, &b, layouts[1])?);
        let refined = device.solve_refined(left.view()?, right.view()?)?;
        let context = format!("order {n}, {layouts:?}: {refined:?}");
        ensure!(refined.fallback.is_none() && (1..=6).contains(&refined.steps), "{context}");
        for side in 0..sizes.len() {
            // This residual is rounded differently from the library's own.
            let error = backward_error(a.view(), &refined.solution.download()?, &b, side)?;
            ensure!(error <= 1.0 + 2.0 / (n as f64).sqrt(), "{context}: side {side} has an error of {error}");
        }
        left.check_unchanged().and(right.check_unchanged())?;
    }
    Ok(())
}

/// √n·u is enough to count as converged, but a solve in f64 does better than that.
pub fn rivals_f64<T: Double>(device: &Device) -> Result<()> {
    let (mut random, n) = (Random::new(72), 900);
    let a = random.uniform::<T>(n, n)?;
    for trial in 0..8 {
        // Columns that draw closer slow the convergence, so the last step lands somewhere else each time.
        let apart = 0.5f64.powi(trial);
        let a = Mat::from_fn(n, n, |i, j| if j == 1 { a[(i, 0)] + a[(i, j)].times(apart) } else { a[(i, j)] })?;
        let b = random.uniform(n, 1)?;
        let refined = device.solve_refined(&a, &b)?;
        let roundoffs = backward_error(a.view(), &refined.solution, &b, 0)? * (n as f64).sqrt();
        ensure!(refined.fallback.is_none() && roundoffs <= 10.0, "{refined:?} has an error of {roundoffs} u");
    }
    Ok(())
}

pub fn falls_back<T: Double>(device: &Device) -> Result<()> {
    let base = Random::new(71).uniform::<T>(150, 150)?;
    // Wilkinson's matrix fits f32, but its factors do not.
    let growing =
        Mat::from_fn(36, 36, |i, j| T::nearest(1e30 * if j == 35 || i == j { 1.0 } else { -f64::from(i > j) }))?;
    for (a, reason) in [
        (mapped(&base, |_, _, x| x * 1e60)?, Fallback::OutOfRange),
        (mapped(&base, |_, _, x| x * 1e-60)?, Fallback::OutOfRange),
        (growing, Fallback::OutOfRange),
        (literal(&[[1.0, 1.0], [1.0, 1.0 + 1e-12]])?, Fallback::Singular),
        (mapped(&base, |_, j, x| if j == 9 { x * 1e-60 } else { x })?, Fallback::Singular),
        (with_condition(150, 1e14)?, Fallback::Stalled),
    ] {
        let b = Random::new(72).uniform(a.rows(), 2)?;
        let (refined, lu) = (device.solve_refined(a.clone(), &b)?, device.lu(&a)?);
        ensure!(refined.fallback == Some(reason) && refined.rcond == Some(lu.rcond()?), "{refined:?}, not {reason:?}");
        check_same(&refined.solution, &lu.solve(&b)?).context(reason)?;
    }
    Ok(())
}

pub fn bad_arguments(device: &Device) -> Result<()> {
    let (regular, b) = (literal::<f64, 2>(&[[2.0, 1.0], [1.0, 2.0]])?, [1.0, 2.0]);
    let errors = [
        device.solve_refined(Mat::zeros(2, 3)?, b).err(),
        device.solve_refined(&regular, [1.0]).err(),
        device.solve_refined(literal(&[[1.0, 2.0], [2.0, 4.0]])?, b).err(),
        device.solve_refined(literal(&[[1.0, f64::NAN], [2.0, 4.0]])?, b).err(),
    ];
    ensure!(
        matches!(
            errors,
            [
                Some(Error::Shape(_)),
                Some(Error::Shape(_)),
                Some(Error::Singular { pivot: 1, .. }),
                Some(Error::NotFinite)
            ]
        ),
        "{errors:?}"
    );
    let x = device.solve_refined(&regular, [1.0, f64::NAN])?.solution;
    ensure!(x.as_slice().iter().all(|value| value.is_nan()), "{x:?}");
    check_same(&device.solve_refined(Mat::<f64>::zeros(0, 0)?, Mat::zeros(0, 3)?)?.solution, &Mat::zeros(0, 3)?)?;
    check_same(&device.solve_refined(&regular, Mat::zeros(2, 0)?)?.solution, &Mat::zeros(2, 0)?)
}
