//! Reads the commonest rows in one pass: numbers, which spaces may precede, gaps and labels.

use super::cells::{is_comment, is_missing, is_total};
use super::fill;
use super::layout::Layout;
use super::marks::Marks;
use crate::Separator;
use crate::error::Problem;
use crate::leading;
use crate::lines::after_line_end;
use crate::number::Numbers;
use crate::pieces::Taken;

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

trait Value: Copy + Default {
    const NAN: Option<Self>;
}

impl Value for i64 {
    const NAN: Option<Self> = None;
}

impl Value for f64 {
    const NAN: Option<Self> = Some(f64::NAN);
}

#[derive(Default)]
pub(super) struct Store {
    pub numbers: Numbers,
    /// How many of them are NaN for want of a value.
    pub missing: usize,
}

pub(super) struct Plain {
    runs: Vec<Run>,
    cols: usize,
    separator: Separator,
    empty_is_nan: bool,
    is_one_column: bool,
    is_all_values: bool,
}

impl Plain {
    /// For rows whose first `cols` picked cells are stored. `None` if there are none, or they are out of order.
    pub fn new(layout: &Layout, cols: usize, separator: Separator, empty_is_nan: bool) -> Option<Self> {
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
        Some(Self {
            runs,
            cols,
            separator,
            empty_is_nan,
            is_one_column: layout.width == 1,
            is_all_values: layout.width == cols,
        })
    }

    /// Appends the values of one line that has no line end, if it is plain.
    #[inline]
    pub fn read_line(&self, line: &[u8], marks: &Marks, store: &mut Store) -> Result<bool, Problem> {
        Ok(self.read(line, marks, store, |rest| rest.is_empty().then_some(rest))?.0 > 0)
    }

