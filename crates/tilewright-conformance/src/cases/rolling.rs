//! Rolling variance and its kin, and means with given or shrinking weights.

use anyhow::{Context, Result, ensure};
use tilewright::{Align, Decay, Device, Error, Float, Host, Mat, MatRef, Resident, WindowOptions};

use super::window::{METHOD_WIDTHS, random_problem};
use crate::arena::{Arena, Arrangement, Residence};
use crate::data::{Random, constant, mapped, normal};
use crate::reference::check_same;
use crate::reference::moments::{Statistic, check_decayed, quantised};
use crate::reference::window::{Exact, Windows};

/// Small moves around a level, with flat stretches, outliers, and a gap in so many values.
fn prices<T: Float>(random: &mut Random, (rows, cols): (usize, usize), level: f64, gap_in: u32) -> Result<Mat<T>> {
    let size = random.pick(&[0.01, 1.0]);
    let moves = random.matrix(rows, cols, |rng| match (rng.u32(..gap_in), rng.u32(..700)) {
        (0, _) => f64::NAN,
        (_, 0) => 30_000.0,
        _ => size * normal(rng),
    })?;
    Ok(Mat::from_fn(rows, cols, |i, j| quantised(level + if i % 500 < 60 { 0.25 } else { moves[(i, j)] }))?)
}

/// Checks one statistic of random series, each in its own layout.
pub(super) fn check<T: Float, P: Residence>(
    device: &Device,
    random: &mut Random,
    (statistic, shape, windows): (Statistic, (usize, usize), Windows),
    layouts: [Arrangement; 2],
) -> Result<()> {
    let (level, ddof) =
        (random.pick(&[0.0, 100.0, if size_of::<T>() == 8 { 1e9 } else { -5000.0 }]), random.index(..3));
    let gap_in = if windows.min_count.is_some() { random.pick(&[2, 50]) } else { 20 * windows.width as u32 };
    let (x, y) = (prices::<T>(random, shape, level, gap_in)?, prices::<T>(random, shape, level, gap_in)?);
    // Stretches of equal series have a correlation of 1, which rounding must not pass.
    let y = mapped(&y, |i, j, value| if i % 3000 < 900 { x[(i, j)].widen() } else { value })?;
    let (first, second) = (Arena::<T, P>::new(device, &x, layouts[0])?, Arena::<T, P>::new(device, &y, layouts[1])?);
    let found =
        statistic.compute(device, [first.view()?, second.view()?], windows.width, windows.options().ddof(ddof))?;
    let checked = statistic.check((windows, ddof), ([x.view(), y.view()], level), P::fetch(&found)?.view());
    checked.with_context(|| format!("{statistic:?} of {shape:?} around {level}, {layouts:?}, {windows:?}, ddof {ddof}"))
}

/// Each method, along memory and across it, with and without gaps.
pub fn widths<T: Float>(device: &Device) -> Result<()> {
    let mut random = Random::new(120);
    for width in [1, 2, 4, 5, 6, 15, 16, 17, 46, 47, 241, 513, 514, 1100, 3841, 3842, 5761, 5762, 20_000] {
        for turn in 0..8 {
            let (cols, statistic) = ([1, 7][turn % 2], Statistic::ALL[turn / 4 * 2 + random.index(..2)]);
            let windows = Windows { min_count: (turn % 4 < 2).then_some(width / 3), ..Windows::full(width) };
            let shape = (width + random.pick(&[1300, 8000]) / cols, cols);
            check::<T, Resident>(device, &mut random, (statistic, shape, windows), [Arrangement::ALL[0]; 2])?;
        }
    }
    Ok(())
}

pub fn random_shapes<T: Float + Exact>(device: &Device) -> Result<()> {
    let mut random = Random::new(121);
    (0..120).try_for_each(|turn| {
        let ((series, windows), layouts) =
            (random_problem::<T>(&mut random, 60_000)?, [(); 2].map(|()| random.pick(&Arrangement::ALL)));
        let problem = (Statistic::ALL[turn / 2 % 4], series.shape(), windows);
        [check::<T, Host>, check::<T, Resident>][turn % 2](device, &mut random, problem, layouts)
    })
}

/// A flat window gives exactly 0 at any level, and no outlier, Inf or NaN reaches beyond its windows.
pub fn no_trace<T: Float>(device: &Device) -> Result<()> {
    let skipping = WindowOptions::new().min_count(1);
    for (width, value) in
        METHOD_WIDTHS[..7].iter().flat_map(|&width| [0.1, T::max_value().widen()].map(|it| (width, it)))
    {
        for (outlier, options) in
            [(1e17, WindowOptions::new()), (f64::INFINITY, skipping), (f64::NAN, WindowOptions::new())]
        {
            let (mut x, place) = (constant::<T>(3 * width + 100, 1, value)?, width + 7);
            x[(place, 0)] = T::narrow(outlier);
            for statistic in [Statistic::Deviation, Statistic::Covariance] {
                for (i, &found) in
                    statistic.compute(device, [x.view(); 2], width, options)?.as_slice().iter().enumerate()
                {
                    let is_right = match (i..i + width).contains(&place) {
                        true if outlier.is_finite() => found > T::zero() || value > 1.0,
                        true => found.is_nan(),
                        false => found.is_zero(),
                    };
                    ensure!(
                        is_right,
                        "{statistic:?}, width {width}, {outlier} among {value:e}: window {i} is {found:e}"
                    );
                }
            }
        }
    }
    let last = device.window_std([1e3, 1e17, 2e17, 1995.0, 1990.0].map(T::narrow), 2)?[(3, 0)].widen();
    ensure!((last / 12.5f64.sqrt() - 1.0).abs() <= 4.0 * T::UNIT_ROUNDOFF, "{last}");
    let beyond_squares = device.window_std([-1e30f32, 0.0, 1e30], 3)?;
    ensure!(beyond_squares.as_slice() == [1e30], "{beyond_squares:?}");
    ensure!(matches!(device.window_corr([1.0; 4], [1.0; 5], 2), Err(Error::Shape(_))));
    Ok(())
}

