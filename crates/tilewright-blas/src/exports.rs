//! The table of routines, and the names that each is exported under. The lengths that Fortran passes after the last
//! argument are never read.

use tilewright::{Complex, Float, Scalar};

use crate::arguments::{Integers, Word};
use crate::dispatch::{Call, Refusal, Served};
use crate::summary::Routine;
use crate::{blas, cblas, cholesky, lu, qr};

/// A scalar as CBLAS takes it: a real one by value, and a complex one by reference.
trait Passed: Copy {
    unsafe fn value<T: Scalar>(self) -> T;
}

impl Passed for f32 {
    unsafe fn value<T: Scalar>(self) -> T {
        T::nearest(self.widen())
    }
}

impl Passed for f64 {
    unsafe fn value<T: Scalar>(self) -> T {
        T::nearest(self)
    }
}

impl Passed for Word {
    unsafe fn value<T: Scalar>(self) -> T {
        crate::arguments::read(self)
    }
}

/// Serves a Fortran routine, or passes it on. If it `has_info`, that is its last argument.
#[inline(never)]
unsafe fn fortran<const N: usize>(
    routine: &'static Routine,
    has_info: bool,
    serve: unsafe fn(&Call, [Word; N]) -> Served,
    mut words: [Word; N],
) {
    let call = Call::new(routine);
    let outcome = serve(&call, words);
    if let Err(Refusal::Squared(_)) = outcome {
        words[0] = words[1];
    }
    call.finish(outcome, has_info.then_some(words[N - 1]), |address| {
        // The length of each letter follows, of which there are at most four. Words that no argument takes do no harm.
        let mut all = [1; 19];
        all[..N].copy_from_slice(&words);
        let [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s] = all;
        type W = Word;
        type Function = unsafe extern "C-unwind" fn(W, W, W, W, W, W, W, W, W, W, W, W, W, W, W, W, W, W, W);
        std::mem::transmute::<usize, Function>(address)(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s);
    });
}

/// Exports a function under the reference's name, under that for 64-bit integers, and under both with the prefix of
/// PyPI's NumPy and SciPy. The body knows its own [`Routine`] by the name before the arrow.
macro_rules! export {
    ([$interface:literal, $letter:literal, $name:literal, $end:literal] $($rest:tt)*) => {
        export!(@one ["", $interface, $letter, $name, $end, "", Narrow] $($rest)*);
        export!(@one ["", $interface, $letter, $name, $end, "64_", Wide] $($rest)*);
        export!(@one ["scipy_", $interface, $letter, $name, $end, "", Narrow] $($rest)*);
        export!(@one ["scipy_", $interface, $letter, $name, $end, "64_", Wide] $($rest)*);
    };
    (@one [$prefix:literal, $interface:literal, $letter:literal, $name:literal, $end:literal, $suffix:literal, $integers:ident]
     ($($argument:ident: $type:ty),*) $routine:ident => $body:expr) => {
        const _: () = {
            #[unsafe(export_name = concat!($prefix, $interface, $letter, $name, $end, $suffix))]
            unsafe extern "C-unwind" fn function($($argument: $type),*) {
                const NAME: &str = concat!($prefix, $interface, $letter, $name, $end, $suffix);
                static ROUTINE: Routine = Routine::new(NAME, [$prefix, concat!($letter, $name)], Integers::$integers);
                let $routine = &ROUTINE;
                $body
            }
        };
    };
}

macro_rules! fortran {
    ($letter:literal, $has_info:literal: $($name:literal $serve:expr => ($($argument:ident)*))*) => {$(
        export!(["", $letter, $name, "_"] ($($argument: Word),*) routine => fortran(routine, $has_info, $serve, [$($argument),*]));
    )*};
}

/// The arguments are listed in their order, and then again as the words and the scalars that `$serve` takes.
macro_rules! cblas {
    ($letter:literal, $name:literal $serve:expr => ($($argument:ident: $type:ty),*) [$($word:ident)*] [$($scalar:ident)*]) => {
        export!(["cblas_", $letter, $name, ""] ($($argument: $type),*) routine => {
            let call = Call::new(routine);
            call.finish($serve(&call, [$($word),*], [$($scalar.value()),*]), None, |address| {
                std::mem::transmute::<usize, unsafe extern "C-unwind" fn($($type),*)>(address)($($argument),*)
            })
        });
    };
}

