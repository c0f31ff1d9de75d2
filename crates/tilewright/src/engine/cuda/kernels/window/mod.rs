//! Windows and stencils on the GPU: makes a plan, and follows it. `docs/windows.md` explains the methods.

mod decay;
mod overflow;
mod plan;
mod variant;

pub(super) use variant::variants;

use super::Cuda;
use crate::core::erased::{AnyView, with_float, with_windows_types};
use crate::core::primitive::{Operation, Reduction, Slide, Windows};
use crate::core::{View, ViewMut};
use crate::engine::cuda::runtime::launch::RawMatrix;
use crate::engine::cuda::runtime::{DeviceBuffer, Launch, PACK_BYTES, WARP};
use crate::{Element, Error, Float, Result};
use overflow::Overflow;
use plan::{CHUNK, Request, Tiling, WIDEST_IN_REGISTERS};
use variant::{REGISTER_PACKS, Reducer, THREADS};

/// Blocks that go across the series before any goes along them.
const GROUP: usize = 64;
/// The most blocks along a grid's second axis.
const GRID_HEIGHT: usize = 65_535;

/// `Slide` of `tile.cuh`.
#[derive(Clone, Copy)]
#[repr(C)]
struct RawSlide {
    input: RawMatrix,
    output: RawMatrix,
    width: usize,
    lead: usize,
    least: usize,
    across: u32,
    chunks: u32,
    group_log2: u32,
    takes_root: u32,
    ddof: f64,
    second: RawMatrix,
    needs_f64: *mut u32,
}

/// `Digit` of `middles.cu`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Digit {
    value: usize,
    next: usize,
    reach: usize,
    middles: usize,
    totals: usize,
}

/// A plan, and the arguments that follow from it.
#[derive(Clone, Copy)]
struct Job {
    raw: RawSlide,
    tiling: Tiling,
    /// The results in each series, and the series.
    results: usize,
    series: usize,
}

impl Job {
    /// A block for each tile.
    fn launch(self) -> Launch {
        self.launch_along(self.results.div_ceil(self.tiling.span()))
    }

    /// So many blocks along each series.
    fn launch_along(self, blocks: usize) -> Launch {
        let groups = self.series.div_ceil(self.tiling.across << self.raw.group_log2);
        let grid = [blocks << self.raw.group_log2, groups.min(GRID_HEIGHT), groups.div_ceil(GRID_HEIGHT)];
        Launch::shaped(grid, [self.tiling.threads(), 1, 1]).overlapping()
    }
}

impl Cuda {
    pub fn slide(&self, Windows { operation, slide, input, second, output }: Windows) -> Result<()> {
        let reduction = match operation {
            Operation::Reduce(reduction) => reduction,
            Operation::Correlate { weights, is_mean } => {
                return with_float!(input.dtype(), T => {
                    self.correlate::<T>((weights.typed(), is_mean), slide, input.typed(), output.typed())
                });
            }
            Operation::Decay(factor) => {
                return with_float!(input.dtype(), T => self.decay::<T>(factor, slide, input.typed(), output.typed()));
            }
        };
        with_windows_types!(input.dtype(), output.dtype(), T, U => {
            self.reduce_windows::<T, U>(reduction, slide, (input.typed(), second.map(AnyView::typed)), output.typed())
        })
    }

    /// The portable tier stands for a T4 wherever it is forced.
    fn has_fast_f64(&self) -> bool {
        self.tier > crate::CudaTier::Portable && self.gpu.properties().rates.has_fast_f64()
    }

    /// Queues the job in `Twofold`, and then in f64, which has work only if the values were out of the other's range.
    fn try_twofold(&self, mut job: Job, queue: impl Fn(Job, bool) -> Result<()>) -> Result<()> {
        let mut needs_f64 = self.gpu.allocate(1, 1)?;
        needs_f64.clear(1)?;
        job.raw.needs_f64 = needs_f64.as_ptr();
        [true, false].into_iter().try_for_each(|is_twofold| queue(job, is_twofold))
    }

