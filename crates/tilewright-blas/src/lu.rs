//! LU and what follows from it.

use tilewright::internal::Work;
use tilewright::{Error, Factors, Fallback, MatMut, Order, Result, Scalar, Triangle};

use crate::arguments::{Checked, FORM, Form, Matrix, Word, size};
use crate::dispatch::{Call, Served, Step};

unsafe fn write_pivots(call: &Call, pivots: &[usize], target: Word) {
    call.integers.write(target, pivots.iter().map(|&row| row as i64 + 1));
}

/// Counted from 0.
unsafe fn read_pivots(call: &Call, pivots: Word, n: usize) -> Vec<usize> {
    (0..n).map(|index| call.integers.at(pivots, index) as usize - 1).collect()
}

/// The reference does not check them, and would write outside its matrix.
unsafe fn check_pivots(call: &Call, pivots: Word, n: usize, position: i32) -> Checked {
    (0..n).all(|index| (1..=n as i64).contains(&call.integers.at(pivots, index))).then_some(()).ok_or(position)
}

fn swap_rows<T: Scalar>(mut matrix: MatMut<T>, pivots: &[usize], is_backward: bool) {
    let ((row_stride, col_stride), origin, (n, cols)) = (matrix.view().strides(), matrix.as_mut_ptr(), matrix.shape());
    assert!(pivots.len() == n && pivots.iter().all(|&row| row < n));
    let step = if row_stride == 1 { 4 } else { cols.max(1) };
    for first in (0..cols).step_by(step) {
        for row in (0..n).map(|turn| if is_backward { n - 1 - turn } else { turn }) {
            for col in first..cols.min(first + step) {
                let entry = |row: usize| origin.wrapping_offset(row as isize * row_stride + col as isize * col_stride);
                // SAFETY: both are entries of the borrowed matrix.
                unsafe { entry(row).swap(entry(pivots[row])) }
            }
        }
    }
}

unsafe fn substitute<T: Scalar>(
    step: &Step,
    (a, form): (Matrix<T>, Form),
    pivots: &[usize],
    b: Matrix<T>,
) -> Result<()> {
    if form != Form::Plain {
        step.solve(a, Triangle::lower(), b)?;
        step.solve(a, Triangle::upper().unit_diagonal(), b)?;
        swap_rows(b.view_mut()?, pivots, true);
        return Ok(());
    }
    swap_rows(b.view_mut()?, pivots, false);
    step.solve(a, Triangle::lower().unit_diagonal(), b).or_else(|cause| {
        // The next library may be given the call.
        swap_rows(b.view_mut()?, pivots, true);
        Err(cause)
    })?;
    step.solve(a, Triangle::upper(), b)
}

/// For a matrix that is not empty. It is factored in a copy, so that a solution which element growth has spoiled can be
/// mended.
unsafe fn solve<T: Scalar>(call: &Call, step: &Step, a: Matrix<T>, ipiv: Word, [b, x]: [Matrix<T>; 2]) -> Result<i64> {
    let (pivots, solution) = step.run(|device| {
        let lu = device.lu(a.view()?)?;
        let solution = match lu.solve(b.view()?) {
            Err(cause) if !matches!(cause, Error::Singular { .. } | Error::NotFinite) => return Err(cause),
            solution => solution,
        };
        device.copy(lu.packed(), a.view_mut()?).map_err(|cause| Error::PartlyWritten(cause.into()))?;
        Ok((lu.pivots().to_vec(), solution))
    })?;
    write_pivots(call, &pivots, ipiv);
    match (a.first_zero(), solution) {
        (0, Ok(solution)) => step.copy(solution.view(), x.view_mut()?).map(|()| 0),
        // The reference lets Inf and NaN spread.
        (0, Err(_)) => {
            step.copy(b.view()?.to_mat(Order::ColMajor)?.view(), x.view_mut()?)?;
            substitute(step, (a, Form::Plain), &pivots, x).map(|()| 0)
        }
        (info, _) => Ok(info),
    }
}

pub unsafe fn getrf<T: Scalar>(call: &Call, [m, n, a, lda, ipiv, _]: [Word; 6]) -> Served {
    let [m, n, lda] = call.integers.read([m, n, lda]);
    let a = Matrix::<T>::new((a, lda), (size(m, 1)?, size(n, 2)?), 4)?;
    if a.is_empty() {
        return Ok(0);
    }
    call.run(Work::factoring::<T>(a.shape), &|step| {
        write_pivots(call, &step.run(|device| device.lu_in_place(a.view_mut()?))?, ipiv);
        Ok(a.first_zero())
    })
}

