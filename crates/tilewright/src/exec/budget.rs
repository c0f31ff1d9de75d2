//! Decides whether host operands go to a GPU whole or stream through it.

use std::sync::Arc;

use super::stage::Exec;
use crate::engine::cuda::kernels::Cuda;
use crate::engine::out_of_core::OutOfCore;
use crate::engine::primitives::Engine;
use crate::{Error, Result};

/// Less than this is taken to fit without asking the driver, and is copied in one piece.
const SMALL_BYTES: f64 = (6 << 20) as f64;
/// The share of free memory that a call may use by default.
const DEFAULT_SHARE: f64 = 0.9;
/// One product's workspace gets this part of a tight budget.
const WORKSPACE_PARTS: usize = 8;

#[derive(Clone)]
pub(super) enum Placement {
    Cpu,
    /// The CPU in the place of a GPU with a memory limit, so that streaming can be tested without one.
    Rehearsal,
    Gpu(Cuda),
    Streamed(Arc<OutOfCore>),
}

/// Why a call would leave its operands on the host.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Streams {
    /// Because they do not fit, or to overlap their copies.
    ForSpeed,
    /// Only because they do not fit.
    ForSize,
}

impl Exec {
    /// The engine for `bytes` of host operands in a call that already holds `held` on the GPU, unless this one will do.
    pub(super) fn within_budget(&self, streams: Streams, bytes: f64, held: usize) -> Result<Option<Self>> {
        let (budget, cuda) = match (&self.placement, self.mover.limit) {
            (Placement::Rehearsal, Some(limit)) => (limit.saturating_sub(held), None),
            (Placement::Gpu(cuda), limit) if bytes > SMALL_BYTES || limit.is_some() => {
                // Managed memory is counted against the card both where it is and where it might move to.
                let share = if self.mover.memory.is_managed() { DEFAULT_SHARE / 2.0 } else { DEFAULT_SHARE };
                let default = || Ok::<_, Error>((share * cuda.gpu.available_bytes()? as f64) as usize);
                (limit.map_or_else(default, |limit| Ok(limit.saturating_sub(held)))?, Some(*cuda))
            }
            _ => return Ok(None),
        };
        let workspace_limit = cuda.map_or(usize::MAX, |cuda| cuda.workspace_limit).min(budget / WORKSPACE_PARTS);
        let cuda = cuda.map(|cuda| Cuda { workspace_limit, residues_limit: workspace_limit, ..cuda });
        // A factorisation runs two products at once.
        let room = budget - workspace_limit * if streams == Streams::ForSize { 2 } else { 1 };
        let gains = streams == Streams::ForSpeed && bytes > SMALL_BYTES && self.mover.overlaps();
        let placement = if gains || bytes > room as f64 {
            let inner = cuda.map_or_else(|| Arc::new(self.mover.cpu.clone()) as Arc<dyn Engine>, |cuda| Arc::new(cuda));
            Placement::Streamed(Arc::new(OutOfCore::new(inner, self.mover.clone(), room)))
        } else {
            cuda.map_or(Placement::Rehearsal, Placement::Gpu)
        };
        Ok(Some(Self { mover: self.mover.clone(), placement }))
    }
}
