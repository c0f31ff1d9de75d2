//! The cost model by which `auto` picks the CPU or a GPU for a call on host operands.
//!
//! Its constants are fitted to an H100 and its host. They are scaled by what is known of other hardware: the cores and
//! their vector width, and the card's published rates.

use std::sync::atomic::{AtomicU64, Ordering};

use super::budget::Streams;
use crate::core::primitive::Operation;
use crate::core::primitive::Sizes;
use crate::engine::cpu::Cpu;
use crate::engine::cuda::runtime::{Driver, Gpu, Properties, Rates};
use crate::{CpuIsa, CudaTier, DType, Element, Resident, Scalar};

/// Making a context and loading the first kernels.
const SECONDS_TO_START_CUDA: f64 = 0.5;
/// The copies, launches and waits of the smallest call.
const SECONDS_FOR_ANY_GPU_CALL: f64 = 50e-6;
/// A column of a factorisation, which waits for the one before.
const GPU_SECONDS_PER_COLUMN: f64 = 1.2e-6;
/// What the CPU spends on panels, which only one thread can do, for each byte of a matrix.
const CPU_SECONDS_PER_FACTORED_BYTE: f64 = 1.1e-9;
const CPU_SECONDS_PER_COLUMN: f64 = 0.17e-6;
/// The share of a card's published rates that its kernels reach.
const GPU_EFFICIENCY: f64 = 0.8;
/// The int8 operations that stand for one in f64, with the passes around them, and the depth that reaches half that rate.
const OPERATIONS_PER_F64: f64 = 24.0;
const HALF_RATE_DEPTH: f64 = 1024.0;
/// What one thread copies in a second, and the most that all do.
const THREAD_BYTES_PER_SECOND: f64 = 4e9;
const BUS_BYTES_PER_SECOND: f64 = 30e9;
/// Threads often share cores, and always share memory.
const THREAD_EFFICIENCY: f64 = 0.7;
/// Work that takes one thread this long is shared by a second.
const SECONDS_PER_THREAD: f64 = 10e-6;

const FLOPS_PER_LAUNCH: f64 = 1e6;

/// What a call has to do.
#[derive(Clone, Copy, Debug)]
pub struct Work {
    flops: f64,
    /// The size of the operands and the result.
    pub(super) held_bytes: f64,
    /// What would cross the bus.
    moved_bytes: f64,
    /// Steps that each wait for the one before.
    columns: f64,
    /// The least side of its typical product.
    depth: f64,
    /// The calls that it is a batch of.
    count: f64,
    dtype: DType,
    pub(super) streams: Streams,
}

impl Work {
    /// For a pass that is not worth a copy.
    pub const NONE: Self = Self {
        flops: 0.0,
        held_bytes: 0.0,
        moved_bytes: 0.0,
        columns: 0.0,
        depth: 0.0,
        count: 1.0,
        dtype: DType::F64,
        streams: Streams::ForSize,
    };

    /// A product, which may add to its result.
    #[inline]
    pub fn product<T: Scalar>((m, k, n): Sizes, reads_c: bool) -> Self {
        let (m, k, n, size) = (m as f64, k as f64, n as f64, size_of::<T>() as f64);
        let held_bytes = (m * k + k * n + m * n) * size;
        let moved_bytes = held_bytes + if reads_c { m * n * size } else { 0.0 };
        Self {
            flops: 2.0 * m * k * n,
            held_bytes,
            moved_bytes,
            columns: 0.0,
            depth: m.min(k).min(n),
            count: 1.0,
            dtype: T::DTYPE,
            streams: Streams::ForSpeed,
        }
    }

    /// LU of a matrix of this shape.
    pub fn factoring<T: Scalar>((m, n): (usize, usize)) -> Self {
        let (short, long) = (m.min(n) as f64, m.max(n) as f64);
        let (flops, bytes) = (short * short * (long - short / 3.0), short * long * size_of::<T>() as f64);
        // Beside the matrix, each column has a pivot and two norms, and each matrix a summary.
        let held_bytes = bytes + 24.0 * short + 48.0;
        Self {
            flops,
            held_bytes,
            moved_bytes: bytes,
            columns: short,
            depth: short / 32.0,
            count: 1.0,
            dtype: T::DTYPE,
            streams: Streams::ForSize,
        }
    }

    /// A product of a matrix with its own transpose, which is staged only once.
    pub fn symmetric_product<T: Scalar>(n: usize, k: usize) -> Self {
        let (whole, bytes) = (Self::product::<T>((n, k, n), false), n as f64 * (n + k) as f64 * size_of::<T>() as f64);
        Self { flops: whole.flops / 2.0, held_bytes: bytes, moved_bytes: bytes, streams: Streams::ForSize, ..whole }
    }

