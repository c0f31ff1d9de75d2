//! Times tilewright beside its peers: in one run, interleaved, on random data, each result checked before it is timed.

pub mod auto;
mod ceiling;
pub mod classic;
mod copy;
pub mod gemm;
mod host;
pub mod lu;
mod method;
mod peers;
pub mod report;
mod runner;
mod timing;
pub mod transfer;
pub mod window;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use tilewright::Memory;

pub use runner::{Effort, Runner};

/// Parses a flag that must be at least 1.
pub fn positive(text: &str) -> Result<usize, String> {
    text.parse().ok().filter(|&count| count > 0).ok_or_else(|| "it must be a whole number from 1 up".into())
}

/// Parses a memory mode, and lists the modes in help.
pub fn memory_mode() -> impl TypedValueParser<Value = Memory> {
    let names = Memory::ALL.iter().map(|mode| &*mode.to_string().leak());
    PossibleValuesParser::new(names).try_map(|name| name.parse::<Memory>())
}

/// The benchmark's own kernels, for the test that compiles them.
#[doc(hidden)]
pub fn variants() -> Vec<tilewright::internal::Variant> {
    [classic::variants(), ceiling::variants()].concat()
}
