//! `matmul`, `solve`, `inv`, `det` and `lu`.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use clap::error::ErrorKind;
use tilewright::{DType, Device, Float, Lu, LuOptions, Mat, Order, Pivoting, Refined};
use tilewright_bench::one_of;
use tilewright_io::{Array, Scalar};

use crate::arguments::{DeviceFlags, FLOATS};
use crate::input::{Input, Operand, TableFlags, check_exact, check_exact_product};
use crate::output::{Output, check_result};
use crate::progress;

#[derive(Args)]
pub struct Compute {
    /// The type to compute in [default: f32 if every input is f32, else f64]
    #[arg(long, value_parser = one_of(FLOATS))]
    dtype: Option<DType>,
    #[command(flatten)]
    tables: TableFlags,
    #[command(flatten)]
    device: DeviceFlags,
}

/// What is made ready before a command runs.
pub struct Needs<'a> {
    compute: &'a Compute,
    inputs: Vec<&'a Path>,
    output: Option<&'a Path>,
    /// Whether it computes in f64 whatever the inputs are.
    is_f64: bool,
}

/// A command that computes in f32 or f64.
pub trait Command {
    fn needs(&self) -> Needs<'_>;
    /// `operands` are the inputs, in order.
    fn run<T: Float + Scalar>(&self, device: &Device, operands: Vec<Operand<T>>) -> Result<()>;
}

pub fn run(command: &impl Command) -> Result<()> {
    fn run_as<T: Float + Scalar>(command: &impl Command, device: &Device, inputs: Vec<Input>) -> Result<()> {
        progress::show("computing");
        let may_round = command.needs().compute.dtype.is_some();
        command
            .run::<T>(device, inputs.into_iter().map(|input| input.convert_exactly(may_round)).collect::<Result<_>>()?)
    }
    let needs = command.needs();
    if needs.is_f64 && needs.compute.dtype == Some(DType::F32) {
        clap::Error::raw(
            ErrorKind::ArgumentConflict,
            "--refine gives a solution in f64, so it cannot take --dtype f32\n",
        )
        .exit();
    }
    check_result(needs.output, &needs.inputs)?;
    let device = needs.compute.device.open()?;
    let read = |(index, path)| Input::read(path, needs.compute.tables.for_matrix(index == 0));
    let inputs: Vec<Input> = needs.inputs.into_iter().enumerate().map(read).collect::<Result<_>>()?;
    let all_f32 = inputs.iter().all(|input| input.dtype() == DType::F32);
    if !needs.is_f64 && needs.compute.dtype.map_or(all_f32, |dtype| dtype == DType::F32) {
        run_as::<f32>(command, &device, inputs)
    } else {
        run_as::<f64>(command, &device, inputs)
    }
}

#[derive(Args)]
pub struct Matmul {
    /// The left factor
    a: PathBuf,
    /// The right factor
    b: PathBuf,
    /// Multiply the product by this
    #[arg(long, value_name = "X", default_value_t = 1.0, allow_negative_numbers = true)]
    alpha: f64,
    /// Multiply C by this [default: 1]
    #[arg(long, value_name = "Y", requires = "add", allow_negative_numbers = true)]
    beta: Option<f64>,
    /// Add this matrix to the product
    #[arg(long, value_name = "C")]
    add: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    compute: Compute,
}

