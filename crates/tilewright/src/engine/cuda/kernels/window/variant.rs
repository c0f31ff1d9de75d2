//! The forms in which the window kernels are compiled.

use super::plan::{CHUNK, LONG_CHUNK, MOST_THREADS, WIDEST_IN_REGISTERS};
use crate::core::primitive::{Reduction, Slide};
use crate::engine::cuda::kernels::DIVIDE;
use crate::engine::cuda::runtime::compile::{Source, Variant};
use crate::{Align, DType, cuda_source};

static TILE: Source = cuda_source!("tile.cuh");
static TWOFOLD: Source = cuda_source!("twofold.cuh");
static REDUCTION: Source = cuda_source!("reduction.cuh");

/// Embeds a reducer, under the bare name that it is included by.
macro_rules! reducer {
    ($name:literal) => {
        Source { name: $name, text: include_str!(concat!("reducers/", $name)), headers: &[] }
    };
}
static REDUCING: [&Source; 13] = [
    &cuda_source!("values.cuh"),
    &cuda_source!("suffixes.cuh"),
    &cuda_source!("deviations.cuh"),
    &REDUCTION,
    &reducer!("reducer.cuh"),
    &reducer!("exact_sum.cuh"),
    &reducer!("extreme.cuh"),
    &reducer!("mean.cuh"),
    &reducer!("moments.cuh"),
    &reducer!("sum.cuh"),
    &TILE,
    &TWOFOLD,
    &DIVIDE,
];
static SCANS: Source = Source { headers: &REDUCING, ..cuda_source!("scans.cu") };
static MIDDLES: Source = Source { headers: &REDUCING, ..cuda_source!("middles.cu") };
static REGISTERS: Source = Source { headers: &REDUCING, ..cuda_source!("shuffles.cu") };
static WEIGHTED: Source = cuda_source!("weighted.cu", TILE, TWOFOLD, DIVIDE);
static DECAY: Source = cuda_source!("decay.cu", TILE, TWOFOLD, DIVIDE);

/// In a block of every kernel but the scans.
pub(super) const THREADS: usize = 256;
/// In a block of `decay_segments`, and the blocks that share a multiprocessor.
pub(super) const DECAY_THREADS: usize = 128;
pub(super) const DECAY_RESIDENT: usize = 6;
pub(super) const MOST_DECAY_CHUNK: usize = 35;
/// In a block of `find_carries`.
pub(super) const CARRYING_THREADS: usize = 1024;
/// The size of `Stretch`.
pub(super) const STRETCH_BYTES: usize = 32;
/// The packs of results that a thread of `shuffles.cu` makes.
pub(super) const REGISTER_PACKS: usize = 2;

/// Within these limits, `Twofold` adds under u / 16 to the error.
const MOST_TWOFOLD_WIDTH: usize = 1 << 24;
pub(super) const MOST_TWOFOLD_FACTOR: f64 = 1.0 - 1.0 / 8192.0;

/// What is computed, and in what types.
#[derive(Clone, Copy)]
pub(super) struct Reducer {
    pub dtype: DType,
    pub result: DType,
    pub reduction: Reduction,
    /// Only for floats.
    pub skips_nan: bool,
    /// Only for the mean of integers: whether some windows reach beyond the series.
    pub has_short_ends: bool,
    /// Whether a window has more values than 32 bits can count.
    pub is_vast: bool,
    /// Only for moments with no gaps: whether a window is so wide that joining the chunks' totals is much of the work.
    pub is_wide: bool,
    /// Only for the mean and the moments of f32 values: whether the card has too few f64 units to sum them in that.
    pub avoids_f64: bool,
}

impl Reducer {
    pub fn new([dtype, result]: [DType; 2], reduction: Reduction, slide: Slide, has_fast_f64: bool) -> Self {
        let skips_nan = slide.least.is_some() && !dtype.is_integer();
        let has_short_ends = slide.lead + slide.trail > 0 && dtype.is_integer() && reduction == Reduction::Mean;
        let is_vast = slide.width > u32::MAX as usize && !reduction.is_of_moments();
        let avoids_f64 = !has_fast_f64
            && dtype == DType::F32
            && (reduction == Reduction::Mean || (reduction.is_of_moments() && slide.width <= MOST_TWOFOLD_WIDTH));
        let is_wide = slide.width > 120 && reduction.is_of_moments() && !skips_nan && !avoids_f64;
        Self { dtype, result, reduction, skips_nan, has_short_ends, is_vast, is_wide, avoids_f64 }
    }

