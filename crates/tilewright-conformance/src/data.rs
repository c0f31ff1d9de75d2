//! Seeded inputs.

use fastrand::Rng;
use rayon::prelude::*;
use tilewright::{Complex, Element, Mat, MatRef, Order, Result, Scalar};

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

    /// Entries whose parts are independent draws.
    fn in_parts<T: Scalar>(
        &mut self,
        rows: usize,
        cols: usize,
        draw: impl Fn(&mut Rng) -> f64 + Sync,
    ) -> Result<Mat<T>> {
        self.matrix(rows, cols, |rng| T::nearest(Complex::new(draw(rng), if T::IS_COMPLEX { draw(rng) } else { 0.0 })))
    }

    /// Entries that are uniform on `[-1, 1)`.
    pub fn uniform<T: Scalar>(&mut self, rows: usize, cols: usize) -> Result<Mat<T>> {
        self.in_parts(rows, cols, signed_unit)
    }

    /// Standard normal entries.
    pub fn normal<T: Scalar>(&mut self, rows: usize, cols: usize) -> Result<Mat<T>> {
        self.in_parts(rows, cols, normal)
    }

    /// Whole numbers from `-most` to `most`.
    pub fn integers<T: Scalar>(&mut self, rows: usize, cols: usize, most: i32) -> Result<Mat<T>> {
        self.in_parts(rows, cols, |rng| rng.i32(-most..=most).into())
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
pub fn literal<T: Scalar, const COLS: usize>(rows: &[[f64; COLS]]) -> Result<Mat<T>> {
    Mat::from_vec(
        rows.as_flattened().iter().map(|&value| T::nearest(value)).collect(),
        rows.len(),
        COLS,
        Order::RowMajor,
    )
}

/// A matrix with `value` everywhere.
pub fn constant<T: Scalar>(rows: usize, cols: usize, value: f64) -> Result<Mat<T>> {
    Mat::from_fn(rows, cols, |_, _| T::nearest(value))
}

/// `scale` times the identity.
pub fn identity<T: Scalar>(n: usize, scale: f64) -> Result<Mat<T>> {
    Mat::from_fn(n, n, |i, j| T::nearest(if i == j { scale } else { 0.0 }))
}

/// `matrix` with each entry `x` at `(i, j)` replaced by `change(i, j, x)`. An imaginary part is scaled as the real part
/// is, but not shifted, so a constant gives a real entry.
pub fn mapped<T: Scalar>(matrix: &Mat<T>, mut change: impl FnMut(usize, usize, f64) -> f64) -> Result<Mat<T>> {
    Mat::from_fn(matrix.rows(), matrix.cols(), |i, j| {
        let old = matrix[(i, j)].to_complex128();
        let mut new = Complex::from(change(i, j, old.re));
        if T::IS_COMPLEX {
            let (moved, shift) = (change(i, j, old.im), change(i, j, 0.0));
            new.im = if moved.to_bits() == shift.to_bits() { 0.0 } else { moved - shift };
        }
        T::nearest(new)
    })
}

/// `matrix` in another type, by rows.
pub fn converted<S: Scalar, T: Scalar>(matrix: MatRef<S>) -> Result<Mat<T>> {
    let values = matrix.iter().map(|value| T::nearest(value.to_complex128())).collect();
    Mat::from_vec(values, matrix.rows(), matrix.cols(), Order::RowMajor)
}

/// The symmetric or Hermitian matrix that has the lower triangle of `matrix`.
pub fn mirrored<T: Scalar>(matrix: &Mat<T>, is_hermitian: bool) -> Result<Mat<T>> {
    Mat::from_fn(matrix.rows(), matrix.cols(), |i, j| match matrix[(i.max(j), i.min(j))] {
        entry if is_hermitian && i == j => T::nearest(entry.to_complex128().re),
        entry if is_hermitian && i < j => entry.conjugate(),
        entry => entry,
    })
}

/// `D * matrix * Dᴴ` for a diagonal D of modulus 1, which keeps the spectrum. A real type has D = I.
pub fn phased<T: Scalar>(matrix: &Mat<T::Real>) -> Result<Mat<T>> {
    let phase = |index: usize| Complex::cis(if T::IS_COMPLEX { index as f64 } else { 0.0 });
    let phases: Vec<_> = (0..matrix.rows().max(matrix.cols())).map(phase).collect();
    Mat::from_fn(matrix.rows(), matrix.cols(), |i, j| {
        T::nearest(phases[i] * phases[j].conj() * matrix[(i, j)].to_complex128().re)
    })
}
