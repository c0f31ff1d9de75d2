//! The f32 product from three f16 products on Hopper's tensor cores. `docs/products.md` explains the method.

use super::tiled::is_aligned;
use super::{PROBLEM, UPDATE};
use crate::core::View;
use crate::engine::cuda::runtime::compile::{Source, Variant};
use crate::engine::cuda::runtime::launch::RawMatrix;
use crate::engine::cuda::runtime::{DeviceBuffer, Gpu, Launch};
use crate::engine::cuda::kernels::HOPPER;
use crate::core::primitive::{Gemm, Sizes};
use crate::{DType, Resident, Result, cuda_source};

static HALVES: Source = cuda_source!("halves.cuh");
static SPLIT: Source = cuda_source!("split.cu", HALVES);
static MULTIPLY: Source = cuda_source!("multiply.cu", HALVES, HOPPER, PROBLEM, UPDATE);

/// Lines in a tile.
pub(super) const PANEL: usize = 128;
/// Steps of k between the tensor cores' roundings toward zero and a rounding to nearest.
pub(super) const STAGE_DEPTH: usize = 64;
const STAGES: usize = 3;
const MULTIPLY_THREADS: usize = 384;
/// The stages, and two barriers for each.
const PIPELINE_BYTES: usize = STAGES * (2 * PANEL * STAGE_DEPTH * size_of::<f32>() + 16);
/// A `Strip` of `update.cuh` for each of eight warps.
const STRIPS_BYTES: usize = 8 * 8 * (PANEL + 8) * size_of::<f32>();

/// Beside other work, a block takes at most this many tiles, and few enough to make this many waves of blocks.
const MOST_SHARED_TILES: usize = 8;
const SHARED_WAVES: usize = 12;

/// A block of the splitting passes takes this many lines and steps.
const PATCH: (usize, usize) = (64, 128);
const THREADS: usize = 256;
const CHUNK: usize = 8;
/// A line with more stragglers than this selects the native kernel.
const MOST_PER_LINE: usize = 16;

fn variant(source: &'static Source) -> Variant {
    Variant::new(source, DType::F32)
        .number("PANEL", PANEL)
        .number("STAGE_DEPTH", STAGE_DEPTH)
        .number("STAGES", STAGES)
        .number("STRIPS_BYTES", STRIPS_BYTES)
        .number("PATCH_LINES", PATCH.0)
        .number("PATCH_DEPTH", PATCH.1)
        .number("THREADS", THREADS)
        .number("MOST_PER_LINE", MOST_PER_LINE)
}

pub(super) fn variants() -> [Variant; 2] {
    [&SPLIT, &MULTIPLY].map(variant)
}

/// `Side` of `halves.cuh`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Side {
    values: RawMatrix,
    chunks: *mut u32,
    lines: *mut u32,
    straggler_steps: *mut u32,
}

/// `Halves` of `halves.cuh`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Halves {
    sides: [Side; 2],
    c: RawMatrix,
    alpha: f32,
    beta: f32,
    chunks_per_panel: u32,
    most_stragglers: u32,
    guard: *mut u32,
    marked_lines: *mut u32,
    alarm: *mut u32,
}

/// Where each part of the workspace starts, in 32-bit words. The guard comes first; it and the lines start as zeros.
struct Workspace {
    lines: usize,
    straggler_steps: usize,
    marked_lines: usize,
    chunks: usize,
    len: usize,
}

impl Workspace {
    /// For sizes that are already whole tiles and stages.
    fn new((m, k, n): Sizes) -> Self {
        const GUARD_WORDS: usize = 32;
        let straggler_steps = GUARD_WORDS + 2 * (m + n);
        let marked_lines = straggler_steps + MOST_PER_LINE * (m + n);
        let chunks = marked_lines + (m + n);
        Self {
            lines: GUARD_WORDS,
            straggler_steps,
            marked_lines,
            chunks,
            len: (m + n).saturating_mul(k).saturating_add(chunks),
        }
    }
}

fn padded((m, k, n): Sizes) -> Sizes {
    (m.next_multiple_of(PANEL), k.next_multiple_of(STAGE_DEPTH), n.next_multiple_of(PANEL))
}

pub(super) fn workspace_bytes(sizes: Sizes) -> usize {
    Workspace::new(padded(sizes)).len.saturating_mul(size_of::<u32>())
}

/// Adding this many stragglers takes at most about a quarter of the native kernel's time.
fn most_stragglers((m, k, n): Sizes) -> u32 {
    (64 + m.min(n).saturating_mul(k) / 4096).min(1 << 30) as u32
}

/// The strips halve the L1 cache, which reading C needs, so they are left out if packs fit every tile.
fn shared_bytes(c: View<f32>) -> usize {
    let (row_stride, col_stride) = c.strides();
    let packs_fit = col_stride == 1 && is_aligned(c.as_ptr(), row_stride | c.cols() as isize);
    PIPELINE_BYTES + if packs_fit { 0 } else { STRIPS_BYTES }
}

/// Queues the whole method. If the guard finds input that it cannot handle, C is left untouched, and the first word of
/// the returned workspace is set for the native kernel to see.
pub(super) fn multiply(
    gpu: &'static Gpu,
    product: &mut Gemm<f32, Resident>,
    shares_gpu: bool,
) -> Result<DeviceBuffer<u32>> {
    let (m, k, n) = padded(product.sizes());
    let layout = Workspace::new((m, k, n));
    let mut workspace = gpu.allocate::<u32>(layout.len, 1)?;
    workspace.clear(layout.straggler_steps)?;
    let at = |word: usize| workspace.as_ptr().wrapping_add(word);
    let side = |values, first_line: usize| Side {
        values: gpu.input(values),
        chunks: at(layout.chunks + first_line * k),
        lines: at(layout.lines + 2 * first_line),
        straggler_steps: at(layout.straggler_steps + MOST_PER_LINE * first_line),
    };
    let halves = Halves {
        sides: [side(product.a, 0), side(product.b.t(), m)],
        c: gpu.output(&mut product.c),
        alpha: product.alpha,
        beta: product.beta,
        chunks_per_panel: (k / CHUNK) as u32,
        most_stragglers: most_stragglers(product.sizes()),
        guard: at(0),
        marked_lines: at(layout.marked_lines),
        alarm: gpu.alarm(),
    };
    let multiprocessors = gpu.properties().multiprocessors;
    let patches = Launch::new((m + n) / PATCH.0 * k.div_ceil(PATCH.1), THREADS);
    let count = m / PANEL * (n / PANEL);
    // Blocks that stay to the end would take twice as long if even one had to wait for a multiprocessor.
    let blocks = if shares_gpu {
        count.div_ceil((count / (SHARED_WAVES * multiprocessors)).clamp(1, MOST_SHARED_TILES))
    } else {
        count.min(multiprocessors)
    };
    let tiles = Launch::new(blocks, MULTIPLY_THREADS).shared_bytes(shared_bytes(product.c.view()));
    let steps = [
        (&SPLIT, c"measure", patches),
        (&SPLIT, c"split", patches),
        (&MULTIPLY, c"multiply", tiles),
        (&SPLIT, c"add_stragglers", Launch::new(2 * multiprocessors, THREADS)),
    ];
    for (source, entry, launch) in steps {
        // SAFETY: the views' shapes agree, and the workspace has every part for the padded sizes.
        unsafe { gpu.kernel(variant(source), entry)?.launch(launch.overlapping(), &[&halves]) }?;
    }
    Ok(workspace)
}
