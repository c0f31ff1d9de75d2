//! Compiles every kernel variant for every architecture that it applies to. This needs NVRTC but no GPU.

use libtest_mimic::{Arguments, Failed, Trial};
use tilewright::internal::{Architecture, Compiler, Variant, variants};

const ARCHITECTURES: [u32; 5] = [75, 80, 90, 100, 120];

fn compile(variant: &Variant, architecture: Architecture, is_tuned: bool) -> Result<(), Failed> {
    let compiled = Compiler::get()?.compile(variant, architecture)?;
    // For reading the disassembly and the register counts.
    if let Ok(folder) = std::env::var("TILEWRIGHT_KEEP_KERNELS") {
        let name = format!("{folder}/{architecture}_{}", variant.to_string().replace(' ', "_"));
        std::fs::write(format!("{name}.cubin"), &compiled.image)?;
        std::fs::write(format!("{name}.log"), &compiled.log)?;
    }
    // The compiler only mentions it when it drops a `setmaxnreg` or makes each `wgmma` wait for the one before.
    let is_degraded =
        ["warning", "setmaxnreg", "serialized", "Performance Loss"].iter().any(|word| compiled.log.contains(word));
    let spills =
        compiled.log.lines().any(|line| line.contains("spill stores") && !line.contains(" 0 bytes spill stores"));
    if is_degraded || (spills && is_tuned) {
        return Err(compiled.log.into());
    }
    Ok(())
}

/// `TILEWRIGHT_SHARD=i/n` takes every nth kernel, from number i on.
fn shard() -> (usize, usize) {
    let text = std::env::var("TILEWRIGHT_SHARD").unwrap_or("0/1".into());
    let (shard, shards) = text.split_once('/').expect("TILEWRIGHT_SHARD is i/n");
    (shard.parse().unwrap(), shards.parse().unwrap())
}

fn main() -> std::process::ExitCode {
    // A compiler that was asked for by name must be there.
    let is_ignored = Compiler::get().is_err() && std::env::var_os("TILEWRIGHT_NVRTC").is_none();
    let mut trials = Vec::new();
    for architecture in ARCHITECTURES.map(Architecture) {
        let tuned = variants(architecture).into_iter().map(|variant| (variant, true));
        for (variant, is_tuned) in tuned.chain(tilewright_bench::variants().into_iter().map(|variant| (variant, false)))
        {
            let name = format!("{architecture}: {variant}");
            trials.push(
                Trial::test(name, move || compile(&variant, architecture, is_tuned)).with_ignored_flag(is_ignored),
            );
        }
    }
    let (shard, shards) = shard();
    let trials = trials.into_iter().skip(shard).step_by(shards).collect();
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
