//! Reads the commonest rows in one pass: numbers, which spaces may precede, and labels.

use super::cells::{is_comment, is_total};
use super::layout::Layout;
use super::marks::Marks;
use crate::Separator;
use crate::error::Problem;
use crate::lines::after_line_end;
use crate::number::Numbers;
use crate::pieces::Taken;
use crate::{leading, memory};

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
    cols: usize,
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
        Some(Self { runs, cols, separator })
    }

    /// Appends the values of one line that has no line end, if it is plain.
    #[inline]
    pub fn read_line(&self, line: &[u8], marks: &Marks, numbers: &mut Numbers) -> Result<bool, Problem> {
        Ok(self.read(line, marks, numbers, |rest| rest.is_empty().then_some(rest))?.0 > 0)
    }

    /// Appends the values of the whole, plain lines at the start of `text`. Gives their count, and the text after them.
    pub fn read_lines<'t>(&self, text: &'t [u8], marks: &Marks, numbers: &mut Numbers) -> Taken<'t> {
        self.read(text, marks, numbers, after_line_end)
    }

    /// `end` takes the text after a row's last cell, and gives that of the next row if the line ends there.
    #[inline(always)]
    fn read<'t>(
        &self,
        text: &'t [u8],
        marks: &Marks,
        numbers: &mut Numbers,
        end: impl Fn(&[u8]) -> Option<&[u8]>,
    ) -> Taken<'t> {
        match (numbers, marks.settled().filter(|&mark| mark != self.separator.byte())) {
            (Numbers::Integers(values), _) => self.read_rows(text, marks, values, leading::integer, end),
            (Numbers::Reals(values), Some(mark)) => {
                self.read_rows(text, marks, values, |text| leading::real(text, mark), end)
            }
            (Numbers::Reals(values), None) => {
                let parse = |text| leading::integer(text).map(|(integer, rest)| (integer as f64, rest));
                self.read_rows(text, marks, values, parse, end)
            }
        }
    }

    #[inline(always)]
    fn read_rows<'t, T>(
        &self,
        mut text: &'t [u8],
        marks: &Marks,
        values: &mut Vec<T>,
        parse: impl Fn(&'t [u8]) -> Option<(T, &'t [u8])> + Copy,
        end: impl Fn(&[u8]) -> Option<&[u8]>,
    ) -> Taken<'t> {
        let (kept, mut rows) = (values.len(), 0);
        while !text.is_empty() {
            memory::reserve(values, self.cols)?;
            let Some(rest) = self.read_row(text, marks, values, parse).and_then(&end) else { break };
            (text, rows) = (rest, rows + 1);
        }
        values.truncate(kept + rows * self.cols);
        Ok((rows, text))
    }

    /// Gives the text after the last cell. After `None`, `values` may hold a part of the row.
    #[inline(always)]
    fn read_row<'t, T>(
        &self,
        mut rest: &'t [u8],
        marks: &Marks,
        values: &mut Vec<T>,
        parse: impl Fn(&'t [u8]) -> Option<(T, &'t [u8])> + Copy,
    ) -> Option<&'t [u8]> {
        let separator = self.separator.byte();
        for (index, run) in self.runs.iter().enumerate() {
            if index > 0 {
                rest = rest.strip_prefix(&[separator])?;
            }
            match *run {
                Run::Values(count) => {
                    for done in 0..count {
                        if done > 0 {
                            rest = rest.strip_prefix(&[separator])?;
                        }
                        let value;
                        (value, rest) = parse(leading::after_spaces(rest))?;
                        values.push(value);
                    }
                }
                Run::Skipped { is_guess } => {
                    let cell;
                    (cell, rest) = label(rest, separator)?;
                    if cell.is_empty()
                        || (index == 0 && (is_total(cell) || is_comment(cell)))
                        || (is_guess && marks.is_number(cell))
                    {
                        return None;
                    }
                }
                Run::Empty if self.separator == Separator::Space => return None,
                Run::Empty => {}
            }
        }
        Some(rest)
    }
}

/// The first cell without its quotes and spaces, and the text after it. A quote or a control character ends it early.
#[inline(always)]
fn label(text: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let (text, stop) = text.strip_prefix(b"\"").map_or((text, separator), |inner| (inner, b'"'));
    let len = text.iter().position(|&byte| byte == stop || byte == b'"' || byte < b' ').unwrap_or(text.len());
    let (cell, rest) = text.split_at(len);
    Some((cell.trim_ascii(), if stop == b'"' { rest.strip_prefix(b"\"")? } else { rest }))
}
