//! Copies between host matrices with any strides.

use bytemuck::{cast_slice, cast_slice_mut};

use super::simd::{CACHE_LINE, copy_ahead, finish_streaming, transpose};
use super::{Cpu, combine, update};
use crate::core::complex::conjugated;
use crate::core::layout::Order;
use crate::{Element, MatMut, MatRef};

/// What one task copies.
const TASK_BYTES: usize = 128 << 10;
/// A byte takes about as long to copy as this many operations in a product.
const FLOPS_PER_BYTE: f64 = 8.0;
/// How far reads are asked for ahead of their use.
const AHEAD_BYTES: usize = 2048;
/// From this length on, the system's own copy reads ahead well enough.
const LONG_BYTES: usize = 16 << 10;
/// Shorter rows have too few whole cache lines to stream.
const LEAST_STREAMED_BYTES: usize = 512;

/// Whether the copy will be read while it could still be in a cache.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stores {
    Cached,
    Streaming,
}

/// A copy on this thread.
pub(crate) fn copy<T: Element>(source: MatRef<T>, mut target: MatMut<T>) {
    if source.is_conjugated() {
        copy(source.stored(), target.view_mut());
        return update(target, conjugated);
    }
    let (source, mut target) = along_rows(source, target);
    if source.is_empty() {
        return;
    }
    match (source.row_slice(0), target.row_slice_mut(0)) {
        (Some(_), Some(_)) => for_each_row(source, target, |from, to| to.copy_from_slice(from)),
        (None, Some(_)) if source.strides().0 == 1 => transpose(source.t(), target),
        _ => combine(source, target, |_, value, _| value),
    }
}

impl Cpu {
    /// A copy on as many threads as it can keep busy.
    pub fn copy<T: Element>(&self, source: MatRef<T>, target: MatMut<T>, stores: Stores) {
        let bytes = source.rows() * source.cols() * size_of::<T>();
        if bytes <= TASK_BYTES {
            return copy(source, target);
        }
        let (source, target) = along_rows(source, target);
        let (task_len, is_turned) = (TASK_BYTES / size_of::<T>(), source.layout().nearest_order() == Order::ColMajor);
        // A transposing task is about square, so that it reads long runs and writes them.
        let cols = source.cols().min(if is_turned { (task_len / source.rows()).max(128) } else { task_len });
        let step = ((task_len / cols).next_multiple_of(if is_turned { 16 } else { 1 }), cols);
        // Blocks are dealt out down the columns, and a thread's blocks should follow each other in memory.
        self.team(FLOPS_PER_BYTE * bytes as f64).for_each_block(target.t(), (step.1, step.0), &|col, row, block| {
            let block = block.t();
            copy_from_memory(source.sub(row..row + block.rows(), col..col + block.cols()), block, stores);
        });
    }
}

/// Both matrices, turned so that the target's rows run along memory, and as one row if both are dense.
fn along_rows<'a, 'b, T: Element>(source: MatRef<'a, T>, target: MatMut<'b, T>) -> (MatRef<'a, T>, MatMut<'b, T>) {
    assert_eq!(source.shape(), target.shape());
    let (source, target) = match target.layout().nearest_order() {
        Order::RowMajor => (source, target),
        Order::ColMajor => (source.t(), target.t()),
    };
    // A run that goes backwards on one side may go forwards on both, from its other end.
    let (source, target) = match [source.strides(), target.view().strides()] {
        [(-1, _), (down, _)] if down != 1 => (source.reverse_rows(), target.reverse_rows()),
        [(_, across), (_, -1)] if across != 1 => (source.reverse_cols(), target.reverse_cols()),
        _ => (source, target),
    };
    match source.dense_slice(Order::RowMajor).filter(|_| target.layout().is_dense(Order::RowMajor)) {
        Some(values) => {
            let room = target.into_dense_slice(Order::RowMajor).expect("it is dense");
            (MatRef::column(values).t(), MatMut::column(room).t())
        }
        None => (source, target),
    }
}

#[inline(always)]
fn for_each_row<T: Element>(source: MatRef<T>, mut target: MatMut<T>, copy_row: impl Fn(&[T], &mut [T])) {
    for row in 0..source.rows() {
        if let (Some(from), Some(to)) = (source.row_slice(row), target.row_slice_mut(row)) {
            copy_row(from, to);
        }
    }
}

/// For a source that is not in cache.
fn copy_from_memory<T: Element>(source: MatRef<T>, mut target: MatMut<T>, stores: Stores) {
    let row_bytes = source.cols() * size_of::<T>();
    if source.row_slice(0).is_none() || target.row_slice_mut(0).is_none() || row_bytes < LEAST_STREAMED_BYTES {
        return copy(source, target);
    }
    let is_streaming = stores == Stores::Streaming;
    if !is_streaming && row_bytes >= LONG_BYTES {
        return copy(source, target);
    }
    // Each stretch of a row is copied while the stretch that far ahead, in this row or the next, is asked for.
    let (row_step, rows_ahead) =
        (source.strides().0 * size_of::<T>() as isize, AHEAD_BYTES.div_ceil(row_bytes) as isize);
    for_each_row(source, target, |from, to| {
        let (from, to): (&[u8], &mut [u8]) = (cast_slice(from), cast_slice_mut(to));
        let own = row_bytes.saturating_sub(AHEAD_BYTES);
        // The cut falls on a cache line of the target.
        let own = own.saturating_sub(to[own..].as_ptr().addr() % CACHE_LINE);
        let (first, last) = to.split_at_mut(own);
        copy_ahead(&from[..own], first, from.as_ptr().wrapping_add(AHEAD_BYTES), is_streaming);
        copy_ahead(&from[own..], last, from.as_ptr().wrapping_offset(rows_ahead * row_step), is_streaming);
    });
    finish_streaming();
}
