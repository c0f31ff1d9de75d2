//! Tables of text, as people and programs save them. `docs/formats.md` has the rules.

mod cell;
mod columns;
mod grid;
mod labels;
mod layout;
mod record;
mod sample;
mod write;

pub(crate) use write::write;

use crate::error::Problem;
use crate::lines::Lines;
use crate::{Array, ReadOptions, Separator};
use grid::Grid;
use layout::Layout;
use record::Record;
use sample::Row;

/// The sample ends after this many rows that are not comments, or after a few that make this many bytes.
const SAMPLE_ROWS: usize = 200;
const SAMPLE_BYTES: usize = 1 << 20;
const LEAST_SAMPLE_ROWS: usize = 8;
const MOST_SAMPLE_LINES: usize = 5000;
/// What one thread hands to the other at a time.
const RUN_BYTES: usize = 1 << 20;

/// Excel takes a first line such as `sep=;` for the separator.
fn declared_separator(line: &str) -> Option<Separator> {
    let declared = line.strip_prefix("sep=")?.as_bytes();
    Separator::ALL.iter().copied().find(|separator| declared == [separator.byte()])
}

/// The first line must be current.
pub(crate) fn read(mut lines: Lines, options: &ReadOptions) -> Result<Array, Problem> {
    let declared = declared_separator(&lines.text);
    while lines.number <= options.skip_lines.max(declared.is_some().into()) && lines.advance()? {}
    let (mut records, mut record, mut rows, mut bytes) = (Vec::new(), Record::default(), 0, 0);
    while rows < SAMPLE_ROWS
        && records.len() < MOST_SAMPLE_LINES
        && (bytes < SAMPLE_BYTES || rows < LEAST_SAMPLE_ROWS)
        && record.read(&mut lines)?
    {
        (rows, bytes) = (rows + usize::from(!record.may_be_comment()), bytes + record.text.len());
        records.push(std::mem::take(&mut record));
    }

    let separator = options.separator.or(declared).unwrap_or_else(|| sample::separator(&records, options));
    let sample: Vec<Row> = records.iter().map(|record| Row::new(record, separator)).collect();
    let mut grid = Grid::new(Layout::find(&sample, separator, options)?, separator, options)?;
    records.into_iter().try_for_each(|record| grid.add(&record))?;
    let (mut current, mut next) = (Run::default(), Run::default());
    current.fill(&mut lines);
    while current.has_more && options.threads.unwrap_or_else(tilewright::internal::default_threads) > 1 {
        std::thread::scope(|scope| {
            let adding = std::thread::Builder::new().spawn_scoped(scope, || current.add_to(&mut grid))?;
            next.fill(&mut lines);
            adding.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })?;
        std::mem::swap(&mut current, &mut next);
    }
    current.add_to(&mut grid)?;
    while current.has_more {
        current.fill(&mut lines);
        current.add_to(&mut grid)?;
    }
    grid.finish()
}

/// Consecutive records, and the fault that ended them, which counts only once they have been added.
#[derive(Default)]
struct Run {
    records: Vec<Record>,
    len: usize,
    fault: Option<Problem>,
    has_more: bool,
}

impl Run {
    fn fill(&mut self, lines: &mut Lines) {
        let mut bytes = 0;
        (self.len, self.has_more) = (0, true);
        while self.has_more && bytes < RUN_BYTES {
            self.records.resize_with(self.records.len().max(self.len + 1), Record::default);
            let record = &mut self.records[self.len];
            self.has_more = record.read(lines).map_err(|fault| self.fault = Some(fault)) == Ok(true);
            (self.len, bytes) =
                (self.len + usize::from(self.has_more), bytes + record.text.len() + size_of::<Record>());
        }
    }

    fn add_to(&mut self, grid: &mut Grid) -> Result<(), Problem> {
        self.records[..self.len].iter().try_for_each(|record| grid.add(record))?;
        self.fault.take().map_or(Ok(()), Err)
    }
}
