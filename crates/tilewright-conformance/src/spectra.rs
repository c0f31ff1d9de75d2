//! Matrices with known singular values, after LAPACK's test families.

use tilewright::{Double, Mat, Result, Scalar};

use crate::checked::Checked;
use crate::data::{Random, mirrored};

/// Multiplies by a random reflection on the left.
fn reflect<W: Double>(a: &mut Mat<W>, v: &[W]) {
    let squares: f64 = v.iter().map(|x| x.to_complex128().norm_sqr()).sum();
    for j in 0..a.cols() {
        let dot = v.iter().enumerate().fold(W::zero(), |sum, (i, x)| sum + x.conjugate() * a[(i, j)]);
        let weight = W::nearest(dot.to_complex128() * 2.0 / squares);
        v.iter().enumerate().for_each(|(i, x)| a[(i, j)] -= weight * *x);
    }
}

/// A dense matrix whose singular values fall evenly on a log scale from `scale` to `scale / condition`. It is positive
/// definite if it `is_hermitian`.
pub fn graded<T: Scalar>((m, n): (usize, usize), condition: f64, scale: f64, is_hermitian: bool) -> Result<Mat<T>> {
    let (mut random, last) = (Random::new((m * 31 + n) as u64), m.min(n).max(2) as f64 - 1.0);
    let mut a =
        Mat::from_fn(m, n, |i, j| T::Double::nearest(if i == j { condition.powf(-(i as f64) / last) } else { 0.0 }))?;
    for _ in 0..3 {
        let left = random.normal::<T::Double>(m, 1)?;
        let right = if is_hermitian { left.clone() } else { random.normal(n, 1)? };
        for v in [left, right] {
            reflect(&mut a, v.as_slice());
            a = a.view().adjoint().to_mat(tilewright::Order::RowMajor)?;
        }
    }
    let a = if is_hermitian { mirrored(&a, true)? } else { a };
    Mat::from_fn(m, n, |i, j| T::nearest(a[(i, j)].to_complex128() * scale))
}

/// Pairs of a condition number and a scale: easy, hard, nearly singular, tiny and huge.
pub fn families<T: Scalar>() -> [(f64, f64); 5] {
    let (u, tiny) = (T::U, T::least_normal() / T::U);
    [(2.0, 1.0), ((0.1 / u).sqrt(), 1.0), (0.01 / u, 1.0), (2.0, tiny), (2.0, 1.0 / tiny)]
}
