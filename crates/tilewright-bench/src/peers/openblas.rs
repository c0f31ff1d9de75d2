//! OpenBLAS with 32-bit integers, from the system or from SciPy's `scipy-openblas32` wheel.

use std::ffi::{CStr, c_char, c_int};

use anyhow::{Result, ensure};
use tilewright::internal::search::Wanted;
use tilewright::{DeviceMat, Float, Order};

use super::{GemmCall, Loaded, Routine};

const WANTED: Wanted = Wanted {
    variable: "TILEWRIGHT_OPENBLAS",
    names: &["libopenblas.so.0", "libscipy_openblas.so", "libopenblas.dylib"],
    wheel_folders: &["scipy_openblas32/lib"],
};

const COLUMN_MAJOR: c_int = 102;
const NO_TRANSPOSE: c_int = 111;

#[rustfmt::skip]
type Gemm<T> = unsafe extern "C" fn(
    c_int, c_int, c_int, c_int, c_int, c_int, T, *const T, c_int, *const T, c_int, T, *mut T, c_int,
);
type Getrf<T> = unsafe extern "C" fn(&c_int, &c_int, *mut T, &c_int, *mut c_int, &mut c_int);

pub(crate) struct OpenBlas {
    pub version: String,
    gemm: Routine,
    getrf: Routine,
}

impl OpenBlas {
    pub(super) fn load(threads: usize) -> Result<Self> {
        let library = Loaded::find(&WANTED, &[])?;
        // SAFETY: the signatures are from cblas.h, and the configuration is a static string.
        let (prefix, configuration) = unsafe {
            let prefix = if library.function::<*const ()>("scipy_openblas_get_config").is_ok() { "scipy_" } else { "" };
            library.function::<unsafe extern "C" fn(c_int)>(&format!("{prefix}openblas_set_num_threads"))?(
                threads.try_into()?,
            );
            let configuration =
                library.function::<unsafe extern "C" fn() -> *const c_char>(&format!("{prefix}openblas_get_config"))?;
            (prefix, CStr::from_ptr(configuration()).to_string_lossy())
        };
        ensure!(
            !configuration.contains("USE64BITINT"),
            "this OpenBLAS has 64-bit integers; one with 32-bit ones is needed"
        );
        Ok(Self {
            version: configuration.split_whitespace().skip(1).collect::<Vec<_>>().join(" "),
            gemm: Routine::load(&library, &format!("{prefix}cblas_?gemm"), ["s", "d"])?,
            getrf: Routine::load(&library, &format!("{prefix}?getrf_"), ["s", "d"])?,
        })
    }

    /// # Safety
    /// `call` must describe matrices in host memory.
    pub(super) unsafe fn gemm<T: Float>(&self, call: GemmCall<T>) -> Result<()> {
        let GemmCall { sizes: [m, n, k], alpha, a, b, beta, c, c_leading, count, strides } = call;
        let [left, right] = [&a, &b].map(|factor| NO_TRANSPOSE + c_int::from(factor.is_transposed));
        for index in 0..count as isize {
            let [to_a, to_b, to_c] = strides.map(|stride| index * stride);
            // SAFETY: the caller's contract, with the signature from cblas.h.
            #[rustfmt::skip]
            let () = unsafe {
                self.gemm.get::<T, Gemm<T>>()(
                    COLUMN_MAJOR, left, right, m, n, k, alpha, a.origin.offset(to_a), a.leading,
                    b.origin.offset(to_b), b.leading, beta, c.offset(to_c), c_leading,
                )
            };
        }
        Ok(())
    }

    /// Factors a column-major `a` on the CPU device. `pivots` gets one value from 1 up for each row.
    pub fn getrf<T: Float>(&self, a: &mut DeviceMat<T>, pivots: &mut DeviceMat<i32>) -> Result<()> {
        ensure!(
            a.order() == Order::ColMajor && pivots.rows() >= a.rows(),
            "OpenBLAS needs columns, and room for pivots"
        );
        ensure!(a.cuda_stream().is_none() && pivots.cuda_stream().is_none(), "OpenBLAS needs host memory");
        let (m, n, mut info) = (a.rows().try_into()?, a.cols().try_into()?, 0);
        // SAFETY: the checks above, with LAPACK's signature.
        unsafe { self.getrf.get::<T, Getrf<T>>()(&m, &n, a.as_mut_ptr(), &m, pivots.as_mut_ptr(), &mut info) };
        ensure!(info >= 0, "OpenBLAS refused argument {}", -info);
        Ok(())
    }
}
