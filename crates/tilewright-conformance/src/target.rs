//! The devices and forced tiers that the suite runs on.

use tilewright::{CpuIsa, CudaTier, Device};

/// A device with one tier forced.
pub struct Target {
    /// Such as `cpu/avx2` or `cuda:0/hopper`.
    pub name: String,
    /// Whether it is a GPU.
    pub is_gpu: bool,
    /// The device, or why this machine does not have it.
    pub device: tilewright::Result<Device>,
}

/// Every tier of the CPU and of each GPU. A machine with no GPU gets targets for `cuda:0` that say so.
pub fn targets() -> Vec<Target> {
    let gpu_count = Device::cpu().system_info().map_or(0, |info| info.gpus.len());
    let cpus = CpuIsa::ALL.iter().map(|&isa| Target {
        name: format!("cpu/{isa}"),
        is_gpu: false,
        device: Device::cpu().with_cpu_isa(isa),
    });
    let gpus = (0..gpu_count.max(1)).flat_map(|ordinal| {
        CudaTier::ALL.iter().map(move |&tier| Target {
            name: format!("cuda:{ordinal}/{tier}"),
            is_gpu: true,
            device: Device::cuda(ordinal).and_then(|device| device.with_cuda_tier(tier)),
        })
    });
    cpus.chain(gpus).collect()
}
