//! A description of what this machine offers.

use std::path::PathBuf;

use crate::core::settings::Environment;
use crate::engine::cuda::runtime::compile::{Architecture, Compiler, cache_directory, precompiled_for};
use crate::engine::cuda::runtime::{Driver, Properties};
use crate::{CpuIsa, CudaTier, Device, Result};

/// The devices and tools that tilewright finds. Where something is missing, the error says how to get it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SystemInfo {
    /// The instruction set that CPU kernels use.
    pub cpu_isa: CpuIsa,
    /// The number of threads that CPU work uses.
    pub threads: usize,
    /// The newest CUDA version that the driver supports, as `(major, minor)`.
    pub driver: Result<(u32, u32)>,
    /// The GPUs, by ordinal.
    pub gpus: Vec<GpuInfo>,
    /// The kernel compiler.
    pub compiler: Result<CompilerInfo>,
    /// The folder where compiled kernels are kept.
    pub cache: Option<PathBuf>,
}

/// One GPU.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GpuInfo {
    /// The product name.
    pub name: String,
    /// The compute capability, as `(major, minor)`.
    pub capability: (u32, u32),
    /// The number of streaming multiprocessors.
    pub multiprocessors: usize,
    /// The size of device memory.
    pub memory_bytes: usize,
    /// The kernels that it uses.
    pub tier: CudaTier,
    /// The precompiled code that this build has for it, such as `sm_90a`. With none, it needs the compiler.
    pub precompiled: Option<String>,
}

/// The NVRTC library that compiles the kernels.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CompilerInfo {
    /// `(major, minor)`.
    pub version: (u32, u32),
    /// The file, or its bare name if the system's loader found it.
    pub path: PathBuf,
}

impl Device {
    /// Describes the machine under this device's settings. It loads the driver, but creates no context.
    pub fn system_info(&self) -> Result<SystemInfo> {
        let (cpu, highest_tier) = (self.cpu_engine()?, self.highest_tier(Environment::get()?));
        let describe = |ordinal| {
            let properties = Properties::of(ordinal)?;
            let tier = properties.tier_under(highest_tier);
            let Properties { name, capability, multiprocessors, memory_bytes, .. } = properties;
            let precompiled = precompiled_for(Architecture::of(capability)).map(|target| target.to_string());
            Ok(GpuInfo { name, capability, multiprocessors, memory_bytes, tier, precompiled })
        };
        Ok(SystemInfo {
            cpu_isa: cpu.isa(),
            threads: cpu.thread_count(),
            driver: Driver::get().map(|driver| driver.version),
            gpus: (0..Driver::get().map_or(0, |driver| driver.gpu_count)).map(describe).collect::<Result<_>>()?,
            compiler: Compiler::get()
                .map(|compiler| CompilerInfo { version: compiler.version(), path: compiler.path() }),
            cache: cache_directory(),
        })
    }
}
