//! Block LU without pivoting, in rounds: on CPU threads, and by `round.cu` on the GPU.

use std::sync::{Barrier, PoisonError, RwLock};

use anyhow::Result;
use tilewright::internal::{Gpu, Launch, Source, Variant};
use tilewright::{DType, Device, Float, cuda_source};

use super::storage::Blocked;
use crate::host;

static SOURCE: Source = cuda_source!("round.cu");

pub(super) fn variant(dtype: DType) -> Variant {
    Variant::new(&SOURCE, dtype)
}

/// One launch a round, so that no kernel runs for long.
pub(super) fn on_gpu<T: Float>(
    device: &Device,
    gpu: &'static Gpu,
    threads: usize,
    matrix: &mut Blocked<T>,
) -> Result<()> {
    let (kernel, table) = (gpu.kernel(variant(T::DTYPE), c"lu_round")?, device.upload(matrix.addresses())?);
    let (order, size) = (i32::try_from(matrix.grid.order)?, i32::try_from(matrix.grid.size)?);
    for round in 0..matrix.grid.count() as i32 {
        // SAFETY: the table has the address of each block of this grid.
        unsafe { kernel.launch(Launch::new(1, threads), &[&table.as_ptr(), &order, &size, &round]) }?;
    }
    Ok(())
}

/// The barriers keep the steps apart, so the locks are never contended; they only prove that to the compiler.
pub(super) fn on_threads<T: Float>(threads: usize, matrix: &mut Blocked<T>) -> Result<()> {
    let (grid, count, barrier) = (matrix.grid, matrix.grid.count(), Barrier::new(threads));
    let allocations: Vec<&mut [T]> = matrix.allocations.iter_mut().map(host::values_mut).collect::<Result<_>>()?;
    let blocks: Vec<_> = grid.split(allocations).into_iter().map(RwLock::new).collect();
    let read = |i: usize, j: usize| blocks[i * count + j].read().unwrap_or_else(PoisonError::into_inner);
    let write = |i: usize, j: usize| blocks[i * count + j].write().unwrap_or_else(PoisonError::into_inner);

    let work = |thread: usize| {
        for round in 0..count {
            let (size, rest) = (grid.span(round).len(), round + 1..count);
            if thread == 0 {
                factor(&mut write(round, round), size);
            }
            barrier.wait();

            for task in (thread..2 * rest.len()).step_by(threads) {
                match rest.start + task / 2 {
                    j if task % 2 == 0 => solve_row_block(&read(round, round), size, &mut write(round, j)),
                    i => solve_column_block(&read(round, round), size, &mut write(i, round)),
                }
            }
            barrier.wait();

            for task in (thread..rest.len() * rest.len()).step_by(threads) {
                let (i, j) = (rest.start + task / rest.len(), rest.start + task % rest.len());
                update(&read(i, round), &read(round, j), size, &mut write(i, j));
            }
            barrier.wait();
        }
    };
    std::thread::scope(|scope| (0..threads).for_each(|thread| drop(scope.spawn(move || work(thread)))));
    Ok(())
}

/// `row -= factor * other`.
fn subtract_multiple<T: Float>(row: &mut [T], factor: T, other: &[T]) {
    row.iter_mut().zip(other).for_each(|(value, &entry)| *value -= factor * entry);
}

/// Clears `row[p]` with row `p` of U, and leaves the multiplier in its place.
fn eliminate<T: Float>(row: &mut [T], p: usize, upper_row: &[T]) {
    let multiplier = row[p] / upper_row[p];
    row[p] = multiplier;
    subtract_multiple(&mut row[p + 1..], multiplier, &upper_row[p + 1..]);
}

/// `diagonal = L * U`, in place.
fn factor<T: Float>(diagonal: &mut [T], size: usize) {
    for i in 1..size {
        let (done, rest) = diagonal.split_at_mut(i * size);
        done.chunks(size).enumerate().for_each(|(p, upper_row)| eliminate(&mut rest[..size], p, upper_row));
    }
}

/// `block = L⁻¹ * block`.
fn solve_row_block<T: Float>(diagonal: &[T], size: usize, block: &mut [T]) {
    let cols = block.len() / size;
    for i in 1..size {
        let (done, rest) = block.split_at_mut(i * cols);
        done.chunks(cols)
            .enumerate()
            .for_each(|(p, solved)| subtract_multiple(&mut rest[..cols], diagonal[i * size + p], solved));
    }
}

/// `block = block * U⁻¹`.
fn solve_column_block<T: Float>(diagonal: &[T], size: usize, block: &mut [T]) {
    for row in block.chunks_mut(size) {
        diagonal.chunks(size).enumerate().for_each(|(p, upper_row)| eliminate(row, p, upper_row));
    }
}

/// `block -= lower * upper`.
fn update<T: Float>(lower: &[T], upper: &[T], size: usize, block: &mut [T]) {
    let cols = upper.len() / size;
    for (row, multipliers) in block.chunks_mut(cols).zip(lower.chunks(size)) {
        multipliers
            .iter()
            .zip(upper.chunks(cols))
            .for_each(|(&multiplier, upper_row)| subtract_multiple(row, multiplier, upper_row));
    }
}
