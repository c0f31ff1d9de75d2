//! Runs the methods of a comparison by turns, so that drift in clocks and load falls on all of them alike.

use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use tilewright::Device;
use tilewright::internal::{Gpu, gpu_of};

use crate::method::{Job, Method};
use crate::peers::Peers;
use crate::report::{Comparison, Machine, Outcome, Problem, Report, Row};
use crate::timing::time;

/// OpenBLAS's threads spin for about this long after a call, which would take cores from the next method.
const CPU_SETTLING: Duration = Duration::from_millis(120);

/// A CPU run that takes longer than this needs no warm-up, and is timed once.
const LONG_SECONDS: f64 = 2.0;

/// How long to measure.
#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Effort {
    /// Use small sizes and few samples, to see that everything works
    #[arg(long, global = true)]
    pub quick: bool,
    /// Timed samples for each method [default: 9, or 3 with --quick]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub samples: Option<u32>,
    /// Milliseconds that a sample should last. Long ones show a GPU at its power limit [default: 100, or 2 with --quick]
    #[arg(long, global = true, value_name = "MS")]
    pub sample_time: Option<u32>,
}

/// How often each method of a comparison runs.
#[derive(Clone, Copy)]
pub(crate) struct Schedule {
    pub samples: usize,
    /// Runs in one sample on the GPU, or `None` for as many as fill the sample time.
    pub gpu_runs: Option<usize>,
}

type OnResult<'a> = dyn FnMut(&Comparison) -> Result<()> + 'a;

/// Collects comparisons on one device into a [`Report`].
pub struct Runner<'a> {
    pub(crate) device: Device,
    pub(crate) gpu: Option<&'static Gpu>,
    pub(crate) threads: usize,
    pub(crate) effort: Effort,
    pub(crate) peers: std::rc::Rc<Peers>,
    report: Report,
    on_result: Box<OnResult<'a>>,
}

/// A method that has passed its check.
struct Entrant<'a> {
    row: usize,
    gpu: Option<&'static Gpu>,
    job: Box<dyn Job + 'a>,
    runs: usize,
}

impl Entrant<'_> {
    fn sample(&mut self) -> Result<f64> {
        if !self.job.consumes_input() {
            return Ok(time(self.gpu, || self.job.repeat(self.runs))? / self.runs as f64);
        }
        let mut total = 0.0;
        for _ in 0..self.runs {
            self.job.reset()?;
            total += time(self.gpu, || self.job.run())?;
        }
        Ok(total / self.runs as f64)
    }
}

impl<'a> Runner<'a> {
    /// Measures on `device`, which for `auto` means the GPU if one can be used. `on_result` sees each comparison as
    /// soon as it is done.
    pub fn new(device: Device, effort: Effort, on_result: impl FnMut(&Comparison) -> Result<()> + 'a) -> Result<Self> {
        let (gpu, info) = (gpu_of(&device)?, device.system_info()?);
        let report = Report::new(Machine::describe(&info, gpu));
        let peers = Peers::new(gpu, info.threads).into();
        Ok(Self { device, gpu, threads: info.threads, effort, peers, report, on_result: Box::new(on_result) })
    }

    /// Measures the ceilings of each device that has been used.
    pub fn measure_ceilings(&mut self) -> Result<()> {
        for on_gpu in [true, false] {
            let mut rows = self.report.comparisons.iter().flat_map(|comparison| &comparison.rows);
            if rows.any(|row| row.on_gpu == on_gpu && row.median().is_some()) {
                let ceilings = crate::ceiling::measure(self, on_gpu)?;
                self.report.ceilings.extend(ceilings);
            }
        }
        Ok(())
    }

    /// Whether it was asked to be quick, and has a GPU.
    pub fn is_quick_on_gpu(&self) -> bool {
        self.effort.quick && self.gpu.is_some()
    }

    /// All that was measured.
    pub fn finish(mut self) -> Report {
        self.report.machine.libraries.extend(self.peers.versions());
        self.report
    }

    pub(crate) fn schedule(&self) -> Schedule {
        Schedule {
            samples: self.effort.samples.unwrap_or(if self.effort.quick { 3 } else { 9 }) as usize,
            gpu_runs: None,
        }
    }

