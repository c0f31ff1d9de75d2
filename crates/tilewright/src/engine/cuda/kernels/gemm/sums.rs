//! Matrix × vector, and the sum over a split of k.

use super::tiled::{is_aligned, lines_of};
use crate::core::ViewMut;
use crate::core::primitive::Gemm;
use crate::engine::cuda::runtime::compile::{Source, Variant};
use crate::engine::cuda::runtime::launch::RawMatrix;
use crate::engine::cuda::runtime::{DeviceBuffer, Gpu, Launch, PACK_BYTES};
use crate::{DType, Float, Order, Resident, Result, cuda_source};

static SOURCE: Source = cuda_source!("sums.cu");

const THREADS: usize = 256;
/// Loads that a thread has in flight.
const UNROLL: usize = 8;
/// Threads on a multiprocessor that keep the memory system busy.
const BUSY_THREADS: usize = 1024;

pub(super) fn variant(dtype: DType) -> Variant {
    Variant::new(&SOURCE, dtype).number("THREADS", THREADS)
}

/// `Arrangement` of `sums.cu`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Arrangement {
    lanes: i32,
    lanes_are_adjacent: i32,
}

impl Arrangement {
    /// Spreads each of `outputs` sums over enough lanes to fill the card, within what coalescing allows. A sum is
    /// `terms` loads of `bytes` each.
    fn choose(
        outputs: usize,
        (terms, bytes): (usize, usize),
        terms_are_adjacent: bool,
        multiprocessors: usize,
    ) -> Self {
        let filling = (multiprocessors * BUSY_THREADS).div_ceil(outputs);
        let lanes = if terms_are_adjacent {
            // Short blocks, so that the last wave of them is a small part of the work.
            (terms / (4 * UNROLL)).max(filling.min(terms.div_ceil(2))).max(terms.min(64 / bytes))
        } else {
            // A warp should read whole cache lines, unless the whole job is too small to go round.
            let run_bytes = if (outputs * bytes).saturating_mul(terms) >= 16 << 20 { 128 } else { 64 };
            filling.min(terms.div_ceil(UNROLL / 2)).min(THREADS / outputs.min(run_bytes / bytes).next_power_of_two())
        };
        Self { lanes: lanes.next_power_of_two().min(THREADS) as i32, lanes_are_adjacent: terms_are_adjacent.into() }
    }

    fn blocks(self, outputs: usize) -> usize {
        outputs.div_ceil(THREADS / self.lanes as usize)
    }
}

/// `MatrixVector` of `sums.cu`.
#[derive(Clone, Copy)]
#[repr(C)]
struct MatrixVector<T> {
    threads: Arrangement,
    a: RawMatrix,
    x: RawMatrix,
    y: RawMatrix,
    split_depth: usize,
    alpha: T,
    beta: T,
}

/// Needs `b` and `c` to be single columns.
pub(super) fn matrix_vector<T: Float>(
    gpu: &'static Gpu,
    mut product: Gemm<T, Resident>,
    workspace_limit: usize,
) -> Result<()> {
    /// Rounds of loads in a block that make a split of k worth its second kernel.
    const LEAST_ROUNDS: usize = 4;
    const MOST_BLOCKS_PER_MULTIPROCESSOR: usize = 16;
    let (a, x, (m, k, _), pack) = (product.a, product.b, product.sizes(), PACK_BYTES / size_of::<T>());
    let is_k_major = a.layout().nearest_order() == Order::RowMajor;
    let x_has_packs = x.strides().0 == 1 && is_aligned(x.as_ptr(), k as isize);
    let (entry, rows, steps) = match lines_of(a).filter(|&(pitch, _)| is_aligned(a.as_ptr(), pitch)) {
        Some((_, true)) if is_k_major && x_has_packs => (c"by_packs_along_k", 1, pack),
        Some((_, false)) if !is_k_major && m.is_multiple_of(pack) => (c"by_packs_of_rows", pack, 1),
        _ => (c"by_values", 1, 1),
    };
    let multiprocessors = gpu.properties().multiprocessors;
    let threads =
        Arrangement::choose(m / rows, (k / steps, rows * steps * size_of::<T>()), is_k_major, multiprocessors);
    let (blocks, round) = (threads.blocks(m / rows), threads.lanes as usize * UNROLL * steps);
    let pitch = m.next_multiple_of(pack);
    let most_splits =
        (MOST_BLOCKS_PER_MULTIPROCESSOR * multiprocessors / blocks).min(workspace_limit / size_of::<T>() / pitch);
    let splits = most_splits.min(k / (LEAST_ROUNDS * round)).max(1);
    let split_depth = k.div_ceil(splits).next_multiple_of(round);
    let splits = k.div_ceil(split_depth);

    let (kernel, a, x) = (gpu.kernel(variant(T::DTYPE), entry)?, gpu.input(a), gpu.input(x));
    let launch = |alpha: T, beta: T, y: &mut ViewMut<T>| {
        assert_eq!(y.shape(), (m, splits));
        let grid = Launch::shaped([blocks, splits, 1], [THREADS, 1, 1]).overlapping();
        // SAFETY: the shapes agree, packs are whole and aligned, and `y` has a column for each split.
        unsafe { kernel.launch(grid, &[&MatrixVector { threads, a, x, y: gpu.output(y), split_depth, alpha, beta }]) }
    };
    if splits == 1 {
        return launch(product.alpha, product.beta, &mut product.c);
    }
    let mut partials = gpu.allocate(splits, pitch)?;
    launch(T::one(), T::zero(), &mut partials.matrix(splits, m, pitch).t())?;
    reduce(gpu, &partials, (pitch, splits), product.transposed().into())
}

/// What a product's sums go into: `c = alpha * sums + beta * c`.
pub(super) struct Update<'a, T: Float> {
    pub alpha: T,
    pub beta: T,
    pub c: crate::core::ViewMut<'a, T>,
}

impl<'a, T: Float> From<Gemm<'a, T, Resident>> for Update<'a, T> {
    fn from(Gemm { alpha, beta, c, .. }: Gemm<'a, T, Resident>) -> Self {
        Self { alpha, beta, c }
    }
}

/// Finishes a product from `splits` row-major partial products of C's shape, whose rows are `pitch` apart.
pub(super) fn reduce<T: Float>(
    gpu: &'static Gpu,
    partials: &DeviceBuffer<T>,
    (pitch, splits): (usize, usize),
    Update { alpha, beta, mut c }: Update<T>,
) -> Result<()> {
    let (len, pack) = (c.rows() * pitch, PACK_BYTES / size_of::<T>());
    assert!(c.cols() <= pitch && pitch.is_multiple_of(pack) && splits * len <= partials.len());
    let threads = Arrangement::choose(len / pack, (splits, PACK_BYTES), false, gpu.properties().multiprocessors);
    let (kernel, c) = (gpu.kernel(variant(T::DTYPE), c"reduce")?, gpu.output(&mut c));
    let launch = Launch::new(threads.blocks(len / pack), THREADS).overlapping();
    // SAFETY: the assertion above.
    unsafe { kernel.launch(launch, &[&threads, &partials.as_ptr(), &pitch, &splits, &alpha, &beta, &c]) }
}
