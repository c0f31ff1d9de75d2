//! What a benchmark found.

mod machine;
mod table;

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

pub use machine::Machine;

/// Figures beside the time, by name: errors, residuals and the like.
pub type Findings = BTreeMap<String, f64>;

/// One run of the benchmark.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// Where it ran.
    pub machine: Machine,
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
        Self { machine, comparisons: Vec::new() }
    }

    /// The number of methods whose result was wrong.
    pub fn failures(&self) -> usize {
        let rows = self.comparisons.iter().flat_map(|comparison| &comparison.rows);
        rows.filter(|row| matches!(row.outcome, Outcome::Failed { .. })).count()
    }
}

impl Comparison {
    /// The row that `row` is measured against: the first textbook method on its device, or else the fastest peer.
    pub fn baseline(&self, row: &Row) -> Option<&Row> {
        let timed = |role| self.rows.iter().filter(move |other| other.role == role && other.median().is_some());
        let textbook = timed(Role::Textbook).find(|other| other.on_gpu == row.on_gpu);
        textbook.or_else(|| {
            timed(Role::Peer).min_by(|a, b| a.median().partial_cmp(&b.median()).expect("times are numbers"))
        })
    }

    /// How many times faster `row` is than its [baseline](Self::baseline).
    pub fn speed_up(&self, row: &Row) -> Option<f64> {
        Some(self.baseline(row)?.median()? / row.median()?)
    }

    /// GFLOP/s or GB/s.
    pub fn rate(&self, row: &Row) -> Option<f64> {
        let (Work::Flops(amount) | Work::Bytes(amount)) = self.problem.work;
        Some(amount / row.median()? / 1e9)
    }
}

impl Work {
    /// The unit of [`Comparison::rate`].
    pub fn unit(self) -> &'static str {
        match self {
            Self::Flops(_) => "GFLOP/s",
            Self::Bytes(_) => "GB/s",
        }
    }
}

impl Row {
    /// The value below which `share` of the samples lie.
    fn quantile(&self, share: f64) -> Option<f64> {
        let Outcome::Passed { seconds, .. } = &self.outcome else { return None };
        let mut sorted = seconds.clone();
        sorted.sort_by(f64::total_cmp);
        let place = share * sorted.len().checked_sub(1)? as f64;
        let (below, above) = (sorted[place.floor() as usize], sorted[place.ceil() as usize]);
        Some(below + (above - below) * place.fract())
    }

    /// The median time in seconds.
    pub fn median(&self) -> Option<f64> {
        self.quantile(0.5)
    }

    /// Half the interquartile range, as a share of the median.
    pub fn spread(&self) -> Option<f64> {
        Some((self.quantile(0.75)? - self.quantile(0.25)?) / 2.0 / self.median()?)
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str([&*self.workload, &self.dtype, &self.shape, &self.variant].join(" ").trim_end())
    }
}
