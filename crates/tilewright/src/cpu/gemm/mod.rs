//! Packed, cache-blocked, threaded products.
//!
//! Only the cuts along k affect rounding, and they do not depend on the threads, so neither do the result's bits.

pub(super) mod pack;

use std::sync::OnceLock;

use super::memory::with_scratch;
use super::simd::{Kernels, Packed};
use super::threads::Team;
use super::{Cpu, TASKS_PER_MEMBER};
use crate::layout::blocks;
use crate::primitive::{BatchedGemm, Gemm};
use crate::{Float, MatMut, MatRef, Result};

/// Rows of A that are packed at once and shared by all threads through L3.
const SLAB_ROWS: usize = 4096;

impl Cpu {
    /// Needs all three sizes above zero.
    pub fn gemm<T: Float>(&self, product: Gemm<T>) -> Result<()> {
        let kernels = self.kernels::<T>();
        let mut product = product.row_oriented();
        let (m, k, n) = product.sizes();
        let team = self.team(product.flops());
        for rows in blocks(m, even_step(m, SLAB_ROWS, kernels.blocking.tile_rows)) {
            for steps in blocks(k, even_step(k, kernels.blocking.depth, 1)) {
                multiply_slab(kernels, product.part(rows.clone(), steps, 0..n), team)?;
            }
        }
        Ok(())
    }

    /// Needs all three sizes and the count above zero.
    pub fn gemm_batched<T: Float>(&self, mut batch: BatchedGemm<T>) -> Result<()> {
        let flops = batch.product(0).flops() * batch.a.len() as f64;
        self.deal_out(batch, flops, &|_, mut one| self.gemm(one.product(0)))
    }
}

/// The multiple of `unit` that cuts `len` into the fewest near-equal parts of about `most`.
fn even_step(len: usize, most: usize, unit: usize) -> usize {
    len.div_ceil(len.div_ceil(most)).next_multiple_of(unit)
}

/// Packs A once; then each task packs its own block of B and updates the matching block of C.
fn multiply_slab<T: Float>(kernels: &Kernels<T>, slab: Gemm<T>, team: Team) -> Result<()> {
    let (m, depth, n) = slab.sizes();
    let blocking = kernels.blocking;
    let tasks = if team.size() == 1 { 1 } else { team.size() * TASKS_PER_MEMBER };
    let task_cols = even_step(n, blocking.block_cols, blocking.tile_cols);
    let task_rows = m.div_ceil(tasks.div_ceil(n.div_ceil(task_cols))).next_multiple_of(blocking.tile_rows);

    with_scratch(m.next_multiple_of(blocking.tile_rows) * depth, |packed_a| {
        pack_a(kernels, slab.a, packed_a, team)?;
        let failure = OnceLock::new();
        team.for_each_block(slab.c, (task_rows, task_cols), &|row, col, c| {
            let outcome = with_scratch(task_cols * depth, |packed_b| {
                kernels.pack_b(slab.b.sub(0..depth, col..col + c.cols()), packed_b);
                let a = &packed_a[row * depth..];
                kernels.multiply(Packed { alpha: slab.alpha, a, b: packed_b, depth, beta: slab.beta }, c);
            });
            if let Err(error) = outcome {
                failure.get_or_init(|| error);
            }
        });
        failure.into_inner().map_or(Ok(()), Err)
    })?
}

fn pack_a<T: Float>(kernels: &Kernels<T>, a: MatRef<T>, packed: &mut [T], team: Team) -> Result<()> {
    let (m, depth) = a.shape();
    let task_rows = m.div_ceil(team.size()).next_multiple_of(kernels.blocking.tile_rows);
    // Seen as rows of `depth` values, the buffer splits at the same rows as A does.
    let packed = MatMut::row_major(packed, m.next_multiple_of(kernels.blocking.tile_rows), depth)?;
    team.for_each_block(packed, (task_rows, depth), &|row, _, part| {
        let part = part.into_dense_slice(crate::Order::RowMajor).expect("whole rows of a dense matrix");
        kernels.pack_a(a.sub(row..m.min(row + task_rows), 0..depth), part);
    });
    Ok(())
}
