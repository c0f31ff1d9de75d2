//! Reads and writes matrices and vectors as .npy, .npz, Matrix Market and CSV. The extension names the format.
//!
//! ```
//! use tilewright_io::{Array, read, write};
//!
//! let folder = tempfile::tempdir()?;
//! let path = folder.path().join("identity.mtx");
//! write(&path, &Array::matrix(tilewright::Mat::from_fn(2, 2, |i, j| f64::from(i == j))?))?;
//! assert_eq!(read(&path)?.into_mat::<f64>()?.as_slice(), [1.0, 0.0, 0.0, 1.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod array;
mod delimited;
mod error;
mod matrix_market;
mod npy;
mod npz;
mod number;
mod output;

use std::fs::File;
use std::io::{BufReader, Write};
use std::path::{Path, PathBuf};

pub use array::{Array, Scalar};
pub use error::{Error, Result};
use error::{Problem, problem};
pub use output::write_atomically;

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Npy,
    Npz,
    MatrixMarket,
    Csv,
}

impl Format {
    fn of(path: &Path) -> Result<Self, Problem> {
        match path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase().as_str() {
            "npy" => Ok(Self::Npy),
            "npz" => Ok(Self::Npz),
            "mtx" => Ok(Self::MatrixMarket),
            "csv" | "txt" => Ok(Self::Csv),
            _ => Err(problem!("the extension does not name a format; use .npy, .npz, .mtx or .csv")),
        }
    }
}

/// Settings for [`read_with`].
#[derive(Clone, Copy, Debug, Default)]
pub struct ReadOptions {
    empty_is_nan: bool,
}

impl ReadOptions {
    /// An empty cell is an error.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads an empty cell of a CSV file as NaN, and also a blank line between the values of a single column.
    pub fn empty_is_nan(self, empty_is_nan: bool) -> Self {
        Self { empty_is_nan }
    }
}

/// Reads a file. `archive.npz:name` reads one member, and an archive with a single member needs no name.
pub fn read(path: impl AsRef<Path>) -> Result<Array> {
    read_with(path, ReadOptions::new())
}

/// As [`read`], with options.
pub fn read_with(path: impl AsRef<Path>, options: ReadOptions) -> Result<Array> {
    let path = path.as_ref();
    let (file, member) = split_member(path);
    let read = || {
        let (handle, format) = (File::open(&file)?, Format::of(&file)?);
        let metadata = handle.metadata()?;
        let (reader, size) = (BufReader::with_capacity(1 << 16, handle), metadata.is_file().then_some(metadata.len()));
        match format {
            Format::Npy => npy::read(reader, size),
            Format::Npz => npz::read(reader, member.as_deref()),
            Format::MatrixMarket => matrix_market::read(reader),
            Format::Csv => delimited::read(reader, options),
        }
    };
    read().map_err(|problem| problem.in_file(path))
}

fn split_member(path: &Path) -> (PathBuf, Option<String>) {
    let split = path.to_str().filter(|_| !path.exists()).and_then(|text| {
        let colon = text.to_ascii_lowercase().rfind(".npz:")? + ".npz".len();
        Some((text[..colon].into(), Some(text[colon + 1..].into())))
    });
    split.unwrap_or((path.into(), None))
}

/// Writes a file, which appears whole or not at all. Text reads back to the same bits. In an .npz the member is
/// `arr_0`, as NumPy names it.
pub fn write(path: impl AsRef<Path>, array: &Array) -> Result<()> {
    let path = path.as_ref();
    let format = Format::of(path).map_err(|problem| problem.in_file(path))?;
    write_atomically(path, |file| match format {
        Format::Npy => npy::write(file, array),
        Format::Npz => npz::write(file, &[("arr_0", array)]),
        Format::MatrixMarket => matrix_market::write(file, array),
        Format::Csv => write_csv(file, array),
    })
}

/// Writes named arrays as an .npz, which appears whole or not at all.
pub fn write_npz(path: impl AsRef<Path>, members: &[(&str, &Array)]) -> Result<()> {
    write_atomically(path.as_ref(), |file| npz::write(file, members))
}

/// Writes CSV to any stream: one line for each row, and one for each value of a vector.
pub fn write_csv(writer: impl Write, array: &Array) -> std::io::Result<()> {
    delimited::write(writer, array)
}

/// Whether the path's format has a place for the [names of columns](Array::with_names).
pub fn keeps_names(path: &Path) -> bool {
    matches!(Format::of(path), Ok(Format::Csv))
}

/// Checks, before any long work, that [`write()`] knows the path's format and that its folder exists.
pub fn check_output(path: impl AsRef<Path>) -> Result<()> {
    let path = path.as_ref();
    Format::of(path).map_err(|problem| problem.in_file(path)).and_then(|_| check_folder(path))
}

/// Checks that `path` could name a new file of any format.
pub fn check_folder(path: impl AsRef<Path>) -> Result<()> {
    output::check_place(path.as_ref()).map_err(|problem| problem.in_file(path.as_ref()))
}