macro_rules! rank_update {
    ($letter:literal $name:literal, $T:ty, $S:ty, $function:ident) => {
        fortran! { $letter, false: $name blas::$function::<$T> => (uplo trans n k alpha a lda beta c ldc) }
        cblas! { $letter, $name cblas::$function::<$T> =>
            (layout: Word, uplo: Word, trans: Word, n: Word, k: Word, alpha: $S, a: Word, lda: Word, beta: $S, c: Word, ldc: Word)
            [layout uplo trans n k a lda c ldc] [alpha beta]
        }
    };
}

macro_rules! triangular {
    ($letter:literal $name:literal, $T:ty, $S:ty, $function:ident) => {
        fortran! { $letter, false: $name blas::$function::<$T> => (side uplo trans diag m n alpha a lda b ldb) }
        cblas! { $letter, $name cblas::$function::<$T> =>
            (layout: Word, side: Word, uplo: Word, trans: Word, diag: Word, m: Word, n: Word, alpha: $S, a: Word, lda: Word,
             b: Word, ldb: Word)
            [layout side uplo trans diag m n a lda b ldb] [alpha]
        }
    };
}

/// `$S` is how CBLAS passes a `$T`. A complex `gelsd` has one more argument.
macro_rules! routines {
    ($letter:literal: $T:ty, $S:ty, $orgqr:literal $ormqr:literal $($rwork:ident)?) => {
        fortran! { $letter, false: "gemm" blas::gemm::<$T> => (transa transb m n k alpha a lda b ldb beta c ldc) }
        cblas! { $letter, "gemm" cblas::gemm::<$T> =>
            (layout: Word, transa: Word, transb: Word, m: Word, n: Word, k: Word, alpha: $S, a: Word, lda: Word, b: Word,
             ldb: Word, beta: $S, c: Word, ldc: Word)
            [layout transa transb m n k a lda b ldb c ldc] [alpha beta]
        }
        rank_update!($letter "syrk", $T, $S, syrk);
        triangular!($letter "trsm", $T, $S, trsm);
        triangular!($letter "trmm", $T, $S, trmm);
        fortran! { $letter, true:
            "getrf" lu::getrf::<$T> => (m n a lda ipiv info)
            "getrs" lu::getrs::<$T> => (trans n nrhs a lda ipiv b ldb info)
            "gesv" lu::gesv::<$T> => (n nrhs a lda ipiv b ldb info)
            "getri" lu::getri::<$T> => (n a lda ipiv work lwork info)
            "potrf" cholesky::potrf::<$T> => (uplo n a lda info)
            "potrs" cholesky::potrs::<$T> => (uplo n nrhs a lda b ldb info)
            "posv" cholesky::posv::<$T> => (uplo n nrhs a lda b ldb info)
            "potri" cholesky::potri::<$T> => (uplo n a lda info)
            "trtrs" blas::trtrs::<$T> => (uplo trans diag n nrhs a lda b ldb info)
            "geqrf" qr::geqrf::<$T> => (m n a lda tau work lwork info)
            $orgqr qr::orgqr::<$T> => (m n k a lda tau work lwork info)
            $ormqr qr::ormqr::<$T> => (side trans m n k a lda tau c ldc work lwork info)
            "gels" qr::gels::<$T> => (trans m n nrhs a lda b ldb work lwork info)
            "gelsd" |call, words| qr::gelsd::<$T>(call, &words) => (m n nrhs a lda b ldb s rcond rank work lwork $($rwork)? iwork info)
        }
    };
}

routines!("s": f32, f32, "orgqr" "ormqr");
routines!("d": f64, f64, "orgqr" "ormqr");
routines!("c": Complex<f32>, Word, "ungqr" "unmqr" rwork);
routines!("z": Complex<f64>, Word, "ungqr" "unmqr" rwork);
rank_update!("c" "herk", Complex<f32>, f32, herk);
rank_update!("z" "herk", Complex<f64>, f64, herk);
fortran! { "ds", true: "gesv" lu::dsgesv => (n nrhs a lda ipiv b ldb x ldx work swork iter info) }
