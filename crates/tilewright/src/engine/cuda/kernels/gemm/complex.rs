//! Complex products. A short one is a single launch, which expands B as it reads it. Any other is built from a real
//! product and a copy.

use num_traits::Zero;

use super::plan::{BatchMethod, Method, Request};
use super::sums::Update;
use super::tiled::{Factor, Tiled, is_aligned};
use super::{BATCH_METHODS, Needed, PLANS};
use crate::core::primitive::BatchedGemm;
use crate::engine::complex_product::{self, Lend, Workspace};
use crate::engine::cuda::kernels::Cuda;
use crate::{DType, Resident, Result, Scalar};

/// The copies for a complex product get this part of the workspace.
const COPIES_PARTS: usize = 4;

impl Cuda {
    /// Needs all three sizes and the count above zero. The copies get a part of the workspace, and the real product the rest.
    pub(crate) fn multiply_complex<T: Scalar>(&self, batch: BatchedGemm<T, Resident>) -> Result<()> {
        let mut batch = batch.row_oriented();
        if self.multiply_expanding(&mut batch)? {
            return Ok(());
        }
        let limits = [self.workspace_limit, self.residues_limit];
        let [workspace_limit, residues_limit] = limits.map(|limit| limit - limit / COPIES_PARTS);
        let (m, k, n) = (batch.a.shape().0, batch.a.shape().1, batch.b.shape().1);
        let has_residues = matches!(PLANS.get(&self.dense_request((m, k, n), 1, T::DTYPE)).method, Method::Residues(_));
        let limit = limits[usize::from(has_residues)] / COPIES_PARTS / size_of::<T>();
        let lend: Lend<T> = &|len, work| work(self.gpu.allocate(len, 1)?.matrix(len, 1, 1));
        complex_product::multiply(&Self { workspace_limit, residues_limit, ..*self }, Workspace { limit, lend }, batch)
    }

    /// Tells whether the operands and the plan allowed it.
    fn multiply_expanding<T: Scalar>(&self, batch: &mut BatchedGemm<T, Resident>) -> Result<bool> {
        let BatchedGemm { alpha, a, b, beta, .. } = *batch;
        let (count, sizes) = (a.len(), (a.shape().0, a.shape().1, b.shape().1));
        let suits = a.has_adjacent_cols()
            && batch.c.view().has_adjacent_cols()
            && [alpha, beta].iter().all(|it| it.parts().1.is_zero());
        let Some(right) = Factor::expanded(a.at(0), b.at(0)).filter(|_| suits && sizes.2 > 1) else { return Ok(false) };
        let (left, mut c) = (a.stored().interleaved(), batch.c.view_mut().interleaved());
        let strides = [left.stride(), 2 * b.stride(), c.view().stride()];
        let is_aligned = right.is_aligned(strides[1]) && is_aligned(left.at(0).as_ptr(), left.at(0).strides().0);
        if !is_aligned && T::DTYPE == DType::Complex128 {
            return Ok(false);
        }
        let request = Request {
            expands: true,
            reads_c: !beta.is_zero(),
            is_aligned,
            ..self.dense_request(sizes, count, T::DTYPE)
        };
        let ((m, k, n), alpha, beta) = (request.sizes, alpha.parts().0, beta.parts().0);
        let mut launch = |rows: std::ops::Range<usize>, tiled: Tiled| {
            log::debug!("{count} {} products of {sizes:?}: {}", T::DTYPE, tiled.tile);
            let update = Update { alpha, beta, c: c.at_mut(0).sub(rows.clone(), 0..n) };
            // SAFETY: the three batches are borrowed whole, and these are their strides.
            unsafe {
                Tiled { batch: (count, strides), ..tiled }.launch_with(
                    self.gpu,
                    left.at(0).sub(rows, 0..k),
                    &right,
                    update,
                )
            }
        };
        if count > 1 {
            let BatchMethod::Tiled(tile) = BATCH_METHODS.get(&request) else { return Ok(false) };
            return launch(0..m, Tiled::single(tile, k, Needed::All)).map(|()| true);
        }
        let plan = PLANS.get(&request);
        let (Method::Tiled(tiling), true) = (plan.method, plan.slab == request.sizes) else { return Ok(false) };
        tiling.launches((m, k), Needed::All).try_for_each(|(rows, tiled)| launch(rows, tiled)).map(|()| true)
    }
}
