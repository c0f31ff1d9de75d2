//! Parsers for flags, which the commands and the benchmarks share. They change without notice.

use std::fmt::Display;

use clap::builder::{PossibleValuesParser, TypedValueParser};

/// Parses a flag that must be at least 1.
pub fn positive(text: &str) -> Result<usize, String> {
    text.parse().ok().filter(|&count| count > 0).ok_or_else(|| "it must be a whole number from 1 up".into())
}

/// Parses one of a setting's values, and lists them in help and in completions.
pub fn one_of<T: Copy + Display + Send + Sync>(values: &'static [T]) -> impl TypedValueParser<Value = T> {
    let names = PossibleValuesParser::new(values.iter().map(|value| &*value.to_string().leak()));
    names.map(|name| *values.iter().find(|value| value.to_string() == name).expect("one of the listed names"))
}
