//! LU and what follows from it. The contracts are those of the reference, and each gives the `info` of a valid call.

use std::ffi::c_int;

use tilewright::{Error, Factors, Fallback, Float, MatMut, Order, Result, Triangle};

use crate::arguments::{Checked, Flag, Matrix, size};
use crate::dispatch::{Served, Step, run};
use crate::summary::Routine;

/// A matrix and its leading dimension.
type Given<T> = (*const T, c_int);

/// The `info` that names the first zero on the diagonal.
unsafe fn first_zero<T: Float>(a: Matrix<T>) -> Result<c_int> {
    // SAFETY: the caller's contract.
    let a = unsafe { a.view() }?;
    Ok((0..a.rows().min(a.cols())).position(|i| a.get(i, i) == Some(T::zero())).map_or(0, |i| i as c_int + 1))
}

unsafe fn write_pivots(pivots: &[usize], target: *mut c_int) {
    // SAFETY: the caller's contract.
    pivots.iter().enumerate().for_each(|(index, &row)| unsafe { target.add(index).write(row as c_int + 1) });
}

/// The reference does not check them, and would write outside its matrix.
unsafe fn read_pivots<'a>(pivots: *const c_int, n: usize, position: c_int) -> Checked<&'a [c_int]> {
    // SAFETY: the caller's contract.
    let pivots = unsafe { std::slice::from_raw_parts(pivots, n) };
    pivots.iter().all(|&row| (1..=n as c_int).contains(&row)).then_some(pivots).ok_or(position)
}

fn swap_rows<T: Float>(mut matrix: MatMut<T>, pivots: &[c_int], is_backward: bool) {
    let ((row_stride, col_stride), origin, (n, cols)) = (matrix.view().strides(), matrix.as_mut_ptr(), matrix.shape());
    assert!(pivots.len() == n && pivots.iter().all(|&row| (1..=n).contains(&(row as usize))));
    let step = if row_stride == 1 { 4 } else { cols.max(1) };
    for first in (0..cols).step_by(step) {
        for row in (0..n).map(|turn| if is_backward { n - 1 - turn } else { turn }) {
            for col in first..cols.min(first + step) {
                let entry = |row: usize| origin.wrapping_offset(row as isize * row_stride + col as isize * col_stride);
                // SAFETY: both are entries of the borrowed matrix.
                unsafe { entry(row).swap(entry(pivots[row] as usize - 1)) }
            }
        }
    }
}

unsafe fn factor<T: Float>(step: &Step, a: Matrix<T>, pivots: *mut c_int) -> Result<c_int> {
    let (m, n) = a.shape;
    // SAFETY: the caller's contract.
    unsafe {
        let flops = m as f64 * n as f64 * m.min(n) as f64;
        write_pivots(&step.run(flops, |device| device.lu_in_place(a.view_mut()?))?, pivots);
        first_zero(a)
    }
}

unsafe fn substitute<T: Float>(
    step: &Step,
    a: Matrix<T>,
    pivots: &[c_int],
    is_transposed: bool,
    b: Matrix<T>,
) -> Result<()> {
    // SAFETY: the caller's contract.
    unsafe {
        let flops = (a.shape.0 as f64).powi(2) * b.shape.1 as f64;
        let solve =
            |triangle| step.run(flops, |device| device.solve_triangular(T::one(), a.view()?, triangle, b.view_mut()?));
        if is_transposed {
            solve(Triangle::lower())?;
            solve(Triangle::upper().unit_diagonal())?;
            swap_rows(b.view_mut()?, pivots, true);
            return Ok(());
        }
        swap_rows(b.view_mut()?, pivots, false);
        solve(Triangle::lower().unit_diagonal()).or_else(|cause| {
            // The next library may be given the call.
            swap_rows(b.view_mut()?, pivots, true);
            Err(cause)
        })?;
        solve(Triangle::upper())
    }
}

/// For a matrix that is not empty. It is factored in a copy, so that a solution which element growth has spoiled can be
/// mended.
unsafe fn solve<T: Float>(step: &Step, a: Matrix<T>, pivots: *mut c_int, [b, x]: [Matrix<T>; 2]) -> Result<c_int> {
    let (n, sides) = b.shape;
    // SAFETY: the caller's contract.
    unsafe {
        let solution = step.run((n as f64).powi(2) * (n + sides) as f64, |device| {
            let lu = device.lu(a.view()?)?;
            let solution = match lu.solve(b.view()?) {
                Err(cause) if !matches!(cause, Error::Singular { .. } | Error::NotFinite) => {
                    return Err(cause);
                }
                solution => solution,
            };
            write_pivots(lu.pivots(), pivots);
            device.copy(lu.packed(), a.view_mut()?).map_err(|cause| Error::PartlyWritten(cause.into()))?;
            Ok(solution)
        })?;
        match (first_zero(a)?, solution) {
            (0, Ok(solution)) => step.copy(solution.view(), x.view_mut()?).map(|()| 0),
            // The reference lets Inf and NaN spread.
            (0, Err(_)) => {
                step.copy(b.view()?.to_mat(Order::ColMajor)?.view(), x.view_mut()?)?;
                substitute(step, a, std::slice::from_raw_parts(pivots, n), false, x).map(|()| 0)
            }
            (info, _) => Ok(info),
        }
    }
}

