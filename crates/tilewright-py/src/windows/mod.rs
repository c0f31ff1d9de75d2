//! Sliding windows and stencils.

mod job;

use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};
use tilewright::internal::Reduction;
use tilewright::{DType, Decay, WindowOptions};

use crate::array::Array;
use crate::axes::{self, describe};
use crate::call::{Call, Object, compute};
use crate::dtype::{self, Number};
use crate::failure::{Result, bad_value};
use job::{Job, Kind};

pyo3::import_exception!(numpy.exceptions, AxisError);

/// What all these functions take beside their arrays.
struct Sliding<'a, 'py> {
    axis: Option<isize>,
    align: &'a str,
    skip_nan: bool,
    min_count: Option<isize>,
    device: Option<&'a Object<'py>>,
}

macro_rules! window_function {
    ($(#[doc = $doc:literal])* $name:ident, $reduction:ident) => {
        $(#[doc = $doc])*
        #[pyfunction]
        #[pyo3(signature = (x, width, axis=None, *, align="full", skip_nan=false, min_count=None, device=None))]
        #[pyo3(text_signature = "(x, width, axis=None, *, align='full', skip_nan=False, min_count=None, device=None)")]
        pub fn $name<'py>(
            x: &Object<'py>,
            width: isize,
            axis: Option<isize>,
            align: &str,
            skip_nan: bool,
            min_count: Option<isize>,
            device: Option<&Object<'py>>,
        ) -> Result<Object<'py>> {
            reduce(Reduction::$reduction, x, width, Sliding { axis, align, skip_nan, min_count, device })
        }
    };
}

window_function! {
    /// The sum of every `width` consecutive values along an axis.
    ///
    /// Each sum depends only on its own window, so an outlier, an Inf or a NaN leaves no trace after it. A float sum is
    /// within `64 * u * sum(abs(window))` of the true one. Integers are summed exactly in int64.
    ///
    /// Args:
    ///     x: An array with any number of axes.
    ///     width: At least 1, and with "full" at most the length `n` of the axis.
    ///     axis: The axis to slide along. By default that is the last, but a pandas or polars object rolls down its rows.
    ///     align: "full" for the `n - width + 1` whole windows, which NumPy calls "valid"; "trailing" or "centered" for
    ///         a result at each value, as in pandas, where what lies beyond the ends counts as NaN.
    ///     skip_nan: Whether to leave NaN out of each window.
    ///     min_count: Leaves NaN out, and gives NaN for a window with fewer other values. With `skip_nan` it is 1.
    ///     device: As in `matmul`.
    ///
    /// Raises:
    ///     OverflowError: If a sum of integers does not fit int64.
    ///
    /// >>> tw.window_sum([1.0, 2.0, 4.0, 8.0], 2, align="trailing")
    /// array([nan,  3.,  6., 12.])
    window_sum, Sum
}

window_function! {
    /// The mean of each window, with the arguments of `window_sum`. Integers give float64.
    ///
    /// >>> tw.window_mean([1.0, np.nan, 4.0, 8.0], 3, skip_nan=True)
    /// array([2.5, 6. ])
    window_mean, Mean
}

window_function! {
    /// The least value of each window, with the arguments of `window_sum`. It has the type of `x`.
    ///
    /// >>> tw.window_min([3, 1, 4, 5], 2)
    /// array([1, 1, 4])
    window_min, Min
}

window_function! {
    /// The greatest value of each window, with the arguments of `window_sum`. It has the type of `x`.
    ///
    /// >>> tw.window_max([3, 1, 4, 5], 2)
    /// array([3, 4, 5])
    window_max, Max
}

