//! `gemm` and `trsm`, with Fortran's order of arguments. Their contracts are those of the reference.

use std::ffi::c_int;

use tilewright::{Error, Float, Triangle};

use crate::arguments::{Flag, Matrix, size};
use crate::dispatch::{Served, run};
use crate::summary::Routine;

#[inline]
pub unsafe fn gemm<T: Float>(
    routine: &'static Routine,
    transposed: [Flag; 2],
    [m, n, k]: [c_int; 3],
    [alpha, beta]: [T; 2],
    [a, b, c]: [(*const T, c_int); 3],
) -> Served {
    let transposed = [transposed[0].ok_or(1)?, transposed[1].ok_or(2)?];
    let (m, n, k) = (size(m, 3)?, size(n, 4)?, size(k, 5)?);
    let (a, b) = (Matrix::new(a, (m, k), transposed[0], 8)?, Matrix::new(b, (k, n), transposed[1], 10)?);
    let (c, k) = (Matrix::new(c, (m, n), false, 13)?, if alpha.is_zero() { 0 } else { k });
    if c.is_empty() || (k == 0 && beta.is_one()) {
        return Ok(());
    }
    run(routine, |step| {
        step.run(2.0 * m as f64 * n as f64 * k as f64, |device| {
            // SAFETY: the caller's contract. With alpha = 0 the factors need not exist, and their views are empty.
            let (a, b, c) = unsafe { (a.with_shape((m, k)).view()?, b.with_shape((k, n)).view()?, c.view_mut()?) };
            device.gemm(alpha, a, b, beta, c).map_err(|error| match error {
                Error::PartlyWritten(cause) if beta.is_zero() => *cause,
                other => other,
            })
        })
    })
}

pub unsafe fn trsm<T: Float>(
    routine: &'static Routine,
    [is_right, is_upper, is_transposed, is_unit]: [Flag; 4],
    [m, n]: [c_int; 2],
    alpha: T,
    [a, b]: [(*const T, c_int); 2],
) -> Served {
    let (is_right, is_upper) = (is_right.ok_or(1)?, is_upper.ok_or(2)?);
    let (is_transposed, is_unit) = (is_transposed.ok_or(3)?, is_unit.ok_or(4)?);
    let (m, n) = (size(m, 5)?, size(n, 6)?);
    let order = if is_right { n } else { m };
    let (a, b) = (Matrix::new(a, (order, order), is_transposed, 9)?, Matrix::new(b, (m, n), false, 11)?);
    if b.is_empty() {
        return Ok(());
    }
    let triangle = if is_upper == is_transposed { Triangle::lower() } else { Triangle::upper() };
    let triangle = if is_unit { triangle.unit_diagonal() } else { triangle };
    let triangle = if is_right { triangle.on_the_right() } else { triangle };
    run(routine, |step| {
        // SAFETY: the caller's contract. With alpha = 0 the triangle need not exist.
        step.run(order as f64 * m as f64 * n as f64, |device| unsafe {
            match alpha.is_zero() {
                true => b.view_mut()?.fill(T::zero()),
                false => device.solve_triangular(alpha, a.view()?, triangle, b.view_mut()?),
            }
        })
    })
}
