//! Compiles every kernel variant for every architecture that it applies to. This needs NVRTC but no GPU.

use libtest_mimic::{Arguments, Failed, Trial};
use tilewright::internal::{Architecture, Compiler, Variant, variants};

const ARCHITECTURES: [u32; 5] = [75, 80, 90, 100, 120];
const LARGEST_TILE: &str = "sm_90a: registers.cu ELEMENT=f32 TEAMS=1 TILE_ROWS=128 TILE_COLS=128 ";
/// The start and the end of a variant's name, and the bytes that NVRTC 12.9 spills in it.
const KNOWN_SPILLS: [(&str, &str, u32); 3] = [
    (LARGEST_TILE, "A_K_MAJOR=0 B_K_MAJOR=1", 16),
    (LARGEST_TILE, "A_K_MAJOR=1 B_K_MAJOR=0", 8),
    ("sm_120: householder.cu ELEMENT=f64", "COOPERATIVE=0", 4),
];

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
    let spilled = |line: &str| line.split_once(" bytes spill stores")?.0.rsplit(' ').next()?.parse::<u32>().ok();
    let name = format!("{architecture}: {variant}");
    let known = KNOWN_SPILLS.iter().find(|known| name.starts_with(known.0) && name.ends_with(known.1));
    let spills = compiled.log.lines().filter_map(spilled).any(|bytes| bytes > known.map_or(0, |known| known.2));
    if is_degraded || (spills && is_tuned) {
        return Err(compiled.log.into());
    }
    Ok(())
}

fn main() -> std::process::ExitCode {
    // A compiler that was asked for by name must be there.
    let is_ignored = Compiler::get().is_err() && std::env::var_os("TILEWRIGHT_NVRTC").is_none();
    let mut trials = Vec::new();
    for architecture in ARCHITECTURES.map(Architecture) {
        let tuned = variants(architecture.best_tier()).into_iter().map(|variant| (variant, true));
        for (variant, is_tuned) in tuned.chain(tilewright_bench::variants().into_iter().map(|variant| (variant, false)))
        {
            let name = format!("{architecture}: {variant}");
            trials.push(
                Trial::test(name, move || compile(&variant, architecture, is_tuned)).with_ignored_flag(is_ignored),
            );
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
