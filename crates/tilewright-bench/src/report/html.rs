//! The report as one page that needs no other file. `maud` escapes all text, and `plotters` that of the charts.

use anyhow::Result;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::table::figure;
use super::{Comparison, Outcome, Report, chart, timeline};

const STYLE: &str = "\
body { font: 15px/1.45 system-ui, sans-serif; color: #1c1c1c; background: #fff; max-width: 70rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 2.5rem; font-size: 1.2rem }
h3 { margin: 1.5rem 0 .3rem; font-size: 1rem }
svg { max-width: 100%; height: auto }
table { border-collapse: collapse; width: 100% }
th, td { padding: .2rem .6rem; text-align: left; vertical-align: top }
thead th { border-bottom: 1px solid #888 }
tbody { border-bottom: 1px solid #ddd }
tbody th, .method { font-weight: normal; white-space: nowrap }
.number { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums }
.missing { color: #666 }
.failed { color: #b00020; font-weight: bold }";

impl Report {
    /// A page with each workload's chart and table.
    pub fn to_html(&self) -> Result<String> {
        let same_series = |a: &Comparison, b: &Comparison| {
            let (a, b) = (&a.problem, &b.problem);
            (&a.workload, &a.dtype, &a.variant) == (&b.workload, &b.dtype, &b.variant)
        };
        let sections: Vec<Markup> =
            self.comparisons.chunk_by(same_series).map(|series| self.section(series)).collect::<Result<_>>()?;
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { "tilewright benchmark" }
                    style { (PreEscaped(STYLE)) }
                }
                body {
                    h1 { "tilewright benchmark" }
                    p { (self.machine) }
                    p {
                        "Methods ran by turns, and each result was checked before it was timed. A time is the median of \
                         its samples, with half their interquartile range. A speed-up is over the row marked 1.00× on \
                         the same device."
                    }
                    @for section in sections { (section) }
                    h2 { "Measured ceilings" }
                    p {
                        "Arithmetic with no memory traffic, and a copy of data that is too large for the caches. A \
                         method passes 100% if its data fits in a cache, or if it uses other units than those named."
                    }
                    ul {
                        @for ceiling in &self.ceilings {
                            li {
                                (if ceiling.on_gpu { "GPU " } else { "CPU " }) (ceiling.name)
                                @if let Some(dtype) = &ceiling.dtype { ", " (dtype) }
                                ": " (figure(ceiling.rate)) (if ceiling.dtype.is_some() { " GFLOP/s" } else { " GB/s" })
                            }
                        }
                    }
                }
            }
        };
        Ok(page.into_string())
    }

    fn section(&self, series: &[Comparison]) -> Result<Markup> {
        let (first, problem) = (&series[0], &series[0].problem);
        let chart = match series {
            [single] => chart::bars(single)?,
            _ => Some(chart::lines(series, first.rows.first().and_then(|row| self.ceiling(problem, row)))?),
        };
        Ok(html! {
            h2 { (problem.workload) " " (problem.dtype) " " (problem.variant) }
            @if let Some(svg) = chart { (PreEscaped(svg)) }
            table {
                thead { tr {
                    th { "size" } th { "method" }
                    @for title in ["time", "spread", "speed", "speed-up", "of ceiling"] { th.number { (title) } }
                    th { "check" }
                } }
                @for comparison in series { (self.rows(comparison)) }
            }
            @for (comparison, row) in series.iter().flat_map(|comparison| comparison.rows.iter().map(move |row| (comparison, row))) {
                @if let Outcome::Passed { findings, .. } = &row.outcome {
                    @if !findings.timeline.is_empty() {
                        h3 { "Timeline of " (row.method) ", " (comparison.problem.shape) }
                        (timeline::draw(&findings.timeline))
                    }
                }
            }
        })
    }

    fn rows(&self, comparison: &Comparison) -> Markup {
        let share = |row| Some(100.0 * comparison.rate(row)? / self.ceiling(&comparison.problem, row)?.rate);
        html! {
            tbody {
                @for (index, row) in comparison.rows.iter().enumerate() {
                    tr.missing[matches!(row.outcome, Outcome::Missing { .. })].failed[matches!(row.outcome, Outcome::Failed { .. })] {
                        th { @if index == 0 { (comparison.problem.shape) } }
                        td.method { (row.method) }
                        @for cell in comparison.cells(row) { td.number { (cell) } }
                        td.number { @if let Some(share) = share(row) { (format!("{share:.1}%")) } }
                        td { (row.outcome) }
                    }
                }
            }
        }
    }
}