macro_rules! weighted_function {
    ($(#[doc = $doc:literal])* $name:ident, $is_mean:literal) => {
        $(#[doc = $doc])*
        #[pyfunction]
        #[pyo3(signature = (x, weights, axis=None, *, align="full", skip_nan=false, min_count=None, device=None))]
        #[pyo3(text_signature = "(x, weights, axis=None, *, align='full', skip_nan=False, min_count=None, device=None)")]
        pub fn $name<'py>(
            x: &Object<'py>,
            weights: &Object<'py>,
            axis: Option<isize>,
            align: &str,
            skip_nan: bool,
            min_count: Option<isize>,
            device: Option<&Object<'py>>,
        ) -> Result<Object<'py>> {
            weigh(x, weights, $is_mean, Sliding { axis, align, skip_nan, min_count, device })
        }
    };
}

weighted_function! {
    /// The weighted sum `weights @ x[i : i + len(weights)]` at each `i` along an axis, as `numpy.correlate` gives it
    /// for real weights. Complex ones are not conjugated.
    ///
    /// The weights are a vector. A list of them takes the type of a float `x`, and an array is promoted with it as in
    /// `matmul`. With `skip_nan`, a gap counts as zero, unlike in `weighted_mean`. The other arguments are those of
    /// `window_sum`.
    ///
    /// >>> tw.stencil([1.0, 2.0, 4.0, 8.0], [-1, 1])
    /// array([1., 2., 4.])
    stencil, false
}

weighted_function! {
    /// A `stencil` over the sum of the weights whose values are present, or NaN where that is zero.
    ///
    /// >>> tw.weighted_mean([1.0, 2.0, 4.0, 8.0], [1, 3])
    /// array([1.75, 3.5 , 7.  ])
    weighted_mean, true
}

macro_rules! spread_function {
    ($(#[doc = $doc:literal])* $name:ident(x $(, $y:ident)?), $reduction:ident, $signature:literal) => {
        $(#[doc = $doc])*
        #[pyfunction]
        #[pyo3(signature = (x, $($y,)? width, ddof=1, *, axis=None, align="full", skip_nan=false, min_count=None, device=None))]
        #[pyo3(text_signature = $signature)]
        #[allow(clippy::too_many_arguments, reason = "they are Python's keywords")]
        pub fn $name<'py>(
            x: &Object<'py>,
            $($y: &Object<'py>,)?
            width: isize,
            ddof: isize,
            axis: Option<isize>,
            align: &str,
            skip_nan: bool,
            min_count: Option<isize>,
            device: Option<&Object<'py>>,
        ) -> Result<Object<'py>> {
            let sliding = Sliding { axis, align, skip_nan, min_count, device };
            spread(Reduction::$reduction, &[x $(, $y)?], [width, ddof], sliding)
        }
    };
}

spread_function! {
    /// The variance of each window, over its count of values less `ddof`. The other arguments are those of `window_sum`.
    ///
    /// It is never negative, and exactly 0 for equal values. An outlier leaves no trace after it, and a large offset
    /// costs no accuracy. Integers give float64.
    ///
    /// >>> tw.window_var([1.0, 2.0, 4.0, 8.0], 2)
    /// array([0.5, 2. , 8. ])
    window_var(x), Variance,
    "(x, width, ddof=1, *, axis=None, align='full', skip_nan=False, min_count=None, device=None)"
}

spread_function! {
    /// The square root of `window_var`.
    ///
    /// >>> tw.window_std([1.0, 2.0, 4.0, 8.0], 2, ddof=0)
    /// array([0.5, 1. , 2. ])
    window_std(x), Deviation,
    "(x, width, ddof=1, *, axis=None, align='full', skip_nan=False, min_count=None, device=None)"
}

spread_function! {
    /// The covariance of each window of `x` with that of `y`, which broadcast. The other arguments are those of
    /// `window_var`. If NaN is skipped, so is the value beside it.
    ///
    /// >>> tw.window_cov([1.0, 2.0, 4.0, 8.0], [0.0, 2.0, 1.0, 2.0], 2)
    /// array([ 1., -1.,  2.])
    window_cov(x, y), Covariance,
    "(x, y, width, ddof=1, *, axis=None, align='full', skip_nan=False, min_count=None, device=None)"
}

spread_function! {
    /// Pearson's correlation, from -1 to 1, with the arguments of `window_cov`. It does not depend on `ddof`, and is NaN
    /// where either series is flat.
    ///
    /// >>> tw.window_corr([1.0, 2.0, 4.0, 8.0], [0.0, 2.0, 1.0, 2.0], 2)
    /// array([ 1., -1.,  1.])
    window_corr(x, y), Correlation,
    "(x, y, width, ddof=1, *, axis=None, align='full', skip_nan=False, min_count=None, device=None)"
}

/// At each value, the mean of those so far, with weights that shrink with their age, as pandas' `ewm(...).mean()`.
///
/// A NaN or an Inf is a gap: the mean stays as it was, and the earlier weights still shrink. Give one of the three rates.
///
/// Args:
///     x, axis, device: As in `window_sum`.
///     alpha: The share of its weight that a value loses at each step.
///     span: Alpha is `2 / (span + 1)`.
///     halflife: The steps in which a weight halves.
///
/// >>> tw.ewm_mean([3.0, 6.0, 12.0], alpha=0.5)
/// array([3., 5., 9.])
#[pyfunction]
#[pyo3(signature = (x, *, alpha=None, span=None, halflife=None, axis=None, device=None))]
pub fn ewm_mean<'py>(
    x: &Object<'py>,
    alpha: Option<f64>,
    span: Option<f64>,
    halflife: Option<f64>,
    axis: Option<isize>,
    device: Option<&Object<'py>>,
) -> Result<Object<'py>> {
    let decay = match (alpha, span, halflife) {
        (Some(alpha), None, None) => Decay::Alpha(alpha),
        (None, Some(span), None) => Decay::Span(span),
        (None, None, Some(steps)) => Decay::HalfLife(steps),
        _ => return bad_value("give exactly one of `alpha`, `span` and `halflife`".into()),
    };
    let mut call = Call::new(x.py());
    let x = call.operand(x)?;
    let dtype = dtype::for_products(&[x.number])?;
    call.choose_device(device, "auto")?;
    let x = call.read(x, dtype)?;
    let (axis, options) = Sliding { axis, align: "trailing", skip_nan: false, min_count: None, device }.check(&x)?;
    Job { x: &x, axis, options, width: 1, kind: Kind::Decaying(decay) }.run(&call, dtype, dtype)
}

