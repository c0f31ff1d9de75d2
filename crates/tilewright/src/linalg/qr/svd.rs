//! The solution of least norm of a square system that may be singular, on the host, by the method of Golub, Kahan and
//! Reinsch. No singular vector is formed: each transformation is applied to the right sides or to the solution.

use super::geqrf::reflect;
use super::reflectors::Reflectors;
use crate::core::ViewsMut;
use crate::core::alloc::out_of_memory;
use crate::core::complex::Arithmetic;
use crate::core::primitive::{BlockReflector, QrPanel};
use crate::core::summary::{frexp, ldexp};
use crate::exec::stage::Exec;
use crate::{DeviceMat, Double, Error, Mat, Result};

/// LAPACK allows about as many.
const MOST_SWEEPS_PER_VALUE: usize = 40;

/// A plane rotation, as its cosine and its sine.
#[derive(Clone, Copy)]
struct Rotation(f64, f64);

impl Rotation {
    /// The rotation that turns `(x, y)` into `(length, 0)`, and that length.
    fn clearing(x: f64, y: f64) -> (Self, f64) {
        let length = x.hypot(y);
        (if length == 0.0 { Self(1.0, 0.0) } else { Self(x / length, y / length) }, length)
    }

    fn turn(self, x: f64, y: f64) -> (f64, f64) {
        (self.0 * x + self.1 * y, self.0 * y - self.1 * x)
    }

    fn turn_rows<T: Double>(self, b: &mut Mat<T>, first: usize, second: usize) {
        let sides = b.cols();
        let rows = b.as_mut_slice().get_disjoint_mut([first, second].map(|row| row * sides..(row + 1) * sides));
        let [first, second] = rows.expect("two rows of the matrix").map(bytemuck::cast_slice_mut::<T, f64>);
        first.iter_mut().zip(second).for_each(|(x, y)| (*x, *y) = self.turn(*x, *y));
    }
}

/// Overwrites `b` with the solution for a finite `a`, whose singular values count as zero up to `rcond` times the
/// largest. It gives the rank, and adds the squares of what cannot be fitted to `residuals`. `exec` is the CPU's.
pub(super) fn solve<T: Double>(
    exec: &Exec,
    mut a: Mat<T>,
    b: &mut Mat<T>,
    rcond: f64,
    residuals: &mut [f64],
) -> Result<usize> {
    let (n, sides) = b.shape();
    let exponent = frexp(a.as_slice().iter().fold(0.0, |most: f64, value| most.max(value.largest_part()))).1;
    a.as_mut_slice().iter_mut().for_each(|value| *value = value.map_parts(|part| ldexp(part, -exponent)));
    let grams = bidiagonalise(exec, a.members_mut(1), b.members_mut(1))?;
    let mut diagonal: Vec<_> = (0..n).map(|i| a[(i, i)].parts().0).collect();
    let above = (1..n).map(|i| a[(i - 1, i)].parts().0).collect();
    let turns = diagonalise(&mut diagonal, above, rcond, b)?;

    let least = rcond * diagonal.iter().fold(0.0, |most: f64, value| most.max(value.abs()));
    for (value, row) in diagonal.iter().zip(b.as_mut_slice().chunks_mut(sides.max(1))) {
        for (entry, residual) in row.iter_mut().zip(&mut *residuals) {
            *residual += if value.abs() > least { 0.0 } else { entry.modulus().powi(2) };
            *entry =
                if value.abs() > least { entry.map_parts(|part| ldexp(part, -exponent) / value) } else { T::zero() };
        }
    }
    turns.into_iter().rev().for_each(|(row, Rotation(cos, sin))| Rotation(cos, -sin).turn_rows(b, row, row + 1));
    let right = Reflectors { packed: a.members(1).t().block(1..n, 0..n - 1), grams: grams.members(1) };
    right.conj_if(true).apply(exec, false, b.members_mut(1).split_rows(1).1)?;
    Ok(diagonal.iter().filter(|value| value.abs() > least).count())
}

