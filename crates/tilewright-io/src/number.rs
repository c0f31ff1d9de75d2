//! Numbers as text.

use tilewright::Complex;

use crate::error::{Problem, problem, quoted};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Integer(i64),
    Real(f64),
    Complex(Complex<f64>),
}

impl Number {
    /// Reads C, Python and Fortran spellings. `None` if the text is no number, and an error if f64 would lose it.
    pub(crate) fn parse(text: &str) -> Option<Result<Self, Problem>> {
        // "-0" is a float's way of keeping its sign.
        if let Some(integer) = text.parse().ok().filter(|&integer| integer != 0 || !text.starts_with('-')) {
            return Some(Ok(Self::Integer(integer)));
        }
        let real: f64 = text.parse().ok().or_else(|| respelled(text)?.parse().ok())?;
        if real.abs() < 9e18 {
            return Some(Ok(Self::Real(real)));
        }
        let digits = text.trim_start_matches(['+', '-', '0']);
        Some(if real.is_infinite() && text.contains(|c: char| c.is_ascii_digit()) {
            Err(problem!("{} is too large for f64", quoted(text)))
        } else if digits.bytes().all(|byte| byte.is_ascii_digit()) && !spells(digits, real) {
            Err(inexact(text))
        } else {
            Ok(Self::Real(real))
        })
    }

    /// The value of a number that stands among floats.
    pub(crate) fn among_floats(self) -> Result<f64, Problem> {
        match self {
            Self::Integer(integer)
                if integer.unsigned_abs() > 1 << 53 && !spells(&integer.unsigned_abs().to_string(), integer as f64) =>
            {
                Err(inexact(&integer.to_string()))
            }
            _ => self.to_f64().ok_or_else(|| problem!("a complex number stands among real ones")),
        }
    }

    pub(crate) fn to_f64(self) -> Option<f64> {
        match self {
            Self::Integer(integer) => Some(integer as f64),
            Self::Real(real) => Some(real),
            Self::Complex(Complex { re, im }) => (im == 0.0).then_some(re),
        }
    }

    pub(crate) fn to_complex<R>(self, part: fn(Self) -> Option<R>) -> Option<Complex<R>> {
        let (re, im) = if let Self::Complex(value) = self { (Self::Real(value.re), value.im) } else { (self, 0.0) };
        Some(Complex::new(part(re)?, part(Self::Real(im))?))
    }

    pub(crate) fn to_f32(self) -> Option<f32> {
        match self {
            Self::Integer(integer) => Some(integer as f32),
            Self::Real(real) => Some(real as f32).filter(|narrow| narrow.is_finite() == real.is_finite()),
            Self::Complex(_) => Self::Real(self.to_f64()?).to_f32(),
        }
    }

    pub(crate) fn to_i64(self) -> Option<i64> {
        match self {
            Self::Integer(integer) => Some(integer),
            Self::Real(real) => (real.fract() == 0.0).then(|| (real as i128).try_into().ok()).flatten(),
            Self::Complex(_) => Self::Real(self.to_f64()?).to_i64(),
        }
    }
}

/// Whether a program that held `real` would print these digits, in full or in the shortest form.
fn spells(digits: &str, real: f64) -> bool {
    digits == format!("{:.0}", real.abs()) || digits == real.abs().to_string()
}

fn inexact(text: &str) -> Problem {
    problem!("f64 would round the integer {}; write it as a float to allow that, or leave its column out", quoted(text))
}

/// Fortran writes D or Q before an exponent, and no letter before one of three digits. Typeset text has its own minus.
/// Without a fraction or a signed exponent, such a letter is part of a label, as in `2024Q1`.
fn respelled(text: &str) -> Option<String> {
    let is_digit = |c: char| c.is_ascii_digit();
    if !text.is_ascii() && text.contains('−') {
        let plain = text.replace('−', "-");
        return respelled(&plain).or(Some(plain));
    }
    let letter = text.bytes().position(|byte| matches!(byte, b'd' | b'D' | b'q' | b'Q'));
    match (letter.map(|place| (&text[..place], &text[place + 1..])), text.as_bytes()) {
        (Some((mantissa, exponent)), _) => {
            let has_fraction = mantissa.contains('.') && mantissa.ends_with(is_digit);
            (has_fraction || exponent.starts_with(['+', '-'])).then(|| format!("{mantissa}e{exponent}"))
        }
        (None, [.., b'0'..=b'9', b'+' | b'-', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9']) if text.contains('.') => {
            Some([&text[..text.len() - 4], &text[text.len() - 4..]].join("e"))
        }
        _ => None,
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

/// Reads `(1+2j)` and `2j` as Python and NumPy write them, and `1+2i` as R and MATLAB do.
pub(crate) fn parse_complex(text: &str) -> Option<Result<Complex<f64>, Problem>> {
    let bare = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).unwrap_or(text);
    let both = bare.strip_suffix(['j', 'i'])?;
    let is_sign = |&(place, _): &(usize, &str)| place > 0 && !both[..place].ends_with(['e', 'E', '+']);
    let (re, im) = match both.match_indices(['+', '-']).rfind(is_sign) {
        Some((place, _)) => (both[..place].trim_end(), both[place..].replace(' ', "").replace("+-", "-")),
        None if bare.ends_with('j') => ("0", both.into()),
        None => return None,
    };
    let [re, im] = [Number::parse(re)?, Number::parse(&im)?].map(|part| part.and_then(Number::among_floats));
    Some(re.and_then(|re| Ok(Complex::new(re, im?))))
}

/// As Python's `repr`.
pub(crate) fn print_complex<R: tilewright::Float>(value: Complex<R>, text: &mut Vec<u8>) {
    let part = |part: R| match format!("{part:e}").split_once('e').map(|(digits, power)| (digits, power.parse())) {
        Some((digits, Ok(power @ (..-4 | 16i32..)))) => format!("{digits}e{power:+03}"),
        _ => part.to_string().to_lowercase(),
    };
    let (re, im) = (part(value.re), part(value.im));
    let sign = if im.starts_with('-') { "" } else { "+" };
    text.extend(if re == "0" { format!("{im}j") } else { format!("({re}{sign}{im}j)") }.bytes());
}
