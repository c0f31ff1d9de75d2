//! The CBLAS forms. A row-major matrix is the column-major transpose, so for those these do the transposed problem.

use tilewright::Scalar;

use crate::arguments::{FORM, Form, RIGHT, ROW_MAJOR, UNIT, UPPER, Word};
use crate::blas::{self, Use};
use crate::dispatch::{Call, Served};

#[inline]
pub unsafe fn gemm<T: Scalar>(
    call: &Call,
    [layout, transa, transb, m, n, k, a, lda, b, ldb, c, ldc]: [Word; 12],
    scalars: [T; 2],
) -> Served {
    let [m, n, k, lda, ldb, ldc] = [m, n, k, lda, ldb, ldc].map(|word| call.integers.by_value(word));
    let ([transa, transb], [a, b, c]) = ([transa, transb].map(|code| FORM.code(code)), [(a, lda), (b, ldb), (c, ldc)]);
    match ROW_MAJOR.code(layout).ok_or(0)? && transa.and(transb).is_some() {
        true => blas::multiply(call, [transb, transa], [n, m, k], scalars, [b, a, c]),
        false => blas::multiply(call, [transa, transb], [m, n, k], scalars, [a, b, c]),
    }
}

pub unsafe fn syrk<T: Scalar>(call: &Call, words: [Word; 9], scalars: [T; 2]) -> Served {
    update(call, Form::Transposed, words, scalars)
}

pub unsafe fn herk<T: Scalar>(call: &Call, words: [Word; 9], scalars: [T; 2]) -> Served {
    update(call, Form::Adjoint, words, scalars)
}

unsafe fn update<T: Scalar>(
    call: &Call,
    turned: Form,
    [layout, uplo, trans, n, k, a, lda, c, ldc]: [Word; 9],
    scalars: [T; 2],
) -> Served {
    let [n, k, lda, ldc] = [n, k, lda, ldc].map(|word| call.integers.by_value(word));
    let (is_row_major, form) = (ROW_MAJOR.code(layout).ok_or(0)?, FORM.code(trans));
    let form = form.map(|form| match form {
        Form::Plain if is_row_major => turned,
        _ if is_row_major && (form == turned || !T::IS_COMPLEX) => Form::Plain,
        _ => form,
    });
    let is_upper = UPPER.code(uplo).map(|is_upper| is_upper != is_row_major);
    blas::update(call, (turned == Form::Adjoint, is_upper, form), [n, k], scalars, [(a, lda), (c, ldc)])
}

pub unsafe fn trsm<T: Scalar>(call: &Call, words: [Word; 11], [alpha]: [T; 1]) -> Served {
    with_triangle(call, Use::Solve, words, alpha)
}

pub unsafe fn trmm<T: Scalar>(call: &Call, words: [Word; 11], [alpha]: [T; 1]) -> Served {
    with_triangle(call, Use::Multiply, words, alpha)
}

unsafe fn with_triangle<T: Scalar>(
    call: &Call,
    job: Use,
    [layout, side, uplo, trans, diag, m, n, a, lda, b, ldb]: [Word; 11],
    alpha: T,
) -> Served {
    let [m, n, lda, ldb] = [m, n, lda, ldb].map(|word| call.integers.by_value(word));
    let is_row_major = ROW_MAJOR.code(layout).ok_or(0)?;
    let [is_right, is_upper] = [RIGHT.code(side), UPPER.code(uplo)].map(|flag| flag.map(|flag| flag != is_row_major));
    let (flags, sizes) = ([is_right, is_upper, UNIT.code(diag)], if is_row_major { [n, m] } else { [m, n] });
    blas::with_triangle(call, job, (flags, FORM.code(trans)), sizes, alpha, [(a, lda), (b, ldb)])
}
