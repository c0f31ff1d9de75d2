//! Products: turns each the way that suits the kernels, and deals it out to threads.
//!
//! Only the cuts along k affect rounding. They depend on the shape alone, so the threads do not change the result's bits.

mod blocked;
mod plan;
mod small;
mod vector;

use super::memory::with_scratch;
use super::simd::Kernels;
use super::threads::Team;
use super::{Cpu, copy};
use crate::core::layout::Order;
use crate::core::primitive::Gemm;
use crate::{Float, MatMut, Result};
pub(super) use blocked::{multiply_block, task_shape};
pub(super) use plan::block_cols;
use plan::{Plan, grid, turned};
pub(crate) use small::gemm_if_small;

/// A value that is read once from memory takes as long as this many operations.
const FLOPS_PER_VALUE: f64 = 12.0;
/// Threads share the work slab by slab if each then has this much between two waits for the others.
const LEAST_SLAB_FLOPS: f64 = 8e6;
/// The entries of a C without contiguous rows that are computed at a time.
const STAGED_ENTRIES: usize = 1 << 15;

impl Cpu {
    /// Needs all three sizes above zero.
    pub(super) fn multiply<T: Float>(&self, product: Gemm<T>) -> Result<()> {
        let Some(product) = gemm_if_small(self.isa, product.row_oriented()) else { return Ok(()) };
        let (kernels, product) = (self.kernels::<T>(), turned(product));
        let (m, k, n) = product.sizes();
        let flops = product.flops() + FLOPS_PER_VALUE * (k as f64 * (m + n) as f64);
        let team = self.team_for::<T>(flops);
        if n == 1 && product.a.strides().1 == 1 {
            return vector::matrix_vector(kernels, product, team);
        }
        if m == 1 && product.b.strides().1 == 1 && product.c.view().strides().1 == 1 {
            return vector::vector_matrix(kernels, product, team);
        }
        let plan = Plan::choose(kernels, &product);
        let slab_flops = flops / k.div_ceil(plan.depth) as f64;
        let is_shared = team.size() == 1 || slab_flops >= LEAST_SLAB_FLOPS * team.size() as f64;
        if is_shared && product.c.view().strides().1 == 1 {
            return blocked::multiply(kernels, plan, product, team);
        }
        let Gemm { alpha, a, b, beta, c } = product;
        team.try_for_each_part(c.into_pieces_of(grid(kernels, (m, n), team.size())), &|(rows, cols, c)| {
            multiply_alone(kernels, plan, Gemm { alpha, a: a.sub(rows, 0..k), b: b.sub(0..k, cols), beta, c })
        })
    }

    /// On this thread, with k uncut, so that the bits of an entry do not depend on the shape around it.
    pub(super) fn gemm_in_one_pass<T: Float>(&self, product: Gemm<T>) -> Result<()> {
        let plan = Plan { depth: product.a.cols(), streams_b: false };
        if product.c.view().is_empty() { Ok(()) } else { multiply_alone(self.kernels(), plan, product.row_oriented()) }
    }
}

/// For any C, on this thread.
fn multiply_alone<T: Float>(kernels: &Kernels<T>, plan: Plan, product: Gemm<T>) -> Result<()> {
    if product.c.view().strides().1 == 1 || product.c.cols() == 1 {
        return blocked::multiply(kernels, plan, product, Team::SOLO);
    }
    let (k, Gemm { alpha, a, b, beta, c }) = (product.a.cols(), product);
    let cols = c.cols().min((STAGED_ENTRIES / c.rows()).max(256));
    c.into_pieces_of((STAGED_ENTRIES / cols, cols)).try_for_each(|(rows, cols, target)| {
        with_scratch(rows.len() * cols.len(), |values| {
            let mut c = MatMut::at_start_of(values, target.shape(), Order::RowMajor);
            if !beta.is_zero() {
                copy(target.view(), c.view_mut());
            }
            let part = Gemm { alpha, a: a.sub(rows, 0..k), b: b.sub(0..k, cols), beta, c: c.view_mut() };
            blocked::multiply(kernels, plan, part, Team::SOLO).map(|()| copy(c.view(), target))
        })?
    })
}
