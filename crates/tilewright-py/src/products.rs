//! `matmul` and `gemm`.

use pyo3::prelude::*;
use tilewright::{BatchMut, BatchRef, Complex, DType, Scalar};

use crate::array::Array;
use crate::axes::{self, Axis, Shared, describe};
use crate::call::{Call, Object, Operand, compute};
use crate::dtype::Number;
use crate::failure::{Result, bad_value};
use crate::workplace::{Residence, Workplace};
use crate::{dtype, operands};

/// Alpha and beta.
type Scalars = (Complex<f64>, Complex<f64>);

/// The matrix product `a @ b`, with the shapes and broadcasting of `numpy.matmul`.
///
/// Types are promoted as in NumPy, but integers alone give float64: the exact value, or a `ValueError`. Booleans give
/// booleans. Each real entry's error is at most `(k + 16) * u * (|a| @ |b|)`, where `k` is the inner size.
///
/// Args:
///     a, b: Matrices, vectors, or matrices behind leading batch axes.
///     out: A float array to put the result in. It may overlap an operand.
///     device: "auto" (the default), "cpu", "cuda" or "cuda:N". CUDA arrays are computed where they are.
///     precision: "auto" for the fastest method that keeps the bound, or "native" for plain multiply-adds.
///
/// Returns:
///     `out`, or else a new array: of the operands' library if any is a CUDA array or a tensor, and otherwise of NumPy.
///
/// >>> tw.matmul([[1.0, 2.0], [3.0, 4.0]], [1.0, 1j])
/// array([1.+2.j, 3.+4.j])
#[pyfunction]
#[pyo3(signature = (a, b, out=None, *, device=None, precision="auto"))]
pub fn matmul<'py>(
    a: &Object<'py>,
    b: &Object<'py>,
    out: Option<&Object<'py>>,
    device: Option<&Object>,
    precision: &str,
) -> Result<Object<'py>> {
    operands::check_labels(a, -1, b)?;
    let (mut call, factors) = (Call::new(a.py()), [a, b]);
    let (a, b) = (call.operand(a)?, call.operand(b)?);
    if [a.number, b.number] == [Number::Bool; 2] {
        // A count of true terms may be rounded, but never to zero.
        let [a, b] = factors.map(|factor| call.py.import("numpy")?.call_method1("asarray", (factor, "float32")));
        let any = matmul(&a?, &b?, None, device, precision)?.call_method1("astype", ("bool",))?;
        let Some(out) = out else { return Ok(any) };
        return Ok(call.py.import("numpy")?.call_method1("copyto", (out, any)).map(|_| out.clone())?);
    }
    let target = out.map(|out| call.target(out)).transpose()?;
    let dtype = dtype::for_products(&[a.number, b.number])?;
    call.choose_device(device, precision)?;
    let product = Product::new(call.read(a, dtype)?, call.read(b, dtype)?)?;
    if !a.number.is_float() && !b.number.is_float() {
        let (a, b) = (&product.a, &product.b.clone().transposed());
        compute!(call, dtype, T: [F64 f64], |place| place.check_exact(a, b))?;
    }
    if let Some((out, target)) = out.zip(target) {
        return update(&mut call, dtype, (Complex::ONE, Complex::ZERO), &product, target).map(|()| out.clone());
    }
    if !call.is_on_gpu() && product.batch.is_empty() {
        return call.export(compute!(call, dtype, T: Scalar, |place| product.compute::<T, _>(place))?.into());
    }
    let made = call.allocate(dtype, axes::dense(&product.shape()))?;
    let c = &made.array;
    compute!(call, dtype, T: Scalar, |place| product.update::<T, _>(place, (Complex::ONE, Complex::ZERO), c))?;
    call.export(made)
}

/// Overwrites `c` with `alpha * a @ b + beta * c`, and returns it.
///
/// With `beta = 0` the values of `c` do not matter, and with `alpha = 0` nor do those of `a` and `b`. The arithmetic is
/// in the type that all three arrays promote to. Everything else is as in `matmul`, with `c` as `out`.
///
/// >>> tw.gemm(2, [[1.0, 2.0]], [[3.0], [4.0]], 10, np.ones((1, 1)))
/// array([[32.]])
#[pyfunction]
#[pyo3(signature = (alpha, a, b, beta, c, *, device=None, precision="auto"))]
pub fn gemm<'py>(
    alpha: Complex<f64>,
    a: &Object<'py>,
    b: &Object<'py>,
    beta: Complex<f64>,
    c: &Object<'py>,
    device: Option<&Object>,
    precision: &str,
) -> Result<Object<'py>> {
    operands::check_labels(a, -1, b)?;
    let mut call = Call::new(a.py());
    let (a, b, target) = (call.operand(a)?, call.operand(b)?, call.target(c)?);
    let scalars = if alpha.im == 0.0 && beta.im == 0.0 { target.number } else { Number::Complex(8) };
    let dtype = dtype::for_products(&[a.number, b.number, target.number, scalars])?;
    call.choose_device(device, precision)?;
    let product = Product::new(call.read(a, dtype)?, call.read(b, dtype)?)?;
    update(&mut call, dtype, (alpha, beta), &product, target).map(|()| c.clone())
}

fn update(call: &mut Call, dtype: DType, scalars: Scalars, product: &Product, target: Operand) -> Result<()> {
    let output = call.write(target, dtype)?;
    let c = &output.array;
    compute!(call, dtype, T: Scalar, |place| product.update::<T, _>(place, scalars, c))?;
    output.finish()
}

/// Factors whose shapes agree, with vectors made into matrices.
struct Product {
    a: Array,
    b: Array,
    are_vectors: [bool; 2],
    batch: Vec<usize>,
}

