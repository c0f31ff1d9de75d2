//! The choices that a caller can make about how work is done, and the environment variables that preset them.

use std::fmt;
use std::num::NonZeroUsize;
use std::str::FromStr;

use super::fork::PerProcess;
use crate::{Error, Result};

/// An instruction set for the CPU kernels, from the slowest to the fastest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum CpuIsa {
    /// Plain Rust, for any processor.
    Portable,
    /// AArch64.
    Neon,
    /// x86-64 with AVX2 and FMA.
    Avx2,
    /// x86-64 with AVX-512F.
    Avx512,
}

/// A family of GPU kernels, from the slowest to the fastest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum CudaTier {
    /// Any card from compute capability 7.5 on.
    Portable,
    /// Any card from compute capability 8.0 on.
    Ampere,
    /// Compute capability 9.0: the H100 and H200.
    Hopper,
}

/// Which arithmetic products may use. Both keep the same error bound.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Precision {
    /// The fastest method that keeps the bound.
    #[default]
    Auto,
    /// Multiply-adds in the operands' own type.
    Native,
}

/// How data in host memory gets to a GPU and back. `docs/memory.md` compares the modes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Memory {
    /// As `Pinned`, except that small copies are left to the driver.
    #[default]
    Auto,
    /// Plain copies by the driver, with nothing overlapped and no memory locked for them.
    Pageable,
    /// Through a pool of pinned buffers that several threads fill, with uploads, computing and downloads overlapped.
    /// Operands that are pinned already are copied directly.
    Pinned,
    /// Matrices on the device are in managed memory, whose pages move when they are touched. This has not been run
    /// on hardware.
    Managed,
    /// As `Managed`, but each matrix is prefetched, on a stream of its own. This has not been run on hardware.
    ManagedPrefetch,
}

impl Memory {
    /// Whether the mode allocates managed memory.
    pub fn is_managed(self) -> bool {
        matches!(self, Self::Managed | Self::ManagedPrefetch)
    }
}

/// How a factorisation chooses its pivots.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Pivoting {
    /// The entry of largest magnitude in the column; of equal ones, the first.
    #[default]
    Partial,
    /// The diagonal entry. This is stable only for special matrices, such as diagonally dominant ones.
    None,
}

/// Which windows get a result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Align {
    /// Those that lie wholly inside the series: `n - width + 1` of them.
    #[default]
    Full,
    /// One for each value, which ends at it.
    Trailing,
    /// One for each value, which has it in the middle. If the width is even, it has one more value before than after,
    /// as in pandas.
    Centered,
}

macro_rules! named_values {
    ($type:ident { $($variant:ident => $name:literal),* }) => {
        impl $type {
            /// Every value.
            pub const ALL: &'static [Self] = &[$(Self::$variant),*];
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self { $(Self::$variant => $name),* })
            }
        }

        impl FromStr for $type {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                match text.to_ascii_lowercase().as_str() {
                    $($name => Ok(Self::$variant),)*
                    _ => Err(Error::InvalidArgument(format!("`{text}` is not one of {}", [$($name),*].join(", ")))),
                }
            }
        }
    };
}
named_values!(Align { Full => "full", Trailing => "trailing", Centered => "centered" });
named_values!(CpuIsa { Portable => "portable", Neon => "neon", Avx2 => "avx2", Avx512 => "avx512" });
named_values!(CudaTier { Portable => "portable", Ampere => "ampere", Hopper => "hopper" });
named_values!(Memory {
    Auto => "auto", Pageable => "pageable", Pinned => "pinned", Managed => "managed", ManagedPrefetch => "managed-prefetch"
});
named_values!(Precision { Auto => "auto", Native => "native" });

/// The `TILEWRIGHT_*` settings, read once.
pub(crate) struct Environment {
    pub highest_isa: Option<CpuIsa>,
    pub highest_tier: Option<CudaTier>,
    pub threads: Option<NonZeroUsize>,
}

impl Environment {
    /// A value that cannot be read fails every operation: ignoring it would quietly test or time the wrong kernels.
    #[inline]
    pub fn get() -> Result<&'static Self> {
        static ENVIRONMENT: PerProcess<Result<Environment>> = PerProcess::new();
        let read = || {
            Ok(Self {
                highest_isa: variable("TILEWRIGHT_CPU_ISA")?,
                highest_tier: variable("TILEWRIGHT_CUDA_TIER")?,
                threads: variable("TILEWRIGHT_THREADS")?,
            })
        };
        ENVIRONMENT.get_or_init(read).as_ref().map_err(Error::clone)
    }
}

fn variable<T: FromStr<Err: fmt::Display>>(name: &str) -> Result<Option<T>> {
    let Some(value) = std::env::var_os(name).filter(|value| !value.is_empty()) else { return Ok(None) };
    let value = value.to_string_lossy();
    value.parse().map(Some).map_err(|cause| Error::InvalidArgument(format!("{name}={value}: {cause}")))
}
