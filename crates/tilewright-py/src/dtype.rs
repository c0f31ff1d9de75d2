//! Which type a call computes in.

use std::fmt;

use pyo3::exceptions::PyTypeError;
use tilewright::DType;

use crate::failure::{Failure, Result};

/// The type of an operand as it was given: a kind of number, and its size in bytes.
#[derive(Clone, Copy, PartialEq)]
pub enum Number {
    Bool,
    Signed(usize),
    Unsigned(usize),
    Float(usize),
    Complex(usize),
}

impl Number {
    pub fn is_float(self) -> bool {
        matches!(self, Self::Float(_) | Self::Complex(_))
    }

    pub fn is_complex(self) -> bool {
        matches!(self, Self::Complex(_))
    }

    pub fn of(dtype: DType) -> Self {
        match dtype {
            DType::F32 | DType::F64 => Self::Float(dtype.size()),
            DType::Complex64 | DType::Complex128 => Self::Complex(dtype.size()),
            _ => Self::Signed(dtype.size()),
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool => f.write_str("bool"),
            Self::Signed(size) => write!(f, "int{}", 8 * size),
            Self::Unsigned(size) => write!(f, "uint{}", 8 * size),
            Self::Float(size) => write!(f, "float{}", 8 * size),
            Self::Complex(size) => write!(f, "complex{}", 8 * size),
        }
    }
}

pub fn unsupported(name: impl fmt::Display, advice: &str) -> Failure {
    PyTypeError::new_err(format!("the type {name} is not supported; {advice}")).into()
}

/// The type whose parts have this size, and which is complex if any operand is.
fn scalar_for(size: usize, operands: &[Number]) -> Result<DType> {
    match (size, operands.iter().any(|number| number.is_complex())) {
        (4, false) => Ok(DType::F32),
        (8, false) => Ok(DType::F64),
        (4, true) => Ok(DType::Complex64),
        (8, true) => Ok(DType::Complex128),
        (_, false) => Err(unsupported(Number::Float(size), "convert the array to float32 or float64")),
        (_, true) => Err(unsupported(Number::Complex(2 * size), "convert the array to complex64 or complex128")),
    }
}

/// As `numpy.result_type`, except that integers alone give float64.
pub fn for_products(operands: &[Number]) -> Result<DType> {
    let needed = |number: &Number| match *number {
        Number::Bool => 2,
        Number::Signed(size) | Number::Unsigned(size) => (2 * size).min(8),
        Number::Float(size) => size,
        Number::Complex(size) => size / 2,
    };
    let has_floats = operands.iter().any(|number| number.is_float());
    scalar_for(operands.iter().map(needed).max().filter(|_| has_floats).unwrap_or(8), operands)
}

/// As in `numpy.linalg`, where any integer counts as float64.
pub fn for_solving(operands: &[Number]) -> Result<DType> {
    let widest = |widest: usize, &number| for_products(&[number]).map(|dtype| dtype.real().size().max(widest));
    scalar_for(operands.iter().try_fold(4, widest)?, operands)
}

pub fn for_windows(series: Number) -> Result<DType> {
    match series {
        Number::Float(_) | Number::Complex(_) => for_products(&[series]),
        Number::Signed(8) | Number::Unsigned(4..) => Ok(DType::I64),
        _ => Ok(DType::I32),
    }
}

/// The type of a grid or a series, made complex if any of the `others` is.
pub fn following(own: Number, mut others: impl Iterator<Item = Number>) -> Result<DType> {
    for_solving(&[own, if others.any(Number::is_complex) { Number::Complex(8) } else { own }])
}
