//! Divides the first rows of a table into its title, its header and its values.

use super::cell::Kind;
use super::sample::{Cell, MOST_CELLS, Row};
use crate::error::{Problem, problem, quoted};
use crate::{ReadOptions, Separator};

/// Columns that are empty in the first rows and have no name are kept up to this many, in case they fill later.
const MOST_SPARE_COLUMNS: usize = 64;

#[derive(Default)]
pub(super) struct Layout {
    /// The number of the last line before the values.
    pub preamble: usize,
    pub width: usize,
    /// The header's line, and a name for each column.
    pub header: Option<(String, Vec<String>)>,
    pub has_row_labels: bool,
    /// Whether any column of the first rows holds labels.
    pub has_labels: bool,
    pub notices: Vec<String>,
}

fn unsure(row: &Row, what: &str, flag: &str) -> Problem {
    problem!("row {}: {what}; say which with {flag}", row.record.number)
}

fn counts_from<'t>(cells: impl IntoIterator<Item = Cell<'t>>, first: i64) -> bool {
    cells.into_iter().zip(first..).all(|(cell, count)| cell.integer() == Some(count))
}

fn first_cells<'t>(rows: &[&Row<'t>]) -> Vec<Cell<'t>> {
    rows.iter().map(|row| row.at(0)).collect()
}

/// What the rows of values are like.
struct Body {
    /// The commonest length, and the longest without empty cells at the end.
    len: usize,
    filled: usize,
    /// The longest row that has labels after those cells.
    longest: usize,
    numbers: Vec<usize>,
    labels: Vec<usize>,
    /// A column of labels that start with digits, such as dates.
    dates: Option<usize>,
}

impl Body {
    fn of(rows: &[&Row]) -> Option<Self> {
        let mut typical: Vec<&Row> =
            rows.iter().copied().filter(|row| row.has_number() && !row.record.may_be_comment()).collect();
        let commonness = |row: &&&Row| typical[typical.len() / 3..].iter().filter(|other| other.len == row.len).count();
        let len = typical.iter().max_by_key(commonness)?.len;
        let has_notes = |row: &&&Row| row.cells.iter().skip(len).all(|cell| !cell.kind.is_number());
        let longest = typical.iter().filter(has_notes).map(|row| row.filled).max()?;
        typical.retain(|row| row.filled <= len && row.len + 1 >= len);
        typical.drain(..typical.len().div_ceil(3).min(typical.len() - 1));
        let filled = typical.iter().map(|row| row.filled).max()?;
        let count = |col: usize, holds: fn(Cell) -> bool| typical.iter().filter(|row| holds(row.at(col))).count();
        let is_label = |&col: &usize| count(col, |cell| cell.kind.is_text()) > count(col, |cell| cell.kind.is_number());
        let (labels, numbers): (Vec<_>, Vec<_>) = (0..len.min(MOST_CELLS)).partition(is_label);
        let dates = labels.iter().copied().find(|&col| count(col, |cell| cell.starts_with_digit()) == typical.len());
        Some(Self { len, filled, longest, numbers, labels, dates })
    }

    fn is_shape_of(&self, row: &Row) -> bool {
        // Rows may leave out a last column of notes, which the header names.
        let last = self.numbers.iter().copied().rfind(|&col| col < self.filled).filter(|_| self.filled <= MOST_CELLS);
        row.len >= last.map_or(self.filled, |col| col + 1) && (row.filled <= self.len || row.filled == self.longest)
    }

