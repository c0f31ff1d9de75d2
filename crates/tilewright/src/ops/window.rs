//! Sliding windows and weighted stencils.

use crate::backend::{Backend, View, ViewMut};
use crate::choice::Work;
use crate::primitive::{Reduction, Slide};
use crate::streaming::Reason;
use crate::trace;
use crate::view::Location;
use crate::{Align, Device, Element, Error, Float, Mat, MatRef, Operand, Place, Resident, Result};

/// Settings for [`Device::window_sum_with`] and its like.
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
    axis: Option<usize>,
    align: Align,
    skip_nan: bool,
    min_count: Option<usize>,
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

    /// Whether the first window of this width has too few values for a result, whatever the series is.
    pub fn starts_with_nan(self, width: usize) -> bool {
        width > 0 && Slide::new(width, self.align, self.least()).starts_with_nan()
    }

    fn least(self) -> Option<usize> {
        self.min_count.or(self.skip_nan.then_some(1))
    }
}

/// Checked arguments, turned so that each series is a column.
struct Series<'a, T> {
    columns: MatRef<'a, T, Resident>,
    is_turned: bool,
    slide: Slide,
}

impl<'a, T: Element> Series<'a, T> {
    fn new<P: Place>(input: MatRef<'a, T, P>, width: usize, options: WindowOptions) -> Result<Self> {
        let least = options.least();
        let invalid = |message| Err(Error::InvalidArgument(message));
        let is_turned = match options.axis {
            None => input.rows() == 1,
            Some(axis @ (0 | 1)) => axis == 1,
            Some(axis) => return invalid(format!("the axis is {axis}, but must be 0 for columns or 1 for rows")),
        };
        let columns = if is_turned { input.t() } else { input }.placed();
        match (columns.rows(), least) {
            (len, _) if width == 0 || width > len => {
                invalid(format!("the width is {width}, but must be from 1 to the length of the series, which is {len}"))
            }
            (_, Some(least)) if least > width => {
                invalid(format!("the least count of valid values is {least}, but a window has only {width}"))
            }
            _ => Ok(Self { columns, is_turned, slide: Slide::new(width, options.align, least) }),
        }
    }

    fn backend<U: Element, P: Place>(&self, device: &Device, other: Location, taps: usize) -> Result<Backend> {
        let (work, locations) = (Work::window::<T, U>(self.columns.shape(), taps), [self.columns.location(), other]);
        let backend = device.backend(&locations, work)?;
        if P::IS_HOST { backend.for_operands(&locations, Reason::Speed, work.held_bytes) } else { Ok(backend) }
    }

    /// Makes the result, in the input's order, and has `compute` fill it from the input as the back end holds it.
    fn run<U: Element, P: Place>(
        &self,
        backend: &Backend,
        compute: impl FnOnce(View<T>, ViewMut<U>) -> Result<()>,
    ) -> Result<Mat<U, P>> {
        let (len, count) = self.columns.shape();
        let _span = trace::host_span(|| format!("windows {} {len}×{count}, width {}", T::DTYPE, self.slide.width));
        let (results, order) = (self.slide.results(len), self.columns.layout().nearest_order());
        let mut output = backend.allocate_in::<U>((results, count), order)?;
        if count > 0 {
            compute(backend.stage(self.columns)?.view(), output.view_mut())?;
        }
        let output = if self.is_turned { output.into_transposed() } else { output };
        backend.mover.deliver(output.into_row_major_if_vector())
    }
}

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
        self.reduce_windows(Reduction::Sum, Series::new(series.as_view(), width, options)?)
    }

    /// As [`window_sum_with`](Self::window_sum_with), but the sums of i32 are i64, which holds any of up to 2^32 values.
    pub fn window_sum_widened<P: Place>(
        &self,
        series: impl Operand<Elem = i32, Place = P>,
        width: usize,
        options: WindowOptions,
    ) -> Result<Mat<i64, P>> {
        self.reduce_windows(Reduction::Sum, Series::new(series.as_view(), width, options)?)
    }

    /// Each [sum](Self::window_sum) divided by its number of values. Integers give `f64`, and never overflow.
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
        self.reduce_windows(Reduction::Mean, Series::new(series.as_view(), width, options)?)
    }

    /// The least value of each window, laid out as the [sums](Self::window_sum) are. It is NaN if the window holds one.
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
        self.reduce_windows(Reduction::Min, Series::new(series.as_view(), width, options)?)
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
        self.reduce_windows(Reduction::Max, Series::new(series.as_view(), width, options)?)
    }

    /// The correlation with a row or column of weights: result `i` is `Σ weights[j] * series[i + j]`, within
    /// `(width + 1) * u * Σ|weight * x|`. The weights may live on the host or on the device.
    ///
    /// ```
    /// let slopes = tilewright::Device::cpu().stencil(&[1.0, 4.0, 9.0, 16.0], &[-0.5, 0.0, 0.5])?;
    /// assert_eq!(slopes.as_slice(), [4.0, 6.0]);
    /// # Ok::<(), tilewright::Error>(())
    /// ```
    pub fn stencil<T: Float, P: Place>(
        &self,
        series: impl Operand<Elem = T, Place = P>,
        weights: impl Operand<Elem = T>,
    ) -> Result<Mat<T, P>> {
        self.stencil_with(series, weights, WindowOptions::new())
    }

    /// As [`stencil`](Self::stencil), with options. A value that is skipped adds nothing, and the other weights stay
    /// as they are.
    pub fn stencil_with<T: Float, P: Place>(
        &self,
        series: impl Operand<Elem = T, Place = P>,
        weights: impl Operand<Elem = T>,
        options: WindowOptions,
    ) -> Result<Mat<T, P>> {
        let weights = match weights.as_view() {
            column if column.cols() == 1 => column,
            row if row.rows() == 1 => row.t(),
            other => {
                let (rows, cols) = other.shape();
                return Err(Error::Shape(format!("the weights must be one row or one column, not {rows}×{cols}")));
            }
        };
        let series = Series::new(series.as_view(), weights.rows(), options)?;
        let backend = series.backend::<T, P>(self, weights.location(), weights.rows())?;
        series.run(&backend, |input, output| {
            backend.correlate(backend.stage(weights)?.view(), series.slide, input, output)
        })
    }

    fn reduce_windows<T: Element, U: Element, P: Place>(
        &self,
        reduction: Reduction,
        series: Series<T>,
    ) -> Result<Mat<U, P>> {
        let (slide, shortest) = (series.slide, series.slide.width - series.slide.lead);
        if U::DTYPE.is_integer() && slide.starts_with_nan() {
            return Err(Error::InvalidArgument(format!(
                "the first window would be NaN, which {} cannot hold; use floats, or a min_count of at most {shortest}",
                U::DTYPE
            )));
        }
        let backend = series.backend::<U, P>(self, Location::Host, 0)?;
        let results = series.run(&backend, |input, output| backend.reduce_windows(reduction, slide, input, output));
        // A very wide window cannot be cut up to fit a card.
        let is_too_wide = backend.card().is_some() && matches!(results, Err(Error::OutOfMemory { .. }));
        is_too_wide.then(|| self.cpu_if_auto()).flatten().map_or(results, |cpu| cpu.reduce_windows(reduction, series))
    }
}
