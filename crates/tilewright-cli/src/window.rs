//! `window` and `stencil`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::builder::TypedValueParser;
use tilewright::{Align, DType, Device, Float, Mat, MatRef, WindowOptions};
use tilewright_bench::one_of;
use tilewright_io::{Array, Scalar};

use crate::arguments::{DeviceFlags, FLOATS};
use crate::input::{Input, Operand, TableFlags, check_exact_product};
use crate::output::{Output, check_result};
use crate::progress;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Operation {
    Sum,
    Mean,
    Min,
    Max,
}

/// What both commands take.
#[derive(clap::Args)]
struct Sliding {
    /// One series, or a table of them. An empty cell is NaN
    #[arg(value_name = "X")]
    series: PathBuf,
    /// Slide down each column (0) or along each row (1 or -1) [default: 0, or 1 for a single row]
    #[arg(
        long,
        value_name = "N",
        allow_negative_numbers = true,
        value_parser = clap::value_parser!(i64).range(-2..=1).map(|axis| axis as isize),
    )]
    axis: Option<isize>,
    /// Which windows get a result: those inside the series, or one ending at or centered on each value. What lies beyond
    /// the ends counts as NaN
    #[arg(long, default_value = "full", value_parser = one_of(Align::ALL))]
    align: Align,
    /// Leave NaN out of each window
    #[arg(long)]
    skip_nan: bool,
    /// Leave NaN out, and give NaN for a window with fewer other values than this [default with --skip-nan: 1]
    #[arg(long, value_name = "COUNT")]
    min_count: Option<usize>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    tables: TableFlags,
    #[command(flatten)]
    device: DeviceFlags,
}

impl Sliding {
    fn open(&self, weights: Option<&Path>) -> Result<(Device, Input)> {
        let inputs: Vec<_> = [self.series.as_path()].into_iter().chain(weights).collect();
        check_result(self.output.path(), &inputs)?;
        let options = self.tables.for_matrix(true);
        let opened = (self.device.open()?, Input::read_series(&self.series, options)?);
        progress::show("computing");
        Ok(opened)
    }

    /// The axis as the library counts it. A negative one counts back from the file's last.
    fn axis<T: Scalar>(&self, series: &Operand<T>) -> usize {
        match self.axis {
            None => usize::from(series.matrix.rows() == 1 && series.names.is_none()),
            Some(-1) if series.is_vector => 0,
            Some(axis) => axis.rem_euclid(2) as usize,
        }
    }

    /// All but the axis.
    fn ends(&self) -> WindowOptions {
        WindowOptions::new().align(self.align).skip_nan(self.skip_nan).min_count(self.min_count)
    }

    fn options<T: Scalar>(&self, series: &Operand<T>) -> WindowOptions {
        self.ends().axis(self.axis(series))
    }

    fn write<T: Scalar, U: Scalar>(&self, series: &Operand<T>, result: tilewright::Result<Mat<U>>) -> Result<()> {
        self.output.write_named(result.with_context(|| series.name())?, series.is_vector, series.names.clone())
    }
}

#[derive(clap::Args)]
pub struct Window {
    /// What to compute over each window
    operation: Operation,
    /// Values in each window
    #[arg(long, value_name = "W", value_parser = tilewright_bench::positive)]
    width: usize,
    /// The type to compute in [default: the input's own, with integers widened to i64]
    #[arg(long, value_parser = one_of(FLOATS))]
    dtype: Option<DType>,
    #[command(flatten)]
    sliding: Sliding,
}

impl Window {
    pub fn run(&self) -> Result<()> {
        let (device, input) = self.sliding.open(None)?;
        // A mean of integers is a float already, and is exact for longer if they stay integers.
        let needs_floats = self.sliding.ends().starts_with_nan(self.width) && self.operation != Operation::Mean;
        match self.dtype.unwrap_or(input.dtype()) {
            DType::F32 => self.slide::<f32>(&device, input),
            DType::I32 if !needs_floats && self.operation == Operation::Sum => {
                let (series, sliding) = (input.convert()?, &self.sliding);
                sliding.write(&series, device.window_sum_widened(&series.matrix, self.width, sliding.options(&series)))
            }
            DType::I32 | DType::I64 if !needs_floats => self.slide::<i64>(&device, input),
            _ => self.slide::<f64>(&device, input),
        }
    }

    fn slide<T: Scalar<Mean: Scalar>>(&self, device: &Device, input: Input) -> Result<()> {
        let (series, sliding) = (input.convert_exactly::<T>(self.dtype.is_some())?, &self.sliding);
        if series.must_be_exact && self.operation == Operation::Sum {
            let count = Array::vector(vec![self.width.min(series.matrix.as_slice().len()) as i64]).into_mat::<T>()?;
            check_exact_product(count.view(), series.matrix.view()).with_context(|| series.name())?;
        }
        let (values, options) = (&series.matrix, sliding.options(&series));
        match self.operation {
            Operation::Sum => sliding.write(&series, device.window_sum_with(values, self.width, options)),
            Operation::Mean => sliding.write(&series, device.window_mean_with(values, self.width, options)),
            Operation::Min => sliding.write(&series, device.window_min_with(values, self.width, options)),
            Operation::Max => sliding.write(&series, device.window_max_with(values, self.width, options)),
        }
    }
}

#[derive(clap::Args)]
pub struct Stencil {
    /// A list such as 1,-1, or a file with one row or column. The first goes with the first value of each window
    #[arg(long, value_name = "F", allow_hyphen_values = true)]
    weights: PathBuf,
    /// The type to compute in [default: f32 if the series is f32, else f64]
    #[arg(long, value_parser = one_of(FLOATS))]
    dtype: Option<DType>,
    #[command(flatten)]
    sliding: Sliding,
}

impl Stencil {
    pub fn run(&self) -> Result<()> {
        let (device, input) = self.sliding.open(Some(&self.weights))?;
        match self.dtype.unwrap_or(input.dtype()) {
            DType::F32 => self.slide::<f32>(&device, input),
            _ => self.slide::<f64>(&device, input),
        }
    }

    fn slide<T: Float + Scalar>(&self, device: &Device, input: Input) -> Result<()> {
        let options = self.sliding.tables.for_weights();
        let weights = Input::read_weights(&self.weights, options)?.convert_exactly::<T>(self.dtype.is_some())?;
        progress::show("computing");
        let series = input.convert_exactly::<T>(self.dtype.is_some())?;
        if series.must_be_exact && weights.must_be_exact {
            let row = MatRef::column(weights.matrix.as_slice()).t();
            check_exact_product(row, series.matrix.view()).with_context(|| series.name())?;
        }
        let result = device.stencil_with(&series.matrix, &weights.matrix, self.sliding.options(&series));
        self.sliding.write(&series, result).with_context(|| format!("with the weights in {}", weights.name()))
    }
}
