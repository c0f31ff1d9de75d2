//! Chooses the kernel for a panel, and the panels' widths. Both follow from the shape and the card, so results repeat.

use super::{THREADS, WARP};
use crate::DType;

/// The largest cluster that any card has.
pub(super) const MOST_BLOCKS: usize = 16;
/// The widest panel of `panel.cu`. Its work grows with the square of the width, on few multiprocessors.
pub(super) const WIDEST_PANEL: usize = 1024;
/// The widest panel of `tall.cu`.
pub(super) const TALL_LEAF: usize = 32;
/// The orders that `small.cu` is compiled for.
pub(super) const SMALL_ORDERS: [usize; 4] = [4, 8, 16, 32];

/// What each thread of `panel.cu` holds in registers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Holding {
    /// Rows of the panel.
    pub rows: usize,
    /// Values of each row.
    pub leaf: usize,
    /// Whether the block is one of a cluster.
    pub is_clustered: bool,
}

const fn holding(rows: usize, leaf: usize, is_clustered: bool) -> Holding {
    Holding { rows, leaf, is_clustered }
}

const ALONE: [Holding; 2] = [holding(1, 32, false), holding(2, 32, false)];
const CLUSTERED_F32: [Holding; 4] =
    [holding(1, 32, true), holding(2, 32, true), holding(4, 32, true), holding(8, 16, true)];
const CLUSTERED_F64: [Holding; 4] =
    [holding(1, 32, true), holding(2, 32, true), holding(4, 16, true), holding(8, 8, true)];

/// In order of their rows.
pub(super) fn holdings(dtype: DType, is_clustered: bool) -> &'static [Holding] {
    match (is_clustered, dtype) {
        (false, _) => &ALONE,
        (true, DType::F32) => &CLUSTERED_F32,
        (true, _) => &CLUSTERED_F64,
    }
}

impl Holding {
    /// A bound on the size of `Shared`, which the kernel checks.
    pub fn fixed_bytes(self, dtype: DType) -> usize {
        let (row, warps) = (self.leaf * dtype.size(), THREADS / WARP);
        let (inboxes, squares) = if self.is_clustered { (4 * MOST_BLOCKS, 4) } else { (2 * warps, 3) };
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
    Panel { holding: Holding, blocks: usize, threads: usize },
    /// `tall.cu`, on the whole card.
    Tall,
}

/// What the choice depends on, beside the shape.
#[derive(Clone, Copy, Debug)]
pub(super) struct Card {
    pub multiprocessors: usize,
    pub shared_bytes: usize,
    /// 1 on the portable tier.
    pub largest_cluster: usize,
}

impl Leaf {
    /// For `len` panels of `rows`, no wider than they are tall.
    pub fn choose(card: Card, dtype: DType, rows: usize, len: usize) -> Self {
        if let Some(order) = SMALL_ORDERS.into_iter().find(|&order| rows <= order) {
            return Self::Small(order);
        }
        // A block is quickest with one warp on each of its four schedulers.
        let quick_threads = 128;
        let fit = |blocks: usize| {
            let (holdings, each) = (holdings(dtype, blocks > 1), rows.div_ceil(blocks));
            let holding = match each.div_ceil(quick_threads) {
                1 => holdings[0],
                _ => *holdings[1..].iter().find(|holding| holding.rows * THREADS >= each)?,
            };
            let threads = each.div_ceil(holding.rows).next_multiple_of(WARP);
            let blocks = rows.div_ceil(threads * holding.rows);
            let fits = holding.shared_bytes(dtype, threads, rows.min(WIDEST_PANEL)) <= card.shared_bytes;
            fits.then_some(Self::Panel { holding, blocks, threads })
        };
        // More blocks finish a panel sooner, but only while there are multiprocessors to spare.
        let wanted = if rows <= 256 { 1 } else { rows.div_ceil(128).min(card.multiprocessors / len) };
        (wanted.clamp(1, card.largest_cluster)..=card.largest_cluster).find_map(fit).unwrap_or(Self::Tall)
    }

    pub fn widest(self) -> usize {
        match self {
            Self::Small(order) => order,
            Self::Panel { .. } => WIDEST_PANEL,
            Self::Tall => TALL_LEAF,
        }
    }
}

/// The width of the next block step, where `side` is the order of what is left. Wide panels make the products
/// efficient, and narrow ones are factored sooner, so they are wide only while the products hide them.
pub(super) fn block_width(side: usize) -> usize {
    match side {
        _ if side <= 192 => side,
        _ if side <= 0 => 64,
        _ if side <= 5000 => 128,
        _ if side <= 12000 => 256,
        _ if side <= 40000 => 512,
        _ => 1024,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const H100: Card = Card { multiprocessors: 132, shared_bytes: 227 << 10, largest_cluster: 16 };
    const TURING: Card = Card { multiprocessors: 40, shared_bytes: 64 << 10, largest_cluster: 1 };

    #[test]
    fn every_plan_covers_its_rows_within_the_cards_limits() {
        for (card, dtype, len) in [H100, TURING, Card { largest_cluster: 8, ..H100 }]
            .into_iter()
            .flat_map(|card| [(card, DType::F32, 1), (card, DType::F64, 1), (card, DType::F64, 1000)])
        {
            for rows in 1..40_000 {
                let Leaf::Panel { holding, blocks, threads } = Leaf::choose(card, dtype, rows, len) else { continue };
                assert!(blocks * threads * holding.rows >= rows, "{rows}");
                assert!(blocks <= card.largest_cluster && threads <= THREADS, "{rows}");
                assert_eq!(holding.is_clustered, blocks > 1, "{rows}");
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
