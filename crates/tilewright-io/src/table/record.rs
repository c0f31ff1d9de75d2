//! Cuts text into records, and records into cells.

use super::cell::is_spreadsheet_error;
use crate::Separator;
use crate::error::{Problem, problem};
use crate::lines::Lines;

const MOST_QUOTED_LINES: usize = 100;

/// A line that is not blank, or several if a quoted cell spans them.
#[derive(Default)]
pub(super) struct Record {
    pub number: usize,
    pub text: String,
    pub blank_lines_before: usize,
    /// Whether it has several lines.
    pub is_joined: bool,
}

impl Record {
    /// Takes the current line, or the next that is not blank, and moves past it. False at the end of the text.
    pub fn read(&mut self, lines: &mut Lines) -> Result<bool, Problem> {
        self.blank_lines_before = 0;
        while lines.text.bytes().all(|byte| byte == b' ') {
            self.blank_lines_before += 1;
            if !lines.advance()? {
                return Ok(false);
            }
        }
        std::mem::swap(&mut self.text, &mut lines.text);
        self.number = lines.number;
        let mut has_more = lines.advance()?;
        if self.text.as_bytes().contains(&b'"') && !self.may_be_comment() {
            let mut is_open = ends_in_quotes(&self.text, false) == Some(true);
            while is_open {
                let closes = ends_in_quotes(&lines.text, true)
                    .filter(|_| has_more && lines.number - self.number < MOST_QUOTED_LINES);
                is_open = closes.ok_or_else(|| problem!("row {}: a quote is never closed", self.number))?;
                self.text.extend(["\n", &lines.text]);
                has_more = lines.advance()?;
            }
        }
        self.is_joined = lines.number > self.number + 1;
        Ok(true)
    }

    pub fn may_be_comment(&self) -> bool {
        let text = self.text.trim_start_matches(' ');
        (text.starts_with(['#', '%']) || text.starts_with("//"))
            && !text.split([',', ';', '\t', ' ']).next().is_some_and(is_spreadsheet_error)
    }

    pub fn cells(&self, separator: Separator) -> Cells<'_> {
        Cells::of(&self.text, separator)
    }
}

/// Whether a line ends inside a quoted cell. `None` if a cell from an earlier line has text after its closing quote.
fn ends_in_quotes(line: &str, is_continued: bool) -> Option<bool> {
    const SEPARATORS: [char; 4] = [',', ';', '\t', ' '];
    let (mut rest, mut is_inside) = (line, is_continued);
    loop {
        if is_inside {
            let Some(end) = closing_quote(rest) else { return Some(true) };
            let is_first = is_continued && rest.len() == line.len();
            rest = &rest[end + 1..];
            if is_first && !rest.is_empty() && !rest.starts_with(SEPARATORS) {
                return None;
            }
        }
        // After a word or a number, a quote stands for inches or seconds.
        let Some((before, after)) = rest.split_once('"') else { return Some(false) };
        (is_inside, rest) = (before.is_empty() || before.ends_with(SEPARATORS), after);
    }
}

/// The place of the first quote that is not doubled.
fn closing_quote(text: &str) -> Option<usize> {
    let mut from = 0;
    loop {
        let place = from + text[from..].find('"')?;
        if !text[place + 1..].starts_with('"') {
            return Some(place);
        }
        from = place + 2;
    }
}

/// Each cell without the space and the quotes around it, and whether it had quotes.
pub(super) struct Cells<'t> {
    rest: Option<&'t str>,
    separator: Separator,
}

impl<'t> Cells<'t> {
    pub fn of(text: &'t str, separator: Separator) -> Self {
        Self { rest: Some(text), separator }
    }
}

impl<'t> Iterator for Cells<'t> {
    type Item = (&'t str, bool);

    fn next(&mut self) -> Option<Self::Item> {
        let (mark, is_space) = (self.separator.byte(), self.separator == Separator::Space);
        let rest = self.rest.take()?;
        let rest = &rest[rest.bytes().take_while(|&byte| byte == b' ' || (byte == b'\t' && mark != b'\t')).count()..];
        let quoted = rest.strip_prefix('"').and_then(closing_quote).map_or(0, |end| end + 2);
        let ends = |byte: u8| byte == mark || (is_space && byte == b'\t');
        let len = rest.bytes().skip(quoted).position(ends).map_or(rest.len(), |len| quoted + len);
        self.rest = rest.get(len + 1..);
        match rest[..len].trim_ascii_end() {
            "" if is_space => None,
            cell if quoted > 0 && cell.len() == quoted => Some((cell[1..quoted - 1].trim(), true)),
            cell => Some((cell, false)),
        }
    }
}