    fn values<'t>(&self, row: &Row<'t>) -> Vec<Cell<'t>> {
        self.numbers
            .iter()
            .map(|&col| row.at(col))
            .filter(|cell| !matches!(cell.kind, Kind::Empty | Kind::Absent))
            .collect()
    }

    /// Whether a row with the table's shape heads the rows `below` it. `is_first` says that no header came before.
    fn is_header(&self, row: &Row, below: &[&Row], is_first: bool, options: &ReadOptions) -> Result<bool, Problem> {
        let values = self.values(row);
        let has_number = values.iter().any(|cell| cell.kind.is_number());
        if let Some(is_wanted) = options.header.filter(|&is_wanted| is_first || !is_wanted) {
            return Ok(is_wanted);
        } else if let Some(col) =
            self.dates.filter(|&col| row.at(col).starts_with_digit() || row.at(col).kind == Kind::Word)
        {
            return Ok(row.at(col).kind == Kind::Word && (is_first || !has_number));
        } else if !is_first && !has_number && self.labels.contains(&0) && row.at(0).kind == Kind::Empty {
            // A row of missing values would still have its label, so these are units.
            return Ok(true);
        }
        // A word that comes again in its column marks a missing value.
        let is_name = |&col: &usize| {
            row.at(col).kind.is_text() && below.iter().all(|other| other.at(col).text != row.at(col).text)
        };
        let name = self.numbers.iter().copied().find(is_name);
        match name {
            _ if !is_first && (name.is_none() || has_number) => Ok(false),
            _ if !is_first && self.dates.is_none() && self.labels.iter().any(|&col| row.at(col).kind.is_text()) => {
                let flag = "--header yes for values, or --skip-lines";
                options
                    .header
                    .map(|_| false)
                    .ok_or_else(|| unsure(row, "this is a second header, or else its values are missing", flag))
            }
            _ if !has_number => Ok(values.iter().any(|cell| cell.kind.is_text())),
            _ if self.is_header_of_numbers(row, below, options)? => Ok(true),
            Some(col) => Err(problem!(
                "row {0}, column {1}: {2} is not a number; if the row is a header, a title or values, pass --header yes, --skip-lines {0} or --header no",
                row.record.number,
                col + 1,
                quoted(row.at(col).text)
            )),
            None => Ok(false),
        }
    }

    /// Whether the numbers in a first row are names: years, pandas' 0, 1, 2, or anything beside an empty corner.
    fn is_header_of_numbers(&self, row: &Row, below: &[&Row], options: &ReadOptions) -> Result<bool, Problem> {
        let is_number = |cell: &Cell| cell.kind.is_number();
        let numbers: Vec<Cell> = self.values(row).into_iter().filter(is_number).collect();
        let rest: Vec<Vec<Cell>> =
            below.iter().map(|row| self.values(row).into_iter().filter(is_number).collect()).collect();
        let Some(next) = rest.first().filter(|next| !next.is_empty()) else { return Ok(false) };
        let doubt = |what: &str| Err(unsure(row, what, "--header yes|no"));
        let integers: Vec<i64> = numbers.iter().map(|cell| cell.integer()).collect::<Option<_>>().unwrap_or_default();
        let counts = |first| counts_from(numbers.iter().copied(), first);

        if row.at(0).kind == Kind::Empty {
            let index = first_cells(below);
            let rises =
                index.windows(2).all(|pair| pair[0].integer().zip(pair[1].integer()).is_some_and(|(a, b)| a < b));
            if self.labels.contains(&0) || options.row_labels == Some(true) || (counts(0) && counts_from(index, 0)) {
                return Ok(true);
            } else if counts(0) || (rises && !integers.is_empty()) || !options.empty_is_nan {
                return doubt("this is a header above row labels, or else its first value is missing");
            }
        }
        let is_fraction = |cell: &Cell| cell.integer().is_none();
        let steps: Vec<i64> = integers.windows(2).map(|pair| pair[1].saturating_sub(pair[0])).collect();
        let are_years = !integers.is_empty()
            && integers.iter().all(|year| (1800..=2100).contains(year))
            && (steps.iter().all(|&step| step > 0) || steps.iter().all(|&step| step < 0));
        // One column of years among other values is data.
        let is_like_a_year = |cell: &Cell| cell.integer().is_some_and(|value| (1500..=2500).contains(&value));
        if are_years && !rest.iter().all(|row| row.iter().all(is_like_a_year)) {
            let is_near = |cell: &Cell| cell.text.parse().is_ok_and(|value: f64| (500.0..8000.0).contains(&value));
            if !steps.is_empty() && steps.iter().all(|&step| step == steps[0] && step.abs() <= 10) {
                return Ok(true);
            } else if steps.len() > 1 || !rest.iter().flatten().any(is_near) {
                return doubt("these are years that name the columns, or else values");
            }
        }
        let (len, all_fractions) = (numbers.len(), next.iter().all(is_fraction));
        let from_0 = counts(0) && ((len > 2 && rest.iter().flatten().any(is_fraction)) || (len > 1 && all_fractions));
        if from_0 || (counts(1) && all_fractions && len + 2 * self.labels.len().min(1) > 3) {
            return doubt("these numbers count the columns, or else are values");
        }
        Ok(false)
    }
}