impl Product {
    fn new(a: Array, b: Array) -> Result<Self> {
        let inner =
            |array: &Array, back: usize| array.axes().get(array.ndim().saturating_sub(back)).map(|axis| axis.len);
        if inner(&a, 1).is_none() || inner(&a, 1) != inner(&b, 2) {
            let cause = if a.ndim().min(b.ndim()) == 0 { "a scalar is no matrix" } else { "the inner sizes differ" };
            return bad_value(format!("cannot multiply {} by {}: {cause}", describe(&a.shape()), describe(&b.shape())));
        }
        let are_vectors = [a.ndim() == 1, b.ndim() == 1];
        let (a, b) = (
            if are_vectors[0] { a.with_unit_axis(0) } else { a },
            if are_vectors[1] { b.with_unit_axis(1) } else { b },
        );
        Ok(Self { batch: axes::broadcast(&a.batch_shape(), &b.batch_shape())?, a, b, are_vectors })
    }

    /// The result's rows and its columns. A vector leaves its axis out.
    fn sides(&self) -> [Option<usize>; 2] {
        let [m, n] = [self.a.matrix_shape().0, self.b.matrix_shape().1];
        [(!self.are_vectors[0]).then_some(m), (!self.are_vectors[1]).then_some(n)]
    }

    fn shape(&self) -> Vec<usize> {
        self.batch.iter().copied().chain(self.sides().into_iter().flatten()).collect()
    }

    /// One product, in memory that the library prepares as suits the device that it picks.
    fn compute<T: Scalar, P: Residence>(&self, place: &Workplace<P>) -> Result<Array> {
        let (a, b, [m, n]) = (place.stage(&self.a, T::DTYPE)?, place.stage(&self.b, T::DTYPE)?, self.sides());
        Ok(Array::owning(place.device.matmul(place.matrix::<T>(&a)?, place.matrix(&b)?)?, m.as_slice(), n.as_slice()))
    }

    /// `c` must be writable, and not overlap itself.
    fn update<T: Scalar, P: Residence>(&self, place: &Workplace<P>, scalars: Scalars, c: &Array) -> Result<()> {
        let (shape, sides) = (c.shape(), self.sides());
        let (batch, own) = shape.split_at(shape.len().saturating_sub(sides.iter().flatten().count()));
        if !own.iter().eq(sides.iter().flatten())
            || axes::broadcast(batch, &self.batch).ok().is_none_or(|all| all != batch)
        {
            return bad_value(format!(
                "the product is {}, but the output is {}",
                describe(&self.shape()),
                describe(&shape)
            ));
        }
        let mut c = c.clone();
        for side in (0..2).filter(|&side| self.are_vectors[side]) {
            c = c.with_unit_axis(batch.len() + side);
        }
        let stage = |factor| place.stage(factor, T::DTYPE).map(|factor| factor.with_batch_shape(batch, 2));
        let (a, b) = (stage(&self.a)?, stage(&self.b)?);
        // SAFETY: the output overlaps neither factor, or else a copy takes its place until they have been read.
        unsafe {
            if c.dtype() == T::DTYPE && !c.may_overlap(&a) && !c.may_overlap(&b) {
                return multiply::<T, P>(place, scalars, [&a, &b, &c]);
            }
            let copy = if scalars.1 == Complex::ZERO {
                place.zeros(T::DTYPE, &c.shape())
            } else {
                place.dense_copy(&c, T::DTYPE)
            }?;
            multiply::<T, P>(place, scalars, [&a, &b, &copy])?;
            place.assign(&copy, &c)
        }
    }
}

/// For A, B and C with the same batch axes. The longest is one call, and any others are loops.
///
/// # Safety
/// C must be writable, and overlap neither itself nor the others.
unsafe fn multiply<T: Scalar, P: Residence>(place: &Workplace<P>, scalars: Scalars, arrays: [&Array; 3]) -> Result<()> {
    let ([a, b, c], alpha, beta) = (arrays, T::nearest(scalars.0), T::nearest(scalars.1));
    if c.is_empty() {
        return Ok(());
    }
    let mut outer = axes::merged(arrays.map(|array| array.as_matrices().0));
    let mut matrices = arrays.map(|array| array.as_matrices().1);
    // Matrices that share their B and lie one below the other are one tall matrix.
    let rows = Shared { len: matrices[0][0].len, strides: [matrices[0][0].stride, 0, matrices[2][0].stride] };
    if let Some(last) = outer.pop_if(|last| last.strides[1] == 0 && (rows.len == 1 || last.continues(rows))) {
        for array in [0, 2] {
            let stride = if rows.len == 1 { last.strides[array] } else { rows.strides[array] };
            matrices[array][0] = Axis { len: last.len * rows.len, stride };
        }
    }
    let Shared { len, strides } = axes::take_longest(&mut outer);
    for offsets in axes::offsets(&outer) {
        // SAFETY: these are the arrays' own axes, and the caller sees to the rest.
        unsafe {
            let (a, b) = (place.part(a, offsets[0], matrices[0])?, place.part(b, offsets[1], matrices[1])?);
            let c = place.part_mut(c, offsets[2], matrices[2])?;
            if len == 1 {
                place.device.gemm(alpha, a, b, beta, c)?;
                continue;
            }
            let (a, b) = (BatchRef::from_first(a, len, strides[0]), BatchRef::from_first(b, len, strides[1]));
            place.device.gemm_batched(alpha, a, b, beta, BatchMut::from_first(c, len, strides[2]))?;
        }
    }
    Ok(())
}
