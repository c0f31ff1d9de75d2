//! Sliding windows and stencils.

use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};
use tilewright::internal::{Reduction, Series, results_for};
use tilewright::{DType, Element, WindowOptions};

use crate::array::Array;
use crate::axes::{self, Axis, describe};
use crate::call::{Call, Object, compute};
use crate::dtype::{self, Number};
use crate::failure::{Result, bad_value};
use crate::operands;
use crate::workplace::{Residence, Workplace};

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
    window_sum, Sum
}

window_function! {
    /// The mean of each window, with the arguments of `window_sum`. Integers give float64.
    window_mean, Mean
}

window_function! {
    /// The least value of each window, with the arguments of `window_sum`. It has the type of `x`.
    window_min, Min
}

window_function! {
    /// The greatest value of each window, with the arguments of `window_sum`. It has the type of `x`.
    window_max, Max
}

/// The weighted sum `weights @ x[i : i + len(weights)]` at each `i` along an axis, as `numpy.correlate` gives it.
///
/// The weights are a vector. A list of them takes the type of a float `x`, and an array is promoted with it as in
/// `matmul`. With `skip_nan`, a gap counts as zero. The other arguments are those of `window_sum`.
#[pyfunction]
#[pyo3(signature = (x, weights, axis=None, *, align="full", skip_nan=false, min_count=None, device=None))]
#[pyo3(text_signature = "(x, weights, axis=None, *, align='full', skip_nan=False, min_count=None, device=None)")]
pub fn stencil<'py>(
    x: &Object<'py>,
    weights: &Object<'py>,
    axis: Option<isize>,
    align: &str,
    skip_nan: bool,
    min_count: Option<isize>,
    device: Option<&Object<'py>>,
) -> Result<Object<'py>> {
    let (mut call, sliding) = (Call::new(x.py()), Sliding { axis, align, skip_nan, min_count, device }.for_series(x)?);
    let is_list = weights.is_instance_of::<PyList>() || weights.is_instance_of::<PyTuple>();
    let (x, weights) = (call.operand(x)?, call.operand(weights)?);
    let dtype = dtype::for_products(&[x.number, if is_list { x.number } else { weights.number }])?;
    let are_integers = !x.number.is_float() && !weights.number.is_float();
    call.choose_device(device, "auto")?;
    let (x, weights) = (call.read(x, dtype)?, call.read(weights, dtype)?);
    if weights.ndim() != 1 {
        return bad_value(format!("the weights must be a vector, not {}", describe(&weights.shape())));
    }
    let (weights, (axis, options)) = (weights.with_unit_axis(1), sliding.check(&x)?);
    if are_integers {
        let (row, series) = (weights.clone().with_axis_moved(0, 1), x.clone().with_axis_moved(axis, x.ndim() - 1));
        compute!(call, dtype, T: Float, |place| place.check_exact(&row, &series))?;
    }
    let job =
        Job { x: &x, axis, options, width: weights.axes()[0].len, reduction: Reduction::Sum, weights: Some(&weights) };
    job.run(&call, dtype, dtype)
}

