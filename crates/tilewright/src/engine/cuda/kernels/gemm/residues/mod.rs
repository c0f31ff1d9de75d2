//! The f64 product from exact products of 8-bit residues on the tensor cores. `docs/products.md` explains the method.

use std::ffi::CStr;

use super::shared::{Layout, containing, shared_blocks};
use super::tiled::Tiled;
use super::tiles::Tile;
use super::{BALANCE, DOT, Needed, PROBLEM};
use crate::core::primitive::{Gemm, Sizes};
use crate::engine::cuda::kernels::{AMPERE, Cuda, HOPPER};
use crate::engine::cuda::runtime::compile::{Source, Variant};
use crate::engine::cuda::runtime::launch::RawMatrix;
use crate::engine::cuda::runtime::{Argument, DeviceBuffer, Launch};
use crate::{BatchRef, CudaTier, DType, Resident, Result, cuda_source};

static RESIDUES: Source = cuda_source!("residues.cuh");
static BYTES: Source = cuda_source!("bytes.cuh");
static PREPARE: Source = cuda_source!("prepare.cu", RESIDUES, PROBLEM, BALANCE);
static ON_AMPERE: Source = cuda_source!("bytes_ampere.cu", BYTES, RESIDUES, PROBLEM, AMPERE);
static ON_HOPPER: Source = cuda_source!("bytes_hopper.cu", BYTES, RESIDUES, PROBLEM, HOPPER);
static REBUILD: Source = cuda_source!("rebuild.cu", RESIDUES, PROBLEM, DOT);

const MULTIPLY: &CStr = c"multiply_bytes";

pub(super) const LEAST_MODULI: usize = 14;
const MOST_MODULI: usize = 16;
/// Sums of this many products of bytes stay below 2^31.
pub(super) const MOST_DEPTH: usize = 1 << 15;
/// The rows and columns of C that are multiplied together, and that are done natively together.
pub(super) const TILE: usize = 256;
/// The lines and the steps in a stage.
pub(super) const BRICK: usize = 128;
const STAGES: usize = 4;
const HOPPER_THREADS: usize = 288;
const THREADS: usize = 256;
/// A block of the passes over the factors takes this many lines, and measures this many steps.
const PATCH_LINES: usize = 32;
const MEASURED_DEPTH: usize = 1024;
const VERDICT_WORDS: usize = 7;
/// The rows of a tile that a block rebuilds.
const STRIP_ROWS: usize = 16;

fn variant(source: &'static Source) -> Variant {
    Variant::new(source, DType::F64)
        .number("LEAST_MODULI", LEAST_MODULI)
        .number("MOST_MODULI", MOST_MODULI)
        .number("TILE", TILE)
        .number("THREADS", THREADS)
        .number("PATCH_LINES", PATCH_LINES)
        .number("PATCH_DEPTH", BRICK)
        .number("MEASURED_DEPTH", MEASURED_DEPTH)
        .number("SAMPLES", super::SAMPLES)
        .number("VERDICT_WORDS", VERDICT_WORDS)
}

fn multiplying(tier: CudaTier, of_magnitudes: bool) -> Variant {
    variant(if tier == CudaTier::Hopper { &ON_HOPPER } else { &ON_AMPERE })
        .number("STAGES", STAGES)
        .number("OF_MAGNITUDES", of_magnitudes)
}

pub(super) fn variants(tier: CudaTier) -> [Variant; 4] {
    [variant(&PREPARE), multiplying(tier, true), multiplying(tier, false), variant(&REBUILD)]
}

/// `Side` of `residues.cuh`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Side {
    values: RawMatrix,
    bricks: *mut u32,
    measures: *mut u32,
    norms: *mut u32,
    lines: u32,
    own_lines: u32,
}

/// `Job` of `residues.cuh`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Job {
    sides: [Side; 2],
    c: RawMatrix,
    verdict: *mut u32,
    doubts: *mut u32,
    is_native: *mut u32,
    list: *mut u32,
    shifts: *mut u32,
    grades: *mut u32,
    sums: *mut u32,
    alarm: *mut u32,
    alpha: f64,
    beta: f64,
    needed: Needed,
    bricks_deep: u32,
    multiprocessors: u32,
    costs: [f32; 2],
}

/// Where each part of the workspace starts, in 32-bit words. The verdict is first, and all before `list` is cleared.
struct Workspace {
    doubts: usize,
    is_native: usize,
    shifts: usize,
    list: usize,
    measures: [usize; 2],
    norms: [usize; 2],
    bricks: [usize; 2],
    grades: usize,
    sums: usize,
    len: usize,
}

impl Workspace {
    /// For this many lines of each factor that have residues of their own, tiles of C, and steps of k.
    fn new(lines: [usize; 2], tiles: usize, k: usize) -> Self {
        let (mut layout, k) = (Layout::after(VERDICT_WORDS), k.next_multiple_of(BRICK));
        Self {
            doubts: layout.take(tiles, MOST_MODULI - LEAST_MODULI + 1),
            is_native: layout.take(tiles, 1),
            shifts: layout.take(k, 1),
            list: layout.take(tiles, 1),
            measures: lines.map(|lines| layout.take(lines, 4 * k.div_ceil(MEASURED_DEPTH))),
            norms: lines.map(|lines| layout.take(lines, 2)),
            bricks: lines.map(|lines| layout.take(lines, MOST_MODULI * k / 4)),
            grades: layout.take(tiles, TILE * TILE / 4),
            sums: layout.take(tiles, MOST_MODULI * TILE * TILE / 4),
            len: layout.len(),
        }
    }
}

