//! One suite for every device and tier. It uses only tilewright's public API, and its [`reference`](mod@reference)
//! results share no code with the kernels. `cargo test` and `tilewright selftest` both run it.
//!
//! Its Rust interface changes without notice.

mod arena;
mod cases;
pub mod data;
pub mod families;
pub mod harness;
pub mod reference;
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

impl Case {
    /// Runs the case on `device`.
    pub fn run(&self, device: &Device) -> Outcome {
        match (self.check)(device).map_err(|error| error.downcast::<Skip>()) {
            Ok(()) => Outcome::Passed,
            Err(Ok(Skip(reason))) => Outcome::Skipped(reason),
            Err(Err(error)) => Outcome::Failed(format!("{error:#}")),
        }
    }
}
