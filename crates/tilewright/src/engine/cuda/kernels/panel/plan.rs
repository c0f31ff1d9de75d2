//! Chooses the kernel for a panel, and the panels' widths. Both follow from the shape and the card, so results repeat.

use super::{THREADS, WARP};
use crate::{DType, Pivoting};

/// The largest cluster that any card has.
pub(super) const MOST_BLOCKS: usize = 16;
/// The widest panel of `panel.cu`. Its work grows with the square of the width, on few multiprocessors, so a cluster
/// takes at most half of this.
const WIDEST_PANEL: usize = 256;
/// The order of the update above which a second stream gains more than its events cost.
pub(crate) const LEAST_LOOK_AHEAD: usize = 384;
/// The widest panel of `tall.cu`.
pub(super) const TALL_LEAF: usize = 32;
/// The largest order of `square.cu`.
pub(super) fn square_order(dtype: DType) -> usize {
    if dtype.is_complex() { 64 } else { 128 }
}

/// One warp for each of four schedulers, which is when a block is quickest. The blocks of a cluster need this many
/// threads to share the sending.
pub(super) const LEAST_THREADS: usize = 128;
/// The orders that `small.cu` is compiled for.
pub(super) fn small_orders(dtype: DType) -> impl Iterator<Item = usize> {
    [4, 8, 16, 32].into_iter().filter(move |order| order * dtype.size() <= 256)
}

/// The rows that each lane of `small.cu` factors. They share the search for a pivot, and the trip of its row.
pub(super) fn small_rows(dtype: DType, order: usize) -> usize {
    match (order, dtype.is_complex()) {
        (4, false) => 4,
        (4, true) | (8 | 16, false) => 2,
        _ => 1,
    }
}

/// Matrices for each multiprocessor above which several blocks share each one.
const MANY_PER_SM: usize = 2;

/// What each thread of `panel.cu` holds in registers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct RegisterTile {
    /// Rows of the panel.
    pub rows: usize,
    /// Values of each row.
    pub leaf: usize,
    /// How the blocks are placed.
    pub schedule: Schedule,
}

/// How a block of `panel.cu` relates to the others.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Schedule {
    /// It has a matrix and a multiprocessor to itself.
    OneBlock,
    /// It shares a matrix.
    Cluster,
    /// The same on a card that has no clusters. The blocks of all matrices must run at once.
    Cooperative,
    /// It shares a multiprocessor, and the more that fit there, the better they hide each other's waits.
    ManyPerSm,
}

/// In order of their rows.
pub(super) fn register_tiles(dtype: DType, schedule: Schedule) -> impl Iterator<Item = RegisterTile> {
    let shapes: &[(usize, usize)] = match (schedule, dtype) {
        (Schedule::OneBlock, DType::Complex64 | DType::Complex128) => &[(1, 16), (2, 16)],
        (Schedule::ManyPerSm, DType::Complex64 | DType::Complex128) => &[(1, 16), (4, 8)],
        (Schedule::Cluster, DType::Complex128) => &[(1, 16), (2, 16), (4, 8)],
        (Schedule::Cooperative, DType::Complex128) => &[(1, 16), (4, 8)],
        (Schedule::OneBlock, _) => &[(1, 32), (2, 32)],
        (Schedule::ManyPerSm, _) => &[(1, 16), (4, 16)],
        (Schedule::Cluster | Schedule::Cooperative, DType::F32) => &[(1, 32), (2, 32), (4, 32), (8, 16)],
        (Schedule::Cluster | Schedule::Cooperative, DType::F64 | DType::Complex64) => {
            &[(1, 32), (2, 32), (4, 16), (8, 8)]
        }
        (Schedule::Cluster | Schedule::Cooperative, DType::I32 | DType::I64) => unreachable!("panels are of floats"),
    };
    shapes.iter().map(move |&(rows, leaf)| RegisterTile { rows, leaf, schedule })
}

impl RegisterTile {
    /// Whether the kernel can take the norms for summaries. With several rows to a thread, passes of their own are faster.
    pub fn summarises(self) -> bool {
        self.schedule == Schedule::ManyPerSm && self.rows == 1
    }

    /// A bound on the size of `Shared`, which the kernel checks.
    pub fn fixed_bytes(self, dtype: DType) -> usize {
        let (row, warps) = (self.leaf * dtype.size(), THREADS / WARP);
        let (inboxes, squares) = match self.schedule {
            Schedule::Cluster => (4 * MOST_BLOCKS, 4),
            Schedule::Cooperative => (2 * MOST_BLOCKS, 2),
            Schedule::OneBlock | Schedule::ManyPerSm => (2 * warps, 3),
        };
        (inboxes + 2 * warps + 2) * (row + 32) + squares * self.leaf * row
    }

    pub fn shared_bytes(self, dtype: DType, threads: usize, width: usize) -> usize {
        self.fixed_bytes(dtype) + threads * self.rows * (self.leaf + 1) * dtype.size() + width * size_of::<u32>()
    }
}

/// The kernel that factors a panel.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Leaf {
    /// `small.cu`, compiled for this order.
    Small(usize),
    /// `panel.cu`, with these blocks for each matrix.
    Panel { tile: RegisterTile, blocks: usize, threads: usize },
    /// `square.cu`, which does not pivot.
    Square,
    /// `tall.cu`, on the whole card.
    Tall,
}

