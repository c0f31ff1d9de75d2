//! LAPACK's test ratios for Cholesky and QR factors.

use anyhow::{Result, ensure};
use tilewright::{Mat, MatRef, Scalar};

use super::lu::THRESHOLD;
use super::product::{plain, times_vector};
use super::{entry, less, one_norm};
use crate::checked::Checked;
use crate::data::Random;

/// `‖product − a‖₁ / (order·‖a‖₁·u)`, which must be under 30.
fn check_ratio<T: Scalar>(name: &str, product: &Mat<T::Double>, a: MatRef<T>, order: usize) -> Result<()> {
    ensure!(product.shape() == a.shape(), "{name} has the shape {:?}", product.shape());
    let residual = one_norm(less(product, |i, j| entry(a, i, j))?.view());
    let ratio = if residual == 0.0 { 0.0 } else { residual / one_norm(a) / order as f64 / T::U };
    ensure!(ratio < THRESHOLD, "{name} has a residual ratio of {ratio:.3e}");
    Ok(())
}

fn check_upper<T: Scalar>(r: MatRef<T>) -> Result<()> {
    let is_clear = |i: usize| (0..i.min(r.cols())).all(|j| r.get(i, j).is_some_and(|entry| entry.is_zero()));
    ensure!((0..r.rows()).all(is_clear), "a triangle has an entry on its other side");
    Ok(())
}

/// Checks `L * Lᴴ` against `a`, and that L is a lower triangle.
pub fn check_cholesky<T: Scalar>(a: &Mat<T>, lower: &Mat<T>) -> Result<()> {
    check_upper(lower.t())?;
    check_ratio("L * Lᴴ", &plain(lower.view(), lower.view().adjoint())?, a.view(), a.rows())
}

/// Checks `Q * R` against `a`, that R is an upper triangle, and that the columns of Q are orthonormal.
pub fn check_qr<T: Scalar>(a: &Mat<T>, q: &Mat<T>, r: &Mat<T>) -> Result<()> {
    // In a very tall matrix, LAPACK's factor m would allow errors near 1.
    let order = a.rows().min(a.cols() + 64);
    check_upper(r.view())?;
    check_ratio("Q * R", &plain(q.view().block(0..q.rows(), 0..r.rows())?, r.view())?, a.view(), order)?;
    check_ratio(
        "Qᴴ * Q",
        &plain(q.view().adjoint(), q.view())?,
        crate::data::identity::<T>(q.cols(), 1.0)?.view(),
        order.max(q.cols()),
    )
}

/// Compares `A * x` for a random `x` with what `factors` makes of it, in O(n²). The ratio must be under 1.
fn probe<T: Scalar>(a: &Mat<T>, factors: impl FnOnce(&[T::Double]) -> Vec<T::Double>) -> Result<f64> {
    let x = Random::new(2).uniform::<T::Double>(a.cols(), 1)?.into_vec();
    let ax = times_vector(a.view(), &x);
    let error: f64 = factors(&x).iter().zip(ax).map(|(found, wanted)| (*found - wanted).modulus()).sum();
    let order = a.rows().min(a.cols() + 64).clamp(30, 300) as f64;
    let ratio = error / (order * one_norm(a.view()) * one_norm(MatRef::column(&x)) * T::U);
    ensure!(ratio < 1.0, "the factors have a residual ratio of {ratio:.3e}");
    Ok(ratio)
}

/// Checks the lower triangle of `factor` in O(n²), and returns the ratio.
pub fn probe_cholesky<T: Scalar>(a: &Mat<T>, factor: &Mat<T>) -> Result<f64> {
    let n = a.rows();
    // The triangle is walked in the order that it is stored in.
    let is_by_rows = factor.order() == tilewright::Order::RowMajor;
    let for_each = |visit: &mut dyn FnMut(usize, usize, T::Double)| {
        for (line, values) in factor.as_slice().chunks(n).enumerate() {
            for place in if is_by_rows { 0..line + 1 } else { line..n } {
                visit(line.max(place), line.min(place), values[place].wide());
            }
        }
    };
    probe(a, |x| {
        let (mut y, mut z) = (vec![T::Double::default(); n], vec![T::Double::default(); n]);
        for_each(&mut |i, j, entry| y[j] += entry.conjugate() * x[i]);
        for_each(&mut |i, j, entry| z[i] += entry * y[j]);
        z
    })
}

/// The same for LAPACK's packed QR factors, stored by columns, of a matrix that is not wide.
pub fn probe_qr<T: Scalar>(a: &Mat<T>, packed: &Mat<T>, tau: &[T]) -> Result<f64> {
    ensure!(
        (packed.order() == tilewright::Order::ColMajor || a.cols() == 1) && tau.len() == a.cols(),
        "the factors have the wrong layout"
    );
    let columns = || packed.as_slice().chunks(a.rows()).enumerate();
    probe(a, |x| {
        let mut y = vec![T::Double::default(); a.rows()];
        for (j, column) in columns() {
            y.iter_mut().zip(&column[..=j]).for_each(|(sum, entry)| *sum += entry.wide() * x[j]);
        }
        for (j, column) in columns().rev() {
            let dot = y[j + 1..].iter().zip(&column[j + 1..]).fold(y[j], |sum, (y, v)| sum + *y * v.wide().conjugate());
            y[j] -= tau[j].wide() * dot;
            y[j + 1..].iter_mut().zip(&column[j + 1..]).for_each(|(y, v)| *y -= tau[j].wide() * dot * v.wide());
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
