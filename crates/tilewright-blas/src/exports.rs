//! The symbols. Each has the contract of the reference routine of its name. The lengths that Fortran passes after
//! the last argument are never read.

#![allow(missing_docs, clippy::missing_safety_doc, clippy::too_many_arguments, reason = "the reference defines them")]

use std::ffi::{c_char, c_int};

use crate::arguments::{Flag, RIGHT, ROW_MAJOR, TRANSPOSED, UNIT, UPPER};
use crate::dispatch::{Refusal, Served, pass_on};
use crate::next::Next;
use crate::summary::Routine;
use crate::xerbla::bad_argument;
use crate::{blas, lapack};

/// For BLAS routines. CBLAS reports under the Fortran name and positions, with its layout as argument 0.
fn check(fortran_name: &'static str, outcome: Served) -> Option<Next> {
    match outcome {
        Ok(()) => {}
        Err(Refusal::Argument(position)) => bad_argument(fortran_name.trim_end_matches('_'), position),
        Err(Refusal::Passed(next)) => return Some(next),
    }
    None
}

/// For LAPACK routines.
unsafe fn finish(name: &'static str, info: *mut c_int, outcome: Served<c_int>) -> Option<Next> {
    // SAFETY: the caller's contract.
    unsafe {
        match outcome {
            Ok(value) => info.write(value),
            Err(Refusal::Argument(position)) => info.write(-position),
            Err(Refusal::Passed(_)) => {}
        }
    }
    check(name, outcome.map(drop))
}

/// An integer that is passed by value. It takes a whole register or slot, all of which the next library may need.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Slot(isize);

impl Slot {
    fn get(self) -> c_int {
        self.0 as c_int
    }
}

fn opposite(flag: Flag) -> Flag {
    flag.map(|flag| !flag)
}

/// Gives each function a count of its own, which its body knows by the name before the semicolon. A body
/// gives the library to pass the call to, if it cannot serve it.
macro_rules! routines {
    ($routine:ident; $(fn $name:ident($($argument:ident: $type:ty),*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C-unwind" fn $name($($argument: $type),*) {
            static ROUTINE: Routine = Routine::new(stringify!($name));
            let $routine = &ROUTINE;
            // SAFETY: the caller keeps to the reference's contract, which is also the next library's.
            unsafe {
                let next = match ROUTINE.next().filter(|next| next.is_wide) {
                    Some(next) => Some(pass_on(next, "its integers have 64 bits")),
                    None => $body,
                };
                if let Some(Next { address, .. }) = next {
                    // Fortran wants the length of each letter, of which there are at most four.
                    type Function = unsafe extern "C-unwind" fn($($type,)* usize, usize, usize, usize);
                    std::mem::transmute::<usize, Function>(address)($($argument,)* 1, 1, 1, 1)
                }
            }
        }
    )*};
}

