//! Sliding windows and weighted stencils.

mod complex;
pub(crate) mod decay;
mod moments;
pub(crate) mod options;
pub(crate) mod series;

use crate::core::primitive::Reduction;
use crate::{Device, Element, Error, Mat, MatRef, Operand, Place, Result, Scalar};
use options::WindowOptions;
use series::Series;

impl Device {
    /// The sum of every `width` consecutive values: `n - width + 1` sums down each column, or along a single row.
    ///
    /// Each sum depends only on its own window, so an outlier, an Inf or a NaN leaves no trace after it. A float sum
    /// is within `64 * u * Σ|x|` of the true one. An integer sum is exact, or else [`Error::Overflow`]. The cost per
    /// value is bounded whatever the width.
    ///
    /// ```
    /// let sums = tilewright::Device::auto().window_sum(&[1e34, 1.0, 2.0, 3.0], 2)?;
    /// assert_eq!(sums.as_slice(), [1e34, 3.0, 5.0]);
    /// # Ok::<(), tilewright::Error>(())
    /// ```
    pub fn window_sum<T: Element, P: Place>(
        &self,
        series: impl Operand<Elem = T, Place = P>,
        width: usize,
    ) -> Result<Mat<T, P>> {
        self.window_sum_with(series, width, WindowOptions::new())
    }

    /// As [`window_sum`](Self::window_sum), with a choice of axis, alignment and handling of NaN.
    pub fn window_sum_with<T: Element, P: Place>(
        &self,
        series: impl Operand<Elem = T, Place = P>,
        width: usize,
        options: WindowOptions,
    ) -> Result<Mat<T, P>> {
        Series::reduced(series.as_view(), Reduction::Sum, width, options)?.results(self)
    }

    /// As [`window_sum_with`](Self::window_sum_with), but the sums of i32 are i64, which holds any of up to 2^32 values.
    pub fn window_sum_widened<P: Place>(
        &self,
        series: impl Operand<Elem = i32, Place = P>,
        width: usize,
        options: WindowOptions,
    ) -> Result<Mat<i64, P>> {
        Series::reduced(series.as_view(), Reduction::Sum, width, options)?.results(self)
    }

    /// The mean of each window. It is finite if the values are, and it is their value if they are equal. Integers give
    /// `f64`.
    pub fn window_mean<T: Element, P: Place>(
        &self,
        series: impl Operand<Elem = T, Place = P>,
        width: usize,
    ) -> Result<Mat<T::Mean, P>> {
        self.window_mean_with(series, width, WindowOptions::new())
    }

    /// As [`window_mean`](Self::window_mean), with options.
    pub fn window_mean_with<T: Element, P: Place>(
        &self,
        series: impl Operand<Elem = T, Place = P>,
        width: usize,
        options: WindowOptions,
    ) -> Result<Mat<T::Mean, P>> {
        Series::reduced(series.as_view(), Reduction::Mean, width, options)?.results(self)
    }

    /// The least value of each window, laid out as the [sums](Self::window_sum) are. It is NaN if the window holds one.
    /// Complex values have no order, and are refused.
    pub fn window_min<T: Element, P: Place>(
        &self,
        series: impl Operand<Elem = T, Place = P>,
        width: usize,
    ) -> Result<Mat<T, P>> {
        self.window_min_with(series, width, WindowOptions::new())
    }

    /// As [`window_min`](Self::window_min), with options.
    pub fn window_min_with<T: Element, P: Place>(
        &self,
        series: impl Operand<Elem = T, Place = P>,
        width: usize,
        options: WindowOptions,
    ) -> Result<Mat<T, P>> {
        Series::reduced(series.as_view(), Reduction::Min, width, options)?.results(self)
    }

    /// The greatest value of each window, as [`window_min`](Self::window_min) gives the least.
    pub fn window_max<T: Element, P: Place>(
        &self,
        series: impl Operand<Elem = T, Place = P>,
        width: usize,
    ) -> Result<Mat<T, P>> {
        self.window_max_with(series, width, WindowOptions::new())
    }

    /// As [`window_max`](Self::window_max), with options.
    pub fn window_max_with<T: Element, P: Place>(
        &self,
        series: impl Operand<Elem = T, Place = P>,
        width: usize,
        options: WindowOptions,
    ) -> Result<Mat<T, P>> {
        Series::reduced(series.as_view(), Reduction::Max, width, options)?.results(self)
    }

    /// The correlation with a row or column of weights: result `i` is `Σ weights[j] * series[i + j]`, within
    /// `(width + 1) * u * Σ|weight * x|`. The weights may live on the host or on the device.
    ///
    /// ```
    /// let slopes = tilewright::Device::cpu().stencil(&[1.0, 4.0, 9.0, 16.0], &[-0.5, 0.0, 0.5])?;
    /// assert_eq!(slopes.as_slice(), [4.0, 6.0]);
    /// # Ok::<(), tilewright::Error>(())
    /// ```
    pub fn stencil<T: Scalar, P: Place>(
        &self,
        series: impl Operand<Elem = T, Place = P>,
        weights: impl Operand<Elem = T>,
    ) -> Result<Mat<T, P>> {
        self.stencil_with(series, weights, WindowOptions::new())
    }

    /// As [`stencil`](Self::stencil), with options. A value that is skipped counts as zero, unlike in
    /// [`weighted_mean`](Self::weighted_mean).
    pub fn stencil_with<T: Scalar, P: Place>(
        &self,
        series: impl Operand<Elem = T, Place = P>,
        weights: impl Operand<Elem = T>,
        options: WindowOptions,
    ) -> Result<Mat<T, P>> {
        Series::weighted(series.as_view(), as_column(weights.as_view())?, false, options)?.results(self)
    }

    /// A [`stencil_with`](Self::stencil_with) over the sum of the weights whose values are present, so that a gap
    /// does not count as zero. It is NaN where that sum is zero. The weights must be real.
    ///
    /// ```
    /// let gaps = tilewright::WindowOptions::new().skip_nan(true);
    /// let means = tilewright::Device::cpu().weighted_mean(&[4.0, 8.0, f64::NAN], &[1.0, 3.0], gaps)?;
    /// assert_eq!(means.as_slice(), [7.0, 8.0]);
    /// # Ok::<(), tilewright::Error>(())
    /// ```
    pub fn weighted_mean<T: Scalar, P: Place>(
        &self,
        series: impl Operand<Elem = T, Place = P>,
        weights: impl Operand<Elem = T>,
        options: WindowOptions,
    ) -> Result<Mat<T, P>> {
        Series::weighted(series.as_view(), as_column(weights.as_view())?, true, options)?.results(self)
    }
}

fn as_column<T: Element, P: Place>(weights: MatRef<T, P>) -> Result<MatRef<T, P>> {
    match weights.shape() {
        (_, 1) => Ok(weights),
        (1, _) => Ok(weights.t()),
        (rows, cols) => Err(Error::Shape(format!("the weights must be one row or one column, not {rows}×{cols}"))),
    }
}
