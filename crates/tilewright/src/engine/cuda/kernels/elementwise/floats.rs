//! The passes over a matrix of floats that go with factorisations and refinement.

use super::THREADS;
use crate::core::layout::Order;
use crate::core::primitive::{Above, Norm};
use crate::core::{ViewMut, Views, ViewsMut};
use crate::engine::cuda::kernels::SCALAR;
use crate::engine::cuda::runtime::compile::{Source, Variant};
use crate::engine::cuda::runtime::{Gpu, Launch, WARP};
use crate::{DType, Result, Scalar, cuda_source};

static SOURCE: Source = cuda_source!("floats.cu", SCALAR);

/// A thread's share of a column that it measures.
const ROWS_PER_THREAD: usize = 16;
/// The loads that a thread has in flight when it copies a triangle.
const ENTRIES: usize = 16;

pub(super) fn variant(dtype: DType) -> Variant {
    Variant::new(&SOURCE, dtype).number("THREADS", THREADS).number("ENTRIES", ENTRIES)
}

impl Gpu {
    pub(crate) fn transpose<T: Scalar>(&'static self, mut a: ViewMut<T>) -> Result<()> {
        assert_eq!(a.rows(), a.cols());
        let tiles = a.rows().div_ceil(WARP);
        let launch = Launch::shaped([tiles, tiles, 1], [THREADS, 1, 1]);
        // SAFETY: the kernel stays inside the square.
        unsafe { self.kernel(variant(T::DTYPE), c"transpose")?.launch(launch, &[&self.output(&mut a)]) }
    }

    pub(crate) fn copy_lower<T: Scalar>(
        &'static self,
        source: Option<Views<T>>,
        mut target: ViewsMut<T>,
        above: Above,
    ) -> Result<()> {
        let ((rows, cols), len, order) = (target.shape(), target.len(), target.view().nearest_order());
        assert!(source.is_none_or(|source| (source.len(), source.shape()) == (len, (rows, cols))));
        let (mirrors, conjugates) =
            (matches!(above, Above::Mirrored | Above::Adjoint), source.is_some_and(Views::is_conjugated));
        assert!(!mirrors || rows == cols);
        // As `Matrix::runs_down`.
        let (down, across) = target.view().at(0).strides();
        let runs_down = rows > 1 && (cols == 1 || down.abs() < across.abs());
        let (line, lines) = if runs_down { (rows, cols) } else { (cols, rows) };
        // Short runs along the target leave a warp's loads across the source in few cache lines.
        let is_turned = mirrors || source.is_some_and(|source| source.nearest_order() != order);
        let along = line.min(if is_turned { WARP / 2 } else { THREADS }).next_power_of_two();
        let across = lines.div_ceil(ENTRIES).next_power_of_two().min(THREADS / along);
        let members = THREADS / (along * across);
        let launch =
            Launch::new(line.div_ceil(along) * lines.div_ceil(across * ENTRIES) * len.div_ceil(members), THREADS);
        let (to, brick) = (self.outputs(&mut target), [along, across, members].map(usize::ilog2));
        let (from, kernel) =
            (source.map_or(to, |source| self.inputs(source.stored())), self.kernel(variant(T::DTYPE), c"copy_lower")?);
        // SAFETY: the shapes agree, and the kernel stays inside them.
        unsafe { kernel.launch(launch.overlapping(), &[&from, &to, &len, &above, &brick, &conjugates]) }
    }

    pub(crate) fn column_norms<T: Scalar>(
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
        unsafe {
            kernel.launch(launch, &[&self.inputs(a.stored()), &count, &(split as i32), &norm, &norms.as_mut_ptr()])
        }
    }
}
