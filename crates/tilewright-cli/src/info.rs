//! `info`.

use tilewright::{Device, Error, Result};

/// The devices, the compiler and the cache, a line for each.
pub fn describe() -> Result<String> {
    let (info, mut lines) = (Device::auto().system_info()?, Vec::new());
    let missing = |error: Error| match error {
        Error::CudaUnavailable(cause) => format!("missing: {cause}"),
        other => format!("missing: {other}"),
    };
    lines.push(format!("version  {}", env!("CARGO_PKG_VERSION")));
    lines.push(format!("cpu      {} kernels, {} threads", info.cpu_isa, info.threads));
    let no_gpu = info.driver.is_ok() && info.gpus.is_empty();
    lines.push(format!(
        "driver   {}",
        info.driver.map_or_else(missing, |(major, minor)| format!("CUDA {major}.{minor}"))
    ));
    if no_gpu {
        lines.push(format!("cuda     {}", Device::cuda(0).map_or_else(missing, |device| device.to_string())));
    }
    for (ordinal, gpu) in info.gpus.iter().enumerate() {
        let ((major, minor), gibibytes) = (gpu.capability, gpu.memory_bytes as f64 / f64::from(1 << 30));
        lines.push(format!(
            "cuda:{ordinal:<3} {}, compute capability {major}.{minor}, {} multiprocessors, {gibibytes:.1} GiB, {} kernels{}",
            gpu.name,
            gpu.multiprocessors,
            gpu.tier,
            gpu.precompiled.as_ref().map_or(String::new(), |target| format!(", precompiled for {target}"))
        ));
    }
    let compiler =
        info.compiler.map(|nvrtc| format!("{}.{}, {}", nvrtc.version.0, nvrtc.version.1, nvrtc.path.display()));
    let is_needed = info.gpus.is_empty() || info.gpus.iter().any(|gpu| gpu.precompiled.is_none());
    let absent = |error| if is_needed { missing(error) } else { "none, and only `bench` needs it".into() };
    lines.push(format!("nvrtc    {}", compiler.unwrap_or_else(absent)));
    let cache = info.cache.map(|folder| folder.display().to_string());
    lines.push(format!("cache    {}", cache.as_deref().unwrap_or("none: set TILEWRIGHT_CACHE to a folder")));
    Ok(lines.join("\n") + "\n")
}
