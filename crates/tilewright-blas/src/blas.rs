//! The level-3 routines, with Fortran's order of arguments.

use tilewright::internal::{Work, multiply_triangular, update_triangle};
use tilewright::{Error, Scalar, Triangle};

use crate::arguments::{FORM, Form, Given, Matrix, RIGHT, UNIT, UPPER, Word, read, size};
use crate::dispatch::{Call, Served};

pub unsafe fn gemm<T: Scalar>(
    call: &Call,
    [transa, transb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc]: [Word; 13],
) -> Served {
    let [m, n, k, lda, ldb, ldc] = call.integers.read([m, n, k, lda, ldb, ldc]);
    let forms = [FORM.letter(transa), FORM.letter(transb)];
    multiply::<T>(call, forms, [m, n, k], [read(alpha), read(beta)], [(a, lda), (b, ldb), (c, ldc)])
}

#[inline]
pub unsafe fn multiply<T: Scalar>(
    call: &Call,
    forms: [Option<Form>; 2],
    [m, n, k]: [i64; 3],
    [alpha, beta]: [T; 2],
    [a, b, c]: [Given; 3],
) -> Served {
    let forms = [forms[0].ok_or(1)?, forms[1].ok_or(2)?];
    let (m, n, k) = (size(m, 3)?, size(n, 4)?, size(k, 5)?);
    let (a, b) = (Matrix::in_form(a, forms[0], (m, k), 8)?, Matrix::in_form(b, forms[1], (k, n), 10)?);
    // With alpha = 0 the factors need not exist, so their views are made empty.
    let (c, k) = (Matrix::new(c, (m, n), 13)?, if alpha.is_zero() { 0 } else { k });
    if c.is_empty() || (k == 0 && beta.is_one()) {
        return Ok(0);
    }
    call.run(Work::product::<T>((m, k, n), !beta.is_zero()), &|step| {
        step.run(|device| {
            let (a, b) = (a.corner((m, k)).view()?, b.corner((k, n)).view()?);
            device.gemm(alpha, a, b, beta, c.view_mut()?).map_err(|error| match error {
                Error::PartlyWritten(cause) if beta.is_zero() => *cause,
                other => other,
            })
        })?;
        Ok(0)
    })
}

pub unsafe fn syrk<T: Scalar>(call: &Call, [uplo, trans, n, k, alpha, a, lda, beta, c, ldc]: [Word; 10]) -> Served {
    let [n, k, lda, ldc] = call.integers.read([n, k, lda, ldc]);
    update::<T>(
        call,
        (false, UPPER.letter(uplo), FORM.letter(trans)),
        [n, k],
        [read(alpha), read(beta)],
        [(a, lda), (c, ldc)],
    )
}

pub unsafe fn herk<T: Scalar>(call: &Call, [uplo, trans, n, k, alpha, a, lda, beta, c, ldc]: [Word; 10]) -> Served {
    let [n, k, lda, ldc] = call.integers.read([n, k, lda, ldc]);
    let scalars = [alpha, beta].map(|real| T::from_parts(read(real), Default::default()));
    update(call, (true, UPPER.letter(uplo), FORM.letter(trans)), [n, k], scalars, [(a, lda), (c, ldc)])
}

pub unsafe fn update<T: Scalar>(
    call: &Call,
    (is_hermitian, is_upper, form): (bool, Option<bool>, Option<Form>),
    [n, k]: [i64; 2],
    [alpha, beta]: [T; 2],
    [a, c]: [Given; 2],
) -> Served {
    let refused = if is_hermitian { Form::Transposed } else { Form::Adjoint };
    let (is_upper, form) = (is_upper.ok_or(1)?, form.filter(|&form| !T::IS_COMPLEX || form != refused).ok_or(2)?);
    let (n, k) = (size(n, 3)?, size(k, 4)?);
    // An upper triangle is the lower one of the transpose, which is the conjugate of a Hermitian matrix.
    let a = Matrix::in_form(a, form, (n, k), 7)?.conj_if(is_upper && is_hermitian);
    let (c, k) = (Matrix::new(c, (n, n), 10)?.t_if(is_upper), if alpha.is_zero() { 0 } else { k });
    if n == 0 || (k == 0 && beta.is_one()) {
        return Ok(0);
    }
    call.run(Work::symmetric_product::<T>(n, k), &|step| {
        step.run(|device| {
            update_triangle(device, is_hermitian, (alpha, beta), a.corner((n, k)).view()?, c.view_mut()?)
        })?;
        Ok(0)
    })
}

