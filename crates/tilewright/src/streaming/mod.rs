//! Work on matrices that stay in host memory, and pass through a GPU in tiles. This hides the copies behind each other
//! and behind the arithmetic, and it lets a problem be larger than the card. `docs/memory.md` explains the schedules.

mod batch;
mod lu;
mod pipeline;
mod product;
mod product_plan;
mod window;

pub(crate) use lu::LEAST_STRIP;

use crate::backend::{Backend, View};
use crate::{DeviceMat, Element, Error, Result};

/// Less than this is taken to fit without asking the driver, and is copied in one piece.
const SMALL_BYTES: f64 = (6 << 20) as f64;
/// The share of free memory that a call may use by default.
const DEFAULT_SHARE: f64 = 0.9;
/// One product's workspace gets this part of a tight budget.
const WORKSPACE_PARTS: usize = 8;
/// What a step moves, if there is room and nothing else decides.
const STEP_BYTES: usize = 16 << 20;
/// Lines this short, cut from longer ones, cross the bus at about half its speed.
const LINE_BYTES: usize = 2048;

/// Why a call would leave its operands on the host.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reason {
    /// Because they do not fit, or to overlap their copies.
    Speed,
    /// Only because they do not fit.
    Size,
}

/// A GPU, and the memory that one call may use on it.
pub(crate) struct Card {
    pub backend: Backend,
    /// What is left for operands, after the kernels' workspace.
    room: usize,
}

/// How a call on host operands uses a GPU.
pub(crate) enum Passage {
    /// They are copied to this back end whole.
    Whole(Backend),
    Streamed(Card),
}

impl Passage {
    /// The GPU, with the workspace that is left for it.
    pub fn backend(&self) -> &Backend {
        let (Self::Whole(backend) | Self::Streamed(Card { backend, .. })) = self;
        backend
    }

    /// For operands of `bytes`, in a call that already holds `held` on the card.
    pub fn choose(backend: &Backend, reason: Reason, bytes: f64, held: usize) -> Result<Self> {
        let budget = match (backend.gpu(), backend.mover.limit) {
            (None, Some(limit)) if backend.rehearses_streaming => limit.saturating_sub(held),
            (Some(gpu), limit) if bytes > SMALL_BYTES || limit.is_some() => {
                // Managed memory is counted against the card both where it is and where it might move to.
                let share = if backend.mover.memory.is_managed() { DEFAULT_SHARE / 2.0 } else { DEFAULT_SHARE };
                let default = || Ok::<_, Error>((share * gpu.available_bytes()? as f64) as usize);
                limit.map_or_else(default, |limit| Ok(limit.saturating_sub(held)))?
            }
            _ => return Ok(Self::Whole(backend.clone())),
        };
        // A factorisation runs two products at once.
        let workspaces = if reason == Reason::Size { 2 } else { 1 };
        let workspace = backend.workspace_limit().min(budget / WORKSPACE_PARTS);
        let (backend, room) = (backend.with_workspace_limit(workspace), budget - workspaces * workspace);
        let gains = reason == Reason::Speed && bytes > SMALL_BYTES && backend.mover.overlaps();
        Ok(if gains || bytes > room as f64 { Self::Streamed(Card { backend, room }) } else { Self::Whole(backend) })
    }
}

impl Card {
    /// The values of `T` that operands may take.
    pub fn room_for<T>(&self) -> usize {
        self.room / size_of::<T>()
    }

    /// Uploads a matrix that stays while others pass, and gives the card with the room that is then left.
    pub fn holding<T: Element>(&self, matrix: View<T>) -> Result<(Self, DeviceMat<T>)> {
        let bytes = matrix.rows() * matrix.cols() * size_of::<T>();
        let room = self.room.checked_sub(bytes).ok_or_else(|| self.too_small(bytes as u128))?;
        Ok((
            Self { backend: self.backend.clone(), room },
            self.backend.copy_of(matrix, matrix.layout().nearest_order())?,
        ))
    }

    /// The error for a part that cannot be cut any smaller than `bytes`.
    pub fn too_small(&self, bytes: u128) -> Error {
        let device =
            format!("{} within its memory limit, which leaves {} for operands", self.backend.location(), self.room);
        Error::OutOfMemory { bytes, device }
    }
}
