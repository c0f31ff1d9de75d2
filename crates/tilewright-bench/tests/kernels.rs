//! Compiles every kernel variant for every architecture that it applies to. This needs NVRTC but no GPU.

use libtest_mimic::{Arguments, Failed, Trial};
use tilewright::internal::{Architecture, Compiler, Variant, variants};

const ARCHITECTURES: [u32; 6] = [75, 80, 89, 90, 100, 120];

fn compile(variant: &Variant, architecture: Architecture) -> Result<(), Failed> {
    let compiled = Compiler::get()?.compile(variant, architecture)?;
    // For reading the disassembly and the register counts.
    if let Ok(folder) = std::env::var("TILEWRIGHT_KEEP_KERNELS") {
        let name = format!("{folder}/{architecture}_{}", variant.to_string().replace(' ', "_"));
        std::fs::write(format!("{name}.cubin"), &compiled.image)?;
        std::fs::write(format!("{name}.log"), &compiled.log)?;
    }
    if compiled.log.contains("warning") {
        return Err(compiled.log.into());
    }
    Ok(())
}

fn main() -> std::process::ExitCode {
    // A compiler that was asked for by name must be there.
    let is_ignored = Compiler::get().is_err() && std::env::var_os("TILEWRIGHT_NVRTC").is_none();
    let mut trials = Vec::new();
    for architecture in ARCHITECTURES.map(Architecture) {
        for variant in [variants(architecture.best_tier()), tilewright_bench::variants()].concat() {
            let name = format!("{architecture}: {variant}");
            trials.push(Trial::test(name, move || compile(&variant, architecture)).with_ignored_flag(is_ignored));
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
