//! Reads the commonest rows in one pass: short numbers and unquoted labels, with single separators between them.

use super::cells::is_total;
use super::layout::Layout;
use super::marks::Marks;
use crate::Separator;
use crate::number::{Number, Numbers};

/// Cells side by side that are treated alike.
#[derive(Clone, Copy)]
enum Run {
    Values(usize),
    /// One cell that is left out, and whether that is only because it looked like text.
    Skipped {
        is_guess: bool,
    },
    /// One cell after a trailing separator.
    Empty,
}

pub(super) struct Plain {
    runs: Vec<Run>,
    separator: Separator,
}

impl Plain {
    /// For rows whose first `cols` picked cells are stored. `None` if there are none, or they are out of order.
    pub fn new(layout: &Layout, cols: usize, separator: Separator) -> Option<Self> {
        if cols == 0 || !layout.picked.is_sorted_by(|a, b| a < b) {
            return None;
        }
        let mut runs = Vec::new();
        for col in 0..layout.width {
            match (layout.picked.binary_search(&col), runs.last_mut()) {
                (Ok(place), _) if place >= cols => runs.push(Run::Empty),
                (Ok(_), Some(Run::Values(count))) => *count += 1,
                (Ok(_), _) => runs.push(Run::Values(1)),
                (Err(_), _) => runs.push(Run::Skipped { is_guess: layout.guessed.binary_search(&col).is_ok() }),
            }
        }
        Some(Self { runs, separator })
    }

    /// Appends the line's values to `numbers`, which has room for them. After `false`, it may hold some of them.
    #[inline]
    pub fn read(&self, line: &[u8], marks: &Marks, numbers: &mut Numbers) -> bool {
        match numbers {
            Numbers::Integers(values) => self.read_into(line, (marks, None), values, Number::to_i64),
            Numbers::Reals(values) => {
                let mark = marks.settled().filter(|&mark| mark != self.separator.byte());
                self.read_into(line, (marks, mark), values, |number| Some(number.to_f64()))
            }
        }
        .is_some()
    }

    #[inline(always)]
    fn read_into<T>(
        &self,
        mut rest: &[u8],
        (marks, mark): (&Marks, Option<u8>),
        values: &mut Vec<T>,
        convert: impl Fn(Number) -> Option<T>,
    ) -> Option<()> {
        let separator = self.separator.byte();
        for (index, run) in self.runs.iter().enumerate() {
            if index > 0 {
                rest = rest.strip_prefix(&[separator])?;
            }
            match *run {
                Run::Values(count) => {
                    for done in 0..count {
                        let number;
                        (number, rest) =
                            Number::parse_short(if done > 0 { rest.strip_prefix(&[separator])? } else { rest }, mark)?;
                        values.push(convert(number)?);
                    }
                }
                Run::Skipped { is_guess } => {
                    let cell;
                    let end = rest.iter().position(|&byte| byte == separator || byte == b'"' || byte == b'\t');
                    (cell, rest) = rest.split_at(end.unwrap_or(rest.len()));
                    let cell = cell.trim_ascii();
                    if cell.is_empty() || (index == 0 && is_total(cell)) || (is_guess && marks.is_number(cell)) {
                        return None;
                    }
                }
                Run::Empty if self.separator == Separator::Space => return None,
                Run::Empty => {}
            }
        }
        rest.is_empty().then_some(())
    }
}
