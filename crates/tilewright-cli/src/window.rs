//! `window`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use tilewright::{DType, Device};
use tilewright_io::Scalar;

use crate::arguments::{DeviceFlags, FLOATS, dtype};
use crate::files::{Input, Output};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Operation {
    Sum,
}

#[derive(clap::Args)]
pub struct Window {
    /// What to compute over each window
    operation: Operation,
    /// A series: one row or one column
    #[arg(value_name = "X")]
    series: PathBuf,
    /// Values in each window
    #[arg(long, value_name = "W", value_parser = tilewright_bench::positive)]
    width: usize,
    /// The type to compute in [default: the input's own, with integers widened to i64]
    #[arg(long, value_parser = dtype(FLOATS))]
    dtype: Option<DType>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    device: DeviceFlags,
}

pub fn run(command: &Window) -> Result<()> {
    command.output.path().map_or(Ok(()), tilewright_io::check_output)?;
    let (device, input) = (command.device.open()?, Input::read(&command.series)?);
    match command.dtype.unwrap_or(input.dtype()) {
        DType::F32 => slide::<f32>(command, &device, input),
        DType::I32 | DType::I64 => slide::<i64>(command, &device, input),
        _ => slide::<f64>(command, &device, input),
    }
}

fn slide<T: Scalar>(command: &Window, device: &Device, input: Input) -> Result<()> {
    let series = input.convert::<T>()?;
    let result = match command.operation {
        Operation::Sum => device.window_sum(&series.matrix, command.width),
    };
    command.output.write(result.with_context(|| series.name())?, series.is_vector)
}
