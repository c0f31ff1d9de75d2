//! Passes over a matrix on the device that do little arithmetic: fills, copies, conversions and norms.

mod floats;

use std::ffi::CStr;

use super::compile::{Source, Variant};
use super::launch::RawMatrix;
use super::{Argument, Gpu, Launch};
use crate::backend::{View, ViewMut};
use crate::layout::{Layout, Order};
use crate::{DType, Element, Float, Result, cuda_source};

static SOURCE: Source = cuda_source!("elementwise.cu");

const THREADS: usize = 256;
const TILE_ENTRIES: usize = 4 * THREADS;
const SQUARE_TILE_COLS: usize = 32;
const BLOCKS_PER_MULTIPROCESSOR: usize = 64;

pub(super) fn variants() -> Vec<Variant> {
    let all = [DType::F32, DType::F64, DType::I32, DType::I64].map(|dtype| Variant::new(&SOURCE, dtype));
    all.into_iter().chain([DType::F32, DType::F64].map(floats::variant)).collect()
}

/// `Scaled` of `elementwise.cu`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Scaled {
    values: RawMatrix,
    scales: *const f64,
}

impl Gpu {
    pub(crate) fn fill<T: Element>(&'static self, target: ViewMut<T>, value: T) -> Result<()> {
        self.for_each_entry(c"fill", row_oriented(target), TILE_ENTRIES, &value)
    }

    pub(crate) fn scale<T: Float>(&'static self, target: ViewMut<T>, factor: T) -> Result<()> {
        self.for_each_entry(c"scale", row_oriented(target), TILE_ENTRIES, &factor)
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
        };
        let source = if target.layout().nearest_order() == Order::RowMajor { source } else { source.t() };
        self.for_each_entry(entry, row_oriented(target), widest_tile_to_read(source), &self.input(source))
    }

    pub(crate) fn pivot_rows(&'static self, distances: View<i64>, pivots: ViewMut<i32>) -> Result<()> {
        assert_eq!(distances.shape(), pivots.shape());
        self.for_each_entry(c"pivot_rows", pivots, TILE_ENTRIES, &self.input(distances))
    }

    pub(crate) fn narrow(
        &'static self,
        source: View<f64>,
        scales: Option<View<f64>>,
        target: ViewMut<f32>,
    ) -> Result<()> {
        self.convert(c"narrow", source, scales, target)
    }

    pub(crate) fn add_widened(&'static self, source: View<f32>, scales: View<f64>, target: ViewMut<f64>) -> Result<()> {
        self.convert(c"add_widened", source, Some(scales), target)
    }

    fn convert<S: Float, T: Float>(
        &'static self,
        entry: &'static CStr,
        source: View<S>,
        scales: Option<View<f64>>,
        target: ViewMut<T>,
    ) -> Result<()> {
        assert_eq!(source.shape(), target.shape());
        assert!(scales.is_none_or(|scales| scales.layout() == Layout::dense(source.cols(), 1, Order::RowMajor)));
        let scaled = Scaled { values: self.input(source), scales: scales.map_or(std::ptr::null(), View::as_ptr) };
        self.for_each_entry(entry, target, widest_tile_to_read(source), &scaled)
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
        let kernel = self.kernel(Variant::new(&SOURCE, T::DTYPE), entry)?;
        // SAFETY: the callers pass the operand that their kernel takes, and the kernels stay inside `target`'s shape.
        unsafe { kernel.launch(launch, &[&self.output(&mut target), &tile_cols.ilog2(), operand]) }
    }
}

fn widest_tile_to_read<T: Element>(source: View<T>) -> usize {
    if source.layout().nearest_order() == Order::RowMajor { TILE_ENTRIES } else { SQUARE_TILE_COLS }
}

fn row_oriented<T: Element>(matrix: ViewMut<T>) -> ViewMut<T> {
    if matrix.layout().nearest_order() == Order::RowMajor { matrix } else { matrix.t() }
}
