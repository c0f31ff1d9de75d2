//! Kinds of card, and the code that each can run.

use std::fmt;
use std::str::FromStr;

use crate::{CudaTier, Error, Result};

/// A compute capability, as the compiler names it: 90 for 9.0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Architecture(pub u32);

impl Architecture {
    pub(crate) fn of((major, minor): (u32, u32)) -> Self {
        Self(major * 10 + minor)
    }

    /// Hopper's own instructions exist on 9.0 alone, not on later cards.
    pub fn best_tier(self) -> CudaTier {
        match self.0 {
            ..80 => CudaTier::Portable,
            90 => CudaTier::Hopper,
            _ => CudaTier::Ampere,
        }
    }

    /// Whether its blocks can form clusters, which reach each other's shared memory.
    pub(crate) fn has_clusters(self) -> bool {
        self.0 >= 90
    }
}

impl fmt::Display for Architecture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sm_{}{}", self.0, if self.best_tier() == CudaTier::Hopper { "a" } else { "" })
    }
}

/// What a kernel is compiled to: a cubin such as `sm_80`, or PTX such as `compute_80`, which the driver compiles on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    /// The oldest card that it runs on.
    pub architecture: Architecture,
    pub(super) is_ptx: bool,
}

impl Target {
    /// Hopper needs its own code even for the portable tier, since its launches overlap.
    pub(super) fn runs_on(self, card: Architecture) -> bool {
        let own = self.architecture;
        own.0 <= card.0 && (self.is_ptx || own.0 / 10 == card.0 / 10) && own.best_tier() == card.best_tier()
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_ptx { write!(f, "compute_{}", self.architecture.0) } else { self.architecture.fmt(f) }
    }
}

impl FromStr for Target {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let (kind, number) = name.split_once('_').unwrap_or_default();
        let target = |number| Self { architecture: Architecture(number), is_ptx: kind == "compute" };
        let found = number.trim_end_matches('a').parse().ok().map(target).filter(|target| target.to_string() == name);
        found.ok_or_else(|| Error::InvalidArgument(format!("`{name}` is not a target such as sm_80 or compute_80")))
    }
}