    /// Cholesky's method, and a solve with so many right sides.
    pub fn cholesky<T: Scalar>(n: usize, sides: usize) -> Self {
        let lu = Self::solving::<T>(n, sides);
        Self { flops: lu.flops - (n as f64).powi(3) / 3.0, ..lu }
    }

    /// Householder's method, with `sides` more columns that it is applied to, and `held_rows` on the device at a time.
    pub fn householder<T: Scalar>((m, n): (usize, usize), sides: usize, held_rows: usize) -> Self {
        let (lu, row_bytes) = (Self::factoring::<T>((m, n)), (n as f64 + sides as f64) * size_of::<T>() as f64);
        let flops = 2.0 * lu.flops + 4.0 * m as f64 * n as f64 * sides as f64;
        // The reflectors of two panels are kept beside the matrix.
        Self { flops, held_bytes: 2.5 * held_rows as f64 * row_bytes, moved_bytes: m as f64 * row_bytes, ..lu }
    }

    /// Applying the reflections of packed factors of this shape to so many columns.
    pub fn reflections<T: Scalar>((m, side): (usize, usize), cols: usize) -> Self {
        let twice = Self::product::<T>((m, side, cols), true);
        let (flops, held_bytes) = (2.0 * twice.flops, 1.5 * twice.held_bytes);
        Self { flops, held_bytes, depth: twice.depth.min(256.0), streams: Streams::ForSize, ..twice }
    }

    /// Solving with one triangle of a matrix of order `n`, or with two.
    pub fn substitution<T: Scalar>(n: usize, sides: usize, triangles: usize) -> Self {
        let (n, sides, size) = (n as f64, sides as f64, size_of::<T>() as f64);
        let (flops, held_bytes) = (triangles as f64 * n * n * sides, n * ((n + sides) * size + 8.0));
        let moved_bytes = held_bytes + n * sides * size;
        Self { flops, held_bytes, moved_bytes, dtype: T::DTYPE, ..Self::NONE }
    }

    /// Factoring a matrix of order `n`, and solving with it.
    pub fn solving<T: Scalar>(n: usize, sides: usize) -> Self {
        let (first, then) = (Self::factoring::<T>((n, n)), Self::substitution::<T>(n, sides, 2));
        let held_bytes = first.held_bytes + n as f64 * (sides + 1) as f64 * size_of::<T>() as f64;
        Self { flops: first.flops + then.flops, held_bytes, moved_bytes: then.moved_bytes, ..first }
    }

    /// The same by refinement, which holds the matrix in both types and, if it falls back, the factors too.
    pub fn refining<T: Scalar>(n: usize, sides: usize) -> Self {
        let values = n as f64 * (2.0 * n as f64 + 4.0 * (sides + 1) as f64);
        Self { held_bytes: values * size_of::<T>() as f64, ..Self::solving::<T>(n, sides) }
    }

    pub(crate) fn window<T: Element, U: Element>((len, count): (usize, usize), operation: Operation) -> Self {
        let (flops_each, inputs, streams) = match operation {
            Operation::Reduce(of) if of.is_of_moments() => (160.0 * of.inputs() as f64, of.inputs(), Streams::ForSpeed),
            Operation::Reduce(_) => (32.0, 1, Streams::ForSpeed),
            Operation::Correlate { weights, .. } => {
                (32.0 + 4.0 * weights.typed::<T, Resident>().rows() as f64, 1, Streams::ForSpeed)
            }
            Operation::Decay(_) => (160.0, 1, Streams::ForSize),
        };
        let values = len as f64 * count as f64;
        let (flops, bytes) = (flops_each * values, values * (inputs * size_of::<T>() + size_of::<U>()) as f64);
        Self { flops, held_bytes: bytes, moved_bytes: bytes, dtype: T::DTYPE, streams, ..Self::NONE }
    }

    /// Steps of a stencil, which holds so many grids.
    pub fn grid<T: Scalar>(lens: [usize; 3], taps: usize, steps: usize, grids: usize) -> Self {
        let cells = lens.iter().map(|&len| len as f64).product::<f64>();
        let (flops, bytes) = (cells * steps as f64 * (8.0 * taps as f64 + 16.0), cells * size_of::<T>() as f64);
        // A step takes a GPU a few microseconds however small the grid is, which is the CPU's time for this much work.
        let flops = (flops - steps as f64 * FLOPS_PER_LAUNCH).max(0.0);
        Self { flops, held_bytes: grids as f64 * bytes, moved_bytes: 2.0 * bytes, dtype: T::DTYPE, ..Self::NONE }
    }

    /// A batch of such calls.
    pub fn times(self, count: usize) -> Self {
        let [flops, held_bytes, moved_bytes] =
            [self.flops, self.held_bytes, self.moved_bytes].map(|each| each * count as f64);
        Self { flops, held_bytes, moved_bytes, count: count as f64, ..self }
    }

