//! Turns embedded kernel sources into code for a card, from a package's precompiled ones or else through NVRTC and a
//! cache on disk.

mod cache;
mod nvrtc;
mod precompiled;
pub mod search;
mod target;
mod variant;

use std::path::{Path, PathBuf};

pub(crate) use cache::directory as cache_directory;
pub use precompiled::precompile;
pub use target::{Architecture, Target};
pub use variant::{Source, Variant};

use super::Driver;
use crate::core::fork::PerProcess;
use crate::{Error, Result};
use cache::Cache;
use nvrtc::Nvrtc;
use precompiled::PACK;

/// Version 12.0 lacks `st.async`, which Hopper's panels need.
const OLDEST_NVRTC: (u32, u32) = (12, 1);

/// The precompiled code that a card would use, if this build has any for it.
pub(crate) fn precompiled_for(card: Architecture) -> Option<Target> {
    PACK.targets_for(card).into_iter().next()
}

/// Offers `accept` the code of `variant` for a card until it takes one: each precompiled form, then the compiler's own.
pub(super) fn load<M>(variant: &Variant, card: Architecture, accept: impl Fn(&[u8]) -> Result<Option<M>>) -> Result<M> {
    let compiled = || Compiler::get().and_then(|compiler| compiler.cached_image(variant, compiler.target_for(card)));
    let packed = PACK.targets_for(card).into_iter().filter_map(|target| PACK.image(variant, target));
    let loaded = packed
        .chain(std::iter::once_with(compiled))
        .find_map(|image| image.and_then(|image| accept(&image)).transpose());
    loaded
        .unwrap_or_else(|| Err(Error::CudaUnavailable(format!("the driver cannot load {variant}; update the driver"))))
}

/// What one compilation gave.
pub struct Compiled {
    /// A cubin, or PTX for a card that is newer than the compiler.
    pub image: Vec<u8>,
    /// The compiler's warnings, and its report of each kernel's registers and spills.
    pub log: String,
}

/// The NVRTC that was found.
pub struct Compiler {
    nvrtc: Nvrtc,
}

impl Compiler {
    /// Searches once. If there is a driver, compilers whose output it cannot load are passed over.
    pub fn get() -> Result<&'static Self> {
        static COMPILER: PerProcess<Result<Compiler>> = PerProcess::new();
        let driver_major = || Driver::get().ok().map(|driver| driver.version.0);
        COMPILER.get_or_init(|| Self::find(driver_major())).as_ref().map_err(Error::clone)
    }

    fn find(driver_major: Option<u32>) -> Result<Self> {
        let mut rejected = String::new();
        for path in search::NVRTC.candidates() {
            match Nvrtc::load(&path) {
                Ok(nvrtc)
                    if nvrtc.version >= OLDEST_NVRTC && driver_major.is_none_or(|major| nvrtc.version.0 <= major) =>
                {
                    return Ok(Self { nvrtc });
                }
                Ok(Nvrtc { version: (major, minor), .. }) => {
                    rejected = format!(
                        " ({} is version {major}.{minor}, which is older than 12.1 or newer than the driver)",
                        path.display()
                    );
                }
                Err(cause) if path.parent() != Some(Path::new("")) => rejected = format!(" ({cause})"),
                Err(_) => {}
            }
        }
        let package = if driver_major == Some(12) { "nvidia-cuda-nvrtc-cu12" } else { "nvidia-cuda-nvrtc" };
        Err(Error::CudaUnavailable(format!(
            "no usable NVRTC was found{rejected}; run `pip install {package}`, install the CUDA toolkit, or set \
             TILEWRIGHT_NVRTC to the library's path"
        )))
    }

    /// `(major, minor)`.
    pub fn version(&self) -> (u32, u32) {
        self.nvrtc.version
    }

    /// The file that was loaded, or its bare name if the system's loader found it.
    pub fn path(&self) -> PathBuf {
        self.nvrtc.path.clone()
    }

    /// Compiles `variant` whatever the cache holds, and leaves the image there.
    pub fn compile(&self, variant: &Variant, card: Architecture) -> Result<Compiled> {
        let options = options(variant, self.target_for(card));
        let (compiled, key) =
            (self.nvrtc.compile(variant.source(), &options)?, cache::key(variant.source(), &options, self.version()));
        Cache::new(cache_directory()).get_or_build(key, || Ok(compiled.image.clone())).map(|_| compiled)
    }

    fn cached_image(&self, variant: &Variant, target: Target) -> Result<Vec<u8>> {
        let options = options(variant, target);
        Cache::new(cache_directory()).get_or_build(cache::key(variant.source(), &options, self.version()), || {
            log::debug!("compiling {variant} for {target}");
            Ok(self.nvrtc.compile(variant.source(), &options)?.image)
        })
    }

    /// The driver compiles PTX for a card that this NVRTC has not heard of.
    fn target_for(&self, card: Architecture) -> Target {
        let known = self.nvrtc.architectures.iter().copied().filter(|&older| older <= card.0).max();
        Target { architecture: known.map_or(card, Architecture), is_ptx: known.is_some_and(|older| older != card.0) }
    }
}

fn options(variant: &Variant, target: Target) -> Vec<String> {
    // Only an explicit `fma` fuses, so rounding does not change with the compiler's version.
    let fixed = ["--std=c++17", "--fmad=false", "--device-int128", "-default-device", "--ptxas-options=-v"];
    let target = format!("--gpu-architecture={target}");
    fixed.into_iter().map(String::from).chain([target]).chain(variant.define_options()).collect()
}
