//! Turns embedded kernel sources into code for a card, through NVRTC and a cache on disk.

mod cache;
mod nvrtc;
pub mod search;
mod variant;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

pub(crate) use cache::directory as cache_directory;
pub use variant::{Source, Variant};

use super::Driver;
use crate::{CudaTier, Error, Result};
use cache::Cache;
use nvrtc::Nvrtc;

/// A compute capability, as the compiler names it: 90 for 9.0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Architecture(pub u32);

impl Architecture {
    pub(crate) fn of((major, minor): (u32, u32)) -> Self {
        Self(major * 10 + minor)
    }

    /// Hopper's own instructions exist on 9.0 alone, not on later cards.
    pub fn best_tier(self) -> CudaTier {
        if self.0 == 90 { CudaTier::Hopper } else { CudaTier::Portable }
    }
}

impl fmt::Display for Architecture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sm_{}{}", self.0, if self.best_tier() == CudaTier::Hopper { "a" } else { "" })
    }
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
        static COMPILER: OnceLock<Result<Compiler>> = OnceLock::new();
        let driver_major = || Driver::get().ok().map(|driver| driver.version.0);
        COMPILER.get_or_init(|| Self::find(driver_major())).as_ref().map_err(Error::clone)
    }

    fn find(driver_major: Option<u32>) -> Result<Self> {
        let mut rejected = String::new();
        for path in search::NVRTC.candidates() {
            match Nvrtc::load(&path) {
                Ok(nvrtc) if nvrtc.version.0 >= 12 && driver_major.is_none_or(|major| nvrtc.version.0 <= major) => {
                    return Ok(Self { nvrtc });
                }
                Ok(Nvrtc { version: (major, minor), .. }) => {
                    rejected =
                        format!(" ({} is version {major}.{minor}, which does not suit the driver)", path.display());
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

    /// Compiles `variant`, without the cache.
    pub fn compile(&self, variant: &Variant, architecture: Architecture) -> Result<Compiled> {
        self.nvrtc.compile(variant.source(), &self.options(variant, architecture))
    }

    pub(crate) fn cached_image(&self, variant: &Variant, architecture: Architecture) -> Result<Vec<u8>> {
        let key = cache::key(variant.source(), &self.options(variant, architecture), self.version());
        Cache::new(cache_directory()).get_or_build(key, || {
            log::debug!("compiling {variant} for {architecture}");
            Ok(self.compile(variant, architecture)?.image)
        })
    }

    fn options(&self, variant: &Variant, architecture: Architecture) -> Vec<String> {
        let known = &self.nvrtc.architectures;
        // The driver compiles PTX for a card that this NVRTC has not heard of.
        let target = match known.iter().copied().filter(|&older| older <= architecture.0).max() {
            Some(older) if older != architecture.0 => format!("compute_{older}"),
            _ => architecture.to_string(),
        };
        // Only an explicit `fma` fuses, so rounding does not change with the compiler's version.
        let fixed = ["--std=c++17", "--fmad=false", "--device-int128", "-default-device", "--ptxas-options=-v"];
        let target = format!("--gpu-architecture={target}");
        fixed.into_iter().map(String::from).chain([target]).chain(variant.define_options()).collect()
    }
}
