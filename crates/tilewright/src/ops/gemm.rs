//! Matrix products.

use crate::backend::Backend;
use crate::choice::Work;
use crate::primitive::{Gemm, Sizes};
use crate::streaming::Reason;
use crate::trace::{self, HostSpan};
use crate::transfer::overwriting;
use crate::view::Location;
use crate::{Device, Error, Float, Mat, MatMut, Operand, Place, Resident, Result, cpu};

impl Device {
    /// The product `a * b`, which lives where the operands do. On a GPU the call does not wait for it.
    ///
    /// Barring overflow and underflow, each entry is within `(k + 16) * u * (|a| * |b|)` of the true one.
    ///
    /// ```
    /// use tilewright::{Device, MatRef};
    ///
    /// let a = MatRef::row_major(&[1.0, 2.0, 3.0, 4.0], 2, 2)?;
    /// assert_eq!(Device::auto().matmul(a, &[1.0, 1.0])?.as_slice(), [3.0, 7.0]);
    /// # Ok::<(), tilewright::Error>(())
    /// ```
    pub fn matmul<T: Float, P: Place>(
        &self,
        a: impl Operand<Elem = T, Place = P>,
        b: impl Operand<Elem = T, Place = P>,
    ) -> Result<Mat<T, P>> {
        let (a, b) = (a.as_view().placed(), b.as_view().placed());
        let (m, n) = product_shape(a.shape(), b.shape())?;
        let _span = span::<T>((m, a.cols(), n), 1);
        let backend =
            self.product_backend::<P>(&[a.location(), b.location()], Work::product::<T>((m, a.cols(), n), false))?;
        let mut c = backend.allocate(m, n)?;
        multiply(&backend, Gemm { alpha: T::one(), a, b, beta: T::zero(), c: c.view_mut() })?;
        backend.mover.deliver(c)
    }

    /// `c = alpha * a * b + beta * c`. With `beta = 0`, `c` is not read; with `alpha = 0`, `a` and `b` are not.
    /// If a GPU fails on the way, a `c` in host memory is unchanged unless the error is [`Error::PartlyWritten`].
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
    #[inline]
    pub fn gemm<T: Float, P: Place>(
        &self,
        alpha: T,
        a: impl Operand<Elem = T, Place = P>,
        b: impl Operand<Elem = T, Place = P>,
        beta: T,
        c: MatMut<'_, T, P>,
    ) -> Result<()> {
        let (a, b) = (a.as_view(), b.as_view());
        let is_on_host = [a.location(), b.location(), c.view().location()] == [Location::Host; 3];
        let product = Gemm { alpha, a, b, beta, c };
        match self
            .isa_for_small_calls()
            .filter(|_| is_on_host && a.cols() == b.rows() && product.c.shape() == (a.rows(), b.cols()))
        {
            Some(isa) => {
                cpu::gemm_if_small(isa, product.placed()).map_or(Ok(()), |large| self.any_gemm::<T, P>(large.placed()))
            }
            None => self.any_gemm::<T, P>(product.placed()),
        }
    }

    #[inline(never)]
    fn any_gemm<T: Float, P: Place>(&self, product: Gemm<T, Resident>) -> Result<()> {
        let Gemm { alpha, mut a, mut b, beta, c } = product;
        let (m, n) = product_shape(a.shape(), b.shape())?;
        if c.shape() != (m, n) {
            return Err(Error::Shape(format!("the product is {m}×{n}, but C is {}×{}", c.rows(), c.cols())));
        }
        if alpha.is_zero() {
            (a, b) = (a.sub(0..m, 0..0), b.sub(0..0, 0..n));
        }
        let (_span, work) = (span::<T>((m, a.cols(), n), 1), Work::product::<T>((m, a.cols(), n), !beta.is_zero()));
        let backend = self.product_backend::<P>(&[a.location(), b.location(), c.view().location()], work)?;
        if c.view().location() == backend.location() {
            return overwriting(|| multiply(&backend, Gemm { alpha, a, b, beta, c }));
        }
        let order = c.layout().nearest_order();
        let mut staged = match beta.is_zero() {
            true => backend.allocate_in((m, n), order)?,
            false => backend.copy_of(c.view(), order)?,
        };
        multiply(&backend, Gemm { alpha, a, b, beta, c: staged.view_mut() })?;
        overwriting(|| backend.mover.copy(staged.view(), c))
    }

    pub(super) fn product_backend<P: Place>(&self, locations: &[Location], work: Work) -> Result<Backend> {
        let backend = self.backend(locations, work)?;
        if P::IS_HOST { backend.for_operands(locations, Reason::Speed, work.held_bytes) } else { Ok(backend) }
    }
}

pub(super) fn span<T: Float>((m, k, n): Sizes, count: usize) -> Option<HostSpan> {
    let times = || if count == 1 { String::new() } else { format!(", {count} times") };
    trace::host_span(|| format!("product {} {m}×{k}×{n}{}", T::DTYPE, times()))
}

pub(super) fn product_shape((m, k): (usize, usize), (rows, n): (usize, usize)) -> Result<(usize, usize)> {
    if k != rows {
        return Err(Error::Shape(format!("cannot multiply {m}×{k} by {rows}×{n}: the inner sizes differ")));
    }
    Ok((m, n))
}

/// Runs a product whose `c` is already with the back end.
fn multiply<T: Float>(backend: &Backend, product: Gemm<T, Resident>) -> Result<()> {
    let (a, b) = (backend.stage(product.a)?, backend.stage(product.b)?);
    backend.gemm(Gemm { a: a.view(), b: b.view(), ..product })
}