fn spread<'py>(
    reduction: Reduction,
    series: &[&Object<'py>],
    [width, ddof]: [isize; 2],
    sliding: Sliding,
) -> Result<Object<'py>> {
    let mut call = Call::new(series[0].py());
    let operands = series.iter().map(|each| call.operand(each)).collect::<Result<Vec<_>>>()?;
    let dtype = dtype::for_products(&operands.iter().map(|each| each.number).collect::<Vec<_>>())?;
    call.choose_device(sliding.device, "auto")?;
    let arrays = operands.into_iter().map(|each| call.read(each, dtype)).collect::<Result<Vec<_>>>()?;
    let shape = axes::broadcast(&arrays[0].shape(), &arrays[arrays.len() - 1].shape())?;
    let arrays: Vec<_> = arrays.into_iter().map(|each| each.with_batch_shape(&shape, 0)).collect();
    let ((axis, options), kind) = (sliding.check(&arrays[0])?, Kind::Reduced(reduction, arrays.get(1)));
    let (options, width) = (options.ddof(count("ddof", ddof)?), count("width", width)?);
    Job { x: &arrays[0], axis, options, width, kind }.run(&call, dtype, dtype)
}

fn weigh<'py>(x: &Object<'py>, weights: &Object<'py>, is_mean: bool, sliding: Sliding) -> Result<Object<'py>> {
    let mut call = Call::new(x.py());
    let is_list = weights.is_instance_of::<PyList>() || weights.is_instance_of::<PyTuple>();
    let (x, weights) = (call.operand(x)?, call.operand(weights)?);
    let dtype = if is_list {
        dtype::following(x.number, [weights.number].into_iter())
    } else {
        dtype::for_products(&[x.number, weights.number])
    }?;
    let are_integers = !x.number.is_float() && !weights.number.is_float();
    call.choose_device(sliding.device, "auto")?;
    let (x, weights) = (call.read(x, dtype)?, call.read(weights, dtype)?);
    if weights.ndim() != 1 {
        return bad_value(format!("the weights must be a vector, not {}", describe(&weights.shape())));
    }
    let (weights, (axis, options)) = (weights.with_unit_axis(1), sliding.check(&x)?);
    if are_integers {
        let (row, series) = (weights.clone().with_axis_moved(0, 1), x.clone().with_axis_moved(axis, x.ndim() - 1));
        compute!(call, dtype, T: [F64 f64], |place| place.check_exact(&row, &series))?;
    }
    let job = Job { x: &x, axis, options, width: weights.axes()[0].len, kind: Kind::Weighted(&weights, is_mean) };
    job.run(&call, dtype, dtype)
}

