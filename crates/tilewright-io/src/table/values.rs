//! Collects the values of a table whose layout is known, one line at a time.

use super::cells::{Cell, Kind, is_missing, is_total, split};
use super::layout::Layout;
use super::marks::Marks;
use super::plain::{Plain, Store};
use crate::error::{Problem, problem, quoted};
use crate::lines::Lines;
use crate::number::{Number, Numbers};
use crate::pieces::Pieces;
use crate::{Array, ReadOptions, Separator};

const NAN: Number = Number::Real(f64::NAN);

pub(super) struct Values {
    layout: Layout,
    separator: Separator,
    empty_is_nan: bool,
    marks: Marks,
    cells: Vec<Cell>,
    store: Store,
    rows: usize,
    /// The picked cells that are stored. Any after them have been empty in every row, as after a trailing separator.
    cols: usize,
    plain: Option<Plain>,
    pieces: Pieces<Store>,
    /// Those since the last row.
    blank_lines: usize,
    /// The last row whose label says that it sums others.
    total: Option<usize>,
}

impl Values {
    pub fn new(layout: Layout, separator: Separator, options: &ReadOptions, threads: usize) -> Self {
        let is_named = |&col: &usize| layout.names.as_ref().is_some_and(|names| !names[col].is_empty());
        let named = layout.picked.iter().rposition(is_named).map_or(1, |last| last + 1);
        let cols = if options.columns.is_empty() { named.min(layout.picked.len()) } else { layout.picked.len() };
        Self {
            cols,
            plain: Plain::new(&layout, cols, separator, options.empty_is_nan),
            pieces: Pieces::new(threads),
            layout,
            separator,
            empty_is_nan: options.empty_is_nan,
            marks: Marks::new(options.decimal, separator),
            cells: Vec::new(),
            store: Store::default(),
            rows: 0,
            blank_lines: 0,
            total: None,
        }
    }

    /// Takes the current line, which is no comment, and any plain ones that have been read ahead of it.
    #[inline]
    pub fn add_from(&mut self, number: usize, lines: &mut Lines) -> Result<(), Problem> {
        // A row that is not plain would be tried twice, so this needs one that was.
        let (true, Some(plain)) = (self.add(number, &lines.text)?, &self.plain) else { return Ok(()) };
        let is_real = matches!(self.store.numbers, Numbers::Reals(_));
        lines.take_ahead(|text| {
            let parse = |piece, store: &mut Store| {
                store.numbers.reset(is_real);
                store.missing = 0;
                plain.read_lines(piece, &self.marks, store)
            };
            let keep = |store: &Store| {
                self.store.missing += store.missing;
                self.store.numbers.append(&store.numbers)
            };
            self.pieces.read(text, parse, keep).inspect(|&(rows, _)| self.rows += rows)
        })
    }

    /// Takes any line but a comment, and says whether it was a plain row.
    #[inline]
    pub fn add(&mut self, number: usize, line: &[u8]) -> Result<bool, Problem> {
        if number <= self.layout.preamble {
            return Ok(false);
        }
        if let Some(plain) = self.plain.as_ref().filter(|_| self.blank_lines == 0)
            && plain.read_line(line, &self.marks, &mut self.store)?
        {
            self.rows += 1;
            return Ok(true);
        }
        self.add_any(number, line).map(|()| false)
    }

    fn add_any(&mut self, number: usize, line: &[u8]) -> Result<(), Problem> {
        split(line, self.separator, &mut self.cells);
        let (len, width) = (self.cells.len(), self.layout.width);
        if self.cells.iter().all(|cell| cell.span.is_empty()) {
            let is_blank = len != width || (len == 1 && !self.cells[0].is_quoted);
            // A row of missing values would still have its label.
            if is_blank || !self.empty_is_nan || !self.layout.guessed.is_empty() {
                self.blank_lines += usize::from(self.rows > 0 || self.layout.names.is_some());
                return Ok(());
            }
        }
        if len != width {
            let values = if len == 1 { "value" } else { "values" };
            return Err(problem!("row {number} has {len} {values}, but the rows before it have {width}"));
        }
        // Between the values of one column, a blank line is how an empty cell looks.
        if self.blank_lines > 0 && self.empty_is_nan && self.cols == 1 && self.layout.picked[0] == 0 {
            self.add_blank_lines()?;
        }
        self.blank_lines = 0;
        if !self.layout.is_whole && is_total(&line[self.cells[0].span.clone()]) {
            self.total = Some(number);
        }
        self.add_row(line).map_err(|(col, problem)| problem.at(format_args!("row {number}, column {}", col + 1)))
    }