    pub fn is_twofold(self) -> bool {
        self.avoids_f64 && self.reduction.is_of_moments()
    }

    pub fn may_overflow(self) -> bool {
        self.dtype.is_integer() && self.reduction == Reduction::Sum && (self.result == self.dtype || self.is_vast)
    }

    /// The reducer's name in the kernels, and its size.
    fn plain(self) -> (&'static str, usize) {
        let (size, is_integer) = (self.dtype.size(), self.dtype.is_integer());
        match self.reduction {
            Reduction::Sum | Reduction::Mean if is_integer => ("ExactSum", if self.is_vast { 16 } else { 2 * size }),
            Reduction::Sum => ("Sum", size),
            Reduction::Mean if self.avoids_f64 => ("ClampedMean", 4 * size),
            Reduction::Mean => ("Mean", 2 * size),
            Reduction::Min => ("Min", size),
            Reduction::Max => ("Max", size),
            Reduction::Variance | Reduction::Deviation => ("Moments", 32),
            Reduction::Covariance | Reduction::Correlation => ("Moments", 64),
        }
    }

    /// Whether a count of values takes 64 bits. Beside a reducer that does, it costs nothing.
    fn has_long_count(self) -> bool {
        self.skips_nan && (self.is_vast || self.plain().1 > 4)
    }

    /// The size of `Part`.
    pub fn part_bytes(self) -> usize {
        match (self.skips_nan && !self.reduction.is_of_moments(), self.has_long_count()) {
            (false, _) => self.plain().1,
            (true, false) => self.plain().1 + 4,
            (true, true) => self.plain().1.next_multiple_of(8) + 8,
        }
    }

    /// The results that a thread makes. Across memory, a longer chunk lets a block take whole cache lines of small values.
    pub fn chunk(self, is_contiguous: bool) -> usize {
        if self.is_wide || (self.part_bytes() == 4 && !is_contiguous) { LONG_CHUNK } else { CHUNK }
    }

    /// Fewer where each needs more registers, so that as many blocks still fit a multiprocessor.
    pub fn most_threads(self, is_contiguous: bool) -> usize {
        if self.is_wide {
            if self.plain().1 == 64 { MOST_THREADS * 3 / 8 } else { MOST_THREADS / 2 }
        } else if self.plain().1 == 64 || (self.plain().1 == 32 && self.skips_nan) {
            MOST_THREADS / 2
        } else if self.has_short_ends
            || self.plain().1 >= 16
            || (self.plain().0 == "Mean" && (is_contiguous || self.skips_nan))
        {
            MOST_THREADS * 3 / 4
        } else {
            MOST_THREADS
        }
    }

    pub fn has_register_kernel(self) -> bool {
        self.result.size() == self.dtype.size()
            && !self.reduction.is_of_moments()
            && !self.skips_nan
            && !self.is_vast
            && !self.has_short_ends
    }

    fn variant(self, source: &'static Source) -> Variant {
        let (reducer, bytes) = self.plain();
        tiled(source, self.dtype, self.result, [self.skips_nan, self.is_twofold()])
            .name("REDUCER", reducer)
            .name("WIDE", if bytes == 16 { "i128" } else { "i64" })
            .name("COUNT", if self.has_long_count() { "i64" } else { "u32" })
            .name("COUNT_VALUE", if self.avoids_f64 { "f32" } else { "f64" })
            .number("INPUTS", self.reduction.inputs())
            .number("COUNTS_ITSELF", self.reduction.is_of_moments())
            .number("PART_BYTES", self.part_bytes())
            .number("HAS_SHORT_ENDS", self.has_short_ends)
    }

    pub fn scans(self, is_contiguous: bool) -> Variant {
        let is_plain_mean = self.plain().0 == "Mean" && !self.skips_nan;
        let is_long_mean = is_plain_mean && self.dtype == DType::F64;
        // As many blocks as have the registers that they need.
        let resident: usize = match self.part_bytes() {
            _ if self.is_twofold() => 1,
            _ if self.reduction.is_of_moments() && !self.skips_nan => 2,
            _ if self.skips_nan || self.has_short_ends || self.part_bytes() > 2 * self.dtype.size() => 1,
            4 if !is_contiguous => 2,
            8 if is_contiguous && self.plain().0 == "Mean" => 3,
            _ if self.result.size() == 4 && (self.part_bytes() == 4 || self.dtype.is_integer()) => 3,
            _ => 2,
        };
        self.variant(&SCANS)
            .number("MOST_THREADS", self.most_threads(is_contiguous))
            .number("RESIDENT_BLOCKS", resident)
            .number("CHUNK", self.chunk(is_contiguous))
            // A chunk's suffixes of large parts would not fit in registers.
            .number("SCANS_SUBCHUNKS", usize::from(self.part_bytes() >= 32 || (is_long_mean && !is_contiguous)))
            // Those of an f32 mean are dear to make, and its error bound lets them be joined in any order.
            .number("KEEPS_SUFFIXES", usize::from(is_plain_mean && !is_long_mean))
            .number("IS_CONTIGUOUS", is_contiguous)
    }

