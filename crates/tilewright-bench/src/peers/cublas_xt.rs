//! cuBLASXt, which tiles a product of host matrices itself.

use std::ffi::c_int;

use anyhow::{Result, ensure};
use tilewright::internal::Gpu;
use tilewright::{Float, MatMut, MatRef};

use super::cublas::{Handle, WANTED};
use super::{Loaded, Routine, succeeded};

#[rustfmt::skip]
type Gemm<T> = unsafe extern "C" fn(
    Handle, c_int, c_int, usize, usize, usize, &T, *const T, usize, *const T, usize, &T, *mut T, usize,
) -> c_int;

pub(crate) struct CublasXt {
    gpu: &'static Gpu,
    handle: Handle,
    gemm: Routine,
    destroy: unsafe extern "C" fn(Handle) -> c_int,
}

impl CublasXt {
    /// With square tiles of `block`. If it `pins`, it locks the caller's memory during each call.
    pub fn load(gpu: &'static Gpu, block: usize, pins: bool) -> Result<Self> {
        let (library, _current, mut handle) = (Loaded::find(&WANTED, &[])?, gpu.enter()?, std::ptr::null_mut());
        let (gemm, ordinal) = (Routine::load(&library, "cublasXt?gemm", "SDCZ")?, c_int::try_from(gpu.ordinal())?);
        // SAFETY: the signatures are from cublasXt.h.
        unsafe {
            let destroy = library.function("cublasXtDestroy")?;
            let create = library.function::<unsafe extern "C" fn(&mut Handle) -> c_int>("cublasXtCreate")?;
            succeeded("cublasXtCreate", create(&mut handle))?;
            let peer = Self { gpu, handle, gemm, destroy };
            let select =
                library.function::<unsafe extern "C" fn(Handle, c_int, &c_int) -> c_int>("cublasXtDeviceSelect")?;
            succeeded("cublasXtDeviceSelect", select(handle, 1, &ordinal))?;
            for (name, value) in
                [("cublasXtSetBlockDim", block.try_into()?), ("cublasXtSetPinningMemMode", pins.into())]
            {
                succeeded(
                    name,
                    library.function::<unsafe extern "C" fn(Handle, c_int) -> c_int>(name)?(handle, value),
                )?;
            }
            Ok(peer)
        }
    }

    /// `c = alpha * a * b + beta * c`, for dense row-major matrices. It returns when that is done.
    pub fn gemm<T: Float>(&self, alpha: T, a: MatRef<T>, b: MatRef<T>, beta: T, mut c: MatMut<T>) -> Result<()> {
        let ((m, k), n, _current) = (a.shape(), b.cols(), self.gpu.enter()?);
        ensure!(b.rows() == k && c.shape() == (m, n), "the shapes do not agree");
        ensure!([a, b, c.view()].iter().all(|view| view.strides() == (view.cols() as isize, 1)), "an operand has gaps");
        // SAFETY: the checks above. It is column-major, so it computes the transpose.
        #[rustfmt::skip]
        let status = unsafe {
            self.gemm.get::<T, Gemm<T>>()(
                self.handle, 0, 0, n, m, k, &alpha, b.as_ptr(), n, a.as_ptr(), k, &beta, c.as_mut_ptr(), n,
            )
        };
        succeeded("cublasXt gemm", status)
    }
}

impl Drop for CublasXt {
    fn drop(&mut self) {
        let _current = self.gpu.enter();
        // SAFETY: the handle is not used again.
        unsafe { (self.destroy)(self.handle) };
    }
}
