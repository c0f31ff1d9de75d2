//! `correlate`, and the filters of `scipy.ndimage`.

use pyo3::prelude::*;
use tilewright::internal::{Pass, Reduction, filter_into};
use tilewright::{BatchRef, Boundary, DType, GridOptions, Host, MatRef, Scalar};

use crate::array::Array;
use crate::axes::{self, describe};
use crate::call::{Call, Object, Operand, compute};
use crate::dtype;
use crate::failure::{Result, bad_value};
use crate::workplace::{Residence, Workplace};

/// Replaces each cell of a grid with the weighted sum of those around it, as `scipy.ndimage.correlate` does.
///
/// A weight of zero is left out, so it passes no NaN on. float32 stays float32, and integers give float64.
///
/// Args:
///     x: The grid. Axes before those that the weights have are a batch.
///     weights: An array of one to three dimensions. Its centre is at half its shape, rounded down. As in SciPy,
///         complex weights are conjugated.
///     mode: What lies beyond the edges: SciPy's "reflect", "constant", "nearest", "mirror" or "wrap". With "fixed", a cell
///         whose weights would reach beyond an edge keeps its value.
///     cval: The value for "constant".
///     steps: How often to apply the weights. The bits are those of as many single calls.
///     add: A source term, which is added at each step. It is broadcast to the grid's shape.
///     out: A float array to put the result in. It may be `x`.
///     device: As in `matmul`.
///
/// >>> tw.correlate([8.0, 0.0, 0.0, 0.0], [0.5, 0.0, 0.5], mode="fixed", steps=2)
/// array([8., 4., 2., 0.])
#[pyfunction]
#[pyo3(signature = (x, weights, *, mode="reflect", cval=0.0, steps=1, add=None, out=None, device=None))]
#[allow(clippy::too_many_arguments, reason = "they are Python's keywords")]
pub fn correlate<'py>(
    x: &Object<'py>,
    weights: &Object<'py>,
    mode: &str,
    cval: f64,
    steps: isize,
    add: Option<&Object<'py>>,
    out: Option<&Object<'py>>,
    device: Option<&Object>,
) -> Result<Object<'py>> {
    let Ok(steps) = usize::try_from(steps) else {
        return bad_value(format!("steps is {steps}, but must be 0 or more"));
    };
    let (mut call, boundary) = (Call::new(x.py()), Boundary::named(mode, cval)?);
    let (x, weights, add) = (call.operand(x)?, call.operand(weights)?, add.map(|add| call.operand(add)).transpose()?);
    let (target, dtype) = (
        out.map(|out| call.target(out)).transpose()?,
        dtype::following(x.number, [weights].iter().chain(&add).map(|it| it.number))?,
    );
    call.choose_device(device, "auto")?;
    let (x, weights, add) =
        (call.read(x, dtype)?, call.read(weights, dtype)?, add.map(|add| call.read(add, dtype)).transpose()?);
    let (shape, dimensions) = (x.shape(), weights.ndim());
    if !(1..=x.ndim().min(3)).contains(&dimensions) {
        return bad_value(format!(
            "the weights have {dimensions} dimensions, but need 1 to 3, and no more than the grid's {}",
            x.ndim()
        ));
    }
    if let Some(add) =
        add.as_ref().filter(|add| axes::broadcast(&add.shape(), &shape).ok().is_none_or(|both| both != shape))
    {
        return bad_value(format!("`add` has the shape {}, and the grid {}", describe(&add.shape()), describe(&shape)));
    }
    let job = Correlation { x, weights, add, boundary, steps };
    deliver(
        &mut call,
        out.zip(target),
        (dtype, &shape),
        |call, result| compute!(call, dtype, T: Scalar, |place| job.write::<T, _>(place, result)),
    )
}

/// Has `write` fill `out`, or else a new array.
fn deliver<'py>(
    call: &mut Call<'py>,
    out: Option<(&Object<'py>, Operand)>,
    (dtype, shape): (DType, &[usize]),
    write: impl FnOnce(&Call, &Array) -> Result<()>,
) -> Result<Object<'py>> {
    let Some((out, target)) = out else {
        let made = call.allocate(dtype, axes::dense(shape))?;
        return write(call, &made.array).and_then(|()| call.export(made));
    };
    let output = call.write(target, dtype)?;
    if output.array.shape() != shape {
        return bad_value(format!(
            "the output has the shape {}, and the grid {}",
            describe(&output.array.shape()),
            describe(shape)
        ));
    }
    write(call, &output.array).and_then(|()| output.finish()).map(|()| out.clone())
}

/// Grids of three axes that together make up an array, whose last `dimensions` axes must stay apart.
fn stacked(array: &Array, dimensions: usize) -> Option<Vec<Array>> {
    let array = (array.ndim()..4).fold(array.clone(), |array, _| array.with_unit_axis(0));
    let last = array.ndim() - 1;
    let grids = match dimensions {
        3 => array.grouped(&[0..last - 2, last - 2..last - 1, last - 1..last, last..last + 1]),
        _ => array.grouped(&[0..0, 0..last - 1, last - 1..last, last..last + 1]),
    }?;
    Some((0..grids.axes()[0].len).map(|index| grids.member(index)).collect())
}

