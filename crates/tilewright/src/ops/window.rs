//! Sliding windows.

use crate::device::Work;
use crate::{Device, Element, Error, Mat, Operand, Place, Result};

impl Device {
    /// The sum of every `width` consecutive values of a row or a column: `n - width + 1` sums, in the same direction.
    ///
    /// Each sum depends only on its own window, so an outlier, an Inf or a NaN leaves no trace after it. A float sum
    /// is within `64 * u * Σ|x|` of the true one. An integer sum is exact, or else [`Error::Overflow`]. The cost per
    /// value is bounded whatever the width.
    pub fn window_sum<T: Element, P: Place>(
        &self,
        series: impl Operand<Elem = T, Place = P>,
        width: usize,
    ) -> Result<Mat<T, P>> {
        let series = series.as_view();
        let (column, is_row) = match series.shape() {
            (_, 1) => (series, false),
            (1, _) => (series.t(), true),
            (rows, cols) => {
                return Err(Error::Shape(format!("a window slides along one row or one column, not {rows}×{cols}")));
            }
        };
        let len = column.rows();
        if width == 0 || width > len {
            return Err(Error::InvalidArgument(format!(
                "the width is {width}, but must be from 1 to the length of the series, which is {len}"
            )));
        }
        let work = Work { flops: 3.0 * len as f64, bytes: 2.0 * len as f64 * size_of::<T>() as f64 };
        let backend = self.backend(&[column.location()], work)?;
        let count = len - width + 1;
        let mut sums = if is_row { backend.allocate(1, count)? } else { backend.allocate(count, 1)? };
        let target = if is_row { sums.view_mut().t() } else { sums.view_mut() };
        backend.window_sum(backend.stage(column)?.view(), width, target)?;
        sums.into_place()
    }
}
