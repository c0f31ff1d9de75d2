//! Collects the cells below the header. Once all are in, it picks the columns of numbers and the decimal mark.

use std::collections::BTreeMap;

use tilewright::{Complex, Mat, Order};

use super::cell::{self, Kind, Mark};
use super::columns::columns_named;
use super::labels;
use super::layout::Layout;
use super::record::Record;
use crate::error::{Problem, problem, quoted};
use crate::labels::Texts;
use crate::number::{Number, parse_complex};
use crate::{Array, ReadOptions, Separator, memory};

/// Messages quote a cell from the first this many columns.
const MOST_QUOTED_COLUMNS: usize = 4096;

pub(super) struct Grid<'o> {
    layout: Layout,
    separator: Separator,
    options: &'o ReadOptions,
    /// The columns that were asked for. If there are none, all are stored.
    picked: Vec<usize>,
    /// The columns that group the rows.
    by: Vec<usize>,
    /// Each row's text, if labels or groups are wanted.
    texts: Option<Texts>,
    kinds: Vec<Kind>,
    bits: Vec<u64>,
    /// The values of the complex cells, whose bits are their places here.
    complex: Vec<Complex<f64>>,
    /// The row and the text of the first cell of each kind, in each stored column.
    firsts: Vec<BTreeMap<Kind, (usize, String)>>,
    /// Rows with nothing in them, since the last with something: the number of the first, and the count.
    empty_rows: (usize, usize),
    /// Lines of text without the table's shape, likewise. They are footnotes unless values follow.
    notes: (usize, usize),
    comments: usize,
    total: Option<usize>,
}

fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

impl<'o> Grid<'o> {
    pub fn new(layout: Layout, separator: Separator, options: &'o ReadOptions) -> Result<Self, Problem> {
        let names = layout.header.as_ref().map(|(_, names)| &names[..]);
        let [picked, by] = [&options.columns, &options.by].map(|wanted| {
            wanted.iter().map(|wanted| columns_named(wanted, names, layout.width)).collect::<Result<Vec<_>, _>>()
        });
        let (picked, by) = (picked?.concat(), by?.concat());
        let texts = (options.keeps_labels || !by.is_empty()).then(Texts::default);
        let firsts = vec![BTreeMap::new(); layout.width.max(picked.len()).min(MOST_QUOTED_COLUMNS)];
        let (kinds, bits, complex, empty_rows, notes, comments, total) = Default::default();
        Ok(Self {
            layout,
            separator,
            options,
            picked,
            by,
            texts,
            kinds,
            bits,
            complex,
            firsts,
            empty_rows,
            notes,
            comments,
            total,
        })
    }

    fn cols(&self) -> usize {
        if self.picked.is_empty() { self.layout.width } else { self.picked.len() }
    }

    /// The place in the file of a stored column.
    fn source(&self, col: usize) -> usize {
        self.picked.get(col).copied().unwrap_or(col)
    }

    fn push(&mut self, row: usize, col: usize, text: Option<&str>) {
        let (kind, mut bits) = text.map_or((Kind::Absent, 0), cell::read);
        if let Some(Ok(value)) = text.filter(|_| kind == Kind::Complex).and_then(|text| parse_complex(text.trim())) {
            bits = self.complex.len() as u64;
            self.complex.push(value);
        }
        let above = self.kinds.len().checked_sub(self.cols()).map(|index| self.kinds[index]);
        if above != Some(kind)
            && let Some(firsts) = self.firsts.get_mut(col)
        {
            firsts.entry(kind).or_insert_with(|| (row, text.unwrap_or_default().into()));
        }
        self.kinds.push(kind);
        self.bits.push(bits);
    }