/// What the choice depends on, beside the shape.
#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    pub multiprocessors: usize,
    pub shared_bytes: usize,
    /// 1 without clusters.
    pub largest_cluster: usize,
}

impl Leaf {
    /// For `len` panels of `rows`, no wider than they are tall.
    pub fn choose(limits: Limits, dtype: DType, rows: usize, len: usize) -> Self {
        if let Some(order) = small_orders(dtype).find(|&order| rows <= order) {
            return Self::Small(order);
        }
        let fit = |blocks: usize| {
            let schedule = match blocks {
                1 if len > MANY_PER_SM * limits.multiprocessors => Schedule::ManyPerSm,
                1 => Schedule::OneBlock,
                _ if limits.largest_cluster > 1 => Schedule::Cluster,
                _ => Schedule::Cooperative,
            };
            let each = rows.div_ceil(blocks);
            // With several rows a thread reads less shared memory, which only pays once there are warps to spare.
            let most_with_one_row = if schedule == Schedule::ManyPerSm { LEAST_THREADS + WARP } else { LEAST_THREADS };
            let most_rows = |tile: &RegisterTile| if tile.rows == 1 { most_with_one_row } else { tile.rows * THREADS };
            let tile = register_tiles(dtype, schedule).find(|tile| most_rows(tile) >= each)?;
            let threads =
                each.div_ceil(tile.rows).next_multiple_of(WARP).max(if blocks > 1 { LEAST_THREADS } else { 0 });
            let blocks = rows.div_ceil(threads * tile.rows);
            let fits = tile.shared_bytes(dtype, threads, rows.min(WIDEST_PANEL)) <= limits.shared_bytes;
            fits.then_some(Self::Panel { tile, blocks, threads })
        };
        // More blocks finish a panel sooner, but only while there are multiprocessors to spare.
        let wanted = if rows <= if limits.largest_cluster > 1 { 2 * LEAST_THREADS } else { 2 * THREADS } {
            1
        } else {
            rows.div_ceil(LEAST_THREADS).min(limits.multiprocessors / len)
        };
        let most = if limits.largest_cluster > 1 {
            limits.largest_cluster
        } else {
            (limits.multiprocessors / len).clamp(1, MOST_BLOCKS)
        };
        (wanted.clamp(1, most)..=most).find_map(fit).unwrap_or(Self::Tall)
    }

    pub fn widest(self, dtype: DType) -> usize {
        match self {
            Self::Small(order) => order,
            Self::Panel { .. } if dtype.is_complex() => WIDEST_PANEL / 4,
            Self::Panel { blocks: 1, .. } => WIDEST_PANEL,
            Self::Panel { tile, .. } => WIDEST_PANEL / if tile.leaf < 16 { 4 } else { 2 },
            Self::Square => square_order(dtype),
            Self::Tall => TALL_LEAF,
        }
    }
}

/// The width of the next block step, where `side` is the order of what is left. Wide panels make the products
/// efficient, and narrow ones are factored sooner, so they are wide only while the products hide them.
pub(super) fn block_width(side: usize, pivoting: Pivoting) -> usize {
    // Each width, and the largest side that it is for.
    let widths: &[(usize, usize)] = match pivoting {
        Pivoting::Partial => &[(96, 96), (64, 3000), (128, 4500), (256, 9000), (512, 14_000)],
        Pivoting::None => &[(128, 2500), (256, 4500), (512, 9000)],
    };
    widths.iter().find(|&&(_, largest)| side <= largest).map_or(1024, |&(width, _)| width)
}

#[cfg(test)]
mod tests {
    use super::*;

    const H100: Limits = Limits { multiprocessors: 132, shared_bytes: 227 << 10, largest_cluster: 16 };
    const TURING: Limits = Limits { multiprocessors: 40, shared_bytes: 64 << 10, largest_cluster: 1 };

    #[test]
    fn every_plan_covers_its_rows_within_the_cards_limits() {
        for (limits, dtype, len) in
            [H100, TURING, Limits { largest_cluster: 8, ..H100 }].into_iter().flat_map(|limits| {
                [
                    (limits, DType::F32, 1),
                    (limits, DType::F64, 1),
                    (limits, DType::F64, 1000),
                    (limits, DType::Complex128, 1),
                ]
            })
        {
            for rows in 1..40_000 {
                let Leaf::Panel { tile, blocks, threads } = Leaf::choose(limits, dtype, rows, len) else { continue };
                assert!(blocks * threads * tile.rows >= rows, "{rows}");
                let most = if tile.schedule == Schedule::Cooperative {
                    limits.multiprocessors / len
                } else {
                    limits.largest_cluster
                };
                assert!(blocks <= most.min(MOST_BLOCKS) && threads <= THREADS, "{rows}");
                assert!(blocks == 1 || matches!(tile.schedule, Schedule::Cluster | Schedule::Cooperative), "{rows}");
            }
        }
    }

    #[test]
    fn a_cluster_takes_panels_of_up_to_32768_rows() {
        for dtype in [DType::F32, DType::F64] {
            assert!((33..=32768).all(|rows| matches!(Leaf::choose(H100, dtype, rows, 1), Leaf::Panel { .. })));
            assert_eq!(Leaf::choose(H100, dtype, 32769, 1), Leaf::Tall);
        }
    }
}
