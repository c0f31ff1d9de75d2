//! Finds the title, the header and the columns of labels in the first rows of a table.

use super::cells::Kind;
use super::sample::Row;
use crate::error::{Problem, problem, quoted};
use crate::{ReadOptions, Separator};

pub(super) struct Layout {
    /// The number of the last line before the values.
    pub preamble: usize,
    /// The cells in each row.
    pub width: usize,
    /// One for each cell.
    pub names: Option<Vec<String>>,
    /// The cells that are read, in the order of the result.
    pub picked: Vec<usize>,
    /// Those that are left out only because they looked like text.
    pub guessed: Vec<usize>,
    pub notices: Vec<String>,
}

/// What most rows of the sample's second half are like.
struct Body {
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

    /// Whether a row may come before the values: it has text where they have none, or is of another length.
    fn is_preceded_by(&self, row: &Row) -> bool {
        let is_out_of_place =
            |(col, kind): (usize, &Kind)| kind.is_text() && (row.len() != self.width || !self.is_text[col]);
        let is_only_a_label = row.kinds[0] == Kind::Label && row.kinds[1..].iter().all(|&kind| kind == Kind::Empty);
        row.kinds.iter().enumerate().any(is_out_of_place) || (self.width == 1 && is_only_a_label)
    }
}

fn unsure(row: &Row, what: &str, flag: &str) -> Problem {
    problem!("row {}: {what}; say which with {flag}", row.number)
}

fn counts_from(rows: &[&Row], first: i64) -> bool {
    rows.iter().zip(first..).all(|(row, count)| row.integer(0) == Some(count))
}

