//! One way of doing a benchmark's job.

use anyhow::{Context, Result};

use crate::report::{Findings, Role};

/// The steps of a measurement. Only [`Self::run`] is timed.
pub(crate) trait Job {
    /// Whether `run` destroys its input, so that each run needs a `reset` before it.
    fn consumes_input(&self) -> bool {
        false
    }

    fn reset(&mut self) -> Result<()> {
        Ok(())
    }

    fn run(&mut self) -> Result<()>;

    /// Here the loop is compiled for each job, so a short one is not timed with a virtual call.
    fn repeat(&mut self, runs: usize) -> Result<()> {
        (0..runs).try_for_each(|_| self.run())
    }

    /// Judges the result of the first run. An error is a failed check.
    fn check(&mut self) -> Result<Findings>;
}

pub(crate) struct Method<'a> {
    pub name: String,
    pub role: Role,
    pub on_gpu: bool,
    /// The job, or why it cannot run here.
    pub job: Result<Box<dyn Job + 'a>, String>,
}

impl<'a> Method<'a> {
    pub fn new(name: impl Into<String>, role: Role, on_gpu: bool, job: impl Job + 'a) -> Self {
        Self { name: name.into(), role, on_gpu, job: Ok(Box::new(job)) }
    }

    pub fn missing(name: impl Into<String>, role: Role, on_gpu: bool, reason: impl ToString) -> Self {
        Self { name: name.into(), role, on_gpu, job: Err(reason.to_string()) }
    }
}

/// A job that can run any number of times on one state.
pub(crate) fn repeatable<S>(
    state: S,
    run: impl FnMut(&mut S) -> Result<()>,
    check: impl FnMut(&S) -> Result<Findings>,
) -> impl Job {
    Closures { state, reset: None::<fn(&mut S) -> Result<()>>, run, check }
}

/// A job whose state must be restored before each run.
pub(crate) fn consuming<S>(
    state: S,
    reset: impl FnMut(&mut S) -> Result<()>,
    run: impl FnMut(&mut S) -> Result<()>,
    check: impl FnMut(&S) -> Result<Findings>,
) -> impl Job {
    Closures { state, reset: Some(reset), run, check }
}

/// A job that returns its result. It is timed one call at a time, as a peer that overwrites its input must be.
pub(crate) fn producing<R>(
    mut run: impl FnMut() -> Result<R>,
    mut check: impl FnMut(&R) -> Result<Findings>,
) -> impl Job {
    let forget = |result: &mut Option<R>| {
        *result = None;
        Ok(())
    };
    consuming(
        None,
        forget,
        move |result| run().map(|new| *result = Some(new)),
        move |result| check(result.as_ref().context("no result")?),
    )
}

struct Closures<S, Reset, Run, Check> {
    state: S,
    reset: Option<Reset>,
    run: Run,
    check: Check,
}

impl<S, Reset, Run, Check> Job for Closures<S, Reset, Run, Check>
where
    Reset: FnMut(&mut S) -> Result<()>,
    Run: FnMut(&mut S) -> Result<()>,
    Check: FnMut(&S) -> Result<Findings>,
{
    fn consumes_input(&self) -> bool {
        self.reset.is_some()
    }

    fn reset(&mut self) -> Result<()> {
        self.reset.as_mut().map_or(Ok(()), |reset| reset(&mut self.state))
    }

    fn run(&mut self) -> Result<()> {
        (self.run)(&mut self.state)
    }

    fn check(&mut self) -> Result<Findings> {
        (self.check)(&self.state)
    }
}
