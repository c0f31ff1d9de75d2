//! Decides, from the first rows of a table, which columns are read and what they are called.

use super::cells::Kind;
use super::parts::{Parts, counts_from, unsure};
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
    /// Whether those are all of them, in order.
    pub is_whole: bool,
    /// Those that are left out only because they looked like text.
    pub guessed: Vec<usize>,
    pub notices: Vec<String>,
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

/// Refuses a table that can be read in two ways, or gives a notice if the other way is rare.
fn doubts(parts: &Parts, separator: Separator, options: &ReadOptions) -> Result<Vec<String>, Problem> {
    let Parts { above, header, below, .. } = *parts;
    let (first, width, mut notices) = (below[0], below[0].len(), Vec::new());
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
    let counts_on = below.get(1).is_none_or(|next| next.integer(0) == Some(width as i64));
    if options.header.is_none() && header.is_none() && first.counts_from_0(0) && !counts_on {
        notices.push("read the first row as values; if it is the header that pandas writes, pass --header yes".into());
    }
    Ok(notices)
}

/// `is_short` says that the header lacks one cell.
fn has_row_labels(&Parts { header, below, ref body, .. }: &Parts, is_short: bool) -> Result<bool, Problem> {
    let is_wide = below[0].len() > 1;
    let is_quoted_alone = is_wide && below.iter().all(|row| row.is_quoted[0] && !row.is_quoted[1..].contains(&true));
    match header {
        _ if is_quoted_alone && counts_from(below, 1) => Ok(true),
        Some(row) if is_wide && ["", "Unnamed: 0"].contains(&row.texts[0].as_str()) => Ok(true),
        Some(row) if is_short && (is_quoted_alone || body.is_label(0) || row.counts_from_0(0)) => Ok(true),
        Some(row) if is_short && (counts_from(below, 0) || counts_from(below, 1)) => {
            Err(unsure(row, "this is a title, or else a header above row labels", "--row-labels yes|no"))
        }
        _ => Ok(false),
    }
}

impl Layout {
    pub fn find(all: &[Row], separator: Separator, options: &ReadOptions) -> Result<Self, Problem> {
        let rows: Vec<&Row> = all.iter().filter(|row| !row.is_empty()).collect();
        let parts = Parts::find(&rows, options)?;
        let mut notices = doubts(&parts, separator, options)?;
        let Parts { above, header, below, ref body } = parts;
        let (first, width) = (below[0], below[0].len());

        // R leaves the labels' column out of the header.
        let is_short =
            header.is_some_and(|row| row.len() + 1 == width && below.iter().any(|row| row.unpadded_len() >= width));
        let has_labels = options.row_labels.map_or_else(|| has_row_labels(&parts, is_short), Ok)?;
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
            if (col == 0 && has_labels) || (body.is_label(col) && (col > 0 || options.row_labels.is_none())) {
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
        let (preamble, is_whole) = (above.last().map_or(0, |row| row.number), picked.iter().copied().eq(0..width));
        Ok(Self { preamble, width, names, picked, is_whole, guessed, notices })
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
