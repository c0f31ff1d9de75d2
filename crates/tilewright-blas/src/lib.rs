//! `libtilewright_blas.so`: products, solves and factorisations behind the BLAS, CBLAS and LAPACK interfaces.
//! `include/tilewright_blas.h` declares them, and `docs/blas.md` says how to use them.

#![cfg(all(target_os = "linux", target_pointer_width = "64"))]
#![allow(
    unsafe_op_in_unsafe_fn,
    reason = "each unsafe function has one contract, that of the reference routine it serves"
)]

mod arguments;
mod blas;
mod cblas;
mod cholesky;
mod dispatch;
mod exports;
mod lu;
mod next;
mod qr;
mod ranks;
mod summary;
mod xerbla;

use std::io::Write;

/// In one write, so that the lines of several ranks stay whole.
fn report(text: &str) {
    let _ = std::io::stderr().write_all(text.as_bytes());
}

/// For a call that no library can finish. These interfaces have no way to say so, and going on would pass a wrong result
/// for a right one.
fn fatal(cause: impl std::fmt::Display) -> ! {
    report(&format!("tilewright: error: {cause}\n"));
    std::process::abort()
}
