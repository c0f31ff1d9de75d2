//! Kernel sources, and the macro values that specialise them.

use std::fmt;
use std::hash::{Hash, Hasher};

use crate::DType;

/// A CUDA C++ file that is embedded in the program.
#[derive(Debug)]
pub struct Source {
    /// The name that `#include` and the compiler's messages use.
    pub name: &'static str,
    /// The file's contents.
    pub text: &'static str,
    /// The headers that it includes, directly or not, other than `common.cuh`.
    pub headers: &'static [&'static Source],
}

/// Embeds a file that lies beside the calling one.
#[doc(hidden)]
#[macro_export]
macro_rules! cuda_source {
    ($name:literal $(, $header:expr)*) => {
        $crate::internal::Source { name: $name, text: include_str!($name), headers: &[$(&$header),*] }
    };
}

static COMMON: Source = Source { name: "common.cuh", text: include_str!("../common.cuh"), headers: &[] };

impl Source {
    pub(super) fn all_headers(&self) -> impl Iterator<Item = &'static Source> {
        self.headers.iter().copied().chain([&COMMON])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Value {
    Number(usize),
    Name(&'static str),
}

/// A source with values for its macros: the unit that is compiled, cached and loaded.
#[derive(Clone, Debug)]
pub struct Variant {
    source: &'static Source,
    defines: Vec<(&'static str, Value)>,
}

impl Variant {
    /// The source with `ELEMENT` defined as `dtype`, which `common.cuh` names `T`.
    pub fn new(source: &'static Source, dtype: DType) -> Self {
        Self { source, defines: Vec::with_capacity(12) }.name("ELEMENT", dtype.name())
    }

    /// Defines a macro as a number.
    pub fn number(mut self, name: &'static str, value: impl Into<usize>) -> Self {
        self.defines.push((name, Value::Number(value.into())));
        self
    }

    /// Defines a macro as an identifier.
    pub fn name(mut self, name: &'static str, value: &'static str) -> Self {
        self.defines.push((name, Value::Name(value)));
        self
    }

    /// The file that is compiled.
    pub fn source(&self) -> &'static Source {
        self.source
    }

    pub(super) fn define_options(&self) -> impl Iterator<Item = String> {
        self.defines.iter().map(|(name, value)| match value {
            Value::Number(value) => format!("-D{name}={value}"),
            Value::Name(value) => format!("-D{name}={value}"),
        })
    }
}

impl PartialEq for Variant {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.source, other.source) && self.defines == other.defines
    }
}

impl Eq for Variant {}

impl Hash for Variant {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self.source, state);
        self.defines.iter().for_each(|(_, value)| value.hash(state));
    }
}

impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.source.name)?;
        self.define_options().try_for_each(|option| write!(f, " {}", &option[2..]))
    }
}
