//! Times tilewright beside its peers: in one run, interleaved, on random data, each result checked before it is timed.

pub mod gemm;
pub mod lu;
mod method;
mod peers;
pub mod report;
mod runner;
mod timing;
pub mod window;

pub use runner::{Effort, Runner};

/// Parses a flag that must be at least 1.
pub fn positive(text: &str) -> Result<usize, String> {
    text.parse().ok().filter(|&count| count > 0).ok_or_else(|| "it must be a whole number from 1 up".into())
}