fn reduce<'py>(reduction: Reduction, x: &Object<'py>, width: isize, sliding: Sliding) -> Result<Object<'py>> {
    let mut call = Call::new(x.py());
    let operand = call.operand(x)?;
    let dtype = dtype::for_windows(operand.number)?;
    call.choose_device(sliding.device, "auto")?;
    let (x, width) = (call.read(operand, dtype)?, count("width", width)?);
    let (axis, options) = sliding.check(&x)?;
    let output = match reduction {
        Reduction::Sum if !operand.number.is_float() => DType::I64,
        Reduction::Mean if !operand.number.is_float() => DType::F64,
        _ => dtype,
    };
    let result = Job { x: &x, axis, options, width, kind: Kind::Reduced(reduction, None) }.run(&call, dtype, output)?;
    let was_widened = matches!(reduction, Reduction::Min | Reduction::Max) && operand.number != Number::of(dtype);
    match was_widened.then(|| call.host_dtype(operand)).transpose()?.flatten() {
        Some(original) => Ok(result.call_method1("astype", (original,))?),
        None => Ok(result),
    }
}

fn count(name: &str, value: isize) -> Result<usize> {
    usize::try_from(value).or_else(|_| bad_value(format!("`{name}` is {value}, but cannot be negative")))
}

impl Sliding<'_, '_> {
    /// The axis from the front, and the options for series that are rows.
    fn check(&self, x: &Array) -> Result<(usize, WindowOptions)> {
        let (axis, ndim) = (self.axis.unwrap_or(-1), x.ndim() as isize);
        if !(-ndim..ndim).contains(&axis) {
            return Err(AxisError::new_err((axis, ndim)).into());
        }
        Ok((axis.rem_euclid(ndim) as usize, self.options()?))
    }

    fn options(&self) -> Result<WindowOptions> {
        let min_count = self.min_count.map(|least| count("min_count", least)).transpose()?;
        Ok(WindowOptions::new().axis(1).align(self.align.parse()?).skip_nan(self.skip_nan).min_count(min_count))
    }
}

/// Whether the first result for so many rows is NaN, so that a table's integers must become floats.
#[pyfunction]
#[pyo3(signature = (rows, *, width, align="full", skip_nan=false, min_count=None, device=None))]
pub fn starts_with_nan(
    rows: usize,
    width: isize,
    align: &str,
    skip_nan: bool,
    min_count: Option<isize>,
    device: Option<&Object>,
) -> Result<bool> {
    let options = Sliding { axis: None, align, skip_nan, min_count, device }.options()?;
    Ok(align != "full" && tilewright::internal::starts_with_nan(options, count("width", width)?, rows))
}

/// Refuses a table's integers, which are to become floats, if they or their sums may reach `bound`.
#[pyfunction]
pub fn check_exact(bound: f64) -> Result<()> {
    Ok(tilewright::internal::check_exact(
        bound,
        "a gap or a short window needs floats, and the integers or their sums may",
    )?)
}
