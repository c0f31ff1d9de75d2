//! Cuts lines into cells, and tells what kind of thing a cell holds.

use std::ops::Range;

use crate::Separator;
use crate::error::{Problem, problem};
use crate::lines::Lines;
use crate::number::Number;

/// Ways to write a missing value that can mean nothing else.
const MISSING: [&[u8]; 4] = [b"na", b"n/a", b"#n/a", b"null"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Empty,
    Missing,
    Number,
    /// A word, a date or a time.
    Label,
    /// Text that may be a damaged number, such as `5 kg`, but could head a column.
    Name,
    /// Text that is most likely a damaged number, such as `$5` or `#DIV/0!`.
    Damaged,
}

impl Kind {
    pub fn of(cell: &[u8]) -> Self {
        if [b'.', b','].into_iter().any(|mark| Number::parse_common(cell, Some(mark)).is_some()) {
            return Self::Number;
        }
        let text = String::from_utf8_lossy(cell);
        let has_word = text.contains(|c: char| c.is_alphabetic() && !"eEdD".contains(c));
        match cell {
            [] => Self::Empty,
            _ if is_missing(cell) => Self::Missing,
            _ if Number::parse(text.replacen(',', ".", 1).as_bytes()).is_ok() => Self::Number,
            _ if is_spreadsheet_error(cell)
                || [&b"-"[..], b"?"].contains(&cell)
                || text.eq_ignore_ascii_case("none") =>
            {
                Self::Damaged
            }
            _ if text.starts_with(char::is_alphabetic) || is_date_or_time(&text) => Self::Label,
            _ if has_word || text.starts_with('\'') || !text.contains(char::is_numeric) => Self::Name,
            _ => Self::Damaged,
        }
    }

    pub fn is_text(self) -> bool {
        matches!(self, Self::Label | Self::Name)
    }
}

pub(super) fn is_missing(cell: &[u8]) -> bool {
    MISSING.iter().any(|word| cell.eq_ignore_ascii_case(word))
}

pub(super) fn is_total(cell: &[u8]) -> bool {
    [&b"total"[..], b"totals", b"grand total", b"sum"].iter().any(|word| cell.eq_ignore_ascii_case(word))
}

fn is_spreadsheet_error(text: &[u8]) -> bool {
    const ERRORS: [&[u8]; 8] = [b"#N/A", b"#DIV/0!", b"#VALUE!", b"#REF!", b"#NAME?", b"#NUM!", b"#NULL!", b"#SPILL!"];
    ERRORS.iter().any(|error| text.starts_with(error))
}

/// Such as `2024-01-31`, `31.01.2024`, `1/31/24`, `31 Jan 2024`, `2024-01` and `10:30`, with anything after them.
fn is_date_or_time(text: &str) -> bool {
    let first = text.split([' ', 'T']).next().unwrap_or_default();
    let is_number =
        |part: &str, lens: &[usize]| lens.contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_digit());
    let is_month = |part: &str| is_number(part, &[1, 2]) || (part.len() >= 3 && part.chars().all(char::is_alphabetic));
    if let [day, month, year, ..] = text.split(' ').collect::<Vec<_>>()[..]
        && is_number(day, &[1, 2])
        && is_number(year, &[4])
    {
        return is_month(month) && !is_number(month, &[1, 2]);
    }
    let mut marks = ['-', '/', '.', ':'].into_iter().filter(|&mark| first.contains(mark));
    marks.any(|mark| match first.split(mark).collect::<Vec<_>>()[..] {
        [hours, minutes, ..] if mark == ':' => is_number(hours, &[1, 2]) && is_number(minutes, &[2]),
        [year, month] => mark == '-' && is_number(year, &[4]) && is_number(month, &[2]),
        [first, month, last] => is_number(first, &[1, 2, 4]) && is_month(month) && is_number(last, &[1, 2, 4]),
        _ => false,
    })
}

pub(super) fn is_comment(line: &[u8]) -> bool {
    let line = line.trim_ascii_start();
    (matches!(line.first(), Some(b'#' | b'%')) || line.starts_with(b"//")) && !is_spreadsheet_error(line)
}

/// Joins lines to the current one for as long as it ends inside a quoted cell.
pub(super) fn close_quotes(lines: &mut Lines) -> Result<(), Problem> {
    const MOST_LINES: usize = 100;
    let first = lines.number;
    while let Some(last) = memchr::memrchr(b'"', &lines.text) {
        let is_odd = memchr::memchr_iter(b'"', &lines.text).count() % 2 == 1;
        // A lone quote after a word or a number stands for inches or seconds.
        if !is_odd || (lines.number == first && last > 0 && lines.text[last - 1].is_ascii_alphanumeric()) {
            break;
        }
        lines.text.push(b'\n');
        if lines.number - first == MOST_LINES || !lines.extend()? {
            return Err(problem!("row {first}: a quote is never closed"));
        }
    }
    Ok(())
}

/// Where a cell is in its line, without the space and the quotes around it.
#[derive(Clone)]
pub(super) struct Cell {
    pub span: Range<usize>,
    pub is_quoted: bool,
}

#[inline]
pub(super) fn split(line: &[u8], separator: Separator, cells: &mut Vec<Cell>) {
    cells.clear();
    let mark = separator.byte();
    let is_space = separator == Separator::Space;
    let other_mark = if is_space { b'\t' } else { mark };
    let (mut start, mut is_inside) = (0, false);
    // Cells are too short for a vectorised search to pay.
    for (place, &byte) in line.iter().enumerate() {
        if (byte == mark || byte == other_mark) && !is_inside {
            push(line, start..place, is_space, cells);
            start = place + 1;
        } else if byte == b'"' {
            is_inside = !is_inside && line[start..].trim_ascii_start().starts_with(b"\"");
        }
    }
    push(line, start..line.len(), is_space, cells);
}

#[inline(always)]
fn push(line: &[u8], span: Range<usize>, skips_empty: bool, cells: &mut Vec<Cell>) {
    let text = line[span.clone()].trim_ascii_start();
    let (start, text) = (span.end - text.len(), text.trim_ascii_end());
    match text {
        [] if skips_empty => {}
        [b'"', inner @ .., b'"'] => {
            let start = start + 1 + inner.len() - inner.trim_ascii_start().len();
            cells.push(Cell { span: start..start + inner.trim_ascii().len(), is_quoted: true });
        }
        _ => cells.push(Cell { span: start..start + text.len(), is_quoted: false }),
    }
}
