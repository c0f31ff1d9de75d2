//! The exponentially weighted mean.

use super::options::WindowOptions;
use super::series::Series;
use crate::{Device, Error, Float, Mat, Operand, Place, Result};

/// How fast a value's weight shrinks, in the terms of pandas' `ewm`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Decay {
    /// It loses this share at each step: over 0, and at most 1.
    Alpha(f64),
    /// Alpha is `2 / (span + 1)`, for a span of 1 or more.
    Span(f64),
    /// It halves in so many steps.
    HalfLife(f64),
}

impl Decay {
    /// The share of a weight that is left after a step.
    pub(super) fn factor(self) -> Result<f64> {
        let refuse =
            |name, value, range| Err(Error::InvalidArgument(format!("{name} is {value}, but must be {range}")));
        match self {
            Self::Alpha(alpha) if alpha > 0.0 && alpha <= 1.0 => Ok(1.0 - alpha),
            Self::Span(span) if span >= 1.0 => Ok(1.0 - 2.0 / (span + 1.0)),
            Self::HalfLife(steps) if steps > 0.0 => Ok((-1.0 / steps).exp2()),
            Self::Alpha(alpha) => refuse("alpha", alpha, "over 0 and at most 1"),
            Self::Span(span) => refuse("the span", span, "1 or more"),
            Self::HalfLife(steps) => refuse("the half-life", steps, "over 0"),
        }
    }
}

impl Device {
    /// At each value, the mean of those so far, with weights that shrink with their age, as pandas' `ewm(..).mean()`
    /// gives it. It runs down each column, or along a single row.
    ///
    /// A NaN or an Inf is a gap: the mean stays as it was, and the earlier weights still shrink. The mean is NaN until
    /// the first value.
    ///
    /// ```
    /// use tilewright::{Decay, Device};
    ///
    /// let means = Device::cpu().ewm_mean(&[6.0, f64::NAN, 1.0], Decay::Alpha(0.5))?;
    /// assert_eq!(means.as_slice()[..2], [6.0, 6.0]);
    /// assert!((means.as_slice()[2] - 2.0).abs() < 1e-15);
    /// # Ok::<(), tilewright::Error>(())
    /// ```
    pub fn ewm_mean<T: Float, P: Place>(
        &self,
        series: impl Operand<Elem = T, Place = P>,
        decay: Decay,
    ) -> Result<Mat<T, P>> {
        Series::decaying(series.as_view(), decay, WindowOptions::new())?.results(self)
    }

    /// As [`ewm_mean`](Self::ewm_mean), down each column for axis 0, and along each row for axis 1.
    pub fn ewm_mean_along<T: Float, P: Place>(
        &self,
        series: impl Operand<Elem = T, Place = P>,
        decay: Decay,
        axis: usize,
    ) -> Result<Mat<T, P>> {
        Series::decaying(series.as_view(), decay, WindowOptions::new().axis(axis))?.results(self)
    }
}
