//! Predicts how many microseconds each method takes. The constants are fitted to an H100, and scaled by the
//! card's published rates.

use super::Needed;
use super::parts::{CLUSTER_DEPTH, DEPTH_UNIT, PANEL};
use super::plan::Request;
use super::residues::{self, Guard};
use super::tiles::{Tile, Units};
use crate::core::primitive::Sizes;
use crate::engine::cuda::runtime::Rates;
use crate::{CudaTier, DType};

const LAUNCH: f64 = 1.6;
/// The second kernel of a split, and its workspace.
const REDUCE: f64 = 2.6;
/// The host's time for a launch or an allocation, which is the limit on a short method with many steps.
const HOST_CALL: f64 = 3.5;
/// What one multiprocessor's share of the memory system moves in a microsecond.
const BYTES_PER_MULTIPROCESSOR: f64 = 20_300.0;

/// The time of one tile configuration's blocks, in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Timing {
    /// One step of k, for each further block that shares a multiprocessor.
    pub step: f64,
    /// One step of k, for a block that has a multiprocessor to itself.
    pub lone_step: f64,
    /// Starting and finishing, as a block's share of a full multiprocessor.
    pub ends: f64,
    /// What reading C adds to that.
    pub read_c: f64,
    /// The factor by which lines that are not aligned slow the steps.
    pub unaligned: f64,
}

impl Request {
    /// How many times longer than an H100's a multiprocessor takes for one kind of work.
    fn slowness(&self, rate: fn(Rates) -> u32) -> f64 {
        f64::from(rate(Rates::H100)) / f64::from(rate(self.rates))
    }

    /// The same for tensor cores, which are harder to keep busy without TMA.
    fn tensor_slowness(&self, rate: fn(Rates) -> u32) -> f64 {
        self.slowness(rate) * if self.tier == CudaTier::Hopper { 1.0 } else { 1.15 }
    }

    fn moving(&self, values: f64) -> f64 {
        let bytes = values * self.dtype.size() as f64;
        bytes * self.slowness(|rates| rates.memory) / (BYTES_PER_MULTIPROCESSOR * self.multiprocessors as f64)
    }

    /// About how many of the tiles that cover an m×n matrix are needed.
    pub(super) fn tiles(&self, tile: &Tile, m: usize, n: usize) -> usize {
        let (down, across) = (m.div_ceil(tile.block.0), n.div_ceil(tile.block.0 * self.moduli().parts));
        let share = self.needed.tiles(down, across) as f64 / (down * across).max(1) as f64;
        (tile.count(m, n) as f64 * share).ceil() as usize
    }

    /// A tiled kernel whose blocks each take `split_depth` steps, and the sum over the splits if there are several.
    pub(super) fn tiled(&self, tile: &Tile, (m, k, n): Sizes, split_depth: usize) -> f64 {
        let (timing, splits) = (tile.timing, k.div_ceil(split_depth));
        let steps = split_depth.min(k).next_multiple_of(tile.depth) as f64;
        let busiest =
            (self.tiles(tile, m, n) as f64 * (splits * self.count) as f64 / self.multiprocessors as f64).ceil();
        let ends = timing.ends + if self.reads_c && splits == 1 { timing.read_c } else { 0.0 };
        let waves = (busiest / tile.resident as f64).ceil();
        let step = (waves * timing.lone_step + (busiest - waves) * timing.step)
            * if self.is_aligned { 1.0 } else { timing.unaligned };
        let slowness = self.slowness(match (tile.units, self.dtype) {
            (Units::TensorF64(..), _) => |rates| rates.tensor_f64,
            (Units::MultiplyAdd(_), DType::F64 | DType::Complex128) => |rates| rates.f64,
            (Units::MultiplyAdd(_), DType::F32 | DType::Complex64 | DType::I32 | DType::I64) => |rates| rates.f32,
        });
        let arithmetic = (steps * step * slowness + busiest * ends) / 1e3;
        let (m, k, n) = (m as f64, k as f64, n as f64);
        let memory = self.moving(self.count as f64 * (m * k + k * n + m * n * if self.reads_c { 2.0 } else { 1.0 }));
        let reduce = if splits > 1 { REDUCE + 0.7 * self.moving((splits + 1) as f64 * m * n) } else { 0.0 };
        // The slower of the two decides, and when they are close each delays the other.
        let time = LAUNCH + (arithmetic.powi(4) + memory.powi(4)).sqrt().sqrt() + reduce;
        if splits > 1 { time.max(3.0 * HOST_CALL) } else { time }
    }