/// Sums that are kept in f32 would overflow or underflow on these values, or on just one of them.
pub fn ends_of_the_range(device: &Device) -> Result<()> {
    let (mut random, u) = (Random::new(124), f32::UNIT_ROUNDOFF);
    let scales = [(-110, 0), (-70, 0), (-43, 0), (-20, 0), (41, 0), (62, 0), (0, 70)];
    for ((all, one), (len, width)) in scales.into_iter().flat_map(|it| [(it, (900, 20)), (it, (90_000, 89_000))]) {
        let scale = |i: usize| 2f64.powi(if i == len / 2 { all + one } else { all });
        let x = mapped(&random.uniform::<f32>(len, 1)?, |i, _, x| (2.0 + x / 4096.0) * scale(i))?;
        let found = device.window_std(&x, width)?;
        let wanted = Device::cpu().window_std(&crate::reference::widened(x.view())?, width)?;
        let is_near = |(&found, wanted): (&f32, &f64)| (f64::from(found) / wanted - 1.0).abs() <= 1.0625 * u;
        ensure!(
            found.as_slice().iter().zip(wanted.as_slice()).all(is_near),
            "2^{all}, one 2^{one} more, width {width}"
        );
        // The zeros' means are what little is left of the values.
        let fading = mapped(&x, |i, _, x| if i % 300 < 10 { x } else { 0.0 })?;
        let alpha = if all < -70 { 0.02 } else { 0.1 };
        check_decayed(alpha, fading.view(), device.ewm_mean(&fading, Decay::Alpha(alpha))?.view()).context(all)?;
    }
    Ok(())
}

pub fn decay<T: Float>(device: &Device) -> Result<()> {
    let mut random = Random::new(122);
    let shapes = [(1, 1), (0, 2), (9, 700), (1921, 1), (3000, 37), (700, 300), (20_001, 3), (2_500_000, 1)];
    for ((rows, cols), alpha) in shapes.into_iter().flat_map(|shape| [1.0, 0.5, 0.002].map(|alpha| (shape, alpha))) {
        // Gaps at the start, and gaps so long that no weight survives them.
        let series = mapped(&prices::<T>(&mut random, (rows, cols), 3.0, 9)?, |i, j, value| match i % 9000 {
            ..3 if j == 0 && rows > 1 => f64::NAN,
            100 => f64::INFINITY,
            2000..6000 => f64::NAN,
            _ => value,
        })?;
        let layout = if rows > 1 << 20 { Arrangement::ALL[0] } else { random.pick(&Arrangement::ALL) };
        let input = Arena::<T, Resident>::new(device, &series, layout)?;
        let found = device.ewm_mean_along(input.view()?.t(), Decay::Alpha(alpha), 1)?.download()?;
        check_decayed(alpha, series.view(), found.t())
            .with_context(|| format!("{rows}×{cols}, {layout:?}, alpha {alpha}"))?;
    }
    let flat = constant::<T>(9000, 1, 101.1)?;
    check_same(&device.ewm_mean(&flat, Decay::Span(30.0))?, &flat)?;
    let series = random.uniform::<T>(1, 50)?;
    for same in [Decay::Span(3.0), Decay::HalfLife(1.0)] {
        check_decayed(0.5, series.t(), device.ewm_mean(&series, same)?.t())?;
    }
    for wrong in [Decay::Alpha(0.0), Decay::Alpha(1.5), Decay::Span(0.5), Decay::HalfLife(f64::NAN)] {
        ensure!(matches!(device.ewm_mean(&series, wrong), Err(Error::InvalidArgument(_))), "{wrong:?}");
    }
    Ok(())
}

/// With whole numbers, both sums are exact.
pub fn weighted_means<T: Float + Exact>(device: &Device) -> Result<()> {
    let mut random = Random::new(123);
    for _ in 0..40 {
        let (series, windows) = random_problem::<T>(&mut random, 6000)?;
        let (series, weights) =
            (mapped(&series, |_, _, it| (9.0 * it).round())?, random.integers(windows.width, 1, 3)?);
        let present = mapped(&series, |_, _, value| value * 0.0 + 1.0)?;
        let [sums, totals] = [&series, &present].map(|of| Device::cpu().stencil_with(of, &weights, windows.options()));
        let (sums, totals) = (sums?, totals?);
        let quotient = |i, j| if totals[(i, j)].is_zero() { T::nan() } else { sums[(i, j)] / totals[(i, j)] };
        let found = device.weighted_mean(&series, &weights, windows.options())?;
        check_same(&found, &Mat::from_fn(sums.rows(), sums.cols(), quotient)?)
            .with_context(|| format!("{windows:?}"))?;
    }
    let trailing = WindowOptions::new().align(Align::Trailing).skip_nan(true);
    let means = device.weighted_mean(MatRef::column(&[4.0, 8.0, f64::NAN]), [1.0, 3.0], trailing)?;
    ensure!(means.as_slice() == [4.0, 7.0, 8.0], "{means:?}");
    Ok(())
}
