//! `libtilewright_blas.so`: products, triangular solves and LU behind the BLAS, CBLAS and LAPACK interfaces, with 32-bit
//! integers. `include/tilewright_blas.h` declares them, and `docs/blas.md` says how to use them.

#![cfg(all(target_os = "linux", target_pointer_width = "64"))]

mod arguments;
mod blas;
mod dispatch;
mod exports;
mod lapack;
mod next;
mod ranks;
mod summary;
mod xerbla;

pub use exports::*;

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