    /// The copy of a complex B, with its workspace.
    pub(super) fn expanding(&self) -> f64 {
        let values = 1.5 * self.count as f64 * self.sizes.1 as f64 * self.sizes.2 as f64;
        if self.expands { 4.0 * HOST_CALL + self.moving(values) } else { 0.0 }
    }

    /// The product of halves, when it leaves nothing in doubt.
    pub(super) fn parts(&self, (m, k, n): Sizes) -> f64 {
        const FIXED: f64 = 13.0;
        const STAGE: f64 = 0.8;
        const TILE_ENDS: f64 = 3.5;
        let [down, across, stages, count] =
            [m.div_ceil(PANEL), n.div_ceil(PANEL), k.div_ceil(DEPTH_UNIT), self.count].map(|each| each as f64);
        // The real product that stands for a complex one skips no tiles.
        let needed = if self.expands { Needed::All } else { self.needed };
        let tiles = needed.tiles(m.div_ceil(PANEL), n.div_ceil(PANEL)) as f64;
        let waves = (count * tiles / self.multiprocessors as f64).ceil();
        let passes = match k.div_ceil(CLUSTER_DEPTH) {
            ..=1 if self.has_clusters => 2.1,
            ..=4 if self.has_clusters => 2.4,
            _ => 3.0,
        };
        // The factors of a triangle are one matrix, which is split once.
        let values = count * if needed == Needed::All { down + across } else { down.max(across) } * (PANEL * k) as f64;
        let multiplying = (waves * (stages * STAGE * self.tensor_slowness(|rates| rates.tensor_f16) + TILE_ENDS))
            .max(self.moving(values));
        (FIXED + self.moving(passes * values) + multiplying).max(8.0 * HOST_CALL)
    }

    /// The same for stretches of k that are `depth` long, and their sum.
    pub(super) fn split_parts(&self, (m, k, n): Sizes, depth: usize) -> f64 {
        let rest = if k.is_multiple_of(depth) { 0.0 } else { 2.0 * HOST_CALL + self.moving(2.0 * (m * n) as f64) };
        let sum = REDUCE + self.moving((k / depth + 1) as f64 * m as f64 * n as f64);
        Self { count: k / depth, ..*self }.parts((m, depth, n)) + sum + rest
    }

    /// The product of residues with the fewest moduli, and what the GPU needs to weigh more against a `native` way.
    pub(super) fn residues(&self, (m, k, n): Sizes, (native, tile): (f64, Tile)) -> (f64, Guard) {
        const FIXED: f64 = 35.0;
        const BRICK: f64 = 0.67;
        const TILE_ENDS: f64 = 1.2;
        let (down, across) = (m.div_ceil(residues::TILE), n.div_ceil(residues::TILE));
        let (moduli, parts) = (self.moduli().least as f64, self.moduli().parts as f64);
        let (tiles, pairs) = (self.needed.tiles(down, across) as f64, (self.multiprocessors / 2) as f64);
        let task =
            k.div_ceil(residues::BRICK) as f64 * BRICK * self.tensor_slowness(|rates| rates.tensor_i8) + TILE_ENDS;
        let lines = if self.needed == Needed::All { down + across } else { down.max(across) };
        let (values, entries) =
            (parts * (lines * residues::TILE * k) as f64, parts * tiles * residues::TILE.pow(2) as f64);
        let in_f64 =
            |instructions: f64| instructions / (500.0 * f64::from(self.rates.f64) * self.multiprocessors as f64);
        let [measuring, taking] =
            [1.0, 1.0 + moduli / 8.0].map(|passes| (1.1 * self.moving(passes * values)).max(in_f64(4.0 * values)));
        let rebuilding = 1.1 * self.moving(entries * (moduli / 8.0 + if self.reads_c { 2.0 } else { 1.0 }));
        let rebuilding = rebuilding.max(in_f64(7.0 * entries));
        let time = FIXED + measuring + taking + (parts * moduli * tiles / pairs).ceil() * task + rebuilding;
        let costs = [native / tiles, taking + rebuilding].map(|time| (time / (task / pairs)) as f32);
        (time, Guard { tile, costs })
    }
}
