//! The unblocked ends of the recursions, as loops that the compiler vectorises for each instruction set.

use num_traits::Zero;

use super::LEAF;
use crate::cpu::copy;
use crate::cpu::simd::{Vector, mul_add};
use crate::layout::blocks;
use crate::primitive::Diagonal;
use crate::{Float, MatMut, MatRef, Pivoting};

/// Values that are updated together, in registers.
const RUN: usize = 32;

/// Factors a dense column-major panel with one pivot for each column. It is left-looking, so each column is written
/// once.
#[inline(always)]
pub(in crate::cpu) fn factor_columns<V: Vector>(panel: &mut [V::Scalar], pivots: &mut [i64], pivoting: Pivoting) {
    let rows = panel.len() / pivots.len();
    for (j, distance) in pivots.iter_mut().enumerate() {
        let (done, rest) = panel.split_at_mut(j * rows);
        let (upper, lower) = rest[..rows].split_at_mut(j);
        for (p, multipliers) in done.chunks_exact(rows).enumerate() {
            for i in p + 1..j {
                upper[i] = mul_add::<V>(-upper[p], multipliers[i], upper[i]);
            }
        }
        subtract_combination::<V>(lower, &done[j.min(done.len())..], rows, upper);

        let partner = if pivoting == Pivoting::Partial { first_largest(lower) } else { 0 };
        *distance = partner as i64;
        panel.chunks_exact_mut(rows).for_each(|column| column.swap(j, j + partner));

        // Division, because the reciprocal of a subnormal pivot overflows.
        let pivot = panel[j * rows + j];
        if !pivot.is_zero() {
            panel[j * rows + j + 1..(j + 1) * rows].iter_mut().for_each(|value| *value /= pivot);
        }
    }
}

/// `target -= Σ weights[p] * lines[p * pitch..]`.
#[inline(always)]
fn subtract_combination<V: Vector>(target: &mut [V::Scalar], lines: &[V::Scalar], pitch: usize, weights: &[V::Scalar]) {
    let (runs, tail) = target.as_chunks_mut::<RUN>();
    for (index, run) in runs.iter_mut().enumerate() {
        let mut values = *run;
        for (p, &weight) in weights.iter().enumerate() {
            let line = &lines[p * pitch + index * RUN..][..RUN];
            (0..RUN).for_each(|i| values[i] = mul_add::<V>(-weight, line[i], values[i]));
        }
        *run = values;
    }
    for (p, &weight) in weights.iter().enumerate() {
        let line = &lines[p * pitch + runs.len() * RUN..];
        tail.iter_mut().zip(line).for_each(|(value, &entry)| *value = mul_add::<V>(-weight, entry, *value));
    }
}

/// The first index of the largest magnitude. NaN never wins, and all NaN gives 0.
#[inline(always)]
fn first_largest<T: Float>(values: &[T]) -> usize {
    let larger = |best: T, value: T| if value.abs() > best { value.abs() } else { best };
    let (runs, tail) = values.as_chunks::<RUN>();
    let mut lanes = [T::zero(); RUN];
    for run in runs {
        (0..RUN).for_each(|i| lanes[i] = larger(lanes[i], run[i]));
    }
    let largest = lanes.iter().chain(tail).fold(T::zero(), |best, &value| larger(best, value));
    values.iter().position(|value| value.abs() == largest).unwrap_or(0)
}

/// Forward substitution with a triangle of at most [`LEAF`] rows, on [`RUN`] right sides at a time.
#[inline(always)]
pub(in crate::cpu) fn solve_lower<V: Vector>(lower: MatRef<V::Scalar>, diagonal: Diagonal, mut b: MatMut<V::Scalar>) {
    let n = lower.rows();
    let mut triangle = [[V::Scalar::zero(); LEAF]; LEAF];
    for (i, row) in triangle.iter_mut().enumerate().take(n) {
        (0..=i).for_each(|j| row[j] = lower.at(i, j));
    }
    for cols in blocks(b.cols(), RUN) {
        let mut part = b.view_mut().sub(0..n, cols);
        let mut x = [V::Scalar::zero(); LEAF * RUN];
        let width = part.cols();
        copy(part.view(), MatMut::strided(&mut x, n, width, RUN as isize, 1).expect("a leaf fits the buffer"));
        for (i, row) in triangle.iter().enumerate().take(n) {
            let (solved, rest) = x.split_at_mut(i * RUN);
            subtract_combination::<V>(&mut rest[..RUN], solved, RUN, &row[..i]);
            if diagonal == Diagonal::Stored || (diagonal == Diagonal::Pivots && !row[i].is_zero()) {
                rest[..width].iter_mut().for_each(|value| *value /= row[i]);
            }
        }
        copy(MatRef::strided(&x, n, width, RUN as isize, 1).expect("a leaf fits the buffer"), part.view_mut());
    }
}
