//! Products whose result is symmetric or Hermitian, so that only one triangle is computed.

use crate::core::complex::Arithmetic;
use crate::core::primitive::{Above, BatchedGemm};
use crate::core::{Views, ViewsMut, trace};
use crate::engine::primitives::Engine;
use crate::exec::cost::Work;
use crate::exec::stage::{Exec, overwriting};
use crate::{BatchMut, BatchRef, Device, Error, MatMut, Operand, Order, Place, Result, Scalar};

impl Device {
    /// `c = alpha * a * aᵀ + beta * c`, at about half the cost of [`gemm`](Self::gemm), whose promises it keeps. Only the
    /// lower triangle of `c` is read, and all of the result is written. It is exactly symmetric.
    ///
    /// [`matmul`](Self::matmul) does this by itself when one factor is the other's [transposed view](crate::MatRef::t).
    ///
    /// ```
    /// use tilewright::{Device, MatMut};
    ///
    /// let mut c = [1.0, f64::NAN, 1.0, 1.0];
    /// Device::cpu().syrk(1.0, &[1.0, 2.0], 10.0, MatMut::row_major(&mut c, 2, 2)?)?;
    /// assert_eq!(c, [11.0, 12.0, 12.0, 14.0]);
    /// # Ok::<(), tilewright::Error>(())
    /// ```
    pub fn syrk<T: Scalar, P: Place>(
        &self,
        alpha: T,
        a: impl Operand<Elem = T, Place = P>,
        beta: T,
        c: MatMut<'_, T, P>,
    ) -> Result<()> {
        self.rank_update(
            Above::Mirrored,
            (alpha, beta),
            BatchRef::single(a.as_view().placed()),
            BatchMut::single(c.placed()),
        )
    }

    /// As [`syrk`](Self::syrk), for `c = alpha * a * aᴴ + beta * c`. The result is exactly Hermitian, and the imaginary
    /// parts on the diagonal of `c` are not used.
    ///
    /// ```
    /// use tilewright::{Complex, Device, MatMut};
    ///
    /// let mut c = [Complex::ZERO];
    /// Device::cpu().herk(1.0, &[Complex::new(3.0f64, 4.0)], 0.0, MatMut::column(&mut c))?;
    /// assert_eq!(c, [Complex::new(25.0, 0.0)]);
    /// # Ok::<(), tilewright::Error>(())
    /// ```
    pub fn herk<T: Scalar, P: Place>(
        &self,
        alpha: T::Real,
        a: impl Operand<Elem = T, Place = P>,
        beta: T::Real,
        c: MatMut<'_, T, P>,
    ) -> Result<()> {
        let scalars = (T::from_real(alpha), T::from_real(beta));
        self.rank_update(Above::Adjoint, scalars, BatchRef::single(a.as_view().placed()), BatchMut::single(c.placed()))
    }

    #[inline(never)]
    fn rank_update<T: Scalar>(
        &self,
        above: Above,
        (alpha, beta): (T, T),
        a: Views<T>,
        mut c: ViewsMut<T>,
    ) -> Result<()> {
        let ((n, k), (rows, cols)) = (a.shape(), c.shape());
        if (rows, cols) != (n, n) {
            return Err(Error::Shape(format!("the product is {n}×{n}, but C is {rows}×{cols}")));
        }
        let _span = trace::host_span(|| format!("symmetric product {} {n}×{k}", T::DTYPE));
        self.run(Work::symmetric_product::<T>(n, k), &[a.location(), c.view().location()], |exec| {
            overwriting(|| multiply(exec, above, alpha, a, beta, c.view_mut()))
        })
    }
}

/// What lies above the diagonal of `a * b`, if `b` is a view of the transposes or the adjoints of `a`.
pub(super) fn symmetry<T: Scalar>(a: Views<T>, b: Views<T>) -> Option<Above> {
    let place =
        |of: Views<T>| of.get(0).map(|first| (first.as_ptr(), first.shape(), first.strides(), first.location()));
    (a.shape().0 > 1 && place(a) == place(b.t()) && (a.len() == 1 || a.stride() == b.stride()))
        .then_some(if a.is_conjugated() == b.is_conjugated() { Above::Mirrored } else { Above::Adjoint })
}

/// For operands that live anywhere.
#[inline(never)]
pub(super) fn multiply<T: Scalar>(
    exec: &Exec,
    above: Above,
    alpha: T,
    a: Views<T>,
    beta: T,
    c: ViewsMut<T>,
) -> Result<()> {
    if c.has_no_entries() {
        return Ok(());
    }
    let (a, order) = (exec.read(a)?, if beta.is_zero() { c.view().nearest_order() } else { Order::RowMajor });
    exec.write(c, (!beta.is_zero(), order), |mut c| {
        update_lower(exec.engine(), above, alpha, a.view(), beta, c.view_mut())?;
        exec.engine().of().copy_lower(None, c, above)
    })
}

/// Updates the entries on and below the diagonal of `c`, which may be tall, with those of `a * aᵀ` or `a * aᴴ`. Some entries above
/// the diagonal are overwritten too.
#[inline(never)]
pub(super) fn update_lower<T: Scalar>(
    engine: &dyn Engine,
    above: Above,
    alpha: T,
    a: Views<T>,
    beta: T,
    c: ViewsMut<T>,
) -> Result<()> {
    let ((rows, cols), k) = (c.shape(), a.shape().1);
    let part = |rows| a.block(rows, 0..k);
    let whole = engine.blocking(T::DTYPE, cols).whole_square;
    if cols <= whole {
        let batch = BatchedGemm { alpha, a, b: above.reflection(part(0..cols)), beta, c };
        return if batch.has_terms() { engine.of().gemm_lower(batch) } else { engine.multiply(batch) };
    }
    let half = cols.div_ceil(2).next_multiple_of(whole / 4);
    let (left, right) = c.split_cols(half);
    let (square, below) = left.split_rows(half);
    update_lower(engine, above, alpha, part(0..half), beta, square)?;
    engine.multiply(BatchedGemm { alpha, a: part(half..rows), b: above.reflection(part(0..half)), beta, c: below })?;
    update_lower(engine, above, alpha, part(half..rows), beta, right.split_rows(half).1)
}
