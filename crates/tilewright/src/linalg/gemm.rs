//! Matrix products, one or a batch.

use super::symmetric;
use crate::core::primitive::{Above, BatchedGemm, Gemm};
use crate::core::view::Location;
use crate::core::{Views, trace};
use crate::exec::cost::Work;
use crate::exec::stage::Exec;
use crate::exec::stage::overwriting;
use crate::{BatchMut, BatchRef, Device, Error, Mat, MatMut, Operand, Order, Place, Resident, Result, Scalar};

impl Device {
    /// The product `a * b`, which lives where the operands do. On a GPU the call does not wait for it.
    ///
    /// Barring overflow and underflow, each entry is within `(k + 16) * u * (|a| * |b|)` of the true one.
    /// For complex entries the bound is `√2 * (2 * k + 20) * u * (|a| * |b|)`, in moduli. If `b` is `a.t()` or
    /// `a.adjoint()`, only one triangle is computed, and the result is exactly symmetric or Hermitian.
    ///
    /// ```
    /// use tilewright::{Device, MatRef};
    ///
    /// let a = MatRef::row_major(&[1.0, 2.0, 3.0, 4.0], 2, 2)?;
    /// assert_eq!(Device::auto().matmul(a, &[1.0, 1.0])?.as_slice(), [3.0, 7.0]);
    /// # Ok::<(), tilewright::Error>(())
    /// ```
    pub fn matmul<T: Scalar, P: Place>(
        &self,
        a: impl Operand<Elem = T, Place = P>,
        b: impl Operand<Elem = T, Place = P>,
    ) -> Result<Mat<T, P>> {
        self.matmul_batched(BatchRef::single(a.as_view()), BatchRef::single(b.as_view()))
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
    pub fn gemm<T: Scalar, P: Place>(
        &self,
        alpha: T,
        a: impl Operand<Elem = T, Place = P>,
        b: impl Operand<Elem = T, Place = P>,
        beta: T,
        c: MatMut<'_, T, P>,
    ) -> Result<()> {
        let (a, b) = (a.as_view(), b.as_view());
        let is_on_host = [a.location(), b.location(), c.view().location()] == [Location::Host; 3];
        let agrees = a.cols() == b.rows() && c.shape() == (a.rows(), b.cols());
        let product = Gemm { alpha, a, b, beta, c };
        let left = if is_on_host && agrees {
            self.gemm_if_small(product.placed()).map(Gemm::placed)
        } else {
            Some(product.placed())
        };
        left.map_or(Ok(()), |product| self.update(BatchedGemm::single(product)))
    }

    /// The products `a[i] * b[i]`, one below the other in one matrix, which lives where the operands do.
    ///
    /// ```
    /// use tilewright::{BatchRef, Device, MatRef};
    ///
    /// let rows = BatchRef::stacked(MatRef::row_major(&[1.0, 2.0, 3.0, 4.0], 2, 2)?, 2)?;
    /// assert_eq!(Device::cpu().matmul_batched(rows, rows.t())?.as_slice(), [5.0, 25.0]);
    /// # Ok::<(), tilewright::Error>(())
    /// ```
    pub fn matmul_batched<T: Scalar, P: Place>(
        &self,
        a: BatchRef<'_, T, P>,
        b: BatchRef<'_, T, P>,
    ) -> Result<Mat<T, P>> {
        let (a, b, len) = (a.placed(), b.placed(), a.len());
        let (m, n) = product_shape(a, b)?;
        self.run_products(a, b, (a.location(), false), |exec| {
            let mut c = exec.allocate_at(a.location(), (m.saturating_mul(len), n), Order::RowMajor)?;
            multiply(exec, BatchedGemm { alpha: T::one(), a, b, beta: T::zero(), c: c.members_mut(len) }).map(|()| c)
        })
    }

    /// `c[i] = alpha * a[i] * b[i] + beta * c[i]` for each `i`, with the promises of [`gemm`](Self::gemm).
    pub fn gemm_batched<T: Scalar, P: Place>(
        &self,
        alpha: T,
        a: BatchRef<'_, T, P>,
        b: BatchRef<'_, T, P>,
        beta: T,
        c: BatchMut<'_, T, P>,
    ) -> Result<()> {
        self.update(BatchedGemm { alpha, a, b, beta, c }.placed())
    }

    #[inline(never)]
    fn update<T: Scalar>(
        &self,
        BatchedGemm { alpha, mut a, mut b, beta, mut c }: BatchedGemm<T, Resident>,
    ) -> Result<()> {
        let ((m, n), len, (rows, cols)) = (product_shape(a, b)?, a.len(), c.shape());
        if (c.len(), (rows, cols)) != (len, (m, n)) {
            return Err(Error::Shape(match (len, c.len()) {
                (1, 1) => format!("the product is {m}×{n}, but C is {rows}×{cols}"),
                (len, other) => format!("there are {len} products of {m}×{n}, but C has {other} of {rows}×{cols}"),
            }));
        }
        if alpha.is_zero() {
            (a, b) = (a.block(0..m, 0..0), b.block(0..0, 0..n));
        }
        self.run_products(a, b, (c.view().location(), !beta.is_zero()), |exec| {
            overwriting(|| multiply(exec, BatchedGemm { alpha, a, b, beta, c: c.view_mut() }))
        })
    }

    fn run_products<T: Scalar, R>(
        &self,
        a: Views<T>,
        b: Views<T>,
        (c, reads_c): (Location, bool),
        call: impl FnMut(&Exec) -> Result<R>,
    ) -> Result<R> {
        let ((m, k), n, len) = (a.shape(), b.shape().1, a.len());
        let times = || if len == 1 { String::new() } else { format!(", {len} times") };
        let _span = trace::host_span(|| format!("product {} {m}×{k}×{n}{}", T::DTYPE, times()));
        let is_symmetric = !reads_c && symmetric::symmetry(a, b).is_some();
        let work =
            if is_symmetric { Work::symmetric_product::<T>(m, k) } else { Work::product::<T>((m, k, n), reads_c) };
        self.run(work.times(len), &[a.location(), b.location(), c], call)
    }
}

fn product_shape<T: Scalar>(a: Views<T>, b: Views<T>) -> Result<(usize, usize)> {
    let ((m, k), (rows, n)) = (a.shape(), b.shape());
    if a.len() != b.len() {
        return Err(Error::Shape(format!("cannot multiply a batch of {} by a batch of {}", a.len(), b.len())));
    }
    if k != rows {
        return Err(Error::Shape(format!("cannot multiply {m}×{k} by {rows}×{n}: the inner sizes differ")));
    }
    Ok((m, n))
}

/// For operands that live anywhere.
#[inline(never)]
fn multiply<T: Scalar>(exec: &Exec, BatchedGemm { alpha, a, b, beta, c }: BatchedGemm<T, Resident>) -> Result<()> {
    if c.has_no_entries() {
        return Ok(());
    }
    // A complex alpha would make a Hermitian product an ordinary one.
    let keeps = |&above: &Above| beta.is_zero() && (above == Above::Mirrored || alpha == alpha.conjugate());
    if let Some(above) = symmetric::symmetry(a, b).filter(keeps) {
        return symmetric::multiply(exec, above, alpha, a, beta, c);
    }
    let (a, b, order) = (exec.read(a)?, exec.read(b)?, c.view().nearest_order());
    exec.write(c, (!beta.is_zero(), order), |c| {
        exec.engine().multiply(BatchedGemm { alpha, a: a.view(), b: b.view(), beta, c })
    })
}
