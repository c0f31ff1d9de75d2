//! The commands on matrices, and how their inputs are read.

mod factor;
mod matmul;
mod solve;
mod stored;

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use clap::error::ErrorKind;
use tilewright::{DType, Device, Float};
use tilewright_io::flags::one_of;

use crate::arguments::{DeviceFlags, SCALARS};
use crate::input::{Input, Operand, TableFlags, Value, scalar_for, with_scalar};
use crate::output::check_result;
use crate::progress;
pub use factor::{Cholesky, Lu, Qr};
pub use matmul::Matmul;
pub use solve::{Determinant, Inverse, LeastSquares, Solve};

#[derive(Args)]
pub struct Compute {
    /// The type to compute in [default: f32 if every input is f32, else f64; complex if any input is]
    #[arg(long, value_parser = one_of(SCALARS))]
    dtype: Option<DType>,
    #[command(flatten)]
    tables: TableFlags,
    #[command(flatten)]
    device: DeviceFlags,
}

/// What is made ready before a command runs.
pub struct Needs<'a> {
    compute: &'a Compute,
    inputs: Vec<PathBuf>,
    output: Option<&'a Path>,
    /// Whether it computes in f64 whatever the inputs are.
    is_f64: bool,
}

/// A command that computes in any scalar type.
pub trait Command {
    fn needs(&self) -> Needs<'_>;
    /// `operands` are the inputs, in order.
    fn run<T: Value>(&self, device: &Device, operands: Vec<Operand<T>>) -> Result<()>;
}

pub fn run(command: &impl Command) -> Result<()> {
    fn run_as<T: Value>(command: &impl Command, device: &Device, inputs: Vec<Input>) -> Result<()> {
        progress::show("computing");
        let may_round = command.needs().compute.dtype.is_some();
        command
            .run::<T>(device, inputs.into_iter().map(|input| input.convert_exactly(may_round)).collect::<Result<_>>()?)
    }
    let needs = command.needs();
    if needs.is_f64 && needs.compute.dtype.is_some_and(|dtype| dtype.real() == DType::F32) {
        clap::Error::raw(
            ErrorKind::ArgumentConflict,
            "--refine gives a solution in f64, so it cannot take --dtype f32 or complex64\n",
        )
        .exit();
    }
    check_result(needs.output, &needs.inputs.iter().map(PathBuf::as_path).collect::<Vec<_>>())?;
    let device = needs.compute.device.open()?;
    let read = |(index, path): (usize, &PathBuf)| {
        Input::read(path, needs.compute.tables.for_matrix(index == 0, &needs.compute.device))
    };
    let inputs: Vec<Input> = needs.inputs.iter().enumerate().map(read).collect::<Result<_>>()?;
    let all_f32 = inputs.iter().all(|input| input.dtype().real() == DType::F32);
    let dtype = needs.compute.dtype.unwrap_or(scalar_for(all_f32 && !needs.is_f64, &inputs));
    with_scalar!(dtype, run_as::<T>(command, &device, inputs))
}

fn warn_if_nearly_singular<T: Float>(name: &str, rcond: T) {
    if rcond.widen() < T::UNIT_ROUNDOFF {
        log::warn!(
            "{name} is singular to the precision of {} (rcond {rcond:.1e}); the result may have no correct digit",
            T::DTYPE
        );
    }
}
