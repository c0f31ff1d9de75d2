//! Launches the kernel that takes one step of any stencil.

use std::array::from_fn;

use super::{GRID, code};
use crate::core::grid::{Boundary, Lens, Stencil, Sweep, Tap};
use crate::engine::cuda::runtime::compile::{Source, Variant};
use crate::engine::cuda::runtime::launch::RawBatch;
use crate::engine::cuda::runtime::{Gpu, Launch, PACK_BYTES};
use crate::{DType, Float, Result, cuda_source};

static SOURCE: Source = cuda_source!("step.cu", GRID);

const THREADS: usize = 256;
const TILE_CELLS: usize = 4096;
const RUN_TAPS: usize = 5;
/// As many as fit among a kernel's arguments.
const MOST_RUNS: usize = 64;
/// What any card gives a block.
const MOST_SHARED_BYTES: usize = 63 << 10;

pub(super) fn variant(dtype: DType) -> Variant {
    let variant = Variant::new(&SOURCE, dtype).number("THREADS", THREADS).number("TILE_CELLS", TILE_CELLS);
    variant.number("RUN_TAPS", RUN_TAPS).number("MOST_RUNS", MOST_RUNS)
}

/// `Run` of `step.cu`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Run<T> {
    offset: u32,
    taps: u32,
    weights: [T; RUN_TAPS],
}

/// `Step` of `step.cu`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Step<T> {
    input: RawBatch,
    add: RawBatch,
    output: RawBatch,
    input_lens: Lens,
    output_lens: Lens,
    origin: [isize; 3],
    corner: [isize; 3],
    free: [[isize; 2]; 3],
    tile_log2: [u32; 3],
    loaded: [u32; 3],
    tiles: [u32; 3],
    boundary: u32,
    continues: u32,
    runs_count: u32,
    constant: T,
    runs: [Run<T>; MOST_RUNS],
}

/// The taps of one launch, and the cells that it loads.
struct Part<T> {
    corner: Lens,
    loaded: Lens,
    runs: Vec<Run<T>>,
}

impl<T: Float> Part<T> {
    /// Gives nothing for more taps than one launch can take.
    fn of(taps: &[Tap<T>], tile: Lens) -> Option<Self> {
        let (places, pack) = (|axis: usize| taps.iter().map(move |tap| tap.place[axis]), PACK_BYTES / size_of::<T>());
        let corner: Lens = from_fn(|axis| places(axis).min().unwrap_or(0));
        let mut loaded: Lens = from_fn(|axis| tile[axis] + places(axis).max().unwrap_or(0) - corner[axis]);
        loaded[2] = loaded[2].next_multiple_of(pack);
        let mut part = Self { corner, loaded, runs: Vec::new() };
        if part.shared_bytes() > MOST_SHARED_BYTES {
            return None;
        }
        let offset_of = |tap: &Tap<T>| {
            let [plane, row, col] = from_fn(|axis| tap.place[axis] - corner[axis]);
            (plane * loaded[1] + row) * loaded[2] + col
        };
        // A thread's packs lie one below the other if the tile has enough rows.
        let (mut left, may_go_down) = (taps, tile[1] * pack * THREADS >= TILE_CELLS);
        while let Some(first) = left.first() {
            let (start, mut weights, mut bits) = (offset_of(first) / pack * pack, [T::zero(); RUN_TAPS], 0);
            let below =
                left.iter().zip(0..RUN_TAPS).take_while(|&(tap, row)| offset_of(tap) == start + row * loaded[2]);
            let goes_down = may_go_down && below.count() == RUN_TAPS;
            let count =
                if goes_down { RUN_TAPS } else { left.partition_point(|tap| offset_of(tap) < start + RUN_TAPS) };
            for (index, tap) in left[..count].iter().enumerate() {
                let place = if goes_down { index } else { offset_of(tap) - start };
                (weights[place], bits) = (tap.weight, bits | 1 << place);
            }
            part.runs.push(Run {
                offset: (start / pack) as u32,
                taps: if goes_down { 1 << RUN_TAPS } else { bits },
                weights,
            });
            left = &left[count..];
        }
        (part.runs.len() <= MOST_RUNS).then_some(part)
    }

