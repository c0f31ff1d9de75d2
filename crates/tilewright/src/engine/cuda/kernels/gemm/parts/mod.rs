//! The f32 product from products of 16-bit parts on the tensor cores. `docs/products.md` explains the methods.

use super::shared::{Layout, owners, shared_blocks};
use super::tiled::is_aligned;
use super::{BALANCE, Needed, PROBLEM, SAMPLED_STEPS, SAMPLES, SURVEY, UPDATE};
use crate::core::primitive::{BatchedGemm, Sizes};
use crate::engine::cuda::kernels::{AMPERE, Cuda, HOPPER, SCALAR};
use crate::engine::cuda::runtime::Launch;
use crate::engine::cuda::runtime::compile::{Source, Variant};
use crate::engine::cuda::runtime::launch::RawBatch;
use crate::{CudaTier, DType, Order, Resident, Result, cuda_source};

static PARTS: Source = cuda_source!("parts.cuh");
static TILE: Source = cuda_source!("tiles.cuh", PARTS, SCALAR, PROBLEM);
static BALANCING: Source = cuda_source!("balance.cu", PARTS, SCALAR, PROBLEM, BALANCE);
static FORESEE: Source = cuda_source!("foresee.cuh");
static SPLIT: Source = cuda_source!("split.cu", FORESEE, PARTS, SCALAR, PROBLEM, BALANCE, SURVEY, HOPPER);
static MULTIPLY: Source = cuda_source!("multiply.cuh");
static ON_AMPERE: Source = cuda_source!("multiply_ampere.cu", MULTIPLY, PARTS, SCALAR, TILE, AMPERE, PROBLEM, UPDATE);
static ON_HOPPER: Source = cuda_source!("multiply_hopper.cu", MULTIPLY, PARTS, SCALAR, TILE, HOPPER, PROBLEM, UPDATE);
static MEND: Source = cuda_source!("mend.cu", PARTS, SCALAR, TILE, PROBLEM);

/// A way to split an f32, and the pipeline that multiplies its parts.
#[derive(Clone, Copy)]
pub(super) struct Format {
    parts: usize,
    /// Steps of k between the tensor cores' roundings toward zero and a rounding to nearest.
    stage_depth: usize,
    stages: usize,
    source: &'static Source,
}

/// The numbers of parts.
const HALVES: usize = 2;
const THIRDS: usize = 3;

/// For halves and for thirds. Before Hopper the tensor cores round twice as often, so 32 steps are the most.
pub(super) fn formats(tier: CudaTier) -> [Format; 2] {
    let format = |parts, stage_depth, stages, source| Format { parts, stage_depth, stages, source };
    match tier {
        CudaTier::Hopper => [format(HALVES, 64, 3, &ON_HOPPER), format(THIRDS, 32, 4, &ON_HOPPER)],
        CudaTier::Ampere | CudaTier::Portable => [format(HALVES, 32, 3, &ON_AMPERE), format(THIRDS, 32, 2, &ON_AMPERE)],
    }
}

/// Lines in a tile.
pub(super) const PANEL: usize = 128;
/// k is padded to a multiple of this, which is whole stages in every format.
pub(super) const DEPTH_UNIT: usize = 64;
const HOPPER_THREADS: usize = 384;
/// A `Strip` of `update.cuh` for each of eight warps.
const STRIPS_BYTES: usize = 8 * 8 * (PANEL + 8) * size_of::<f32>();

/// A block of the splitting passes takes this many lines and steps.
const PATCH: (usize, usize) = (64, 128);
/// The steps of k that one cluster can measure and split in a single pass, unless its patches are folded.
pub(super) const CLUSTER_DEPTH: usize = MOST_CLUSTER_BLOCKS * PATCH.1;
const MOST_CLUSTER_BLOCKS: usize = 8;
const THREADS: usize = 256;
const CHUNK: usize = 8;
/// The squares of C that are surveyed.
const SURVEYS: usize = 32;
const VERDICT_WORDS: usize = 4;
const LINES_WORDS: usize = 8 * PANEL + 2;

fn variant(source: &'static Source, parts: usize) -> Variant {
    Variant::new(source, DType::F32)
        .number("PARTS", parts)
        .number("PANEL", PANEL)
        .number("PATCH_LINES", PATCH.0)
        .number("PATCH_DEPTH", PATCH.1)
        .number("MOST_CLUSTER_BLOCKS", MOST_CLUSTER_BLOCKS)
        .number("THREADS", THREADS)
        .number("SURVEYS", SURVEYS)
        .number("SAMPLES", SAMPLES)
        .number("SAMPLED_STEPS", SAMPLED_STEPS)
        .number("VERDICT_WORDS", VERDICT_WORDS)
        .number("LINES_WORDS", LINES_WORDS)
}

