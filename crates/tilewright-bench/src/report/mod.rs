//! What a benchmark found.

mod chart;
mod html;
mod json;
mod machine;
mod table;
mod timeline;

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use tilewright::{Element, Mat};

pub use machine::Machine;
pub use timeline::Interval;

/// What a method's check found, beside the verdict.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Findings {
    /// Errors, residuals and other times, by name.
    pub figures: BTreeMap<String, f64>,
    /// The result's first values, if they were asked for.
    pub first_values: Vec<String>,
    /// What the host and each stream did in one run, if that was traced.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub timeline: Vec<Interval>,
}

impl Findings {
    /// JSON cannot hold a figure that is not finite, so such a one is left out.
    pub(crate) fn with(mut self, name: &str, value: f64) -> Self {
        self.figures.extend(value.is_finite().then(|| (name.into(), value)));
        self
    }

    pub(crate) fn showing<T: Element>(self, result: &Mat<T>, count: usize) -> Self {
        Self { first_values: result.view().iter().take(count).map(|value| format!("{value:?}")).collect(), ..self }
    }
}

/// The most that one device was measured to do.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Ceiling {
    /// What was run.
    pub name: String,
    /// Whether it is the GPU's.
    pub on_gpu: bool,
    /// The type of the arithmetic, or `None` for a copy.
    pub dtype: Option<String>,
    /// GFLOP/s, or for a copy GB/s read plus written.
    pub rate: f64,
}

/// One run of the benchmark.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// Where it ran.
    pub machine: Machine,
    /// The hardware's limits, if they were measured.
    pub ceilings: Vec<Ceiling>,
    /// What it measured, in order.
    pub comparisons: Vec<Comparison>,
}

/// Several methods on one problem.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    /// The problem.
    #[serde(flatten)]
    pub problem: Problem,
    /// One row for each method.
    pub rows: Vec<Row>,
}

/// What was computed.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    /// Such as `gemm`.
    pub workload: String,
    /// The element type.
    pub dtype: String,
    /// The settings other than the size, such as which operands are transposed.
    pub variant: String,
    /// The size in words, such as `2000×500×2000`.
    pub shape: String,
    /// The size as one number: the order of a cube or square of equal work, or a window's width.
    pub size: f64,
    /// The work in one run.
    pub work: Work,
}

/// The amount that a rate is counted in.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    /// Floating-point operations.
    Flops(f64),
    /// Bytes read plus bytes written.
    Bytes(f64),
}

/// One method's result.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    /// The method's name.
    pub method: String,
    /// Whose it is.
    pub role: Role,
    /// Whether it runs on the GPU.
    pub on_gpu: bool,
    /// How it went.
    #[serde(flatten)]
    pub outcome: Outcome,
}

/// Whose a method is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// The library's tuned path.
    Ours,
    /// A vendor's library, or a plain copy.
    Peer,
    /// A method from a textbook.
    Textbook,
}

/// How a method's measurement went. Only a result that passed its check has times.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub enum Outcome {
    /// The result was right.
    Passed {
        /// Each sample's mean time for one run.
        seconds: Vec<f64>,
        /// The runs that each sample is the mean of.
        runs_per_sample: usize,
        /// What the check measured.
        #[serde(flatten)]
        findings: Findings,
    },
    /// The result was wrong.
    Failed {
        /// Where, and by how much.
        mismatches: String,
    },
    /// The method could not run here.
    Missing {
        /// Why not.
        reason: String,
    },
}

impl Report {
    pub(crate) fn new(machine: Machine) -> Self {
        Self { machine, ceilings: Vec::new(), comparisons: Vec::new() }
    }

    /// The limit that applies to `row`.
    pub fn ceiling(&self, problem: &Problem, row: &Row) -> Option<&Ceiling> {
        let dtype = matches!(problem.work, Work::Flops(_)).then_some(&problem.dtype);
        self.ceilings.iter().find(|ceiling| ceiling.on_gpu == row.on_gpu && ceiling.dtype.as_ref() == dtype)
    }

