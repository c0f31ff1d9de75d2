//! The loops around the micro-kernel.

use super::plan::{Plan, block_cols, even_step, has_crowded_rows};
use crate::core::layout::{Order, blocks};
use crate::core::primitive::{Gemm, Sizes};
use crate::engine::cpu::copy;
use crate::engine::cpu::memory::{Name, l2_bytes, with_named_scratch, with_scratch};
use crate::engine::cpu::simd::{CACHE_LINE, Cache, Kernels, spaced};
use crate::engine::cpu::threads::Team;
use crate::{Float, MatMut, MatRef, Result};

/// Rows of A that are packed at once, and shared by all threads through L3.
const SLAB_ROWS: usize = 4096;
/// Those that one task packs.
const PACKED_ROWS: usize = 128;
/// A thread that finishes early takes such parts of another's share.
const TASKS_PER_MEMBER: usize = 8;
/// A factor that spans no more than this is in L1, or soon will be.
const L1_BYTES: usize = 32 << 10;
/// With more rows of A than this, even a small B is packed, since its vectors may straddle cache lines.
const LEAST_ROWS_TO_ALIGN: usize = 96;
/// With so many columns of B, a copy of A costs under 2% of the product.
const LEAST_COLS_TO_SPREAD: usize = 512;
const CACHED_BYTES: usize = 8 << 20;

/// For a C with contiguous rows.
pub(super) fn multiply<T: Float>(kernels: &Kernels<T>, plan: Plan, mut product: Gemm<T>, team: Team) -> Result<()> {
    let (m, k, n) = product.sizes();
    // The kernel broadcasts A one value at a time, so rows that run along k are read where they lie.
    let is_scattered = product.a.strides().1 != 1 && span(product.a) > L1_BYTES && !plan.streams_b;
    // But if many blocks of B pass a large A, a copy that takes fewer pages pays.
    let is_reread = k > plan.depth && m * k * size_of::<T>() > CACHED_BYTES && n >= 8 * block_cols(kernels, plan.depth);
    // A narrow tile comes back to crowded rows most often.
    let is_crowded = has_crowded_rows(product.a)
        && kernels.tile_cols * size_of::<T>() <= CACHE_LINE
        && m > kernels.tile_rows
        && n >= LEAST_COLS_TO_SPREAD;
    let packs_a = is_scattered || is_reread || is_crowded;
    for rows in blocks(m, if packs_a { even_step(m, SLAB_ROWS, kernels.tile_rows) } else { m }) {
        for steps in blocks(k, plan.depth) {
            let slab = product.part(rows.clone(), steps, 0..n);
            if !packs_a {
                update(kernels, plan, slab, team)?;
                continue;
            }
            let ((rows, depth), pitch) = (slab.a.shape(), spaced::<T>(slab.a.cols()));
            with_scratch(rows * pitch, |values| {
                let mut packed = MatMut::at_start_of(values, (rows, pitch), Order::RowMajor).split_cols(depth).0;
                let share = rows.div_ceil(team.size()).next_multiple_of(16).min(PACKED_ROWS);
                team.for_each_block(packed.view_mut(), (share, depth), &|row, _, part| {
                    copy(slab.a.sub(row..row + part.rows(), 0..depth), part)
                });
                update(kernels, plan, Gemm { a: packed.view(), ..slab }, team)
            })??;
        }
    }
    Ok(())
}

fn span<T: Float>(matrix: MatRef<T>) -> usize {
    matrix.addresses().len()
}

/// One visit to C. Each task takes some rows of it, under a block of B that its thread packs into its own cache.
fn update<T: Float>(kernels: &Kernels<T>, plan: Plan, slab: Gemm<T>, team: Team) -> Result<()> {
    let ((m, depth, n), Gemm { alpha, a, b, beta, c }) = (slab.sizes(), slab);
    let is_cold = span(a) + span(c.view()) > l2_bytes() / 2 || team.size() > 1;
    let cache = if is_cold && !plan.streams_b { Cache::Cold } else { Cache::Warm };
    let is_in_place = plan.streams_b || m <= kernels.tile_rows || (m <= LEAST_ROWS_TO_ALIGN && span(b) <= L1_BYTES);
    let (name, step) = ((team.size() > 1).then(Name::fresh), task_shape(kernels, (m, depth, n), team.size()));
    // Down one block of B after the other, so that a thread seldom needs another.
    team.try_for_each_part(c.t().into_pieces_of((step.1, step.0)), &|(cols, rows, c)| {
        let (name, a, b, c) =
            (name.map(|name| name.part(cols.start)), a.sub(rows, 0..depth), b.sub(0..depth, cols), c.t());
        match kernels.right_in_place(b).filter(|_| is_in_place) {
            Some(right) => kernels.multiply((alpha, beta), a, right, c, cache),
            None => multiply_block(kernels, name, Gemm { alpha, a, b, beta, c }, cache)?,
        }
        Ok(())
    })
}

/// The blocks of C for so many threads: as wide as a block of B, and lower if there would be too few.
pub(in crate::engine::cpu) fn task_shape<T: Float>(
    kernels: &Kernels<T>,
    (m, depth, n): Sizes,
    threads: usize,
) -> (usize, usize) {
    let cols = even_step(n.max(1), block_cols(kernels, depth), kernels.tile_cols);
    let down = if threads == 1 { 1 } else { (TASKS_PER_MEMBER * threads).div_ceil(n.div_ceil(cols).max(1)) };
    (m.div_ceil(down).max(1).next_multiple_of(kernels.tile_rows), cols)
}

/// Packs a block of B, unless this thread still has the one of that name, and multiplies by it.
pub(in crate::engine::cpu) fn multiply_block<T: Float>(
    kernels: &Kernels<T>,
    name: Option<Name>,
    block: Gemm<T>,
    cache: Cache,
) -> Result<()> {
    let Gemm { alpha, a, b, beta, c } = block;
    with_named_scratch(name, kernels.packed_len(b.shape()), |packed, is_packed| {
        if !is_packed {
            kernels.pack_right(b, packed);
        }
        kernels.multiply((alpha, beta), a, kernels.packed_right(packed, b.shape()), c, cache);
    })
}
