//! The f64 or complex128 product from exact products of 8-bit residues on the tensor cores. `docs/products.md` explains the method.

use super::shared::{Layout, owners, shared_blocks};
use super::tiled::Tiled;
use super::tiles::Tile;
use super::{BALANCE, Needed, PROBLEM, SAMPLED_STEPS, SAMPLES, SURVEY};
use crate::core::primitive::{Gemm, Sizes};
use crate::engine::cuda::kernels::{AMPERE, Cuda, HOPPER, SCALAR};
use crate::engine::cuda::runtime::compile::{Source, Variant};
use crate::engine::cuda::runtime::launch::RawMatrix;
use crate::engine::cuda::runtime::{DeviceBuffer, Launch};
use crate::{BatchRef, CudaTier, DType, Error, Resident, Result, Scalar, cuda_source};

static RESIDUES: Source = cuda_source!("residues.cuh");
static BYTES: Source = cuda_source!("bytes.cuh");
static FORESEE: Source = cuda_source!("foresee.cu", RESIDUES, SCALAR, PROBLEM, BALANCE, SURVEY);
static PREPARE: Source = cuda_source!("prepare.cu", RESIDUES, SCALAR, PROBLEM, BALANCE);
static ON_AMPERE: Source = cuda_source!("bytes_ampere.cu", BYTES, RESIDUES, SCALAR, PROBLEM, AMPERE);
static ON_HOPPER: Source = cuda_source!("bytes_hopper.cu", BYTES, RESIDUES, SCALAR, PROBLEM, HOPPER);
static REBUILD: Source = cuda_source!("rebuild.cu", RESIDUES, SCALAR, PROBLEM);

/// The numbers of moduli that a product can have.
const GRADES: usize = 3;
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
const VERDICT_WORDS: usize = 8;
const MEASURE_WORDS: usize = 6;
/// The squares of C that are surveyed.
const SURVEYS: usize = 64;
/// The rows of a tile that a block rebuilds.
const STRIP_ROWS: usize = 16;

/// How the values of a type are taken apart.
#[derive(Clone, Copy)]
pub(super) struct Moduli {
    dtype: DType,
    pub least: usize,
    /// The residues that a value has under each.
    pub parts: usize,
}

impl Moduli {
    /// Those that suit complex numbers are smaller.
    pub fn of(is_complex: bool) -> Self {
        let dtype = if is_complex { DType::Complex128 } else { DType::F64 };
        Self { dtype, least: 14 + usize::from(is_complex), parts: 1 + usize::from(is_complex) }
    }

    fn most(self) -> usize {
        self.least + GRADES - 1
    }
}

fn variant(source: &'static Source, moduli: Moduli) -> Variant {
    Variant::new(source, moduli.dtype)
        .number("LEAST_MODULI", moduli.least)
        .number("MOST_MODULI", moduli.most())
        .number("TILE", TILE)
        .number("THREADS", THREADS)
        .number("PATCH_LINES", PATCH_LINES)
        .number("BRICK", BRICK)
        .number("SAMPLED_STEPS", SAMPLED_STEPS)
        .number("MEASURED_DEPTH", MEASURED_DEPTH)
        .number("SAMPLES", SAMPLES)
        .number("VERDICT_WORDS", VERDICT_WORDS)
        .number("MEASURE_WORDS", MEASURE_WORDS)
        .number("SURVEYS", SURVEYS)
}

fn multiplying(tier: CudaTier, moduli: Moduli, of_magnitudes: bool) -> Variant {
    variant(if tier == CudaTier::Hopper { &ON_HOPPER } else { &ON_AMPERE }, moduli)
        .number("STAGES", STAGES)
        .number("OF_MAGNITUDES", of_magnitudes)
}

pub(super) fn variants(tier: CudaTier) -> impl Iterator<Item = Variant> {
    [false, true].map(Moduli::of).into_iter().flat_map(move |moduli| {
        let products = [true, false].map(|of_magnitudes| multiplying(tier, moduli, of_magnitudes));
        [&FORESEE, &PREPARE, &REBUILD].map(|source| variant(source, moduli)).into_iter().chain(products)
    })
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
    is_conjugated: u32,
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
    fn new(lines: [usize; 2], tiles: usize, k: usize, moduli: Moduli) -> Self {
        let planes = moduli.parts * moduli.most();
        let (mut layout, k) = (Layout::after(VERDICT_WORDS), k.next_multiple_of(BRICK));
        Self {
            doubts: layout.take(tiles, GRADES),
            is_native: layout.take(tiles, 1),
            shifts: layout.take(k, 1),
            list: layout.take(tiles, 1),
            measures: lines.map(|lines| layout.take(lines, MEASURE_WORDS * k.div_ceil(MEASURED_DEPTH))),
            norms: lines.map(|lines| layout.take(lines, 2)),
            bricks: lines.map(|lines| layout.take(lines, planes * k / 4)),
            grades: layout.take(tiles, TILE * TILE / 4),
            sums: layout.take(tiles, planes * TILE * TILE / 4),
            len: layout.len(),
        }
    }
}

