//! Launches the kernel that takes several steps of a stencil of radius 1 in one pass.

use std::array::from_fn;
use std::ops::Range;

use super::step::Stepper;
use super::{GRID, code};
use crate::core::Views;
use crate::core::grid::{Block, Boundary, Stencil, Sweep};
use crate::engine::cuda::kernels::Cuda;
use crate::engine::cuda::runtime::compile::{Source, Variant};
use crate::engine::cuda::runtime::{Gpu, Launch, PACK_BYTES, Properties, WARP};
use crate::{DType, Float, Result, cuda_source};

static SOURCE: Source = cuda_source!("march.cu", GRID);

/// A smaller grid stays in L2, and its single steps take less time than the launches for its first and last planes.
const LEAST_CELLS: usize = 1 << 21;

/// Taps as bits, for planes of one row and for planes of many.
const CENTRE: u32 = 1 << 13;
const STARS: [u32; 2] = [1 << 4 | 7 << 12 | 1 << 22, 1 << 4 | 0b010_111_010 << 9 | 1 << 22];
const BOXES: [u32; 2] = [7 << 3 | 7 << 12 | 7 << 21, (1 << 27) - 1];

/// One form of the kernel.
#[derive(Clone, Copy)]
pub(super) struct Marcher {
    dtype: DType,
    is_solid: bool,
    taps: u32,
    /// The taps whose weights may be zero.
    optional: u32,
}

fn marchers(dtype: DType, is_solid: bool) -> [Marcher; 3] {
    let (star, all) = (STARS[usize::from(is_solid)], BOXES[usize::from(is_solid)]);
    [(star, CENTRE), (all, CENTRE), (all, all)].map(|(taps, optional)| Marcher { dtype, is_solid, taps, optional })
}

pub(super) fn variants(dtype: DType) -> impl Iterator<Item = Variant> {
    [false, true].into_iter().flat_map(move |is_solid| marchers(dtype, is_solid)).map(Marcher::variant)
}

/// `Grid` of `march.cu`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Grid<T> {
    origin: *const T,
    strides: [isize; 3],
}

/// `March` of `march.cu`.
#[derive(Clone, Copy)]
#[repr(C)]
struct March<T> {
    grids: [Grid<T>; 3],
    planes: [u32; 3],
    lens: [u32; 2],
    tiles: [u32; 2],
    segment: u32,
    segments: u32,
    levels: u32,
    boundary: u32,
    taps: u32,
    constant: T,
    weights: [T; 27],
}

/// The weights by the kernel's numbers for the taps, and the bits of those that are not zero.
fn numbered<T: Float>(stencil: &Stencil<T>, is_solid: bool) -> ([T; 27], u32) {
    let (mut weights, mut taps) = ([T::zero(); 27], 0);
    for tap in &stencil.taps {
        let [plane, row, col] = from_fn(|axis| tap.place[axis] + 1 - stencil.reach(axis));
        let number = if is_solid { 9 * plane + 3 * row + col } else { 9 * row + 3 + col };
        (weights[number], taps) = (tap.weight, taps | 1 << number);
    }
    (weights, taps)
}

impl Marcher {
    pub fn choose<T: Float>(job: &Sweep<T>, card: &Properties) -> Option<Self> {
        let (stencil, lens, is_solid) = (job.stencil, job.input.lens(), job.stencil.lens[0] > 1);
        // A fixed border is one cell thick on every side here.
        let suits = |&len: &usize| len == 3 || (len < 3 && stencil.boundary != Boundary::Fixed);
        let mut grids = [Some(job.input), job.add, Some(job.output.view())].into_iter().flatten();
        let is_allowed = (job.origin, job.output.view().lens()) == ([0; 3], lens)
            && stencil.lens[usize::from(!is_solid)..].iter().all(suits)
            && lens.iter().product::<usize>() >= LEAST_CELLS
            && lens.iter().all(|&len| len < 1 << 30)
            && grids.all(|grid| grid.at(0).strides().1 == 1);
        let taps = is_allowed.then(|| numbered(stencil, is_solid).1)?;
        let marcher = marchers(T::DTYPE, is_solid).into_iter().find(|it| taps | it.optional == it.taps)?;
        let [height, width] = marcher.tile();
        let fits = lens[marcher.axis()] >= 4 * marcher.levels() && lens[1] >= height && lens[2] >= width;
        (fits && marcher.shared_bytes(job.add.is_some()) <= card.shared_bytes).then_some(marcher)
    }

