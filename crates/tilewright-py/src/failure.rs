//! Turns the library's errors into the exceptions that NumPy would raise.

use pyo3::exceptions::{PyMemoryError, PyOverflowError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use tilewright::Error;

pyo3::import_exception!(numpy.linalg, LinAlgError);

/// An exception, which can be made without the GIL.
pub struct Failure(PyErr);

pub type Result<T> = std::result::Result<T, Failure>;

pub fn bad_value<T>(message: String) -> Result<T> {
    Err(PyValueError::new_err(message).into())
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let message = error.to_string();
        Self(match error {
            Error::Singular { .. } | Error::NotFinite | Error::NotPositiveDefinite { .. } => {
                LinAlgError::new_err(message)
            }
            Error::InvalidView(_) | Error::Shape(_) | Error::InvalidArgument(_) | Error::WrongDevice(_) => {
                PyValueError::new_err(message)
            }
            Error::Overflow { .. } => PyOverflowError::new_err(message),
            Error::OutOfMemory { .. } => PyMemoryError::new_err(message),
            _ => PyRuntimeError::new_err(message),
        })
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Self(error)
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        failure.0
    }
}
