//! Products with a single row or column, which take as long as reading the matrix. Each thread gets whole rows of it.

use crate::core::layout::{Order, blocks};
use crate::core::primitive::Gemm;
use crate::engine::cpu::memory::with_scratch;
use crate::engine::cpu::simd::{Kernels, spaced};
use crate::engine::cpu::threads::Team;
use crate::engine::cpu::{TASKS_PER_MEMBER, copy};
use crate::{Float, MatMut, MatRef, Result};

/// The entries of a vector that are worked on at a time, so that they stay in the cache.
const VECTOR_ENTRIES: usize = 1 << 14;
/// A long k is cut into up to this many runs, of at least so many rows and entries. It is cut for any number of threads.
const MOST_RUNS: usize = 32;
const LEAST_RUN: (usize, usize) = (64, 1 << 15);

/// For a B with contiguous rows, and a contiguous C.
pub(super) fn vector_matrix<T: Float>(kernels: &Kernels<T>, product: Gemm<T>, team: Team) -> Result<()> {
    let ((_, k, n), Gemm { alpha, a, b, beta, c }) = (product.sizes(), product);
    let y = c.into_dense_slice(Order::RowMajor).expect("one contiguous row");
    let run = k.div_ceil(MOST_RUNS).max(LEAST_RUN.0).max(LEAST_RUN.1 / n).next_multiple_of(8);
    let (runs, pitch) = (k.div_ceil(run), spaced::<T>(n));
    if n > VECTOR_ENTRIES || runs < 4 {
        let step = n.div_ceil(team.size()).next_multiple_of(64).min(VECTOR_ENTRIES);
        team.for_each_part(blocks(n, step).zip(y.chunks_mut(step)), &|(cols, y)| {
            kernels.combine_rows((alpha, beta), a, b.sub(0..k, cols), y)
        });
        return Ok(());
    }
    with_scratch(runs * pitch, |sums| {
        team.for_each_part(blocks(k, run).zip(sums.chunks_mut(pitch)), &|(steps, sum)| {
            kernels.combine_rows((T::one(), T::zero()), a.sub(0..1, steps.clone()), b.sub(steps, 0..n), &mut sum[..n])
        });
        let (ones, sums) = ([T::one(); MOST_RUNS], MatMut::at_start_of(sums, (runs, pitch), Order::RowMajor));
        kernels.combine_rows((alpha, beta), MatRef::column(&ones[..runs]).t(), sums.view().sub(0..runs, 0..n), y);
    })
}

/// For an A with contiguous rows.
pub(super) fn matrix_vector<T: Float>(kernels: &Kernels<T>, mut product: Gemm<T>, team: Team) -> Result<()> {
    let (m, k, _) = product.sizes();
    for steps in blocks(k, VECTOR_ENTRIES) {
        let Gemm { alpha, a, b, beta, c } = product.part(0..m, steps, 0..1);
        let multiply = |x: &[T]| match team.size() {
            1 => kernels.dots((alpha, beta), a, x, c),
            size => {
                team.for_each_block(c, (m.div_ceil(TASKS_PER_MEMBER * size).next_multiple_of(16), 1), &|row, _, y| {
                    kernels.dots((alpha, beta), a.sub(row..row + y.rows(), 0..x.len()), x, y)
                })
            }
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
