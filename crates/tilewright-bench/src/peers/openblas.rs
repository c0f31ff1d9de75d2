//! OpenBLAS with 32-bit integers, from the system or from SciPy's `scipy-openblas32` wheel.

use std::ffi::{CStr, c_char, c_int};

use anyhow::{Result, ensure};
use tilewright::internal::search::Wanted;
use tilewright::{DeviceMat, Scalar};

use super::{GemmCall, Loaded, Routine};
use crate::factors::Kind;

const WANTED: Wanted = Wanted {
    variable: "TILEWRIGHT_OPENBLAS",
    names: &["libopenblas.so.0", "libscipy_openblas.so", "libopenblas.dylib"],
    wheel_folders: &["scipy_openblas32/lib"],
};

#[rustfmt::skip]
type Gemm<T> = unsafe extern "C" fn(
    &u8, &u8, &c_int, &c_int, &c_int, &T, *const T, &c_int, *const T, &c_int, &T, *mut T, &c_int, usize, usize,
);
#[rustfmt::skip]
type Gemv<T> = unsafe extern "C" fn(
    &u8, &c_int, &c_int, &T, *const T, &c_int, *const T, &c_int, &T, *mut T, &c_int, usize,
);
type Getri<T> = unsafe extern "C" fn(&c_int, *mut T, &c_int, *const c_int, *mut T, &c_int, &mut c_int);
type Getrf<T> = unsafe extern "C" fn(&c_int, &c_int, *mut T, &c_int, *mut c_int, &mut c_int);
#[rustfmt::skip]
type Getrs<T> = unsafe extern "C" fn(
    &u8, &c_int, &c_int, *const T, &c_int, *const c_int, *mut T, &c_int, &mut c_int, usize,
);
type Potrf<T> = unsafe extern "C" fn(&u8, &c_int, *mut T, &c_int, &mut c_int, usize);
type Geqrf<T> = unsafe extern "C" fn(&c_int, &c_int, *mut T, &c_int, *mut T, *mut T, &c_int, &mut c_int);

