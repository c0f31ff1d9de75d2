//! Complex products. A short one is a single launch, which expands B as it reads it. A long one in complex128 comes from
//! residues of its own. Any other is built from a real product and a copy.

use num_traits::Zero;

use super::plan::{BatchMethod, Method, Request};
use super::sums::Update;
use super::tiled::{Factor, Tiled, is_aligned};
use super::{BATCH_METHODS, Needed, PLANS, for_each_slab};
use crate::core::primitive::{BatchedGemm, Gemm};
use crate::engine::complex_product::{self, Lend, Workspace};
use crate::engine::cuda::kernels::Cuda;
use crate::{Complex, DType, Error, Order, Resident, Result, Scalar};

/// The copies for a complex product get this part of the workspace.
const COPIES_PARTS: usize = 4;

impl Cuda {
    /// Needs all three sizes and the count above zero. The copies get a part of the workspace, and the real product the rest.
    pub(crate) fn multiply_complex<T: Scalar>(&self, batch: BatchedGemm<T, Resident>, needed: Needed) -> Result<()> {
        let needed = needed.turned_if(batch.c.view().nearest_order() == Order::ColMajor);
        let mut batch = batch.row_oriented();
        if let Some(request) = self.expanding_request(&mut batch, needed)
            && (self.multiply_by_complex_residues(&mut batch, request)?
                || self.multiply_expanding(&mut batch, request)?)
        {
            return Ok(());
        }
        let limits = [self.workspace_limit, self.residues_limit];
        let [workspace_limit, residues_limit] = limits.map(|limit| limit - limit / COPIES_PARTS);
        let real = Request { expands: false, ..self.dense_request(batch.product(0).sizes(), 1, T::DTYPE) };
        let has_residues = matches!(PLANS.get(&real).method, Method::Residues(_));
        let limit = limits[usize::from(has_residues)] / COPIES_PARTS / size_of::<T>();
        let lend: Lend<T> = &|len, work| work(self.gpu.allocate(len, 1)?.matrix(len, 1, 1));
        let engine = Self { workspace_limit, residues_limit, has_pairs: true, ..*self };
        complex_product::multiply(&engine, Workspace { limit, lend }, batch)
    }

    /// For a batch that the expanding tiles can take, once A has adjacent columns.
    fn expanding_request<T: Scalar>(&self, batch: &mut BatchedGemm<T, Resident>, needed: Needed) -> Option<Request> {
        let BatchedGemm { alpha, a, b, beta, .. } = *batch;
        let (sizes, c) = (batch.product(0).sizes(), batch.c.view());
        let is_aligned = Factor::expanded(a.at(0), b.at(0))?.is_aligned(2 * b.stride())
            && is_aligned(a.at(0).as_ptr(), a.at(0).strides().0)
            && (T::DTYPE == DType::Complex64 || is_aligned(c.at(0).as_ptr(), 0));
        let suits = c.has_adjacent_cols()
            && sizes.2 > 1
            && [alpha, beta].iter().all(|it| it.parts().1.is_zero())
            && (is_aligned || T::DTYPE == DType::Complex64);
        let dense = self.dense_request(sizes, a.len(), T::DTYPE);
        let may_split = dense.may_split && alpha.to_complex128().re.is_finite();
        suits.then_some(Request { needed, reads_c: !beta.is_zero(), is_aligned, may_split, ..dense })
    }

    /// Tells whether the plan and the card's free memory allowed it.
    fn multiply_by_complex_residues<T: Scalar>(
        &self,
        batch: &mut BatchedGemm<T, Resident>,
        request: Request,
    ) -> Result<bool> {
        let plan = PLANS.get(&Request { count: 1, ..request });
        let (Method::Residues(guard), slab) = (plan.method, request.entries(plan.slab)) else { return Ok(false) };
        let Some(mut room) = self.residues_room(slab, request.moduli())? else { return Ok(false) };
        let mut copy = match (!batch.a.has_adjacent_cols()).then(|| self.gpu.allocate(slab.0, slab.1)).transpose() {
            Err(Error::OutOfMemory { .. }) => return Ok(false),
            allocated => allocated?,
        };
        log::debug!("{} products of {:?}: {plan}", T::DTYPE, request.entries(request.sizes));
        for index in 0..request.count {
            let mut product = batch.product(index).known_as::<Complex<f64>>();
            for_each_slab(&mut product, slab, request.needed, |mut slab, needed| {
                let (native, mut a) = (self.multiply_residues(&mut slab, (guard, needed), &mut room)?, slab.a);
                if let Some(copy) = &mut copy {
                    let mut rows = copy.matrix(a.rows(), a.cols(), a.cols());
                    self.gpu.copy(a.stored(), rows.view_mut())?;
                    a = rows.into_view().conj_if(a.is_conjugated());
                }
                // SAFETY: there is one product.
                unsafe { self.launch_expanding(native, Gemm { a, ..slab }) }
            })?;
        }
        Ok(true)
    }

    /// Tells whether the layout of A and the plan allowed it.
    fn multiply_expanding<T: Scalar>(&self, batch: &mut BatchedGemm<T, Resident>, request: Request) -> Result<bool> {
        if !batch.a.has_adjacent_cols() {
            return Ok(false);
        }
        let strides = [batch.a.stride(), batch.b.stride(), batch.c.view().stride()].map(|stride| 2 * stride);
        let (count, sizes @ (m, k, n)) = (request.count, request.entries(request.sizes));
        let mut launch = |rows: std::ops::Range<usize>, tiled: Tiled| {
            log::debug!("{count} {} products of {sizes:?}: {}", T::DTYPE, tiled.tile);
            let tiled = Tiled { batch: (count, strides), ..tiled };
            // SAFETY: the three batches are borrowed whole, and these are their strides.
            unsafe { self.launch_expanding(tiled, batch.product(0).part(rows, 0..k, 0..n)) }
        };
        if count > 1 {
            let BatchMethod::Tiled(tile) = BATCH_METHODS.get(&request) else { return Ok(false) };
            return launch(0..m, Tiled::single(tile, 2 * k, request.needed)).map(|()| true);
        }
        let plan = PLANS.get(&request);
        let (Method::Tiled(tiling), true) = (plan.method, plan.slab == request.sizes) else { return Ok(false) };
        tiling.launches((m, 2 * k), request.needed).try_for_each(|(rows, tiled)| launch(rows, tiled)).map(|()| true)
    }

    /// # Safety
    /// As for [`Tiled::launch`].
    unsafe fn launch_expanding<T: Scalar>(&self, tiled: Tiled, product: Gemm<T, Resident>) -> Result<()> {
        let Gemm { alpha, a, b, beta, c } = product;
        let right = Factor::expanded(a, b).expect("the request has checked the layout");
        let update = Update { alpha: alpha.parts().0, beta: beta.parts().0, c: c.interleaved() };
        // SAFETY: the caller's contract, and the shapes agree.
        unsafe { tiled.launch_with(self.gpu, a.stored().interleaved(), &right, update) }
    }
}
