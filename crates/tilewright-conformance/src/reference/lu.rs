//! LAPACK's test ratios, for factors, solutions and inverses.

use anyhow::{Result, ensure};
use rayon::prelude::*;
use tilewright::{Mat, MatRef, Scalar};

use super::product::{plain, times_vector};
use super::{entry, less, max_norm, one_norm, worse};
use crate::checked::Checked;
use crate::data::{Random, mapped};

/// The ratio that LAPACK's own tests accept.
pub const THRESHOLD: f64 = 30.0;

/// For each row of `P * A`, the row of `A` that it is.
pub fn permutation(rows: usize, pivots: &[usize]) -> Result<Vec<usize>> {
    let mut order: Vec<usize> = (0..rows).collect();
    for (row, &partner) in pivots.iter().enumerate() {
        ensure!((row..rows).contains(&partner), "pivot {row} is {partner}, outside {row}..{rows}");
        order.swap(row, partner);
    }
    Ok(order)
}

/// L and U, from the one matrix that holds both.
pub fn unpack<T: Scalar>(factors: &Mat<T>) -> Result<[Mat<T::Double>; 2]> {
    let (m, n) = factors.shape();
    let lower =
        Mat::from_fn(
            m,
            m.min(n),
            |i, j| if i > j { factors[(i, j)].wide() } else { Scalar::nearest(f64::from(i == j)) },
        )?;
    let upper = Mat::from_fn(m.min(n), n, |i, j| if i <= j { factors[(i, j)].wide() } else { Default::default() })?;
    Ok([lower, upper])
}

/// `‖PA − LU‖₁ / ‖A‖₁`.
fn relative_residual<T: Scalar>(a: &Mat<T>, factors: &Mat<T>, pivots: &[usize]) -> Result<f64> {
    let (m, n) = a.shape();
    ensure!(factors.shape() == (m, n) && pivots.len() == m.min(n), "the factors have the wrong shape");
    let [lower, upper] = unpack(factors)?;
    let order = permutation(m, pivots)?;
    let difference = less(&plain(lower.view(), upper.view())?, |i, j| a[(order[i], j)].wide())?;
    let residual = one_norm(difference.view());
    Ok(if residual == 0.0 { 0.0 } else { residual / one_norm(a.view()) })
}

/// Checks the promise `‖PA − LU‖₁ / (n‖A‖₁u) < 30 max(1, max|U| / max|A|)`.
pub fn check_factors<T: Scalar>(a: &Mat<T>, factors: &Mat<T>, pivots: &[usize]) -> Result<()> {
    let ratio = relative_residual(a, factors, pivots)? / (a.cols().max(1) as f64 * T::U);
    let upper = mapped(factors, |i, j, value| if i <= j { value } else { 0.0 })?;
    let growth = (max_norm(upper.view()) / max_norm(a.view())).max(1.0);
    ensure!(ratio < THRESHOLD * growth, "the residual ratio is {ratio:.3e}, with a growth of {growth:.3e}");
    Ok(())
}

/// Checks `|L| ≤ 1`, which holds only if each pivot was the largest in its column. LAPACK compares complex
/// entries by the sum of their parts' magnitudes, which allows √2.
pub fn check_multipliers<T: Scalar>(factors: &Mat<T>) -> Result<()> {
    let largest_in_row = |i: usize| (0..i.min(factors.cols())).map(|j| factors[(i, j)].modulus()).fold(0.0, worse);
    let largest = (0..factors.rows()).into_par_iter().map(largest_in_row).reduce(|| 0.0, worse);
    ensure!(
        largest <= if T::IS_COMPLEX { std::f64::consts::SQRT_2 * (1.0 + 8.0 * T::U) } else { 1.0 },
        "L has an entry of magnitude {largest}"
    );
    Ok(())
}

