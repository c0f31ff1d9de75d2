//! cuSOLVER's dense factorisations.

use std::ffi::c_int;

use anyhow::{Result, ensure};
use tilewright::internal::Gpu;
use tilewright::internal::search::Wanted;
use tilewright::{DeviceMat, Order, Scalar};

use super::cublas::{Handle, create_handle};
use super::{Loaded, Routine, succeeded};
use crate::factors::Kind;

const WANTED: Wanted = Wanted {
    variable: "TILEWRIGHT_CUSOLVER",
    names: &["libcusolver.so.12", "libcusolver.so.11"],
    wheel_folders: &["nvidia/cu13/lib", "nvidia/cusolver/lib"],
};

type GetrfSize<T> = unsafe extern "C" fn(Handle, c_int, c_int, *const T, c_int, &mut c_int) -> c_int;
type Getrf<T> = unsafe extern "C" fn(Handle, c_int, c_int, *mut T, c_int, *mut T, *mut c_int, *mut c_int) -> c_int;
#[rustfmt::skip]
type Getrs<T> = unsafe extern "C" fn(
    Handle, c_int, c_int, c_int, *const T, c_int, *const c_int, *mut T, c_int, *mut c_int,
) -> c_int;

type PotrfSize<T> = GetrfSize<T>;
type Potrf<T> = unsafe extern "C" fn(Handle, c_int, c_int, *mut T, c_int, *mut T, c_int, *mut c_int) -> c_int;
type Geqrf<T> = unsafe extern "C" fn(Handle, c_int, c_int, *mut T, c_int, *mut T, *mut T, c_int, *mut c_int) -> c_int;

const LOWER: c_int = 0;

pub(crate) struct Cusolver {
    pub version: String,
    gpu: &'static Gpu,
    handle: Handle,
    getrf_size: Routine,
    getrf: Routine,
    getrs: Routine,
    potrf_size: Routine,
    potrf: Routine,
    geqrf_size: Routine,
    geqrf: Routine,
}

impl Cusolver {
    pub(super) fn load(gpu: &'static Gpu) -> Result<Self> {
        let library = Loaded::find(&WANTED, &["libnvJitLink.so.13", "libnvJitLink.so.12", "libcusparse.so.12"])?;
        Ok(Self {
            version: library.cuda_version("cusolverGetProperty")?,
            gpu,
            handle: create_handle(&library, gpu, "cusolverDnCreate", "cusolverDnSetStream")?,
            getrf_size: Routine::load(&library, "cusolverDn?getrf_bufferSize", "SDCZ")?,
            getrf: Routine::load(&library, "cusolverDn?getrf", "SDCZ")?,
            getrs: Routine::load(&library, "cusolverDn?getrs", "SDCZ")?,
            potrf_size: Routine::load(&library, "cusolverDn?potrf_bufferSize", "SDCZ")?,
            potrf: Routine::load(&library, "cusolverDn?potrf", "SDCZ")?,
            geqrf_size: Routine::load(&library, "cusolverDn?geqrf_bufferSize", "SDCZ")?,
            geqrf: Routine::load(&library, "cusolverDn?geqrf", "SDCZ")?,
        })
    }

    /// The number of values of workspace that [`Self::factor`] needs for a square `a`.
    pub fn workspace<T: Scalar>(&self, kind: Kind, a: &DeviceMat<T>) -> Result<usize> {
        let (_current, n, mut len) = (self.gpu.enter()?, a.rows().try_into()?, 0);
        // SAFETY: the signatures are from cusolverDn.h, and the calls only write `len`.
        let status = unsafe {
            match kind {
                Kind::Cholesky => {
                    self.potrf_size.get::<T, PotrfSize<T>>()(self.handle, LOWER, n, a.as_ptr(), n, &mut len)
                }
                Kind::Qr => self.geqrf_size.get::<T, GetrfSize<T>>()(self.handle, n, n, a.as_ptr(), n, &mut len),
            }
        };
        succeeded("cuSOLVER's size of workspace", status)?;
        Ok(len.try_into()?)
    }

