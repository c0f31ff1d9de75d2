//! Chooses a tile and a split of k. It is a pure function of the shape and the card, so results repeat.

use std::fmt;

use super::tiles::{Tile, tiles};
use crate::{CudaTier, DType};

/// The kernels count steps in 32 bits.
const MOST_STEPS: usize = 1 << 30;
/// A split of k shorter than this spends its time starting and finishing.
const LEAST_STEPS: usize = 64;
/// Multiply-adds that one multiprocessor does in a microsecond.
const RATE: f64 = 230_000.0;
const REDUCE_MICROSECONDS: f64 = 3.0;
const BYTES_PER_MICROSECOND: f64 = 2.5e6;

/// How one product is computed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Plan {
    /// The kernel's configuration.
    pub tile: Tile,
    /// The steps of k that one block takes.
    pub split_depth: usize,
}

impl Plan {
    pub(super) fn choose(sizes: (usize, usize, usize), dtype: DType, tier: CudaTier, multiprocessors: usize) -> Self {
        let (m, k, n) = sizes;
        let candidates = tiles(tier, dtype).iter().flat_map(|&tile| {
            let blocks = m.div_ceil(tile.block.0) * n.div_ceil(tile.block.1);
            let filling = (tile.resident * multiprocessors / blocks).clamp(1, k.div_ceil(LEAST_STEPS));
            [1, filling.div_ceil(2), filling].map(|splits| Self {
                tile,
                split_depth: k.div_ceil(splits).min(MOST_STEPS).next_multiple_of(tile.depth),
            })
        });
        let timed = candidates.map(|plan| (plan.microseconds(sizes, dtype, multiprocessors), plan));
        timed.min_by(|a, b| a.0.total_cmp(&b.0)).expect("every table has a tile").1
    }

    fn microseconds(&self, (m, k, n): (usize, usize, usize), dtype: DType, multiprocessors: usize) -> f64 {
        let (rows, cols) = self.tile.block;
        let splits = k.div_ceil(self.split_depth);
        let busiest = (m.div_ceil(rows) * n.div_ceil(cols) * splits).div_ceil(multiprocessors);
        // A multiprocessor needs about eight warps to hide its latencies.
        let occupancy = ((busiest * self.tile.threads()) as f64 / 256.0).min(1.0).sqrt();
        let work = busiest as f64 * (rows * cols) as f64 * (self.split_depth + 2 * self.tile.depth) as f64;
        let reduce =
            REDUCE_MICROSECONDS + 2.0 * (splits * dtype.size()) as f64 * m as f64 * n as f64 / BYTES_PER_MICROSECOND;
        work / (RATE * self.tile.efficiency * occupancy) + if splits > 1 { reduce } else { 0.0 }
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Tile { units, block: (rows, cols), .. } = self.tile;
        write!(f, "{units:?}, {rows}×{cols} tiles, {} steps of k a block", self.split_depth)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_product_is_not_split() {
        assert_eq!(Plan::choose((4096, 4096, 4096), DType::F64, CudaTier::Hopper, 132).split_depth, 4096);
    }

    #[test]
    fn a_long_product_is_split_to_fill_the_card() {
        let plan = Plan::choose((128, 1 << 20, 128), DType::F32, CudaTier::Portable, 132);
        assert!((1 << 20) / plan.split_depth >= 64, "{plan}");
    }
}
