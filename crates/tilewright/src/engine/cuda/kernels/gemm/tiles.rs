//! The tuning table: every tile shape that the product kernels are compiled for.

use std::fmt;

use super::cost::Timing;
use super::{PROBLEM, UPDATE};
use crate::engine::cuda::runtime::compile::{Source, Variant};
use crate::{CudaTier, DType, cuda_source};

static REGISTERS: Source = cuda_source!("registers.cu", PROBLEM, UPDATE);
static TENSOR_F64: Source = cuda_source!("tensor_f64.cu", PROBLEM, UPDATE);

/// The units that do the arithmetic.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Units {
    /// `registers.cu`, with this many teams of warps that share out each slice.
    MultiplyAdd(usize),
    /// `tensor_f64.cu`, with this many slices in shared memory, and one instruction's rows and steps of k.
    TensorF64(usize, (usize, usize)),
}

/// One configuration of a product kernel.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Tile {
    /// The kernel.
    pub units: Units,
    /// The rows and columns of C that a block computes.
    pub block: (usize, usize),
    /// The rows and columns of C that a warp computes.
    pub warp: (usize, usize),
    /// Steps of k in one slice.
    pub depth: usize,
    /// Blocks that share a multiprocessor.
    pub resident: usize,
    /// How long its blocks take.
    pub timing: Timing,
}

const fn tile(units: Units, [rows, cols, warp_rows, warp_cols, depth, resident]: [usize; 6], timing: [f64; 5]) -> Tile {
    let [step, lone_step, ends, read_c, unaligned] = timing;
    let timing = Timing { step, lone_step, ends, read_c, unaligned };
    Tile { units, block: (rows, cols), warp: (warp_rows, warp_cols), depth, resident, timing }
}

// The block's rows and columns, the warp's, the slice's depth and the resident blocks; then the `Timing`.
const HOPPER_LARGE_F32: &[Tile] =
    &[tile(Units::MultiplyAdd(1), [128, 128, 32, 64, 8, 2], [76.0, 96.3, 2000.0, 1000.0, 1.21])];
// Half the warps, with twice the registers each: on other cards the tile above spills.
const LARGE_F32: &[Tile] = &[tile(Units::MultiplyAdd(1), [128, 128, 64, 64, 8, 2], [76.0, 96.3, 2500.0, 2000.0, 1.3])];
const F32: &[Tile] = &[
    tile(Units::MultiplyAdd(1), [128, 64, 32, 32, 16, 2], [43.9, 52.8, 1020.0, 840.0, 1.19]),
    tile(Units::MultiplyAdd(1), [64, 64, 32, 32, 16, 4], [21.3, 30.8, 450.0, 540.0, 1.23]),
    tile(Units::MultiplyAdd(1), [32, 32, 16, 32, 16, 8], [6.6, 17.7, 140.0, 80.0, 1.33]),
    tile(Units::MultiplyAdd(2), [64, 64, 32, 32, 16, 2], [23.7, 29.9, 750.0, 750.0, 1.21]),
    tile(Units::MultiplyAdd(1), [128, 16, 32, 16, 16, 4], [14.9, 24.4, 320.0, 410.0, 1.43]),
    tile(Units::MultiplyAdd(4), [64, 32, 32, 32, 32, 2], [12.4, 19.2, 890.0, 750.0, 1.19]),
    tile(Units::MultiplyAdd(4), [32, 32, 32, 32, 32, 4], [6.2, 12.8, 440.0, 460.0, 1.25]),
];
const F64: &[Tile] = &[
    tile(Units::MultiplyAdd(1), [128, 128, 32, 64, 8, 1], [171.8, 171.8, 2750.0, 400.0, 1.08]),
    tile(Units::MultiplyAdd(1), [64, 64, 32, 32, 8, 3], [42.6, 59.2, 230.0, 240.0, 1.11]),
    tile(Units::MultiplyAdd(1), [32, 32, 16, 16, 8, 4], [11.6, 43.9, 10.0, 60.0, 1.08]),
];
// Shallow slices keep them within 99 KB. The timings are for a card whose tensor cores run at Hopper's full rate.
const AMPERE_F64: &[Tile] = &[
    tile(Units::TensorF64(4, (8, 4)), [128, 128, 64, 32, 8, 1], [72.0, 72.0, 4400.0, 4000.0, 1.06]),
    tile(Units::TensorF64(4, (8, 4)), [64, 64, 32, 32, 8, 3], [18.5, 21.2, 740.0, 880.0, 1.15]),
    tile(Units::TensorF64(4, (8, 4)), [32, 32, 16, 16, 16, 4], [6.0, 8.0, 230.0, 450.0, 1.2]),
];
const HOPPER_F64: &[Tile] = &[
    tile(Units::TensorF64(4, (16, 4)), [128, 128, 64, 32, 16, 1], [71.1, 71.1, 4400.0, 4000.0, 1.06]),
    tile(Units::TensorF64(3, (16, 4)), [128, 64, 64, 32, 16, 2], [33.9, 37.5, 1790.0, 1780.0, 1.09]),
    tile(Units::TensorF64(3, (16, 8)), [64, 64, 32, 32, 16, 3], [17.6, 21.2, 740.0, 880.0, 1.20]),
    tile(Units::TensorF64(4, (16, 4)), [64, 32, 32, 16, 16, 3], [10.8, 14.1, 410.0, 740.0, 1.29]),
    tile(Units::TensorF64(4, (16, 4)), [32, 32, 16, 16, 16, 5], [7.4, 10.1, 230.0, 450.0, 1.26]),
    tile(Units::TensorF64(4, (16, 4)), [64, 16, 16, 16, 16, 4], [9.7, 11.4, 230.0, 410.0, 1.27]),
    tile(Units::TensorF64(4, (16, 4)), [16, 16, 16, 16, 16, 10], [3.3, 10.7, 60.0, 210.0, 1.20]),
];