    pub(crate) fn compare(&mut self, problem: Problem, methods: Vec<Method>) -> Result<()> {
        let comparison = self.measure(problem, methods, self.schedule())?;
        self.record(comparison)
    }

    pub(crate) fn record(&mut self, comparison: Comparison) -> Result<()> {
        (self.on_result)(&comparison)?;
        self.report.comparisons.push(comparison);
        Ok(())
    }

    pub(crate) fn measure(&self, problem: Problem, methods: Vec<Method>, schedule: Schedule) -> Result<Comparison> {
        let style = ProgressStyle::with_template("{prefix} {bar:30} {elapsed} {msg}")?;
        let progress = ProgressBar::new((methods.len() * (schedule.samples + 1)) as u64).with_style(style);
        let progress = progress.with_prefix(problem.to_string()).with_finish(indicatif::ProgressFinish::AndClear);
        progress.enable_steady_tick(Duration::from_millis(500));
        let (mut rows, mut entrants) = (Vec::new(), Vec::new());
        for Method { name, role, on_gpu, job } in methods {
            progress.set_message(name.clone());
            let outcome = match job {
                Err(reason) => Outcome::Missing { reason },
                Ok(job) => {
                    if !on_gpu {
                        self.settle();
                    }
                    let mut entrant = Entrant { row: rows.len(), gpu: self.gpu.filter(|_| on_gpu), job, runs: 1 };
                    let outcome = self.warm_up(&mut entrant, schedule)?;
                    let needs_samples = matches!(&outcome, Outcome::Passed { seconds, .. } if seconds.is_empty());
                    entrants.extend(needs_samples.then_some(entrant));
                    outcome
                }
            };
            rows.push(Row { method: name, role, on_gpu, outcome });
            progress.inc(1);
        }
        for _ in 0..schedule.samples {
            for entrant in &mut entrants {
                progress.set_message(rows[entrant.row].method.clone());
                if entrant.gpu.is_none() {
                    self.settle();
                    // Threads that slept through the last method may share a core for a while after they wake.
                    if self.threads > 1 && entrant.runs > 1 {
                        entrant.sample()?;
                    }
                }
                if let Outcome::Passed { seconds, .. } = &mut rows[entrant.row].outcome {
                    seconds.push(entrant.sample()?);
                }
                progress.inc(1);
            }
            entrants.reverse();
        }
        Ok(Comparison { problem, rows })
    }

    /// Every CPU method starts from idle cores.
    pub(crate) fn settle(&self) {
        if self.threads > 1 && self.peers.has_spinning_threads() {
            std::thread::sleep(CPU_SETTLING);
        }
    }

    /// Runs a job once, checks its result, and finds how many runs make a sample long enough to time well.
    fn warm_up(&self, entrant: &mut Entrant, schedule: Schedule) -> Result<Outcome> {
        const MOST_RUNS: f64 = 1e5;
        let (first, findings) = match entrant.sample().and_then(|first| Ok((first, entrant.job.check()?))) {
            Ok(checked) => checked,
            Err(mismatch) => return Ok(Outcome::Failed { mismatches: format!("{mismatch:#}") }),
        };
        if entrant.gpu.is_none() && first > LONG_SECONDS {
            return Ok(Outcome::Passed { seconds: vec![first], runs_per_sample: 1, findings });
        }
        let sample_seconds =
            f64::from(self.effort.sample_time.unwrap_or(if self.effort.quick { 2 } else { 100 })) / 1e3;
        if let Some(runs) = entrant.gpu.and(schedule.gpu_runs) {
            entrant.runs = runs;
        } else if entrant.gpu.is_some() || first < sample_seconds {
            // The first run may have compiled kernels, and the second still meets cold caches.
            for _ in 0..2 {
                let each = entrant.sample()?;
                entrant.runs = (sample_seconds / each).clamp(1.0, MOST_RUNS) as usize;
                if each > sample_seconds {
                    break;
                }
            }
        }
        Ok(Outcome::Passed { seconds: Vec::new(), runs_per_sample: entrant.runs, findings })
    }
}
