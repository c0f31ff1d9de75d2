//! Times tilewright beside its peers: in one run, interleaved, on random data, each result checked before it is timed.
//!
//! This crate serves `tilewright bench`. Its Rust interface changes without notice.

/// Evaluates `$body` with `$T` naming the scalar type of `$dtype`.
macro_rules! with_scalar {
    ($dtype:expr, $T:ident => $body:expr) => {
        with_scalar!($dtype, $T, $body; F32: f32, F64: f64, Complex64: tilewright::Complex<f32>, Complex128: tilewright::Complex<f64>)
    };
    ($dtype:expr, $T:ident, $body:expr; $($name:ident: $type:ty),*) => {
        match $dtype {
            $(tilewright::DType::$name => {
                type $T = $type;
                $body
            })*
            other => anyhow::bail!("this benchmark needs a floating-point type, not {other}"),
        }
    };
}

pub mod auto;
mod ceiling;
pub mod classic;
mod copy;
pub mod factors;
pub mod gemm;
pub mod grid;
mod host;
pub mod lu;
mod method;
mod peers;
pub mod report;
mod runner;
mod timing;
pub mod transfer;
pub mod window;

use tilewright_io::flags::{one_of, positive};

pub use runner::{Effort, Runner};

/// The benchmark's own kernels, for the test that compiles them.
#[doc(hidden)]
pub fn variants() -> Vec<tilewright::internal::Variant> {
    [classic::variants(), ceiling::variants()].concat()
}