    /// The axis that it marches along.
    fn axis(self) -> usize {
        usize::from(!self.is_solid)
    }

    /// Whether a step is so little work that more levels gain more than wider tiles.
    fn is_light(self) -> bool {
        self.taps == STARS[0]
    }

    /// As many as there are registers for, or as pay for their overlap.
    pub fn levels(self) -> usize {
        match (self.is_solid, self.taps == BOXES[1]) {
            (false, _) if self.is_light() => 10,
            (false, _) => 7,
            (true, false) => 4,
            (true, true) => 2,
        }
    }

    /// The warps in a block, the rows of each, and the columns of a lane.
    fn shape(self) -> [usize; 3] {
        let pack = PACK_BYTES / self.dtype.size();
        if self.is_solid { [8, 4, pack] } else { [1, 1, if self.is_light() { 2 } else { 3 } * pack] }
    }

    fn tile(self) -> [usize; 2] {
        let [warps, rows, cols] = self.shape();
        [warps * rows, WARP * cols]
    }

    /// The planes that are on their way at any time.
    fn ahead(self) -> usize {
        if self.is_solid { 2 } else { 5 }
    }

    fn shared_bytes(self, has_source: bool) -> usize {
        let ([height, width], slots) = (self.tile(), self.ahead() + 1);
        let planes = slots + if has_source { slots + self.levels() } else { 0 };
        (planes * height + if self.is_solid { 4 * self.shape()[0] } else { 0 }) * width * self.dtype.size()
    }

    fn variant(self) -> Variant {
        let [warps, rows, cols] = self.shape();
        Variant::new(&SOURCE, self.dtype)
            .number("IS_DOUBLE", self.dtype == DType::F64)
            .number("TAPS", self.taps as usize)
            .number("OPTIONAL_TAPS", self.optional as usize)
            .number("LEVELS", self.levels())
            .number("WARPS", warps)
            .number("ROWS", rows)
            .number("COLS", cols)
            .number("AHEAD", self.ahead())
    }

    pub fn march<T: Float>(self, cuda: &Cuda, mut pass: Sweep<T>) -> Result<()> {
        let len = pass.input.lens()[self.axis()];
        if pass.stencil.boundary == Boundary::Wrap {
            return self.launch(cuda.gpu, &mut pass, 0..len);
        }
        // The many short launches go first, wherever there is room beside the long one.
        cuda.gpu.fork(|beside| {
            let inner = pass.steps..len - pass.steps;
            self.launch(beside, &mut pass, inner)?;
            [false, true].into_iter().try_for_each(|is_last| self.step_end(cuda, &mut pass, is_last))
        })
    }