    /// A block is to hold `reach` values of each window at once, and a part of `part_bytes` for each thread.
    fn job<T: Element, U: Element>(
        &self,
        (slide, reach): (Slide, usize),
        (part_bytes, blocks): (usize, [(usize, usize); 2]),
        (input, second): (View<T>, Option<View<T>>),
        output: &mut ViewMut<U>,
    ) -> Job {
        assert_eq!(output.shape(), (slide.results(input.rows()), input.cols()));
        assert!(second.is_none_or(|second| second.shape() == input.shape()));
        let tiling = Tiling::choose(&Request {
            input: input.layout(),
            second: second.map(View::layout),
            output: output.layout(),
            width: reach,
            bytes: [size_of::<T>(), size_of::<U>(), part_bytes],
            blocks,
            shared_bytes: self.gpu.properties().shared_bytes,
        });
        let group = if tiling.is_contiguous { 1 } else { input.cols().div_ceil(tiling.across).min(GROUP) };
        let raw = RawSlide {
            input: self.gpu.input(input),
            output: self.gpu.output(output),
            width: slide.width,
            lead: slide.lead,
            least: slide.least.unwrap_or(slide.width),
            across: tiling.across as u32,
            chunks: tiling.chunks as u32,
            group_log2: group.next_power_of_two().ilog2(),
            takes_root: 0,
            ddof: slide.ddof as f64,
            second: self.gpu.input(second.unwrap_or(input)),
            needs_f64: std::ptr::null_mut(),
        };
        Job { raw, tiling, results: output.rows(), series: input.cols() }
    }

    /// A sum of integers that may overflow waits, to learn whether it did.
    fn reduce_windows<T: Element, U: Element>(
        &self,
        reduction: Reduction,
        slide: Slide,
        (input, second): (View<T>, Option<View<T>>),
        mut output: ViewMut<U>,
    ) -> Result<()> {
        let (gpu, dtype, results) = (self.gpu, T::DTYPE, output.rows());
        let reducer = Reducer::new([dtype, U::DTYPE], reduction, slide, self.has_fast_f64());
        assert_eq!(reduction.inputs() == 2, second.is_some());
        let sizes =
            (reducer.part_bytes(), [false, true].map(|along| (reducer.chunk(along), reducer.most_threads(along))));
        let mut job = self.job((slide, slide.width), sizes, (input, second), &mut output);
        job.raw.takes_root = reduction.takes_root().into();
        let in_registers = slide.width <= WIDEST_IN_REGISTERS
            && reducer.has_register_kernel()
            && (job.tiling.is_contiguous, job.series, results + slide.width - 1) == (true, 1, input.rows())
            && (input.as_ptr().addr() | output.as_mut_ptr().addr()).is_multiple_of(PACK_BYTES);
        log::debug!("{dtype} windows of {}: {:?}", slide.width, (!in_registers).then_some(job.tiling));

        let launch = |job: Job, reducer: Reducer, overflow: Overflow| {
            if in_registers {
                let blocks = results.div_ceil(THREADS * REGISTER_PACKS * PACK_BYTES / dtype.size());
                let (kernel, launch) =
                    (gpu.kernel(reducer.registers(), c"in_registers")?, Launch::new(blocks, THREADS));
                // SAFETY: both series are contiguous and aligned, and the kernel stays inside them.
                return unsafe { kernel.launch(launch.overlapping(), &[&job.raw, &overflow]) };
            }
            let Tiling { is_contiguous, is_long, room_bytes, totals_bytes, .. } = job.tiling;
            let scratch = is_long.then(|| self.find_middles(reducer, job)).transpose()?;
            let middles = scratch.as_ref().map_or(std::ptr::null_mut(), DeviceBuffer::as_ptr);
            let (kernel, launch) = (gpu.kernel(reducer.scans(is_contiguous), c"scan_tiles")?, job.launch());
            // SAFETY: the plan's shared memory holds a tile, and there is a middle for each tile if it is long.
            unsafe {
                kernel.launch(
                    launch.shared_bytes(room_bytes + totals_bytes),
                    &[&job.raw, &overflow, &middles, &(room_bytes as u32)],
                )
            }
        };
        if reducer.is_twofold() {
            return self.try_twofold(job, |job, avoids_f64| {
                launch(job, Reducer { avoids_f64, ..reducer }, Overflow::UNWATCHED)
            });
        }
        if !reducer.may_overflow() {
            return launch(job, reducer, Overflow::UNWATCHED);
        }
        let first = gpu.watch_for_overflow(|overflow| launch(job, reducer, overflow))?;
        first.map_or(Ok(()), |index| {
            Err(Error::Overflow { window: index % results, series: index / results, dtype: U::DTYPE })
        })
    }