impl Command for Matmul {
    fn needs(&self) -> Needs<'_> {
        Needs {
            compute: &self.compute,
            inputs: [&self.a, &self.b].into_iter().chain(&self.add).map(PathBuf::as_path).collect(),
            output: self.output.path(),
            is_f64: false,
        }
    }

    fn run<T: Float + Scalar>(&self, device: &Device, operands: Vec<Operand<T>>) -> Result<()> {
        let (left, right) = (&operands[0], &operands[1]);
        // A column on the left is a row vector if only that makes sense, or if its file has one dimension.
        let is_row = left.is_vector || (left.matrix.cols() == 1 && right.matrix.rows() != 1);
        let a = if is_row { left.matrix.t() } else { left.matrix.view() };
        let b = right.with_rows(a.cols());
        let names = || operands.iter().map(Operand::name).collect::<Vec<_>>().join(", ");
        let (mut c, beta) = match operands.get(2) {
            Some(addend) if a.rows() == 1 && addend.matrix.cols() == 1 => {
                (addend.matrix.t().to_mat(Order::RowMajor)?, self.beta)
            }
            Some(addend) => (addend.with_rows(a.rows()).to_mat(Order::RowMajor)?, self.beta),
            None => (Mat::zeros(a.rows(), b.cols())?, Some(0.0)),
        };
        if left.must_be_exact && right.must_be_exact {
            check_exact_product(a, b).with_context(names)?;
        }
        device.gemm(T::narrow(self.alpha), a, b, T::narrow(beta.unwrap_or(1.0)), c.view_mut()).with_context(names)?;
        if operands.iter().all(|operand| operand.must_be_exact)
            && [self.alpha, beta.unwrap_or(1.0)].iter().all(|scale| scale.fract() == 0.0)
        {
            check_exact(c.view()).with_context(names)?;
        }
        self.output.write(c, left.is_vector || right.is_vector)
    }
}

/// Factors a square matrix, and warns if a solution from it may have no correct digit.
fn factor_for_solving<T: Float + Scalar>(device: &Device, a: Operand<T>) -> Result<Lu<T>> {
    let (name, lu) = (a.name(), factor_square(device, a)?);
    if lu.first_zero_pivot().is_none() {
        warn_if_nearly_singular(&name, lu.rcond()?);
    }
    Ok(lu)
}

fn warn_if_nearly_singular<T: Float>(name: &str, rcond: T) {
    if rcond.widen() < T::UNIT_ROUNDOFF {
        log::warn!(
            "{name} is singular to the precision of {} (rcond {rcond:.1e}); the result may have no correct digit",
            T::DTYPE
        );
    }
}

/// The matrix is lent, since refinement after element growth needs it.
fn factor_square<T: Float + Scalar>(device: &Device, a: Operand<T>) -> Result<Lu<T>> {
    let (name, (rows, cols)) = (a.name(), a.matrix.shape());
    ensure!(rows == cols, "{name}: the matrix must be square, not {rows}×{cols}");
    device.lu(&a.matrix).context(name)
}

#[derive(Args)]
pub struct Solve {
    /// A square matrix
    a: PathBuf,
    /// The right sides, one in each column
    b: PathBuf,
    /// Factor in f32 and refine the solution to the accuracy of f64, or else factor in f64
    #[arg(long)]
    refine: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    compute: Compute,
}

impl Command for Solve {
    fn needs(&self) -> Needs<'_> {
        Needs {
            compute: &self.compute,
            inputs: vec![&self.a, &self.b],
            output: self.output.path(),
            is_f64: self.refine,
        }
    }

    fn run<T: Float + Scalar>(&self, device: &Device, mut operands: Vec<Operand<T>>) -> Result<()> {
        let (a, b) = (operands.remove(0), operands.remove(0));
        let (name, n, sides) = (a.name(), a.matrix.rows(), b.with_rows(a.matrix.rows()));
        ensure!(sides.rows() == n, "{}: the right side has {} rows, but {name} has {n}", b.name(), sides.rows());
        if self.refine {
            return self.refine(device, a, b);
        }
        let x = factor_for_solving(device, a)?.solve(sides).context(name)?;
        self.output.write(x, b.is_vector)
    }
}

impl Solve {
    fn refine<T: Float + Scalar>(&self, device: &Device, a: Operand<T>, b: Operand<T>) -> Result<()> {
        let (name, a, b) = (a.name(), a.into_f64()?, b.into_f64()?);
        let sides = b.with_rows(a.matrix.rows());
        let Refined { solution, steps, fallback, rcond, .. } =
            device.solve_refined(&a.matrix, sides).context(name.clone())?;
        let steps = format!("{steps} {}", if steps == 1 { "step" } else { "steps" });
        match fallback {
            Some(reason) => log::info!("factored in f64 after {steps} of refinement: {reason}"),
            None => log::info!("factored in f32, and refined in {steps}"),
        }
        rcond.inspect(|&rcond| warn_if_nearly_singular(&name, rcond));
        self.output.write(solution, b.is_vector)
    }
}