/// Calls `write` with each grid of the `inputs`, and that of the output, which stands in a copy if it cannot be written
/// as it is.
fn for_each_grid<T: Scalar, P: Residence>(
    place: &Workplace<P>,
    (inputs, output): (&[Array], &Array),
    dimensions: usize,
    write: impl Fn(&[BatchRef<T, P>], tilewright::BatchMut<T, P>) -> Result<()>,
) -> Result<()> {
    if output.is_empty() {
        return Ok(());
    }
    let is_usable = output.dtype() == T::DTYPE && !inputs.iter().any(|input| input.may_overlap(output));
    let Some(targets) = stacked(output, dimensions).filter(|_| is_usable) else {
        let copy = place.zeros(T::DTYPE, &output.shape())?;
        // SAFETY: the output is writable, and the inputs are no longer in use.
        return for_each_grid(place, (inputs, &copy), dimensions, write)
            .and_then(|()| unsafe { place.assign(&copy, output) });
    };
    let of_copy =
        |input: &Array| Ok(stacked(&place.dense_copy(input, T::DTYPE)?, dimensions).expect("dense axes merge"));
    let inputs = inputs
        .iter()
        .map(|input| stacked(input, dimensions).map_or_else(|| of_copy(input), Ok))
        .collect::<Result<Vec<_>>>()?;
    targets.iter().enumerate().try_for_each(|(index, target)| {
        let grids = inputs.iter().map(|grids| place.batch(&grids[index])).collect::<Result<Vec<_>>>()?;
        // SAFETY: the output is writable, and overlaps neither itself nor an input.
        write(&grids, unsafe { place.batch_mut(target) }?)
    })
}

struct Correlation {
    x: Array,
    weights: Array,
    add: Option<Array>,
    boundary: Boundary,
    steps: usize,
}

impl Correlation {
    fn write<T: Scalar, P: Residence>(&self, place: &Workplace<P>, output: &Array) -> Result<()> {
        let values = match self.weights.is_on_gpu() {
            true => place.to_vec::<T>(&place.stage(&self.weights, T::DTYPE)?),
            false => Workplace::<Host>::new(place.device).to_vec(&self.weights),
        }?;
        let len = |back: usize| self.weights.axes().iter().rev().nth(back).map_or(1, |axis| axis.len);
        let weights = BatchRef::stacked(MatRef::row_major(&values, len(2) * len(1), len(0))?.conj(), len(2))?;
        let staged = |array: &Array| Ok(place.stage(array, T::DTYPE)?.with_batch_shape(&output.shape(), 0));
        let inputs = [&self.x].into_iter().chain(&self.add).map(staged).collect::<Result<Vec<_>>>()?;
        for_each_grid(place, (&inputs, output), self.weights.ndim(), |grids, output| {
            let options = GridOptions::new().boundary(self.boundary).steps(self.steps);
            Ok(place.device.correlate_into(
                grids[0],
                weights,
                grids.get(1).map_or(options, |add| options.source(add)),
                output,
            )?)
        })
    }
}

/// A value for each of the filtered axes, from one for all or a sequence.
fn each<'py, V: Clone + for<'a> FromPyObject<'a, 'py>>(
    name: &str,
    values: &Object<'py>,
    count: usize,
) -> Result<Vec<V>> {
    let all = values.extract::<V>().map(|one| vec![one; count]).or_else(|_| values.extract::<Vec<V>>());
    match all {
        Ok(all) if all.len() == count => Ok(all),
        _ => bad_value(format!("`{name}` is {values}, but must be a number of its kind, or {count} of them")),
    }
}

/// What all filters take.
struct Filter<'a, 'py> {
    x: &'a Object<'py>,
    boundary: Boundary,
    axes: Option<&'a Object<'py>>,
    out: Option<&'a Object<'py>>,
    device: Option<&'a Object<'py>>,
}