    /// Stores a row, and gives its length without empty cells at the end.
    fn push_row<'t>(&mut self, row: usize, cells: impl Iterator<Item = &'t str>) -> Result<usize, Problem> {
        let (cols, mut filled) = (self.cols(), 0);
        memory::reserve(&mut self.kinds, cols).and_then(|()| memory::reserve(&mut self.bits, cols))?;
        if !self.complex.is_empty() {
            memory::reserve(&mut self.complex, cols)?;
        }
        let mut cells = cells.enumerate().map(|(col, text)| {
            filled = if text.is_empty() { filled } else { col + 1 };
            text
        });
        let all: Vec<&str> = cells.by_ref().take(if self.picked.is_empty() { 0 } else { self.layout.width }).collect();
        for col in 0..cols {
            let text = if self.picked.is_empty() { cells.next() } else { all.get(self.picked[col]).copied() };
            self.push(row, col, text);
        }
        cells.for_each(drop);
        Ok(filled)
    }

    fn push_empty_rows(&mut self) -> Result<(), Problem> {
        let (first, count) = std::mem::take(&mut self.empty_rows);
        (first..first + count).try_for_each(|row| {
            self.texts.as_mut().map_or(Ok(()), |texts| labels::keep(texts, ""))?;
            self.push_row(row, std::iter::repeat_n("", self.layout.width)).map(drop)
        })
    }

    pub fn add(&mut self, record: &Record) -> Result<(), Problem> {
        let (row, width, separator) = (record.number, self.layout.width, self.separator);
        if row <= self.layout.preamble {
            return Ok(());
        }
        let cells = || record.cells(separator).map(|(text, _)| text);
        let count_in =
            |(start, count): (usize, usize), more: usize| (if count == 0 { row } else { start }, count + more);
        // Between the values of one column, a blank line is how an empty cell looks.
        let is_lone = self.options.empty_is_nan && record.blank_lines_before > 0 && self.is_one_column();
        if is_lone && (!self.kinds.is_empty() || self.layout.header.is_some()) {
            self.empty_rows = count_in(self.empty_rows, record.blank_lines_before);
        }
        if !matches!(record.text.trim_ascii_start().as_bytes(), [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..]) {
            let first = cells().next().unwrap_or_default();
            let is_value = |text: &str| !cell::read(text).0.is_text();
            let has_values =
                || cells().count() == width && cells().skip(1).any(|text| !text.is_empty() && is_value(text));
            let is_overflow = width == 1 && first.len() > 2 && first.bytes().all(|byte| byte == b'#');
            if cells().all(str::is_empty) {
                // Among labelled rows, a row of missing values would still have its label.
                let is_row = !self.layout.has_labels && cells().count() >= width;
                self.empty_rows = count_in(self.empty_rows, is_row.into());
                return Ok(());
            } else if record.may_be_comment()
                && !is_overflow
                && (!has_values() || (separator == Separator::Space && !first.contains(char::is_alphanumeric)))
            {
                self.comments += 1;
                return Ok(());
            } else if self.layout.header.as_ref().is_some_and(|(line, _)| *line == record.text) {
                return Err(problem!("row {row} repeats the header; give each table a file of its own"));
            } else if cells().count() != width && !cells().any(is_value) {
                self.notes = count_in(self.notes, 1);
                return Ok(());
            } else if ["total", "totals", "grand total", "sum"].iter().any(|word| first.eq_ignore_ascii_case(word)) {
                self.total = Some(row);
            }
        }
        if self.notes.1 > 0 {
            return Err(problem!("row {} is text, between rows of {}", self.notes.0, plural(width, "value")));
        } else if width > 1
            && record.is_joined
            && record.text.lines().all(|line| line.split(char::from(separator.byte())).count() == width)
        {
            return Err(problem!("row {row}: a stray quote joins several rows into one"));
        }
        self.push_empty_rows()?;
        self.texts.as_mut().map_or(Ok(()), |texts| labels::keep(texts, &record.text))?;
        match self.push_row(row, cells())? {
            2 if width == 1 && separator == Separator::Comma => Err(problem!(
                "row {row} has 2 values, but the other rows have 1; if its comma is a decimal mark, pass --decimal comma"
            )),
            len if len > width => Err(problem!("row {row} has {len} values, but the other rows have {width}")),
            _ => Ok(()),
        }
    }

    fn is_one_column(&self) -> bool {
        let is_padding = |col: usize| {
            self.layout.header.as_ref().is_none_or(|(_, names)| names[col].is_empty())
                && self
                    .firsts
                    .get(col)
                    .is_some_and(|firsts| firsts.keys().all(|&kind| matches!(kind, Kind::Empty | Kind::Absent)))
        };
        self.layout.width == 1 || (self.picked.is_empty() && (1..self.layout.width).all(is_padding))
    }

    /// Where a stored column first has a cell of this kind, and its text.
    fn first(&self, col: usize, kind: Kind) -> (String, &str) {
        let column = format!("column {}", self.source(col) + 1);
        match self.firsts.get(col).and_then(|firsts| firsts.get(&kind)) {
            Some((row, text)) => (format!("row {row}, {column}"), text),
            None => (column, "…"),
        }
    }

    /// Beside other series, a column with such a name holds labels even if they are numbers, as 20240102 is.
    fn is_named_as_dates(&self, col: usize) -> bool {
        let is_so_named =
            |name: &String| ["date", "datetime", "timestamp"].iter().any(|it| name.eq_ignore_ascii_case(it));
        let has_name = self.layout.header.as_ref().is_some_and(|(_, names)| is_so_named(&names[col]));
        has_name && self.options.empty_is_nan && !self.is_one_column()
    }

    /// Whether each stored column holds numbers.
    fn columns_of_numbers(&mut self) -> Vec<bool> {
        let cols = self.cols();
        if !self.picked.is_empty() {
            return self.picked.iter().map(|col| !self.by.contains(col)).collect();
        }
        let (mut are_numbers, mut end) = (Vec::with_capacity(cols), 0);
        for col in 0..cols {
            let kinds = || self.kinds.iter().copied().skip(col).step_by(cols);
            let is_labels = match self.options.row_labels.filter(|_| col == 0) {
                _ if self.by.contains(&col) => true,
                Some(is_labels) => is_labels,
                None => {
                    (col == 0 && self.layout.has_row_labels)
                        || self.is_named_as_dates(col)
                        || kinds().map(|kind| i64::from(kind.is_text()) - i64::from(kind.is_number())).sum::<i64>() > 0
                }
            };
            if is_labels && !self.by.contains(&col) && self.layout.notices.len() < 20 {
                let example =
                    kinds().find(|kind| kind.is_text()).or(kinds().next()).map_or("", |kind| self.first(col, kind).1);
                let verb = if self.options.keeps_labels { "read" } else { "skipped" };
                let notice = format!("{verb} column {} as labels, such as {}", col + 1, quoted(example));
                self.layout.notices.push(notice);
            }
            let is_named = self.layout.header.as_ref().is_some_and(|(_, names)| !names[col].is_empty());
            if is_named || kinds().any(|kind| !matches!(kind, Kind::Empty | Kind::Absent)) {
                end = col + 1;
            }
            are_numbers.push(!is_labels);
        }
        // Empty columns at the end come from trailing separators.
        are_numbers[end..].fill(false);
        are_numbers
    }

    /// The decimal mark, given a column for each kind of cell that occurs.
    fn decimal_mark(&self, present: &BTreeMap<Kind, usize>) -> Result<Mark, Problem> {
        let usual = if self.separator == Separator::Semicolon { Mark::Comma } else { Mark::Point };
        let mut found = self.options.decimal.map(Mark::from);
        for (&kind, &col) in present {
            if let Kind::Integer(Some(mark)) | Kind::Real(Some(mark)) = kind
                && *found.get_or_insert(mark) != mark
            {
                let (place, text) = self.first(col, kind);
                let whose = if self.options.decimal.is_some() {
                    "the one that --decimal names"
                } else {
                    "that of other numbers"
                };
                return Err(problem!("{place}: the decimal mark of {} is not {whose}", quoted(text)));
            }
        }
        match present.get_key_value(&Kind::Ambiguous(usual.other())).filter(|_| found.is_none()) {
            Some((&kind, &col)) => {
                let (place, text) = self.first(col, kind);
                Err(problem!(
                    "{place}: {} has decimals or thousands; name the decimal mark with --decimal point|comma",
                    quoted(text)
                ))
            }
            None => Ok(found.unwrap_or(usual)),
        }
    }

    /// Why a kind of cell cannot stand in a column of numbers, if it cannot.
    fn refusal(&self, kind: Kind, col: usize) -> Option<Problem> {
        let (place, text) = self.first(col, kind);
        let cause = match kind {
            Kind::Integer(_) | Kind::Real(_) | Kind::Ambiguous(_) | Kind::Complex => return None,
            Kind::Empty | Kind::Gap | Kind::Word if self.options.empty_is_nan => return None,
            Kind::Unfit => {
                Number::parse(text).and_then(Result::err).unwrap_or(problem!("{} is too large", quoted(text)))
            }
            Kind::Absent => problem!("the row ends before this column"),
            Kind::Empty => problem!("the cell is empty"),
            Kind::Gap | Kind::Word | Kind::Text => problem!("{} is not a number", quoted(text)),
        };
        Some(cause.at(place))
    }

    pub fn finish(mut self) -> Result<Array, Problem> {
        if self.options.empty_is_nan {
            self.push_empty_rows()?;
        }
        let (are_numbers, stored) = (self.columns_of_numbers(), self.cols());
        let (rows, cols) = (self.kinds.len() / stored, are_numbers.iter().filter(|&&is_kept| is_kept).count());
        if rows == 0 || cols == 0 {
            return Err(problem!("the file holds no values, only text"));
        }
        let (mut present, mut kept, mut last) = (BTreeMap::new(), 0, None);
        for (index, col) in (0..self.kinds.len()).zip((0..stored).cycle()).filter(|&(_, col)| are_numbers[col]) {
            let kind = self.kinds[index];
            if last.replace(kind) != Some(kind) && !present.contains_key(&kind) {
                self.refusal(kind, col).map_or(Ok(()), Err)?;
                present.insert(kind, col);
            }
            (self.kinds[kept], self.bits[kept], kept) = (kind, self.bits[index], kept + 1);
        }
        let mark = self.decimal_mark(&present)?;
        let is_integer = |kind: Kind| matches!(kind, Kind::Integer(_)) || kind == Kind::Ambiguous(mark.other());

        let (mut bits, mut missing) = (std::mem::take(&mut self.bits), 0);
        bits.truncate(kept);
        bits.shrink_to_fit();
        let array = if present.keys().all(|&kind| is_integer(kind)) {
            Array::matrix(Mat::<i64>::from_vec(bytemuck::cast_vec(bits), rows, cols, Order::RowMajor)?)
        } else {
            for (bits, &kind) in bits.iter_mut().zip(&self.kinds) {
                let value = match kind {
                    Kind::Real(_) | Kind::Complex => continue,
                    _ if is_integer(kind) => Number::Integer(*bits as i64).among_floats()?,
                    // Both are exact, so the quotient is rounded correctly.
                    Kind::Ambiguous(_) => *bits as i64 as f64 / 1000.0,
                    _ => f64::NAN,
                };
                (*bits, missing) = (value.to_bits(), missing + usize::from(value.is_nan()));
            }
            if present.contains_key(&Kind::Complex) {
                let mut values = memory::zeros((rows, cols))?;
                for ((value, bits), &kind) in values.as_mut_slice().iter_mut().zip(bits).zip(&self.kinds) {
                    *value =
                        if kind == Kind::Complex { self.complex[bits as usize] } else { f64::from_bits(bits).into() };
                }
                Array::matrix(values)
            } else {
                Array::matrix(Mat::<f64>::from_vec(bytemuck::cast_vec(bits), rows, cols, Order::RowMajor)?)
            }
        };

        let (texts, layout) = (self.texts.take().unwrap_or_default(), &self.layout);
        let values = || (0..stored).filter(|&col| are_numbers[col]).map(|col| self.source(col));
        let known: Vec<_> = (0..layout.width)
            .filter(|&col| self.by.contains(&col) || (col == 0 && layout.has_row_labels) || self.is_named_as_dates(col))
            .collect();
        let all_names = layout.header.as_ref().map(|(_, names)| &names[..]);
        let labels = match self.options.keeps_labels && cols < layout.width + self.picked.len() {
            true => labels::collect((&texts, self.separator, layout.width), all_names, values(), &known)?,
            false => Vec::new(),
        };
        let groups = labels::groups(&texts, self.separator, &self.by);
        let kept_names = |names: &[String]| values().map(|col| names[col].clone()).collect();
        let (names, mut notices) = (all_names.map(kept_names), self.layout.notices);
        let counts = [
            (missing, "read", "missing value", " as NaN"),
            (self.comments, "skipped", "comment line", ""),
            (self.notes.1, "skipped", "line", " of text after the values"),
        ];
        notices.extend(
            counts
                .iter()
                .filter(|each| each.0 > 0)
                .map(|&(count, verb, noun, rest)| format!("{verb} {}{rest}", plural(count, noun))),
        );
        notices.extend(self.total.map(|row| format!("row {row} looks like a total, but was read as values")));
        Ok(Array { names, labels, groups, notices, ..array })
    }
}
