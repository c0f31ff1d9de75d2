//! The first lines of a table, from which its separator is found.

use super::cells::{Kind, split};
use crate::{Decimal, ReadOptions, Separator};

/// A line that is not a comment, with its number.
pub(super) type Line = (usize, Vec<u8>);

/// One that is not blank either, cut into cells.
pub(super) struct Row {
    pub number: usize,
    pub texts: Vec<String>,
    pub kinds: Vec<Kind>,
    pub is_quoted: Vec<bool>,
}

impl Row {
    pub fn len(&self) -> usize {
        self.kinds.len()
    }

    pub fn has(&self, kind: Kind) -> bool {
        self.kinds.contains(&kind)
    }

    pub fn is_empty(&self) -> bool {
        self.kinds.iter().all(|&kind| kind == Kind::Empty)
    }

    /// A title may be padded with separators, and rows may end in one.
    pub fn unpadded_len(&self) -> usize {
        self.kinds.iter().rposition(|&kind| kind != Kind::Empty).map_or(0, |last| last + 1)
    }

    pub fn is_only_a_label(&self) -> bool {
        self.kinds[0] == Kind::Label && self.kinds[1..].iter().all(|&kind| kind == Kind::Empty)
    }

    /// Whether the cells from `start` on are 0, 1, 2 and so on.
    pub fn counts_from_0(&self, start: usize) -> bool {
        (start..self.len()).all(|col| self.integer(col) == Some((col - start) as i64))
    }

    pub fn integer(&self, col: usize) -> Option<i64> {
        self.texts.get(col)?.parse().ok()
    }
}

fn text_of(cell: &[u8]) -> String {
    let text = String::from_utf8_lossy(cell);
    if cell.contains(&b'"') { text.replace("\"\"", "\"") } else { text.into_owned() }
}

pub(super) fn rows(lines: &[Line], separator: Separator) -> Vec<Row> {
    let mut cells = Vec::new();
    let row = |(number, line): &Line| {
        split(line, separator, &mut cells);
        let bytes = || cells.iter().map(|cell| &line[cell.span.clone()]);
        Row {
            number: *number,
            texts: bytes().map(text_of).collect(),
            kinds: bytes().map(Kind::of).collect(),
            is_quoted: cells.iter().map(|cell| cell.is_quoted).collect(),
        }
    };
    filled(lines).map(row).collect()
}

/// The kinds alone of [`rows`], which need no allocation for each cell.
fn kinds(lines: &[Line], separator: Separator) -> Vec<Vec<Kind>> {
    let mut cells = Vec::new();
    let row = |(_, line): &Line| {
        split(line, separator, &mut cells);
        cells.iter().map(|cell| Kind::of(&line[cell.span.clone()])).collect()
    };
    filled(lines).map(row).collect()
}

fn filled(lines: &[Line]) -> impl Iterator<Item = &Line> {
    lines.iter().filter(|(_, line)| !line.trim_ascii().is_empty())
}

/// Of the separators that most lines have, the one that gives the most numbers and the least else. Of equals, the one
/// that is least likely to be part of a cell. Spaces would find numbers inside labels, as in `Sample 1`, so they lose to
/// any other that leaves no damaged cell.
pub(super) fn separator(lines: &[Line], options: &ReadOptions) -> Separator {
    let has = |byte| lines.iter().any(|(_, line)| line.contains(&byte));
    let may_be_comma = options.decimal != Some(Decimal::Comma) || has(b'"');
    let score = |separator| {
        let rows = kinds(lines, separator);
        let cut = rows.iter().filter(|row| row.len() > 1).count();
        let is_usual =
            2 * cut > rows.len() || rows.last().is_some_and(|row| row.len() > 1 && row.contains(&Kind::Number));
        let worth = |kind: &Kind| match kind {
            Kind::Number => 4,
            Kind::Empty | Kind::Missing => 0,
            _ => -1,
        };
        let tail = &rows[rows.len() / 2..];
        let is_sound = separator != Separator::Space
            && tail.iter().any(|row| row.contains(&Kind::Number))
            && !tail.iter().any(|row| row.contains(&Kind::Damaged));
        is_usual.then(|| ((is_sound, rows.iter().flatten().map(worth).sum::<i64>()), separator))
    };
    let candidates = [Separator::Space, Separator::Comma, Separator::Tab, Separator::Semicolon];
    let best = candidates
        .into_iter()
        .filter(|&each| each != Separator::Comma || may_be_comma)
        .filter(|&each| has(each.byte()) || (each == Separator::Space && has(b'\t')))
        .filter_map(score)
        .max_by_key(|&(score, _)| score);
    best.map_or(if may_be_comma { Separator::Comma } else { Separator::Semicolon }, |(_, separator)| separator)
}
