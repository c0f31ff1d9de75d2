//! Launches the pass over complex matrices.

use super::THREADS;
use crate::core::Views;
use crate::core::primitive::Combination;
use crate::engine::cuda::kernels::SCALAR;
use crate::engine::cuda::runtime::compile::{Source, Variant};
use crate::engine::cuda::runtime::launch::RawBatch;
use crate::engine::cuda::runtime::{Gpu, Launch};
use crate::{DType, Order, Result, Scalar, cuda_source};

static SOURCE: Source = cuda_source!("complex.cu", SCALAR);

/// The rows that a thread takes.
const ENTRIES: usize = 4;
/// Short runs along the target leave a warp's loads across a source in few cache lines.
const TURNED_COLS: usize = 8;

pub(super) fn variant(dtype: DType) -> Variant {
    Variant::new(&SOURCE, dtype).number("THREADS", THREADS).number("ENTRIES", ENTRIES)
}

/// `Term` of `complex.cu`. A complex value is aligned to its size there.
#[derive(Clone, Copy)]
#[repr(C, align(16))]
struct Term<T> {
    values: RawBatch,
    factor: T,
    is_conjugated: bool,
}

/// `Combination` of `complex.cu`.
#[derive(Clone, Copy)]
#[repr(C)]
struct RawCombination<T> {
    terms: [Term<T>; 4],
    len: usize,
    spreads_nan: bool,
}

impl Gpu {
    pub(crate) fn combine<T: Scalar>(&'static self, pass: Combination<T>) -> Result<()> {
        let Combination { terms: [first, second], beta, target, twin, spreads_nan } = pass;
        let (target, order) = (target.view(), target.view().nearest_order());
        let oriented = |of: Views<'_, T>| self.inputs(if order == Order::ColMajor { of.t() } else { of }.stored());
        let term = |(factor, of): (T, Views<T>)| {
            assert_eq!((of.len(), of.shape()), (target.len(), target.shape()));
            Term { values: oriented(of), factor, is_conjugated: of.is_conjugated() }
        };
        let no_twin = Term { values: oriented(target).without_origin(), ..term(first) };
        let twin = twin.map_or(no_twin, |(factor, twin)| term((factor, twin.view())));
        let pass = RawCombination {
            terms: [term(first), term(second), term((beta, target)), twin],
            len: target.len(),
            spreads_nan,
        };

        let (rows, cols) = if order == Order::ColMajor { target.t() } else { target }.shape();
        let wide = cols.min(if first.1.nearest_order() == order { THREADS } else { TURNED_COLS }).next_power_of_two();
        let tall = rows.div_ceil(ENTRIES).next_power_of_two().min(THREADS / wide);
        let blocks =
            cols.div_ceil(wide) * rows.div_ceil(tall * ENTRIES) * target.len().div_ceil(THREADS / (wide * tall));
        let kernel = self.kernel(variant(T::DTYPE), c"combine")?;
        // SAFETY: the shapes agree, the kernel stays inside them, and what it writes is borrowed uniquely.
        unsafe { kernel.launch(Launch::new(blocks, THREADS).overlapping(), &[&pass, &wide.ilog2(), &tall.ilog2()]) }
    }
}
