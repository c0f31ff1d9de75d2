//! Divides the first rows of a table into its title, its header and its values.

use super::cells::Kind;
use super::sample::Row;
use crate::ReadOptions;
use crate::error::{Problem, problem, quoted};

pub(super) struct Parts<'a> {
    /// The title and the header.
    pub above: &'a [&'a Row],
    pub header: Option<&'a Row>,
    /// At least one row.
    pub below: &'a [&'a Row],
    pub body: Body,
}

impl<'a> Parts<'a> {
    pub fn find(rows: &'a [&'a Row], options: &ReadOptions) -> Result<Self, Problem> {
        let body = Body::of(rows);
        let texts = body.rows_above(rows);
        let (mut above, mut below) = rows.split_at(texts);
        let filled = below.iter().map(|row| row.unpadded_len()).max().unwrap_or(0);
        let fits = |row: &Row| (filled.saturating_sub(1).max(1)..=body.width).contains(&row.unpadded_len());
        let is_mixed = |row: &Row| row.has(Kind::Number) && (row.len() == body.width || body.is_label(0));
        let header = match (options.header, above.last(), below.first()) {
            (_, Some(_), None) => return Err(problem!("the file holds no values, only text")),
            (_, None, None) => return Err(problem!("the file holds no values")),
            (Some(false), Some(last), _) if is_mixed(last) => {
                (above, below) = rows.split_at(texts - 1);
                None
            }
            (Some(false), ..) => None,
            (None, Some(last), _) if is_mixed(last) && last.kinds[0] != Kind::Empty => {
                let col = (0..last.len())
                    .find(|&col| last.kinds[col].is_text() && body.is_text.get(col) != Some(&true))
                    .unwrap_or(0);
                let (row, text) = (last.number, quoted(last.texts[col].as_bytes()));
                return Err(problem!(
                    "row {row}, column {}: {text} is not a number; if the row is a header or a title, pass --header yes or --skip-lines {row}",
                    col + 1
                ));
            }
            (None, Some(last), _) if fits(last) && (last.len() + 1 == body.width || last.unpadded_len() >= filled) => {
                Some(*last)
            }
            (Some(true), Some(last), _) if fits(last) => Some(*last),
            (wanted, _, Some(first)) => {
                let is_header = wanted == Some(true) || is_header_of_numbers(first, &below[1..], &body, options)?;
                (above, below) = rows.split_at(texts + usize::from(is_header));
                is_header.then_some(*first)
            }
        };
        if below.is_empty() {
            return Err(problem!("the file holds no values, only a header"));
        }
        Ok(Self { above, header, below, body })
    }
}

/// What most rows of the sample's second half are like.
pub(super) struct Body {
    width: usize,
    is_label: Vec<bool>,
    /// Labels, or text that may be damaged numbers and so is never skipped unasked.
    is_text: Vec<bool>,
}

impl Body {
    fn of(rows: &[&Row]) -> Self {
        let tail = &rows[rows.len() / 2..];
        let usual = |row: &&&Row| (row.has(Kind::Number), tail.iter().filter(|other| other.len() == row.len()).count());
        let width = tail.iter().rev().max_by_key(usual).map_or(0, |row| row.len());
        let holds = |col: usize, is_wanted: fn(Kind) -> bool| {
            let count = |rows: &[&Row], is_counted: fn(Kind) -> bool| {
                rows.iter().filter(|row| row.len() == width && is_counted(row.kinds[col])).count()
            };
            let is_number = |kind| kind == Kind::Number;
            count(tail, is_wanted) > 0 && count(tail, is_number) == 0 && count(rows, is_wanted) > count(rows, is_number)
        };
        let columns = |is_wanted| (0..width).map(|col| holds(col, is_wanted)).collect();
        Self { width, is_label: columns(|kind| kind == Kind::Label), is_text: columns(Kind::is_text) }
    }

    pub fn is_label(&self, col: usize) -> bool {
        self.is_label.get(col) == Some(&true)
    }

    /// Whether a row may come before the values: it has text where they have none, or is of another length.
    fn is_preceded_by(&self, row: &Row) -> bool {
        let is_out_of_place =
            |(col, kind): (usize, &Kind)| kind.is_text() && (row.len() != self.width || !self.is_text[col]);
        row.kinds.iter().enumerate().any(is_out_of_place) || (self.width == 1 && row.is_only_a_label())
    }

    /// A padded title looks like a labelled row with no values, and is known by the header that follows it.
    fn rows_above(&self, rows: &[&Row]) -> usize {
        let count = |rows: &[&Row]| rows.iter().take_while(|row| self.is_preceded_by(row)).count();
        let padded = rows.iter().take_while(|row| row.is_only_a_label()).count();
        match count(&rows[padded..]) {
            0 => count(rows),
            more => padded + more,
        }
    }
}

pub(super) fn unsure(row: &Row, what: &str, flag: &str) -> Problem {
    problem!("row {}: {what}; say which with {flag}", row.number)
}

pub(super) fn counts_from(rows: &[&Row], first: i64) -> bool {
    rows.iter().zip(first..).all(|(row, count)| row.integer(0) == Some(count))
}

/// Whether a first row with no text is a header all the same, as pandas writes for columns that have no names.
fn is_header_of_numbers(row: &Row, below: &[&Row], body: &Body, options: &ReadOptions) -> Result<bool, Problem> {
    let counts_from_0 = |start| row.counts_from_0(start);
    // Between spaces, the empty first cell is lost.
    if row.len() + 1 == body.width && counts_from_0(0) && counts_from(below, 0) && below.len() > 1 {
        return Ok(true);
    } else if row.len() < 2 || below.is_empty() {
        return Ok(false);
    }
    if row.kinds[0] == Kind::Empty && row.kinds[1..].iter().all(|&kind| kind == Kind::Number) {
        let rises = below.windows(2).all(|pair| pair[0].integer(0).zip(pair[1].integer(0)).is_some_and(|(a, b)| a < b));
        let may_be_one = counts_from_0(1) || (rises && (1..row.len()).all(|col| row.integer(col).is_some()));
        if body.is_label(0) || options.row_labels == Some(true) || (counts_from_0(1) && counts_from(below, 0)) {
            return Ok(true);
        } else if may_be_one || !options.empty_is_nan {
            return Err(unsure(
                row,
                "this is a header above row labels, or else its first value is missing",
                "--header yes|no",
            ));
        }
    }
    let is_real = |col| below[0].kinds.get(col) == Some(&Kind::Number) && below[0].integer(col).is_none();
    if counts_from_0(0) && (0..row.len()).all(is_real) {
        return Err(unsure(row, "0, 1 and so on may be values, or the header that pandas writes", "--header yes|no"));
    }
    Ok(false)
}