impl Format {
    fn variant(self) -> Variant {
        let variant = variant(self.source, self.parts).number("STAGE_DEPTH", self.stage_depth);
        variant.number("STAGES", self.stages).number("STRIPS_BYTES", STRIPS_BYTES)
    }

    /// The stages, and on Hopper two barriers for each.
    pub fn pipeline_bytes(self) -> usize {
        self.stages * (2 * PANEL * self.stage_depth * 2 * self.parts + 16)
    }
}

pub(super) fn variants(tier: CudaTier) -> Vec<Variant> {
    let passes = [&BALANCING, &SPLIT, &MEND].map(|source| variant(source, HALVES));
    passes.into_iter().chain([variant(&SPLIT, THIRDS)]).chain(formats(tier).map(Format::variant)).collect()
}

/// `Side` of `parts.cuh`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Side {
    values: RawBatch,
    chunks: *mut u32,
    lines: *mut u32,
    panels: u32,
    members: u32,
    split_members: u32,
}

/// `Job` of `parts.cuh`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Job {
    sides: [Side; 2],
    c: RawBatch,
    verdict: *mut u32,
    is_shifted: *mut u32,
    shifts: *mut u32,
    doubtful_strips: *mut u32,
    doubtful_tiles: *mut u32,
    doubts: *mut u32,
    alarm: *mut u32,
    alpha: f32,
    beta: f32,
    needed: Needed,
    tiles: u32,
    tiles_per_product: u32,
    chunks_per_panel: u32,
    dots_per_split: u32,
    tiles_per_wave: u32,
    has_pairs: u32,
    is_balanced: u32,
    first_patch: u32,
    folds: u32,
}

/// Where each part of the workspace starts, in 32-bit words. The verdict is first, and all before `shifts` is cleared.
struct Workspace {
    is_shifted: usize,
    lines: usize,
    doubtful_strips: usize,
    shifts: usize,
    doubtful_tiles: usize,
    doubts: usize,
    chunks: usize,
    len: usize,
}

impl Workspace {
    /// For this many panels of both factors, tiles of C, and steps of k in whole stages.
    fn new(panels: usize, tiles: usize, k: usize) -> Self {
        let (mut layout, patches_deep) = (Layout::after(VERDICT_WORDS), k.div_ceil(PATCH.1));
        Self {
            is_shifted: layout.take(patches_deep, 1),
            lines: layout.take(panels, LINES_WORDS),
            doubtful_strips: layout.take(tiles, 1),
            shifts: layout.take(patches_deep, PATCH.1 / 4),
            doubtful_tiles: layout.take(tiles, 1),
            doubts: layout.take(tiles, PANEL * PANEL / 32),
            chunks: layout.take(panels, panel_words(k)),
            len: layout.len(),
        }
    }
}

/// Thirds take the place of the halves.
fn panel_words(k: usize) -> usize {
    PANEL * k * THIRDS / 2
}

/// The most that `count` products need together.
pub(super) fn workspace_bytes((m, k, n): Sizes, count: usize) -> usize {
    let (down, across) = (m.div_ceil(PANEL), n.div_ceil(PANEL));
    let [panels, tiles] = [down + across, down * across].map(|each| each.saturating_mul(count));
    Workspace::new(panels, tiles, k.next_multiple_of(DEPTH_UNIT)).len.saturating_mul(size_of::<u32>())
}

