//! Launches the kernel that finds small Cholesky factors.

use super::{DIVIDE, PIVOT, SCALAR};
use crate::core::{Views, ViewsMut};
use crate::engine::cuda::kernels::Cuda;
use crate::engine::cuda::runtime::Launch;
use crate::engine::cuda::runtime::compile::{Source, Variant};
use crate::{DType, Result, Scalar, cuda_source};

static SOURCE: Source = cuda_source!("cholesky.cu", PIVOT, DIVIDE, SCALAR);

/// The orders that the kernel is compiled for, each with the side of a matrix's square of threads.
fn shapes(dtype: DType) -> &'static [(usize, usize)] {
    if dtype.is_complex() { &[(16, 4), (32, 8), (64, 16)] } else { &[(16, 4), (32, 4), (64, 8), (128, 16)] }
}

pub(super) fn largest_order(dtype: DType) -> usize {
    shapes(dtype).last().map_or(0, |shape| shape.0)
}

fn threads(side: usize) -> usize {
    (side * side).max(64)
}

fn variant(dtype: DType, (order, side): (usize, usize)) -> Variant {
    Variant::new(&SOURCE, dtype).number("ORDER", order).number("SIDE", side).number("THREADS", threads(side))
}

pub(super) fn variants(dtype: DType) -> impl Iterator<Item = Variant> {
    shapes(dtype).iter().map(move |&shape| variant(dtype, shape))
}

impl Cuda {
    pub fn factor_cholesky<T: Scalar>(&self, source: Option<Views<T>>, mut a: ViewsMut<T>) -> Result<()> {
        let (gpu, (n, cols), len) = (self.gpu, a.shape(), a.len());
        assert!(n == cols && source.is_none_or(|source| (source.len(), source.shape()) == (len, (n, n))));
        let shape @ (_, side) =
            shapes(T::DTYPE).iter().copied().find(|&(order, _)| n <= order).expect("no wider than a leaf");
        let to = gpu.outputs(&mut a);
        let from = source.map_or(to, |source| gpu.inputs(source));
        let launch = Launch::new(len.div_ceil(threads(side) / (side * side)), threads(side)).overlapping();
        // SAFETY: the shapes agree, and the kernel stays inside them.
        unsafe { gpu.kernel(variant(T::DTYPE, shape), c"factor")?.launch(launch, &[&from, &to, &len]) }
    }
}
