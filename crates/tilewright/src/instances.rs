//! Has each algorithm compiled here, once for each type. A crate that uses one then links to that copy, which the
//! compiler allows for a generic function that is `#[inline(never)]`.

use crate::{
    BatchMut, BatchRef, Complex, Device, Double, Factors, GridOptions, MatMut, MatRef, Result, Scalar, Triangle,
};

/// It is never called.
pub static INSTANCES: [fn(&Device) -> Result<()>; 6] =
    [of::<f32>, of::<f64>, of::<Complex<f32>>, of::<Complex<f64>>, refined::<f64>, refined::<Complex<f64>>];

fn of<T: Scalar>(device: &Device) -> Result<()> {
    let (given, mut room) = ([T::one()], [T::one()]);
    let (a, mut c) = (MatRef::column(&given), MatMut::column(&mut room));
    let (lu, batch) = (device.lu(a)?, BatchRef::single(a));
    lu.solve(a).and(lu.det()).and(lu.rcond())?;
    device.lu_solve(Factors::new(a, &[0])?, a)?;
    device.cholesky(a)?.solve(a).and(device.qr(a)?.q()).and(device.lstsq(a, a))?;
    device.matmul(a, a).and(device.stencil(a, a))?;
    device.syrk(T::one(), a, T::one(), c.view_mut())?;
    device.solve_triangular(T::one(), a, Triangle::lower(), c.view_mut())?;
    device.correlate_into(batch, batch, GridOptions::new(), BatchMut::single(c))
}

fn refined<T: Double>(device: &Device) -> Result<()> {
    let a = [T::one()];
    device.solve_refined(a, a).and(device.cholesky_solve_refined(a, a)).map(drop)
}
