//! The vendors' libraries, loaded at run time if they are present. Only the benchmark calls them.

mod blas;
mod cublas;
mod cublas_xt;
mod cusolver;
#[cfg(feature = "faer")]
mod faer;
mod lapack;
mod openblas;

use std::cell::OnceCell;
use std::ffi::c_int;

use anyhow::{Context, Result, bail, ensure};
use libloading::Library;
use tilewright::internal::Gpu;
use tilewright::internal::search::{self, Wanted};
use tilewright::{DType, Scalar};

pub(crate) use blas::{Blas, GemmCall};
pub(crate) use cublas::Cublas;
pub(crate) use cublas_xt::CublasXt;
pub(crate) use cusolver::Cusolver;
pub(crate) use lapack::{Lapack, PeerLu};
pub(crate) use openblas::OpenBlas;

/// Each peer, loaded on first use, or why it is missing.
pub(crate) struct Peers {
    gpu: Option<&'static Gpu>,
    threads: usize,
    cublas: OnceCell<Result<Cublas, String>>,
    cusolver: OnceCell<Result<Cusolver, String>>,
    openblas: OnceCell<Result<OpenBlas, String>>,
}

impl Peers {
    pub fn new(gpu: Option<&'static Gpu>, threads: usize) -> Self {
        Self { gpu, threads, cublas: OnceCell::new(), cusolver: OnceCell::new(), openblas: OnceCell::new() }
    }

    pub fn cublas(&self) -> Result<&Cublas, &String> {
        self.cublas.get_or_init(|| self.on_gpu(Cublas::load)).as_ref()
    }

    pub fn cusolver(&self) -> Result<&Cusolver, &String> {
        // cuSOLVER needs cuBLAS, which the loader may not find by itself.
        let _ = self.cublas();
        self.cusolver.get_or_init(|| self.on_gpu(Cusolver::load)).as_ref()
    }

    pub fn openblas(&self) -> Result<&OpenBlas, &String> {
        self.openblas.get_or_init(|| OpenBlas::load(self.threads).map_err(|cause| format!("{cause:#}"))).as_ref()
    }

    pub fn has_spinning_threads(&self) -> bool {
        matches!(self.openblas.get(), Some(Ok(_)))
    }

    /// The name of the device's BLAS, and the library itself if it is present.
    pub fn blas(&self, on_gpu: bool) -> (&'static str, Result<Blas<'_>, &String>) {
        if on_gpu { ("cuBLAS", self.cublas().map(Blas::Gpu)) } else { ("OpenBLAS", self.openblas().map(Blas::Cpu)) }
    }

    /// The same for its LAPACK.
    pub fn lapack(&self, on_gpu: bool) -> (&'static str, Result<Lapack<'_>, &String>) {
        if on_gpu {
            ("cuSOLVER", self.cusolver().map(Lapack::Gpu))
        } else {
            ("OpenBLAS", self.openblas().map(Lapack::Cpu))
        }
    }

    /// Every peer for products on a device.
    #[allow(clippy::extra_unused_type_parameters, reason = "faer depends on the type")]
    pub fn all_blas<T: Scalar>(&self, on_gpu: bool) -> Vec<(&'static str, Result<Blas<'_>, &String>)> {
        let all = [self.blas(on_gpu)].into_iter();
        #[cfg(feature = "faer")]
        let all =
            all.chain((!on_gpu && !T::IS_COMPLEX).then(|| ("faer", Ok(Blas::Faer(faer::Faer::new(self.threads))))));
        all.collect()
    }

    /// The same for LU.
    #[allow(clippy::extra_unused_type_parameters, reason = "faer depends on the type")]
    pub fn all_lapack<T: Scalar>(&self, on_gpu: bool) -> Vec<(&'static str, Result<Lapack<'_>, &String>)> {
        let all = [self.lapack(on_gpu)].into_iter();
        #[cfg(feature = "faer")]
        let all =
            all.chain((!on_gpu && !T::IS_COMPLEX).then(|| ("faer", Ok(Lapack::Faer(faer::Faer::new(self.threads))))));
        all.collect()
    }

