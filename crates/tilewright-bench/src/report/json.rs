//! The report as JSON. `docs/formats.md` describes it.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::Report;

const FORMAT: &str = "tilewright-bench";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned<R> {
    format: String,
    version: u32,
    #[serde(flatten)]
    report: R,
}

impl Report {
    /// The whole report, with every sample.
    pub fn to_json(&self) -> Result<String> {
        Ok(serde_json::to_string_pretty(&Versioned { format: FORMAT.into(), version: VERSION, report: self })? + "\n")
    }

    /// Reads what any release's [`to_json`](Self::to_json) wrote.
    pub fn from_json(text: &str) -> Result<Self> {
        let Versioned { format, version, report } = serde_json::from_str::<Versioned<serde_json::Value>>(text)?;
        ensure!(format == FORMAT, "this is not a tilewright benchmark report");
        ensure!(version <= VERSION, "the report has version {version}; update tilewright to read it");
        Ok(serde_json::from_value(report)?)
    }
}
