//! A command's inputs and its output.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tilewright::{DType, Mat, MatRef, Trace};
use tilewright_io::{Array, ReadOptions, Scalar};

/// A file that has been read, and not yet converted to the type of the computation.
pub struct Input {
    path: PathBuf,
    array: Array,
}

/// An input in the type of the computation.
pub struct Operand<T: Scalar> {
    pub path: PathBuf,
    pub matrix: Mat<T>,
    /// Whether the file has one dimension, so that the result should too.
    pub is_vector: bool,
    /// The header of a table of series.
    pub names: Option<Vec<String>>,
}

impl Input {
    pub fn read(path: &Path) -> Result<Self> {
        let array = Trace::span("read a file", || tilewright_io::read(path))?;
        if array.names().is_some() {
            log::info!("{}: skipped the header line", path.display());
        }
        Ok(Self { path: path.into(), array })
    }

    /// Reads series, whose values may be missing and whose header is kept.
    pub fn read_series(path: &Path) -> Result<Self> {
        let array =
            Trace::span("read a file", || tilewright_io::read_with(path, ReadOptions::new().empty_is_nan(true)))?;
        if array.names().is_some() {
            log::info!("{}: read the first line as a header", path.display());
        }
        match array.missing() {
            0 => {}
            1 => log::info!("{}: read 1 empty cell as NaN", path.display()),
            count => log::info!("{}: read {count} empty cells as NaN", path.display()),
        }
        Ok(Self { path: path.into(), array })
    }

    pub fn dtype(&self) -> DType {
        self.array.dtype()
    }

    pub fn convert<T: Scalar>(self) -> Result<Operand<T>> {
        let (is_vector, names) = (self.array.is_vector(), self.array.names().map(<[_]>::to_vec));
        let matrix = self.array.into_mat().with_context(|| self.path.display().to_string())?;
        Ok(Operand { path: self.path, matrix, is_vector, names })
    }
}

impl<T: Scalar> Operand<T> {
    /// The matrix with `rows` rows if it can be: a single row or column serves as a vector either way round.
    pub fn with_rows(&self, rows: usize) -> MatRef<'_, T> {
        if self.matrix.rows() != rows && self.matrix.shape() == (1, rows) {
            self.matrix.t()
        } else {
            self.matrix.view()
        }
    }

    pub fn name(&self) -> String {
        self.path.display().to_string()
    }
}

#[derive(clap::Args)]
pub struct Output {
    /// Write to this file, in the format that its extension names [default: CSV on standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Output {
    pub fn path(&self) -> Option<&Path> {
        self.output.as_deref()
    }

    pub fn write<T: Scalar>(&self, result: Mat<T>, as_vector: bool) -> Result<()> {
        self.write_named(result, as_vector, None)
    }

    /// `names` head the columns, if there are as many and the format has a place for them.
    pub fn write_named<T: Scalar>(&self, result: Mat<T>, as_vector: bool, names: Option<Vec<String>>) -> Result<()> {
        let array = if as_vector { Array::vector(result.into_vec()) } else { Array::matrix(result) };
        let has_header = self.path().is_none_or(tilewright_io::keeps_names);
        let array = match names {
            Some(names) if has_header && names.len() == array.shape().1 => array.with_names(names)?,
            Some(_) => {
                log::info!(
                    "the header line is left out: {}",
                    if has_header { "the result has fewer columns" } else { "only CSV has one" }
                );
                array
            }
            None => array,
        };
        Trace::span("write the result", || match &self.output {
            Some(path) => Ok(tilewright_io::write(path, &array)?),
            None => tilewright_io::write_csv(std::io::stdout().lock(), &array).context("standard output"),
        })
    }
}

/// `--trace` takes a file, so a forgotten name would otherwise overwrite the matrix after it.
pub fn check_trace(path: &Path) -> Result<()> {
    let is_json = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
    ensure!(
        is_json || !path.is_file(),
        "{}: a trace overwrites only a .json file; choose another name",
        path.display()
    );
    Ok(tilewright_io::check_folder(path)?)
}
