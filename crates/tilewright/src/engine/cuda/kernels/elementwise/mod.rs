//! Passes over a matrix on the device that do little arithmetic: fills, copies, conversions and norms.

mod complex;
mod floats;
mod inspect;

use std::ffi::CStr;

pub(super) use inspect::{new_stamp, with_summaries};

use super::{SCALAR, SCALARS};
use crate::core::erased::with_float;
use crate::core::layout::Order;
use crate::core::primitive::Rescale;
use crate::core::{View, ViewMut};
use crate::engine::cuda::runtime::compile::{Source, Variant};
use crate::engine::cuda::runtime::launch::RawMatrix;
use crate::engine::cuda::runtime::{Argument, Gpu, Launch};
use crate::{DType, Element, Result, Scalar, cuda_source};

static SOURCE: Source = cuda_source!("elementwise.cu", SCALAR);

const THREADS: usize = 256;
const TILE_ENTRIES: usize = 4 * THREADS;
const SQUARE_TILE_COLS: usize = 32;
const BLOCKS_PER_MULTIPROCESSOR: usize = 64;

fn variant(dtype: DType) -> Variant {
    Variant::new(&SOURCE, dtype).number("HAS_PARTS", dtype.is_complex())
}

pub(super) fn variants() -> Vec<Variant> {
    let of_scalars =
        SCALARS.into_iter().flat_map(|dtype| [variant, floats::variant, inspect::variant].map(|of| of(dtype)));
    let of_complex = [DType::Complex64, DType::Complex128].map(complex::variant);
    of_scalars.chain(of_complex).chain([DType::I32, DType::I64].map(variant)).collect()
}

/// `Scaled` of `elementwise.cu`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Scaled {
    values: RawMatrix,
    scales: RawMatrix,
    rows: usize,
    accumulates: bool,
}

impl Gpu {
    pub(crate) fn fill<T: Element>(&'static self, target: ViewMut<T>, value: T) -> Result<()> {
        self.for_each_entry(c"fill", row_oriented(target), TILE_ENTRIES, &value)
    }

    pub(crate) fn scale<T: Scalar>(&'static self, target: ViewMut<T>, factor: T) -> Result<()> {
        self.for_each_entry(c"scale", row_oriented(target), TILE_ENTRIES, &factor)
    }

    /// For a complex type.
    pub(crate) fn conjugate<T: Element>(&'static self, target: ViewMut<T>) -> Result<()> {
        self.for_each_entry(c"conjugate", row_oriented(target), TILE_ENTRIES, &false)
    }

    pub(crate) fn copy<T: Element>(&'static self, source: View<T>, target: ViewMut<T>) -> Result<()> {
        self.cast(source, target)
    }

    pub(crate) fn cast<S: Element, T: Element>(&'static self, source: View<S>, target: ViewMut<T>) -> Result<()> {
        assert_eq!(source.shape(), target.shape());
        let entry = match S::DTYPE {
            same if same == T::DTYPE => c"copy",
            DType::F32 => c"from_f32",
            DType::F64 => c"from_f64",
            DType::I32 => c"from_i32",
            DType::I64 => c"from_i64",
            DType::Complex64 | DType::Complex128 => unreachable!("complex values are converted part by part"),
        };
        let source = if target.layout().nearest_order() == Order::RowMajor { source } else { source.t() };
        self.for_each_entry(entry, row_oriented(target), widest_tile_to_read(source), &self.input(source))
    }

    pub(crate) fn pivot_rows(&'static self, distances: View<i64>, pivots: ViewMut<i32>) -> Result<()> {
        assert_eq!(distances.shape(), pivots.shape());
        self.for_each_entry(c"pivot_rows", pivots, TILE_ENTRIES, &self.input(distances))
    }

    pub(crate) fn rescale(&'static self, Rescale { source, scales, accumulates, target }: Rescale) -> Result<()> {
        with_float!(source.dtype(), S => with_float!(target.dtype(), T => {
            let (source, target): (View<S>, ViewMut<T>) = (source.typed(), target.typed());
            assert_eq!((source.shape(), source.cols()), (target.shape(), scales.cols()));
            let rows = source.rows() / scales.rows();
            let scaled = Scaled { values: self.input(source), scales: self.input(scales), rows, accumulates };
            let entry = if S::DTYPE == DType::F64 { c"rescale_f64" } else { c"rescale_f32" };
            self.for_each_entry(entry, target, widest_tile_to_read(source), &scaled)
        }))
    }

    fn for_each_entry<T: Element>(
        &'static self,
        entry: &'static CStr,
        mut target: ViewMut<T>,
        widest_tile: usize,
        operand: &dyn Argument,
    ) -> Result<()> {
        let tile_cols = target.cols().min(widest_tile).next_power_of_two();
        let tiles = target.rows().div_ceil(TILE_ENTRIES / tile_cols) * target.cols().div_ceil(tile_cols);
        let launch = Launch::new(tiles.min(BLOCKS_PER_MULTIPROCESSOR * self.properties().multiprocessors), THREADS);
        let kernel = self.kernel(variant(T::DTYPE), entry)?;
        // SAFETY: the callers pass the operand that their kernel takes, and the kernels stay inside `target`'s shape.
        unsafe { kernel.launch(launch.overlapping(), &[&self.output(&mut target), &tile_cols.ilog2(), operand]) }
    }
}

fn widest_tile_to_read<T: Element>(source: View<T>) -> usize {
    if source.layout().nearest_order() == Order::RowMajor { TILE_ENTRIES } else { SQUARE_TILE_COLS }
}

fn row_oriented<T: Element>(matrix: ViewMut<T>) -> ViewMut<T> {
    if matrix.layout().nearest_order() == Order::RowMajor { matrix } else { matrix.t() }
}
