//! Rolling variance, standard deviation, covariance and correlation.

use super::options::WindowOptions;
use super::series::Series;
use crate::core::primitive::Reduction;
use crate::{Device, Float, Mat, Operand, Place, Result};

impl Device {
    /// The sample variance of each window, laid out as the [sums](Self::window_sum) are.
    ///
    /// It is never negative, and exactly 0 for equal values. An outlier leaves no trace after it, and a large offset costs
    /// no accuracy. A window that holds an Inf gives NaN.
    ///
    /// ```
    /// let variances = tilewright::Device::cpu().window_var(&[1e17, 1e9 + 1.0, 1e9 + 3.0, 1e9 + 3.0], 2)?;
    /// assert_eq!(variances.as_slice()[1..], [2.0, 0.0]);
    /// # Ok::<(), tilewright::Error>(())
    /// ```
    pub fn window_var<T: Float, P: Place>(
        &self,
        series: impl Operand<Elem = T, Place = P>,
        width: usize,
    ) -> Result<Mat<T, P>> {
        self.window_var_with(series, width, WindowOptions::new())
    }

    /// As [`window_var`](Self::window_var), with options.
    pub fn window_var_with<T: Float, P: Place>(
        &self,
        series: impl Operand<Elem = T, Place = P>,
        width: usize,
        options: WindowOptions,
    ) -> Result<Mat<T, P>> {
        Series::reduced(series.as_view(), Reduction::Variance, width, options)?.results(self)
    }

    /// The square root of each [variance](Self::window_var).
    pub fn window_std<T: Float, P: Place>(
        &self,
        series: impl Operand<Elem = T, Place = P>,
        width: usize,
    ) -> Result<Mat<T, P>> {
        self.window_std_with(series, width, WindowOptions::new())
    }

    /// As [`window_std`](Self::window_std), with options.
    pub fn window_std_with<T: Float, P: Place>(
        &self,
        series: impl Operand<Elem = T, Place = P>,
        width: usize,
        options: WindowOptions,
    ) -> Result<Mat<T, P>> {
        Series::reduced(series.as_view(), Reduction::Deviation, width, options)?.results(self)
    }

    /// The sample covariance of each series of `x` with the same one of `y`. If NaN is skipped, so is the value beside it.
    pub fn window_cov<T: Float, P: Place>(
        &self,
        x: impl Operand<Elem = T, Place = P>,
        y: impl Operand<Elem = T, Place = P>,
        width: usize,
    ) -> Result<Mat<T, P>> {
        self.window_cov_with(x, y, width, WindowOptions::new())
    }

    /// As [`window_cov`](Self::window_cov), with options.
    pub fn window_cov_with<T: Float, P: Place>(
        &self,
        x: impl Operand<Elem = T, Place = P>,
        y: impl Operand<Elem = T, Place = P>,
        width: usize,
        options: WindowOptions,
    ) -> Result<Mat<T, P>> {
        Series::reduced(x.as_view(), Reduction::Covariance, width, options)?.paired_with(y.as_view())?.results(self)
    }

    /// Pearson's correlation of the same pairs as in [`window_cov`](Self::window_cov). It is from -1 to 1, or NaN if
    /// either series is flat.
    pub fn window_corr<T: Float, P: Place>(
        &self,
        x: impl Operand<Elem = T, Place = P>,
        y: impl Operand<Elem = T, Place = P>,
        width: usize,
    ) -> Result<Mat<T, P>> {
        self.window_corr_with(x, y, width, WindowOptions::new())
    }

    /// As [`window_corr`](Self::window_corr), with options.
    pub fn window_corr_with<T: Float, P: Place>(
        &self,
        x: impl Operand<Elem = T, Place = P>,
        y: impl Operand<Elem = T, Place = P>,
        width: usize,
        options: WindowOptions,
    ) -> Result<Mat<T, P>> {
        Series::reduced(x.as_view(), Reduction::Correlation, width, options)?.paired_with(y.as_view())?.results(self)
    }
}
