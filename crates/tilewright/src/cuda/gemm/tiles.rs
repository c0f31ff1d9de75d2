//! The tuning table: every tile shape that the product kernels are compiled for.

use std::fmt;

use super::PROBLEM;
use super::cost::Timing;
use crate::cuda::compile::{Source, Variant};
use crate::{CudaTier, DType, cuda_source};

static REGISTERS: Source = cuda_source!("registers.cu", PROBLEM);
static TENSOR_F64: Source = cuda_source!("tensor_f64.cu", PROBLEM);

/// The units that do the arithmetic.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Units {
    /// `registers.cu`
    MultiplyAdd,
    /// `tensor_f64.cu`, with this many slices in shared memory and steps of k in one instruction.
    TensorF64(usize, usize),
}

/// One configuration of a product kernel.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tile {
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
const F32: &[Tile] = &[
    tile(Units::MultiplyAdd, [128, 128, 32, 64, 8, 2], [76.8, 104.8, 3210.0, 640.0, 1.00]),
    tile(Units::MultiplyAdd, [128, 64, 32, 32, 16, 2], [44.3, 59.5, 2010.0, 140.0, 1.01]),
    tile(Units::MultiplyAdd, [64, 64, 32, 32, 16, 4], [22.7, 40.6, 790.0, 470.0, 1.01]),
    tile(Units::MultiplyAdd, [128, 32, 32, 32, 16, 4], [23.2, 50.8, 870.0, 410.0, 1.03]),
    tile(Units::MultiplyAdd, [32, 32, 16, 32, 16, 8], [7.4, 26.0, 130.0, 70.0, 1.09]),
];
const F64: &[Tile] = &[
    tile(Units::MultiplyAdd, [128, 128, 32, 64, 8, 1], [175.9, 175.9, 2910.0, 3640.0, 1.02]),
    tile(Units::MultiplyAdd, [64, 64, 32, 32, 8, 3], [39.2, 75.1, 0.0, 0.0, 1.07]),
    tile(Units::MultiplyAdd, [32, 32, 16, 16, 8, 5], [14.9, 37.3, 0.0, 80.0, 1.09]),
];
const HOPPER_F64: &[Tile] = &[
    tile(Units::TensorF64(4, 4), [128, 128, 64, 32, 16, 1], [68.3, 68.3, 4410.0, 2720.0, 1.05]),
    tile(Units::TensorF64(3, 4), [128, 64, 64, 32, 16, 2], [35.0, 36.3, 2400.0, 2400.0, 1.06]),
    tile(Units::TensorF64(3, 8), [64, 64, 32, 32, 16, 3], [14.9, 26.0, 920.0, 1180.0, 1.23]),
    tile(Units::TensorF64(4, 4), [64, 32, 32, 16, 16, 3], [10.6, 14.0, 470.0, 540.0, 1.24]),
    tile(Units::TensorF64(4, 4), [32, 32, 16, 16, 16, 5], [7.9, 9.4, 170.0, 260.0, 1.21]),
    tile(Units::TensorF64(4, 4), [64, 16, 16, 16, 16, 4], [10.1, 10.4, 150.0, 330.0, 1.32]),
];

/// The configurations that a plan chooses from.
pub fn tiles(tier: CudaTier, dtype: DType) -> &'static [Tile] {
    match (tier, dtype) {
        (CudaTier::Hopper, DType::F64) => HOPPER_F64,
        (_, DType::F64) => F64,
        _ => F32,
    }
}

/// How the factors lie in memory.
#[derive(Clone, Copy)]
pub(super) struct Access {
    pub a_k_major: bool,
    pub b_k_major: bool,
    /// Whether every line of both starts on a 16-byte boundary.
    pub aligned: bool,
}

impl Access {
    pub fn all() -> impl Iterator<Item = Self> {
        (0..8).map(|bits| Self { a_k_major: bits & 4 != 0, b_k_major: bits & 2 != 0, aligned: bits & 1 != 0 })
    }
}

impl fmt::Display for Tile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = if self.units == Units::MultiplyAdd { "multiply-add units" } else { "f64 tensor cores" };
        write!(f, "{}×{} tiles on {units}", self.block.0, self.block.1)
    }
}

impl Tile {
    /// The tiles that cover an m×n matrix.
    pub(super) fn count(&self, m: usize, n: usize) -> usize {
        m.div_ceil(self.block.0) * n.div_ceil(self.block.1)
    }

    pub(super) fn threads(&self) -> usize {
        32 * (self.block.0 / self.warp.0) * (self.block.1 / self.warp.1)
    }

    /// The size of the kernel's `Stage` array.
    pub(super) fn shared_bytes(&self, dtype: DType, access: Access) -> usize {
        let (rows, cols) = self.block;
        match self.units {
            Units::MultiplyAdd => 2 * self.depth * ((rows + cols) * dtype.size() + 2 * 16),
            Units::TensorF64(stages, _) => {
                let slice =
                    |extent, k_major| if k_major { extent * (self.depth + 4) } else { self.depth * (extent + 4) };
                stages * (slice(rows, access.a_k_major) + slice(cols, access.b_k_major)) * dtype.size()
            }
        }
    }

    pub(super) fn variant(&self, dtype: DType, access: Access) -> Variant {
        let variant = match self.units {
            Units::MultiplyAdd => Variant::new(&REGISTERS, dtype),
            Units::TensorF64(stages, mma_depth) => Variant::new(&TENSOR_F64, dtype)
                .number("STAGES", stages)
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
    }
}
