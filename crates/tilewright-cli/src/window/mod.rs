//! `window`, `stencil` and `ewm`.

mod grid;
mod series;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use tilewright::{Align, DType, Decay, Device, Float, Mat, MatRef, WindowOptions};
use tilewright_io::flags::one_of;
use tilewright_io::{Array, Scalar};

use crate::arguments::{FLOATS, SCALARS};
use crate::input::{Input, Operand, Value, check_exact_product, scalar_for, with_scalar};
use series::{Series, check_labels};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Operation {
    Sum,
    Mean,
    Min,
    Max,
    Var,
    Std,
    Cov,
    Corr,
}

/// What commands with a window take.
#[derive(clap::Args)]
struct Sliding {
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
    series: Series,
}

impl Sliding {
    /// All but the axis.
    fn ends(&self) -> WindowOptions {
        WindowOptions::new().align(self.align).skip_nan(self.skip_nan).min_count(self.min_count)
    }

    /// Computes on `inputs`, and writes the results with the names and the labels of `like`.
    fn slide<T: Scalar, U: Scalar>(
        &self,
        (like, inputs): (&Operand<T>, &[MatRef<T>]),
        width: usize,
        compute: impl Fn(&[MatRef<T>], WindowOptions) -> tilewright::Result<Mat<U>>,
    ) -> Result<()> {
        let least_rows = if self.align == Align::Full { width } else { 0 };
        let rolled =
            self.series.roll((like, inputs), least_rows, &|inputs, axis| compute(inputs, self.ends().axis(axis)))?;
        self.series.write(like, rolled)
    }
}

#[derive(clap::Args)]
pub struct Window {
    /// What to compute over each window
    operation: Operation,
    /// Values in each window
    #[arg(long, value_name = "W", value_parser = tilewright_io::flags::positive)]
    width: usize,
    /// Divide a variance or a covariance by the count of values less this
    #[arg(long, value_name = "N", default_value_t = 1)]
    ddof: usize,
    /// The type to compute in [default: the input's own, with integers widened to i64]
    #[arg(long, value_parser = one_of(SCALARS))]
    dtype: Option<DType>,
    #[command(flatten)]
    sliding: Sliding,
    /// For cov and corr, a series for each of X, or one for all [default: X holds both]
    #[arg(value_name = "Y")]
    second: Option<PathBuf>,
}

impl Window {
    pub fn run(&self) -> Result<()> {
        use Operation::{Corr, Cov, Mean, Std, Sum, Var};
        let (operation, sliding, width) = (self.operation, &self.sliding, self.width);
        ensure!(self.second.is_none() || matches!(operation, Cov | Corr), "only cov and corr take a second input");
        let (device, input) = sliding.series.open(self.second.as_deref(), self.second.is_some())?;
        let second = self.second.as_ref().map(|path| sliding.series.read(path, true)).transpose()?;
        // A mean of integers is a float already, and is exact for longer if they stay integers.
        let needs_floats = sliding.ends().starts_with_nan(width) && operation != Mean;
        let is_f64 = second.as_ref().is_some_and(|second| second.dtype() != DType::F32);
        match self.dtype.unwrap_or(if is_f64 { DType::F64 } else { input.dtype() }) {
            DType::F32 if matches!(operation, Var | Std | Cov | Corr) => self.spread::<f32>(&device, input, second),
            _ if matches!(operation, Var | Std | Cov | Corr) => self.spread::<f64>(&device, input, second),
            dtype @ (DType::F32 | DType::Complex64 | DType::Complex128) => {
                with_scalar!(dtype, self.reduce::<T>(&device, input))
            }
            DType::I32 if !needs_floats && operation == Sum => {
                let series = input.convert()?;
                sliding.slide((&series, &[series.matrix.view()]), width, |of, options| {
                    device.window_sum_widened(of[0], width, options)
                })
            }
            DType::I32 | DType::I64 if !needs_floats => self.reduce::<i64>(&device, input),
            _ => self.reduce::<f64>(&device, input),
        }
    }

    fn reduce<T: Scalar<Mean: Scalar>>(&self, device: &Device, input: Input) -> Result<()> {
        let (series, width) = (input.convert_exactly::<T>(self.dtype.is_some())?, self.width);
        if series.must_be_exact && self.operation == Operation::Sum {
            let count = Array::vector(vec![width.min(series.matrix.as_slice().len()) as i64]).into_mat::<T>()?;
            check_exact_product(count.view(), series.matrix.view()).with_context(|| series.name())?;
        }
        let inputs = (&series, &[series.matrix.view()][..]);
        if self.operation == Operation::Mean {
            return self.sliding.slide(inputs, width, |of, options| device.window_mean_with(of[0], width, options));
        }
        self.sliding.slide(inputs, width, |of, options| match self.operation {
            Operation::Min => device.window_min_with(of[0], width, options),
            Operation::Max => device.window_max_with(of[0], width, options),
            _ => device.window_sum_with(of[0], width, options),
        })
    }

