//! Errors that name the file, the place and the cause.

use std::path::{Path, PathBuf};

/// The result of reading or writing a file.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a file could not be read or written. It prints as one line.
#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct Error {
    path: PathBuf,
    cause: String,
}

impl Error {
    /// The file at fault.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

/// A fault that does not yet know its file.
#[derive(Debug)]
pub(crate) struct Problem(pub String);

macro_rules! problem {
    ($($message:tt)*) => { $crate::error::Problem(format!($($message)*)) };
}
pub(crate) use problem;

impl Problem {
    pub fn at(self, place: impl std::fmt::Display) -> Self {
        problem!("{place}: {}", self.0)
    }

    pub fn on_line(self, number: usize) -> Self {
        self.at(format_args!("line {number}"))
    }

    pub fn in_file(self, path: &Path) -> Error {
        Error { path: path.into(), cause: self.0.split_whitespace().collect::<Vec<_>>().join(" ") }
    }
}

impl<E: std::error::Error> From<E> for Problem {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}

/// Text from a file, made short and printable enough to quote in a message.
pub(crate) fn quoted(text: &str) -> String {
    const MOST_SHOWN: usize = 40;
    let printable = |c: char| if c.is_control() { c.escape_default().collect() } else { vec![c] };
    let shown: String = text.chars().take(MOST_SHOWN).flat_map(printable).collect();
    format!("`{shown}{}`", if text.chars().nth(MOST_SHOWN).is_some() { "…" } else { "" })
}
