//! Cholesky's method and what follows from it.
//!
//! The transpose of a Hermitian matrix is its conjugate, whose lower factor is the transpose of the matrix's upper one.

use tilewright::internal::{Work, cholesky_in_place, invert_cholesky};
use tilewright::{Result, Scalar, Triangle};

use crate::arguments::{Checked, Matrix, UPPER, Word, size};
use crate::dispatch::{Call, Served, Step};

/// The matrix whose lower triangle is the one that is named.
unsafe fn lower<T: Scalar>(call: &Call, [uplo, n, a, lda]: [Word; 4]) -> Checked<Matrix<T>> {
    let (is_upper, [n, lda]) = (UPPER.letter(uplo).ok_or(1)?, call.integers.read([n, lda]));
    let n = size(n, 2)?;
    Ok(Matrix::new((a, lda), (n, n), 4)?.t_if(is_upper))
}

/// The same, whether that is the upper triangle, and the right sides.
unsafe fn system<T: Scalar>(
    call: &Call,
    [uplo, n, nrhs, a, lda, b, ldb, _]: [Word; 8],
) -> Checked<(Matrix<T>, bool, Matrix<T>)> {
    let (is_upper, [n, sides, lda, ldb]) = (UPPER.letter(uplo).ok_or(1)?, call.integers.read([n, nrhs, lda, ldb]));
    let (n, sides) = (size(n, 2)?, size(sides, 3)?);
    Ok((Matrix::new((a, lda), (n, n), 5)?.t_if(is_upper), is_upper, Matrix::new((b, ldb), (n, sides), 7)?))
}

unsafe fn factor<T: Scalar>(step: &Step, a: Matrix<T>) -> Result<i64> {
    Ok(step.run(|device| cholesky_in_place(device, a.view_mut()?))?.map_or(0, |row| row as i64 + 1))
}

unsafe fn substitute<T: Scalar>(step: &Step, (a, is_upper, b): (Matrix<T>, bool, Matrix<T>)) -> Result<i64> {
    let lower = a.conj_if(is_upper);
    step.solve(lower, Triangle::lower(), b)?;
    step.solve(lower.t_if(true).conj_if(true), Triangle::upper(), b).map(|()| 0)
}

pub unsafe fn potrf<T: Scalar>(call: &Call, [uplo, n, a, lda, _]: [Word; 5]) -> Served {
    let a = lower::<T>(call, [uplo, n, a, lda])?;
    if a.is_empty() { Ok(0) } else { call.run(Work::cholesky::<T>(a.shape.0, 0), &|step| factor(step, a)) }
}

pub unsafe fn potrs<T: Scalar>(call: &Call, words: [Word; 8]) -> Served {
    let system @ (_, _, b) = system::<T>(call, words)?;
    if b.is_empty() {
        Ok(0)
    } else {
        call.run(Work::substitution::<T>(b.shape.0, b.shape.1, 2), &|step| substitute(step, system))
    }
}

pub unsafe fn posv<T: Scalar>(call: &Call, words: [Word; 8]) -> Served {
    let system @ (a, _, b) = system::<T>(call, words)?;
    if a.is_empty() {
        return Ok(0);
    }
    call.run(Work::cholesky::<T>(b.shape.0, b.shape.1), &|step| match factor(step, a)? {
        0 => substitute(step, system),
        info => Ok(info),
    })
}

pub unsafe fn potri<T: Scalar>(call: &Call, [uplo, n, a, lda, _]: [Word; 5]) -> Served {
    let a = lower::<T>(call, [uplo, n, a, lda])?;
    if a.is_empty() {
        return Ok(0);
    }
    call.run(Work::factoring::<T>(a.shape), &|step| match a.first_zero() {
        0 => step.run(|device| invert_cholesky(device, a.view_mut()?)).map(|()| 0),
        info => Ok(info),
    })
}
