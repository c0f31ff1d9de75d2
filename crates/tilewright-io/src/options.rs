//! What a caller can say about a table, where the file leaves it open.

use std::fmt;
use std::sync::Arc;

/// What lies between the cells of a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Separator {
    /// `,`
    Comma,
    /// `;`
    Semicolon,
    /// One tab.
    Tab,
    /// Any run of spaces and tabs.
    Space,
}

/// What comes before the fraction of a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decimal {
    /// `1.5`
    Point,
    /// `1,5`
    Comma,
}

impl Separator {
    /// Every value.
    pub const ALL: &'static [Self] = &[Self::Comma, Self::Semicolon, Self::Tab, Self::Space];

    pub(crate) fn byte(self) -> u8 {
        match self {
            Self::Comma => b',',
            Self::Semicolon => b';',
            Self::Tab => b'\t',
            Self::Space => b' ',
        }
    }
}

impl Decimal {
    /// Every value.
    pub const ALL: &'static [Self] = &[Self::Point, Self::Comma];
}

impl fmt::Display for Separator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

pub(crate) type Progress = Arc<dyn Fn(u64, Option<u64>) + Send + Sync>;

/// Settings for [`read_with`](crate::read_with). Whatever is not set is found from the file, and a file that can be read
/// in two ways is refused. The message then names the command line's flag, which is spelled as the method here is.
#[derive(Clone, Default)]
pub struct ReadOptions {
    pub(crate) empty_is_nan: bool,
    pub(crate) separator: Option<Separator>,
    pub(crate) decimal: Option<Decimal>,
    pub(crate) header: Option<bool>,
    pub(crate) row_labels: Option<bool>,
    pub(crate) skip_lines: usize,
    pub(crate) columns: Vec<String>,
    pub(crate) keeps_labels: bool,
    pub(crate) takes_grids: bool,
    pub(crate) by: Vec<String>,
    pub(crate) threads: Option<usize>,
    pub(crate) progress: Option<Progress>,
}

impl ReadOptions {
    /// All is found from the file, and an empty cell is an error.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads a missing value as NaN: an empty cell, a spreadsheet's error, a mark with no digit such as `NA` or `-`, or a
    /// blank line inside a single column.
    pub fn empty_is_nan(self, empty_is_nan: bool) -> Self {
        Self { empty_is_nan, ..self }
    }

    /// Sets the separator.
    pub fn separator(self, separator: impl Into<Option<Separator>>) -> Self {
        Self { separator: separator.into(), ..self }
    }

    /// Sets the decimal mark.
    pub fn decimal(self, decimal: impl Into<Option<Decimal>>) -> Self {
        Self { decimal: decimal.into(), ..self }
    }

    /// Sets whether the first line, after any title, names the columns.
    pub fn header(self, header: impl Into<Option<bool>>) -> Self {
        Self { header: header.into(), ..self }
    }

    /// Sets whether the first column names the rows.
    pub fn row_labels(self, row_labels: impl Into<Option<bool>>) -> Self {
        Self { row_labels: row_labels.into(), ..self }
    }

    /// Leaves out this many lines at the start of a table.
    pub fn skip_lines(self, skip_lines: usize) -> Self {
        Self { skip_lines, ..self }
    }

    /// Reads only these columns of a table, in this order. Each is a name in the header, a position from 1 that counts
    /// any labels too, or a range of positions such as `2-5`.
    pub fn columns(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { columns: columns.into_iter().map(Into::into).collect(), ..self }
    }

    /// Gives a table's columns of text as [`Array::labels`](crate::Array::labels). Its whole text is then held while it
    /// is read.
    pub fn keep_labels(self, keeps_labels: bool) -> Self {
        Self { keeps_labels, ..self }
    }

    /// Takes an array of three dimensions too, as its [planes](crate::Array::planes).
    pub fn grids(self, takes_grids: bool) -> Self {
        Self { takes_grids, ..self }
    }

    /// Takes these columns for labels even if they hold numbers, and gives each row a [group](crate::Array::groups) by
    /// them. They are named as in [`columns`](Self::columns).
    pub fn by(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { by: columns.into_iter().map(Into::into).collect(), ..self }
    }

    /// Limits the threads that read a file. A long table takes two, where [`Device`](tilewright::Device) has them: one
    /// for its lines and one for its cells. The result does not depend on it.
    pub fn threads(self, threads: impl Into<Option<usize>>) -> Self {
        Self { threads: threads.into(), ..self }
    }

    /// Calls `report` now and then with the bytes that have been read, and the file's size if that is known.
    pub fn progress(self, report: impl Fn(u64, Option<u64>) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Arc::new(report)), ..self }
    }
}

impl fmt::Debug for ReadOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReadOptions")
            .field("empty_is_nan", &self.empty_is_nan)
            .field("separator", &self.separator)
            .field("decimal", &self.decimal)
            .field("header", &self.header)
            .field("row_labels", &self.row_labels)
            .field("skip_lines", &self.skip_lines)
            .field("columns", &self.columns)
            .field("keeps_labels", &self.keeps_labels)
            .field("takes_grids", &self.takes_grids)
            .field("by", &self.by)
            .field("threads", &self.threads)
            .finish_non_exhaustive()
    }
}
