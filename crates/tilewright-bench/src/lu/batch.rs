//! The factorisation of many matrices, beside cuBLAS's batched one or a loop over OpenBLAS's.

use anyhow::{Context, Result};
use tilewright::{BatchRef, Mat, MatRef, Order, Scalar};
use tilewright_conformance::data::Random;
use tilewright_conformance::reference::lu::{check_factors, check_multipliers};

use super::{Options, problem};
use crate::Runner;
use crate::method::{Method, consuming, producing};
use crate::peers::Blas;
use crate::report::{Findings, Problem, Role, Work};

/// The matrices that are checked, spread evenly from the last one back.
const CHECKED: usize = 16;

/// Square matrices one below the other, read by columns if `order` says so.
fn batch_of<T: Scalar, P: tilewright::Place>(stack: MatRef<T, P>, order: Order) -> Result<BatchRef<T, P>> {
    let batch = BatchRef::stacked(stack, stack.rows() / stack.cols())?;
    Ok(if order == Order::ColMajor { batch.t() } else { batch })
}

fn check<T: Scalar>(a: BatchRef<T>, factors: BatchRef<T>, pivots: &[usize]) -> Result<Findings> {
    let n = a.shape().0;
    for index in (0..a.len()).rev().step_by(a.len().div_ceil(CHECKED)) {
        let [a, factors] =
            [a, factors].map(|batch| anyhow::Ok(batch.get(index).context("too few")?.to_mat(Order::RowMajor)?));
        let (a, factors): (Mat<T>, Mat<T>) = (a?, factors?);
        let checked = check_factors(&a, &factors, &pivots[index * n..][..n]).and(check_multipliers(&factors));
        checked.with_context(|| format!("matrix {index}"))?;
    }
    Ok(Findings::default())
}

pub(super) fn compare<T: Scalar>(runner: &mut Runner, options: &Options, n: usize, len: usize) -> Result<()> {
    let (device, peers, on_gpu) = (runner.device.clone(), runner.peers.clone(), runner.gpu.is_some());
    let stack = Random::new(1).normal::<T>(n.saturating_mul(len), n)?;
    let original = device.upload(&stack)?;
    let ours = producing(
        || Ok(device.lu_batched(batch_of(original.view(), options.order())?)?),
        |lu| {
            let factors = lu.factors()?.download()?;
            check(batch_of(stack.view(), options.order())?, batch_of(factors.view(), Order::RowMajor)?, &lu.pivots()?)
        },
    );
    let peer = match peers.blas(on_gpu) {
        (name, Err(reason)) => Method::missing(name, Role::Peer, on_gpu, reason),
        (name, Ok(blas)) => {
            let mut matrices = original.view().to_mat(Order::RowMajor)?;
            let first = matrices.as_mut_ptr();
            let addresses = (0..len).map(|index| first.wrapping_add(index * n * n) as i64).collect::<Vec<_>>();
            let addresses = device.upload(addresses)?;
            let job = consuming(
                (matrices, device.zeros::<i32>((n + 1) * len, 1)?),
                |(matrices, _)| crate::host::restore(original.view(), matrices),
                // SAFETY: all three have the sizes that the peer needs, on its own device.
                move |(matrices, pivots)| unsafe {
                    match blas {
                        Blas::Gpu(cublas) => {
                            cublas.getrf_batched::<T>(n, len, addresses.as_ptr().cast(), pivots.as_mut_ptr())
                        }
                        Blas::Cpu(openblas) => openblas.getrf(n, len, matrices.as_mut_ptr(), pivots.as_mut_ptr()),
                        #[cfg(feature = "faer")]
                        Blas::Faer(_) => anyhow::bail!("faer has no batches"),
                    }
                },
                |(matrices, pivots)| {
                    let pivots: Vec<usize> =
                        pivots.download()?.as_slice().iter().map(|&row| (row - 1) as usize).collect();
                    let factors = matrices.download()?;
                    check(batch_of(stack.view(), Order::ColMajor)?, batch_of(factors.view(), Order::ColMajor)?, &pivots)
                },
            );
            Method::new(name, Role::Peer, on_gpu, job)
        }
    };
    let (shape, work) =
        (format!("{len} of {n}×{n}"), Work::multiply_adds(T::DTYPE, (n as f64).powi(3) / 3.0 * len as f64));
    let methods = vec![Method::new("tilewright", Role::Ours, on_gpu, ours), peer];
    runner.compare(Problem { shape, work, ..problem("lu", T::DTYPE, n, options.variant()) }, methods)
}
