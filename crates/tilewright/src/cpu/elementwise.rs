//! Entry-by-entry updates and norms, for any strides.

use crate::layout::{Order, blocks};
use crate::primitive::{Norm, larger};
use crate::{Element, Float, MatMut, MatRef};

/// Matrices of different orders are walked in squares this large, so that both stay in cache.
const TILE: usize = 16;

/// Replaces each entry of `target` with `join(its column, the same entry of source, itself)`.
pub(crate) fn combine<S: Element, T: Element>(
    source: MatRef<S>,
    mut target: MatMut<T>,
    join: impl Fn(usize, S, T) -> T,
) {
    for rows in blocks(source.rows(), TILE) {
        for cols in blocks(source.cols(), TILE) {
            for row in rows.clone() {
                for col in cols.clone() {
                    let entry = target.at_mut(row, col);
                    *entry = join(col, source.at(row, col), *entry);
                }
            }
        }
    }
}

/// Replaces each entry `x` with `change(x)`.
#[inline(always)]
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

/// Overwrites the dense column `norms` with the norm of each column of `a`. A NaN is never lost.
pub(crate) fn column_norms<T: Float>(a: MatRef<T>, norm: Norm, norms: MatMut<f64>) {
    let norms = norms.into_dense_slice(Order::RowMajor).expect("the norms are a dense column");
    match norm {
        Norm::Sum => fold_columns(a, norms, |sum, value| sum + value),
        Norm::Largest => fold_columns(a, norms, larger),
    }
}

fn fold_columns<T: Float>(a: MatRef<T>, norms: &mut [f64], join: impl Fn(f64, f64) -> f64) {
    norms.fill(0.0);
    if a.rows() > 0 && a.row_slice(0).is_some() {
        for row in (0..a.rows()).filter_map(|row| a.row_slice(row)) {
            norms.iter_mut().zip(row).for_each(|(norm, value)| *norm = join(*norm, value.widen().abs()));
        }
    } else {
        for (col, norm) in norms.iter_mut().enumerate() {
            *norm = (0..a.rows()).map(|row| a.at(row, col).widen().abs()).fold(0.0, &join);
        }
    }
}
