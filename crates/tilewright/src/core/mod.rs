//! What every layer shares: scalars, views and owned matrices, errors, settings, and the arguments of the primitives.

pub(crate) mod alloc;
pub(crate) mod batch;
pub(crate) mod complex;
pub(crate) mod element;
pub(crate) mod erased;
pub(crate) mod error;
pub(crate) mod fork;
pub(crate) mod grid;
pub(crate) mod layout;
pub(crate) mod matrix;
pub(crate) mod operand;
pub(crate) mod primitive;
pub(crate) mod settings;
pub(crate) mod summary;
pub(crate) mod trace;
pub(crate) mod view;

use crate::{BatchMut, BatchRef, MatMut, MatRef, Resident};

/// A matrix whose location is known only at run time.
pub(crate) type View<'a, T> = MatRef<'a, T, Resident>;
pub(crate) type ViewMut<'a, T> = MatMut<'a, T, Resident>;
/// A batch of such matrices. One matrix is a batch of one.
pub(crate) type Views<'a, T> = BatchRef<'a, T, Resident>;
pub(crate) type ViewsMut<'a, T> = BatchMut<'a, T, Resident>;

pub(crate) mod sealed {
    pub trait Sealed {}
}
