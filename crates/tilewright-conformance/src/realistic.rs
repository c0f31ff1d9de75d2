//! Pairs of factors as they come out of machine learning, statistics and signal processing.

use std::f64::consts::TAU;

use rayon::prelude::*;
use tilewright::{Device, Float, LuOptions, Mat, Order, Pivoting, Result};

use crate::data::Random;

/// Where the factors come from. g is a standard normal matrix, and is the right factor unless another is named.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    /// GELU(2g).
    Activations,
    /// softmax(3g) less a one-hot label in each row.
    LossGradient,
    /// The transpose of that, times activations.
    WeightGradient,
    /// softmax(3g).
    Softmax,
    /// Two such factors.
    SoftmaxSquared,
    /// An RBF kernel of length 0.5, on points that are uniform in the unit cube.
    WideKernel,
    /// The same with length 0.1.
    NarrowKernel,
    /// Two narrow kernels. Their product has entries down to 1e-33.
    NarrowKernelSquared,
    /// The Cholesky factor of a narrow kernel plus 0.01·I.
    KernelFactor,
    /// The covariance 0.9^|i − j|, with its rows spread over all of k.
    Autoregression,
    /// sin(2πij / k).
    SineTransform,
    /// g with its columns scaled from 1e-2 to 1e5.
    Features,
    /// The same, times g with its rows scaled inversely.
    FeaturesAndWeights,
}

impl Source {
    /// An m×k and a k×n matrix, both row-major.
    pub fn factors<T: Float>(self, (m, k, n): (usize, usize, usize)) -> Result<(Mat<T>, Mat<T>)> {
        let mut random = Random::new(1);
        let (left, right) = (random.normal::<f64>(m, k)?, random.normal::<f64>(k, n)?);
        let points = random.matrix(m.max(k).max(n), 3, fastrand::Rng::f64)?;
        let kernel = |shape, length: f64| tabulate(shape, &|i, j| radial(&points, (i, j), length));
        let scale = |step: usize| 10f64.powf(7.0 * step as f64 / k as f64 - 2.0);
        let a = match self {
            Self::Activations => activations(&left),
            Self::LossGradient => loss_gradient(&left),
            Self::WeightGradient => loss_gradient(&random.normal(k, m)?)?.t().to_mat(Order::RowMajor),
            Self::Softmax | Self::SoftmaxSquared => softmax(&left),
            Self::WideKernel => kernel((m, k), 0.5),
            Self::NarrowKernel | Self::NarrowKernelSquared => kernel((m, k), 0.1),
            Self::KernelFactor => cholesky_factor(kernel((m.max(k), m.max(k)), 0.1)?, (m, k)),
            Self::Autoregression => tabulate((m, k), &|i, j| 0.9f64.powf((i * k / m).abs_diff(j) as f64)),
            Self::SineTransform => tabulate((m, k), &|i, j| (TAU * (i * j) as f64 / k as f64).sin()),
            Self::Features | Self::FeaturesAndWeights => tabulate((m, k), &|i, j| left[(i, j)] * scale(j)),
        }?;
        let b = match self {
            Self::WeightGradient => activations(&right)?,
            Self::SoftmaxSquared => softmax(&right)?,
            Self::NarrowKernelSquared => kernel((k, n), 0.1)?,
            Self::FeaturesAndWeights => tabulate((k, n), &|i, j| right[(i, j)] / scale(i))?,
            _ => right,
        };
        Ok((narrowed(a)?, narrowed(b)?))
    }
}

/// A narrow RBF kernel plus 0.01·I, as a Gaussian process factors it.
pub fn kernel_matrix<T: Float>(n: usize) -> Result<Mat<T>> {
    let points = Random::new(1).matrix(n, 3, fastrand::Rng::f64)?;
    narrowed(tabulate((n, n), &|i, j| radial(&points, (i, j), 0.1) + if i == j { 0.01 } else { 0.0 })?)
}

fn radial(points: &Mat<f64>, (i, j): (usize, usize), length: f64) -> f64 {
    let squared_distance = (0..3).map(|axis| (points[(i, axis)] - points[(j, axis)]).powi(2)).sum::<f64>();
    (-squared_distance / (2.0 * length * length)).exp()
}

fn narrowed<T: Float>(wide: Mat<f64>) -> Result<Mat<T>> {
    let values = wide.as_slice().par_iter().map(|&value| T::narrow(value)).collect();
    Mat::from_vec(values, wide.rows(), wide.cols(), Order::RowMajor)
}

fn tabulate((rows, cols): (usize, usize), entry: &(dyn Fn(usize, usize) -> f64 + Sync)) -> Result<Mat<f64>> {
    let values = (0..rows * cols).into_par_iter().map(|index| entry(index / cols, index % cols)).collect();
    Mat::from_vec(values, rows, cols, Order::RowMajor)
}

fn activations(g: &Mat<f64>) -> Result<Mat<f64>> {
    let gelu = |x: f64| 0.5 * x * (1.0 + (0.797_884_56 * (x + 0.044_715 * x.powi(3))).tanh());
    tabulate(g.shape(), &|i, j| gelu(2.0 * g[(i, j)]))
}

fn softmax(g: &Mat<f64>) -> Result<Mat<f64>> {
    let weights = tabulate(g.shape(), &|i, j| (3.0 * g[(i, j)]).exp())?;
    let totals: Vec<f64> = weights.as_slice().chunks(g.cols()).map(|row| row.iter().sum()).collect();
    tabulate(g.shape(), &|i, j| weights[(i, j)] / totals[i])
}

fn loss_gradient(g: &Mat<f64>) -> Result<Mat<f64>> {
    let chances = softmax(g)?;
    tabulate(g.shape(), &|i, j| chances[(i, j)] - f64::from(j == i * 7919 % g.cols()))
}

/// The leading block of the factor, from L·D·Lᵀ.
fn cholesky_factor(kernel: Mat<f64>, shape: (usize, usize)) -> Result<Mat<f64>> {
    let regularised = tabulate(kernel.shape(), &|i, j| kernel[(i, j)] + if i == j { 0.01 } else { 0.0 })?;
    let u = Device::cpu().lu_with(&regularised, LuOptions::default().pivoting(Pivoting::None))?.factors()?;
    tabulate(shape, &|i, j| if j <= i { u[(j, i)] / u[(j, j)].sqrt() } else { 0.0 })
}
