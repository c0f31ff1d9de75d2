//! Fill, scale and copy on the device.

use std::ffi::CStr;

use super::compile::{Source, Variant};
use super::{Argument, Gpu, Launch};
use crate::backend::{View, ViewMut};
use crate::layout::Order;
use crate::{DType, Element, Float, Result, cuda_source};

static SOURCE: Source = cuda_source!("elementwise.cu");

const THREADS: usize = 256;
const TILE_ENTRIES: usize = 4 * THREADS;
const SQUARE_TILE_COLS: usize = 32;
const BLOCKS_PER_MULTIPROCESSOR: usize = 64;

pub(super) fn variants() -> Vec<Variant> {
    [DType::F32, DType::F64, DType::I32, DType::I64].map(|dtype| Variant::new(&SOURCE, dtype)).into()
}

impl Gpu {
    pub(crate) fn fill<T: Element>(&'static self, target: ViewMut<T>, value: T) -> Result<()> {
        self.for_each_entry(c"fill", row_oriented(target), TILE_ENTRIES, &value)
    }

    pub(crate) fn scale<T: Float>(&'static self, target: ViewMut<T>, factor: T) -> Result<()> {
        self.for_each_entry(c"scale", row_oriented(target), TILE_ENTRIES, &factor)
    }

    pub(crate) fn copy<T: Element>(&'static self, source: View<T>, target: ViewMut<T>) -> Result<()> {
        assert_eq!(source.shape(), target.shape());
        let source = if target.layout().nearest_order() == Order::RowMajor { source } else { source.t() };
        let widest = if source.layout().nearest_order() == Order::RowMajor { TILE_ENTRIES } else { SQUARE_TILE_COLS };
        self.for_each_entry(c"copy", row_oriented(target), widest, &self.input(source))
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
        // SAFETY: the three callers pass the operand that their kernel takes, and the kernels stay inside `target`'s shape.
        unsafe { kernel.launch(launch, &[&self.output(&mut target), &tile_cols.ilog2(), operand]) }
    }
}

fn row_oriented<T: Element>(matrix: ViewMut<T>) -> ViewMut<T> {
    if matrix.layout().nearest_order() == Order::RowMajor { matrix } else { matrix.t() }
}
