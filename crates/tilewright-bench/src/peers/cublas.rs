//! cuBLAS, in its default mode, which keeps full f32 and f64 precision.

use std::ffi::{c_int, c_void};

use anyhow::Result;
use tilewright::Scalar;
use tilewright::internal::search::Wanted;
use tilewright::internal::{Gpu, driver::CUstream};

use super::{GemmCall, Loaded, Routine, succeeded};

pub(super) const WANTED: Wanted = Wanted {
    variable: "TILEWRIGHT_CUBLAS",
    names: &["libcublas.so.13", "libcublas.so.12"],
    wheel_folders: &["nvidia/cu13/lib", "nvidia/cublas/lib"],
};

pub(super) type Handle = *mut c_void;

#[rustfmt::skip]
type Gemm<T> = unsafe extern "C" fn(
    Handle, c_int, c_int, c_int, c_int, c_int, &T, *const T, c_int, *const T, c_int, &T, *mut T, c_int,
) -> c_int;

#[rustfmt::skip]
type GemmStridedBatched<T> = unsafe extern "C" fn(
    Handle, c_int, c_int, c_int, c_int, c_int, &T, *const T, c_int, isize, *const T, c_int, isize,
    &T, *mut T, c_int, isize, c_int,
) -> c_int;

type GetrfBatched<T> =
    unsafe extern "C" fn(Handle, c_int, *const *mut T, c_int, *mut c_int, *mut c_int, c_int) -> c_int;

pub(crate) struct Cublas {
    pub version: String,
    gpu: &'static Gpu,
    handle: Handle,
    gemm: Routine,
    gemm_batched: Routine,
    getrf_batched: Routine,
}

/// Makes a cuBLAS or cuSOLVER handle that queues its work on our stream.
pub(super) fn create_handle(library: &Loaded, gpu: &Gpu, create: &str, set_stream: &str) -> Result<Handle> {
    let (_current, mut handle) = (gpu.enter()?, std::ptr::null_mut());
    // SAFETY: both libraries give these two functions these signatures.
    unsafe {
        succeeded(create, library.function::<unsafe extern "C" fn(&mut Handle) -> c_int>(create)?(&mut handle))?;
        succeeded(
            set_stream,
            library.function::<unsafe extern "C" fn(Handle, CUstream) -> c_int>(set_stream)?(handle, gpu.stream()),
        )?;
    }
    Ok(handle)
}

impl Cublas {
    pub(super) fn load(gpu: &'static Gpu) -> Result<Self> {
        let library = Loaded::find(&WANTED, &[])?;
        Ok(Self {
            version: library.cuda_version("cublasGetProperty")?,
            gpu,
            handle: create_handle(&library, gpu, "cublasCreate_v2", "cublasSetStream_v2")?,
            gemm: Routine::load(&library, "cublas?gemm_v2", "SDCZ")?,
            gemm_batched: Routine::load(&library, "cublas?gemmStridedBatched", "SDCZ")?,
            getrf_batched: Routine::load(&library, "cublas?getrfBatched", "SDCZ")?,
        })
    }

    /// Factors `len` column-major n×n matrices. `pivots` gets one value from 1 up for each row, and then the statuses.
    ///
    /// # Safety
    /// The addresses, the matrices and `(n + 1) * len` pivots must be on this GPU.
    pub unsafe fn getrf_batched<T: Scalar>(
        &self,
        n: usize,
        len: usize,
        addresses: *const *mut T,
        pivots: *mut c_int,
    ) -> Result<()> {
        let (_current, order, info) = (self.gpu.enter()?, n.try_into()?, pivots.wrapping_add(n * len));
        // SAFETY: the caller's contract, with the signature from cublas_api.h.
        let status = unsafe {
            self.getrf_batched.get::<T, GetrfBatched<T>>()(
                self.handle,
                order,
                addresses,
                order,
                pivots,
                info,
                len.try_into()?,
            )
        };
        succeeded("cuBLAS getrfBatched", status)
    }

    /// # Safety
    /// `call` must describe matrices on this GPU.
    pub(super) unsafe fn gemm<T: Scalar>(&self, call: &GemmCall<T>) -> Result<()> {
        let GemmCall { sizes: [m, n, k], alpha, a, b, beta, c, c_leading, count, strides } = *call;
        let (left, right) = (a.is_transposed.into(), b.is_transposed.into());
        let _current = self.gpu.enter()?;
        // SAFETY: the caller's contract, with the signature from cublas_api.h.
        #[rustfmt::skip]
        let status = unsafe {
            if count == 1 {
                self.gemm.get::<T, Gemm<T>>()(
                    self.handle, left, right, m, n, k, &alpha, a.origin, a.leading, b.origin, b.leading,
                    &beta, c, c_leading,
                )
            } else {
                self.gemm_batched.get::<T, GemmStridedBatched<T>>()(
                    self.handle, left, right, m, n, k, &alpha, a.origin, a.leading, strides[0],
                    b.origin, b.leading, strides[1], &beta, c, c_leading, strides[2], count,
                )
            }
        };
        succeeded("cuBLAS gemm", status)
    }
}