    fn spread<T: Float + Scalar>(&self, device: &Device, x: Input, y: Option<Input>) -> Result<()> {
        let (may_round, width) = (self.dtype.is_some(), self.width);
        let (mut x, y) = (x.convert_exactly::<T>(may_round)?, y.map(|y| y.convert_exactly(may_round)).transpose()?);
        let is_turned = self.sliding.series.axis(&x) == 1;
        let turned = |matrix| if is_turned { MatRef::t(matrix) } else { matrix };
        let (len, count) = turned(x.matrix.view()).shape();
        let inputs = match &y {
            _ if matches!(self.operation, Operation::Var | Operation::Std) => vec![x.matrix.view()],
            Some(y) if y.matrix.shape() != x.matrix.shape() && [(len, 1), (1, len)].contains(&y.matrix.shape()) => {
                vec![x.matrix.view(), turned(MatRef::strided(y.matrix.as_slice(), len, count, 1, 0)?)]
            }
            Some(y) => vec![x.matrix.view(), y.matrix.view()],
            None => {
                ensure!(
                    count == 2,
                    "{}: there are {count} series; pick two with --columns, or give a second input",
                    x.name()
                );
                x.names = x.names.take().map(|names| if is_turned { names } else { vec![names.join(" and ")] });
                let each = |col| turned(x.matrix.view()).block(0..len, col..col + 1).map(turned);
                vec![each(0)?, each(1)?]
            }
        };
        if let Some(y) = &y {
            let ((m, n), (rows, cols)) = (x.matrix.shape(), y.matrix.shape());
            ensure!(inputs[1].shape() == (m, n), "{} is {m}×{n}, but {} is {rows}×{cols}", x.name(), y.name());
            check_labels(&x, y)?;
        }
        self.sliding.slide((&x, &inputs), width, |of, options| match (self.operation, options.ddof(self.ddof)) {
            (Operation::Var, options) => device.window_var_with(of[0], width, options),
            (Operation::Std, options) => device.window_std_with(of[0], width, options),
            (Operation::Cov, options) => device.window_cov_with(of[0], of[1], width, options),
            (_, options) => device.window_corr_with(of[0], of[1], width, options),
        })
    }
}

#[derive(clap::Args)]
pub struct Stencil {
    /// A list such as 1,-1, or a file. The first goes with the first value of each window
    #[arg(long, value_name = "F", allow_hyphen_values = true)]
    weights: PathBuf,
    /// Divide by the sum of the weights whose values are present. Without this, a value that is skipped counts as zero
    #[arg(long)]
    mean: bool,
    /// The type to compute in [default: f32 if the series is f32, else f64]
    #[arg(long, value_parser = one_of(SCALARS))]
    dtype: Option<DType>,
    #[command(flatten)]
    sliding: Sliding,
    #[command(flatten)]
    grid: grid::Grid,
}

impl Stencil {
    pub fn run(&self) -> Result<()> {
        let (Sliding { align, skip_nan, min_count, series }, path) = (&self.sliding, self.weights.as_path());
        let weights = Input::read_weights(path, series.tables.for_weights().grids(true))?;
        let is_grid = self.grid.is_asked_for() || weights.is_grid();
        let has_window_flags = *align != Align::Full || *skip_nan || min_count.is_some() || self.mean;
        ensure!(!(is_grid && has_window_flags), "--align, --skip-nan, --min-count and --mean do not apply to a grid");
        let (device, input) = match is_grid {
            true => series.open_grid(&[path].into_iter().chain(self.grid.add.as_deref()).collect::<Vec<_>>()),
            false => series.open(Some(path), false),
        }?;
        let dtype = self.dtype.unwrap_or(scalar_for(input.dtype().real() == DType::F32, [&input, &weights]));
        with_scalar!(dtype, self.slide::<T>(&device, [input, weights], is_grid))
    }

    fn slide<T: Value>(&self, device: &Device, inputs: [Input; 2], is_grid: bool) -> Result<()> {
        let [series, weights] = inputs.map(|input| input.convert_exactly::<T>(self.dtype.is_some()));
        let (series, weights) = (series?, weights?);
        if is_grid {
            return self.grid.run(device, &self.sliding.series, &series, &weights);
        }
        let taps = &weights.matrix;
        if series.must_be_exact && weights.must_be_exact {
            check_exact_product(MatRef::column(taps.as_slice()).t(), series.matrix.view())
                .with_context(|| series.name())?;
        }
        let written = self.sliding.slide((&series, &[series.matrix.view()]), taps.as_slice().len(), |of, options| {
            if self.mean {
                device.weighted_mean(of[0], taps, options)
            } else {
                device.stencil_with(of[0], taps, options)
            }
        });
        written.with_context(|| format!("with the weights in {}", weights.name()))
    }
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Rate {
    /// The share of its weight that a value loses at each step
    #[arg(long)]
    alpha: Option<f64>,
    /// Alpha is 2 / (SPAN + 1)
    #[arg(long)]
    span: Option<f64>,
    /// The steps in which a weight halves
    #[arg(long, value_name = "STEPS")]
    halflife: Option<f64>,
}

#[derive(clap::Args)]
pub struct Ewm {
    #[command(flatten)]
    rate: Rate,
    /// The type to compute in [default: f32 if the series is f32, else f64]
    #[arg(long, value_parser = one_of(FLOATS))]
    dtype: Option<DType>,
    #[command(flatten)]
    series: Series,
}

impl Ewm {
    pub fn run(&self) -> Result<()> {
        let (device, input) = self.series.open(None, false)?;
        match self.dtype.unwrap_or(input.dtype()) {
            DType::F32 => self.decay::<f32>(&device, input),
            _ => self.decay::<f64>(&device, input),
        }
    }

    fn decay<T: Float + Scalar>(&self, device: &Device, input: Input) -> Result<()> {
        let Rate { alpha, span, halflife } = self.rate;
        let decay = alpha.map(Decay::Alpha).or(span.map(Decay::Span)).or(halflife.map(Decay::HalfLife));
        let (decay, series) = (decay.expect("one is required"), input.convert_exactly::<T>(self.dtype.is_some())?);
        let inputs = (&series, &[series.matrix.view()][..]);
        self.series.write(&series, self.series.roll(inputs, 0, &|of, axis| device.ewm_mean_along(of[0], decay, axis))?)
    }
}