impl<'py> Filter<'_, 'py> {
    /// `passes` gives those for so many axes.
    fn apply(self, passes: impl FnOnce(usize) -> Result<Vec<Pass>>) -> Result<Object<'py>> {
        let mut call = Call::new(self.x.py());
        let (x, target) = (call.operand(self.x)?, self.out.map(|out| call.target(out)).transpose()?);
        let dtype = dtype::for_solving(&[x.number])?;
        call.choose_device(self.device, "auto")?;
        let (x, none) = (call.read(x, dtype)?, Pass::Window(Reduction::Mean, 1));
        let named =
            |axes: &Object| axes.extract::<isize>().map(|one| vec![one]).or_else(|_| axes.extract::<Vec<isize>>());
        let filtered = self.axes.map_or_else(|| Ok((0..x.ndim() as isize).collect()), named)?;
        let mut all = vec![None; x.ndim()];
        for (&axis, pass) in filtered.iter().zip(passes(filtered.len())?) {
            let place = usize::try_from(if axis < 0 { axis + x.ndim() as isize } else { axis }).ok();
            let Some(slot @ None) = place.and_then(|place| all.get_mut(place)) else {
                return bad_value(format!("axis {axis} is named twice, or is not among the grid's {}", x.ndim()));
            };
            *slot = Some(pass).filter(|pass| !pass.does_nothing()).or(Some(none));
        }
        // The axes that are not filtered go first, as a batch, unless they are among the last three.
        let mut order: Vec<_> = (0..x.ndim()).collect();
        let is_filtered = |axis: &usize| all[*axis].is_some_and(|pass| pass != none);
        if order.iter().rev().skip(3).any(is_filtered) {
            order.sort_by_key(is_filtered);
        }
        if order.iter().rev().skip(3).any(is_filtered) {
            return bad_value("a filter takes at most three axes; name them with `axes`".into());
        }
        let pass = |back: usize| order.iter().rev().nth(back).and_then(|&axis| all[axis]).unwrap_or(none);
        let (passes, boundary, order) = ([pass(2), pass(1), pass(0)], self.boundary, &order);
        deliver(&mut call, self.out.zip(target), (dtype, &x.shape()), |call, result| {
            compute!(call, dtype, T: Scalar, |place| {
                let (input, result) = (place.stage(&x, dtype)?.permuted(order), result.clone().permuted(order));
                for_each_grid::<T, _>(place, (&[input], &result), if passes[0] == none { 2 } else { 3 }, |grids, output| {
                    Ok(filter_into(place.device, grids[0], passes, boundary, output)?)
                })
            })
        })
    }
}

/// Blurs a grid with a Gaussian, or one of its derivatives, as `scipy.ndimage.gaussian_filter` does.
///
/// Args:
///     x: The grid. float32 stays float32, and integers give float64.
///     sigma: The standard deviation in cells: one for all axes, or one for each.
///     order: The order of the derivative, likewise.
///     mode, cval, out, device: As in `correlate`, but there is no "fixed".
///     truncate: The weights end at so many standard deviations.
///     axes: The axes to filter, at most three. The default is all of them.
///
/// >>> tw.gaussian_filter([0.0, 0.0, 1.0, 0.0, 0.0], 0.5).round(3)
/// array([0.   , 0.106, 0.787, 0.106, 0.   ])
#[pyfunction]
#[pyo3(signature = (x, sigma, order=None, *, mode="reflect", cval=0.0, truncate=4.0, axes=None, out=None, device=None))]
#[allow(clippy::too_many_arguments, reason = "they are Python's keywords")]
pub fn gaussian_filter<'py>(
    x: &Object<'py>,
    sigma: &Object<'py>,
    order: Option<&Object<'py>>,
    mode: &str,
    cval: f64,
    truncate: f64,
    axes: Option<&Object<'py>>,
    out: Option<&Object<'py>>,
    device: Option<&Object<'py>>,
) -> Result<Object<'py>> {
    Filter { x, boundary: Boundary::named(mode, cval)?, axes, out, device }.apply(|count| {
        let orders = order.map_or(Ok(vec![0u8; count]), |order| each("order", order, count))?;
        let passes = each("sigma", sigma, count)?.into_iter().zip(orders);
        Ok(passes.map(|(sigma, order)| Pass::Gaussian { sigma, order: order.into(), truncate }).collect())
    })
}

macro_rules! window_filter {
    ($(#[$doc:meta])* $name:ident, $reduction:ident) => {
        $(#[$doc])*
        #[pyfunction]
        #[pyo3(signature = (x, size, *, mode="reflect", cval=0.0, axes=None, out=None, device=None))]
        pub fn $name<'py>(
            x: &Object<'py>,
            size: &Object<'py>,
            mode: &str,
            cval: f64,
            axes: Option<&Object<'py>>,
            out: Option<&Object<'py>>,
            device: Option<&Object<'py>>,
        ) -> Result<Object<'py>> {
            Filter { x, boundary: Boundary::named(mode, cval)?, axes, out, device }.apply(|count| {
                Ok(each("size", size, count)?.into_iter().map(|size| Pass::Window(Reduction::$reduction, size)).collect())
            })
        }
    };
}

window_filter! {
    /// The mean of a box around each cell, as `scipy.ndimage.uniform_filter` gives it, at the same cost for any size.
    ///
    /// `size` is one length for all axes, or one for each. The other arguments are as in `gaussian_filter`.
    ///
    /// >>> tw.uniform_filter([0.0, 3.0, 0.0, 6.0], 3, mode="wrap")
    /// array([3., 1., 3., 2.])
    uniform_filter, Mean
}
window_filter! {
    /// As `uniform_filter`, for the least value. A box that holds a NaN gives NaN.
    ///
    /// >>> tw.minimum_filter([5.0, 3.0, 4.0, 6.0], 3)
    /// array([3., 3., 3., 4.])
    minimum_filter, Min
}
window_filter! {
    /// As `uniform_filter`, for the greatest value. A box that holds a NaN gives NaN.
    ///
    /// >>> tw.maximum_filter([5.0, 3.0, 4.0, 6.0], 3)
    /// array([5., 5., 6., 6.])
    maximum_filter, Max
}
