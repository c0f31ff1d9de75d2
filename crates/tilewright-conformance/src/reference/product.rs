//! References for products.

use anyhow::{Result, ensure};
use rayon::prelude::*;
use tilewright::{Double, Mat, MatRef, Scalar};

use super::{entry, widened, worse};
use crate::checked::Checked;
use crate::data::Random;

/// Multiply-adds that [`Update::worst_error`] spends before it turns from all entries to a sample.
const BUDGET: usize = 1 << 22;
const LEAST_SAMPLES: usize = 64;

/// The fewest sums of `terms` that are worth waking a thread for. A batch has thousands of tiny checks.
fn worth_sharing(terms: usize) -> usize {
    (1usize << 13).div_ceil(terms.max(1))
}

/// A sum of products with about twice the precision of f64.
#[derive(Default)]
struct Sum {
    high: f64,
    low: f64,
}

impl Sum {
    #[inline(always)]
    fn add_product(&mut self, a: f64, b: f64) {
        let product = a * b;
        let sum = self.high + product;
        let moved = sum - self.high;
        self.low += a.mul_add(b, -product) + ((self.high - (sum - moved)) + (product - moved));
        self.high = sum;
    }
}

/// The two parts of such a sum, and the sum of its terms' moduli.
#[derive(Default)]
struct Accumulator {
    parts: [Sum; 2],
    magnitude: f64,
}

impl Accumulator {
    #[inline(always)]
    fn add_product<W: Double>(&mut self, a: W, b: W) {
        let ([real, imaginary], (a_re, a_im), (b_re, b_im)) = (&mut self.parts, a.parts(), b.parts());
        real.add_product(a_re, b_re);
        if W::IS_COMPLEX {
            real.add_product(-a_im, b_im);
            imaginary.add_product(a_re, b_im);
            imaginary.add_product(a_im, b_re);
        }
        self.magnitude += a.modulus() * b.modulus();
    }

    fn high_and_low<W: Double>(&self) -> [W; 2] {
        let [real, imaginary] = &self.parts;
        [W::from_parts(real.high, imaginary.high), W::from_parts(real.low, imaginary.low)]
    }
}

/// The inputs of `alpha * a * b + beta * c`.
#[derive(Clone, Copy)]
pub struct Update<'a, T> {
    alpha: T,
    a: MatRef<'a, T>,
    b: MatRef<'a, T>,
    addend: Option<(T, MatRef<'a, T>)>,
    budget: usize,
}

impl<'a, T: Scalar> Update<'a, T> {
    /// `a * b`.
    pub fn product(a: MatRef<'a, T>, b: MatRef<'a, T>) -> Self {
        Self { alpha: T::one(), a, b, addend: None, budget: BUDGET }
    }

    /// `alpha * a * b + beta * c`. With `beta = 0`, `c` may hold anything.
    pub fn scaled(self, alpha: T, beta: T, c: MatRef<'a, T>) -> Self {
        Self { alpha, addend: (!beta.is_zero()).then_some((beta, c)), ..self }
    }

    /// Sets how many multiply-adds [`worst_error`](Self::worst_error) may spend.
    pub fn sampling(self, budget: usize) -> Self {
        Self { budget, ..self }
    }

    /// The error of one entry, in units of `u * (|alpha||a||b| + |beta||c|)`.
    pub fn error_at(&self, actual: MatRef<T>, i: usize, j: usize) -> f64 {
        let mut dot = Accumulator::default();
        (0..self.a.cols()).for_each(|p| dot.add_product(entry(self.a, i, p), entry(self.b, p, j)));
        let (beta, old) = self.addend.map_or(Default::default(), |(beta, c)| (beta.wide(), entry(c, i, j)));
        let (mut error, alpha, [high, low]) = (Accumulator::default(), self.alpha.wide(), dot.high_and_low());
        for (x, y) in [(alpha, high), (alpha, low), (beta, old), (-T::one().wide(), entry(actual, i, j))] {
            error.add_product(x, y);
        }
        let [high, low] = error.high_and_low::<T::Double>();
        let (error, scale) = ((high + low).modulus(), alpha.modulus() * dot.magnitude + (beta * old).modulus());
        if error == 0.0 { 0.0 } else { error / scale / T::U }
    }

    /// The largest [error](Self::error_at) and its place: over all entries of a small product, and over the corners
    /// and a fixed sample of a large one.
    pub fn worst_error(&self, actual: MatRef<T>) -> (f64, (usize, usize)) {
        let (m, n) = actual.shape();
        let samples = (self.budget / self.a.cols().max(1)).max(LEAST_SAMPLES);
        let places: Vec<_> = if m * n <= samples {
            (0..m * n).map(|index| (index / n, index % n)).collect()
        } else {
            let mut random = Random::new(0);
            let corners = [(0, 0), (0, n - 1), (m - 1, 0), (m - 1, n - 1)];
            corners.into_iter().chain((0..samples).map(|_| (random.index(..m), random.index(..n)))).collect()
        };
        let errors = places
            .into_par_iter()
            .with_min_len(worth_sharing(self.a.cols()))
            .map(|(i, j)| (self.error_at(actual, i, j), (i, j)));
        errors.reduce(|| (0.0, (0, 0)), |a, b| if a.0 > b.0 || a.0.is_nan() { a } else { b })
    }

