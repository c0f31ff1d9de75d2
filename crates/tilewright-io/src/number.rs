//! Numbers as text, and tables that stay integer for as long as their values do.

use tilewright::{Mat, Order};

use crate::Array;
use crate::error::{Problem, problem, quoted};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Integer(i64),
    Real(f64),
}

impl Number {
    /// Reads C, Python and Fortran spellings.
    pub(crate) fn parse(token: &[u8]) -> Result<Self, Problem> {
        let not_a_number = || problem!("{} is not a number", quoted(token));
        let text = std::str::from_utf8(token).map_err(|_| not_a_number())?;
        // "-0" is a float's way of keeping its sign.
        if let Some(integer) = text.parse().ok().filter(|&integer| integer != 0 || !text.starts_with('-')) {
            return Ok(Self::Integer(integer));
        }
        let real: f64 = text.parse().or_else(|_| text.replace(['d', 'D'], "e").parse()).map_err(|_| not_a_number())?;
        if real.is_infinite() && text.contains(|c: char| c.is_ascii_digit()) {
            return Err(problem!("{} is too large for f64", quoted(token)));
        }
        Ok(Self::Real(real))
    }

    pub(crate) fn to_f64(self) -> f64 {
        match self {
            Self::Integer(integer) => integer as f64,
            Self::Real(real) => real,
        }
    }

    pub(crate) fn to_f32(self) -> Option<f32> {
        match self {
            Self::Integer(integer) => Some(integer as f32),
            Self::Real(real) => Some(real as f32).filter(|narrow| narrow.is_finite() == real.is_finite()),
        }
    }

    pub(crate) fn to_i64(self) -> Option<i64> {
        match self {
            Self::Integer(integer) => Some(integer),
            Self::Real(real) => (real.fract() == 0.0).then(|| (real as i128).try_into().ok()).flatten(),
        }
    }
}

pub(crate) fn print_real(value: impl ryu::Float, text: &mut Vec<u8>) {
    let mut buffer = ryu::Buffer::new();
    let printed = buffer.format(value);
    text.extend_from_slice(if printed == "NaN" { "nan" } else { printed }.as_bytes());
}

pub(crate) fn print_integer(value: impl itoa::Integer, text: &mut Vec<u8>) {
    text.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

/// The values of a table, in the order they were read.
pub(crate) enum Numbers {
    Integers(Vec<i64>),
    Reals(Vec<f64>),
}

impl Numbers {
    pub fn push(&mut self, number: Number) {
        match (&mut *self, number) {
            (Self::Integers(values), Number::Integer(integer)) => values.push(integer),
            (Self::Reals(values), _) => values.push(number.to_f64()),
            (Self::Integers(values), Number::Real(real)) => {
                let mut reals: Vec<f64> = std::mem::take(values).into_iter().map(|integer| integer as f64).collect();
                reals.push(real);
                *self = Self::Reals(reals);
            }
        }
    }

    pub fn into_rows(self, rows: usize, cols: usize) -> Result<Array, Problem> {
        Ok(match self {
            Self::Integers(values) => Array::matrix(Mat::from_vec(values, rows, cols, Order::RowMajor)?),
            Self::Reals(values) => Array::matrix(Mat::from_vec(values, rows, cols, Order::RowMajor)?),
        })
    }
}
