//! Means at the ends of the range and of flat series, and windows that are longer than their series.

use anyhow::{Result, ensure};
use tilewright::{Align, Device, Float, Mat, WindowOptions};

use super::window::{METHOD_WIDTHS, check};
use crate::data::{Random, constant};
use crate::reference::window::{Exact, Operation, Windows};

/// The mean of equal values is that value, however large or small, with gaps or without.
pub fn flat<T: Float>(device: &Device) -> Result<()> {
    let (tiny, most) = (T::min_positive_value().widen(), T::max_value().widen());
    let gaps = WindowOptions::new().align(Align::Trailing).skip_nan(true);
    for value in [101.1, 0.1, -most, most / 3.0, tiny * 1234.567, tiny / 7.0].map(T::narrow) {
        for width in METHOD_WIDTHS.into_iter().chain([20, 49, 4096]) {
            let mut series = constant::<T>(width + 9000, if width < 2000 { 3 } else { 1 }, value.widen())?;
            let whole = device.window_mean(&series, width)?;
            series[(5, 0)] = T::nan();
            for means in [whole, device.window_mean_with(&series, width, gaps)?] {
                let other = means.as_slice().iter().find(|&&mean| mean != value);
                ensure!(other.is_none(), "width {width}: {value:e} gave {other:?}");
            }
        }
    }
    Ok(())
}

/// Values of both signs whose sums overflow, and values so small that scaling them would lose digits.
pub fn extremes<T: Float>(device: &Device) -> Result<()> {
    for size in [T::max_value().widen(), T::min_positive_value().widen() * 64.0] {
        for width in METHOD_WIDTHS {
            let weight = |i: usize| [0.9, 0.8, -0.7, 1.0, 0.3][i % 5];
            let means = device.window_mean(Mat::from_fn(width + 20, 1, |i, _| T::narrow(size * weight(i)))?, width)?;
            for (first, mean) in means.as_slice().iter().enumerate() {
                let share =
                    |part: usize| (first..first + width).filter(|i| i % 5 == part).count() as f64 / width as f64;
                let expected: f64 = (0..5).map(|part| share(part) * weight(part)).sum();
                ensure!((mean.widen() / size - expected).abs() < 16.0 * T::UNIT_ROUNDOFF, "width {width}: {mean:e}");
            }
        }
    }
    // R writes NA as a NaN whose payload is all in the low bits.
    ensure!(
        device.window_mean([f64::from_bits(0x7ff0_0000_0000_07a2), 1.0], 2)?[(0, 0)].is_nan(),
        "NA became a number"
    );
    Ok(())
}

pub fn short_series<T: Exact>(device: &Device) -> Result<()> {
    let mut random = Random::new(38);
    for turn in 0..96 {
        let (rows, cols) = (random.size(if turn % 8 == 0 { 9000 } else { 40 }), random.pick(&[1, 3]));
        let (series, width) = (random.matrix(rows, cols, T::draw)?, rows + random.size(3 * rows));
        let min_count = if T::NAN.is_some() { random.pick(&[None, Some(1), Some(rows), Some(width)]) } else { Some(1) };
        let windows = Windows { width, align: random.pick(&[Align::Trailing, Align::Centered]), min_count };
        check(device, Operation::ALL[turn % 4], windows, (series.view(), false), series.view())?;
    }
    let once = WindowOptions::new().min_count(1);
    let means = device.window_mean_with([2.0, 4.0], usize::MAX / 2, once.align(Align::Trailing))?;
    let sums = device.stencil_with([3.0, 5.0], [1.0, 10.0, 100.0], once.align(Align::Centered))?;
    let long = device.stencil_with([3.0, 5.0], [9.0, 9.0, 9.0, 1.0, 10.0], once.align(Align::Trailing))?;
    ensure!(
        [&means, &sums, &long].map(Mat::as_slice) == [[2.0, 3.0], [530.0, 53.0], [30.0, 53.0]],
        "{means:?}, {sums:?}, {long:?}"
    );
    ensure!(device.window_mean_with([0.0; 0], 3, once.align(Align::Trailing))?.shape() == (0, 1), "an empty series");
    Ok(())
}