/// The two diagonals come out real. It leaves the vectors of the reflections on the right in the rows of `a`, and gives their G.
#[doc(alias = "gebrd")]
fn bidiagonalise<T: Double>(exec: &Exec, mut a: ViewsMut<T>, mut b: ViewsMut<T>) -> Result<DeviceMat<T>> {
    let (engine, (n, sides)) = (exec.engine(), b.shape());
    let (mut vector, mut grams, mut room) =
        (exec.allocate(n, 1)?, exec.allocate(n - 1, 1)?, exec.allocate(1, n.max(sides))?);
    let mut tau = exec.allocate(1, 1)?;
    let mut clear_column = |matrix: ViewsMut<T>, others: Option<ViewsMut<T>>, mut gram: ViewsMut<T>| {
        let (mut vectors, (factors, rest)) =
            (vector.members_mut(1).split_rows(matrix.shape().0).0, matrix.split_cols(1));
        let block = Some(BlockReflector { vectors: vectors.view_mut(), gram: gram.view_mut() });
        engine.of().qr_panel(QrPanel { source: None, factors, taus: tau.members_mut(1), block })?;
        reflect(engine, (vectors.view(), gram.view()), true, rest, room.members_mut(1))?;
        others
            .map_or(Ok(()), |others| reflect(engine, (vectors.view(), gram.view()), true, others, room.members_mut(1)))
    };
    for j in 0..n - 1 {
        let mut gram = grams.members_mut(1).block(j..j + 1, 0..1);
        clear_column(a.view_mut().block(j..n, j..n), Some(b.view_mut().split_rows(j).1), gram.view_mut())?;
        clear_column(a.view_mut().block(j..n, j + 1..n).t(), None, gram)?;
    }
    let mut gram = exec.allocate(1, 1)?;
    clear_column(a.block(n - 1..n, n - 1..n), Some(b.split_rows(n - 1).1), gram.members_mut(1))?;
    Ok(grams)
}

/// Brings a bidiagonal matrix to its singular values, up to sign. It applies the rotations on the left to `b`, and gives
/// those on the right, each with the first of its two columns.
#[doc(alias = "bdsqr")]
fn diagonalise<T: Double>(
    d: &mut [f64],
    mut e: Vec<f64>,
    rcond: f64,
    b: &mut Mat<T>,
) -> Result<Vec<(usize, Rotation)>> {
    let norm = d.iter().chain(&e).fold(0.0, |most: f64, value| most.max(value.abs()));
    let negligible = norm * rcond.clamp(f64::EPSILON.powi(2), f64::EPSILON) / 16.0;
    let (mut turns, mut last) = (Vec::new(), d.len() - 1);
    for _ in 0..=MOST_SWEEPS_PER_VALUE * d.len() {
        let is_split = |i: usize| e[i - 1].abs() <= negligible.max(f64::EPSILON / 2.0 * (d[i - 1].abs() + d[i].abs()));
        let Some(unfinished) = (1..=last).rfind(|&i| !is_split(i)) else { return Ok(turns) };
        last = unfinished;
        let first = (1..last).rfind(|&i| is_split(i)).unwrap_or(0);
        if first > 0 {
            e[first - 1] = 0.0;
        }
        if let Some(zero) = (first..last).rfind(|&i| d[i].abs() <= negligible) {
            // The rest of a row with a zero on the diagonal is chased off to the right.
            let mut bulge = std::mem::take(&mut e[zero]);
            d[zero] = 0.0;
            for i in zero + 1..=last {
                let left;
                (left, d[i]) = Rotation::clearing(d[i], bulge);
                left.turn_rows(b, i, zero);
                if i < last {
                    (e[i], bulge) = left.turn(e[i], 0.0);
                }
            }
            continue;
        }
        turns.try_reserve(last - first).map_err(|_| out_of_memory::<(usize, Rotation)>(turns.len(), 2))?;
        let shift = least_singular_value(d[last - 1], e[last - 1], d[last]);
        let (mut x, mut bulge) = ((d[first].abs() - shift) * (d[first].signum() + shift / d[first]), e[first]);
        for i in first..last {
            let (right, length) = Rotation::clearing(x, bulge);
            if i > first {
                e[i - 1] = length;
            }
            ((d[i], e[i]), (bulge, d[i + 1])) = (right.turn(d[i], e[i]), right.turn(0.0, d[i + 1]));
            let left;
            (left, d[i]) = Rotation::clearing(d[i], bulge);
            (e[i], d[i + 1]) = left.turn(e[i], d[i + 1]);
            if i + 1 < last {
                (bulge, e[i + 1]) = left.turn(0.0, e[i + 1]);
            }
            x = e[i];
            left.turn_rows(b, i, i + 1);
            turns.push((i, right));
        }
    }
    Err(Error::InvalidArgument("the singular values did not converge".into()))
}

/// Of the triangle `[[f, g], [0, h]]`, from the sum, the difference and the product of its two.
fn least_singular_value(f: f64, g: f64, h: f64) -> f64 {
    let (f, h) = (f.abs(), h.abs());
    f * (h / (((f + h).hypot(g) + (f - h).hypot(g)) / 2.0))
}