/// Refuses commas that may lie inside numbers. Two columns of whole numbers are too common for that, and get a notice.
fn check_commas(
    body: &Body,
    below: &[&Row],
    title: Option<&Row>,
    options: &ReadOptions,
) -> Result<Option<String>, Problem> {
    let rows: Vec<&Row> = below.iter().copied().filter(|row| row.has_number()).collect();
    let is_split_at = |row: &Row, col: usize| {
        let joined = format!("{},{}", row.at(col - 1).text, row.at(col).text);
        row.at(col).text.contains('.') && super::cell::read(&joined).0.is_number()
    };
    let may_be_split = |col: usize| rows.iter().all(|row| row.len < body.len || is_split_at(row, col));
    if (body.numbers.len() == 2 || title.is_some()) && (1..body.len.min(MOST_CELLS)).any(may_be_split) {
        let flag = "--separator comma, or quote the numbers (for one column, pass --separator semicolon)";
        return Err(unsure(rows[0], "a comma here separates columns, or else thousands", flag));
    }
    let is_whole = |cell: Cell| {
        !cell.is_quoted
            && cell.text.rsplit(' ').next().is_some_and(|word| word.parse::<f64>().is_ok() && !word.contains('.'))
    };
    let is_fraction = |cell: Cell| cell.starts_with_digit() && !cell.text.contains('.');
    let may_be_one = |row: &&Row| is_whole(row.at(0)) && (row.len == 1 || (row.len == 2 && is_fraction(row.at(1))));
    if options.decimal.is_some() || !rows.iter().all(may_be_one) || rows.iter().all(|row| row.len == 1) {
        return Ok(None);
    }
    let is_odd = |row: &&Row| row.len != 2 || (row.at(1).text.len() > 1 && row.at(1).text.starts_with('0'));
    if rows.iter().any(is_odd) || title.map_or(rows[0].at(0).text.contains(' '), |row| row.len == 1) {
        return Err(unsure(rows[0], "this is two columns, or else one with decimal commas", "--decimal point|comma"));
    }
    Ok(options.empty_is_nan.then(|| "read two columns; if it is one with decimal commas, pass --decimal comma".into()))
}

