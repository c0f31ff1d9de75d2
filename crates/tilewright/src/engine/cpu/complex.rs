//! Complex products on the CPU, which go to the real kernels, and the pass that prepares them.

use num_traits::Float as _;

use super::memory::with_scratch;
use super::simd::with_isa;
use super::{Cpu, TASKS_PER_MEMBER};
use crate::core::complex::Arithmetic;
use crate::core::layout::{Order, blocks};
use crate::core::primitive::{BatchedGemm, Combination, Divisible};
use crate::engine::complex_product::{self, Workspace};
use crate::{Host, MatMut, MatRef, Resident, Result, Scalar};

/// A product's copies stay in the last cache at this size, and are kept between calls.
const WORKSPACE_BYTES: usize = 16 << 20;
/// Matrices that lie across each other are combined in blocks of this side, so that both stay in cache.
const TILE: usize = 32;
/// Moving an entry takes about as long as this many operations in a product.
const FLOPS_PER_ENTRY: f64 = 48.0;

impl Cpu {
    pub(super) fn multiply_complex<T: Scalar>(&self, mut batch: BatchedGemm<T, Resident>) -> Result<()> {
        let flops = 4.0 * batch.product(0).flops() * batch.len() as f64;
        self.deal_out(batch, flops, &|_, one| {
            let lend: complex_product::Lend<T> =
                &|len, work| with_scratch(len, |room| work(MatMut::column(room).placed()))?;
            complex_product::multiply(self, Workspace { limit: WORKSPACE_BYTES / size_of::<T>(), lend }, one)
        })
    }

    pub(super) fn combine_complex<T: Scalar>(&self, pass: Combination<T>) -> Result<()> {
        let Combination { terms, beta, mut target, mut twin, spreads_nan } = pass;
        let is_turned = target.view().nearest_order() == Order::ColMajor;
        for index in 0..target.len() {
            let terms = terms
                .map(|(factor, term)| (factor, if is_turned { term.t() } else { term }.at(index).placed::<Host>()));
            let target = oriented(target.at_mut(index).placed(), is_turned);
            let (rows, cols) = target.shape();
            let team = self.team(FLOPS_PER_ENTRY * rows as f64 * cols as f64);
            let step = (rows.div_ceil(TASKS_PER_MEMBER * team.size()).next_multiple_of(TILE), cols);
            let mut twins = twin
                .as_mut()
                .map(|(factor, twin)| (*factor, oriented(twin.at_mut(index).placed(), is_turned).into_pieces_of(step)));
            let parts = target
                .into_pieces_of(step)
                .map(|part| (part, twins.as_mut().and_then(|(factor, parts)| Some((*factor, parts.next()?.2)))));
            team.for_each_part(parts, &|((rows, cols, mut target), twin)| {
                let [first, second] = terms.map(|(factor, term)| (factor, term.sub(rows.clone(), cols.clone())));
                with_isa(
                    self.isa,
                    #[inline(always)]
                    |_| {
                        twin.into_iter().for_each(|(factor, twin)| add((factor, first.1), T::zero(), twin));
                        add(first, beta, target.view_mut());
                        if !second.0.is_zero() {
                            add(second, T::one(), target.view_mut());
                        }
                    },
                );
                if spreads_nan {
                    let has_nan = |value: T| value.parts().0.is_nan() || value.parts().1.is_nan();
                    super::update(target, |value| if has_nan(value) { T::not_a_number() } else { value });
                }
            });
        }
        Ok(())
    }
}

fn oriented<T: Scalar>(matrix: MatMut<T>, is_turned: bool) -> MatMut<T> {
    if is_turned { matrix.t() } else { matrix }
}

/// `target = factor * term + beta * target`.
#[inline(always)]
fn add<T: Scalar>((factor, term): (T, MatRef<T>), beta: T, mut target: MatMut<T>) {
    let (stored, sign) = (term.stored(), if term.is_conjugated() { -T::one() } else { T::one() }.parts().0);
    let sum = |value: T, old: T| {
        let product = T::from_parts(value.parts().0, sign * value.parts().1).times(factor);
        if beta.is_zero() { product } else { product + old.times(beta) }
    };
    let has_rows = stored.has_adjacent_cols() && target.view().has_adjacent_cols();
    for cols in blocks(target.cols(), if has_rows { usize::MAX } else { TILE }) {
        for row in 0..target.rows() {
            match (stored.row_slice(row), target.row_slice_mut(row)) {
                (Some(from), Some(to)) => to.iter_mut().zip(from).for_each(|(old, &value)| *old = sum(value, *old)),
                _ => cols
                    .clone()
                    .for_each(|col| *target.at_mut(row, col) = sum(stored.at(row, col), target.view().at(row, col))),
            }
        }
    }
}