    /// Computes the planes that the first or the last edge reaches by single steps, each on one plane fewer.
    fn step_end<T: Float>(self, cuda: &Cuda, pass: &mut Sweep<T>, is_last: bool) -> Result<()> {
        let (axis, lens, stencil, steps) = (self.axis(), pass.input.lens(), pass.stencil, pass.steps);
        let along = |planes: Range<usize>| -> Block {
            from_fn(|each| if each == axis { planes.clone() } else { 0..lens[each] })
        };
        let end = |count: usize| along(if is_last { lens[axis] - count..lens[axis] } else { 0..count });
        let frame = along(0..2 * steps - 1).map(|cells| cells.len());
        let (stepper, [mut old, mut new]) =
            (Stepper::new(stencil, frame), [cuda.allocate_grid(frame)?, cuda.allocate_grid(frame)?]);
        for count in (steps..2 * steps).rev() {
            let input = match count + 1 == 2 * steps {
                true => pass.input.cells(end(count + 1)),
                false => old.members(frame[0]).cells(along(0..count + 1)),
            };
            let output = match count == steps {
                true => pass.output.view_mut().cells(end(count)),
                false => new.members_mut(frame[0]).cells(along(0..count)),
            };
            let (add, origin) =
                (pass.add.map(|add| add.cells(end(count))), from_fn(|each| isize::from(each == axis && is_last)));
            stepper.step(cuda.gpu, Sweep { stencil, steps: 1, input, add, output, origin })?;
            std::mem::swap(&mut old, &mut new);
        }
        Ok(())
    }

    fn launch<T: Float>(self, gpu: &'static Gpu, pass: &mut Sweep<T>, planes: Range<usize>) -> Result<()> {
        let ([depth, rows, cols], (weights, taps)) = (pass.input.lens(), numbered(pass.stencil, self.is_solid));
        let (members, lens) = if self.is_solid { (1, [rows, cols]) } else { (depth, [1, cols]) };
        let grid = |grid: Views<T>| {
            let (stride, row_stride) = (grid.stride(), grid.at(0).strides().0);
            Grid {
                origin: grid.at(0).as_ptr(),
                strides: if self.is_solid { [0, stride, row_stride] } else { [stride, row_stride, 0] },
            }
        };
        let tiles: [usize; 2] = from_fn(|axis| match (self.tile()[axis], pass.stencil.boundary) {
            (1, _) => 1,
            (size, Boundary::Wrap) => lens[axis].div_ceil(size - 2 * pass.steps),
            (size, _) => (lens[axis] - size).div_ceil(size - 2 * pass.steps) + 1,
        });
        // Each segment repeats some planes, and the last wave of blocks may be part empty. Tiles at the edges are slower:
        // if they are few, each keeps one more block from its place.
        let (columns, slots) =
            (members * tiles[0] * tiles[1], gpu.properties().multiprocessors * (8 / self.shape()[0]).max(1));
        let inner = members * tiles[0].saturating_sub(2 * usize::from(self.is_solid)) * tiles[1].saturating_sub(2);
        let slower = if pass.stencil.boundary == Boundary::Wrap { 0 } else { (columns - inner).min(inner / 8) };
        let waves = |segments: usize| ((columns + slower) * segments + slots / 32).div_ceil(slots);
        let time =
            |&segments: &usize| (2 * waves(segments) + 1) * (planes.len().div_ceil(segments) + 2 * pass.steps + 2);
        let segment =
            planes.len().div_ceil((1..=planes.len().min(4 * slots)).min_by_key(time).expect("there are planes"));
        let segments = planes.len().div_ceil(segment);
        let march = March {
            grids: [
                grid(pass.input),
                pass.add.map_or(Grid { origin: std::ptr::null(), strides: [0; 3] }, grid),
                grid(pass.output.view()),
            ],
            planes: [pass.input.lens()[self.axis()], planes.start, planes.end].map(|plane| plane as u32),
            lens: lens.map(|len| len as u32),
            tiles: tiles.map(|count| count as u32),
            segment: segment as u32,
            segments: segments as u32,
            levels: pass.steps as u32,
            boundary: code(pass.stencil.boundary),
            taps,
            constant: T::narrow(pass.stencil.boundary.constant()),
            weights,
        };
        let launch =
            Launch::new(columns * segments, self.shape()[0] * WARP).shared_bytes(self.shared_bytes(pass.add.is_some()));
        // SAFETY: `choose` has seen that the grids have unit strides and hold a tile, and the planes have their halos.
        unsafe { gpu.kernel(self.variant(), c"march_tiles")?.launch(launch, &[&march]) }
    }
}
