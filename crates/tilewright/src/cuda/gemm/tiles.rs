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
    tile(Units::MultiplyAdd, [128, 128, 32, 64, 8, 2], [83.7, 96.9, 2740.0, 1990.0, 1.10]),
    tile(Units::MultiplyAdd, [128, 64, 32, 32, 16, 2], [44.7, 56.8, 1290.0, 1420.0, 1.06]),
    tile(Units::MultiplyAdd, [64, 64, 32, 32, 16, 4], [21.8, 37.6, 410.0, 900.0, 1.08]),
    tile(Units::MultiplyAdd, [32, 32, 16, 32, 16, 8], [6.5, 21.6, 100.0, 160.0, 1.18]),
    tile(Units::MultiplyAdd, [64, 64, 16, 32, 16, 3], [26.4, 35.0, 270.0, 370.0, 1.09]),
    tile(Units::MultiplyAdd, [128, 16, 32, 16, 16, 4], [14.7, 38.3, 200.0, 310.0, 1.15]),
];
const F64: &[Tile] = &[
    tile(Units::MultiplyAdd, [128, 128, 32, 64, 8, 1], [198.0, 198.0, 3200.0, 2250.0, 1.00]),
    tile(Units::MultiplyAdd, [64, 64, 32, 32, 8, 3], [37.1, 83.6, 0.0, 400.0, 1.00]),
    tile(Units::MultiplyAdd, [32, 32, 16, 16, 8, 4], [6.9, 61.5, 0.0, 0.0, 1.02]),
];
const HOPPER_F64: &[Tile] = &[
    tile(Units::TensorF64(4, 4), [128, 128, 64, 32, 16, 1], [71.7, 71.7, 4380.0, 2700.0, 1.06]),
    tile(Units::TensorF64(3, 4), [128, 64, 64, 32, 16, 2], [34.6, 37.5, 2260.0, 2600.0, 1.09]),
    tile(Units::TensorF64(3, 8), [64, 64, 32, 32, 16, 3], [17.2, 22.0, 880.0, 1120.0, 1.22]),
    tile(Units::TensorF64(4, 4), [64, 32, 32, 16, 16, 3], [11.1, 13.9, 510.0, 640.0, 1.28]),
    tile(Units::TensorF64(4, 4), [32, 32, 16, 16, 16, 5], [7.5, 9.8, 290.0, 340.0, 1.25]),
    tile(Units::TensorF64(4, 4), [64, 16, 16, 16, 16, 4], [9.9, 11.2, 270.0, 310.0, 1.26]),
    tile(Units::TensorF64(4, 4), [16, 16, 16, 16, 16, 10], [3.3, 10.6, 120.0, 110.0, 1.19]),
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
