//! LAPACK's jobs on QR factors that the caller holds packed in host memory. The shapes must agree, and not be empty.
//!
//! If a GPU fails on the way, the output is unchanged unless the error is [`Error::PartlyWritten`](crate::Error).

use super::geqrf::{geqrf, widths};
use super::reflectors::Reflectors;
use crate::core::Views;
use crate::core::layout::blocks;
use crate::core::primitive::{Above, BatchedGemm, IDENTITY_EXPONENT};
use crate::exec::cost::Work;
use crate::exec::stage::{Exec, overwriting};
use crate::{BatchMut, BatchRef, Device, DeviceMat, MatMut, MatRef, Order, Result, Scalar};

/// Overwrites `a` with its packed factors, and gives the reflections' scalars.
#[doc(alias = "geqrf")]
pub fn qr_in_place<T: Scalar>(device: &Device, mut a: MatMut<T>) -> Result<Vec<T>> {
    let side = a.rows().min(a.cols());
    device.run(Work::householder::<T>(a.shape(), 0, a.rows()), &[], |exec| {
        overwriting(|| {
            exec.write(BatchMut::single(a.view_mut().placed()), (true, Order::RowMajor), |a| {
                let mut taus = exec.allocate(side, 1)?;
                geqrf(exec, None, a, (taus.members_mut(1), None), widths::<T>(exec, side, None))?;
                Ok(exec.to_host(taus)?.into_vec())
            })
        })
    })
}

/// The G of each block step, which LAPACK does not keep.
fn grams<T: Scalar>(exec: &Exec, packed: Views<T>, taus: &[T]) -> Result<DeviceMat<T>> {
    let ((m, side), engine) = (packed.shape(), exec.engine());
    let block = widths::<T>(exec, side, None).block;
    let inverse = |tau: &T| match tau.to_complex128() {
        _ if tau.is_zero() => T::nearest(2f64.powi(IDENTITY_EXPONENT as i32)),
        tau => T::nearest(tau.conj().inv()),
    };
    let inverses: Vec<T> = taus.iter().map(inverse).collect();
    let inverses = exec.read(BatchRef::single(MatRef::column(&inverses).placed()))?;
    let (mut grams, mut vectors) = (exec.allocate(side, block)?, exec.allocate(m, block)?);
    for columns in blocks(side, block) {
        let (first, width) = (columns.start, columns.len());
        let mut vectors = vectors.members_mut(1).block(first..m, 0..width);
        engine.of().copy_lower(Some(packed.block(first..m, columns.clone())), vectors.view_mut(), Above::Unit)?;
        let (b, c) = (vectors.view(), grams.members_mut(1).block(columns.clone(), 0..width));
        engine.multiply(BatchedGemm { alpha: T::one(), a: b.adjoint(), b, beta: T::zero(), c })?;
        let diagonal = grams.strided_view_mut(first * block, (width, 1), (block as isize + 1, 1))?;
        exec.copy(inverses.view().block(columns, 0..1), BatchMut::single(diagonal))?;
    }
    Ok(grams)
}

/// Overwrites `c` with `Q * c`, or with `Qᴴ * c`. `packed` has a column for each of `taus`.
#[doc(alias = "ormqr")]
pub fn apply_reflections<T: Scalar>(
    device: &Device,
    (packed, taus): (MatRef<T>, &[T]),
    is_adjoint: bool,
    mut c: MatMut<T>,
) -> Result<()> {
    device.run(Work::reflections::<T>(packed.shape(), c.cols()), &[], |exec| {
        let packed = exec.read(BatchRef::single(packed.placed()))?;
        let grams = grams(exec, packed.view(), taus)?;
        let reflectors = Reflectors { packed: packed.view(), grams: grams.members(1) };
        let c = BatchMut::single(c.view_mut().placed());
        overwriting(|| exec.write(c, (true, Order::RowMajor), |c| reflectors.apply(exec, is_adjoint, c)))
    })
}

/// Overwrites `a`, whose first columns are packed factors with these `taus`, with the first columns of Q.
#[doc(alias = "orgqr")]
pub fn form_q<T: Scalar>(device: &Device, mut a: MatMut<T>, taus: &[T]) -> Result<()> {
    let (m, n) = a.shape();
    device.run(Work::reflections::<T>((m, taus.len()), n), &[], |exec| {
        let mut packed = exec.allocate(m, taus.len())?;
        exec.copy(BatchRef::single(a.view().block(0..m, 0..taus.len())?.placed()), packed.members_mut(1))?;
        let grams = grams(exec, packed.members(1), taus)?;
        let reflectors = Reflectors { packed: packed.members(1), grams: grams.members(1) };
        let q = BatchMut::single(a.view_mut().placed());
        overwriting(|| exec.write(q, (false, Order::RowMajor), |q| reflectors.form(exec, q)))
    })
}
