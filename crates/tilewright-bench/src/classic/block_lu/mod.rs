//! blocked-lu.

mod input;
mod rounds;
mod storage;

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use tilewright::internal::Variant;
use tilewright::{DType, DeviceMat, Float, Mat, Order, Pivoting};
use tilewright_io::Scalar;

pub(super) use storage::Storage;

use super::{Options, Side, without_gpu};
use crate::Runner;
use crate::lu::{self, Check, Factoring};
use crate::method::{Method, consuming};
use crate::peers::Peers;
use crate::report::Role;
use storage::{Blocked, Grid};

/// The second check is no larger than this, because one thread block takes seconds on more.
const LARGEST_OTHER_ORDER: usize = 333;

pub(super) fn variants() -> Vec<Variant> {
    [DType::F32, DType::F64].map(rounds::variant).into()
}

pub(super) fn run<T: Float + Scalar>(runner: &mut Runner, options: &Options) -> Result<()> {
    let (timed_kind, other_kind) = options.timed_first::<fn(usize) -> Result<Mat<T>>>(input::original, input::random);
    let (a, source) = match &options.matrix {
        Some(path) => {
            (tilewright_io::read(path)?.into_mat()?.view().to_mat(Order::RowMajor)?, path.display().to_string())
        }
        None => (
            timed_kind(options.order.unwrap_or(if runner.effort.quick { 200 } else { 1024 }))?,
            options.input_name(runner),
        ),
    };
    let (order, cols) = a.shape();
    ensure!(order == cols && order > 0, "{source}: the matrix must be square and not empty, not {order}×{cols}");
    let other = other_kind(order.min(LARGEST_OTHER_ORDER))?;
    let check =
        |factors: &Mat<T>, pivots: &[usize]| Ok(input::check(&a, factors, pivots)?.showing(factors, options.show));

    let (peers, cpu, gpu) = (runner.peers.clone(), Side::cpu(runner)?, Side::gpu(runner));
    let sides: Vec<_> =
        gpu.iter().chain([&cpu]).map(|side| Ok((side, side.device.upload(&a)?))).collect::<Result<_>>()?;
    let mut methods = if gpu.is_some() { Vec::new() } else { without_gpu(["rounds"], "cuSOLVER") };
    for (side, resident) in &sides {
        let threads = if side.gpu.is_some() { options.gpu_threads.into() } else { runner.threads };
        let textbook = Textbook { side, threads, options };
        methods.push(textbook.method(&a, &other, &check));
        methods.extend(tuned(side, resident, &peers, &check)?);
    }
    let variant = format!("in blocks of {}, {source}", options.block);
    runner.compare(lu::problem("blocked-lu", T::DTYPE, order, variant), methods)
}

/// The library and the vendor's, without pivoting as the textbook method is, and with it.
fn tuned<'a, T: Float>(
    side: &'a Side,
    original: &'a DeviceMat<T>,
    peers: &'a Peers,
    check: &'a Check<T>,
) -> Result<Vec<Method<'a>>> {
    let mut methods = Vec::new();
    for (pivoting, suffix) in [(Pivoting::None, ""), (Pivoting::Partial, ", pivoting")] {
        let factoring = Factoring { device: &side.device, original, pivoting, check };
        let all = [factoring.ours(Order::RowMajor, None)].into_iter().chain(factoring.peers(peers)?);
        methods.extend(all.map(|method| Method { name: side.label(&method.name) + suffix, ..method }));
    }
    Ok(methods)
}

#[derive(Clone, Copy)]
struct Textbook<'a> {
    side: &'a Side,
    threads: usize,
    options: &'a Options,
}

impl<'a> Textbook<'a> {
    fn distribute<T: Float>(self, a: &Mat<T>) -> Result<Blocked<T>> {
        let grid = Grid { order: a.rows(), size: self.options.block.min(a.rows()) };
        Blocked::new(&self.side.device, a, grid, self.options.storage)
    }

    fn factor<T: Float>(self, matrix: &mut Blocked<T>) -> Result<()> {
        match self.side.gpu {
            Some(gpu) => rounds::on_gpu(&self.side.device, gpu, self.threads, matrix),
            None => rounds::on_threads(self.threads, matrix),
        }
    }

    /// One whole run of the program: allocate and fill the blocks, factor, gather and release.
    fn whole_program<T: Float>(self, a: &Mat<T>) -> Result<Mat<T>> {
        let mut matrix = self.distribute(a)?;
        self.factor(&mut matrix)?;
        matrix.gather()
    }

    fn method<T: Float>(self, a: &'a Mat<T>, other: &'a Mat<T>, check: &'a Check<T>) -> Method<'a> {
        let no_exchanges = |a: &Mat<T>| (0..a.rows()).collect::<Vec<_>>();
        let job = consuming(
            None,
            move |matrix| self.distribute(a).map(|fresh| *matrix = Some(fresh)),
            move |matrix| self.factor(matrix.as_mut().context("no matrix to factor")?),
            move |matrix| {
                let findings = check(&matrix.as_ref().context("no factors")?.gather()?, &no_exchanges(a))?;
                input::check(other, &self.whole_program(other)?, &no_exchanges(other)).context("on the other input")?;
                let start = Instant::now();
                self.whole_program(a)?;
                Ok(findings.with("ms overall", 1e3 * start.elapsed().as_secs_f64()))
            },
        );
        Method::new(
            self.side.label(&format!("rounds, {} threads", self.threads)),
            Role::Textbook,
            self.side.gpu.is_some(),
            job,
        )
    }
}
