//! Copies of lower triangles.

use crate::core::complex::Arithmetic;
use crate::core::primitive::Above;
use crate::core::{Views, ViewsMut};
use crate::engine::cpu::{Cpu, Stores};
use crate::{MatMut, MatRef, Result, Scalar};

/// A square this small is copied entry by entry.
const SMALL_ORDER: usize = 16;
/// Moving an entry takes about as long as this many operations in a product.
const FLOPS_PER_ENTRY: f64 = 16.0;

impl Cpu {
    pub(in crate::engine::cpu) fn copy_triangles<T: Scalar>(
        &self,
        source: Option<Views<T>>,
        target: ViewsMut<T>,
        above: Above,
    ) -> Result<()> {
        let (rows, cols) = target.shape();
        let flops = FLOPS_PER_ENTRY * target.len() as f64 * rows as f64 * cols as f64;
        self.deal_out(target, flops, &|index, target| {
            let (source, target) = (source.map(|source| source.at(index).placed()), target.into_first().placed());
            match above {
                Above::Copied => {
                    source.into_iter().zip([target]).for_each(|(from, to)| self.copy(from, to, Stores::Cached))
                }
                Above::Zero | Above::Unit | Above::Mirrored | Above::Adjoint => {
                    self.copy_triangle(source, target, above)
                }
            }
            Ok(())
        })
    }

    fn copy_triangle<T: Scalar>(&self, source: Option<MatRef<T>>, mut target: MatMut<T>, above: Above) {
        let (rows, cols) = target.shape();
        if rows.max(cols) <= SMALL_ORDER || rows.min(cols) == 0 {
            for (i, j) in (0..rows).flat_map(|i| (0..cols).map(move |j| (i, j))) {
                let from = source.unwrap_or(target.view());
                *target.at_mut(i, j) = match above {
                    Above::Unit if i == j => T::one(),
                    Above::Mirrored if i < j => from.at(j, i),
                    Above::Adjoint if i < j => from.at(j, i).conjugate(),
                    Above::Adjoint if i == j => T::from_real(from.at(i, i).parts().0),
                    _ if i < j => T::zero(),
                    _ => from.at(i, j),
                };
            }
            return;
        }
        let half = if rows == cols { (rows / 2).next_multiple_of(SMALL_ORDER) } else { rows.min(cols) };
        let (top, bottom) = target.split_rows(half);
        let ((first, upper), (mut lower, second)) = (top.split_cols(half), bottom.split_cols(half));
        source.inspect(|source| self.copy(source.sub(half..rows, 0..half), lower.view_mut(), Stores::Cached));
        match above {
            Above::Mirrored => self.copy(lower.view().t(), upper, Stores::Cached),
            Above::Adjoint => self.copy(lower.view().adjoint(), upper, Stores::Cached),
            Above::Copied | Above::Zero | Above::Unit => self.update(upper, |_| T::zero()),
        }
        self.copy_triangle(source.map(|source| source.sub(0..half, 0..half)), first, above);
        self.copy_triangle(source.map(|source| source.sub(half..rows, half..cols)), second, above);
    }
}