impl Layout {
    pub fn find(all: &[Row], separator: Separator, options: &ReadOptions) -> Result<Self, Problem> {
        let rows: Vec<&Row> = all.iter().filter(|row| row.filled > 0).collect();
        let Some(body) = Body::of(&rows).or_else(|| Body::without_numbers(&rows)) else {
            return Err(problem!("the file holds no values{}", if rows.is_empty() { "" } else { ", only text" }));
        };
        let (mut headers, mut start) = (Vec::<&Row>::new(), 0);
        for (index, &row) in rows.iter().enumerate() {
            let (values, below) = (body.values(row), &rows[index + 1..]);
            // At the top of one column, `1..5` is a damaged number, and no name.
            if values.iter().any(|cell| {
                cell.kind == Kind::Text
                    && !cell.text.contains(char::is_alphabetic)
                    && cell.text.contains(['.', '．'])
                    && body.len == 1
            }) {
                break;
            }
            let (has_shape, has_name) = (body.is_shape_of(row), values.iter().any(|cell| cell.kind.is_text()));
            let is_only_text = |row: &&Row| body.values(row).iter().all(|cell| cell.kind.is_text());
            let heads = |row: &&Row| {
                body.is_shape_of(row) && row.filled > 1 && !body.values(row).is_empty() && is_only_text(row)
            };
            let is_above_header = || {
                headers.is_empty()
                    && below.iter().take_while(|row| !(body.is_shape_of(row) && row.has_number())).any(heads)
            };
            let is_title = if row.record.may_be_comment() {
                !(has_shape && (2..=body.filled).contains(&row.filled) && separator != Separator::Space)
                    || is_above_header()
                    || !below.first().is_some_and(|next| next.has_number())
                    || (row.at(0).text.contains("# ") && row.has_number())
            } else if has_shape {
                let is_rule = row
                    .cells
                    .iter()
                    .all(|cell| cell.text.len() > 2 && cell.text.bytes().all(|byte| b"-=_".contains(&byte)));
                let is_padded = row.filled == 1 && body.filled > 1 && row.at(0).kind.is_text();
                is_rule
                    || is_padded
                        && headers.is_empty()
                        && (has_name || is_above_header() || (body.dates == Some(0) && !row.at(0).starts_with_digit()))
            } else {
                let counts_columns = row.len + 1 == body.len
                    && below.len() > 1
                    && counts_from(row.cells.clone(), 0)
                    && counts_from(first_cells(below), 0);
                let is_dated = body.dates.is_some_and(|col| row.at(col).starts_with_digit()) && !headers.is_empty();
                if is_dated || !(has_name || !row.has_number() || is_above_header() || counts_columns) {
                    break;
                }
                true
            };
            if !is_title && !body.is_header(row, below, headers.is_empty(), options)? {
                break;
            }
            headers.extend((!is_title).then_some(row));
            start = index + 1;
        }
        let (above, below) = rows.split_at(start);
        if below.is_empty() {
            return Err(problem!("the file holds no values, only a header"));
        }
        let mut layout = Self { preamble: above.last().map_or(0, |row| row.record.number), ..Self::default() };
        let title = above.last().copied().filter(|row| headers.is_empty() && !row.record.may_be_comment());
        if separator == Separator::Comma
            && options.separator.is_none()
            && headers.iter().all(|row| row.record.may_be_comment())
            && below.iter().any(|row| row.has_number())
        {
            layout.notices.extend(check_commas(&body, below, title, options)?);
        }
        let counts_on = below.get(1).is_none_or(|next| next.at(0).integer() == Some(body.len as i64));
        if options.header.is_none() && headers.is_empty() && counts_from(below[0].cells.clone(), 0) && !counts_on {
            layout
                .notices
                .push("read the first row as values; if it is the header that pandas writes, pass --header yes".into());
        }

        // R leaves the labels' column out of the header, and so does pandas between spaces.
        let short_header = title.filter(|row| row.len + 1 == body.filled && options.header != Some(false));
        let is_named = |row: &&&Row| body.values(row).iter().filter(|cell| cell.kind.is_text()).count();
        // The last block of adjacent lines has the names, in its first line that names most columns.
        let block = headers.chunk_by(|above, row| above.record.number + 1 == row.record.number).last();
        let header = block.and_then(|block| block.iter().rev().max_by_key(is_named)).copied();
        layout.has_row_labels =
            options.row_labels.map_or_else(|| has_row_labels(&body, header, short_header, below), Ok)?;
        let short_header = short_header.filter(|_| layout.has_row_labels);
        layout.has_labels = layout.has_row_labels || !body.labels.is_empty();
        layout.width = body.len.min(body.filled + MOST_SPARE_COLUMNS).max(header.map_or(0, |row| row.filled));
        layout.header = header.or(short_header).map(|row| {
            let names =
                row.record.cells(separator).map(|(name, _)| name.trim_start_matches("# ").replace("\"\"", "\""));
            let names =
                short_header.map(|_| String::new()).into_iter().chain(names).chain(std::iter::repeat(String::new()));
            (row.record.text.clone(), names.take(layout.width).collect())
        });
        let is_used =
            |row: &&&Row| headers.iter().chain(&short_header).any(|header| header.record.number == row.record.number);
        match above.iter().filter(|row| !is_used(row)).collect::<Vec<_>>()[..] {
            [] => {}
            [row] => layout.notices.push(format!("skipped line {} as a title", row.record.number)),
            ref titles => layout.notices.push(format!("skipped {} lines as a title", titles.len())),
        }
        layout.notices.extend((headers.len() > 1).then(|| format!("read {} lines as the header", headers.len())));
        Ok(layout)
    }
}

impl Body {
    /// A table may start with a long run of missing values.
    fn without_numbers(rows: &[&Row]) -> Option<Self> {
        let last = rows.last().filter(|row| rows.len() > 1 && row.cells.iter().any(|cell| !cell.kind.is_text()))?;
        let (labels, numbers): (Vec<_>, Vec<_>) = (0..last.cells.len()).partition(|&col| last.at(col).kind.is_text());
        let dates = labels.iter().copied().find(|&col| last.at(col).starts_with_digit());
        Some(Self { len: last.len, filled: last.len, longest: last.len, numbers, labels, dates })
    }
}

fn has_row_labels(
    body: &Body,
    header: Option<&Row>,
    short_header: Option<&Row>,
    below: &[&Row],
) -> Result<bool, Problem> {
    let is_quoted_alone = body.filled > 1
        && below.iter().all(|row| row.cells.iter().enumerate().all(|(col, cell)| cell.is_quoted == (col == 0)));
    let counts = |first| counts_from(first_cells(below), first);
    match (header, short_header) {
        _ if is_quoted_alone && counts(1) => Ok(true),
        (Some(row), _) => Ok(body.filled > 1 && ["", "Unnamed: 0"].contains(&row.at(0).text)),
        (_, Some(row)) if is_quoted_alone || body.labels.contains(&0) || counts_from(row.cells.clone(), 0) => Ok(true),
        (_, Some(row)) if counts(0) || counts(1) => {
            Err(unsure(row, "this is a title, or else a header above row labels", "--row-labels yes|no"))
        }
        _ => Ok(false),
    }
}