pub(super) fn workspace_bytes((m, k, n): Sizes) -> usize {
    let lines = [m, n].map(|lines| lines.next_multiple_of(TILE));
    Workspace::new(lines, (lines[0] / TILE).saturating_mul(lines[1] / TILE), k).len.saturating_mul(size_of::<u32>())
}

/// What the GPU needs to choose its way, and to do tiles natively.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Guard {
    pub tile: Tile,
    /// `native_cost` and `fixed_cost` of `Job`.
    pub costs: [f32; 2],
}

impl Cuda {
    /// Queues the whole method, in a `room` that [`workspace_bytes`] has sized. Which of its kernels have work to do is
    /// decided on the GPU.
    pub(super) fn multiply_residues(
        &self,
        mut product: Gemm<f64, Resident>,
        (guard, needed): (Guard, Needed),
        room: &mut DeviceBuffer<u32>,
    ) -> Result<()> {
        let (gpu, (m, k, n), factors) = (self.gpu, product.sizes(), [product.a, product.b.t()]);
        let (lines, only) =
            ([m, n].map(|lines| lines.next_multiple_of(TILE)), containing(factors.map(BatchRef::single)));
        let own_lines = [0, 1].map(|side| if only.is_none_or(|only| only == side) { lines[side] } else { 0 });
        let (tiles, all_lines) = (lines[0] / TILE * (lines[1] / TILE), own_lines[0] + own_lines[1]);
        let (layout, multiprocessors) = (Workspace::new(own_lines, tiles, k), gpu.properties().multiprocessors);
        assert!(layout.len <= room.len() && k <= MOST_DEPTH);
        room.clear(layout.list)?;
        let at = |word: usize| room.as_ptr().wrapping_add(word);
        let side = |index: usize| {
            let owner = only.unwrap_or(index);
            Side {
                values: gpu.input(factors[index]),
                bricks: at(layout.bricks[owner]),
                measures: at(layout.measures[owner]),
                norms: at(layout.norms[owner]),
                lines: lines[index] as u32,
                own_lines: own_lines[index] as u32,
            }
        };
        let job = Job {
            sides: [side(0), side(1)],
            c: gpu.output(&mut product.c),
            verdict: at(0),
            doubts: at(layout.doubts),
            is_native: at(layout.is_native),
            list: at(layout.list),
            shifts: at(layout.shifts),
            grades: at(layout.grades),
            sums: at(layout.sums),
            alarm: gpu.alarm(),
            alpha: product.alpha,
            beta: product.beta,
            needed,
            bricks_deep: k.div_ceil(BRICK) as u32,
            multiprocessors: multiprocessors as u32,
            costs: guard.costs,
        };

        let pairs = |tasks: usize| {
            let pairs = if self.shares_gpu {
                shared_blocks(tasks, multiprocessors / 2)
            } else {
                tasks.min(multiprocessors / 2)
            };
            match self.tier {
                CudaTier::Hopper => Launch::new(2 * pairs, HOPPER_THREADS)
                    .in_clusters(2)
                    .shared_bytes(STAGES * (3 * BRICK * BRICK + 16)),
                _ => Launch::new(2 * pairs, THREADS).shared_bytes(STAGES * 3 * BRICK * BRICK / 2),
            }
        };
        let (deep, blocks) = (k.div_ceil(BRICK), |count: usize| Launch::new(count, THREADS));
        let patches = all_lines / PATCH_LINES * deep;
        // An odd gap spreads the sample over the rows of tiles too.
        let gap = tiles.div_ceil(multiprocessors / 2) | 1;
        let launch = |variant: Variant, entry, launch: Launch, is_sample: bool| {
            let (kernel, round) = (gpu.kernel(variant, entry)?, [gap as u32, is_sample.into()]);
            let arguments: [&dyn Argument; 2] = [&job, &round];
            // SAFETY: the views' shapes agree, and the workspace has every part for the padded sizes.
            unsafe { kernel.launch(launch.overlapping(), &arguments[..if entry == MULTIPLY { 2 } else { 1 }]) }
        };
        let prepare = |entry, count: usize| launch(variant(&PREPARE), entry, blocks(count), false);
        prepare(c"balance", deep)?;
        prepare(c"measure_parts", all_lines / PATCH_LINES * k.div_ceil(MEASURED_DEPTH))?;
        prepare(c"measure_lines", all_lines / THREADS)?;
        prepare(c"take_magnitudes", patches.min(16 * multiprocessors))?;
        launch(multiplying(self.tier, true), MULTIPLY, pairs(tiles.div_ceil(gap)), true)?;
        launch(multiplying(self.tier, true), MULTIPLY, pairs(tiles), false)?;
        prepare(c"choose_moduli", 1)?;
        prepare(c"take_residues", patches)?;
        launch(
            multiplying(self.tier, false),
            MULTIPLY,
            pairs(LEAST_MODULI * needed.tiles(lines[0] / TILE, lines[1] / TILE)),
            false,
        )?;
        launch(variant(&REBUILD), c"rebuild", blocks(tiles * (TILE / STRIP_ROWS)), false)?;
        // SAFETY: there is one product, and a flag for each of its tiles.
        unsafe { Tiled { only: job.is_native, ..Tiled::single(guard.tile, k, needed) }.launch(gpu, product) }
    }
}