/// The configurations that a plan chooses from.
pub(super) fn tiles(tier: CudaTier, dtype: DType, has_fast_f64: bool) -> impl Iterator<Item = &'static Tile> {
    let (first, rest) = match (tier, dtype) {
        (CudaTier::Hopper, DType::F64) => (HOPPER_F64, &[][..]),
        (CudaTier::Ampere, DType::F64) if has_fast_f64 => (AMPERE_F64, &[][..]),
        (CudaTier::Portable | CudaTier::Ampere, DType::F64) => (F64, &[][..]),
        (CudaTier::Hopper, DType::F32) => (HOPPER_LARGE_F32, F32),
        (CudaTier::Portable | CudaTier::Ampere, DType::F32) => (LARGE_F32, F32),
        (_, DType::I32 | DType::I64 | DType::Complex64 | DType::Complex128) => unreachable!("tiles are of floats"),
    };
    first.iter().chain(rest)
}

/// How the factors lie in memory.
#[derive(Clone, Copy)]
pub(super) struct Access {
    pub a_k_major: bool,
    pub b_k_major: bool,
    /// Whether every line of both starts and ends on a 16-byte boundary.
    pub aligned: bool,
    /// Whether B is complex, and is expanded as it is read.
    pub expands: bool,
}

impl Access {
    pub fn all() -> impl Iterator<Item = Self> {
        (0..8).map(|bits| Self {
            a_k_major: bits & 4 != 0,
            b_k_major: bits & 2 != 0,
            aligned: bits & 1 != 0,
            expands: false,
        })
    }

    /// Those of complex products, whose A has its parts along k.
    pub fn expanding() -> [Self; 2] {
        [false, true].map(|b_k_major| Self { a_k_major: true, b_k_major, aligned: true, expands: true })
    }
}

impl fmt::Display for Tile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = if matches!(self.units, Units::MultiplyAdd(_)) { "multiply-add units" } else { "f64 tensor cores" };
        write!(f, "{}×{} tiles on {units}", self.block.0, self.block.1)
    }
}

impl Tile {
    /// The tiles that cover an m×n matrix.
    pub(super) fn count(&self, m: usize, n: usize) -> usize {
        m.div_ceil(self.block.0) * n.div_ceil(self.block.1)
    }

    /// Whether it has a form for complex products. The largest tile has no registers to spare.
    pub(super) fn can_expand(&self) -> bool {
        self.block.0 * self.block.1 < 128 * 128 && self.block.0 <= 2 * self.block.1
    }

    pub(super) fn threads(&self) -> usize {
        let teams = if let Units::MultiplyAdd(teams) = self.units { teams } else { 1 };
        32 * teams * (self.block.0 / self.warp.0) * (self.block.1 / self.warp.1)
    }

    /// The size of the kernel's `Stage` array.
    pub(super) fn shared_bytes(&self, dtype: DType, access: Access) -> usize {
        let (rows, cols) = self.block;
        match self.units {
            Units::MultiplyAdd(_) => 2 * self.depth * ((rows + cols) * dtype.size() + 2 * 16),
            Units::TensorF64(stages, _) => {
                let slice =
                    |extent, k_major| if k_major { extent * (self.depth + 4) } else { self.depth * (extent + 4) };
                stages * (slice(rows, access.a_k_major) + slice(cols, access.b_k_major)) * dtype.size()
            }
        }
    }

    pub(super) fn variant(&self, dtype: DType, access: Access) -> Variant {
        let variant = match self.units {
            Units::MultiplyAdd(teams) => Variant::new(&REGISTERS, dtype).number("TEAMS", teams),
            Units::TensorF64(stages, (mma_rows, mma_depth)) => Variant::new(&TENSOR_F64, dtype)
                .number("STAGES", stages)
                .number("HAS_TALL_MMA", mma_rows > 8)
                .number("MMA_DEPTH", mma_depth)
                .number("COPY_WIDTH", if access.aligned { 2usize } else { 1 }),
        };
        variant
            .number("TILE_ROWS", self.block.0)
            .number("TILE_COLS", self.block.1)
            .number("TILE_DEPTH", self.depth)
            .number("WARP_ROWS", self.warp.0)
            .number("WARP_COLS", self.warp.1)
            .number("RESIDENT_BLOCKS", self.resident)
            .number("A_K_MAJOR", access.a_k_major)
            .number("B_K_MAJOR", access.b_k_major)
            .number("EXPANDS", access.expands)
    }
}
