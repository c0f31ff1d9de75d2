//! The passes over a matrix of floats that go with LU and refinement.

use super::THREADS;
use crate::backend::{View, ViewMut, ViewsMut};
use crate::cuda::compile::{Source, Variant};
use crate::cuda::{Gpu, Launch, WARP};
use crate::layout::{Layout, Order};
use crate::primitive::Norm;
use crate::{DType, Float, Result, cuda_source};

static SOURCE: Source = cuda_source!("floats.cu");

pub(super) fn variant(dtype: DType) -> Variant {
    Variant::new(&SOURCE, dtype).number("THREADS", THREADS)
}

impl Gpu {
    pub(crate) fn transpose<T: Float>(&'static self, mut a: ViewMut<T>) -> Result<()> {
        assert_eq!(a.rows(), a.cols());
        let tiles = a.rows().div_ceil(WARP);
        let launch = Launch::shaped([tiles, tiles, 1], [THREADS, 1, 1]);
        // SAFETY: the kernel stays inside the square.
        unsafe { self.kernel(variant(T::DTYPE), c"transpose")?.launch(launch, &[&self.output(&mut a)]) }
    }

    pub(crate) fn column_norms<T: Float>(&'static self, a: View<T>, norm: Norm, mut norms: ViewMut<f64>) -> Result<()> {
        assert_eq!(norms.layout(), Layout::dense(a.cols(), 1, Order::RowMajor));
        let launch = Launch::new(a.cols().div_ceil(WARP), WARP * WARP).overlapping();
        let kernel = self.kernel(variant(T::DTYPE), c"column_norms")?;
        // SAFETY: the kernel reads `a`, and writes a value for each column.
        unsafe { kernel.launch(launch, &[&self.input(a), &(norm == Norm::Largest), &norms.as_mut_ptr()]) }
    }

    pub(crate) fn spoil<T: Float>(&'static self, diagonals: View<T>, mut results: ViewsMut<T>) -> Result<()> {
        assert_eq!(diagonals.rows(), results.len());
        let launch = Launch::new(results.len().div_ceil(THREADS / WARP), THREADS);
        let kernel = self.kernel(variant(T::DTYPE), c"spoil")?;
        // SAFETY: there is a result for each diagonal.
        unsafe { kernel.launch(launch, &[&self.input(diagonals), &self.outputs(&mut results)]) }
    }
}
