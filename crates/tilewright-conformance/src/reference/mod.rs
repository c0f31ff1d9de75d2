//! Slow and plain arithmetic that results are judged against. Each check fails on NaN.

pub mod factors;
pub mod grid;
pub mod lu;
pub mod moments;
pub mod product;
pub mod window;

use anyhow::{Result, bail, ensure};
use tilewright::{Element, Float, Mat, MatRef};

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

/// A row-major copy in f64.
pub fn widened<T: Float>(matrix: MatRef<T>) -> Result<Mat<f64>> {
    Ok(Mat::from_vec(matrix.iter().map(T::widen).collect(), matrix.rows(), matrix.cols(), tilewright::Order::RowMajor)?)
}

/// The largest sum of magnitudes in a column.
pub fn one_norm<T: Float>(matrix: MatRef<T>) -> f64 {
    let mut sums = vec![0.0; matrix.cols()];
    matrix.iter().zip((0..matrix.cols()).cycle()).for_each(|(value, col)| sums[col] += value.widen().abs());
    sums.into_iter().fold(0.0, worse)
}

/// The largest magnitude.
pub fn max_norm<T: Float>(matrix: MatRef<T>) -> f64 {
    matrix.iter().map(|value| value.widen().abs()).fold(0.0, worse)
}
