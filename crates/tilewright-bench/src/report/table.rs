//! A comparison as lines of text.

use std::fmt;

use super::{Comparison, Outcome, Row};

/// `value` to four significant digits, or in full if it is a whole number.
pub(super) fn figure(value: f64) -> String {
    match value.abs() {
        _ if value.fract() == 0.0 && value.abs() < 1e15 => format!("{value:.0}"),
        magnitude if (1e-2..1e7).contains(&magnitude) => {
            format!("{value:.*}", (3 - magnitude.log10().floor() as i32).max(0) as usize)
        }
        _ => format!("{value:.2e}"),
    }
}

fn duration(seconds: f64) -> String {
    let (scale, unit) =
        [(1.0, "s"), (1e-3, "ms")].into_iter().find(|&(scale, _)| seconds >= scale).unwrap_or((1e-6, "µs"));
    format!("{} {unit}", figure(seconds / scale))
}

impl Comparison {
    /// The time, its spread, the rate and the speed-up. They are empty for a row that was not timed.
    pub(super) fn cells(&self, row: &Row) -> [String; 4] {
        [
            row.median().map(duration),
            row.spread().map(|spread| format!("±{:.1}%", 100.0 * spread)),
            self.rate(row).map(|rate| format!("{} {}", figure(rate), self.problem.work.unit())),
            self.speed_up(row).map(|ratio| format!("{ratio:.2}×")),
        ]
        .map(Option::unwrap_or_default)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Passed { findings, .. } => {
                f.write_str("ok")?;
                for (name, &value) in &findings.figures {
                    // A logarithm's digits after the point are the ones that matter.
                    let text = if name.starts_with("log") { format!("{value:.3}") } else { figure(value) };
                    if name.starts_with("ms ") { write!(f, "; {text} {name}") } else { write!(f, "; {name} {text}") }?;
                }
                if findings.first_values.is_empty() {
                    Ok(())
                } else {
                    write!(f, "; starts {}", findings.first_values.join(" "))
                }
            }
            Self::Failed { mismatches } => write!(f, "FAILED: {mismatches}"),
            Self::Missing { reason } => write!(f, "missing: {reason}"),
        }
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.problem)?;
        let width = self.rows.iter().map(|row| row.method.chars().count()).max().unwrap_or(0);
        for row in &self.rows {
            write!(f, "  {:width$}  ", row.method)?;
            if row.median().is_some() {
                let [time, spread, rate, speed_up] = self.cells(row);
                write!(f, "{time:>9} {spread:<7} {rate:>15} {speed_up:>8}  ")?;
            }
            writeln!(f, "{}", row.outcome)?;
        }
        Ok(())
    }
}
