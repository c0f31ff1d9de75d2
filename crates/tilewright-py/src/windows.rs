//! Sliding windows and stencils.

use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};
use tilewright::{DType, Element, Float, Mat, MatRef, WindowOptions};

use crate::array::Array;
use crate::axes::describe;
use crate::call::{Call, Object, compute};
use crate::dtype::{self, Number};
use crate::failure::{Result, bad_value};
use crate::home::{Home, Workplace};

pyo3::import_exception!(numpy.exceptions, AxisError);

#[derive(Clone, Copy, PartialEq)]
enum Reduction {
    Sum,
    Mean,
    Min,
    Max,
}

/// What all these functions take beside their arrays.
struct Sliding<'a, 'py> {
    axis: isize,
    align: &'a str,
    skip_nan: bool,
    min_count: Option<isize>,
    device: Option<&'a Object<'py>>,
}

macro_rules! window_function {
    ($(#[doc = $doc:literal])* $name:ident, $reduction:ident) => {
        $(#[doc = $doc])*
        #[pyfunction]
        #[pyo3(signature = (x, width, axis=-1, *, align="full", skip_nan=false, min_count=None, device=None))]
        #[pyo3(text_signature = "(x, width, axis=-1, *, align='full', skip_nan=False, min_count=None, device=None)")]
        pub fn $name<'py>(
            x: &Object<'py>,
            width: isize,
            axis: isize,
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
    ///     width: From 1 to the length `n` of the axis.
    ///     axis: The axis to slide along.
    ///     align: "full" for the `n - width + 1` whole windows; "trailing" or "centered" for a result at each value,
    ///         as in pandas, where what lies beyond the ends counts as NaN.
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
/// `matmul`. The other arguments are those of `window_sum`.
#[pyfunction]
#[pyo3(signature = (x, weights, axis=-1, *, align="full", skip_nan=false, min_count=None, device=None))]
#[pyo3(text_signature = "(x, weights, axis=-1, *, align='full', skip_nan=False, min_count=None, device=None)")]
pub fn stencil<'py>(
    x: &Object<'py>,
    weights: &Object<'py>,
    axis: isize,
    align: &str,
    skip_nan: bool,
    min_count: Option<isize>,
    device: Option<&Object<'py>>,
) -> Result<Object<'py>> {
    let (mut call, sliding) = (Call::new(x.py()), Sliding { axis, align, skip_nan, min_count, device });
    let is_list = weights.is_instance_of::<PyList>() || weights.is_instance_of::<PyTuple>();
    let (x, weights) = (call.operand(x)?, call.operand(weights)?);
    let dtype = dtype::for_products(&[x.number, if is_list { x.number } else { weights.number }])?;
    call.choose_device(device, "auto")?;
    let (x, weights) = (call.read(x, dtype)?, call.read(weights, dtype)?);
    if weights.ndim() != 1 {
        return bad_value(format!("the weights must be a vector, not {}", describe(&weights.shape())));
    }
    let (weights, (axis, options)) = (weights.with_unit_axis(1), sliding.check(&x)?);
    call.export(compute!(call, dtype, T: Float, |place| correlate::<T, _>(place, [&x, &weights], axis, options))?)
}

fn reduce<'py>(reduction: Reduction, x: &Object<'py>, width: isize, sliding: Sliding) -> Result<Object<'py>> {
    let mut call = Call::new(x.py());
    let operand = call.operand(x)?;
    let dtype = dtype::for_windows(operand.number)?;
    call.choose_device(sliding.device, "auto")?;
    let (x, width) = (call.read(operand, dtype)?, count("width", width)?);
    let (axis, options) = sliding.check(&x)?;
    let result = call.export(compute!(call, dtype, T: Element, |place| {
        let device = place.device;
        match reduction {
            Reduction::Sum if dtype == DType::I32 => {
                slide(place, &x, axis, |x| device.window_sum_widened(x, width, options))
            }
            Reduction::Sum => slide::<T, _, _>(place, &x, axis, |x| device.window_sum_with(x, width, options)),
            Reduction::Mean => slide::<T, _, _>(place, &x, axis, |x| device.window_mean_with(x, width, options)),
            Reduction::Min => slide::<T, _, _>(place, &x, axis, |x| device.window_min_with(x, width, options)),
            Reduction::Max => slide::<T, _, _>(place, &x, axis, |x| device.window_max_with(x, width, options)),
        }
    })?)?;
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
        let (axis, ndim) = (self.axis, x.ndim() as isize);
        if !(-ndim..ndim).contains(&axis) {
            return Err(AxisError::new_err((axis, ndim)).into());
        }
        let min_count = self.min_count.map(|least| count("min_count", least)).transpose()?;
        let options = WindowOptions::new().axis(1).align(self.align.parse()?);
        Ok((axis.rem_euclid(ndim) as usize, options.skip_nan(self.skip_nan).min_count(min_count)))
    }
}

fn correlate<T: Float, P: Home>(
    place: &Workplace<P>,
    [x, weights]: [&Array; 2],
    axis: usize,
    options: WindowOptions,
) -> Result<Array> {
    let weights = place.stage(weights, T::DTYPE)?;
    let weights = place.matrix::<T>(&weights)?;
    slide(place, x, axis, |x| place.device.stencil_with(x, weights, options))
}

/// Has `along_rows` work on a matrix with each series in a row.
fn slide<T: Element, U: Element, P: Home>(
    place: &Workplace<P>,
    x: &Array,
    axis: usize,
    along_rows: impl FnOnce(MatRef<T, P>) -> tilewright::Result<Mat<U, P>>,
) -> Result<Array> {
    let last = x.ndim() - 1;
    let x = place.stage(x, T::DTYPE)?.with_axis_moved(axis, last);
    let results = along_rows(place.matrix(&place.grouped(&x, &[0..last, last..last + 1])?)?)?;
    let len = results.cols();
    Ok(Array::owning(results, &x.shape()[..last], &[len]).with_axis_moved(last, axis))
}
