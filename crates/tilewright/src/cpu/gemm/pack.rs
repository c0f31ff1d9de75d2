//! Copies operands into the order in which the micro-kernel reads them.

use crate::layout::blocks;
use crate::{Float, MatRef};

/// Cuts `source` into panels of `WIDTH` rows and stores each column by column. The last is padded with zeros.
#[inline(always)]
pub(in crate::cpu) fn panels<T: Float, const WIDTH: usize>(source: MatRef<T>, packed: &mut [T]) {
    let depth = source.cols();
    let (columns, _) = packed.as_chunks_mut::<WIDTH>();
    let whole_rows = source.rows() / WIDTH * WIDTH;
    let (whole, ragged) = columns.split_at_mut(whole_rows / WIDTH * depth);

    if source.strides().0 == 1 {
        copy_columns(source.sub(0..whole_rows, 0..depth), whole);
    } else {
        for (rows, panel) in blocks(whole_rows, WIDTH).zip(whole.chunks_exact_mut(depth)) {
            interleave_rows(source.sub(rows, 0..depth), panel);
        }
    }
    if whole_rows < source.rows() {
        ragged[..depth].fill([T::zero(); WIDTH]);
        for row in whole_rows..source.rows() {
            (0..depth).zip(&mut *ragged).for_each(|(step, column)| column[row - whole_rows] = source.at(row, step));
        }
    }
}

/// For contiguous columns. A few of them are read side by side, so that both reads and writes come in long runs.
#[inline(always)]
fn copy_columns<T: Float, const WIDTH: usize>(source: MatRef<T>, packed: &mut [[T; WIDTH]]) {
    const SIDE_BY_SIDE: usize = 8;
    let depth = source.cols();
    for steps in blocks(depth, SIDE_BY_SIDE) {
        for (rows, panel) in blocks(source.rows(), WIDTH).zip(packed.chunks_exact_mut(depth)) {
            let first = source.sub(rows.start..rows.start + WIDTH, steps.clone());
            for (step, column) in panel[steps.clone()].iter_mut().enumerate() {
                // SAFETY: the columns of `first` are `WIDTH` adjacent entries, and `step` is one of them.
                *column =
                    unsafe { first.as_ptr().offset(step as isize * first.strides().1).cast::<[T; WIDTH]>().read() };
            }
        }
    }
}

#[inline(always)]
fn interleave_rows<T: Float, const WIDTH: usize>(source: MatRef<T>, panel: &mut [[T; WIDTH]]) {
    assert_eq!(source.shape(), (WIDTH, panel.len()));
    for (step, column) in panel.iter_mut().enumerate() {
        for (row, value) in column.iter_mut().enumerate() {
            // SAFETY: the assertion above puts `(row, step)` inside the view.
            *value = unsafe { *source.as_ptr().offset(source.layout().offset(row, step)) };
        }
    }
}
