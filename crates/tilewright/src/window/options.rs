//! The settings of a window.

use crate::Align;
use crate::core::primitive::Slide;

/// Settings for [`Device::window_sum_with`](crate::Device::window_sum_with) and its like.
///
/// ```
/// use tilewright::{Align, Device, WindowOptions};
///
/// let options = WindowOptions::new().align(Align::Trailing).skip_nan(true);
/// let means = Device::cpu().window_mean_with(&[1.0, 3.0, f64::NAN, 7.0], 2, options)?;
/// assert_eq!(means.as_slice(), [1.0, 2.0, 3.0, 7.0]);
/// # Ok::<(), tilewright::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct WindowOptions {
    pub(super) axis: Option<usize>,
    pub(super) align: Align,
    skip_nan: bool,
    min_count: Option<usize>,
    pub(super) ddof: Option<usize>,
}

impl WindowOptions {
    /// Full windows down each column, or along a matrix of one row. A NaN makes each window that holds it NaN.
    pub fn new() -> Self {
        Self::default()
    }

    /// Slides down each column for axis 0, and along each row for axis 1.
    pub fn axis(self, axis: usize) -> Self {
        Self { axis: Some(axis), ..self }
    }

    /// Sets which windows get a result. What lies beyond the ends counts as NaN, so a result of integers also needs a
    /// [`min_count`](Self::min_count) that the shortest window reaches.
    pub fn align(self, align: Align) -> Self {
        Self { align, ..self }
    }

    /// Leaves NaN out, with a [`min_count`](Self::min_count) of 1 unless another is set.
    pub fn skip_nan(self, skip_nan: bool) -> Self {
        Self { skip_nan, ..self }
    }

    /// Leaves NaN out, and gives NaN for a window with fewer other values than this. It is pandas' `min_periods`: a sum
    /// of no values is 0, and their mean, least and greatest are NaN.
    pub fn min_count(self, count: impl Into<Option<usize>>) -> Self {
        Self { min_count: count.into(), ..self }
    }

    /// Divides a variance or a covariance by the count of values less this, which is 1 unless it is set. A window with
    /// no more values than that gives NaN.
    pub fn ddof(self, ddof: usize) -> Self {
        Self { ddof: Some(ddof), ..self }
    }

    /// Whether the first window of this width has too few values for a result, whatever the series is.
    pub fn starts_with_nan(self, width: usize) -> bool {
        starts_with_nan(self, width, width)
    }

    pub(super) fn least(self) -> Option<usize> {
        self.min_count.or(self.skip_nan.then_some(1))
    }
}

/// The same as [`WindowOptions::starts_with_nan`], for a series that may be shorter than the window.
pub fn starts_with_nan(options: WindowOptions, width: usize, len: usize) -> bool {
    width > 0 && Slide::new(width, options.align, options.least()).starts_with_nan(len)
}
