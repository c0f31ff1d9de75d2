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
}

impl Number {
    pub fn is_float(self) -> bool {
        matches!(self, Self::Float(_))
    }

    pub fn of(dtype: DType) -> Self {
        if matches!(dtype, DType::F32 | DType::F64) { Self::Float(dtype.size()) } else { Self::Signed(dtype.size()) }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool => f.write_str("bool"),
            Self::Signed(size) => write!(f, "int{}", 8 * size),
            Self::Unsigned(size) => write!(f, "uint{}", 8 * size),
            Self::Float(size) => write!(f, "float{}", 8 * size),
        }
    }
}

/// Converting would drop the imaginary parts, so that is not the advice.
pub const NO_COMPLEX: &str = "tilewright has only real numbers, so use NumPy or SciPy for this call";

pub fn unsupported(name: impl fmt::Display, advice: &str) -> Failure {
    PyTypeError::new_err(format!("the type {name} is not supported; {advice}")).into()
}

fn float_of_size(size: usize) -> Result<DType> {
    match size {
        4 => Ok(DType::F32),
        8 => Ok(DType::F64),
        _ => Err(unsupported(Number::Float(size), "convert the array to float32 or float64")),
    }
}

/// As `numpy.result_type`, except that integers alone give float64.
pub fn for_products(operands: &[Number]) -> Result<DType> {
    let needed = |number: &Number| match *number {
        Number::Bool => 2,
        Number::Signed(size) | Number::Unsigned(size) => (2 * size).min(8),
        Number::Float(size) => size,
    };
    let has_floats = operands.iter().any(|number| number.is_float());
    float_of_size(operands.iter().map(needed).max().filter(|_| has_floats).unwrap_or(8))
}

/// As in `numpy.linalg`, where any integer counts as float64.
pub fn for_solving(operands: &[Number]) -> Result<DType> {
    operands.iter().try_fold(DType::F32, |widest, &number| {
        Ok(if for_products(&[number])? == DType::F64 { DType::F64 } else { widest })
    })
}

pub fn for_windows(series: Number) -> Result<DType> {
    match series {
        Number::Float(size) => float_of_size(size),
        Number::Signed(8) | Number::Unsigned(4..) => Ok(DType::I64),
        _ => Ok(DType::I32),
    }
}
