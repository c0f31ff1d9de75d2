//! Matrices so small that plain loops of a known length beat any vector kernel's start.

use std::array::from_fn;

use num_traits::Zero;

use crate::core::complex::Arithmetic;
use crate::core::primitive::Sides;
use crate::core::summary::Summary;
use crate::{MatMut, MatRef, Scalar};

pub(super) const MOST_ORDER: usize = 6;

pub(super) fn takes((n, sides): (usize, usize)) -> bool {
    n.max(sides) <= MOST_ORDER
}

/// Calls the function for the order `$n`.
macro_rules! for_order {
    ($n:expr, $function:ident) => {
        [
            $function::<T, 1>,
            $function::<T, 2>,
            $function::<T, 3>,
            $function::<T, 4>,
            $function::<T, 5>,
            $function::<T, 6>,
        ][$n - 1]
    };
}

type Factor<T> = fn(Option<MatRef<T>>, MatMut<T>, &mut [i64]) -> Summary;
type Solve<T> = fn((MatRef<T>, &[i64]), bool, Option<MatRef<T>>, bool, MatMut<T>);

/// LU with partial pivoting of the source, or else in place.
pub(super) fn factor_for<T: Scalar>(n: usize) -> Factor<T> {
    for_order!(n, factor)
}

/// Solves for matrix `index` of `b`.
pub(super) fn solve_one<T: Scalar>(
    factors: (MatRef<T>, &[i64]),
    is_transposed: bool,
    (b, index): (Sides<T>, usize),
    x: MatMut<T>,
) {
    let solve: Solve<T> = for_order!(x.rows(), solve);
    let given = if let Sides::Given(b) = b { Some(b.at(index).placed()) } else { None };
    solve(factors, is_transposed, given, matches!(b, Sides::Identity), x);
}

fn load<T: Scalar, const N: usize>(a: MatRef<T>) -> [[T; N]; N] {
    assert_eq!(a.shape(), (N, N));
    from_fn(|i| from_fn(|j| a.at(i, j)))
}

#[allow(clippy::needless_range_loop, reason = "the indices are the mathematics")]
fn factor<T: Scalar, const N: usize>(source: Option<MatRef<T>>, mut factors: MatMut<T>, swaps: &mut [i64]) -> Summary {
    let mut a = load::<T, N>(source.unwrap_or(factors.view()));
    let sums: [f64; N] = from_fn(|j| a.iter().map(|row| row[j].modulus()).sum());
    for k in 0..N {
        // A NaN never wins, as in the other pivot searches.
        let (mut best, mut largest) = (k, T::Real::zero());
        for i in k..N {
            if a[i][k].abs1() > largest {
                (best, largest) = (i, a[i][k].abs1());
            }
        }
        a.swap(k, best);
        swaps[k] = (best - k) as i64;
        let top = a[k];
        for row in &mut a[k + 1..] {
            row[k] = if top[k].is_zero() { row[k] } else { row[k].over(top[k]) };
            for j in k + 1..N {
                row[j] -= row[k] * top[j];
            }
        }
    }
    for i in 0..N {
        (0..N).for_each(|j| *factors.at_mut(i, j) = a[i][j]);
    }
    let top = |j: usize| a[..=j].iter().map(|row| row[j].modulus()).fold(0.0, f64::max);
    Summary::of((0..N).map(|j| (a[j][j], swaps[j] != 0, sums[j], top(j))))
}

#[allow(clippy::needless_range_loop, reason = "the indices are the mathematics")]
fn solve<T: Scalar, const N: usize>(
    (factors, swaps): (MatRef<T>, &[i64]),
    is_transposed: bool,
    given: Option<MatRef<T>>,
    is_identity: bool,
    mut x: MatMut<T>,
) {
    // Transposed, the lower triangle has the stored diagonal, and the rows are exchanged last.
    let a = load::<T, N>(if is_transposed { factors.t() } else { factors });
    let mut rows: [usize; N] = from_fn(|i| i);
    (0..N).for_each(|k| rows.swap(k, k + swaps[k] as usize));
    let (from, to) = if is_transposed { (from_fn(|i| i), rows) } else { (rows, from_fn(|i| i)) };
    for side in 0..x.cols() {
        let b = given.unwrap_or(x.view());
        let mut y = from.map(|row| if is_identity { T::nearest(f64::from(row == side)) } else { b.at(row, side) });
        for i in 0..N {
            let rest = (0..i).fold(y[i], |rest, j| rest - a[i][j] * y[j]);
            y[i] = if is_transposed { rest.over(a[i][i]) } else { rest };
        }
        for i in (0..N).rev() {
            let rest = (i + 1..N).fold(y[i], |rest, j| rest - a[i][j] * y[j]);
            y[i] = if is_transposed { rest } else { rest.over(a[i][i]) };
        }
        (0..N).for_each(|i| *x.at_mut(to[i], side) = y[i]);
    }
}