pub unsafe fn getrs<T: Scalar>(call: &Call, [trans, n, nrhs, a, lda, ipiv, b, ldb, _]: [Word; 9]) -> Served {
    let [n, sides, lda, ldb] = call.integers.read([n, nrhs, lda, ldb]);
    let (form, n, sides) = (FORM.letter(trans).ok_or(1)?, size(n, 2)?, size(sides, 3)?);
    let (a, b) = (Matrix::<T>::in_form((a, lda), form, (n, n), 5)?, Matrix::new((b, ldb), (n, sides), 8)?);
    if b.is_empty() {
        return Ok(0);
    }
    check_pivots(call, ipiv, n, 6)?;
    call.run(Work::substitution::<T>(n, sides, 2), &|step| {
        substitute(step, (a, form), &read_pivots(call, ipiv, n), b).map(|()| 0)
    })
}

pub unsafe fn gesv<T: Scalar>(call: &Call, [n, nrhs, a, lda, ipiv, b, ldb, _]: [Word; 8]) -> Served {
    let [n, sides, lda, ldb] = call.integers.read([n, nrhs, lda, ldb]);
    let (n, sides) = (size(n, 1)?, size(sides, 2)?);
    let (a, b) = (Matrix::<T>::new((a, lda), (n, n), 4)?, Matrix::new((b, ldb), (n, sides), 7)?);
    if n == 0 { Ok(0) } else { call.run(Work::solving::<T>(n, sides), &|step| solve(call, step, a, ipiv, [b, b])) }
}

pub unsafe fn getri<T: Scalar>(call: &Call, [n, a, lda, ipiv, work, lwork, _]: [Word; 7]) -> Served {
    let [n, lda] = call.integers.read([n, lda]);
    let n = size(n, 1)?;
    let a = Matrix::<T>::new((a, lda), (n, n), 3)?;
    if call.is_query::<T>([work, lwork], n, 6)? || n == 0 {
        return Ok(0);
    }
    // The reference looks at the diagonal before it needs the pivots.
    let info = a.first_zero();
    if info > 0 {
        return Ok(info);
    }
    check_pivots(call, ipiv, n, 4)?;
    call.run(Work::substitution::<T>(n, n, 2), &|step| {
        let unmoved = Vec::from_iter(0..n as i32);
        match step.run(|device| device.lu_inverse(Factors::new(a.view()?, &unmoved)?)) {
            Err(Error::NotFinite) => a.view_mut()?.fill(T::nearest(f64::NAN))?,
            inverse => step.copy(inverse?.view(), a.view_mut()?)?,
        }
        swap_rows(a.view_mut()?.t(), &read_pivots(call, ipiv, n), true);
        Ok(0)
    })
}

pub unsafe fn dsgesv(call: &Call, [n, nrhs, a, lda, ipiv, b, ldb, x, ldx, _, _, iter, _]: [Word; 13]) -> Served {
    call.integers.write(iter, [0]);
    let [n, sides, lda, ldb, ldx] = call.integers.read([n, nrhs, lda, ldb, ldx]);
    let (n, sides) = (size(n, 1)?, size(sides, 2)?);
    let (a, b) = (Matrix::<f64>::new((a, lda), (n, n), 4)?, Matrix::new((b, ldb), (n, sides), 7)?);
    let x = Matrix::new((x, ldx), (n, sides), 9)?;
    if n == 0 {
        return Ok(0);
    }
    call.run(Work::solving::<f64>(n, sides), &|step| match step
        .run(|device| device.try_solve_refined(a.view()?, b.view()?))?
    {
        Ok(refined) => {
            call.integers.write(iter, [refined.steps as i64]);
            write_pivots(call, &refined.pivots, ipiv);
            step.copy(refined.solution.view(), x.view_mut()?).map(|()| 0)
        }
        Err(fallback) => {
            let code = match fallback {
                Fallback::OutOfRange => -2,
                Fallback::Singular => -3,
                _ => -31,
            };
            call.integers.write(iter, [code]);
            step.has_written.set(false);
            solve(call, step, a, ipiv, [b, x])
        }
    })
}
