//! One way to multiply with any peer.

use std::ffi::c_int;

use anyhow::{Context, Result, bail, ensure};
use tilewright::{BatchMut, BatchRef, MatMut, MatRef, Resident, Scalar};

use super::{Cublas, OpenBlas};

/// A peer that multiplies matrices where they lie.
#[derive(Clone, Copy)]
pub(crate) enum Blas<'a> {
    Gpu(&'a Cublas),
    Cpu(&'a OpenBlas),
    #[cfg(feature = "faer")]
    Faer(super::faer::Faer),
}

/// A batch of products as a column-major BLAS takes it. It is made beforehand, so that no peer is timed on our checks.
pub(crate) struct GemmCall<T> {
    /// m, n and k.
    pub(super) sizes: [c_int; 3],
    pub(super) alpha: T,
    pub(super) a: Fortran<T>,
    pub(super) b: Fortran<T>,
    pub(super) beta: T,
    pub(super) c: *mut T,
    pub(super) c_leading: c_int,
    /// The products in the batch, and the distances from one A, B and C to the next.
    pub(super) count: c_int,
    pub(super) strides: [isize; 3],
}

#[derive(Clone, Copy)]
pub(super) struct Fortran<T> {
    pub origin: *const T,
    pub leading: c_int,
    pub is_transposed: bool,
}

impl Blas<'_> {
    /// `c = alpha * a * b + beta * c`, for a row-major `c`.
    pub fn gemm<T: Scalar>(
        self,
        alpha: T,
        a: MatRef<T, Resident>,
        b: MatRef<T, Resident>,
        beta: T,
        c: MatMut<T, Resident>,
    ) -> Result<()> {
        let call =
            GemmCall::new(alpha, BatchRef::repeated(a, 1), BatchRef::repeated(b, 1), beta, BatchMut::stacked(c, 1)?)?;
        // SAFETY: the views are borrowed, and callers pair each peer with matrices on its own device.
        unsafe { self.run(&call) }
    }

    /// # Safety
    /// The call's matrices must be on this peer's device, and still be borrowed as they were when it was made.
    #[inline]
    pub unsafe fn run<T: Scalar>(self, call: &GemmCall<T>) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe {
            match self {
                Self::Gpu(cublas) => cublas.gemm(call)?,
                Self::Cpu(openblas) => openblas.gemm(call),
                #[cfg(feature = "faer")]
                Self::Faer(_) if !(call.beta.is_zero() || call.beta.is_one()) => bail!("faer's beta is 0 or 1"),
                #[cfg(feature = "faer")]
                Self::Faer(faer) => faer.gemm(call),
            }
        }
        Ok(())
    }
}

impl<T: Scalar> GemmCall<T> {
    /// `c[i] = alpha * a[i] * b[i] + beta * c[i]`, for row-major `c[i]`.
    pub fn new(
        alpha: T,
        a: BatchRef<T, Resident>,
        b: BatchRef<T, Resident>,
        beta: T,
        mut c: BatchMut<T, Resident>,
    ) -> Result<Self> {
        let (count, strides) = (a.len(), [b.stride(), a.stride(), c.view().stride()]);
        ensure!(b.len() == count && c.view().len() == count, "the batches' lengths differ");
        let ((a, b), mut c) = a.get(0).zip(b.get(0)).zip(c.get_mut(0)).context("the batch is empty")?;
        ensure!(a.cols() == b.rows() && c.shape() == (a.rows(), b.cols()), "the shapes do not agree");
        // The peers are column-major, so they compute the transpose.
        let target = Fortran::of(c.view().t())?;
        ensure!(!target.is_transposed, "C is not row-major");
        Ok(Self {
            sizes: [b.cols().try_into()?, a.rows().try_into()?, a.cols().try_into()?],
            alpha,
            a: Fortran::of(b.t())?,
            b: Fortran::of(a.t())?,
            beta,
            c: c.as_mut_ptr(),
            c_leading: target.leading,
            count: count.try_into()?,
            strides,
        })
    }

    /// A, B and C of each product in turn.
    #[inline]
    pub(super) fn products(&self) -> impl Iterator<Item = (Fortran<T>, Fortran<T>, *mut T)> {
        (0..self.count as isize).map(|index| {
            let moved = |factor: Fortran<T>, stride: isize| Fortran {
                origin: factor.origin.wrapping_offset(index * stride),
                ..factor
            };
            (
                moved(self.a, self.strides[0]),
                moved(self.b, self.strides[1]),
                self.c.wrapping_offset(index * self.strides[2]),
            )
        })
    }
}

impl<T: Scalar> Fortran<T> {
    fn of(view: MatRef<T, Resident>) -> Result<Self> {
        let (leading, is_transposed) = match view.strides() {
            (_, leading) if view.rows() == 1 && leading >= 1 => (leading, false),
            (1, leading) if leading >= view.rows() as isize => (leading, false),
            (leading, 1) if leading >= view.cols() as isize => (leading, true),
            strides => bail!("BLAS cannot take strides of {strides:?}"),
        };
        Ok(Self { origin: view.as_ptr(), leading: leading.try_into()?, is_transposed })
    }
}