/// Checks square factors in O(n²), by comparing `PAx` with `LUx` for a random `x`. Returns
/// `‖PAx − LUx‖₁ / (n‖A‖₁‖x‖₁u)`, which must be under 1: an average over columns leaves less room than the worst one.
pub fn probe_factors<T: Scalar>(a: &Mat<T>, factors: &Mat<T>, pivots: &[usize]) -> Result<f64> {
    let (n, packed) = (a.rows(), factors.view());
    let x = Random::new(2).uniform::<T::Double>(n, 1)?.into_vec();
    let dot = |i, cols: std::ops::Range<usize>, x: &[T::Double]| {
        cols.fold(T::Double::default(), |sum, j| sum + entry(packed, i, j) * x[j])
    };
    let ux: Vec<_> = (0..n).into_par_iter().map(|i| dot(i, i..n, &x)).collect();
    let ax = times_vector(a.view(), &x);
    let order = permutation(n, pivots)?;
    let errors: Vec<f64> =
        (0..n).into_par_iter().map(|i| (ux[i] + dot(i, 0..i, &ux) - ax[order[i]]).modulus()).collect();
    let scale = n as f64 * one_norm(a.view()) * one_norm(MatRef::column(&x)) * T::U;
    let ratio = errors.iter().sum::<f64>() / scale;
    ensure!(ratio < 1.0, "PAx and LUx differ, with a residual ratio of {ratio:.3e}");
    Ok(ratio)
}

/// Checks `‖b − Ax‖₁ / (‖A‖₁‖x‖₁u) < 30` for each right side, and returns the largest such ratio.
pub fn check_solution<T: Scalar>(a: MatRef<T>, x: &Mat<T>, b: &Mat<T>) -> Result<f64> {
    ensure!(x.shape() == b.shape(), "the solution's shape is {:?}, not {:?}", x.shape(), b.shape());
    let residual = less(&plain(a, x.view())?, |i, j| b[(i, j)].wide())?;
    let (norm, mut largest) = (one_norm(a), 0.0);
    for side in 0..b.cols() {
        let residual = one_norm(residual.view().block(0..b.rows(), side..side + 1)?);
        let size = one_norm(x.view().block(0..b.rows(), side..side + 1)?);
        let ratio = if residual == 0.0 { 0.0 } else { residual / norm / size / T::U };
        ensure!(ratio < THRESHOLD, "right side {side} has a residual ratio of {ratio:.3e}");
        largest = worse(largest, ratio);
    }
    Ok(largest)
}

/// `‖b − Ax‖∞ / (√n·u·‖A‖∞‖x‖∞)` for one right side, which refinement brings to 1 or less.
pub fn backward_error<T: Scalar>(a: MatRef<T>, x: &Mat<T>, b: &Mat<T>, side: usize) -> Result<f64> {
    ensure!(x.shape() == b.shape(), "the solution's shape is {:?}, not {:?}", x.shape(), b.shape());
    let n = b.rows();
    let ax = times_vector(a, &(0..n).map(|i| x[(i, side)].wide()).collect::<Vec<_>>());
    let residual = (0..n).map(|i| (ax[i] - b[(i, side)].wide()).modulus()).fold(0.0, worse);
    let size = max_norm(x.view().block(0..n, side..side + 1)?);
    Ok(if residual == 0.0 { 0.0 } else { residual / size / one_norm(a.t()) / ((n as f64).sqrt() * T::U) })
}

/// Checks `‖I − XA‖₁ / (n‖A‖₁‖X‖₁u) < 30`.
pub fn check_inverse<T: Scalar>(a: &Mat<T>, inverse: &Mat<T>) -> Result<()> {
    let residual = less(&plain(inverse.view(), a.view())?, |i, j| Scalar::nearest(f64::from(i == j)))?;
    let condition = one_norm(a.view()) * one_norm(inverse.view());
    let ratio = one_norm(residual.view()) / (a.rows() as f64 * condition * T::U);
    ensure!(ratio < THRESHOLD, "the inverse has a residual ratio of {ratio:.3e}");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::literal;

    #[test]
    fn wrong_factors_and_wrong_pivots_fail() {
        let a = literal::<f64, 2>(&[[1.0, 2.0], [2.0, 6.0]]).unwrap();
        let right = literal(&[[2.0, 6.0], [0.5, -1.0]]).unwrap();
        let wrong = literal(&[[2.0, 6.0], [0.5, -1.000_000_001]]).unwrap();
        assert!(check_factors(&a, &right, &[1, 1]).is_ok() && probe_factors(&a, &right, &[1, 1]).is_ok());
        for (factors, pivots) in [(&wrong, [1, 1]), (&right, [0, 1]), (&right, [2, 1])] {
            assert!(check_factors(&a, factors, &pivots).is_err() && probe_factors(&a, factors, &pivots).is_err());
        }
    }
}
