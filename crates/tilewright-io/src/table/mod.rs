//! Tables of text, as people and programs save them. The first lines decide how to read the rest, which must agree.

mod cells;
mod fill;
mod layout;
mod marks;
mod parts;
mod plain;
mod sample;
mod values;
mod write;

pub(crate) use write::write;

use crate::error::Problem;
use crate::lines::Lines;
use crate::{Array, ReadOptions, Separator};
use layout::Layout;
use values::Values;

/// The sample ends after this many lines with text in them, or after fewer that make this many bytes.
const SAMPLE_LINES: usize = 200;
const SAMPLE_BYTES: usize = 256 << 10;
const LEAST_SAMPLE_LINES: usize = 8;

/// The lines that are neither skipped nor comments.
struct Source<'r> {
    lines: Lines<'r>,
    is_at_start: bool,
    skipped: usize,
    comments: usize,
}

impl Source<'_> {
    /// The number of the line that is then current.
    #[inline]
    fn advance(&mut self) -> Result<Option<usize>, Problem> {
        while std::mem::take(&mut self.is_at_start) || self.lines.advance()? {
            let number = self.lines.number;
            if number > self.skipped && cells::is_comment(&self.lines.text) {
                self.comments += 1;
            } else if number > self.skipped {
                if self.lines.may_have_quote {
                    cells::close_quotes(&mut self.lines)?;
                }
                return Ok(Some(number));
            }
        }
        Ok(None)
    }
}

/// Excel takes a first line such as `sep=;` for the separator.
fn declared_separator(line: &[u8]) -> Option<Separator> {
    match line.strip_prefix(b"sep=")? {
        b"," => Some(Separator::Comma),
        b";" => Some(Separator::Semicolon),
        b"\t" => Some(Separator::Tab),
        _ => None,
    }
}

/// The first line must be current.
pub(crate) fn read(lines: Lines, options: &ReadOptions) -> Result<Array, Problem> {
    let declared = declared_separator(&lines.text);
    let skipped = options.skip_lines.max(usize::from(declared.is_some()));
    let mut source = Source { lines, is_at_start: true, skipped, comments: 0 };
    let (mut first_lines, mut filled, mut bytes) = (Vec::new(), 0, 0);
    while filled < SAMPLE_LINES && (bytes < SAMPLE_BYTES || filled < LEAST_SAMPLE_LINES) {
        let Some(number) = source.advance()? else { break };
        let line = &source.lines.text;
        (filled, bytes) = (filled + usize::from(!line.trim_ascii().is_empty()), bytes + line.len() + 1);
        crate::memory::reserve(&mut first_lines, 1)?;
        first_lines.push((number, line.clone()));
    }

    let separator = options.separator.or(declared).unwrap_or_else(|| sample::separator(&first_lines, options));
    let layout = Layout::find(&sample::rows(&first_lines, separator), separator, options)?;
    let mut values = Values::new(layout, separator, options, source.lines.threads);
    first_lines.into_iter().try_for_each(|(number, line)| values.add(number, &line).map(drop))?;
    while let Some(number) = source.advance()? {
        values.add_from(number, &mut source.lines)?;
    }
    let mut array = values.finish()?;
    array.notices.extend(match source.comments {
        0 => None,
        1 => Some("skipped 1 comment line".into()),
        count => Some(format!("skipped {count} comment lines")),
    });
    Ok(array)
}
