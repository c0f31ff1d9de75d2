//! Copies and entry-by-entry updates, for any strides.

use crate::layout::{Order, blocks};
use crate::{Element, MatMut, MatRef};

/// A transposing copy works on squares this large, so that both sides stay in cache.
const TILE: usize = 16;

pub(crate) fn copy<T: Element>(source: MatRef<T>, target: MatMut<T>) {
    assert_eq!(source.shape(), target.shape());
    if source.is_empty() {
        return;
    }
    let (source, mut target) = match target.layout().nearest_order() {
        Order::RowMajor => (source, target),
        Order::ColMajor => (source.t(), target.t()),
    };
    if source.row_slice(0).is_some() && target.row_slice_mut(0).is_some() {
        for row in 0..source.rows() {
            if let (Some(from), Some(to)) = (source.row_slice(row), target.row_slice_mut(row)) {
                to.copy_from_slice(from);
            }
        }
        return;
    }
    for rows in blocks(source.rows(), TILE) {
        for cols in blocks(source.cols(), TILE) {
            for row in rows.clone() {
                cols.clone().for_each(|col| *target.at_mut(row, col) = source.at(row, col));
            }
        }
    }
}

/// Replaces each entry `x` with `change(x)`.
pub(crate) fn update<T: Element>(target: MatMut<T>, change: impl Fn(T) -> T) {
    if target.view().is_empty() {
        return;
    }
    let mut target = if target.layout().nearest_order() == Order::RowMajor { target } else { target.t() };
    for row in 0..target.rows() {
        if let Some(values) = target.row_slice_mut(row) {
            values.iter_mut().for_each(|value| *value = change(*value));
        } else {
            (0..target.cols()).for_each(|col| *target.at_mut(row, col) = change(target.view().at(row, col)));
        }
    }
}