    /// Appends the values of the whole, plain lines at the start of `text`. Gives their count, and the text after them.
    pub fn read_lines<'t>(&self, text: &'t [u8], marks: &Marks, store: &mut Store) -> Taken<'t> {
        self.read(text, marks, store, after_line_end)
    }

    /// `end` takes the text after a row's last cell, and gives that of the next row if the line ends there.
    #[inline(always)]
    fn read<'t>(
        &self,
        text: &'t [u8],
        marks: &Marks,
        Store { numbers, missing }: &mut Store,
        end: impl Fn(&[u8]) -> Option<&[u8]>,
    ) -> Taken<'t> {
        match (numbers, marks.settled().filter(|&mark| mark != self.separator.byte())) {
            (Numbers::Integers(values), _) => self.read_rows(text, marks, (values, missing), leading::integer, end),
            (Numbers::Reals(values), Some(mark)) => self.read_rows(
                text,
                marks,
                (values, missing),
                #[inline(always)]
                |text| leading::real(text, mark),
                end,
            ),
            (Numbers::Reals(values), None) => {
                let parse = |text| leading::integer(text).map(|(integer, rest)| (integer as f64, rest));
                self.read_rows(text, marks, (values, missing), parse, end)
            }
        }
    }

    #[inline(always)]
    fn read_rows<'t, T: Value>(
        &self,
        mut text: &'t [u8],
        marks: &Marks,
        (values, missing): (&mut Vec<T>, &mut usize),
        parse: impl Fn(&'t [u8]) -> Option<(T, &'t [u8])> + Copy,
        end: impl Fn(&[u8]) -> Option<&[u8]>,
    ) -> Taken<'t> {
        let (cols, separator) = (self.cols, self.separator.byte());
        let (kept, mut rows) = (values.len(), 0);
        while !text.is_empty() {
            let room = fill::room(values, kept + rows * cols, cols, rows)?;
            // The commonest layouts have loops of their own.
            let (count, rest) = if self.is_one_column {
                fill::rows(text, room, 1, |text, row| end(fill::cells(text, separator, &mut row[..1], parse)?))
            } else if self.is_all_values {
                fill::rows(text, room, cols, |text, row| end(fill::cells(text, separator, row, parse)?))
            } else {
                fill::rows(text, room, cols, |text, row| end(self.read_row(text, marks, row, parse)?))
            };
            (text, rows) = (rest, rows + count);
            let filled = kept + rows * cols;
            if !text.is_empty() && values.len() - filled >= cols {
                let (count @ 1.., rest) = self.read_gaps(text, marks, (values, filled, missing), parse, &end)? else {
                    break;
                };
                (text, rows) = (rest, rows + count);
            }
        }
        values.truncate(kept + rows * cols);
        Ok((rows, text))
    }

    /// Takes one row with NaN in it, or one after blank lines, which count only if a row follows them. As a second try,
    /// it costs full rows nothing.
    #[inline(never)]
    fn read_gaps<'t, T: Value>(
        &self,
        text: &'t [u8],
        marks: &Marks,
        (values, filled, missing): (&mut Vec<T>, usize, &mut usize),
        parse: impl Fn(&'t [u8]) -> Option<(T, &'t [u8])>,
        end: impl Fn(&[u8]) -> Option<&[u8]>,
    ) -> Taken<'t> {
        let Some(nan) = T::NAN else { return Ok((0, text)) };
        let (mut row, mut blanks, mut gaps) = (text, 0, 0);
        while let Some(rest) = after_line_end(row).filter(|_| self.is_one_column && self.empty_is_nan) {
            (row, blanks) = (rest, blanks + 1);
        }
        let (blank_rows, cells) = fill::room(values, filled, blanks + self.cols, 0)?.split_at_mut(blanks);
        blank_rows.fill(nan);
        let parse = |cell| parse(cell).or_else(|| Some((nan, self.after_nan(cell, &mut gaps)?)));
        let Some(rest) = self.read_row(row, marks, cells, parse).and_then(end) else { return Ok((0, text)) };
        *missing += blanks + gaps;
        Ok((blanks + 1, rest))
    }

    /// Gives the text after the last cell. After `None`, `row` may be filled in part.
    #[inline(always)]
    fn read_row<'t, T>(
        &self,
        mut rest: &'t [u8],
        marks: &Marks,
        mut row: &mut [T],
        mut parse: impl FnMut(&'t [u8]) -> Option<(T, &'t [u8])>,
    ) -> Option<&'t [u8]> {
        let separator = self.separator.byte();
        for (index, run) in self.runs.iter().enumerate() {
            if index > 0 {
                rest = rest.strip_prefix(&[separator])?;
            }
            match *run {
                #[expect(clippy::redundant_closure, reason = "with `&mut parse`, each cell would cost a call")]
                Run::Values(count) => {
                    rest = fill::cells(
                        rest,
                        separator,
                        row.split_off_mut(..count)?,
                        #[inline(always)]
                        |cell| parse(cell),
                    )?;
                }
                Run::Skipped { is_guess } => {
                    let cell;
                    (cell, rest) = label(rest, separator)?;
                    // A row of gaps with no label is a blank line, and tabs may indent a comment.
                    if (cell.is_empty() && (is_guess || !self.shows_empty_cells()))
                        || (index == 0 && is_total(cell))
                        || ((index == 0 || self.separator == Separator::Tab) && is_comment(cell))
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

    /// The text after a first cell that is read as NaN.
    #[inline(always)]
    fn after_nan<'t>(&self, text: &'t [u8], missing: &mut usize) -> Option<&'t [u8]> {
        let (cell, rest) = label(text, self.separator.byte())?;
        let is_gap = match cell {
            b"nan" | b"NaN" => return Some(rest),
            [] => self.shows_empty_cells() || text.starts_with(b"\""),
            _ => is_missing(cell) && !is_comment(cell),
        };
        *missing += 1;
        (is_gap && self.empty_is_nan).then_some(rest)
    }

    /// Whether separators mark the place of a cell with nothing in it.
    fn shows_empty_cells(&self) -> bool {
        !self.is_one_column && self.separator != Separator::Space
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
