//! The hardware and software that a report was measured on.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use tilewright::internal::Gpu;
use tilewright::{CompilerInfo, SystemInfo};

/// Where a benchmark ran.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    /// The processor's name.
    pub cpu: String,
    /// The instruction set that our CPU kernels used.
    pub cpu_isa: String,
    /// The threads that CPU methods used.
    pub threads: usize,
    /// The GPU's name, if one was used.
    pub gpu: Option<String>,
    /// The kernels that the GPU used.
    pub gpu_tier: Option<String>,
    /// The version of tilewright, the driver, the compiler and each peer that was loaded.
    pub libraries: BTreeMap<String, String>,
}

impl Machine {
    pub(crate) fn describe(info: &SystemInfo, gpu: Option<&Gpu>) -> Self {
        let gpu = gpu.and_then(|gpu| info.gpus.iter().find(|listed| listed.name == gpu.properties().name));
        let mut libraries = BTreeMap::from([("tilewright".into(), env!("CARGO_PKG_VERSION").into())]);
        if let (Some(gpu), Ok(driver)) = (gpu, &info.driver) {
            let release = std::fs::read_to_string("/sys/module/nvidia/version").unwrap_or_default();
            libraries
                .insert("driver".into(), format!("{} (CUDA {}.{})", release.trim(), driver.0, driver.1).trim().into());
            // A package's own kernels do not come from the compiler that is installed here.
            libraries
                .extend(gpu.precompiled.as_ref().map(|target| ("kernels".into(), format!("packaged for {target}"))));
            if let Ok(CompilerInfo { version: (major, minor), .. }) = &info.compiler {
                libraries.insert("NVRTC".into(), format!("{major}.{minor}"));
            }
        }
        Self {
            cpu: cpu_name().unwrap_or_else(|| std::env::consts::ARCH.into()),
            cpu_isa: info.cpu_isa.to_string(),
            threads: info.threads,
            gpu: gpu.map(|gpu| gpu.name.clone()),
            gpu_tier: gpu.map(|gpu| gpu.tier.to_string()),
            libraries,
        }
    }
}

fn cpu_name() -> Option<String> {
    let listing = std::fs::read_to_string("/proc/cpuinfo").ok()?;
    Some(listing.lines().find(|line| line.starts_with("model name"))?.split_once(':')?.1.trim().into())
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let (Some(gpu), Some(tier)) = (&self.gpu, &self.gpu_tier) {
            write!(f, "{gpu} ({tier}); ")?;
        }
        write!(f, "{} ({}, {} threads)", self.cpu, self.cpu_isa, self.threads)?;
        self.libraries.iter().try_for_each(|(name, version)| write!(f, "; {name} {version}"))
    }
}
