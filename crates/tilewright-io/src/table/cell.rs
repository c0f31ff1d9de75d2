//! Tells what a cell holds.

use crate::Decimal;
use crate::number::{Number, parse_complex};

/// What a cell holds. A number's marks are kept, since only the whole file shows which of them is the decimal one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    /// With the decimal mark that its groups of thousands imply.
    Integer(Option<Mark>),
    Real(Option<Mark>),
    /// Such as `1,234`, with that mark. Its value is that of the digits alone.
    Ambiguous(Mark),
    /// Its value is not among the bits.
    Complex,
    /// A number that f64 cannot hold.
    Unfit,
    /// The row ended before this cell.
    Absent,
    Empty,
    /// `NA`, `-`, `#DIV/0!` and the like, which are no labels either.
    Gap,
    /// Text with no digit. Among numbers it is a missing value.
    Word,
    /// Other text, such as a date or `5 kg`.
    Text,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Mark {
    Point,
    Comma,
}

impl Mark {
    pub fn other(self) -> Self {
        if self == Self::Point { Self::Comma } else { Self::Point }
    }

    fn of(letter: u8) -> Self {
        if letter == b'.' { Self::Point } else { Self::Comma }
    }
}

impl From<Decimal> for Mark {
    fn from(decimal: Decimal) -> Self {
        if decimal == Decimal::Point { Self::Point } else { Self::Comma }
    }
}

impl Kind {
    pub fn is_number(self) -> bool {
        self <= Self::Unfit
    }

    pub fn is_text(self) -> bool {
        self >= Self::Word
    }
}

/// More than the largest f64 takes. A whole line is one cell while other separators are tried.
const MOST_DRESSED_BYTES: usize = 1000;
const CURRENCIES: [char; 8] = ['$', '€', '£', '¥', '₹', '₩', '₽', '₺'];
const GAP_WORDS: [&str; 9] = ["na", "n/a", "n.a.", "n.a", "<na>", "null", "none", "nil", "\\n"];

/// The kind, and the bits of a number's i64 or f64.
pub(super) fn read(cell: &str) -> (Kind, u64) {
    let is_digit = |c: char| c.is_ascii_digit();
    if let Some(number) = plain(cell, true) {
        return number;
    }
    // Spreadsheets pad with no-break spaces too.
    if cell.trim().len() < cell.len() {
        return read(cell.trim());
    }
    if let Some(number) = parse_complex(cell) {
        return (if number.is_ok() { Kind::Complex } else { Kind::Unfit }, 0);
    }
    let is_numeral = |c: char| is_digit(c) || !c.is_ascii() || "+-.,eE$() '".contains(c);
    let has_digit = cell.contains(char::is_numeric);
    // A date is the commonest label.
    if cell.as_bytes().windows(2).any(|pair| pair[0].is_ascii_digit() && b"-/:".contains(&pair[1]))
        && !is_spreadsheet_error(cell)
    {
        return (Kind::Text, 0);
    }
    if has_digit
        && cell.len() <= MOST_DRESSED_BYTES
        && cell.chars().all(is_numeral)
        && let Some(number) = dressed(cell)
    {
        return number;
    }
    let kind = match cell {
        "" => Kind::Empty,
        _ if is_spreadsheet_error(cell) => Kind::Gap,
        _ if has_digit => Kind::Text,
        // A spreadsheet's mark for text.
        _ if cell.starts_with('\'') => Kind::Word,
        _ if !cell.contains(char::is_alphabetic) || GAP_WORDS.iter().any(|word| cell.eq_ignore_ascii_case(word)) => {
            Kind::Gap
        }
        _ => Kind::Word,
    };
    (kind, 0)
}

