//! Matrix × vector, and the sum over a split of k.

use crate::backend::ViewMut;
use crate::cuda::compile::{Source, Variant};
use crate::cuda::{DeviceBuffer, Gpu, Launch};
use crate::primitive::Gemm;
use crate::{DType, Float, Order, Resident, Result, cuda_source};

static SOURCE: Source = cuda_source!("sums.cu");

const THREADS: usize = 256;
/// Loads that a thread has in flight.
const UNROLL: usize = 8;
const THREADS_PER_MULTIPROCESSOR: usize = 2048;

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
    /// Spreads each of `outputs` sums of `terms` over enough lanes to fill the card, within what coalescing allows.
    fn choose(outputs: usize, terms: usize, terms_are_adjacent: bool, multiprocessors: usize) -> Self {
        let filling = (multiprocessors * THREADS_PER_MULTIPROCESSOR).div_ceil(outputs);
        let useful = terms.div_ceil(UNROLL);
        let lanes = if terms_are_adjacent {
            filling.max(32).min(useful).max(terms.min(4))
        } else {
            // A warp should read a whole line of adjacent outputs, if there are that many.
            filling.min(useful).min(THREADS / outputs.min(32).next_power_of_two())
        };
        Self { lanes: lanes.next_power_of_two().min(THREADS) as i32, lanes_are_adjacent: terms_are_adjacent.into() }
    }

    fn blocks(self, outputs: usize) -> usize {
        outputs.div_ceil(THREADS / self.lanes as usize)
    }
}

/// Needs `b` and `c` to be single columns.
pub(super) fn matrix_vector<T: Float>(gpu: &'static Gpu, mut product: Gemm<T, Resident>) -> Result<()> {
    /// Rounds of loads that make a split of k worth its second kernel.
    const LEAST_ROUNDS: usize = 4;
    let ((m, k, _), multiprocessors) = (product.sizes(), gpu.properties().multiprocessors);
    let threads = Arrangement::choose(m, k, product.a.layout().nearest_order() == Order::RowMajor, multiprocessors);
    let round = threads.lanes as usize * UNROLL;
    let filling = multiprocessors * THREADS_PER_MULTIPROCESSOR / THREADS / threads.blocks(m);
    let split_depth = k.div_ceil(filling.min(k / (LEAST_ROUNDS * round)).max(1)).next_multiple_of(round);
    let splits = k.div_ceil(split_depth);

    let (kernel, a, x) = (gpu.kernel(variant(T::DTYPE), c"matrix_vector")?, gpu.input(product.a), gpu.input(product.b));
    let launch = |alpha: T, beta: T, y: &mut ViewMut<T>| {
        assert_eq!(y.shape(), (m, splits));
        let grid = Launch::shaped([threads.blocks(m), splits, 1], [THREADS, 1, 1]);
        // SAFETY: the shapes agree, and `y` has a column for each split.
        unsafe { kernel.launch(grid, &[&threads, &a, &x, &split_depth, &alpha, &beta, &gpu.output(y)]) }
    };
    if splits == 1 {
        return launch(product.alpha, product.beta, &mut product.c);
    }
    let mut partials = gpu.allocate(splits, m)?;
    launch(T::one(), T::zero(), &mut partials.matrix(splits, m, m).t())?;
    reduce(gpu, &partials, (1, splits), product)
}

/// Finishes `product` from `splits` row-major partial products of C's shape, whose rows are `pitch` apart.
pub(super) fn reduce<T: Float>(
    gpu: &'static Gpu,
    partials: &DeviceBuffer<T>,
    (pitch, splits): (usize, usize),
    mut product: Gemm<T, Resident>,
) -> Result<()> {
    let outputs = product.c.rows() * pitch;
    assert!(product.c.cols() <= pitch && splits * outputs <= partials.len());
    let threads = Arrangement::choose(outputs, splits, false, gpu.properties().multiprocessors);
    let (kernel, c) = (gpu.kernel(variant(T::DTYPE), c"reduce")?, gpu.output(&mut product.c));
    let launch = Launch::new(threads.blocks(outputs), THREADS);
    // SAFETY: the assertion above.
    unsafe {
        kernel.launch(launch, &[&threads, &partials.as_ptr(), &pitch, &splits, &product.alpha, &product.beta, &c])
    }
}
