//! LU factorisation, and what follows from the factors.

pub(crate) mod batch;
pub(crate) mod borrowed;
pub(super) mod determinant;
pub(super) mod factored;
pub(crate) mod gesv;
pub(crate) mod getrf;
mod getrs;
mod growth;
pub(crate) mod mixed;
pub(crate) mod single;
pub(crate) mod status;
