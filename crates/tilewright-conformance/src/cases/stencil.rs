//! Weighted stencils.

use anyhow::{Context, Result};
use tilewright::{Device, Float, Mat, Resident};

use super::window::random_problem;
use crate::arena::{Arena, Arrangement};
use crate::data::{Random, literal};
use crate::reference::check_same;
use crate::reference::window::{Exact, Windows};

pub fn taps<T: Float>(device: &Device) -> Result<()> {
    let mut random = Random::new(80);
    for width in (1..=32).chain([119, 120, 121, 241, 512, 513, 1100]) {
        let results = random.pick(&[1, 480, 3839, 3841]);
        let (series, weights) = (random.uniform::<T>(results + width - 1, 1)?, random.uniform::<T>(1, width)?);
        let found = device.stencil(&series, &weights)?;
        let checked = Windows::full(width).check_weighted(weights.as_slice(), series.view(), found.view(), 1);
        checked.with_context(|| format!("{results} results of {width} taps"))?;
    }
    Ok(())
}

pub fn random_shapes<T: Float + Exact>(device: &Device) -> Result<()> {
    let mut random = Random::new(81);
    for _ in 0..100 {
        let (series, windows) = random_problem::<T>(&mut random, 12_000)?;
        let (weights, layouts) =
            (random.uniform::<T>(windows.width, 1)?, [(); 2].map(|()| random.pick(&Arrangement::ALL)));
        let (input, taps) = (
            Arena::<T, Resident>::new(device, &series, layouts[0])?,
            Arena::<T, Resident>::new(device, &weights, layouts[1])?,
        );
        let found = device.stencil_with(input.view()?.t(), taps.view()?, windows.options().axis(1))?.download()?;
        let checked = windows.check_weighted(weights.as_slice(), series.view(), found.t(), 1 + windows.width / 100);
        checked
            .and(input.check_unchanged())
            .with_context(|| format!("{:?}, {layouts:?}, {windows:?}", series.shape()))?;
    }
    Ok(())
}

/// An Inf reaches the windows that hold it, even under a weight of zero, and no others.
pub fn no_trace<T: Float>(device: &Device) -> Result<()> {
    let series = Mat::from_fn(9000, 1, |i, _| if i == 4000 { T::infinity() } else { T::one() })?;
    let around = [f64::NEG_INFINITY, f64::NAN, f64::INFINITY];
    let expected =
        Mat::from_fn(8998, 1, |i, _| T::narrow(i.checked_sub(3998).and_then(|i| around.get(i)).map_or(1.0, |&x| x)))?;
    check_same(&device.stencil(&series, literal(&[[2.0, 0.0, -1.0]])?)?, &expected)
}
