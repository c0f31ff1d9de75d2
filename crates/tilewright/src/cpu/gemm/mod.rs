//! Products: turns each the way that suits the kernels, and deals it out to threads.
//!
//! Only the cuts along k affect rounding. They depend on the shape alone, so the threads do not change the result's bits.

mod blocked;
mod plan;

use super::memory::with_scratch;
use super::simd::{Cache, Kernels, transpose};
use super::threads::Team;
use super::{Cpu, copy};
use crate::layout::{Order, blocks};
use crate::primitive::{BatchedGemm, Gemm};
use crate::{CpuIsa, Float, MatMut, Result};
pub(super) use blocked::{multiply_block, task_shape};
pub(super) use plan::block_cols;
use plan::{Plan, grid, turned};

/// Up to this many multiply-adds, planning would take longer than the product.
const SMALL_VOLUME: usize = 40 * 40 * 40;
/// A value that is read once from memory takes as long as this many operations.
const FLOPS_PER_VALUE: f64 = 12.0;
/// Threads share the work slab by slab if each then has this much between two waits for the others.
const LEAST_SLAB_FLOPS: f64 = 2e7;
/// The entries of a C without contiguous rows that are computed at a time.
const STAGED_ENTRIES: usize = 1 << 15;
/// The entries of a vector that are worked on at a time, so that they stay in the cache.
const VECTOR_ENTRIES: usize = 1 << 14;

/// Does a small product with no planning and no threads, or else gives it back.
#[inline(always)]
pub(crate) fn gemm_if_small<T: Float>(isa: CpuIsa, product: Gemm<T>) -> Option<Gemm<T>> {
    let (m, k, n) = product.sizes();
    if !((m | k | n) < 1 << 10 && (1..=SMALL_VOLUME).contains(&(m * k * n))) || product.alpha.is_zero() {
        return Some(product);
    }
    let kernels = super::simd::kernels::<T>(isa);
    if m.min(n) == 1 {
        return with_a_vector(kernels, product);
    }
    let product = if product.c.view().strides().0 == 1 { product.transposed() } else { product };
    if product.c.view().strides().1 != 1 {
        return Some(product);
    }
    let (scalars, a) = ((product.alpha, product.beta), product.a);
    match kernels.right_in_place(product.b) {
        Some(b) => kernels.multiply(scalars, a, b, product.c, Cache::Warm),
        None => return by_copy_of_b(kernels, product),
    }
    None
}

#[inline(never)]
fn with_a_vector<'a, T: Float>(kernels: &Kernels<T>, product: Gemm<'a, T>) -> Option<Gemm<'a, T>> {
    let Gemm { alpha, a, b, beta, mut c } = if product.c.cols() == 1 { product } else { product.transposed() };
    match (a.strides(), b.dense_slice(Order::ColMajor)) {
        ((_, 1), Some(x)) => kernels.dots((alpha, beta), a, x, c),
        ((1, _), _) if c.layout().is_dense(Order::ColMajor) => {
            kernels.combine_rows((alpha, beta), b.t(), a.t(), c.view_mut().into_dense_slice(Order::ColMajor)?)
        }
        _ => return Some(Gemm { alpha, a, b, beta, c }),
    }
    None
}

#[inline(never)]
fn by_copy_of_b<'a, T: Float>(kernels: &Kernels<T>, mut product: Gemm<'a, T>) -> Option<Gemm<'a, T>> {
    let Gemm { alpha, a, b, beta, .. } = product;
    let multiply = |values: &mut [T]| {
        let mut rows = MatMut::at_start_of(values, b.shape(), Order::RowMajor);
        if b.strides().0 == 1 {
            transpose(b.t(), rows.view_mut())
        } else {
            copy(b, rows.view_mut())
        }
        let b = kernels.right_in_place(rows.view()).expect("contiguous rows");
        kernels.multiply((alpha, beta), a, b, product.c.view_mut(), Cache::Warm);
    };
    with_scratch(b.rows() * b.cols(), multiply).err().map(|_| product)
}

impl Cpu {
    /// Needs all three sizes above zero.
    pub fn gemm<T: Float>(&self, product: Gemm<T>) -> Result<()> {
        let Some(product) = gemm_if_small(self.isa, product.row_oriented()) else { return Ok(()) };
        let (kernels, product) = (self.kernels::<T>(), turned(product));
        let (m, k, n) = product.sizes();
        let flops = product.flops() + FLOPS_PER_VALUE * (k as f64 * (m + n) as f64);
        let team = self.team_for::<T>(flops);
        if n == 1 && product.a.strides().1 == 1 {
            return matrix_vector(kernels, product, team);
        }
        if m == 1 && product.b.strides().1 == 1 && product.c.view().strides().1 == 1 {
            vector_matrix(kernels, product, team);
            return Ok(());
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

    /// Needs all three sizes and the count above zero.
    pub fn gemm_batched<T: Float>(&self, mut batch: BatchedGemm<T>) -> Result<()> {
        let flops = batch.product(0).flops() * batch.a.len() as f64;
        self.deal_out(batch, flops, &|_, mut one| self.gemm(one.product(0)))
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

/// For a B with contiguous rows, and a contiguous C.
fn vector_matrix<T: Float>(kernels: &Kernels<T>, product: Gemm<T>, team: Team) {
    let ((_, k, n), Gemm { alpha, a, b, beta, c }) = (product.sizes(), product);
    let y = c.into_dense_slice(Order::RowMajor).expect("one contiguous row");
    let step = if team.size() == 1 { n } else { n.div_ceil(team.size()).next_multiple_of(64) }.min(VECTOR_ENTRIES);
    team.for_each_part(blocks(n, step).zip(y.chunks_mut(step)), &|(cols, y)| {
        kernels.combine_rows((alpha, beta), a, b.sub(0..k, cols), y)
    });
}

/// For an A with contiguous rows.
fn matrix_vector<T: Float>(kernels: &Kernels<T>, mut product: Gemm<T>, team: Team) -> Result<()> {
    let (m, k, _) = product.sizes();
    for steps in blocks(k, VECTOR_ENTRIES) {
        let Gemm { alpha, a, b, beta, c } = product.part(0..m, steps, 0..1);
        let multiply = |x: &[T]| match team.size() {
            1 => kernels.dots((alpha, beta), a, x, c),
            size => team.for_each_block(c, (m.div_ceil(size).next_multiple_of(16), 1), &|row, _, y| {
                kernels.dots((alpha, beta), a.sub(row..row + y.rows(), 0..x.len()), x, y)
            }),
        };
        match b.dense_slice(Order::ColMajor) {
            Some(x) => multiply(x),
            None => with_scratch(b.rows(), |x| {
                copy(b, MatMut::column(x));
                multiply(x)
            })?,
        }
    }
    Ok(())
}