    /// CUDA is started once calls, this one included, have lost as much time on the CPU as starting it takes.
    #[inline]
    pub(super) fn prefers_gpu(self, cpu: &Cpu, gpu_index: usize) -> bool {
        static NANOSECONDS_LOST: AtomicU64 = AtomicU64::new(0);
        if self.cpu_seconds(cpu.isa(), 1) < SECONDS_FOR_ANY_GPU_CALL {
            return false;
        }
        let (threads, card) = (cpu.thread_count(), Properties::if_known(gpu_index));
        let gain_on = |card| self.cpu_seconds(cpu.isa(), threads) - self.gpu_seconds(card, threads);
        let gain = gain_on(card);
        if gain <= 0.0 || Gpu::if_open(gpu_index).is_some() {
            return gain > 0.0;
        }
        let lost = NANOSECONDS_LOST.fetch_add((1e9 * gain.min(SECONDS_TO_START_CUDA)) as u64, Ordering::Relaxed);
        // The driver alone tells what the card is. If there is none, the caller explains that.
        lost as f64 / 1e9 + gain >= SECONDS_TO_START_CUDA
            && (Driver::get().is_err() || gain_on(Properties::if_known(gpu_index)) > 0.0)
    }

    /// Its operations on real numbers.
    #[inline]
    pub fn real_flops(self) -> f64 {
        if self.dtype.is_complex() { 4.0 * self.flops } else { self.flops }
    }

    fn cpu_seconds(self, isa: CpuIsa, threads: usize) -> f64 {
        let byte_flops_per_second = match isa {
            CpuIsa::Portable => 80e9,
            CpuIsa::Neon => 200e9,
            CpuIsa::Avx2 => 300e9,
            CpuIsa::Avx512 => 400e9,
        };
        let alone = self.real_flops() * self.dtype.real().size() as f64 / byte_flops_per_second
            + self.held_bytes / THREAD_BYTES_PER_SECOND / 2.0;
        let order = self.columns.max(1.0);
        // Small panels are in the cache, but each of their columns has a fixed cost.
        let per_byte = CPU_SECONDS_PER_FACTORED_BYTE * (order / 256.0).min(1.0);
        let panels = if self.columns > 0.0 {
            self.held_bytes * per_byte + self.count * order * CPU_SECONDS_PER_COLUMN
        } else {
            0.0
        };
        let useful_threads = (alone / SECONDS_PER_THREAD).min(THREAD_EFFICIENCY * threads as f64).max(1.0);
        alone / useful_threads + panels / useful_threads.min(self.count.max(1.0))
    }

    /// Until the driver is loaded, the card is taken to be a fast one.
    fn gpu_seconds(self, card: Option<&Properties>, threads: usize) -> f64 {
        let (multiprocessors, rates, tier) = card
            .map_or((132, Rates::H100, CudaTier::Hopper), |card| (card.multiprocessors, card.rates, card.best_tier()));
        let by_residues = f64::from(rates.tensor_i8) / OPERATIONS_PER_F64 * self.depth / (self.depth + HALF_RATE_DEPTH);
        let rate = match self.dtype {
            DType::F64 | DType::Complex128 if tier == CudaTier::Portable => rates.f64.into(),
            DType::F64 | DType::Complex128 => by_residues.max(rates.tensor_f64.into()),
            DType::F32 | DType::Complex64 | DType::I32 | DType::I64 => rates.f32.into(),
        };
        let arithmetic = self.real_flops() / (GPU_EFFICIENCY * 1e9 * rate * multiprocessors as f64);
        let alone = self.moved_bytes / THREAD_BYTES_PER_SECOND;
        let copies = (self.moved_bytes / BUS_BYTES_PER_SECOND).max(alone / threads as f64) + alone.min(200e-6);
        SECONDS_FOR_ANY_GPU_CALL + self.columns * GPU_SECONDS_PER_COLUMN + arithmetic + copies
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_card_with_few_f64_units_wins_only_where_it_has_residues() {
        let wins = |work: Work, card| {
            work.gpu_seconds(Some(&Properties::known(card)), 16) < work.cpu_seconds(CpuIsa::Avx512, 16)
        };
        let (singles, doubles) =
            (Work::product::<f32>((4096, 4096, 4096), false), Work::product::<f64>((4096, 4096, 4096), false));
        assert!(wins(singles, "T4") && !wins(doubles, "T4") && !wins(Work::solving::<f64>(8192, 1), "T4"));
        assert!(["A100", "L4", "RTX 4090", "H20", "B200", "RTX 5090"].into_iter().all(|card| wins(doubles, card)));
    }
}
