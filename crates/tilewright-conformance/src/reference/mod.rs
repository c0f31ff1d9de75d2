//! Slow and plain arithmetic that results are judged against. Each check fails on NaN.

pub mod factors;
pub mod grid;
pub mod lu;
pub mod moments;
pub mod product;
pub mod window;

use anyhow::{Result, bail, ensure};
use tilewright::{Element, Mat, MatRef, Scalar};

use crate::checked::Checked;

/// Checks that two matrices hold equal values. Any NaN matches any other.
pub fn check_same<T: Element>(actual: &Mat<T>, expected: &Mat<T>) -> Result<()> {
    ensure!(actual.shape() == expected.shape(), "the shape is {:?}, not {:?}", actual.shape(), expected.shape());
    #[allow(clippy::eq_op, reason = "this finds NaN in any element type")]
    let differ = |(a, e): &(T, T)| a != e && (a == a || e == e);
    let mut pairs = actual.view().iter().zip(expected.view().iter()).enumerate();
    if let Some((index, (found, wanted))) = pairs.find(|(_, pair)| differ(pair)) {
        bail!("entry ({}, {}) is {found:?}, not {wanted:?}", index / actual.cols(), index % actual.cols());
    }
    Ok(())
}

/// The larger of two values, or NaN if either is. `f64::max` would hide the NaN.
fn worse(a: f64, b: f64) -> f64 {
    if a > b || a.is_nan() { a } else { b }
}

/// A row-major copy with parts of f64.
pub fn widened<T: Scalar>(matrix: MatRef<T>) -> Result<Mat<T::Double>> {
    Ok(crate::data::converted(matrix)?)
}

/// The entry at `(i, j)` with parts of f64, or NaN where there is none.
#[inline(always)]
fn entry<T: Scalar>(matrix: MatRef<T>, i: usize, j: usize) -> T::Double {
    matrix.get(i, j).map_or(T::Double::nearest(f64::NAN), T::wide)
}

/// `matrix` less `other(i, j)` at each `(i, j)`.
fn less<W: Scalar>(matrix: &Mat<W>, other: impl Fn(usize, usize) -> W) -> Result<Mat<W>> {
    Ok(Mat::from_fn(matrix.rows(), matrix.cols(), |i, j| matrix[(i, j)] - other(i, j))?)
}

/// The largest sum of magnitudes in a column.
pub fn one_norm<T: Scalar>(matrix: MatRef<T>) -> f64 {
    let mut sums = vec![0.0; matrix.cols()];
    matrix.iter().zip((0..matrix.cols()).cycle()).for_each(|(value, col)| sums[col] += value.modulus());
    sums.into_iter().fold(0.0, worse)
}

/// The largest magnitude.
pub fn max_norm<T: Scalar>(matrix: MatRef<T>) -> f64 {
    matrix.iter().map(|value| value.modulus()).fold(0.0, worse)
}
