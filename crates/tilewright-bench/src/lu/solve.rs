//! Solving and inverting from the factors, and the mixed-precision solve.

use anyhow::{Result, ensure};
use tilewright::{DType, DeviceMat, Mat, Order, Pivoting, Refined, Scalar};
use tilewright_conformance::data::{Random, identity};
use tilewright_conformance::reference::lu::{THRESHOLD, backward_error};

use super::{Options, problem};
use crate::Runner;
use crate::host::restore;
use crate::method::{Job, Method, consuming, producing};
use crate::peers::{PeerLu, Peers};
use crate::report::{Findings, Problem, Role, Work};

/// A random system, on the host and on the device.
struct System<T: Scalar> {
    a: Mat<T>,
    b: Mat<T>,
    resident_a: DeviceMat<T>,
    resident_b: DeviceMat<T>,
}

impl<T: Scalar> System<T> {
    fn new(runner: &Runner, options: &Options, n: usize, sides: usize) -> Result<Self> {
        let (a, b) = (Random::new(1).normal::<T>(n, n)?, Random::new(3).normal::<T>(n, sides)?);
        let put = |matrix: &Mat<T>| runner.device.upload(matrix)?.view().to_mat(options.order());
        Ok(Self { resident_a: put(&a)?, resident_b: put(&b)?, a, b })
    }

    /// Judges the first, the middle and the last solution.
    fn check(&self, x: &DeviceMat<T>, limit: f64) -> Result<Findings> {
        let (x, last) = (x.download()?, self.b.cols() - 1);
        let mut worst = 0f64;
        for side in (0..=last).filter(|&side| [0, last / 2, last].contains(&side)) {
            let error = backward_error(self.a.view(), &x, &self.b, side)?;
            ensure!(error <= limit, "right side {side} has a backward error of {error:.3e} √n·u");
            worst = worst.max(error);
        }
        Ok(Findings::default().with("backward error", worst))
    }

    /// Our method, then one for each peer, which gets the factors that it has made.
    fn methods<'a>(
        &'a self,
        runner: &Runner,
        peers: &'a Peers,
        ours: impl Job + 'a,
        theirs: impl Fn(PeerLu<'a, T>) -> Result<Box<dyn Job + 'a>>,
    ) -> Result<Vec<Method<'a>>> {
        let on_gpu = runner.gpu.is_some();
        let mut methods = vec![Method::new("tilewright", Role::Ours, on_gpu, ours)];
        for (name, lapack) in peers.all_lapack::<T>(on_gpu) {
            let job = match lapack {
                Ok(lapack) => {
                    let mut lu = PeerLu::new(lapack, &runner.device, self.resident_a.view(), self.b.cols())?;
                    lu.factor(Pivoting::Partial)?;
                    Ok(theirs(lu)?)
                }
                Err(reason) => Err(reason.clone()),
            };
            methods.push(Method { name: name.into(), role: Role::Peer, on_gpu, job });
        }
        Ok(methods)
    }

    /// A peer's solve. If it `factors_too`, it does so again in the timed call.
    fn peer_solve<'a>(&'a self, lu: PeerLu<'a, T>, factors_too: bool) -> Result<Box<dyn Job + 'a>> {
        let job = consuming(
            (lu, self.resident_b.view().to_mat(Order::ColMajor)?),
            move |(lu, x)| {
                restore(self.resident_b.view(), x)?;
                if factors_too { lu.reset(self.resident_a.view()) } else { Ok(()) }
            },
            move |(lu, x)| {
                if factors_too {
                    lu.factor(Pivoting::Partial)?;
                }
                lu.solve(x)
            },
            |(_, x)| self.check(x, THRESHOLD),
        );
        Ok(Box::new(job))
    }
}

pub(super) fn compare<T: Scalar>(runner: &mut Runner, options: &Options, n: usize, sides: usize) -> Result<()> {
    let (system, peers) = (System::<T>::new(runner, options, n, sides)?, runner.peers.clone());
    let lu = runner.device.lu(&system.resident_a)?;
    let job = producing(|| Ok(lu.solve(&system.resident_b)?), |x| system.check(x, THRESHOLD));
    let methods = system.methods(runner, &peers, job, |lu| system.peer_solve(lu, false))?;
    let (shape, work) = (format!("{n}×{n}×{sides}"), Work::multiply_adds(T::DTYPE, (n as f64).powi(2) * sides as f64));
    runner.compare(Problem { shape, work, ..problem("solve", T::DTYPE, n, options.variant()) }, methods)
}

pub(super) fn compare_inverses<T: Scalar>(runner: &mut Runner, options: &Options, n: usize) -> Result<()> {
    let (system, peers, b) = (System::<T>::new(runner, options, n, 1)?, runner.peers.clone(), identity(n, 1.0)?);
    let system = System { resident_b: runner.device.upload(&b)?, b, ..system };
    let check = |x: &DeviceMat<T>| system.check(x, THRESHOLD * (n as f64).sqrt());
    let lu = runner.device.lu(&system.resident_a)?;
    let methods = system.methods(runner, &peers, producing(|| Ok(lu.inverse()?), check), |lu| {
        let x = system.resident_b.view().to_mat(Order::ColMajor)?;
        // cuSOLVER has no inverse, so it solves for the identity.
        if x.cuda_stream().is_some() {
            return system.peer_solve(lu, false);
        }
        let reset = |(lu, x): &mut (PeerLu<T>, DeviceMat<T>)| restore(lu.factors().view(), x);
        Ok(Box::new(consuming((lu, x), reset, |(lu, x)| lu.invert(x), move |(_, x)| check(x))))
    })?;
    let work = Work::multiply_adds(T::DTYPE, 2.0 / 3.0 * (n as f64).powi(3));
    runner.compare(Problem { work, ..problem("inverse", T::DTYPE, n, options.variant()) }, methods)
}

pub(super) fn compare_refined(runner: &mut Runner, options: &Options, n: usize) -> Result<()> {
    let (system, peers) = (System::<f64>::new(runner, options, n, options.solve.unwrap_or(1))?, runner.peers.clone());
    let device = runner.device.clone();
    let job = producing(
        || Ok(device.solve_refined(&system.resident_a, &system.resident_b)?),
        |Refined { solution, steps, fallback, .. }| {
            // This residual is rounded differently from the library's own.
            let findings = system.check(solution, if fallback.is_some() { THRESHOLD } else { 1.5 })?;
            Ok(findings.with("steps", *steps as f64).with("fallbacks", f64::from(fallback.is_some())))
        },
    );
    let methods = system.methods(runner, &peers, job, |lu| system.peer_solve(lu, true))?;
    runner.compare(problem("refine", DType::F64, n, options.variant()), methods)
}