pub unsafe fn getrf<T: Float>(
    routine: &'static Routine,
    [m, n]: [c_int; 2],
    a: Given<T>,
    pivots: *mut c_int,
) -> Served<c_int> {
    let a = Matrix::new(a, (size(m, 1)?, size(n, 2)?), false, 4)?;
    // SAFETY: the caller's contract.
    if a.is_empty() { Ok(0) } else { run(routine, |step| unsafe { factor(step, a, pivots) }) }
}

pub unsafe fn getrs<T: Float>(
    routine: &'static Routine,
    is_transposed: Flag,
    [n, sides]: [c_int; 2],
    [a, b]: [Given<T>; 2],
    pivots: *const c_int,
) -> Served<c_int> {
    let (is_transposed, n, sides) = (is_transposed.ok_or(1)?, size(n, 2)?, size(sides, 3)?);
    let (a, b) = (Matrix::new(a, (n, n), is_transposed, 5)?, Matrix::new(b, (n, sides), false, 8)?);
    if !b.is_empty() {
        // SAFETY: the caller's contract.
        unsafe {
            let pivots = read_pivots(pivots, n, 6)?;
            run(routine, |step| substitute(step, a, pivots, is_transposed, b))?;
        }
    }
    Ok(0)
}

pub unsafe fn gesv<T: Float>(
    routine: &'static Routine,
    [n, sides]: [c_int; 2],
    [a, b]: [Given<T>; 2],
    pivots: *mut c_int,
) -> Served<c_int> {
    let (n, sides) = (size(n, 1)?, size(sides, 2)?);
    let (a, b) = (Matrix::new(a, (n, n), false, 4)?, Matrix::new(b, (n, sides), false, 7)?);
    // SAFETY: the caller's contract.
    if n == 0 { Ok(0) } else { run(routine, |step| unsafe { solve(step, a, pivots, [b, b]) }) }
}

pub unsafe fn getri<T: Float>(
    routine: &'static Routine,
    n: c_int,
    a: Given<T>,
    pivots: *const c_int,
    (work, work_len): (*mut T, c_int),
) -> Served<c_int> {
    const QUERY: c_int = -1;
    // No workspace is used, so the best is the least that the reference allows. It is exact in f32 for any n that fits.
    // SAFETY: the caller's contract.
    unsafe { work.write(T::narrow(n.max(1).into())) };
    let order = size(n, 1)?;
    let a = Matrix::new(a, (order, order), false, 3)?;
    if work_len != QUERY && work_len < n.max(1) {
        return Err(6.into());
    }
    if work_len == QUERY || n == 0 {
        return Ok(0);
    }
    // SAFETY: the caller's contract.
    unsafe {
        // The reference looks at the diagonal before it needs the pivots.
        let pivots = if first_zero(a) == Ok(0) { read_pivots(pivots, order, 4)? } else { &[] };
        run(routine, |step| {
            let (info, unmoved) = (first_zero(a)?, Vec::from_iter(0..n));
            if info == 0 {
                match step
                    .run(2.0 * f64::from(n).powi(3), |device| device.lu_inverse(Factors::new(a.view()?, &unmoved)?))
                {
                    Err(Error::NotFinite) => a.view_mut()?.fill(T::nan())?,
                    inverse => step.copy(inverse?.view(), a.view_mut()?)?,
                }
                swap_rows(a.view_mut()?.t(), pivots, true);
            }
            Ok(info)
        })
    }
}

pub unsafe fn dsgesv(
    routine: &'static Routine,
    [n, sides]: [c_int; 2],
    [a, b, x]: [Given<f64>; 3],
    pivots: *mut c_int,
    iterations: &mut c_int,
) -> Served<c_int> {
    *iterations = 0;
    let (n, sides) = (size(n, 1)?, size(sides, 2)?);
    let (a, b) = (Matrix::new(a, (n, n), false, 4)?, Matrix::new(b, (n, sides), false, 7)?);
    let x = Matrix::new(x, (n, sides), false, 9)?;
    if n == 0 {
        return Ok(0);
    }
    // SAFETY: the caller's contract.
    run(routine, |step| unsafe {
        match step
            .run((n as f64).powi(2) * (n + sides) as f64, |device| device.try_solve_refined(a.view()?, b.view()?))?
        {
            Ok(refined) => {
                *iterations = refined.steps as c_int;
                write_pivots(&refined.pivots, pivots);
                step.copy(refined.solution.view(), x.view_mut()?).map(|()| 0)
            }
            Err(fallback) => {
                *iterations = match fallback {
                    Fallback::OutOfRange => -2,
                    Fallback::Singular => -3,
                    _ => -31,
                };
                step.has_written.set(false);
                solve(step, a, pivots, [b, x])
            }
        }
    })
}
