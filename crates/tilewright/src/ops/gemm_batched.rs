//! Many products of one shape in one call.

use crate::choice::Work;
use crate::primitive::BatchedGemm;
use crate::transfer::overwriting;
use crate::{BatchMut, BatchRef, Device, Error, Float, Mat, Order, Place, Resident, Result};

impl Device {
    /// The products `a[i] * b[i]`, one below the other in one matrix, which lives where the operands do.
    ///
    /// ```
    /// use tilewright::{BatchRef, Device, MatRef};
    ///
    /// let rows = BatchRef::stacked(MatRef::row_major(&[1.0, 2.0, 3.0, 4.0], 2, 2)?, 2)?;
    /// assert_eq!(Device::cpu().matmul_batched(rows, rows.t())?.as_slice(), [5.0, 25.0]);
    /// # Ok::<(), tilewright::Error>(())
    /// ```
    pub fn matmul_batched<T: Float, P: Place>(
        &self,
        a: BatchRef<'_, T, P>,
        b: BatchRef<'_, T, P>,
    ) -> Result<Mat<T, P>> {
        let (m, n) = product_shape(a, b)?;
        let mut c = self.mover()?.allocate(a.location(), (m.saturating_mul(a.len()), n), Order::RowMajor)?;
        if !a.is_empty() {
            self.gemm_batched(T::one(), a, b, T::zero(), BatchMut::stacked(c.view_mut(), a.len())?)?;
        }
        Ok(c)
    }

    /// `c[i] = alpha * a[i] * b[i] + beta * c[i]` for each `i`, with the promises of [`gemm`](Self::gemm).
    pub fn gemm_batched<T: Float, P: Place>(
        &self,
        alpha: T,
        a: BatchRef<'_, T, P>,
        b: BatchRef<'_, T, P>,
        beta: T,
        c: BatchMut<'_, T, P>,
    ) -> Result<()> {
        let (a, b, c) = (a.placed::<Resident>(), b.placed::<Resident>(), c.placed::<Resident>());
        let ((m, n), len) = (product_shape(a, b)?, a.len());
        if (c.len(), c.view().shape()) != (len, (m, n)) {
            let (rows, cols) = c.view().shape();
            return Err(Error::Shape(format!(
                "there are {len} products of {m}×{n}, but C has {} of {rows}×{cols}",
                c.len()
            )));
        }
        let sizes = (m, a.shape().1, n);
        let (_span, work) = (super::gemm::span::<T>(sizes, len), Work::product::<T>(sizes, !beta.is_zero()).times(len));
        let backend = self.product_backend::<P>(&[a.location(), b.location(), c.view().location()], work)?;
        let location = backend.location();
        if len == 0 || m == 0 || n == 0 {
            return Ok(());
        }
        let is_scaling = alpha.is_zero() || a.shape().1 == 0;
        // What is never read need not be copied.
        let copy_of = |batch: BatchRef<T, Resident>, is_read: bool| match batch.shape() {
            _ if batch.location() == location => Ok(None),
            _ if is_read => backend.mover.stack_of(batch, location).map(Some),
            (rows, cols) => backend.allocate(rows.saturating_mul(len), cols).map(Some),
        };
        let (a_copy, b_copy) = (copy_of(a, !is_scaling)?, copy_of(b, !is_scaling)?);
        let mut c_copy = copy_of(c.view(), !beta.is_zero())?;
        let a = a_copy.as_ref().map_or(Ok(a), |copy| BatchRef::stacked(copy.view(), len))?;
        let b = b_copy.as_ref().map_or(Ok(b), |copy| BatchRef::stacked(copy.view(), len))?;
        let Some(c_copy) = &mut c_copy else {
            return overwriting(|| backend.gemm_batched(BatchedGemm { alpha, a, b, beta, c }));
        };

        backend.gemm_batched(BatchedGemm { alpha, a, b, beta, c: BatchMut::stacked(c_copy.view_mut(), len)? })?;
        overwriting(|| backend.mover.copy_batch(BatchRef::stacked(c_copy.view(), len)?, c))
    }
}

fn product_shape<T: Float, P: Place>(a: BatchRef<T, P>, b: BatchRef<T, P>) -> Result<(usize, usize)> {
    if a.len() != b.len() {
        return Err(Error::Shape(format!("cannot multiply a batch of {} by a batch of {}", a.len(), b.len())));
    }
    super::gemm::product_shape(a.shape(), b.shape())
}
