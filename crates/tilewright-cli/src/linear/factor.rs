//! `lu`, `cholesky` and `qr`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use tilewright::{Device, LuOptions, Order, Pivoting};
use tilewright_io::Array;

use super::stored::{Stored, is_archive};
use super::{Command, Compute, Needs};
use crate::input::{Operand, Value};
use crate::output::Output;

#[derive(Args)]
pub struct Lu {
    /// Any matrix
    a: PathBuf,
    /// The archive to write
    #[arg(short, long, value_name = "F.npz", value_parser = npz_path)]
    output: PathBuf,
    /// Make no row exchanges
    #[arg(long)]
    no_pivot: bool,
    /// Columns in each block step
    #[arg(long, value_name = "B", value_parser = tilewright_io::flags::positive)]
    block: Option<usize>,
    #[command(flatten)]
    compute: Compute,
}

fn npz_path(text: &str) -> Result<PathBuf, &'static str> {
    if is_archive(text.as_ref()) { Ok(text.into()) } else { Err("the factors need an .npz file") }
}

impl Command for Lu {
    fn needs(&self) -> Needs<'_> {
        Needs { compute: &self.compute, inputs: vec![self.a.clone()], output: Some(&self.output), is_f64: false }
    }

    fn run<T: Value>(&self, device: &Device, mut operands: Vec<Operand<T>>) -> Result<()> {
        let (name, a) = (operands[0].name(), operands.remove(0).matrix);
        let options = LuOptions::new().pivoting(if self.no_pivot { Pivoting::None } else { Pivoting::Partial });
        let lu = device.lu_with(a, self.block.map_or(options, |block| options.block(block))).context(name.clone())?;
        if lu.has_grown() && !self.no_pivot {
            log::warn!(
                "element growth has spoiled the factors of {name}; `solve` would mend its solution, but a solve from them will not"
            );
        } else if let Some(pivot) = lu.first_zero_pivot() {
            log::warn!("{name} is singular: pivot {pivot} (counting from 0) is zero");
        }
        // SciPy's pivots are 32-bit.
        let pivots = match lu.pivots().iter().map(|&row| i32::try_from(row)).collect() {
            Ok(pivots) => Array::vector::<i32>(pivots),
            Err(_) => Array::vector(lu.pivots().iter().map(|&row| row as i64).collect()),
        };
        Stored::Lu.write(&self.output, [Array::matrix(lu.factors()?), pivots])
    }
}

#[derive(Args)]
pub struct Cholesky {
    /// A symmetric or Hermitian positive definite matrix, of which only one triangle is read
    a: PathBuf,
    /// Read the upper triangle and give Lᴴ, in place of the lower one and L
    #[arg(long)]
    upper: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    compute: Compute,
}

impl Command for Cholesky {
    fn needs(&self) -> Needs<'_> {
        Needs { compute: &self.compute, inputs: vec![self.a.clone()], output: self.output.path(), is_f64: false }
    }

    fn run<T: Value>(&self, device: &Device, mut operands: Vec<Operand<T>>) -> Result<()> {
        let (name, a) = (operands[0].name(), operands.remove(0).matrix);
        let factored = device.cholesky(if self.upper { a.adjoint() } else { a.view() }).context(name)?;
        drop(a);
        let lower = factored.factor()?;
        let factor = if self.upper { lower.adjoint().to_mat(Order::RowMajor)? } else { lower };
        match self.output.path().filter(|path| is_archive(path)) {
            Some(path) => {
                Stored::Cholesky.write(path, [Array::matrix(factor), Array::vector(vec![i32::from(!self.upper)])])
            }
            None => self.output.write(factor, false),
        }
    }
}

#[derive(Args)]
pub struct Qr {
    /// Any matrix
    a: PathBuf,
    /// The archive to write
    #[arg(short, long, value_name = "F.npz", value_parser = npz_path)]
    output: PathBuf,
    #[command(flatten)]
    compute: Compute,
}

impl Command for Qr {
    fn needs(&self) -> Needs<'_> {
        Needs { compute: &self.compute, inputs: vec![self.a.clone()], output: Some(&self.output), is_f64: false }
    }

    fn run<T: Value>(&self, device: &Device, mut operands: Vec<Operand<T>>) -> Result<()> {
        let name = operands[0].name();
        let qr = device.qr(operands.remove(0).matrix).context(name)?;
        Stored::Qr.write(&self.output, [Array::matrix(qr.q()?), Array::matrix(qr.r()?)])
    }
}