pub(crate) struct OpenBlas {
    pub version: String,
    gemm: Routine,
    gemv: Routine,
    getri: Routine,
    getrf: Routine,
    getrs: Routine,
    potrf: Routine,
    geqrf: Routine,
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
            gemm: Routine::load(&library, &format!("{prefix}?gemm_"), "sdcz")?,
            gemv: Routine::load(&library, &format!("{prefix}?gemv_"), "sdcz")?,
            getri: Routine::load(&library, &format!("{prefix}?getri_"), "sdcz")?,
            getrf: Routine::load(&library, &format!("{prefix}?getrf_"), "sdcz")?,
            getrs: Routine::load(&library, &format!("{prefix}?getrs_"), "sdcz")?,
            potrf: Routine::load(&library, &format!("{prefix}?potrf_"), "sdcz")?,
            geqrf: Routine::load(&library, &format!("{prefix}?geqrf_"), "sdcz")?,
        })
    }

    /// Factors a square column-major `a`.
    ///
    /// # Safety
    /// `tau` must have a value for each row, and all be on the CPU.
    pub unsafe fn factor<T: Scalar>(&self, kind: Kind, [a, tau, workspace]: [&mut DeviceMat<T>; 3]) -> Result<()> {
        let (n, len, mut info) = (a.rows().try_into()?, workspace.rows().try_into()?, 0);
        let [a, tau, workspace] = [a, tau, workspace].map(DeviceMat::as_mut_ptr);
        // SAFETY: the caller's contract, with LAPACK's signatures and the length of the one string.
        unsafe {
            match kind {
                Kind::Cholesky => self.potrf.get::<T, Potrf<T>>()(&b'L', &n, a, &n, &mut info, 1),
                Kind::Qr => self.geqrf.get::<T, Geqrf<T>>()(&n, &n, a, &n, tau, workspace, &len, &mut info),
            }
        }
        ensure!(info == 0, "OpenBLAS's factorisation gave the status {info}");
        Ok(())
    }

    /// # Safety
    /// `call` must describe matrices in host memory.
    #[inline]
    pub(super) unsafe fn gemm<T: Scalar>(&self, call: &GemmCall<T>) {
        let GemmCall { sizes: [m, n, k], alpha, beta, c_leading, .. } = *call;
        let form = |is_transposed: bool| if is_transposed { &b'T' } else { &b'N' };
        for (a, b, c) in call.products() {
            // SAFETY: the caller's contract, with the Fortran signatures and the lengths of their strings.
            #[rustfmt::skip]
            let () = unsafe {
                if m > 1 && n > 1 {
                    self.gemm.get::<T, Gemm<T>>()(
                        form(a.is_transposed), form(b.is_transposed), &m, &n, &k,
                        &alpha, a.origin, &a.leading, b.origin, &b.leading, &beta, c, &c_leading, 1, 1,
                    )
                } else {
                    // Its matrix × vector routine is faster at this than its product.
                    let (matrix, is_turned, len, vector, is_along, step) = match n {
                        1 => (a, a.is_transposed, m, b, !b.is_transposed, 1),
                        _ => (b, !b.is_transposed, n, a, a.is_transposed, c_leading),
                    };
                    let (rows, cols) = if is_turned { (k, len) } else { (len, k) };
                    self.gemv.get::<T, Gemv<T>>()(
                        form(is_turned), &rows, &cols, &alpha, matrix.origin, &matrix.leading,
                        vector.origin, if is_along { &1 } else { &vector.leading }, &beta, c, &step, 1,
                    )
                }
            };
        }
    }

    /// # Safety
    /// `factors` and `pivots` must come from [`Self::getrf`], and all be on the CPU.
    pub unsafe fn getri<T: Scalar>(
        &self,
        factors: &mut DeviceMat<T>,
        pivots: &DeviceMat<i32>,
        workspace: &mut DeviceMat<T>,
    ) -> Result<()> {
        let (n, len, mut info) = (factors.rows().try_into()?, workspace.rows().try_into()?, 0);
        // SAFETY: the caller's contract, with LAPACK's signature.
        unsafe {
            self.getri.get::<T, Getri<T>>()(
                &n,
                factors.as_mut_ptr(),
                &n,
                pivots.as_ptr(),
                workspace.as_mut_ptr(),
                &len,
                &mut info,
            )
        };
        ensure!(info == 0, "OpenBLAS's inverse gave the status {info}");
        Ok(())
    }

    /// Factors `len` column-major n×n matrices that follow each other. `pivots` gets one value from 1 up for each row.
    ///
    /// # Safety
    /// Both pointers must reach that much host memory.
    pub unsafe fn getrf<T: Scalar>(&self, n: usize, len: usize, a: *mut T, pivots: *mut c_int) -> Result<()> {
        let (order, mut info) = (n.try_into()?, 0);
        for index in 0..len {
            // SAFETY: the caller's contract, with LAPACK's signature.
            unsafe {
                self.getrf.get::<T, Getrf<T>>()(
                    &order,
                    &order,
                    a.add(index * n * n),
                    &order,
                    pivots.add(index * n),
                    &mut info,
                )
            };
            ensure!(info >= 0, "OpenBLAS refused argument {}", -info);
        }
        Ok(())
    }

    /// # Safety
    /// `factors` and `pivots` must come from [`Self::getrf`], and `b` be column-major with as many rows, on the CPU.
    pub unsafe fn getrs<T: Scalar>(
        &self,
        factors: &DeviceMat<T>,
        pivots: &DeviceMat<i32>,
        b: &mut DeviceMat<T>,
    ) -> Result<()> {
        let (n, sides, mut info) = (b.rows().try_into()?, b.cols().try_into()?, 0);
        // SAFETY: the caller's contract, with LAPACK's signature and the length of its one string.
        unsafe {
            self.getrs.get::<T, Getrs<T>>()(
                &b'N',
                &n,
                &sides,
                factors.as_ptr(),
                &n,
                pivots.as_ptr(),
                b.as_mut_ptr(),
                &n,
                &mut info,
                1,
            )
        };
        ensure!(info >= 0, "OpenBLAS refused argument {}", -info);
        Ok(())
    }
}
