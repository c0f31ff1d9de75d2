//! The factorisation of one matrix.

use anyhow::{Context, Result};
use tilewright::{Device, DeviceMat, Lu, LuOptions, Mat, Order, Pivoting, Resident, Scalar};
use tilewright_conformance::data::{Random, phased};
use tilewright_conformance::realistic::kernel_matrix;
use tilewright_conformance::reference::lu::{check_multipliers, probe_factors};

use super::{Options, problem};
use crate::Runner;
use crate::method::{Method, consuming};
use crate::peers::{Lapack, PeerLu, Peers};
use crate::report::{Findings, Role};

pub(super) fn compare<T: Scalar>(runner: &mut Runner, options: &Options, n: usize) -> Result<()> {
    let mut a = if options.kernel { phased(&kernel_matrix(n)?)? } else { Random::new(1).normal::<T>(n, n)? };
    if options.no_pivot {
        (0..n).for_each(|i| a[(i, i)] += T::nearest(2.0 * n as f64));
    }
    let check = |factors: &Mat<T>, pivots: &[usize]| {
        let factors = factors.view().to_mat(Order::RowMajor)?;
        check_multipliers(&factors)?;
        Ok(Findings::default().with("residual ratio", probe_factors(&a, &factors, pivots)?))
    };
    let (device, peers) = (runner.device.clone(), runner.peers.clone());
    let original = device.upload(&a)?;
    let pivoting = if options.no_pivot { Pivoting::None } else { Pivoting::Partial };
    let factoring = Factoring { device: &device, original: &original, pivoting, check: &check };
    let mut methods = vec![factoring.ours(options.order(), options.block)];
    methods.extend(factoring.peers(&peers)?);
    runner.compare(problem("lu", T::DTYPE, n, options.variant()), methods)
}

/// Judges packed factors and their pivots, counted from 0.
pub(crate) type Check<'a, T> = dyn Fn(&Mat<T>, &[usize]) -> Result<Findings> + 'a;

/// A square matrix on a device, which each method factors a fresh copy of.
#[derive(Clone, Copy)]
pub(crate) struct Factoring<'a, T: Scalar> {
    pub device: &'a Device,
    pub original: &'a DeviceMat<T>,
    pub pivoting: Pivoting,
    pub check: &'a Check<'a, T>,
}

impl<'a, T: Scalar> Factoring<'a, T> {
    fn on_gpu(self) -> bool {
        self.original.cuda_stream().is_some()
    }

    pub fn ours(self, order: Order, block: Option<usize>) -> Method<'a> {
        let options = LuOptions::new().pivoting(self.pivoting);
        let options = block.map_or(options, |block| options.block(block));
        let job = consuming(
            (None::<DeviceMat<T>>, None::<Lu<T, Resident>>),
            move |(matrix, lu)| {
                *lu = None;
                let fresh = matrix.insert(self.original.view().to_mat(order)?);
                // As for the peers, the matrix is then in this thread's cache.
                if self.on_gpu() { Ok(()) } else { crate::host::restore(self.original.view(), fresh) }
            },
            move |(matrix, lu)| {
                *lu = Some(self.device.lu_with(matrix.take().context("no matrix to factor")?, options)?);
                Ok(())
            },
            move |(_, lu)| {
                let lu = lu.as_ref().context("no factors")?;
                (self.check)(&lu.factors()?.download()?, lu.pivots())
            },
        );
        Method::new("tilewright", Role::Ours, self.on_gpu(), job)
    }

    pub fn peers(self, peers: &'a Peers) -> Result<Vec<Method<'a>>> {
        peers.all_lapack::<T>(self.on_gpu()).into_iter().map(|(name, lapack)| self.peer(name, lapack)).collect()
    }

    fn peer(self, name: &str, lapack: Result<Lapack<'a>, &String>) -> Result<Method<'a>> {
        let lapack = match lapack {
            Ok(_) if self.pivoting == Pivoting::None && !self.on_gpu() => Err("it has no LU without pivoting"),
            found => found.map_err(String::as_str),
        };
        let job = match lapack {
            Ok(lapack) => consuming(
                PeerLu::new(lapack, self.device, self.original.view(), 0)?,
                move |lu| lu.reset(self.original.view()),
                move |lu| lu.factor(self.pivoting),
                move |lu| (self.check)(&lu.factors().download()?, &lu.pivots()?),
            ),
            Err(reason) => return Ok(Method::missing(name, Role::Peer, self.on_gpu(), reason)),
        };
        Ok(Method::new(name, Role::Peer, self.on_gpu(), job))
    }
}
