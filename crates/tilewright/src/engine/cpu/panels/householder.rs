//! Householder QR of a narrow panel. `householder.cu` explains the method.

use num_traits::{Float as _, One, Zero};

use crate::core::complex::Arithmetic;
use crate::core::primitive::{BlockReflector, IDENTITY_EXPONENT, QrPanel};
use crate::core::summary::{frexp, ldexp};
use crate::engine::cpu::Cpu;
use crate::engine::cpu::memory::with_scratch;
use crate::engine::cpu::simd::with_isa;
use crate::{Complex, Float, Host, MatMut, MatRef, Result, Scalar};

pub(super) const LEAF: usize = 8;
/// Values that are worked on together, and that lie together in the copy.
const LANES: usize = 8;
/// Runs of rows whose products are summed in the panel's own type.
const RUNS_PER_SUM: usize = 32;

/// Some rows of each column.
type Run<T> = [[T; LANES]; LEAF];

impl Cpu {
    pub(in crate::engine::cpu) fn factor_householder<T: Scalar>(&self, panel: QrPanel<T>) -> Result<()> {
        let QrPanel { source, factors, taus, block } = panel;
        let ((rows, cols), len) = (factors.shape(), factors.len());
        let flops = 16.0 * (len * (rows + 16) * cols * cols) as f64;
        self.deal_out(((factors, taus), block), flops, &|index, ((factors, taus), block)| {
            let source = source.map(|source| source.at(index).placed());
            with_scratch(rows.div_ceil(LANES) * LEAF * LANES, |values: &mut [T]| {
                let runs = values.as_chunks_mut().0.as_chunks_mut().0;
                let (factors, taus) = (factors.into_first().placed(), taus.into_first().placed());
                with_isa(
                    self.isa,
                    #[inline(always)]
                    |_| factor(source, factors, taus, block, runs),
                )
            })
        })
    }
}

/// Copies a panel, and gives the power of two that each column has been divided by.
#[inline(always)]
fn load<T: Scalar>(source: MatRef<T>, runs: &mut [Run<T>]) -> [T::Real; LEAF] {
    runs[runs.len() - 1] = [[T::zero(); LANES]; LEAF];
    for row in 0..source.rows() {
        let run = &mut runs[row / LANES];
        match source.row_slice(row) {
            Some(values) => run.iter_mut().zip(values).for_each(|(column, &value)| column[row % LANES] = value),
            None => (0..source.cols()).for_each(|col| run[col][row % LANES] = source.at(row, col)),
        }
    }
    let (most, mut sizes) = (1 - frexp(T::Real::min_positive_value().widen()).1, [T::Real::one(); LEAF]);
    for (col, size) in sizes[..source.cols()].iter_mut().enumerate() {
        let mut largest = [T::Real::zero(); LANES];
        for run in &*runs {
            largest.iter_mut().zip(run[col]).for_each(|(most, value)| {
                *most = if value.largest_part() > *most { value.largest_part() } else { *most }
            });
        }
        let exponent = frexp(largest.into_iter().fold(T::Real::zero(), T::Real::max).widen()).1.clamp(-most, most);
        let factor = T::Real::narrow(ldexp(1.0, -exponent));
        runs.iter_mut().for_each(|run| run[col].iter_mut().for_each(|value| *value = value.scaled(factor)));
        *size = T::Real::narrow(ldexp(1.0, exponent));
    }
    sizes
}

/// The products of the conjugate of column `j` with each of the first `cols`.
#[inline(always)]
fn products<T: Scalar>(runs: &[Run<T>], j: usize, cols: usize) -> [T; LEAF] {
    let mut totals = [Complex::ZERO; LEAF];
    for runs in runs.chunks(RUNS_PER_SUM) {
        for (col, total) in totals[..cols].iter_mut().enumerate() {
            let mut sums = [T::zero(); LANES];
            for run in runs {
                (0..LANES).for_each(|lane| sums[lane] += run[j][lane].conjugate() * run[col][lane]);
            }
            *total += sums.into_iter().map(T::to_complex128).sum::<Complex<f64>>();
        }
    }
    totals.map(T::nearest)
}

#[inline(always)]
fn factor<T: Scalar>(
    source: Option<MatRef<T>>,
    mut factors: MatMut<T>,
    mut taus: MatMut<T>,
    block: Option<BlockReflector<T>>,
    runs: &mut [Run<T>],
) {
    let ((rows, cols), sizes) = (factors.shape(), load(source.unwrap_or(factors.view()), runs));
    let negligible = T::Real::min_positive_value() / T::Real::narrow(T::U);
    let (mut scales, mut gram) = ([T::zero(); LEAF], [[T::zero(); LEAF]; LEAF]);
    for j in 0..cols {
        // The pivot's row leaves the copy, which then holds only what lies below the diagonal.
        let row: [T; LEAF] = std::array::from_fn(|col| std::mem::replace(&mut runs[0][col][j], T::zero()));
        let (dots, alpha) = (products(runs, j, cols), row[j]);
        // A reflection also makes the diagonal real.
        let (real, squares) = (alpha.parts().0, dots[j].parts().0 + alpha.parts().1.powi(2));
        let is_identity = squares <= negligible;
        let beta = if is_identity { real } else { -(real * real + squares).sqrt().copysign(real) };
        let gap = alpha - T::from_real(beta);
        let (scale, tau) = if is_identity {
            (T::zero(), T::zero())
        } else {
            (T::one().over(gap), (-gap).map_parts(|part| part / beta))
        };
        let adjoint_tau = tau.conjugate();
        let product = |col: usize| row[col] + scale.conjugate() * dots[col];
        for col in 0..j {
            (gram[j][col], *factors.at_mut(j, col)) = (scales[col] * product(col), scales[col] * row[col]);
        }
        gram[j][j] =
            if is_identity { T::nearest(ldexp(1.0, IDENTITY_EXPONENT as i32)) } else { T::one().over(adjoint_tau) };
        (scales[j], *taus.at_mut(j, 0), *factors.at_mut(j, j)) = (scale, tau, T::from_real(beta * sizes[j]));
        (j + 1..cols)
            .for_each(|col| *factors.at_mut(j, col) = (row[col] - adjoint_tau * product(col)).scaled(sizes[col]));
        let weights: [T; LEAF] = std::array::from_fn(|col| scale * (adjoint_tau * product(col)));
        for run in &mut *runs {
            let pivots = run[j];
            for (column, &weight) in run[j + 1..cols].iter_mut().zip(&weights[j + 1..]) {
                column.iter_mut().zip(pivots).for_each(|(value, pivot)| *value -= pivot * weight);
            }
        }
    }
    let store = |target: &mut MatMut<T>| {
        for row in cols..rows {
            let values: [T; LEAF] = std::array::from_fn(|col| runs[row / LANES][col][row % LANES] * scales[col]);
            match target.row_slice_mut(row) {
                Some(whole) if whole.len() == LEAF => whole.copy_from_slice(&values),
                _ => (0..cols).for_each(|col| *target.at_mut(row, col) = values[col]),
            }
        }
    };
    store(&mut factors);
    let Some(block) = block else { return };
    let [mut vectors, mut lower] = [block.vectors.into_first().placed::<Host>(), block.gram.into_first().placed()];
    store(&mut vectors);
    for (i, j) in (0..cols).flat_map(|i| (0..cols).map(move |j| (i, j))) {
        *vectors.at_mut(i, j) = if i > j { factors.view().at(i, j) } else { T::nearest(f64::from(i == j)) };
        *lower.at_mut(i, j) = gram[i][j];
    }
}
