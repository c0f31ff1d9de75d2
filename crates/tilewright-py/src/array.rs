//! An array of any number of axes, in host memory or on the call's GPU.

use std::ops::Range;
use std::sync::Arc;

use tilewright::{DType, Element, Mat, Order};

use crate::axes::{self, Axis};
use crate::workplace::Residence;

/// Its methods give views of the same entries, never of others.
#[derive(Clone)]
pub struct Array {
    address: usize,
    dtype: DType,
    axes: Vec<Axis>,
    is_on_gpu: bool,
    /// Whether it was given as 64-bit integers, which floats may not hold.
    pub was_long_integer: bool,
    /// Whether its entries are the conjugates of what is stored. No output is so.
    pub is_conjugated: bool,
    /// `None` for an operand, which its call keeps alive.
    _owner: Option<Arc<dyn Send + Sync>>,
}

impl Array {
    /// # Safety
    /// The entries must be there for as long as this or any view of it is used.
    pub unsafe fn borrowed(address: usize, dtype: DType, axes: Vec<Axis>, is_on_gpu: bool) -> Self {
        Self { address, dtype, axes, is_on_gpu, was_long_integer: false, is_conjugated: false, _owner: None }
    }

    /// A matrix whose rows are split into the axes `rows`, and whose columns into `cols`.
    pub fn owning<T: Element, P: Residence>(matrix: Mat<T, P>, rows: &[usize], cols: &[usize]) -> Self {
        let volumes = (axes::volume(rows), axes::volume(cols));
        assert!(volumes == matrix.shape() || volumes.0 == 0 || volumes.1 == 0, "the axes cover the matrix");
        let axes = match matrix.order() {
            Order::RowMajor => axes::dense(&[rows, cols].concat()),
            Order::ColMajor => {
                let mut axes = axes::dense(&[cols, rows].concat());
                axes.rotate_left(cols.len());
                axes
            }
        };
        Self::over(matrix, axes)
    }

    /// `axes` must be dense in some order, and have as many entries as the matrix.
    pub fn over<T: Element, P: Residence>(mut matrix: Mat<T, P>, axes: Vec<Axis>) -> Self {
        let address = matrix.as_mut_ptr().expose_provenance();
        Self {
            address,
            dtype: T::DTYPE,
            axes,
            is_on_gpu: P::IS_GPU,
            was_long_integer: false,
            is_conjugated: false,
            _owner: Some(Arc::new(matrix)),
        }
    }

    pub fn address(&self) -> usize {
        self.address
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn is_on_gpu(&self) -> bool {
        self.is_on_gpu
    }

    pub fn axes(&self) -> &[Axis] {
        &self.axes
    }

    pub fn ndim(&self) -> usize {
        self.axes.len()
    }

    pub fn shape(&self) -> Vec<usize> {
        self.axes.iter().map(|axis| axis.len).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.axes.iter().any(|axis| axis.len == 0)
    }

    /// The batch axes, and the rows and columns of each matrix. Needs two axes or more.
    pub fn as_matrices(&self) -> (&[Axis], [Axis; 2]) {
        self.axes.split_last_chunk().map(|(batch, &matrix)| (batch, matrix)).expect("a matrix has two axes")
    }

    pub fn batch_shape(&self) -> Vec<usize> {
        self.as_matrices().0.iter().map(|axis| axis.len).collect()
    }

    pub fn matrix_shape(&self) -> (usize, usize) {
        self.as_matrices().1.map(|axis| axis.len).into()
    }

    /// The entries at one index of the first axis.
    pub fn member(&self, index: usize) -> Self {
        assert!(index < self.axes[0].len);
        Self {
            address: self.address_at(index as isize * self.axes[0].stride),
            axes: self.axes[1..].to_vec(),
            ..self.clone()
        }
    }

    pub fn with_unit_axis(mut self, index: usize) -> Self {
        self.axes.insert(index, Axis { len: 1, stride: 0 });
        self
    }

    pub fn with_axis_moved(mut self, from: usize, to: usize) -> Self {
        let axis = self.axes.remove(from);
        self.axes.insert(to, axis);
        self
    }

    /// With its last two axes exchanged.
    pub fn transposed(self) -> Self {
        let last = self.ndim() - 1;
        self.with_axis_moved(last, last - 1)
    }

    /// Broadcasts all but the last `kept` axes.
    pub fn with_batch_shape(mut self, shape: &[usize], kept: usize) -> Self {
        let missing = shape.len() + kept - self.ndim();
        self.axes.splice(..0, std::iter::repeat_n(Axis { len: 1, stride: 0 }, missing));
        for (axis, &len) in self.axes.iter_mut().zip(shape).filter(|(axis, len)| axis.len != **len) {
            assert_eq!(axis.len, 1, "the shapes broadcast");
            *axis = Axis { len, stride: 0 };
        }
        self
    }

    /// Axis `i` of the result is axis `order[i]`.
    pub fn permuted(self, order: &[usize]) -> Self {
        Self { axes: order.iter().map(|&axis| self.axes[axis]).collect(), ..self }
    }

    /// With a length of 1 for each axis but the last `kept` that only repeats its entries.
    pub fn without_repeats(&self, kept: usize) -> Self {
        let mut array = self.clone();
        array
            .axes
            .iter_mut()
            .rev()
            .skip(kept)
            .filter(|axis| axis.stride == 0)
            .for_each(|axis| axis.len = axis.len.min(1));
        array
    }

    /// Makes one axis of each of these runs, which cover all axes, if the strides allow it.
    pub fn grouped(&self, runs: &[Range<usize>]) -> Option<Self> {
        let axes = runs.iter().map(|run| axes::as_one(&self.axes[run.clone()])).collect::<Option<_>>()?;
        Some(Self { axes, ..self.clone() })
    }

    pub fn address_at(&self, offset: isize) -> usize {
        self.address.wrapping_add_signed(offset.wrapping_mul(self.dtype.size() as isize))
    }

    fn addresses(&self) -> Range<usize> {
        let reach = |pick: fn(isize, isize) -> isize| {
            self.axes.iter().map(|axis| pick(axis.stride.saturating_mul(axis.len as isize - 1), 0)).sum::<isize>()
        };
        self.address_at(reach(isize::min))..self.address_at(reach(isize::max) + 1)
    }

    pub fn may_overlap(&self, other: &Self) -> bool {
        let (own, others) = (self.addresses(), other.addresses());
        !self.is_empty() && !other.is_empty() && own.start < others.end && others.start < own.end
    }

    /// False only if each axis steps over all those with shorter strides.
    pub fn may_overlap_itself(&self) -> bool {
        let reach = |axis: &Axis| axis.stride.unsigned_abs().saturating_mul(axis.len - 1);
        let long = || self.axes.iter().enumerate().filter(|(_, axis)| axis.len > 1);
        let rank = |(index, axis): (usize, &Axis)| (axis.stride.unsigned_abs(), index);
        let inside = |outer| long().filter(move |&inner| rank(inner) < rank(outer)).map(|(_, axis)| reach(axis));
        !self.is_empty() && long().any(|outer| inside(outer).fold(0, usize::saturating_add) >= rank(outer).0)
    }
}
