//! Exact variances, covariances and correlations of every window, from sums of whole numbers.

use anyhow::{Result, ensure};
use tilewright::{Device, Float, Mat, MatRef, Place, WindowOptions};

use super::window::Windows;

/// Values must be multiples of this, and within 2^16 of the level.
const QUANTUM: f64 = 1.0 / (1 << 24) as f64;

/// The nearest value that the reference can take.
pub fn quantised<T: Float>(value: f64) -> T {
    T::narrow((value / QUANTUM).round() * QUANTUM)
}

/// What is computed from a window's moments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say all")]
pub enum Statistic {
    Variance,
    Deviation,
    Covariance,
    Correlation,
}

impl Statistic {
    /// All four.
    pub const ALL: [Self; 4] = [Self::Variance, Self::Deviation, Self::Covariance, Self::Correlation];

    /// Whether it reads the second series.
    pub fn is_of_pairs(self) -> bool {
        matches!(self, Self::Covariance | Self::Correlation)
    }

    /// The library's call.
    pub fn compute<T: Float, P: Place>(
        self,
        device: &Device,
        [x, y]: [MatRef<T, P>; 2],
        width: usize,
        options: WindowOptions,
    ) -> tilewright::Result<Mat<T, P>> {
        match self {
            Self::Variance => device.window_var_with(x, width, options),
            Self::Deviation => device.window_std_with(x, width, options),
            Self::Covariance => device.window_cov_with(x, y, width, options),
            Self::Correlation => device.window_corr_with(x, y, width, options),
        }
    }

    /// Checks every result against the promise, for series that lie around `level`.
    pub fn check<T: Float>(
        self,
        (windows, ddof): (Windows, usize),
        ([x, y], level): ([MatRef<T>; 2], f64),
        results: MatRef<T>,
    ) -> Result<()> {
        let y = if self.is_of_pairs() { y } else { x };
        let tolerance = T::UNIT_ROUNDOFF + 64.0 * (windows.width as f64).sqrt() * f64::UNIT_ROUNDOFF;
        windows.for_each_stretch(x, results, |value, results| {
            let whole =
                |of, i| value(of, i).filter(|it| !it.is_nan()).map(|it| ((it.widen() - level) / QUANTUM) as i64);
            let add = |sums: &mut [i128; 6], i, sign: i128| {
                if let Some((x, y)) = whole(x, i).map(i128::from).zip(whole(y, i).map(i128::from)) {
                    sums.iter_mut().zip([1, x, y, x * x, y * y, x * y]).for_each(|(sum, term)| *sum += sign * term);
                }
            };
            let mut sums = [0; 6];
            (0..windows.width - 1).for_each(|i| add(&mut sums, i, 1));
            for (i, result) in results.iter().map(T::widen).enumerate() {
                add(&mut sums, i + windows.width - 1, 1);
                let [n, x, y, xx, yy, xy] = sums;
                let [xx, yy, xy] = [n * xx - x * x, n * yy - y * y, n * xy - x * y].map(|scaled| scaled as f64);
                let (scale, unit) = ((xx * yy).sqrt(), QUANTUM * QUANTUM / (n * (n - ddof as i128)) as f64);
                let (wanted, size) = match self {
                    _ if n < windows.min_count.unwrap_or(windows.width) as i128 => (f64::NAN, 0.0),
                    Self::Correlation => (xy / scale, 2.0),
                    _ if n <= ddof as i128 => (f64::NAN, 0.0),
                    Self::Deviation => ((xx * unit).sqrt(), (xx * unit).sqrt()),
                    Self::Variance | Self::Covariance => (xy * unit, scale * unit),
                };
                let is_in_range = self != Self::Correlation || result.abs() <= 1.0;
                let is_near = (result - wanted).abs() <= tolerance * size && is_in_range;
                ensure!(is_near || (wanted.is_nan() && result.is_nan()), "window {i} gives {result:e}, not {wanted:e}");
                add(&mut sums, i, -1);
            }
            Ok(())
        })
    }
}

/// Checks exponentially weighted means down each column against the quotient of two running sums.
pub fn check_decayed<T: Float>(alpha: f64, series: MatRef<T>, results: MatRef<T>) -> Result<()> {
    ensure!(results.shape() == series.shape(), "there are {:?} results", results.shape());
    let tolerance = T::UNIT_ROUNDOFF + (64.0 + 16.0 / alpha) * f64::UNIT_ROUNDOFF;
    for col in 0..series.cols() {
        let [values, means] = [series, results].map(|of| of.block(0..of.rows(), col..col + 1));
        // The sums stand as they were at the last value, and `left` is what has been left of them since.
        let (mut sum, mut size, mut weight, mut left) = (0.0, 0.0, 0.0, 1.0);
        for (i, (value, mean)) in values?.iter().map(T::widen).zip(means?.iter().map(T::widen)).enumerate() {
            left *= 1.0 - alpha;
            if value.is_finite() {
                (sum, size, weight, left) = (sum * left + value, size * left + value.abs(), weight * left + 1.0, 1.0);
            }
            let is_near = (mean - sum / weight).abs() <= tolerance * size / weight;
            ensure!(is_near || (weight == 0.0 && mean.is_nan()), "({i}, {col}) is {mean:e}, not {:e}", sum / weight);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_result_fails() {
        let series = [&[1.0, 3.0, 3.0], &[4.0, 2.0, 1.0]].map(|values| MatRef::column(values));
        let right = [[2.0, 0.0], [2f64.sqrt(), 0.0], [-2.0, 0.0], [-1.0, f64::NAN]];
        for (statistic, [first, second]) in Statistic::ALL.into_iter().zip(right) {
            let passes = |results: [f64; 2]| {
                statistic.check((Windows::full(2), 1), (series, 0.0), MatRef::column(&results)).is_ok()
            };
            assert!(passes([first, second]) && !passes([first + 1e-12, second]) && !passes([first, 1e-300]));
        }
        let passes = |results: [f64; 3]| check_decayed(1.0, series[0], MatRef::column(&results)).is_ok();
        assert!(passes([1.0, 3.0, 3.0]) && !passes([1.0, 3.0, 3.0 + 1e-12]) && !passes([f64::NAN, 3.0, 3.0]));
    }
}
