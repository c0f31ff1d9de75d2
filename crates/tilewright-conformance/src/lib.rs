//! One suite for every device and tier. Its [`reference`](mod@reference)
//! results share no code with the kernels. `cargo test` and `tilewright selftest` both run it.
//!
//! Its Rust interface changes without notice.

mod arena;
mod cases;
pub mod checked;
pub mod data;
pub mod families;
pub mod harness;
pub mod realistic;
pub mod reference;
mod spectra;
mod target;

use tilewright::Device;

pub use cases::cases;
pub use target::{Target, targets};

/// One check that any device must pass.
#[derive(Clone)]
pub struct Case {
    /// Such as `gemm::shapes::f32`.
    pub name: String,
    check: fn(&Device) -> anyhow::Result<()>,
}

/// How a case ended.
#[derive(Debug)]
pub enum Outcome {
    /// Every check held.
    Passed,
    /// The case could not run here, for this reason.
    Skipped(String),
    /// The first check that did not hold.
    Failed(String),
}

/// The error with which a case says that it cannot run.
#[derive(Debug)]
struct Skip(String);

impl std::fmt::Display for Skip {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Skip {}

/// A package has only the listed kernels, so one that is launched but not listed would need a compiler.
fn check_variants(device: &Device) -> anyhow::Result<()> {
    let Some(gpu) = tilewright::internal::gpu_of(device)? else { return Ok(()) };
    let listed = tilewright::internal::variants(gpu.properties().architecture());
    let unlisted = gpu.loaded_variants().into_iter().find(|variant| !listed.contains(variant));
    unlisted.map_or(Ok(()), |variant| Err(anyhow::anyhow!("{variant} was launched, but is not in the packaged list")))
}

impl Case {
    /// Runs the case on `device`.
    pub fn run(&self, device: &Device) -> Outcome {
        match (self.check)(device).and_then(|()| check_variants(device)).map_err(|error| error.downcast::<Skip>()) {
            Ok(()) => Outcome::Passed,
            Err(Ok(Skip(reason))) => Outcome::Skipped(reason),
            Err(Err(error)) => Outcome::Failed(format!("{error:#}")),
        }
    }
}