    /// Checks the promised bound on the entries that [`worst_error`](Self::worst_error) visits, then every row and
    /// column as a whole. Returns the worst error.
    pub fn check(&self, actual: MatRef<T>) -> Result<f64> {
        let shape = (self.a.rows(), self.b.cols());
        ensure!(actual.shape() == shape, "the shape is {:?}, not {shape:?}", actual.shape());
        let ((error, place), bound) = (self.worst_error(actual), T::product_bound(self.a.cols()));
        ensure!(
            error <= bound,
            "entry {place:?} is {:?}: off by {error:.3e} u, over {bound}",
            actual.get(place.0, place.1)
        );
        self.check_weighted_rows(actual)?;
        Ok(error)
    }

    /// Freivalds' check: both sides times a random vector. It sees every entry, for the cost of reading them.
    fn check_weighted_rows(&self, actual: MatRef<T>) -> Result<()> {
        let (k, n) = self.b.shape();
        let weights = Random::new(1).uniform::<f64>(n, 1)?;
        let weights: Vec<_> =
            weights.as_slice().iter().map(|w| (Scalar::nearest(w + 1f64.copysign(*w)), w.abs() + 1.0)).collect();
        let product = apply(self.a, &apply(self.b, &weights));
        let (beta, old) = self.addend.map_or(Default::default(), |(beta, c)| (beta.wide(), Some(apply(c, &weights))));
        // The promise, plus the rounding of this check's own sums.
        let tolerance = T::product_bound(k) * T::U + (k + 2 * n + 4) as f64 * f64::U;
        for (row, (found, _)) in apply(actual, &weights).into_iter().enumerate() {
            let (old, alpha) = (old.as_ref().map_or(Default::default(), |old| old[row]), self.alpha.wide());
            let (wanted, scale) =
                (alpha * product[row].0 + beta * old.0, alpha.modulus() * product[row].1 + beta.modulus() * old.1);
            ensure!(
                (found - wanted).modulus() <= tolerance * scale,
                "row {row} has a weighted sum of {found:?}, not {wanted:?}"
            );
        }
        Ok(())
    }
}

/// `(matrix * x, |matrix| * bound)` for a vector of `(x, bound)` pairs.
pub(super) fn apply<T: Scalar>(matrix: MatRef<T>, vector: &[(T::Double, f64)]) -> Vec<(T::Double, f64)> {
    let row_times_vector = |i| {
        vector.iter().enumerate().fold((T::Double::default(), 0.0), |(sum, magnitude), (j, &(x, bound))| {
            let entry = entry(matrix, i, j);
            (sum + entry * x, magnitude + entry.modulus() * bound)
        })
    };
    (0..matrix.rows()).into_par_iter().with_min_len(worth_sharing(vector.len())).map(row_times_vector).collect()
}

/// `matrix * x`.
pub(super) fn times_vector<T: Scalar>(matrix: MatRef<T>, x: &[T::Double]) -> Vec<T::Double> {
    apply(matrix, &x.iter().map(|&value| (value, 0.0)).collect::<Vec<_>>()).into_iter().map(|pair| pair.0).collect()
}

/// `a * b` by the textbook loops in f64. It is exact on small whole numbers, and follows IEEE on Inf and NaN.
#[inline(never)]
pub fn plain<T: Scalar>(a: MatRef<T>, b: MatRef<T>) -> Result<Mat<T::Double>> {
    let (a, b, (k, n)) = (widened(a)?, widened(b)?, b.shape());
    let mut c = Mat::zeros(a.rows(), n)?;
    if k > 0 && n > 0 {
        c.as_mut_slice().par_chunks_mut(n).zip(a.as_slice().par_chunks(k)).for_each(|(sums, a_row)| {
            for (factor, b_row) in a_row.iter().zip(b.as_slice().chunks(n)) {
                sums.iter_mut().zip(b_row).for_each(|(sum, value)| *sum += *factor * *value);
            }
        });
    }
    Ok(c)
}

/// The largest magnitude in `a - b`.
pub fn largest_difference<T: Scalar>(a: MatRef<T>, b: MatRef<T>) -> f64 {
    a.iter().zip(b.iter()).map(|(a, b)| (a.wide() - b.wide()).modulus()).fold(0.0, worse)
}

#[cfg(test)]
mod tests {
    use tilewright::Complex;

    use super::*;
    use crate::data::mapped;

    #[test]
    fn one_wrong_entry_fails_the_check_even_outside_the_sample() {
        let mut random = Random::new(3);
        let (a, b) = (random.uniform::<f64>(500, 400).unwrap(), random.uniform::<f64>(400, 500).unwrap());
        let (update, right) = (Update::product(a.view(), b.view()), plain(a.view(), b.view()).unwrap());
        update.check(right.view()).unwrap();
        for error in [1e-6, f64::NAN] {
            let wrong = mapped(&right, |i, j, value| if (i, j) == (123, 321) { value + error } else { value }).unwrap();
            assert!(update.check(wrong.view()).is_err());
        }
    }

    #[test]
    fn a_wrong_imaginary_part_fails_the_check() {
        let (a, b) = ([Complex::new(1.0, 2.0)], [Complex::new(3.0, 4.0)]);
        let update = Update::product(MatRef::column(&a), MatRef::column(&b));
        let passes = |im| update.check(MatRef::column(&[Complex::new(-5.0, im)])).is_ok();
        assert_eq!([10.0, -10.0, 10.0 + 1e-12].map(passes), [true, false, false]);
    }

    #[test]
    fn the_error_is_counted_in_units_of_roundoff() {
        let (one, result) = ([1f32], [1.0 + 4.0 * f32::EPSILON]);
        assert_eq!(
            Update::product(MatRef::column(&one), MatRef::column(&one)).error_at(MatRef::column(&result), 0, 0),
            8.0
        );
    }
}