    /// Returns memory that starts with the middle of each tile.
    fn find_middles(&self, reducer: Reducer, job: Job) -> Result<DeviceBuffer<u8>> {
        let (gpu, span, series) = (self.gpu, job.tiling.span(), job.series);
        let (whole, head) = (job.tiling.whole_tiles(job.raw.width), ((job.raw.width - 1) % span) as i32);
        let parts = job.tiling.scratch_parts(job.results, job.raw.width);
        let [middles_len, totals_len, wider_len] = parts.map(|each| each * series);
        let scratch = gpu.allocate::<u8>(middles_len + totals_len + wider_len, reducer.part_bytes())?;
        let [middles, mut totals, mut wider] = [0, middles_len, middles_len + totals_len]
            .map(|start| scratch.as_ptr().wrapping_add(start * reducer.part_bytes()));
        let kernel = gpu.kernel(reducer.middles(), c"total_tiles")?;
        let tiles = parts[1];
        let launch = Launch::new((tiles * series.div_ceil(job.tiling.across)).div_ceil(THREADS / WARP), THREADS);
        // SAFETY: there is a total for each of these tiles, and a middle for each but the first `whole + 1`.
        unsafe {
            kernel.launch(launch.overlapping(), &[&job.raw, &(span as i32), &head, &tiles, &whole, &totals, &middles])
        }?;

        let (kernel, launch) =
            (gpu.kernel(reducer.middles(), c"add_digit")?, Launch::new(totals_len.div_ceil(THREADS), THREADS));
        let (mut left, mut next, mut reach) = (whole, series, series);
        while left > 0 {
            // Each join leaves fewer totals, and after the last digit none are needed.
            let valid_totals = if left < 4 { 0 } else { totals_len + series - reach };
            let digit = Digit { value: left % 4, next, reach, middles: middles_len, totals: valid_totals };
            // SAFETY: the digits add up to `whole` tiles after each, which the totals have.
            unsafe { kernel.launch(launch.overlapping(), &[&digit, &totals, &wider, &middles]) }?;
            (left, next, reach, totals, wider) = (left / 4, next + digit.value * reach, 4 * reach, wider, totals);
        }
        Ok(scratch)
    }

    /// `weights` is a column with one for each value of a window.
    fn correlate<T: Float>(
        &self,
        (weights, is_mean): (View<T>, bool),
        slide: Slide,
        input: View<T>,
        mut output: ViewMut<T>,
    ) -> Result<()> {
        /// Any block's tile is longer than this.
        const MOST_TAPS_AT_ONCE: usize = 120;
        assert_eq!((weights.shape(), weights.location()), ((slide.width, 1), self.gpu.location()));
        if is_mean && slide.width > u32::MAX as usize {
            return Err(Error::InvalidArgument("a weighted mean on a GPU takes under 2^32 weights".into()));
        }
        let slab = slide.width.min(MOST_TAPS_AT_ONCE);
        let job = self.job((slide, slab), (0, [(CHUNK, THREADS); 2]), (input, None), &mut output);
        assert!(!job.tiling.is_long);
        let kernel = self.gpu.kernel(
            variant::weighted(T::DTYPE, [slide.least.is_some(), is_mean], job.tiling.is_contiguous),
            c"correlate",
        )?;
        let launch = job.launch().shared_bytes(job.tiling.room_bytes);
        // SAFETY: the plan's shared memory holds a tile and a slab of taps beyond it.
        unsafe { kernel.launch(launch, &[&job.raw, &weights.as_ptr(), &weights.strides().0, &(slab as i32)]) }
    }
}