#[rustfmt::skip]
macro_rules! real_routines {
    ($T:ty: $gemm:ident $trsm:ident $cblas_gemm:ident $cblas_trsm:ident $getrf:ident $getrs:ident $gesv:ident $getri:ident) => {
        routines! { routine;
            fn $gemm(transa: &c_char, transb: &c_char, m: &c_int, n: &c_int, k: &c_int, alpha: *const $T, a: *const $T,
                     lda: &c_int, b: *const $T, ldb: &c_int, beta: *const $T, c: *mut $T, ldc: &c_int) {
                let transposed = [TRANSPOSED.letter(*transa), TRANSPOSED.letter(*transb)];
                let matrices = [(a, *lda), (b, *ldb), (c, *ldc)];
                check(routine.name, blas::gemm(routine, transposed, [*m, *n, *k], [*alpha, *beta], matrices))
            }

            fn $trsm(side: &c_char, uplo: &c_char, transa: &c_char, diag: &c_char, m: &c_int, n: &c_int,
                     alpha: *const $T, a: *const $T, lda: &c_int, b: *mut $T, ldb: &c_int) {
                let form = [RIGHT.letter(*side), UPPER.letter(*uplo), TRANSPOSED.letter(*transa), UNIT.letter(*diag)];
                check(routine.name, blas::trsm(routine, form, [*m, *n], *alpha, [(a, *lda), (b, *ldb)]))
            }

            // A row-major matrix is the column-major transpose, so these solve the transposed problem.
            fn $cblas_gemm(layout: Slot, transa: Slot, transb: Slot, m: Slot, n: Slot, k: Slot, alpha: $T,
                           a: *const $T, lda: Slot, b: *const $T, ldb: Slot, beta: $T, c: *mut $T, ldc: Slot) {
                let [layout, transa, transb, m, n, k, lda, ldb, ldc] =
                    [layout, transa, transb, m, n, k, lda, ldb, ldc].map(Slot::get);
                let [transa, transb] = [transa, transb].map(|code| TRANSPOSED.code(code));
                let (a, b, c) = ((a, lda), (b, ldb), (c.cast_const(), ldc));
                check(stringify!($gemm), match ROW_MAJOR.code(layout) {
                    None => Err(0.into()),
                    Some(true) if transa.and(transb).is_some() => {
                        blas::gemm(routine, [transb, transa], [n, m, k], [alpha, beta], [b, a, c])
                    }
                    Some(_) => blas::gemm(routine, [transa, transb], [m, n, k], [alpha, beta], [a, b, c]),
                })
            }

            fn $cblas_trsm(layout: Slot, side: Slot, uplo: Slot, transa: Slot, diag: Slot, m: Slot, n: Slot,
                           alpha: $T, a: *const $T, lda: Slot, b: *mut $T, ldb: Slot) {
                let [layout, side, uplo, transa, diag, m, n, lda, ldb] =
                    [layout, side, uplo, transa, diag, m, n, lda, ldb].map(Slot::get);
                let [right, upper] = [RIGHT.code(side), UPPER.code(uplo)];
                let solve = |[right, upper]: [Flag; 2], sizes| {
                    let form = [right, upper, TRANSPOSED.code(transa), UNIT.code(diag)];
                    blas::trsm(routine, form, sizes, alpha, [(a, lda), (b, ldb)])
                };
                check(stringify!($trsm), match ROW_MAJOR.code(layout) {
                    None => Err(0.into()),
                    Some(true) => solve([right, upper].map(opposite), [n, m]),
                    Some(false) => solve([right, upper], [m, n]),
                })
            }

            fn $getrf(m: &c_int, n: &c_int, a: *mut $T, lda: &c_int, ipiv: *mut c_int, info: *mut c_int) {
                finish(routine.name, info, lapack::getrf(routine, [*m, *n], (a, *lda), ipiv))
            }

            fn $getrs(trans: &c_char, n: &c_int, nrhs: &c_int, a: *const $T, lda: &c_int, ipiv: *const c_int,
                      b: *mut $T, ldb: &c_int, info: *mut c_int) {
                let matrices = [(a, *lda), (b, *ldb)];
                finish(routine.name, info, lapack::getrs(routine, TRANSPOSED.letter(*trans), [*n, *nrhs], matrices, ipiv))
            }

            fn $gesv(n: &c_int, nrhs: &c_int, a: *mut $T, lda: &c_int, ipiv: *mut c_int, b: *mut $T, ldb: &c_int,
                     info: *mut c_int) {
                finish(routine.name, info, lapack::gesv(routine, [*n, *nrhs], [(a, *lda), (b, *ldb)], ipiv))
            }

            fn $getri(n: &c_int, a: *mut $T, lda: &c_int, ipiv: *const c_int, work: *mut $T, lwork: &c_int,
                      info: *mut c_int) {
                finish(routine.name, info, lapack::getri(routine, *n, (a, *lda), ipiv, (work, *lwork)))
            }
        }
    };
}

real_routines!(f32: sgemm_ strsm_ cblas_sgemm cblas_strsm sgetrf_ sgetrs_ sgesv_ sgetri_);
real_routines!(f64: dgemm_ dtrsm_ cblas_dgemm cblas_dtrsm dgetrf_ dgetrs_ dgesv_ dgetri_);

routines! { routine;
    fn dsgesv_(n: &c_int, nrhs: &c_int, a: *mut f64, lda: &c_int, ipiv: *mut c_int, b: *const f64, ldb: &c_int,
               x: *mut f64, ldx: &c_int, _work: *mut f64, _swork: *mut f32, iter: *mut c_int, info: *mut c_int) {
        let matrices = [(a.cast_const(), *lda), (b, *ldb), (x, *ldx)];
        finish(routine.name, info, lapack::dsgesv(routine, [*n, *nrhs], matrices, ipiv, &mut *iter))
    }
}
