//! The first rows of a table, and the separator that suits them.

use super::cell::{self, Kind};
use super::record::Record;
use crate::{Decimal, ReadOptions, Separator};

/// The layout is judged by this many cells of each row.
pub(super) const MOST_CELLS: usize = 256;

pub(super) struct Row<'t> {
    pub record: &'t Record,
    pub cells: Vec<Cell<'t>>,
    pub len: usize,
    /// The length without empty cells at the end.
    pub filled: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Cell<'t> {
    pub text: &'t str,
    pub kind: Kind,
    pub is_quoted: bool,
}

impl Cell<'_> {
    pub fn integer(self) -> Option<i64> {
        self.text.parse().ok()
    }

    /// As dates, times and codes do, and names do not.
    pub fn starts_with_digit(self) -> bool {
        self.text.starts_with(|c: char| c.is_ascii_digit())
    }
}

impl<'t> Row<'t> {
    pub fn new(record: &'t Record, separator: Separator) -> Self {
        let mut row = Self { record, cells: Vec::new(), len: 0, filled: 0 };
        for (text, is_quoted) in record.cells(separator) {
            row.cells.extend((row.len < MOST_CELLS).then(|| Cell { text, kind: cell::read(text).0, is_quoted }));
            row.len += 1;
            row.filled = if text.is_empty() { row.filled } else { row.len };
        }
        row
    }

    pub fn at(&self, col: usize) -> Cell<'t> {
        self.cells.get(col).copied().unwrap_or(Cell { text: "", kind: Kind::Absent, is_quoted: false })
    }

    pub fn has_number(&self) -> bool {
        self.cells.iter().any(|cell| cell.kind.is_number())
    }
}

/// The first of tab, semicolon, comma and space that splits most rows, and leaves no cell that is several numbers.
pub(super) fn separator(records: &[Record], options: &ReadOptions) -> Separator {
    let is_typical = |record: &&Record| !record.may_be_comment() && record.text.contains(|c: char| c.is_ascii_digit());
    let mut typical: Vec<&Record> = records.iter().filter(is_typical).collect();
    typical.drain(..typical.len() / 3);
    let may_be_comma =
        options.decimal != Some(Decimal::Comma) || typical.iter().any(|record| record.text.contains("\","));
    let mut fallback = None;
    for separator in [Separator::Tab, Separator::Semicolon, Separator::Comma, Separator::Space] {
        let rows: Vec<Row> = typical.iter().map(|record| Row::new(record, separator)).collect();
        let is_uncut = |cell: &Cell| {
            let pieces = || cell.text.split([' ', '\t', ',', ';']).filter(|piece| !piece.is_empty());
            let may_be_grouped = cell.kind.is_number()
                && (separator == Separator::Semicolon || !(cell.text.contains(' ') || cell.text.ends_with(',')));
            !cell.is_quoted
                && !may_be_grouped
                && cell.text.contains([' ', '\t', ',', ';'])
                && pieces().count() > 0
                && pieces().all(|piece| cell::read(piece).0.is_number())
        };
        let is_most = |holds: &dyn Fn(&Row) -> bool| 2 * rows.iter().filter(|row| holds(row)).count() > rows.len();
        if (separator != Separator::Comma || may_be_comma) && is_most(&|row| row.len > 1) {
            if is_most(&|row| row.has_number() && !row.cells.iter().any(is_uncut)) {
                return separator;
            }
            fallback = fallback.or(Some(separator));
        }
    }
    fallback.unwrap_or(if may_be_comma { Separator::Comma } else { Separator::Semicolon })
}
