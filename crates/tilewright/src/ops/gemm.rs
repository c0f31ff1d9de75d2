//! Matrix products.

use crate::backend::{Backend, View, ViewMut};
use crate::device::Work;
use crate::primitive::{Gemm, Sizes};
use crate::{Device, Error, Float, Mat, MatMut, Operand, Place, Result};

impl Device {
    /// The product `a * b`, which lives where the operands do. On a GPU the call does not wait for it.
    ///
    /// Barring overflow and underflow, each entry is within `(k + 16) * u * (|a| * |b|)` of the true one.
    pub fn matmul<T: Float, P: Place>(
        &self,
        a: impl Operand<Elem = T, Place = P>,
        b: impl Operand<Elem = T, Place = P>,
    ) -> Result<Mat<T, P>> {
        let (a, b) = (a.as_view().placed(), b.as_view().placed());
        let (m, n) = product_shape(a.shape(), b.shape())?;
        let backend = self.backend(&[a.location(), b.location()], work::<T>((m, a.cols(), n)))?;
        let mut c = backend.allocate(m, n)?;
        multiply(&backend, Gemm { alpha: T::one(), a, b, beta: T::zero(), c: c.view_mut() })?;
        c.into_place()
    }

    /// `c = alpha * a * b + beta * c`. With `beta = 0`, `c` is not read; with `alpha = 0`, `a` and `b` are not.
    ///
    /// ```
    /// use tilewright::{Device, MatMut, MatRef};
    ///
    /// let a = MatRef::row_major(&[1.0, 2.0, 3.0, 4.0], 2, 2)?;
    /// let mut c = [1.0, 1.0];
    /// Device::cpu().gemm(2.0, a, &[1.0, 1.0], -1.0, MatMut::column(&mut c))?;
    /// assert_eq!(c, [5.0, 13.0]);
    /// # Ok::<(), tilewright::Error>(())
    /// ```
    ///
    /// The borrow rules keep the output apart from the inputs:
    ///
    /// ```compile_fail,E0502
    /// let mut a = tilewright::Mat::<f64>::zeros(2, 2).unwrap();
    /// tilewright::Device::cpu().gemm(1.0, &a, &a, 0.0, a.view_mut());
    /// ```
    pub fn gemm<T: Float, P: Place>(
        &self,
        alpha: T,
        a: impl Operand<Elem = T, Place = P>,
        b: impl Operand<Elem = T, Place = P>,
        beta: T,
        c: MatMut<'_, T, P>,
    ) -> Result<()> {
        let (mut a, mut b, mut c): (View<T>, View<T>, ViewMut<T>) =
            (a.as_view().placed(), b.as_view().placed(), c.placed());
        let (m, n) = product_shape(a.shape(), b.shape())?;
        if c.shape() != (m, n) {
            return Err(Error::Shape(format!("the product is {m}×{n}, but C is {}×{}", c.rows(), c.cols())));
        }
        if alpha.is_zero() {
            (a, b) = (a.sub(0..m, 0..0), b.sub(0..0, 0..n));
        }
        let backend = self.backend(&[a.location(), b.location(), c.view().location()], work::<T>((m, a.cols(), n)))?;
        if c.view().location() == backend.location() {
            return multiply(&backend, Gemm { alpha, a, b, beta, c });
        }
        let mut staged = Mat::allocate(backend.location(), m, n, c.layout().nearest_order())?;
        if !beta.is_zero() {
            staged.view_mut().copy_from(&c)?;
        }
        multiply(&backend, Gemm { alpha, a, b, beta, c: staged.view_mut() })?;
        c.copy_from(staged)
    }
}

pub(super) fn product_shape((m, k): (usize, usize), (rows, n): (usize, usize)) -> Result<(usize, usize)> {
    if k != rows {
        return Err(Error::Shape(format!("cannot multiply {m}×{k} by {rows}×{n}: the inner sizes differ")));
    }
    Ok((m, n))
}

pub(super) fn work<T: Float>((m, k, n): Sizes) -> Work {
    let (m, k, n) = (m as f64, k as f64, n as f64);
    Work { flops: 2.0 * m * k * n, bytes: (m * k + k * n + m * n) * size_of::<T>() as f64 }
}

/// Runs a product whose `c` is already with the back end.
fn multiply<T: Float>(backend: &Backend, product: Gemm<T, crate::Resident>) -> Result<()> {
    let (a, b) = (backend.stage(product.a)?, backend.stage(product.b)?);
    backend.gemm(Gemm { a: a.view(), b: b.view(), ..product })
}