/// What `trsm` and `trmm` do with a triangle.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Solve,
    Multiply,
}

pub unsafe fn trsm<T: Scalar>(call: &Call, words: [Word; 11]) -> Served {
    from_fortran::<T>(call, Use::Solve, words)
}

pub unsafe fn trmm<T: Scalar>(call: &Call, words: [Word; 11]) -> Served {
    from_fortran::<T>(call, Use::Multiply, words)
}

unsafe fn from_fortran<T: Scalar>(
    call: &Call,
    job: Use,
    [side, uplo, trans, diag, m, n, alpha, a, lda, b, ldb]: [Word; 11],
) -> Served {
    let [m, n, lda, ldb] = call.integers.read([m, n, lda, ldb]);
    let flags = [RIGHT.letter(side), UPPER.letter(uplo), UNIT.letter(diag)];
    with_triangle::<T>(call, job, (flags, FORM.letter(trans)), [m, n], read(alpha), [(a, lda), (b, ldb)])
}

/// The triangle of a matrix in this form.
pub fn triangle(is_upper: bool, form: Form, is_unit: bool) -> Triangle {
    let triangle = if is_upper == (form == Form::Plain) { Triangle::upper() } else { Triangle::lower() };
    if is_unit { triangle.unit_diagonal() } else { triangle }
}

pub unsafe fn with_triangle<T: Scalar>(
    call: &Call,
    job: Use,
    ([is_right, is_upper, is_unit], form): ([Option<bool>; 3], Option<Form>),
    [m, n]: [i64; 2],
    alpha: T,
    [a, b]: [Given; 2],
) -> Served {
    let (is_right, is_upper, form, is_unit) =
        (is_right.ok_or(1)?, is_upper.ok_or(2)?, form.ok_or(3)?, is_unit.ok_or(4)?);
    let (m, n) = (size(m, 5)?, size(n, 6)?);
    let (order, sides) = if is_right { (n, m) } else { (m, n) };
    let (a, b) = (Matrix::in_form(a, form, (order, order), 9)?, Matrix::new(b, (m, n), 11)?);
    if b.is_empty() {
        return Ok(0);
    }
    let triangle = triangle(is_upper, form, is_unit);
    let triangle = if is_right { triangle.on_the_right() } else { triangle };
    call.run(Work::substitution::<T>(if alpha.is_zero() { 0 } else { order }, sides, 1), &|step| {
        step.run(|device| match job {
            // The triangle need not exist.
            _ if alpha.is_zero() => b.view_mut()?.fill(T::zero()),
            Use::Solve => device.solve_triangular(alpha, a.view()?, triangle, b.view_mut()?),
            Use::Multiply => multiply_triangular(device, alpha, a.view()?, triangle, b.view_mut()?),
        })?;
        Ok(0)
    })
}

pub unsafe fn trtrs<T: Scalar>(call: &Call, [uplo, trans, diag, n, nrhs, a, lda, b, ldb, _]: [Word; 10]) -> Served {
    let [n, sides, lda, ldb] = call.integers.read([n, nrhs, lda, ldb]);
    let (is_upper, form, is_unit) =
        (UPPER.letter(uplo).ok_or(1)?, FORM.letter(trans).ok_or(2)?, UNIT.letter(diag).ok_or(3)?);
    let (n, sides) = (size(n, 4)?, size(sides, 5)?);
    let (a, b) = (Matrix::in_form((a, lda), form, (n, n), 7)?, Matrix::new((b, ldb), (n, sides), 9)?);
    call.run(Work::substitution::<T>(n, sides, 1), &|step| match if is_unit { 0 } else { a.first_zero() } {
        0 => step.solve::<T>(a, triangle(is_upper, form, is_unit), b).map(|()| 0),
        info => Ok(info),
    })
}
