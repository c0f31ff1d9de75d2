//! The passes over a matrix of floats that go with LU and refinement.

use super::THREADS;
use crate::core::layout::Order;
use crate::core::primitive::Norm;
use crate::core::{ViewMut, Views};
use crate::engine::cuda::runtime::compile::{Source, Variant};
use crate::engine::cuda::runtime::{Gpu, Launch, WARP};
use crate::{DType, Float, Result, cuda_source};

static SOURCE: Source = cuda_source!("floats.cu");

/// The loads that a thread has in flight when it measures a column.
const ROWS_PER_THREAD: usize = 32;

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

    pub(crate) fn column_norms<T: Float>(
        &'static self,
        a: Views<T>,
        norm: Norm,
        mut norms: ViewMut<f64>,
    ) -> Result<()> {
        let ((rows, cols), count) = (a.shape(), a.len() * a.shape().1);
        assert!(norms.layout().is_dense(Order::RowMajor) && norms.shape() == (a.len(), cols));
        // The split depends on the height alone, so that a matrix has the same norms in any batch.
        let split = rows.div_ceil(ROWS_PER_THREAD).next_power_of_two().min(WARP);
        let threads = THREADS.max(split * WARP);
        let launch = Launch::new(count.div_ceil(threads / split), threads).overlapping();
        let kernel = self.kernel(variant(T::DTYPE), c"column_norms")?;
        // SAFETY: the kernel reads `a`, and writes a value for each column.
        unsafe { kernel.launch(launch, &[&self.inputs(a), &count, &(split as i32), &norm, &norms.as_mut_ptr()]) }
    }
}
