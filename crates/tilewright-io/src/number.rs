//! Numbers as text, and tables that stay integer for as long as their values do.

use tilewright::{Mat, Order};

use crate::error::{Problem, problem, quoted};
use crate::{Array, leading, memory};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Integer(i64),
    Real(f64),
}

impl Number {
    /// Reads C, Python and Fortran spellings.
    #[inline]
    pub(crate) fn parse(token: &[u8]) -> Result<Self, Problem> {
        // "-0" is a float's way of keeping its sign.
        let integer = std::str::from_utf8(token).ok().and_then(|text| text.parse().ok());
        integer
            .filter(|&integer| integer != 0 || token[0] != b'-')
            .map_or_else(|| Self::parse_real(token), |integer| Ok(Self::Integer(integer)))
    }

    /// A token in one of the [commonest spellings](leading). Only an integer will do if there is no decimal mark.
    #[inline]
    pub(crate) fn parse_common(token: &[u8], mark: Option<u8>) -> Option<Self> {
        if let Some((integer, [])) = leading::integer(token) {
            return Some(Self::Integer(integer));
        }
        // A long integer would lose digits as a real.
        let (real, rest) = leading::real(token, mark.filter(|mark| token.contains(mark))?)?;
        rest.is_empty().then_some(Self::Real(real))
    }

    /// The value in any spelling, which may overflow. Most other text is turned down without an allocation.
    #[inline]
    pub(crate) fn spelled_by(token: &[u8]) -> Option<f64> {
        let text = std::str::from_utf8(token).ok()?;
        text.parse().ok().or_else(|| may_be_respelled(token).then(|| respelled(text).parse().ok()).flatten())
    }

    #[inline]
    pub(crate) fn parse_real(token: &[u8]) -> Result<Self, Problem> {
        match Self::spelled_by(token) {
            Some(real) if real.is_finite() || !token.iter().any(u8::is_ascii_digit) => Ok(Self::Real(real)),
            Some(_) => Err(problem!("{} is too large for f64", quoted(token))),
            None => Err(problem!("{} is not a number", quoted(token))),
        }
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

fn may_be_respelled(token: &[u8]) -> bool {
    let has_exponent = matches!(token, [.., b'+' | b'-', _, _, _]) || token.iter().any(|byte| b"dDqQ".contains(byte));
    !token.is_ascii() || (has_exponent && matches!(token, [b'0'..=b'9' | b'+' | b'-' | b'.', .., b'0'..=b'9']))
}

/// Fortran writes D or Q before an exponent, and no letter before one of three digits. Typeset text has its own minus.
#[cold]
fn respelled(text: &str) -> String {
    let mut text = text.trim().replace(['d', 'D', 'q', 'Q'], "e").replace('−', "-");
    if let [.., b'0'..=b'9', b'+' | b'-', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9'] = text.as_bytes()
        && text.contains('.')
    {
        text.insert(text.len() - 4, 'e');
    }
    text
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

impl Default for Numbers {
    fn default() -> Self {
        Self::Integers(Vec::new())
    }
}

impl Numbers {
    /// Leaves no values, and makes those to come real or integer.
    pub fn reset(&mut self, is_real: bool) {
        match (&mut *self, is_real) {
            (Self::Integers(values), false) => values.clear(),
            (Self::Reals(values), true) => values.clear(),
            (_, false) => *self = Self::Integers(Vec::new()),
            (_, true) => *self = Self::Reals(Vec::new()),
        }
    }

    /// Both must be real, or both integer.
    pub fn append(&mut self, more: &Self) -> Result<(), Problem> {
        match (self, more) {
            (Self::Integers(values), Self::Integers(more)) => memory::append(values, more),
            (Self::Reals(values), Self::Reals(more)) => memory::append(values, more),
            _ => unreachable!("a piece is read as the rows before it were"),
        }
    }

    #[inline]
    pub fn reserve(&mut self, more: usize) -> Result<(), Problem> {
        match self {
            Self::Integers(values) => memory::reserve(values, more),
            Self::Reals(values) => memory::reserve(values, more),
        }
    }

    /// Lengthens each row of `cols` values to `wider` with NaN.
    pub fn pad_rows(&mut self, cols: usize, wider: usize) -> Result<(), Problem> {
        self.push(Number::Real(f64::NAN));
        let Self::Reals(values) = self else { unreachable!("a NaN makes all values real") };
        let rows = (values.len() - 1) / cols;
        memory::reserve(values, rows * (wider - cols))?;
        values.resize(rows * wider, f64::NAN);
        for row in (0..rows).rev() {
            values.copy_within(row * cols..(row + 1) * cols, row * wider);
            values[row * wider + cols..(row + 1) * wider].fill(f64::NAN);
        }
        Ok(())
    }

    #[inline]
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