    fn on_gpu<P>(&self, load: fn(&'static Gpu) -> Result<P>) -> Result<P, String> {
        self.gpu.context("there is no GPU").and_then(load).map_err(|cause| format!("{cause:#}"))
    }

    /// The name and version of each peer that was loaded.
    pub fn versions(&self) -> impl Iterator<Item = (String, String)> {
        fn loaded<P>(cell: &OnceCell<Result<P, String>>) -> Option<&P> {
            cell.get()?.as_ref().ok()
        }
        let versions = [
            loaded(&self.cublas).map(|peer| ("cuBLAS", &peer.version)),
            loaded(&self.cusolver).map(|peer| ("cuSOLVER", &peer.version)),
            loaded(&self.openblas).map(|peer| ("OpenBLAS", &peer.version)),
        ];
        let versions = versions.into_iter().flatten().map(|(name, version)| (name.into(), version.clone()));
        #[cfg(feature = "faer")]
        let versions = versions.chain([("faer".into(), faer::VERSION.into())]);
        versions
    }
}

/// A loaded peer. It is never unloaded, since these libraries leave threads and exit handlers behind.
struct Loaded(&'static Library);

impl Loaded {
    /// `needs` lists libraries that may lie beside it, out of the loader's sight.
    fn find(wanted: &Wanted, needs: &[&str]) -> Result<Self> {
        for path in wanted.candidates() {
            // SAFETY: these are libraries that the user installed under the vendors' names.
            unsafe {
                needs
                    .iter()
                    .filter_map(|name| search::open(&path.with_file_name(name)).ok())
                    .for_each(std::mem::forget);
                if let Ok(library) = search::open(&path) {
                    return Ok(Self(Box::leak(Box::new(library))));
                }
            }
        }
        bail!("{} was not found; install it, or set {} to its path", wanted.names[0], wanted.variable)
    }

    /// # Safety
    /// `F` must be the function's true pointer type.
    unsafe fn function<F: Copy>(&self, name: &str) -> Result<F> {
        // SAFETY: the caller's contract, and the library is never unloaded.
        unsafe { search::symbol(self.0, name) }.map_err(anyhow::Error::msg)
    }

    /// The version from a CUDA library's `GetProperty` function.
    fn cuda_version(&self, name: &str) -> Result<String> {
        // SAFETY: all these functions take a property (major, minor or patch) and write one integer.
        let property = unsafe { self.function::<unsafe extern "C" fn(c_int, &mut c_int) -> c_int>(name) }?;
        let part = |index| {
            let mut value = 0;
            // SAFETY: as above.
            unsafe { property(index, &mut value) };
            value.to_string()
        };
        Ok([0, 1, 2].map(part).join("."))
    }
}

/// A routine for each scalar type, looked up once so that no timing includes the look-up.
#[derive(Clone, Copy)]
struct Routine([*const (); 4]);

impl Routine {
    /// `name` has a `?` where the type's letter goes, and `letters` is `sdcz` in the library's case.
    fn load(library: &Loaded, name: &str, letters: &str) -> Result<Self> {
        // SAFETY: only the address is taken here.
        let [s, d, c, z] = [0, 1, 2, 3].map(|i| unsafe { library.function(&name.replace('?', &letters[i..=i])) });
        Ok(Self([s?, d?, c?, z?]))
    }

    /// # Safety
    /// `F` must be the pointer type of the routine for `T`.
    unsafe fn get<T: Scalar, F: Copy>(self) -> F {
        // SAFETY: the caller's contract.
        unsafe {
            std::mem::transmute_copy(
                &self.0[usize::from(T::DTYPE.real() == DType::F64) + 2 * usize::from(T::IS_COMPLEX)],
            )
        }
    }
}

fn succeeded(call: &str, status: c_int) -> Result<()> {
    ensure!(status == 0, "{call} returned {status}");
    Ok(())
}