    /// Factors a square column-major `a`.
    ///
    /// # Safety
    /// `tau` must have a value for each row, `workspace` the size that [`Self::workspace`] gives, and all be on this GPU.
    pub unsafe fn factor<T: Scalar>(
        &self,
        kind: Kind,
        [a, tau, workspace]: [&mut DeviceMat<T>; 3],
        info: &mut DeviceMat<i32>,
    ) -> Result<()> {
        let (_current, n, len) = (self.gpu.enter()?, a.rows().try_into()?, workspace.rows().try_into()?);
        let ([a, tau, workspace], info) = ([a, tau, workspace].map(DeviceMat::as_mut_ptr), info.as_mut_ptr());
        // SAFETY: the caller's contract, with the signatures from cusolverDn.h.
        let status = unsafe {
            match kind {
                Kind::Cholesky => self.potrf.get::<T, Potrf<T>>()(self.handle, LOWER, n, a, n, workspace, len, info),
                Kind::Qr => self.geqrf.get::<T, Geqrf<T>>()(self.handle, n, n, a, n, tau, workspace, len, info),
            }
        };
        succeeded("cuSOLVER's factorisation", status)
    }

    /// The number of values of workspace that factoring `a` needs.
    pub fn getrf_workspace<T: Scalar>(&self, a: &DeviceMat<T>) -> Result<usize> {
        let (_current, m, n, mut len) = (self.gpu.enter()?, a.rows().try_into()?, a.cols().try_into()?, 0);
        // SAFETY: the signature is from cusolverDn.h, and the call only writes `len`.
        let status = unsafe { self.getrf_size.get::<T, GetrfSize<T>>()(self.handle, m, n, a.as_ptr(), m, &mut len) };
        succeeded("cuSOLVER getrf_bufferSize", status)?;
        Ok(len.try_into()?)
    }

    /// Factors a column-major `a`. `pivots` gets one value from 1 up for each row, and then the status.
    ///
    /// # Safety
    /// `workspace` must have the size that [`Self::getrf_workspace`] gives, and all three must be on this GPU.
    pub unsafe fn getrf<T: Scalar>(
        &self,
        a: &mut DeviceMat<T>,
        workspace: &mut DeviceMat<T>,
        pivots: &mut DeviceMat<i32>,
        pivoting: bool,
    ) -> Result<()> {
        ensure!(
            a.order() == Order::ColMajor && pivots.rows() > a.rows(),
            "cuSOLVER needs columns, and room for pivots"
        );
        let (_current, m, n) = (self.gpu.enter()?, a.rows().try_into()?, a.cols().try_into()?);
        let info = pivots.as_mut_ptr().wrapping_add(a.rows());
        let pivots = if pivoting { pivots.as_mut_ptr() } else { std::ptr::null_mut() };
        // SAFETY: the caller's contract, with the signature from cusolverDn.h.
        let status = unsafe {
            self.getrf.get::<T, Getrf<T>>()(self.handle, m, n, a.as_mut_ptr(), m, workspace.as_mut_ptr(), pivots, info)
        };
        succeeded("cuSOLVER getrf", status)
    }

    /// # Safety
    /// `factors` and `pivots` must come from [`Self::getrf`], and `b` be column-major with as many rows, on this GPU.
    pub unsafe fn getrs<T: Scalar>(
        &self,
        factors: &DeviceMat<T>,
        pivots: &mut DeviceMat<i32>,
        b: &mut DeviceMat<T>,
    ) -> Result<()> {
        let (_current, n, sides) = (self.gpu.enter()?, b.rows().try_into()?, b.cols().try_into()?);
        let (pivots, getrs) = (pivots.as_mut_ptr(), self.getrs);
        let info = pivots.wrapping_add(b.rows());
        // SAFETY: the caller's contract, with the signature from cusolverDn.h.
        let status = unsafe {
            getrs.get::<T, Getrs<T>>()(self.handle, 0, n, sides, factors.as_ptr(), n, pivots, b.as_mut_ptr(), n, info)
        };
        succeeded("cuSOLVER getrs", status)
    }
}