/// A number as a program writes it, with either decimal mark.
fn plain(cell: &str, may_be_thousands: bool) -> Option<(Kind, u64)> {
    let unsigned = cell.strip_prefix(['-', '+']).unwrap_or(cell);
    if may_be_thousands
        && let [first @ b'1'..=b'9', ref middle @ .., mark @ (b'.' | b','), a, b, c] = *unsigned.as_bytes()
        && middle.len() < 3
        && middle.iter().chain(&[a, b, c]).all(u8::is_ascii_digit)
    {
        let digits = [&[first], middle, &[a, b, c]]
            .into_iter()
            .flatten()
            .fold(0, |sum, digit| 10 * sum + i64::from(digit - b'0'));
        return Some((Kind::Ambiguous(Mark::of(mark)), if cell.starts_with('-') { -digits } else { digits } as u64));
    }
    let mut copy = [0; 32];
    let place = cell.bytes().position(|byte| byte == b'.' || byte == b',');
    let mark = place.map(|place| Mark::of(cell.as_bytes()[place]));
    let with_point = match place.filter(|_| mark == Some(Mark::Comma)) {
        Some(place) => {
            let copy = copy.get_mut(..cell.len())?;
            copy.copy_from_slice(cell.as_bytes());
            copy[place] = b'.';
            std::str::from_utf8(copy).ok()?
        }
        None => cell,
    };
    Some(match Number::parse(with_point)? {
        Ok(Number::Integer(integer)) => (Kind::Integer(None), integer as u64),
        Ok(Number::Real(real)) => (Kind::Real(mark), real.to_bits()),
        Ok(Number::Complex(_)) | Err(_) => (Kind::Unfit, 0),
    })
}

/// A number as people write it: with groups of thousands, a currency, or an accountant's brackets.
fn dressed(cell: &str) -> Option<(Kind, u64)> {
    let mut text: String = cell.split(CURRENCIES).map(str::trim).collect::<String>().replace('−', "-");
    let is_money = cell.contains(CURRENCIES);
    if let Some(inner) =
        text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).filter(|_| is_money || cell.contains(['.', ',']))
    {
        text = format!("-{inner}");
    }
    // A dollar or a pound says that a comma groups thousands.
    let is_english = cell.contains(['$', '£']) && cell.starts_with(['$', '£', '-', '(']);
    if let Some(number) = plain(&text, true).filter(|_| !is_english) {
        return Some(number);
    }
    let last = text.rfind(['.', ',']);
    let mark = last.map(|place| Mark::of(text.as_bytes()[place]));
    let is_grouping =
        |place: usize| text[..place].contains(&text[place..=place]) || (is_english && text.len() == place + 4);
    let (whole, fraction, mark) = match last {
        Some(place) if !is_grouping(place) => (&text[..place], Some(&text[place + 1..]), mark),
        _ => (&text[..], None, mark.map(Mark::other)),
    };
    let groups: Vec<&str> =
        whole.trim_start_matches(['-', '+']).split(['.', ',', ' ', '\'', '’', '\u{a0}', '\u{202f}']).collect();
    // India groups by two, after the first three.
    if let [first, ref middle @ .., last] = groups[..]
        && !((1..=3).contains(&first.len())
            && last.len() == 3
            && middle.iter().all(|group| group.len() == 3 || (group.len() == 2 && whole.contains(','))))
    {
        return None;
    }
    let sign = if whole.starts_with('-') { "-" } else { "" };
    Some(
        match plain(
            &format!("{sign}{}{}", groups.concat(), fraction.map_or(String::new(), |digits| format!(".{digits}"))),
            false,
        )? {
            (Kind::Integer(_), bits) => (Kind::Integer(mark), bits),
            (Kind::Real(_), bits) => (Kind::Real(mark), bits),
            other => other,
        },
    )
}

/// Such as `#DIV/0!`, `#N/A` and `Err:502`, in any language.
pub(super) fn is_spreadsheet_error(cell: &str) -> bool {
    let is_error = |name: &str| {
        let is_shouted =
            name.contains(char::is_uppercase) && !name.contains(char::is_lowercase) && !name.starts_with(' ');
        is_shouted && (name.len() <= 3 || name.contains('/') || name.ends_with(['!', '?']))
    };
    cell.strip_prefix('#').is_some_and(is_error) || cell.strip_prefix("Err:").is_some_and(|code| code.len() == 3)
}
