//! Cholesky factors that fit the first cache.

use num_traits::{Float as _, Zero};

use crate::core::complex::Arithmetic;
use crate::core::{Views, ViewsMut};
use crate::engine::cpu::Cpu;
use crate::engine::cpu::simd::with_isa;
use crate::{MatMut, MatRef, Result, Scalar};

pub(super) const LEAF: usize = 24;
/// The order up to which clearing a whole leaf would take longer than factoring.
const TINY: usize = 8;

impl Cpu {
    pub(in crate::engine::cpu) fn factor_cholesky<T: Scalar>(
        &self,
        source: Option<Views<T>>,
        a: ViewsMut<T>,
    ) -> Result<()> {
        let n = a.shape().0;
        let flops = a.len() as f64 * (n * n * (n + 32)) as f64;
        self.deal_out(a, flops, &|index, a| {
            let (source, a) = (source.map(|source| source.at(index).placed()), a.into_first().placed());
            with_isa(
                self.isa,
                #[inline(always)]
                |_| if n <= TINY { factor::<T, TINY>(source, a) } else { factor::<T, LEAF>(source, a) },
            );
            Ok(())
        })
    }
}

/// Looks left, so that a whole column stays in registers. What it computes above the diagonal is never used.
#[inline(always)]
fn factor<T: Scalar, const ORDER: usize>(source: Option<MatRef<T>>, mut a: MatMut<T>) {
    let (n, mut columns) = (a.rows(), [[T::zero(); ORDER]; ORDER]);
    let source = source.unwrap_or(a.view());
    for (j, column) in columns[..n].iter_mut().enumerate() {
        (j..n).for_each(|i| column[i] = source.at(i, j));
    }
    for j in 0..n {
        let mut column = columns[j];
        for left in &columns[..j] {
            column.iter_mut().zip(left).for_each(|(entry, &value)| *entry -= value * left[j].conjugate());
        }
        let (pivot, zero) = (column[j].parts().0, T::Real::zero());
        let root = if pivot > zero && pivot.is_finite() { pivot.sqrt() } else { zero };
        columns[j] = column.map(|entry| entry.map_parts(|part| part / root));
        columns[j][..j].fill(T::zero());
        columns[j][j] = T::from_real(root);
    }
    for (j, column) in columns[..n].iter().enumerate() {
        (0..n).for_each(|i| *a.at_mut(i, j) = column[i]);
    }
}