/// Whether a first row with no text is a header all the same, as pandas writes for columns that have no names.
fn is_header_of_numbers(row: &Row, below: &[&Row], body: &Body, options: &ReadOptions) -> Result<bool, Problem> {
    let counts_from_0 = |start: usize| (start..row.len()).all(|col| row.integer(col) == Some((col - start) as i64));
    if row.len() < 2 || below.is_empty() {
        return Ok(false);
    }
    if row.kinds[0] == Kind::Empty && row.kinds[1..].iter().all(|&kind| kind == Kind::Number) {
        let rises = below.windows(2).all(|pair| pair[0].integer(0).zip(pair[1].integer(0)).is_some_and(|(a, b)| a < b));
        let may_be_one = counts_from_0(1) || (rises && (1..row.len()).all(|col| row.integer(col).is_some()));
        if body.is_label.first() == Some(&true)
            || options.row_labels == Some(true)
            || (counts_from_0(1) && counts_from(below, 0))
        {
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

/// Whether these rows of two cells could be one column with decimal commas, perhaps after a label and a space.
fn may_be_one_column(rows: &[&Row]) -> bool {
    let is_whole = |text: &str| text.rsplit(' ').next().is_some_and(|word| word.parse::<i64>().is_ok());
    let is_fraction = |text: &str| text.starts_with(|c: char| c.is_ascii_digit()) && !text.contains('.');
    rows.iter().any(|row| row.len() == 2)
        && rows.iter().filter(|row| row.has(Kind::Number)).all(|row| match &row.texts[..] {
            [number] => !number.contains('.'),
            [whole, fraction] => is_whole(whole) && is_fraction(fraction) && !row.is_quoted[0],
            _ => false,
        })
}

impl Layout {
    pub fn find(all: &[Row], separator: Separator, options: &ReadOptions) -> Result<Self, Problem> {
        let rows: Vec<&Row> = all.iter().filter(|row| !row.is_empty()).collect();
        let body = Body::of(&rows);
        let texts = rows.iter().take_while(|row| body.is_preceded_by(row)).count();
        let (mut above, mut below) = rows.split_at(texts);
        let mut notices = Vec::new();

        // A title may be padded with separators, and only the rows may end in one.
        let unpadded = |row: &Row| row.kinds.iter().rposition(|&kind| kind != Kind::Empty).map_or(0, |last| last + 1);
        let filled = below.iter().map(|row| unpadded(row)).max().unwrap_or(0);
        let fits = |row: &Row| (filled.saturating_sub(1).max(1)..=body.width).contains(&unpadded(row));
        let is_mixed =
            |row: &Row| row.has(Kind::Number) && (row.len() == body.width || body.is_label.first() == Some(&true));
        let header = match (options.header, above.last(), below.first()) {
            (_, Some(_), None) => return Err(problem!("the file holds no values, only text")),
            (_, None, None) => return Err(problem!("the file holds no values")),
            (Some(false), Some(last), _) if is_mixed(last) => {
                (above, below) = rows.split_at(texts - 1);
                None
            }
            (Some(false), ..) => None,
            (None, Some(last), _) if is_mixed(last) && last.kinds[0] != Kind::Empty => {
                let col = last.kinds.iter().position(|kind| kind.is_text()).unwrap_or(0);
                let (row, text) = (last.number, quoted(last.texts[col].as_bytes()));
                return Err(problem!(
                    "row {row}, column {}: {text} is not a number; if the row is a header or a title, pass --header yes or --skip-lines {row}",
                    col + 1
                ));
            }
            (None, Some(last), _) if fits(last) && (last.len() + 1 == body.width || unpadded(last) >= filled) => {
                Some(*last)
            }
            (Some(true), Some(last), _) if fits(last) => Some(*last),
            (wanted, _, Some(first)) => {
                let is_header = wanted == Some(true) || is_header_of_numbers(first, &below[1..], &body, options)?;
                (above, below) = rows.split_at(texts + usize::from(is_header));
                is_header.then_some(*first)
            }
        };
        let first = *below.first().ok_or_else(|| problem!("the file holds no values, only a header"))?;
        let width = first.len();

        if separator == Separator::Comma
            && options.separator.is_none()
            && options.decimal.is_none()
            && may_be_one_column(below)
        {
            const FLAG: &str = "--decimal point|comma";
            let is_odd = |row: &&Row| row.len() != 2 || (row.texts[1].len() > 1 && row.texts[1].starts_with('0'));
            let lacks_header = above.last().map_or(first.texts[0].contains(' '), |row| row.len() == 1);
            if below.iter().any(is_odd) || lacks_header {
                return Err(unsure(first, "this is two columns, or else one with decimal commas", FLAG));
            } else if options.empty_is_nan && header.is_none() {
                notices.push("read two columns; if it is one with decimal commas, pass --decimal comma".into());
            }
        }
        if options.header.is_none()
            && header.is_none()
            && width == 1
            && first.texts[0] == "0"
            && below.len() > 1
            && below[1..].iter().all(|row| row.integer(0).is_none())
        {
            notices
                .push("read the first 0 as a value; if it is the header that pandas writes, pass --header yes".into());
        }

        // R leaves the labels' column out of the header.
        let is_short = header.is_some_and(|row| row.len() + 1 == width && filled == width);
        let is_quoted_alone =
            width > 1 && below.iter().all(|row| row.is_quoted[0] && !row.is_quoted[1..].contains(&true));
        let is_unnamed = header.is_some_and(|row| width > 1 && ["", "Unnamed: 0"].contains(&row.texts[0].as_str()));
        let is_label = |col: usize| body.is_label.get(col) == Some(&true);
        let has_labels = match (options.row_labels, header) {
            (Some(given), _) => given,
            _ if is_unnamed
                || (is_quoted_alone && counts_from(below, 1))
                || (is_short && (is_quoted_alone || is_label(0))) =>
            {
                true
            }
            (_, Some(row)) if is_short && (counts_from(below, 0) || counts_from(below, 1)) => {
                return Err(unsure(row, "this is a title, or else a header above row labels", "--row-labels yes|no"));
            }
            _ => false,
        };
        let names = header.filter(|_| has_labels || !is_short).map(|row| {
            let mut names = [vec![String::new(); usize::from(is_short)], row.texts.clone()].concat();
            names.resize(width, String::new());
            names
        });
        match above.len() - usize::from(names.is_some()) {
            0 => {}
            1 => notices.push(format!("skipped line {} as a title", above[0].number)),
            count => notices.push(format!("skipped {count} lines as a title")),
        }

        let (mut picked, mut guessed) = (Vec::new(), Vec::new());
        for col in (0..width).filter(|_| options.columns.is_empty()) {
            if (col == 0 && has_labels) || (is_label(col) && (col > 0 || options.row_labels.is_none())) {
                let example = quoted(first.texts[col].as_bytes());
                notices.push(format!("skipped column {} as labels, such as {example}", col + 1));
                guessed.extend((col > 0 || !has_labels).then_some(col));
            } else {
                picked.push(col);
            }
        }
        for wanted in &options.columns {
            picked.extend(columns_named(wanted, names.as_deref(), width)?);
        }
        Ok(Self { preamble: above.last().map_or(0, |row| row.number), width, names, picked, guessed, notices })
    }
}

fn columns_named(wanted: &str, names: Option<&[String]>, width: usize) -> Result<Vec<usize>, Problem> {
    let shown = quoted(wanted.as_bytes());
    let by_name: Vec<usize> = (0..width).filter(|&col| names.is_some_and(|names| names[col] == wanted)).collect();
    let (first, last) = wanted.split_once('-').unwrap_or((wanted, wanted));
    let position = |text: &str| text.parse().ok().filter(|position| (1..=width).contains(position));
    let by_position = position(first)
        .zip(position(last))
        .map_or(Vec::new(), |(first, last): (usize, usize)| (first - 1..last).collect());
    match (&by_name[..], &by_position[..]) {
        ([], []) => {
            let listed = names
                .map(|names| names.iter().take(12).map(|name| quoted(name.as_bytes())).collect::<Vec<_>>().join(", "));
            Err(problem!(
                "there is no column {shown}; use 1 to {width}{}",
                listed.map_or(String::new(), |listed| format!(", or {listed}"))
            ))
        }
        ([], _) => Ok(by_position),
        ([_], []) => Ok(by_name),
        _ if by_name == by_position => Ok(by_name),
        _ => Err(problem!("{shown} could mean several columns; give a range of positions, such as 2-2")),
    }
}
