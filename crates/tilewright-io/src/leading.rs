//! Reads the commonest spellings of a number from the start of some text, and gives the rest. `None` leaves the verdict
//! to [`Number`](crate::number::Number), which knows every spelling.

use lexical_parse_float::format::STANDARD;
use lexical_parse_float::{FromLexicalWithOptions, Options};

/// Integers of this many digits are exact in f64, and so are these powers, so their quotient is rounded correctly.
const MOST_DIGITS: usize = 15;
const POWERS: [f64; MOST_DIGITS + 1] =
    [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];

/// Appends the digits from `place` on to those of `value`, and gives the place after them.
#[inline(always)]
fn digits(text: &[u8], mut place: usize, mut value: i64) -> (i64, usize) {
    while let Some(digit @ 0..=9) = text.get(place).map(|byte| byte.wrapping_sub(b'0')) {
        (value, place) = (value.wrapping_mul(10).wrapping_add(digit.into()), place + 1);
    }
    (value, place)
}

/// Unlike `trim_ascii_start`, this stops at a tab or a line end, which may end the cell.
#[inline(always)]
pub(crate) fn after_spaces(mut text: &[u8]) -> &[u8] {
    while let [b' ', rest @ ..] = text {
        text = rest;
    }
    text
}

/// Turns down "-0", which is a float's way of keeping its sign.
#[inline(always)]
pub(crate) fn integer(text: &[u8]) -> Option<(i64, &[u8])> {
    // Flags and classes. Here the next cell's place does not wait for the test of the sign.
    if let [first, second, ..] = *text
        && !second.is_ascii_digit()
    {
        return first.is_ascii_digit().then(|| ((first - b'0').into(), &text[1..]));
    }
    let start = usize::from(*text.first()? == b'-');
    let (value, end) = digits(text, start, 0);
    let is_valid = (1..=MOST_DIGITS).contains(&(end - start)) && value >= start as i64;
    is_valid.then(|| (if start == 1 { -value } else { value }, &text[end..]))
}

/// A finite number as C spells it, but with this decimal mark.
#[inline(always)]
pub(crate) fn real(text: &[u8], mark: u8) -> Option<(f64, &[u8])> {
    let start = usize::from(*text.first()? == b'-');
    let (mut value, mut end) = digits(text, start, 0);
    let (whole, mut decimals) = (end - start, 0);
    if text.get(end) == Some(&mark) {
        let first = end + 1;
        (value, end) = digits(text, first, value);
        decimals = end - first;
    }
    if !(1..=MOST_DIGITS).contains(&(whole + decimals)) || matches!(text.get(end), Some(b'e' | b'E')) {
        // A word such as NA is turned down without the call.
        if end == 0 && text[0] != b'+' {
            return None;
        }
        let (real, len) = long_real(text, mark);
        return real.is_finite().then(|| (real, &text[len..]));
    }
    // A sign is as likely as not, so it must not cost a branch.
    let size = value as f64 / POWERS[decimals];
    Some((f64::from_bits(size.to_bits() | (start as u64) << 63), &text[end..]))
}

/// With its length. NaN stands for no number, which lets the result stay in registers.
#[inline(never)]
fn long_real(text: &[u8], mark: u8) -> (f64, usize) {
    const POINT: Options = Options::new();
    const COMMA: Options = Options::builder().decimal_point(b',').build_strict();
    let parsed = f64::from_lexical_partial_with_options::<STANDARD>(text, if mark == b',' { &COMMA } else { &POINT });
    parsed.ok().filter(|&(_, len)| len > 0).unwrap_or((f64::NAN, 0))
}