    #[cold]
    fn add_blank_lines(&mut self) -> Result<(), Problem> {
        self.store.numbers.reserve(self.blank_lines)?;
        (0..self.blank_lines).for_each(|_| self.store.numbers.push(NAN));
        (self.rows, self.store.missing) = (self.rows + self.blank_lines, self.store.missing + self.blank_lines);
        Ok(())
    }

    #[inline]
    fn add_row(&mut self, line: &[u8]) -> Result<(), (usize, Problem)> {
        let is_filled = |&col: &usize| !self.cells[col].span.is_empty();
        if let Some(last) = self.layout.picked[self.cols..].iter().rposition(is_filled) {
            self.widen(self.cols + last + 1).map_err(|problem| (self.layout.picked[self.cols + last], problem))?;
        }
        let text = |col: usize| &line[self.cells[col].span.clone()];
        for &col in &self.layout.guessed {
            if self.marks.is_number(text(col)) {
                let cause =
                    problem!("{} is a number among labels; pass --row-labels yes, or --columns", quoted(text(col)));
                return Err((col, cause));
            }
        }
        self.store.numbers.reserve(self.cols).map_err(|problem| (0, problem))?;
        for &col in &self.layout.picked[..self.cols] {
            let number = match text(col) {
                [] => Err(problem!("the cell is empty")),
                cell => self.marks.parse(cell),
            };
            self.store.numbers.push(match number {
                Ok(number) => number,
                Err(_) if self.empty_is_nan && (text(col).is_empty() || is_missing(text(col))) => {
                    self.store.missing += 1;
                    NAN
                }
                Err(cause) if self.rows == 0 && self.cols > 1 && Kind::of(text(col)).is_text() => {
                    return Err((
                        col,
                        problem!("{}; leave the column out with --columns or --row-labels yes", cause.0),
                    ));
                }
                Err(cause) => return Err((col, cause)),
            });
        }
        self.rows += 1;
        Ok(())
    }

    /// Columns that seemed to come from a trailing separator have values after all.
    #[cold]
    fn widen(&mut self, cols: usize) -> Result<(), Problem> {
        if self.rows > 0 && !self.empty_is_nan {
            return Err(problem!("this row has a value, but in the rows before it the cell is empty"));
        }
        if self.rows > 0 {
            self.store.numbers.pad_rows(self.cols, cols)?;
        }
        (self.store.missing, self.cols) = (self.store.missing + self.rows * (cols - self.cols), cols);
        self.plain = Plain::new(&self.layout, cols, self.separator, self.empty_is_nan);
        Ok(())
    }

    pub fn finish(self) -> Result<Array, Problem> {
        let Self { layout: Layout { names, picked, mut notices, .. }, rows, cols, .. } = self;
        self.marks.finish()?;
        if cols == 0 {
            return Err(problem!("the file holds no values, only text"));
        }
        notices.extend(match self.store.missing {
            0 => None,
            1 => Some("read 1 empty cell as NaN".into()),
            count => Some(format!("read {count} empty cells as NaN")),
        });
        notices.extend(self.total.map(|row| format!("row {row} looks like a total, but was read as values")));
        let names = names.map(|names| picked[..cols].iter().map(|&col| names[col].clone()).collect());
        Ok(Array { names, notices, ..self.store.numbers.into_rows(rows, cols)? })
    }
}
