//! Cholesky and QR factorisations, beside cuSOLVER or OpenBLAS. Ours keep their input, and the peers overwrite theirs.

use anyhow::Result;
use tilewright::internal::{QrOutputs, cholesky_into, qr_into};
use tilewright::{BatchMut, BatchRef, DType, DeviceMat, Mat, Order, Scalar};
use tilewright_conformance::data::{Random, mapped, mirrored};
use tilewright_conformance::realistic::kernel_matrix;
use tilewright_conformance::reference::factors::{probe_cholesky, probe_qr};

use crate::Runner;
use crate::method::{Method, consuming};
use crate::peers::Lapack;
use crate::report::{Findings, Problem, Role, Work};

/// More than OpenBLAS's QR takes in a block step.
const WORKSPACE_COLUMNS: usize = 128;

/// The flags of `bench cholesky` and `bench qr`.
#[derive(Debug, clap::Args)]
pub struct Options {
    /// Orders of the matrices
    #[arg(long, value_delimiter = ',', value_name = "SIZES", value_parser = crate::positive)]
    sizes: Vec<usize>,
    /// Factor a narrow RBF kernel plus 0.01·I, in place of a Gaussian matrix
    #[arg(long)]
    kernel: bool,
}

/// Which factorisation is timed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// LAPACK's `potrf`.
    Cholesky,
    /// LAPACK's `geqrf`.
    Qr,
}

/// Runs the benchmark for each of `dtypes`.
pub fn run(runner: &mut Runner, kind: Kind, options: &Options, dtypes: &[DType]) -> Result<()> {
    for &dtype in dtypes {
        for &n in if options.sizes.is_empty() { crate::lu::usual_orders(runner) } else { &options.sizes } {
            with_scalar!(dtype, T => compare::<T>(runner, kind, options.kernel, n)?);
        }
    }
    Ok(())
}

fn input<T: Scalar>(kind: Kind, is_kernel: bool, n: usize) -> Result<Mat<T>> {
    if is_kernel {
        return Ok(tilewright_conformance::data::phased(&kernel_matrix(n)?)?);
    }
    let g = Random::new(1).normal::<T>(n, n)?;
    // The eigenvalues of a symmetric Gaussian matrix lie within about 2√n, or 2√(2n) if it is complex.
    let shifted = |i: usize, j: usize, x| x + if i == j { 4.0 * (n as f64).sqrt() + 3.0 } else { 0.0 };
    Ok(if kind == Kind::Cholesky { mapped(&mirrored(&g, true)?, shifted)? } else { g })
}

fn compare<T: Scalar>(runner: &mut Runner, kind: Kind, is_kernel: bool, n: usize) -> Result<()> {
    let (a, device, peers, on_gpu) =
        (input::<T>(kind, is_kernel, n)?, runner.device.clone(), runner.peers.clone(), runner.gpu.is_some());
    let (original, device) = (&device.upload(&a)?, &device);
    let check = |factors: &DeviceMat<T>, tau: &DeviceMat<T>| {
        let ratio = match kind {
            Kind::Cholesky => probe_cholesky(&a, &factors.download()?),
            Kind::Qr => probe_qr(&a, &factors.view().to_mat(Order::ColMajor)?.download()?, tau.download()?.as_slice()),
        };
        Ok(Findings::default().with("residual ratio", ratio?))
    };
    let ours = consuming(
        (device.zeros::<T>(n, n)?, device.zeros::<T>(n, 1)?),
        |_| Ok(()),
        |(factors, tau)| {
            let (a, factors) = (BatchRef::stacked(original.view(), 1)?, BatchMut::stacked(factors.view_mut(), 1)?);
            Ok(match kind {
                Kind::Cholesky => cholesky_into(device, a, factors),
                Kind::Qr => qr_into(device, a, QrOutputs::Packed([factors, BatchMut::stacked(tau.view_mut(), 1)?])),
            }?)
        },
        |(factors, tau)| check(factors, tau),
    );
    let peer = match peers.lapack(on_gpu) {
        (name, Err(reason)) => Method::missing(name, Role::Peer, on_gpu, reason),
        (name, Ok(lapack)) => {
            let matrix = original.view().to_mat(Order::ColMajor)?;
            let len = if let Lapack::Gpu(cusolver) = lapack {
                cusolver.workspace(kind, &matrix)?
            } else {
                n * WORKSPACE_COLUMNS
            };
            let job = consuming(
                ([matrix, device.zeros(n, 1)?, device.zeros(len, 1)?], device.zeros(1, 1)?),
                |([matrix, ..], _)| crate::host::restore(original.view(), matrix),
                // SAFETY: all of these were made for this peer and this order.
                move |(arrays, info)| unsafe {
                    match lapack {
                        Lapack::Gpu(cusolver) => cusolver.factor(kind, arrays.each_mut(), info),
                        Lapack::Cpu(openblas) => openblas.factor(kind, arrays.each_mut()),
                        #[cfg(feature = "faer")]
                        Lapack::Faer(_) => anyhow::bail!("faer is a peer only for products and LU"),
                    }
                },
                |([factors, tau, _], _)| check(factors, tau),
            );
            Method::new(name, Role::Peer, on_gpu, job)
        }
    };
    let (workload, share) = if kind == Kind::Cholesky { ("cholesky", 1.0 / 3.0) } else { ("qr", 4.0 / 3.0) };
    let problem = crate::lu::problem(workload, T::DTYPE, n, if is_kernel { "kernel".into() } else { String::new() });
    let methods = vec![Method::new("tilewright", Role::Ours, on_gpu, ours), peer];
    runner
        .compare(Problem { work: Work::multiply_adds(T::DTYPE, share / 2.0 * (n as f64).powi(3)), ..problem }, methods)
}