fn reduce<'py>(reduction: Reduction, x: &Object<'py>, width: isize, sliding: Sliding) -> Result<Object<'py>> {
    let (mut call, sliding) = (Call::new(x.py()), sliding.for_series(x)?);
    let operand = call.operand(x)?;
    let dtype = dtype::for_windows(operand.number)?;
    call.choose_device(sliding.device, "auto")?;
    let (x, width) = (call.read(operand, dtype)?, count("width", width)?);
    let (axis, options) = sliding.check(&x)?;
    let output = match reduction {
        Reduction::Sum if !operand.number.is_float() => DType::I64,
        Reduction::Mean if !operand.number.is_float() => DType::F64,
        Reduction::Sum | Reduction::Mean | Reduction::Min | Reduction::Max => dtype,
    };
    let result = Job { x: &x, axis, options, width, reduction, weights: None }.run(&call, dtype, output)?;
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
    /// With the axis that suits `x`, unless one was given.
    fn for_series(self, x: &Object) -> Result<Self> {
        let is_down = self.axis.is_none() && operands::is_table(x)?;
        Ok(Self { axis: self.axis.or(is_down.then_some(0)), ..self })
    }

    /// The axis from the front, and the options for series that are rows.
    fn check(&self, x: &Array) -> Result<(usize, WindowOptions)> {
        let (axis, ndim) = (self.axis.unwrap_or(-1), x.ndim() as isize);
        if !(-ndim..ndim).contains(&axis) {
            return Err(AxisError::new_err((axis, ndim)).into());
        }
        let min_count = self.min_count.map(|least| count("min_count", least)).transpose()?;
        let options = WindowOptions::new().axis(1).align(self.align.parse()?);
        Ok((axis.rem_euclid(ndim) as usize, options.skip_nan(self.skip_nan).min_count(min_count)))
    }
}

/// A window along one axis. With `weights`, it is their sum.
struct Job<'a> {
    x: &'a Array,
    axis: usize,
    options: WindowOptions,
    width: usize,
    reduction: Reduction,
    weights: Option<&'a Array>,
}

impl Job<'_> {
    fn run<'py>(&self, call: &Call<'py>, input: DType, output: DType) -> Result<Object<'py>> {
        let made = call.is_on_gpu().then(|| call.allocate(output, self.result_axes())).transpose()?;
        let target = made.as_ref().map(|made| &made.array);
        let found = compute!(call, input, T: Element, |place| with_type!(output, U: Element, self.slide::<T, U, _>(place, target)))?;
        call.export(made.unwrap_or_else(|| found.into()))
    }

    /// The results lie as the series do, so that neighbouring threads reach neighbouring values of both.
    fn result_axes(&self) -> Vec<Axis> {
        let (last, mut shape) = (self.x.ndim() - 1, self.x.shape());
        shape[self.axis] = results_for(self.options, self.width, shape[self.axis]);
        let grouped = self.x.clone().with_axis_moved(self.axis, last).grouped(&[0..last, last..last + 1]);
        let are_side_by_side =
            grouped.is_some_and(|x| x.axes()[0].len > 1 && x.axes()[0].stride.abs() < x.axes()[1].stride.abs());
        let mut order: Vec<_> = (0..=last).filter(|&axis| axis != self.axis).collect();
        order.insert(if are_side_by_side { 0 } else { last }, self.axis);
        axes::dense_in(&shape, &order)
    }

    /// Gives `target` with the results in it, or else a new array.
    fn slide<T: Element, U: Element, P: Residence>(
        &self,
        place: &Workplace<P>,
        target: Option<&Array>,
    ) -> Result<Array> {
        let last = self.x.ndim() - 1;
        let x = place.stage(self.x, T::DTYPE)?.with_axis_moved(self.axis, last);
        let (rows, weights) = (
            place.grouped(&x, &[0..last, last..last + 1])?,
            self.weights.map(|weights| place.stage(weights, T::DTYPE)).transpose()?,
        );
        let series = match &weights {
            Some(weights) => Series::weighted(place.matrix::<T>(&rows)?, place.matrix(weights)?, self.options)?,
            None => Series::reduced(place.matrix(&rows)?, self.reduction, self.width, self.options)?,
        };
        let Some(target) = target else {
            let results = series.results::<U, P>(place.device)?;
            let len = results.cols();
            return Ok(Array::owning(results, &x.shape()[..last], &[len]).with_axis_moved(last, self.axis));
        };
        let moved = target.clone().with_axis_moved(self.axis, last);
        // SAFETY: the target is new.
        series.write::<U, P>(place.device, unsafe { place.matrix_mut(&moved, last) }?)?;
        Ok(target.clone())
    }
}
