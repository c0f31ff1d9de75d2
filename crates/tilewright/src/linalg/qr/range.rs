//! Scales down what would overflow in least squares. The thresholds are those of LAPACK's drivers.

use std::collections::BTreeSet;

use num_traits::Float as _;

use crate::core::complex::Arithmetic;
use crate::core::primitive::Norm;
use crate::core::{Views, ViewsMut};
use crate::exec::cost::Work;
use crate::exec::stage::Exec;
use crate::{BatchRef, Device, Float, MatMut, Result, Scalar};

/// From entries up to this size, neither reflections nor substitution overflow unless the solution does. A factor of the
/// unit roundoff brings any finite entry down to it.
pub(super) fn most_safe<T: Scalar>() -> f64 {
    T::Real::max_value().widen() * T::U
}

/// The finite columns that have a larger entry, each as its matrix and its index there. They may live anywhere.
fn huge_columns<T: Scalar>(exec: &Exec, a: Views<T>) -> Result<BTreeSet<(usize, usize)>> {
    let ((rows, cols), near, mut found) = (a.shape(), exec.near(a.location()), BTreeSet::new());
    if rows == 0 || cols == 0 {
        return Ok(found);
    }
    let a = near.read(a.stored())?;
    // The modulus of a finite complex entry can overflow, so its parts are measured apart.
    for part in 0..T::PARTS {
        let tops = near.to_host(near.column_norms(a.view().part(part), Norm::Largest)?)?;
        let huge = tops.as_slice().iter().enumerate().filter(|(_, top)| top.is_finite() && **top > most_safe::<T>());
        found.extend(huge.map(|(column, _)| (column / cols, column % cols)));
    }
    Ok(found)
}

/// What is scaled down in a batch of systems. Right sides are taken singly, so that none makes another underflow.
#[derive(Default)]
pub(super) struct Shrunk {
    matrices: BTreeSet<usize>,
    sides: BTreeSet<(usize, usize)>,
}

impl Shrunk {
    pub(super) fn of<T: Scalar>(exec: &Exec, a: Views<T>, b: Views<T>) -> Result<Self> {
        let matrices = huge_columns(exec, a)?.into_iter().map(|(index, _)| index).collect();
        Ok(Self { matrices, sides: huge_columns(exec, b)? })
    }

    /// Scales the members whose matrix is huge.
    pub(super) fn scale_matrices<T: Scalar>(&self, exec: &Exec, mut of: ViewsMut<T>, by: f64) -> Result<()> {
        let scale = |&index: &usize| exec.engine().scale_by(of.view_mut().sub(index..index + 1), T::nearest(by));
        self.matrices.iter().try_for_each(scale)
    }

    /// Scales the columns whose right side is huge.
    pub(super) fn scale_sides<T: Scalar>(&self, exec: &Exec, mut of: ViewsMut<T>, by: f64) -> Result<()> {
        let rows = of.shape().0;
        self.sides.iter().try_for_each(|&(index, col)| {
            exec.engine().scale_by(of.view_mut().sub(index..index + 1).block(0..rows, col..col + 1), T::nearest(by))
        })
    }

    /// Turns the scaled systems' solutions and squared residuals into those of the given ones.
    pub(super) fn undo<T: Scalar>(&self, exec: &Exec, mut x: ViewsMut<T>, residuals: &mut [f64]) -> Result<()> {
        self.sides.iter().for_each(|&(index, col)| residuals[index * x.shape().1 + col] /= T::U * T::U);
        self.scale_matrices(exec, x.view_mut(), T::U).and_then(|()| self.scale_sides(exec, x, 1.0 / T::U))
    }
}

/// Scales a host matrix down if it has such an entry, and gives the factor.
pub fn shrink_if_huge<T: Scalar>(mut a: MatMut<T>) -> Result<f64> {
    Device::cpu().run(Work::factoring::<T>(a.shape()), &[], |exec| {
        if huge_columns(exec, BatchRef::single(a.view().placed()))?.is_empty() {
            return Ok(1.0);
        }
        exec.engine().of().scale(a.view_mut().placed(), T::nearest(T::U)).map(|()| T::U)
    })
}
