//! Finds the matrices that least squares must scale down. The thresholds are those of LAPACK's drivers.

use num_traits::Float as _;

use crate::core::Views;
use crate::core::complex::Arithmetic;
use crate::core::primitive::Norm;
use crate::exec::cost::Work;
use crate::exec::stage::Exec;
use crate::{BatchRef, Device, Float, MatMut, Result, Scalar};

/// From entries up to this size, neither reflections nor substitution overflow unless the solution does. A factor of the
/// unit roundoff brings any finite entry down to it.
pub(super) fn most_safe<T: Scalar>() -> f64 {
    T::Real::max_value().widen() * T::U
}

/// Whether each matrix has a larger entry. They may live anywhere.
pub(super) fn are_huge<T: Scalar>(exec: &Exec, a: Views<T>) -> Result<Vec<bool>> {
    if a.shape().0 == 0 || a.shape().1 == 0 {
        return Ok(vec![false; a.len()]);
    }
    let near = exec.near(a.location());
    let tops = near.to_host(near.column_norms(near.read(a)?.view(), Norm::Largest)?)?;
    Ok(tops.as_slice().chunks(tops.cols()).map(|tops| tops.iter().any(|&top| top > most_safe::<T>())).collect())
}

/// Scales a host matrix down if it has such an entry, and gives the factor.
pub fn shrink_if_huge<T: Scalar>(mut a: MatMut<T>) -> Result<f64> {
    Device::cpu().run(Work::factoring::<T>(a.shape()), &[], |exec| {
        if !are_huge(exec, BatchRef::single(a.view().placed()))?[0] {
            return Ok(1.0);
        }
        exec.engine().of().scale(a.view_mut().placed(), T::nearest(T::U)).map(|()| T::U)
    })
}
