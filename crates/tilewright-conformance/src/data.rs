//! Seeded inputs.

use fastrand::Rng;
use rayon::prelude::*;
use tilewright::{Element, Float, Mat, Order, Result};

/// A source of matrices that is the same on every run.
pub struct Random(Rng);

impl Random {
    /// The sequence with this seed.
    pub fn new(seed: u64) -> Self {
        Self(Rng::with_seed(seed))
    }

    /// A number in the range.
    pub fn index(&mut self, range: impl std::ops::RangeBounds<usize>) -> usize {
        self.0.usize(range)
    }

    /// One of `choices`.
    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.index(..choices.len())]
    }

    /// A size from 1 to `most`, with each order of magnitude equally likely.
    pub fn size(&mut self, most: usize) -> usize {
        ((most as f64 + 1.0).powf(self.0.f64()) as usize).clamp(1, most)
    }

    /// A row-major matrix of independent draws.
    pub fn matrix<T: Element>(
        &mut self,
        rows: usize,
        cols: usize,
        draw: impl Fn(&mut Rng) -> T + Sync,
    ) -> Result<Mat<T>> {
        const CHUNK: usize = 1 << 16;
        let (seed, mut matrix) = (self.0.u64(..), Mat::zeros(rows, cols)?);
        matrix.as_mut_slice().par_chunks_mut(CHUNK).enumerate().for_each(|(index, chunk)| {
            let mut rng = Rng::with_seed(Rng::with_seed(seed ^ index as u64).u64(..));
            chunk.fill_with(|| draw(&mut rng));
        });
        Ok(matrix)
    }

    /// Entries that are uniform on `[-1, 1)`.
    pub fn uniform<T: Float>(&mut self, rows: usize, cols: usize) -> Result<Mat<T>> {
        self.matrix(rows, cols, |rng| T::narrow(signed_unit(rng)))
    }

    /// Standard normal entries.
    pub fn normal<T: Float>(&mut self, rows: usize, cols: usize) -> Result<Mat<T>> {
        self.matrix(rows, cols, |rng| T::narrow(normal(rng)))
    }

    /// Whole numbers from `-most` to `most`.
    pub fn integers<T: Float>(&mut self, rows: usize, cols: usize, most: i32) -> Result<Mat<T>> {
        self.matrix(rows, cols, |rng| T::narrow(rng.i32(-most..=most).into()))
    }
}

/// A multiple of 2^-52 that is uniform on `[-1, 1)`.
pub fn signed_unit(rng: &mut Rng) -> f64 {
    (rng.i64(..) >> 11) as f64 / (1u64 << 52) as f64
}

/// A standard normal draw, by the Box-Muller transform.
pub fn normal(rng: &mut Rng) -> f64 {
    (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (std::f64::consts::TAU * rng.f64()).cos()
}

/// A matrix written out row by row.
pub fn literal<T: Float, const COLS: usize>(rows: &[[f64; COLS]]) -> Result<Mat<T>> {
    Mat::from_vec(
        rows.as_flattened().iter().map(|&value| T::narrow(value)).collect(),
        rows.len(),
        COLS,
        Order::RowMajor,
    )
}

/// A matrix with `value` everywhere.
pub fn constant<T: Float>(rows: usize, cols: usize, value: f64) -> Result<Mat<T>> {
    Mat::from_fn(rows, cols, |_, _| T::narrow(value))
}

/// `scale` times the identity.
pub fn identity<T: Float>(n: usize, scale: f64) -> Result<Mat<T>> {
    Mat::from_fn(n, n, |i, j| T::narrow(if i == j { scale } else { 0.0 }))
}

/// `matrix` with each entry `x` at `(i, j)` replaced by `change(i, j, x)`.
pub fn mapped<T: Float>(matrix: &Mat<T>, mut change: impl FnMut(usize, usize, f64) -> f64) -> Result<Mat<T>> {
    Mat::from_fn(matrix.rows(), matrix.cols(), |i, j| T::narrow(change(i, j, matrix[(i, j)].widen())))
}
