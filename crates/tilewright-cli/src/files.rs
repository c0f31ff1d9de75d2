//! A command's inputs and its output.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tilewright::{DType, Mat, MatRef};
use tilewright_io::{Array, Scalar};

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
}

impl Input {
    pub fn read(path: &Path) -> Result<Self> {
        Ok(Self { path: path.into(), array: tilewright_io::read(path)? })
    }

    pub fn dtype(&self) -> DType {
        self.array.dtype()
    }

    pub fn convert<T: Scalar>(self) -> Result<Operand<T>> {
        let is_vector = self.array.is_vector();
        let matrix = self.array.into_mat().with_context(|| self.path.display().to_string())?;
        Ok(Operand { path: self.path, matrix, is_vector })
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
        let array = if as_vector { Array::vector(result.into_vec()) } else { Array::matrix(result) };
        match &self.output {
            Some(path) => Ok(tilewright_io::write(path, &array)?),
            None => tilewright_io::write_csv(std::io::stdout().lock(), &array).context("standard output"),
        }
    }
}
