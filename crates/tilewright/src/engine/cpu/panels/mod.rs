//! The CPU's primitives for Cholesky and QR.

mod cholesky;
mod householder;
mod triangle;

use crate::core::primitive::{Blocking, Widths};

pub(super) fn blocking(side: usize) -> Blocking {
    Blocking {
        cholesky: Widths { block: if side <= 512 { 96 } else { 192 }, leaf: cholesky::LEAF },
        qr: Widths { block: (side / 16).next_multiple_of(24).clamp(24, 192), leaf: householder::LEAF },
        tall_block: (16 * side).max(1024),
        whole_square: 96,
    }
}
