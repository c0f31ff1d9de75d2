//! `matmul`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use tilewright::{Complex, Device, Mat, Order};

use super::{Command, Compute, Needs};
use crate::input::{Operand, Value, check_exact, check_exact_product};
use crate::output::Output;

#[derive(Args)]
pub struct Matmul {
    /// The left factor
    a: PathBuf,
    /// The right factor
    b: PathBuf,
    /// Use the transpose of A
    #[arg(long)]
    transpose_a: bool,
    /// Use the transpose of B
    #[arg(long)]
    transpose_b: bool,
    /// Use the complex conjugate of A; with --transpose-a, its adjoint
    #[arg(long)]
    conjugate_a: bool,
    /// The same for B
    #[arg(long)]
    conjugate_b: bool,
    /// Multiply the product by this, such as 2 or 1-2j
    #[arg(long, value_name = "X", default_value = "1", allow_hyphen_values = true)]
    alpha: Complex<f64>,
    /// Multiply C by this [default: 1]
    #[arg(long, value_name = "Y", requires = "add", allow_hyphen_values = true)]
    beta: Option<Complex<f64>>,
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
            inputs: [&self.a, &self.b].into_iter().chain(&self.add).cloned().collect(),
            output: self.output.path(),
            is_f64: false,
        }
    }

    fn run<T: Value>(&self, device: &Device, operands: Vec<Operand<T>>) -> Result<()> {
        let (left, right) = (&operands[0], &operands[1]);
        // A column on the left is a row vector if only that makes sense, or if its file has one dimension.
        let inner = if self.transpose_b { right.matrix.cols() } else { right.matrix.rows() };
        let is_row = (left.is_vector && !self.transpose_b) || (left.matrix.cols() == 1 && inner != 1);
        let a = if is_row || self.transpose_a { left.matrix.t() } else { left.matrix.view() };
        let b = match self.transpose_b {
            // A matrix times its own transpose then costs half, and is exactly symmetric.
            _ if self.transpose_a != self.transpose_b && left.matrix == right.matrix => a.t(),
            true => right.matrix.t(),
            false => right.with_rows(a.cols()),
        };
        let [a, b] = [(a, self.conjugate_a), (b, self.conjugate_b)]
            .map(|(it, conjugates)| if conjugates { it.conj() } else { it });
        let names = || operands.iter().map(Operand::name).collect::<Vec<_>>().join(", ");
        let (mut c, beta) = match operands.get(2) {
            Some(addend) if a.rows() == 1 && addend.matrix.cols() == 1 => {
                (addend.matrix.t().to_mat(Order::RowMajor)?, self.beta)
            }
            Some(addend) => (addend.with_rows(a.rows()).to_mat(Order::RowMajor)?, self.beta),
            None => (Mat::zeros(a.rows(), b.cols())?, Some(Complex::ZERO)),
        };
        let scales = [self.alpha, beta.unwrap_or(Complex::ONE)];
        ensure!(
            T::IS_COMPLEX || scales.iter().all(|scale| scale.im == 0.0),
            "a complex factor needs --dtype complex128"
        );
        if left.must_be_exact && right.must_be_exact {
            check_exact_product(a, b).with_context(names)?;
        }
        device.gemm(T::nearest(scales[0]), a, b, T::nearest(scales[1]), c.view_mut()).with_context(names)?;
        if operands.iter().all(|operand| operand.must_be_exact) && scales.iter().all(|scale| scale.re.fract() == 0.0) {
            check_exact(c.view()).with_context(names)?;
        }
        let is_vector = (left.is_vector || right.is_vector) && c.rows().min(c.cols()) <= 1;
        self.output.write(c, is_vector)
    }
}