pub(super) fn workspace_bytes((m, k, n): Sizes, moduli: Moduli) -> usize {
    let lines = [m, n].map(|lines| lines.next_multiple_of(TILE));
    Workspace::new(lines, (lines[0] / TILE).saturating_mul(lines[1] / TILE), k, moduli)
        .len
        .saturating_mul(size_of::<u32>())
}

/// What the GPU needs to choose its way, and to do tiles natively.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Guard {
    pub tile: Tile,
    /// `native_cost` and `fixed_cost` of `Job`.
    pub costs: [f32; 2],
}

impl Cuda {
    /// The room for slabs of these sizes, unless the card is too full for it.
    pub(super) fn residues_room(&self, slab: Sizes, moduli: Moduli) -> Result<Option<DeviceBuffer<u32>>> {
        match self.gpu.allocate(workspace_bytes(slab, moduli) / size_of::<u32>(), 1) {
            Err(Error::OutOfMemory { .. }) => Ok(None),
            allocated => allocated.map(Some),
        }
    }

    /// Queues the method, for an alpha and a beta that are real. Which of its kernels have work to do is decided on the
    /// GPU. The caller must then make the launch that this returns, which does the tiles that are left natively.
    pub(super) fn multiply_residues<T: Scalar<Real = f64>>(
        &self,
        product: &mut Gemm<T, Resident>,
        (guard, needed): (Guard, Needed),
        room: &mut DeviceBuffer<u32>,
    ) -> Result<Tiled> {
        let moduli = Moduli::of(T::IS_COMPLEX);
        let (gpu, (m, k, n), factors) = (self.gpu, product.sizes(), [product.a, product.b.t()]);
        let (lines, owners) = ([m, n].map(|lines| lines.next_multiple_of(TILE)), owners(factors.map(BatchRef::single)));
        let own_lines = [0, 1].map(|side| if owners[side] == side { lines[side] } else { 0 });
        let (tiles, all_lines) = (lines[0] / TILE * (lines[1] / TILE), own_lines[0] + own_lines[1]);
        let (layout, multiprocessors) = (Workspace::new(own_lines, tiles, k, moduli), gpu.properties().multiprocessors);
        assert!(layout.len <= room.len() && k <= MOST_DEPTH);
        room.clear(layout.list)?;
        let at = |word: usize| room.as_ptr().wrapping_add(word);
        let side = |index: usize| {
            let owner = owners[index];
            Side {
                values: gpu.input(factors[index].stored()),
                bricks: at(layout.bricks[owner]),
                measures: at(layout.measures[owner]),
                norms: at(layout.norms[owner]),
                lines: lines[index] as u32,
                own_lines: own_lines[index] as u32,
                is_conjugated: factors[index].is_conjugated().into(),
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
            alpha: product.alpha.parts().0,
            beta: product.beta.parts().0,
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
        let prepare = || variant(&PREPARE, moduli);
        let products = moduli.parts * moduli.least * needed.tiles(lines[0] / TILE, lines[1] / TILE);
        let steps = [
            (prepare(), c"balance", blocks(k.div_ceil(SAMPLED_STEPS))),
            (variant(&FORESEE, moduli), c"foresee", blocks(SURVEYS)),
            (prepare(), c"measure_parts", blocks(all_lines / PATCH_LINES * k.div_ceil(MEASURED_DEPTH))),
            (prepare(), c"measure_lines", blocks(all_lines / THREADS)),
            (prepare(), c"take_magnitudes", blocks(patches.min(16 * multiprocessors))),
            (multiplying(self.tier, moduli, true), c"multiply_bytes", pairs(tiles)),
            (prepare(), c"choose_moduli", blocks(1)),
            (prepare(), c"take_residues", blocks(patches)),
            (multiplying(self.tier, moduli, false), c"multiply_bytes", pairs(products)),
            (variant(&REBUILD, moduli), c"rebuild", blocks(tiles * (TILE / STRIP_ROWS))),
        ];
        for (variant, entry, launch) in steps {
            // SAFETY: the views' shapes agree, and the workspace has every part for the padded sizes.
            unsafe { gpu.kernel(variant, entry)?.launch(launch.overlapping(), &[&job]) }?;
        }
        Ok(Tiled { only: job.is_native, ..Tiled::single(guard.tile, moduli.parts * k, needed) })
    }
}