    pub fn middles(self) -> Variant {
        // It makes no outputs, so their type does not matter.
        let skips_nan = self.skips_nan || self.reduction.is_of_moments(); // Only NaN changes no moments.
        Self { has_short_ends: false, result: self.dtype, skips_nan, ..self }
            .variant(&MIDDLES)
            .number("CHUNK", CHUNK)
            .number("THREADS", THREADS)
    }

    pub fn registers(self) -> Variant {
        let variant = self.variant(&REGISTERS).number("CHUNK", CHUNK).number("THREADS", THREADS);
        variant.number("PACKS", REGISTER_PACKS).number("WIDEST", WIDEST_IN_REGISTERS)
    }
}

fn tiled(source: &'static Source, dtype: DType, result: DType, [skips_nan, is_twofold]: [bool; 2]) -> Variant {
    let variant = Variant::new(source, dtype).name("OUTPUT", result.name()).number("SKIPS_NAN", skips_nan);
    variant.name("FINE", if is_twofold { "Twofold" } else { "f64" })
}

pub(super) fn weighted(dtype: DType, [skips_nan, is_mean]: [bool; 2], is_contiguous: bool) -> Variant {
    tiled(&WEIGHTED, dtype, dtype, [skips_nan, false])
        .number("CHUNK", CHUNK)
        .number("IS_MEAN", is_mean)
        .number("MOST_THREADS", THREADS)
        .number("IS_CONTIGUOUS", is_contiguous)
}

/// A long chunk spreads the cost of the block's scan.
pub(super) fn decay_chunk(dtype: DType) -> usize {
    if dtype == DType::F32 { MOST_DECAY_CHUNK } else { CHUNK }
}

pub(super) fn decay(dtype: DType, is_twofold: bool, is_contiguous: bool) -> Variant {
    let variant = tiled(&DECAY, dtype, dtype, [false, is_twofold])
        .number("CHUNK", decay_chunk(dtype))
        .number("MOST_THREADS", DECAY_THREADS);
    let variant = variant.number("RESIDENT_BLOCKS", DECAY_RESIDENT).number("PART_BYTES", STRETCH_BYTES);
    variant.number("CARRYING_THREADS", CARRYING_THREADS).number("IS_CONTIGUOUS", is_contiguous)
}

pub fn variants() -> Vec<Variant> {
    let mut all = Vec::new();
    let slides = [2, usize::MAX].map(|width| [(width, None, Align::Full), (width, Some(1), Align::Trailing)]).concat();
    for dtype in [DType::F32, DType::F64, DType::I32, DType::I64] {
        for &(width, least, alignment) in &slides {
            let mean = if dtype.is_integer() { DType::F64 } else { dtype };
            let kinds =
                [(Reduction::Sum, dtype), (Reduction::Mean, mean), (Reduction::Min, dtype), (Reduction::Max, dtype)];
            let others: &[_] = match dtype {
                DType::F32 | DType::F64 => &[(Reduction::Variance, dtype), (Reduction::Covariance, dtype)],
                DType::I32 => &[(Reduction::Sum, DType::I64)],
                DType::I64 | DType::Complex64 | DType::Complex128 => &[],
            };
            for &(reduction, result) in kinds.iter().chain(others) {
                for has_fast_f64 in [true, false] {
                    let reducer =
                        Reducer::new([dtype, result], reduction, Slide::new(width, alignment, least), has_fast_f64);
                    all.extend([reducer.scans(true), reducer.scans(false), reducer.middles()]);
                    all.extend(reducer.has_register_kernel().then(|| reducer.registers()));
                }
            }
            if !dtype.is_integer() {
                for flags in [[least.is_some(), false], [true, true]] {
                    all.extend([true, false].map(|is_contiguous| weighted(dtype, flags, is_contiguous)));
                }
                for is_twofold in [false, dtype == DType::F32] {
                    all.extend([true, false].map(|is_contiguous| decay(dtype, is_twofold, is_contiguous)));
                }
            }
        }
    }
    all
}