impl Cuda {
    /// Queues the whole method. Which of its kernels have work to do is decided on the GPU.
    pub(super) fn multiply_parts(
        &self,
        mut batch: BatchedGemm<f32, Resident>,
        is_long: bool,
        needed: Needed,
    ) -> Result<()> {
        let (gpu, products, (m, k, n)) = (self.gpu, batch.c.len(), batch.product(0).sizes());
        let (k, multiprocessors) = (k.next_multiple_of(DEPTH_UNIT), gpu.properties().multiprocessors);
        let factors = [batch.a, batch.b.t()];
        let (panels, owners) = ([m, n].map(|lines| lines.div_ceil(PANEL)), owners(factors));
        let members = factors.map(|factor| if factor.stride() == 0 { 1 } else { products });
        let counts = [0, 1].map(|side| if owners[side] == side { members[side] } else { 0 });
        let (all_panels, each) = (panels[0] * counts[0] + panels[1] * counts[1], needed.tiles(panels[0], panels[1]));

        let layout = Workspace::new(all_panels, each * products, k);
        let workspace = gpu.allocate::<u32>(layout.len, 1)?;
        let at = |word: usize| workspace.as_ptr().wrapping_add(word);
        let side = |index: usize| {
            let owner = owners[index];
            Side {
                values: gpu.inputs(factors[index]),
                chunks: at(layout.chunks + owner * panels[0] * counts[0] * panel_words(k)),
                lines: at(layout.lines + owner * panels[0] * counts[0] * LINES_WORDS),
                panels: panels[owner] as u32,
                members: members[index] as u32,
                split_members: counts[index] as u32,
            }
        };
        let (deep, tiles) = (k.div_ceil(PATCH.1), each * products);
        // Smaller clusters leave fewer multiprocessors idle, so patches are also folded in two where that wastes nothing.
        let folds = deep.div_ceil(MOST_CLUSTER_BLOCKS).next_power_of_two().max(2 - deep % 2);
        // A patch that is folded in eight has 8 lines. Where those lie side by side, two passes read them faster.
        let side_by_side =
            |side: usize| usize::from(factors[side].nearest_order() == Order::ColMajor) * panels[side] * counts[side];
        let most_folds = if 2 * (side_by_side(0) + side_by_side(1)) > all_panels { 4 } else { 8 };
        let (is_single_pass, cluster) = (self.has_clusters() && folds <= most_folds, deep.div_ceil(folds));
        let first_patch = if is_long { 0 } else { SURVEYS.next_multiple_of(cluster) };
        // Factors that share their parts cannot be shifted apart, and a batch has no shifts that suit all.
        let balances = is_long && products == 1 && owners[0] != owners[1];
        let job = Job {
            sides: [side(0), side(1)],
            c: gpu.outputs(&mut batch.c),
            verdict: at(0),
            is_shifted: at(layout.is_shifted),
            shifts: at(layout.shifts),
            doubtful_strips: at(layout.doubtful_strips),
            doubtful_tiles: at(layout.doubtful_tiles),
            doubts: at(layout.doubts),
            alarm: gpu.alarm(),
            alpha: batch.alpha,
            beta: batch.beta,
            needed,
            tiles: tiles as u32,
            tiles_per_product: each as u32,
            chunks_per_panel: (k / CHUNK) as u32,
            // A dot product reads one factor across its lines, which costs about what splitting four lines does.
            dots_per_split: (all_panels * PANEL / 4) as u32,
            tiles_per_wave: multiprocessors as u32,
            has_pairs: self.has_pairs.into(),
            is_balanced: balances.into(),
            first_patch: first_patch as u32,
            folds: folds as u32,
        };

        // The strips halve the L1 cache, which reading C needs, so they are left out if packs fit every tile.
        let (c, c_stride) = (batch.c.view().at(0), batch.c.view().stride());
        let packs_fit = c.strides().1 == 1 && is_aligned(c.as_ptr(), c.strides().0 | c_stride | n as isize);
        let wide = all_panels * (PANEL / PATCH.0);
        let clusters = Launch::new(first_patch + wide * folds * cluster, THREADS).in_clusters(cluster);
        let (patches, stretches) = (wide * deep, deep * (PATCH.1 / SAMPLED_STEPS));
        let sampling = Launch::new(stretches.min(2 * multiprocessors), THREADS);
        let blocks = if self.shares_gpu { shared_blocks(tiles, multiprocessors) } else { tiles.min(multiprocessors) };
        let tiled = |format: Format| match self.tier {
            CudaTier::Hopper => Launch::new(blocks, HOPPER_THREADS)
                .shared_bytes(format.pipeline_bytes() + if packs_fit { 0 } else { STRIPS_BYTES }),
            _ => Launch::new(blocks, THREADS).shared_bytes(format.pipeline_bytes()),
        };
        let [halves, thirds] = formats(self.tier);
        let steps = [
            (true, variant(&SPLIT, HALVES), c"clear", Launch::new(layout.shifts.div_ceil(4 * THREADS), THREADS)),
            (balances, variant(&BALANCING, HALVES), c"balance", sampling),
            (is_long, variant(&SPLIT, HALVES), c"foresee", Launch::new(SURVEYS, THREADS)),
            (is_single_pass, variant(&SPLIT, HALVES), c"measure_and_split", clusters),
            (!is_single_pass, variant(&SPLIT, HALVES), c"measure", Launch::new(first_patch + patches, THREADS)),
            (!is_single_pass, variant(&SPLIT, HALVES), c"split", Launch::new(patches, THREADS)),
            (true, halves.variant(), c"multiply", tiled(halves)),
            (true, variant(&SPLIT, THIRDS), c"split", Launch::new(patches.min(3 * multiprocessors), THREADS)),
            (true, thirds.variant(), c"multiply", tiled(thirds)),
            (true, variant(&MEND, HALVES), c"mend", Launch::new(3 * multiprocessors, THREADS)),
        ];
        for (_, variant, entry, launch) in steps.into_iter().filter(|step| step.0) {
            // SAFETY: the views' shapes agree, and the workspace has every part for the padded sizes.
            unsafe { gpu.kernel(variant, entry)?.launch(launch.overlapping(), &[&job]) }?;
        }
        Ok(())
    }
}