    /// The cells, and an offset for each row of them.
    fn shared_bytes(&self) -> usize {
        (self.loaded[0] * self.loaded[1]).saturating_mul(self.loaded[2] * size_of::<T>() + size_of::<i64>())
    }
}

/// A plan for grids of about one shape.
pub(super) struct Stepper<T> {
    tile: Lens,
    parts: Vec<Part<T>>,
}

impl<T: Float> Stepper<T> {
    pub fn new(stencil: &Stencil<T>, lens: Lens) -> Self {
        // The tile grows along the axis where it most lowers the cells that are loaded for each that is computed. A row
        // starts and ends in part of a cache line, which counts as a halo.
        let halo: Lens =
            from_fn(|axis| (stencil.lens[axis] - 1).min(32) + if axis == 2 { 64 / size_of::<T>() } else { 0 });
        let mut tile = [1, 1, PACK_BYTES / size_of::<T>()];
        while tile.iter().product::<usize>() < TILE_CELLS {
            let cost = |axis: usize| match tile[axis] >= lens[axis] {
                true => 2.0 - 0.1 * axis as f64,
                false => (2 * tile[axis] + halo[axis]) as f64 / (2 * (tile[axis] + halo[axis])) as f64,
            };
            tile[(0..3).rev().min_by(|&a, &b| cost(a).total_cmp(&cost(b))).expect("three axes")] *= 2;
        }
        let (mut left, mut parts) = (&stencil.taps[..], Vec::new());
        while !left.is_empty() || parts.is_empty() {
            let counts: Vec<_> = (1..=left.len().min(MOST_RUNS * RUN_TAPS)).collect();
            let count = counts.partition_point(|&count| Part::of(&left[..count], tile).is_some());
            parts.push(Part::of(&left[..count], tile).expect("one tap fits"));
            left = &left[count..];
        }
        Self { tile, parts }
    }

    pub fn step(
        &self,
        gpu: &'static Gpu,
        Sweep { stencil, input, add, mut output, origin, .. }: Sweep<T>,
    ) -> Result<()> {
        let (input_lens, output_lens) = (input.lens(), output.view().lens());
        let tiles: Lens = from_fn(|axis| output_lens[axis].div_ceil(self.tile[axis]));
        let (kernel, from, to) =
            (gpu.kernel(variant(T::DTYPE), c"step_tiles")?, gpu.inputs(input), gpu.outputs(&mut output));
        for (index, part) in self.parts.iter().enumerate() {
            let (is_last, none) =
                (index + 1 == self.parts.len(), Run { offset: 0, taps: 0, weights: [T::zero(); RUN_TAPS] });
            let free = |axis: usize| match (stencil.free(axis, input_lens[axis]), stencil.boundary) {
                (free, Boundary::Fixed) => [free.start as isize, free.end as isize],
                _ => [isize::MIN, isize::MAX],
            };
            let step = Step {
                input: from,
                add: add.filter(|_| is_last).map_or(from.without_origin(), |add| gpu.inputs(add)),
                output: to,
                input_lens,
                output_lens,
                origin,
                corner: from_fn(|axis| part.corner[axis] as isize - stencil.reach(axis) as isize),
                free: from_fn(free),
                tile_log2: self.tile.map(usize::ilog2),
                loaded: part.loaded.map(|len| len as u32),
                tiles: tiles.map(|count| count as u32),
                boundary: code(stencil.boundary),
                continues: (index > 0).into(),
                runs_count: part.runs.len() as u32,
                constant: T::narrow(stencil.boundary.constant()),
                runs: from_fn(|index| *part.runs.get(index).unwrap_or(&none)),
            };
            let launch = Launch::new(tiles.iter().product(), THREADS).shared_bytes(part.shared_bytes()).overlapping();
            // SAFETY: the kernel maps each place that it reads into the input, and writes only cells of the output.
            unsafe { kernel.launch(launch, &[&step]) }?;
        }
        Ok(())
    }
}
