//! A command's inputs, and the flags that say how to read tables.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use tilewright::internal::{as_f64, check_integer_product, check_integers};
use tilewright::{Complex, DType, Device, Mat, MatRef, Trace};
use tilewright_io::flags::one_of;
use tilewright_io::{Array, Decimal, Labels, ReadOptions, Scalar, Separator};

use crate::arguments::DeviceFlags;
use crate::progress;

/// A type that commands compute in, and that files hold.
pub trait Value: tilewright::Scalar<Double: Scalar> + Scalar {}

impl<T: tilewright::Scalar<Double: Scalar> + Scalar> Value for T {}

/// The scalar type whose parts are f32 if it `is_single`, and which is complex if any of `inputs` is.
pub fn scalar_for<'a>(is_single: bool, inputs: impl IntoIterator<Item = &'a Input>) -> DType {
    match (inputs.into_iter().any(|input| input.dtype().is_complex()), is_single) {
        (false, true) => DType::F32,
        (false, false) => DType::F64,
        (true, true) => DType::Complex64,
        (true, false) => DType::Complex128,
    }
}

/// Evaluates `$body` with `T` standing for the scalar type that `$dtype` names. Integers count as f64.
macro_rules! with_scalar {
    ($dtype:expr, $body:expr) => {
        with_scalar!($dtype, $body; DType::F32 => f32, DType::Complex64 => tilewright::Complex<f32>,
            DType::Complex128 => tilewright::Complex<f64>, _ => f64)
    };
    ($dtype:expr, $body:expr; $($name:pat => $type:ty),*) => {
        match $dtype {$($name => {
            type T = $type;
            $body
        })*}
    };
}
pub(crate) use with_scalar;

/// Whether a path names standard input or output.
pub fn is_standard(path: &Path) -> bool {
    path.as_os_str() == "-"
}

#[derive(clap::Args)]
#[command(next_help_heading = "Tables of text (found from each file unless given)")]
pub struct TableFlags {
    /// What lies between the cells
    #[arg(long, value_parser = one_of(Separator::ALL))]
    separator: Option<Separator>,
    /// What comes before the fraction of a number
    #[arg(long, value_parser = one_of(Decimal::ALL))]
    decimal: Option<Decimal>,
    /// Whether the first line, after any title, names the columns
    #[arg(long, value_parser = yes_or_no())]
    header: Option<bool>,
    /// Whether the first column names the rows
    #[arg(long, value_parser = yes_or_no())]
    row_labels: Option<bool>,
    /// Leave out this many lines at the start
    #[arg(long, value_name = "COUNT", default_value_t = 0, hide_default_value = true)]
    skip_lines: usize,
    /// Read only these columns of the first input: names, positions from 1, or ranges, as in price,4-6
    #[arg(long, value_delimiter = ',')]
    columns: Vec<String>,
}

fn yes_or_no() -> impl TypedValueParser<Value = bool> {
    PossibleValuesParser::new(["yes", "no"]).map(|answer| answer == "yes")
}

impl TableFlags {
    pub fn for_matrix(&self, is_first: bool, device: &DeviceFlags) -> ReadOptions {
        let options = self.for_weights().separator(self.separator).header(self.header).row_labels(self.row_labels);
        options.skip_lines(self.skip_lines).columns(self.columns.iter().filter(|_| is_first)).threads(device.threads)
    }

    /// Weights are seldom laid out as the series is, and losing the first to `--header yes` would raise no error.
    pub fn for_weights(&self) -> ReadOptions {
        ReadOptions::new().decimal(self.decimal)
    }
}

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
    /// Of a grid of three dimensions.
    pub planes: Option<usize>,
    /// The header of a table of series.
    pub names: Option<Vec<String>>,
    pub labels: Vec<Labels>,
    /// The rows of each group, if there are any.
    pub groups: Vec<Vec<usize>>,
    /// Whether these were integers, and the user has named no float type to round them to.
    pub must_be_exact: bool,
}

impl Input {
    pub fn read(path: &Path, options: ReadOptions) -> Result<Self> {
        Self::read_and_tell(path, options, "skipped the header line")
    }

    /// Reads series, whose values may be missing and whose header is kept.
    pub fn read_series(path: &Path, options: ReadOptions) -> Result<Self> {
        Self::read_grid(path, options.empty_is_nan(true))
    }

