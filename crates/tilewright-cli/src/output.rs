//! A command's output, and the checks that keep it from replacing the wrong file.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tilewright::{Mat, Trace};
use tilewright_io::internal::{check_folder, check_output, file_of, keeps_names};
use tilewright_io::{Array, Labels, Scalar};

use crate::input::is_standard;
use crate::progress;

#[derive(clap::Args)]
pub struct Output {
    /// Write to this file, in the format that its extension names [default: CSV on standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Output {
    pub fn path(&self) -> Option<&Path> {
        self.output.as_deref().filter(|&path| !is_standard(path))
    }

    pub fn write<T: Scalar>(&self, result: Mat<T>, as_vector: bool) -> Result<()> {
        self.write_named(result, as_vector, None, Vec::new())
    }

    /// Whether the format has a place for names and labels.
    pub fn is_table(&self) -> bool {
        self.path().is_none_or(keeps_names)
    }

    /// `names` head the columns, if there are as many and the format has a place for them.
    pub fn write_named<T: Scalar>(
        &self,
        result: Mat<T>,
        as_vector: bool,
        names: Option<Vec<String>>,
        labels: Vec<Labels>,
    ) -> Result<()> {
        let array = if as_vector { Array::vector(result.into_vec()) } else { Array::matrix(result) };
        let (array, has_header) = (array.with_labels(labels)?, self.is_table());
        let array = match names {
            Some(names) if has_header && names.len() == array.shape().1 => array.with_names(names)?,
            Some(_) => {
                log::info!(
                    "the header line is left out: {}",
                    if has_header { "the result has fewer columns" } else { "only a table of text has one" }
                );
                array
            }
            None => array,
        };
        self.write_array(&array)
    }

    pub fn write_array(&self, array: &Array) -> Result<()> {
        match self.path() {
            Some(path) => progress::show(&format!("writing {}", path.display())),
            // The result may reach the terminal, through a pipe too.
            None => progress::clear(),
        }
        Trace::span("write the result", || match self.path() {
            Some(path) => Ok(tilewright_io::write(path, array)?),
            None => tilewright_io::write_csv(std::io::stdout().lock(), array).context("standard output"),
        })
    }
}

/// Checks, before any long work, that the inputs can be read and the result written without losing one of them.
pub fn check_result(output: Option<&Path>, inputs: &[&Path]) -> Result<()> {
    ensure!(inputs.iter().filter(|input| is_standard(input)).count() <= 1, "only one input can be standard input");
    let Some(output) = output else { return Ok(()) };
    check_output(output)?;
    let Some(existing) = output.canonicalize().ok().filter(|file| file.is_file()) else { return Ok(()) };
    let mut files = inputs.iter().map(|&input| if is_standard(input) { "/dev/stdin".into() } else { file_of(input) });
    let is_input = files.any(|file| file.canonicalize().is_ok_and(|file| file == existing));
    ensure!(!is_input, "{}: this is also an input, which would be lost; choose another name", output.display());
    Ok(())
}

/// These flags take a file, so a forgotten name would otherwise overwrite the matrix after them.
pub fn check_report(path: &Path, extension: &str) -> Result<()> {
    let is_usual = path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension));
    let may_hold_data = path.is_file() || check_output(path).is_ok();
    ensure!(
        is_usual || !may_hold_data,
        "{}: this overwrites only a .{extension} file; choose another name",
        path.display()
    );
    Ok(check_folder(path)?)
}