#[derive(Args)]
pub struct Inverse {
    /// A square matrix
    a: PathBuf,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    compute: Compute,
}

impl Command for Inverse {
    fn needs(&self) -> Needs<'_> {
        Needs { compute: &self.compute, inputs: vec![&self.a], output: self.output.path(), is_f64: false }
    }

    fn run<T: Float + Scalar>(&self, device: &Device, mut operands: Vec<Operand<T>>) -> Result<()> {
        let name = operands[0].name();
        self.output.write(factor_for_solving(device, operands.remove(0))?.inverse().context(name)?, false)
    }
}

#[derive(Args)]
pub struct Determinant {
    /// A square matrix
    a: PathBuf,
    /// Print {"sign", "logabsdet", "det"}, with "inf", "-inf" and "nan" as strings
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    compute: Compute,
}

impl Command for Determinant {
    fn needs(&self) -> Needs<'_> {
        Needs { compute: &self.compute, inputs: vec![&self.a], output: None, is_f64: false }
    }

    fn run<T: Float + Scalar>(&self, device: &Device, mut operands: Vec<Operand<T>>) -> Result<()> {
        let lu = factor_for_solving(device, operands.remove(0))?;
        let ((sign, log), det) = (lu.slogdet()?, lu.det()?);
        let quote = |value: T| if self.json && !value.is_finite() { "\"" } else { "" };
        let [sign, log, det] = [sign, log, det].map(|value| format!("{0}{value:?}{0}", quote(value)).to_lowercase());
        let sign = sign.trim_end_matches(".0");
        progress::clear();
        let mut out = std::io::stdout();
        if self.json {
            writeln!(out, r#"{{"sign": {sign}, "logabsdet": {log}, "det": {det}}}"#)?;
        } else {
            writeln!(out, "sign       {sign}\nlogabsdet  {log}\ndet        {det}")?;
        }
        Ok(())
    }
}

#[derive(Args)]
pub struct Factor {
    /// Any matrix
    a: PathBuf,
    /// The archive to write
    #[arg(short, long, value_name = "F.npz", value_parser = npz_path)]
    output: PathBuf,
    /// Make no row exchanges
    #[arg(long)]
    no_pivot: bool,
    /// Columns in each block step
    #[arg(long, value_name = "B", value_parser = tilewright_bench::positive)]
    block: Option<usize>,
    #[command(flatten)]
    compute: Compute,
}

fn npz_path(text: &str) -> Result<PathBuf, &'static str> {
    if text.to_ascii_lowercase().ends_with(".npz") {
        Ok(text.into())
    } else {
        Err("factors and pivots need an .npz file")
    }
}

impl Command for Factor {
    fn needs(&self) -> Needs<'_> {
        Needs { compute: &self.compute, inputs: vec![&self.a], output: Some(&self.output), is_f64: false }
    }

    fn run<T: Float + Scalar>(&self, device: &Device, mut operands: Vec<Operand<T>>) -> Result<()> {
        let (name, a) = (operands[0].name(), operands.remove(0).matrix);
        let options = LuOptions::new().pivoting(if self.no_pivot { Pivoting::None } else { Pivoting::Partial });
        let lu = device.lu_with(a, self.block.map_or(options, |block| options.block(block))).context(name.clone())?;
        if let Some(pivot) = lu.first_zero_pivot() {
            log::warn!("{name} is singular: pivot {pivot} (counting from 0) is zero");
        }
        if lu.has_grown() && !self.no_pivot {
            log::warn!(
                "element growth has spoiled the factors of {name}; `solve` would refine its solution, but a solve from them will not"
            );
        }
        // SciPy's pivots are 32-bit.
        let pivots = match lu.pivots().iter().map(|&row| i32::try_from(row)).collect() {
            Ok(pivots) => Array::vector::<i32>(pivots),
            Err(_) => Array::vector(lu.pivots().iter().map(|&row| row as i64).collect()),
        };
        progress::show(&format!("writing {}", self.output.display()));
        Ok(tilewright_io::write_npz(&self.output, &[("lu", &Array::matrix(lu.factors()?)), ("piv", &pivots)])?)
    }
}