    /// Reads a grid, whose header is kept. A missing value is an error, since each step would spread it.
    pub fn read_grid(path: &Path, options: ReadOptions) -> Result<Self> {
        Self::read_and_tell(path, options, "read the first line as a header")
    }

    fn read_and_tell(path: &Path, options: ReadOptions, on_header: &str) -> Result<Self> {
        let name = if is_standard(path) { Path::new("standard input") } else { path };
        let options = options.progress(progress::show_bytes(&format!("reading {}", name.display())));
        let array = Trace::span("read a file", || match is_standard(path) {
            true => tilewright_io::read_from(std::io::stdin().lock(), name, &options),
            false => tilewright_io::read_with(path, &options),
        })?;
        for notice in array.names().map(|_| on_header).into_iter().chain(array.notices().iter().map(String::as_str)) {
            log::info!("{}: {notice}", name.display());
        }
        Ok(Self { path: name.into(), array })
    }

    pub fn dtype(&self) -> DType {
        self.array.dtype()
    }

    pub fn has_planes(&self) -> bool {
        self.array.planes().is_some()
    }

    /// Whether it has two or three dimensions, and is more than one row or column.
    pub fn is_grid(&self) -> bool {
        self.has_planes() || self.array.shape().0.min(self.array.shape().1) > 1
    }

    pub fn convert<T: Scalar>(self) -> Result<Operand<T>> {
        let (is_vector, names) = (self.array.is_vector(), self.array.names().map(<[_]>::to_vec));
        let (labels, groups) = (self.array.labels().to_vec(), self.array.groups().to_vec());
        let planes = self.array.planes();
        let matrix = self.array.into_mat().with_context(|| self.path.display().to_string())?;
        Ok(Operand { path: self.path, matrix, is_vector, planes, names, labels, groups, must_be_exact: false })
    }

    /// Converts to floats. Unless it `may_round`, integers that they cannot hold are refused.
    pub fn convert_exactly<T: Scalar>(self, may_round: bool) -> Result<Operand<T>> {
        let must_be_exact = !may_round && matches!(self.dtype(), DType::I32 | DType::I64);
        let operand = Operand { must_be_exact, ..self.convert()? };
        if must_be_exact {
            check_exact(operand.matrix.view()).with_context(|| operand.name())?;
        }
        Ok(operand)
    }

    /// Reads a file, or else a list of numbers such as `1,-1`.
    pub fn read_weights(path: &Path, options: ReadOptions) -> Result<Self> {
        let is_list =
            |text: &&str| !path.exists() && text.split(',').all(|word| word.trim().parse::<Complex<f64>>().is_ok());
        let Some(list) = path.to_str().filter(is_list) else { return Self::read(path, options) };
        let (row, options) = (list.as_bytes(), ReadOptions::new().separator(Separator::Comma).header(false));
        Ok(Self { path: path.into(), array: tilewright_io::read_from(row, path, &options)? })
    }
}

fn with_advice(outcome: tilewright::Result<()>) -> Result<()> {
    outcome.map_err(|cause| anyhow!("{cause}, with --dtype f64"))
}

/// Integers are computed with in f64, so other types pass.
pub fn check_exact<T: Scalar>(values: MatRef<T>) -> Result<()> {
    with_advice(as_f64(values).map_or(Ok(()), |values| check_integers(&Device::cpu(), values)))
}

pub fn check_exact_product<T: Scalar>(a: MatRef<T>, b: MatRef<T>) -> Result<()> {
    with_advice(as_f64(a).zip(as_f64(b)).map_or(Ok(()), |(a, b)| check_integer_product(&Device::cpu(), a, b)))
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

    /// Copies nothing if `T` is `U` already.
    pub fn converted<U: Scalar>(self) -> Result<Operand<U>> {
        let Self { path, matrix, is_vector, names, labels, groups, must_be_exact, planes } = self;
        Ok(Operand {
            path,
            matrix: Array::matrix(matrix).into_mat()?,
            is_vector,
            names,
            labels,
            groups,
            must_be_exact,
            planes,
        })
    }

    /// Whether it is one row or one column.
    pub fn is_line(&self) -> bool {
        self.planes.is_none() && self.matrix.rows().min(self.matrix.cols()) <= 1
    }

    pub fn name(&self) -> String {
        self.path.display().to_string()
    }
}
