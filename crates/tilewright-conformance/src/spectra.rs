//! Matrices with known singular values, after LAPACK's test families.

use tilewright::{Float, Mat, Result};

use crate::data::Random;

/// Multiplies by a random reflection on the left.
fn reflect(a: &mut Mat<f64>, v: &[f64]) {
    let squares: f64 = v.iter().map(|x| x * x).sum();
    for j in 0..a.cols() {
        let weight = 2.0 * v.iter().enumerate().map(|(i, x)| x * a[(i, j)]).sum::<f64>() / squares;
        v.iter().enumerate().for_each(|(i, x)| a[(i, j)] -= weight * x);
    }
}

/// A dense matrix whose singular values fall evenly on a log scale from `scale` to `scale / condition`. It is positive
/// definite if it `is_symmetric`.
pub fn graded<T: Float>((m, n): (usize, usize), condition: f64, scale: f64, is_symmetric: bool) -> Result<Mat<T>> {
    let (mut random, last) = (Random::new((m * 31 + n) as u64), m.min(n).max(2) as f64 - 1.0);
    let mut a = Mat::from_fn(m, n, |i, j| if i == j { condition.powf(-(i as f64) / last) } else { 0.0 })?;
    for _ in 0..3 {
        let left = random.normal::<f64>(m, 1)?;
        let right = if is_symmetric { left.clone() } else { random.normal(n, 1)? };
        for v in [left, right] {
            reflect(&mut a, v.as_slice());
            a = a.t().to_mat(tilewright::Order::RowMajor)?;
        }
    }
    Mat::from_fn(m, n, |i, j| T::narrow(scale * if is_symmetric { a[(i.max(j), i.min(j))] } else { a[(i, j)] }))
}

/// Pairs of a condition number and a scale: easy, hard, nearly singular, tiny and huge.
pub fn families<T: Float>() -> [(f64, f64); 5] {
    let (u, tiny) = (T::UNIT_ROUNDOFF, T::min_positive_value().widen() / T::UNIT_ROUNDOFF);
    [(2.0, 1.0), ((0.1 / u).sqrt(), 1.0), (0.01 / u, 1.0), (2.0, tiny), (2.0, 1.0 / tiny)]
}