    /// The comparison in which tilewright does worst against its baseline, and its speed-up there.
    pub fn worst(&self) -> Option<(&Problem, f64)> {
        let speed_ups = self.comparisons.iter().flat_map(|comparison| {
            let ours = comparison.rows.iter().filter(|row| row.role == Role::Ours);
            ours.filter_map(|row| Some((&comparison.problem, comparison.speed_up(row)?)))
        });
        speed_ups.min_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// The number of methods whose result was wrong.
    pub fn failures(&self) -> usize {
        let rows = self.comparisons.iter().flat_map(|comparison| &comparison.rows);
        rows.filter(|row| matches!(row.outcome, Outcome::Failed { .. })).count()
    }
}

impl Comparison {
    /// The row that `row` is measured against: on its own device, the first textbook method, or else the fastest peer.
    pub fn baseline(&self, row: &Row) -> Option<&Row> {
        let rivals = self.rows.iter().filter(|other| other.on_gpu == row.on_gpu);
        let timed = |role| {
            rivals.clone().filter(move |other| other.role == role).filter_map(|other| Some((other, other.median()?)))
        };
        let baseline = timed(Role::Textbook).next().or_else(|| timed(Role::Peer).min_by(|a, b| a.1.total_cmp(&b.1)));
        baseline.map(|(other, _)| other)
    }

    /// How many times faster `row` is than its [baseline](Self::baseline).
    pub fn speed_up(&self, row: &Row) -> Option<f64> {
        Some(self.baseline(row)?.median()? / row.median()?)
    }

    /// GFLOP/s or GB/s.
    pub fn rate(&self, row: &Row) -> Option<f64> {
        Some(self.problem.work.amount() / row.median()? / 1e9)
    }
}

impl Work {
    /// A complex multiply-add counts as eight operations, as in LAPACK.
    pub(crate) fn multiply_adds(dtype: tilewright::DType, count: f64) -> Self {
        Self::Flops(count * if dtype.is_complex() { 8.0 } else { 2.0 })
    }

    pub(crate) fn amount(self) -> f64 {
        let (Self::Flops(amount) | Self::Bytes(amount)) = self;
        amount
    }

    /// The unit of [`Comparison::rate`].
    pub fn unit(self) -> &'static str {
        match self {
            Self::Flops(_) => "GFLOP/s",
            Self::Bytes(_) => "GB/s",
        }
    }
}

impl Row {
    fn sorted_samples(&self) -> Vec<f64> {
        let Outcome::Passed { seconds, .. } = &self.outcome else { return Vec::new() };
        let mut sorted = seconds.clone();
        sorted.sort_by(f64::total_cmp);
        sorted
    }

    pub(crate) fn add_figure(&mut self, name: &str, value: Option<f64>) {
        if let (Outcome::Passed { findings, .. }, Some(value)) = (&mut self.outcome, value) {
            findings.figures.insert(name.into(), value);
        }
    }

    /// The mean time without the fastest and the slowest sample, if there are at least three.
    pub fn trimmed_mean(&self) -> Option<f64> {
        match &self.sorted_samples()[..] {
            [_, middle @ .., _] if !middle.is_empty() => Some(middle.iter().sum::<f64>() / middle.len() as f64),
            _ => None,
        }
    }

    /// The value below which `share` of the samples lie.
    fn quantile(&self, share: f64) -> Option<f64> {
        let sorted = self.sorted_samples();
        let place = share * sorted.len().checked_sub(1)? as f64;
        let (below, above) = (sorted[place.floor() as usize], sorted[place.ceil() as usize]);
        Some(below + (above - below) * place.fract())
    }

    /// The median time in seconds.
    pub fn median(&self) -> Option<f64> {
        self.quantile(0.5)
    }

    /// Half the interquartile range, as a share of the median. One sample has none.
    pub fn spread(&self) -> Option<f64> {
        let spread = (self.quantile(0.75)? - self.quantile(0.25)?) / 2.0 / self.median()?;
        (self.sorted_samples().len() > 1).then_some(spread)
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str([&*self.workload, &self.dtype, &self.shape, &self.variant].join(" ").trim_end())
    }
}
