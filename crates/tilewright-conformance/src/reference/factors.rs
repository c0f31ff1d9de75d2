//! LAPACK's test ratios for Cholesky and QR factors.

use anyhow::{Result, ensure};
use tilewright::{Float, Mat, MatRef};

use super::lu::THRESHOLD;
use super::one_norm;
use super::product::{apply, plain};
use crate::data::{Random, mapped};

/// `‖product − a‖₁ / (order·‖a‖₁·u)`, which must be under 30.
fn check_ratio<T: Float>(name: &str, product: &Mat<f64>, a: MatRef<T>, order: usize) -> Result<()> {
    ensure!(product.shape() == a.shape(), "{name} has the shape {:?}", product.shape());
    let residual = one_norm(mapped(product, |i, j, x| x - a.get(i, j).map_or(f64::NAN, T::widen))?.view());
    let ratio = if residual == 0.0 { 0.0 } else { residual / one_norm(a) / order as f64 / T::UNIT_ROUNDOFF };
    ensure!(ratio < THRESHOLD, "{name} has a residual ratio of {ratio:.3e}");
    Ok(())
}

fn check_upper<T: Float>(r: MatRef<T>) -> Result<()> {
    let is_clear = |i: usize| (0..i.min(r.cols())).all(|j| r.get(i, j).is_some_and(|entry| entry.is_zero()));
    ensure!((0..r.rows()).all(is_clear), "a triangle has an entry on its other side");
    Ok(())
}

/// Checks `L * Lᵀ` against `a`, and that L is a lower triangle.
pub fn check_cholesky<T: Float>(a: &Mat<T>, lower: &Mat<T>) -> Result<()> {
    check_upper(lower.t())?;
    check_ratio("L * Lᵀ", &plain(lower.view(), lower.t())?, a.view(), a.rows())
}

/// Checks `Q * R` against `a`, that R is an upper triangle, and that the columns of Q are orthonormal.
pub fn check_qr<T: Float>(a: &Mat<T>, q: &Mat<T>, r: &Mat<T>) -> Result<()> {
    // In a very tall matrix, LAPACK's factor m would allow errors near 1.
    let order = a.rows().min(a.cols() + 64);
    check_upper(r.view())?;
    check_ratio("Q * R", &plain(q.view().block(0..q.rows(), 0..r.rows())?, r.view())?, a.view(), order)?;
    check_ratio(
        "Qᵀ * Q",
        &plain(q.t(), q.view())?,
        crate::data::identity::<T>(q.cols(), 1.0)?.view(),
        order.max(q.cols()),
    )
}

/// Compares `A * x` for a random `x` with what `factors` makes of it, in O(n²). The ratio must be under 1.
fn probe<T: Float>(a: &Mat<T>, factors: impl FnOnce(&[f64]) -> Vec<f64>) -> Result<f64> {
    let x = Random::new(2).uniform::<f64>(a.cols(), 1)?.into_vec();
    let ax = apply(a.view(), &x.iter().map(|&value| (value, 0.0)).collect::<Vec<_>>());
    let error: f64 = factors(&x).iter().zip(ax).map(|(found, wanted)| (found - wanted.0).abs()).sum();
    let order = a.rows().min(a.cols() + 64).clamp(30, 300) as f64;
    let ratio = error / (order * one_norm(a.view()) * one_norm(MatRef::column(&x)) * T::UNIT_ROUNDOFF);
    ensure!(ratio < 1.0, "the factors have a residual ratio of {ratio:.3e}");
    Ok(ratio)
}

/// Checks the lower triangle of `factor` in O(n²), and returns the ratio.
pub fn probe_cholesky<T: Float>(a: &Mat<T>, factor: &Mat<T>) -> Result<f64> {
    let n = a.rows();
    // The triangle is walked in the order that it is stored in.
    let is_by_rows = factor.order() == tilewright::Order::RowMajor;
    let for_each = |visit: &mut dyn FnMut(usize, usize, f64)| {
        for (line, values) in factor.as_slice().chunks(n).enumerate() {
            for place in if is_by_rows { 0..line + 1 } else { line..n } {
                visit(line.max(place), line.min(place), values[place].widen());
            }
        }
    };
    probe(a, |x| {
        let (mut y, mut z) = (vec![0.0; n], vec![0.0; n]);
        for_each(&mut |i, j, entry| y[j] += entry * x[i]);
        for_each(&mut |i, j, entry| z[i] += entry * y[j]);
        z
    })
}

/// The same for LAPACK's packed QR factors, stored by columns, of a matrix that is not wide.
pub fn probe_qr<T: Float>(a: &Mat<T>, packed: &Mat<T>, tau: &[T]) -> Result<f64> {
    ensure!(
        (packed.order() == tilewright::Order::ColMajor || a.cols() == 1) && tau.len() == a.cols(),
        "the factors have the wrong layout"
    );
    let columns = || packed.as_slice().chunks(a.rows()).enumerate();
    probe(a, |x| {
        let mut y = vec![0.0; a.rows()];
        for (j, column) in columns() {
            y.iter_mut().zip(&column[..=j]).for_each(|(sum, entry)| *sum += entry.widen() * x[j]);
        }
        for (j, column) in columns().rev() {
            let dot = y[j] + y[j + 1..].iter().zip(&column[j + 1..]).map(|(y, v)| y * v.widen()).sum::<f64>();
            y[j] -= tau[j].widen() * dot;
            y[j + 1..].iter_mut().zip(&column[j + 1..]).for_each(|(y, v)| *y -= tau[j].widen() * dot * v.widen());
        }
        y
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::literal;

    #[test]
    fn slightly_wrong_factors_fail() {
        let by_columns = |matrix: Mat<f64>| matrix.view().to_mat(tilewright::Order::ColMajor).unwrap();
        let (a, column) = (literal::<f64, 2>(&[[4.0, 2.0], [2.0, 10.0]]).unwrap(), literal(&[[3.0], [4.0]]).unwrap());
        for (error, is_right) in [(0.0, true), (1e-11, false)] {
            let lower = literal(&[[2.0, 0.0], [1.0, 3.0 + error]]).unwrap();
            assert_eq!([check_cholesky(&a, &lower).is_ok(), probe_cholesky(&a, &lower).is_ok()], [is_right; 2]);
            let (q, r) = (literal(&[[-0.6], [error - 0.8]]).unwrap(), literal(&[[-5.0]]).unwrap());
            assert_eq!(check_qr(&column, &q, &r).is_ok(), is_right);
            assert_eq!(
                probe_qr(&column, &by_columns(literal(&[[-5.0], [0.5 + error]]).unwrap()), &[1.6]).is_ok(),
                is_right
            );
        }
    }
}
