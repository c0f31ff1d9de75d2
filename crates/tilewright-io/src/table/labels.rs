//! Keeps each row's text, since only the whole file shows which columns are labels.

use std::collections::HashMap;

use super::cell;
use super::record::Cells;
use crate::error::Problem;
use crate::labels::{Labels, Texts};
use crate::{Separator, memory};

pub(super) fn keep(texts: &mut Texts, text: &str) -> Result<(), Problem> {
    memory::reserve(&mut texts.bytes, text.len()).and_then(|()| memory::reserve(&mut texts.ends, 1))?;
    texts.push(text);
    Ok(())
}

/// The rows that agree in these columns.
pub(super) fn groups(rows: &Texts, separator: Separator, by: &[usize]) -> Vec<Vec<usize>> {
    let (mut places, mut groups) = (HashMap::new(), Vec::new());
    for (index, row) in rows.iter().enumerate().filter(|_| !by.is_empty()) {
        let key: Vec<_> = by.iter().map(|&col| Cells::of(row, separator).nth(col).map_or("", |cell| cell.0)).collect();
        let place = *places.entry(key).or_insert(groups.len());
        groups.resize_with(places.len(), Vec::new);
        groups[place].push(index);
    }
    groups
}

/// Those of the `width` columns that are not `values`, and are either `known` to be labels or mostly text.
pub(super) fn collect(
    (rows, separator, width): (&Texts, Separator, usize),
    names: Option<&[String]>,
    values: impl Iterator<Item = usize>,
    known: &[usize],
) -> Result<Vec<Labels>, Problem> {
    let (mut are_values, mut votes) = (vec![false; width], vec![0; width]);
    values.for_each(|col| are_values[col] = true);
    let cells = |row, len| Cells::of(row, separator).chain(std::iter::repeat(("", false))).take(len).enumerate();
    let undecided = (0..width).rfind(|col| !are_values[*col] && !known.contains(col)).map_or(0, |col| col + 1);
    for (col, (text, _)) in rows.iter().flat_map(|row| cells(row, undecided)).filter(|cell| !are_values[cell.0]) {
        let kind = cell::read(text).0;
        votes[col] += i64::from(kind.is_text()) - i64::from(kind.is_number());
    }
    let (mut columns, mut place) = (Vec::new(), 0);
    for col in 0..width {
        let name = names.map(|names| names[col].clone());
        let is_labels = !are_values[col] && (votes[col] > 0 || known.contains(&col));
        columns.push(is_labels.then(|| Labels { name, place, cells: Texts::default() }));
        place += usize::from(are_values[col]);
    }
    let len = columns.iter().rposition(Option::is_some).map_or(0, |col| col + 1);
    for (col, (text, is_quoted)) in rows.iter().flat_map(|row| cells(row, len)) {
        match &mut columns[col] {
            Some(column) if is_quoted => keep(&mut column.cells, &text.replace("\"\"", "\""))?,
            Some(column) => keep(&mut column.cells, text)?,
            None => {}
        }
    }
    Ok(columns.into_iter().flatten().collect())
}
