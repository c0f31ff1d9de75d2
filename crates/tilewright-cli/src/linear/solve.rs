//! `solve`, `lstsq`, `inv` and `det`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use tilewright::{Device, Float, Lu, Refined};

use super::stored::Stored;
use super::{Command, Compute, Needs, warn_if_nearly_singular};
use crate::input::{Operand, Value};
use crate::output::Output;
use crate::progress;

/// Factors a square matrix, and warns if a solution from it may have no correct digit.
fn factor_for_solving<T: Value>(device: &Device, a: Operand<T>) -> Result<Lu<T>> {
    let (name, lu) = (a.name(), factor_square(device, a)?);
    if lu.first_zero_pivot().is_none() {
        warn_if_nearly_singular(&name, lu.rcond()?);
    }
    Ok(lu)
}

/// The matrix is lent, since a solve after element growth needs it.
fn factor_square<T: Value>(device: &Device, a: Operand<T>) -> Result<Lu<T>> {
    let (name, (rows, cols)) = (a.name(), a.matrix.shape());
    ensure!(rows == cols, "{name}: the matrix must be square, not {rows}×{cols}; `lstsq` solves a system of any shape");
    device.lu(&a.matrix).context(name)
}

#[derive(Args)]
pub struct Solve {
    /// A square matrix, or an .npz of factors from `lu`, `cholesky` or `qr`
    a: PathBuf,
    /// The right sides, one in each column
    b: PathBuf,
    /// Factor in f32 and refine the solution to the accuracy of f64, or else factor in f64
    #[arg(long)]
    refine: bool,
    /// Take A to be symmetric or Hermitian positive definite, which halves the work, and read only its lower triangle
    #[arg(long)]
    positive_definite: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    compute: Compute,
}

impl Command for Solve {
    fn needs(&self) -> Needs<'_> {
        Needs {
            compute: &self.compute,
            inputs: Stored::of(&self.a)
                .map_or(vec![self.a.clone()], |it| it.matrices(&self.a))
                .into_iter()
                .chain([self.b.clone()])
                .collect(),
            output: self.output.path(),
            is_f64: self.refine,
        }
    }

    fn run<T: Value>(&self, device: &Device, mut operands: Vec<Operand<T>>) -> Result<()> {
        let b = operands.pop().expect("the right sides come last");
        if let Some(stored) = Stored::of(&self.a) {
            ensure!(!self.refine, "{}: refinement needs the matrix, and this has only its factors", self.a.display());
            let x = stored.solve(device, &self.a, &operands, &b).with_context(|| self.a.display().to_string())?;
            return self.output.write(x, b.is_vector);
        }
        let a = operands.remove(0);
        let (name, n, sides) = (a.name(), a.matrix.rows(), b.with_rows(a.matrix.rows()));
        ensure!(sides.rows() == n, "{}: the right side has {} rows, but {name} has {n}", b.name(), sides.rows());
        if self.refine {
            return self.refine(device, a, b);
        }
        let x = if self.positive_definite {
            let factored = device.cholesky(&a.matrix).context(name.clone())?;
            warn_if_nearly_singular(&name, factored.rcond()?);
            factored.solve(sides)
        } else {
            factor_for_solving(device, a)?.solve(sides)
        };
        self.output.write(x.context(name)?, b.is_vector)
    }
}

impl Solve {
    fn refine<T: Value>(&self, device: &Device, a: Operand<T>, b: Operand<T>) -> Result<()> {
        let (name, a, b) = (a.name(), a.converted::<T::Double>()?, b.converted()?);
        let sides = b.with_rows(a.matrix.rows());
        let refined = match self.positive_definite {
            true => device.cholesky_solve_refined(&a.matrix, sides),
            false => device.solve_refined(&a.matrix, sides),
        };
        let Refined { solution, steps, fallback, rcond, .. } = refined.context(name.clone())?;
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
pub struct LeastSquares {
    /// Any matrix
    a: PathBuf,
    /// The right sides, one in each column
    b: PathBuf,
    /// Count singular values up to this times the largest as zero [default: 2.2e-16 times A's longer side]
    #[arg(long, value_name = "X")]
    rcond: Option<f64>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    compute: Compute,
}

impl Command for LeastSquares {
    fn needs(&self) -> Needs<'_> {
        let inputs = vec![self.a.clone(), self.b.clone()];
        Needs { compute: &self.compute, inputs, output: self.output.path(), is_f64: false }
    }

    fn run<T: Value>(&self, device: &Device, operands: Vec<Operand<T>>) -> Result<()> {
        let (a, b, (m, n)) = (&operands[0], &operands[1], operands[0].matrix.shape());
        let fit = device
            .lstsq_with(a.matrix.view(), b.with_rows(m), self.rcond)
            .with_context(|| format!("{}, {}", a.name(), b.name()))?;
        if fit.ranks[0] < m.min(n) {
            log::warn!("{} has rank {} of {}, so this is the solution of least norm", a.name(), fit.ranks[0], m.min(n));
        }
        self.output.write(fit.solution, b.is_vector)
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
        Needs { compute: &self.compute, inputs: vec![self.a.clone()], output: self.output.path(), is_f64: false }
    }

    fn run<T: Value>(&self, device: &Device, mut operands: Vec<Operand<T>>) -> Result<()> {
        let name = operands[0].name();
        self.output.write(factor_for_solving(device, operands.remove(0))?.inverse().context(name)?, false)
    }
}

#[derive(Args)]
pub struct Determinant {
    /// A square matrix
    a: PathBuf,
    /// Print {"sign", "logabsdet", "det"}, with "inf", "-inf", "nan" and complex numbers as strings
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    compute: Compute,
}

impl Determinant {
    fn real_text(&self, value: impl Float) -> String {
        let quote = if self.json && !value.is_finite() { "\"" } else { "" };
        format!("{quote}{value:?}{quote}").to_lowercase()
    }

    fn text_of<T: Value>(&self, value: T) -> Result<String> {
        if !T::IS_COMPLEX {
            return Ok(self.real_text(value.parts().0));
        }
        let (mut line, quote) = (Vec::new(), if self.json { "\"" } else { "" });
        tilewright_io::write_csv(&mut line, &tilewright_io::Array::vector(vec![value]))?;
        Ok(format!("{quote}{}{quote}", String::from_utf8(line)?.trim_end()))
    }
}

impl Command for Determinant {
    fn needs(&self) -> Needs<'_> {
        Needs { compute: &self.compute, inputs: vec![self.a.clone()], output: None, is_f64: false }
    }

    fn run<T: Value>(&self, device: &Device, mut operands: Vec<Operand<T>>) -> Result<()> {
        let lu = factor_for_solving(device, operands.remove(0))?;
        let ((sign, log), det) = (lu.slogdet()?, lu.det()?);
        let [sign, log, det] = [self.text_of(sign)?, self.real_text(log), self.text_of(det)?];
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
