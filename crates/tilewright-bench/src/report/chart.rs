//! The report's charts, as SVG.

use anyhow::Result;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::table::figure;
use super::{Ceiling, Comparison, Role};

const WIDTH: u32 = 860;
const FONT: (&str, u32) = ("sans-serif", 16);
const GRID: RGBColor = RGBColor(228, 228, 228);
const CEILING: RGBColor = RGBColor(90, 90, 90);

/// From Okabe and Ito's palette, which stays distinct with colour blindness.
fn colour(role: Role) -> RGBColor {
    match role {
        Role::Ours => RGBColor(0, 114, 178),
        Role::Peer => RGBColor(230, 159, 0),
        Role::Textbook => RGBColor(0, 158, 115),
    }
}

/// Speed against size: one line for each method of `series`, which share a workload and differ in size.
pub(super) fn lines(series: &[Comparison], ceiling: Option<&Ceiling>) -> Result<String> {
    let mut series: Vec<&Comparison> = series.iter().collect();
    series.sort_by(|a, b| a.problem.size.total_cmp(&b.problem.size));
    let points = |method: &str| -> Vec<(f64, f64)> {
        let point = |c: &&Comparison| Some((c.problem.size, c.rate(c.rows.iter().find(|row| row.method == method)?)?));
        series.iter().filter_map(point).collect()
    };
    let (first, last) = (series[0], series[series.len() - 1]);
    let rates = first.rows.iter().flat_map(|row| points(&row.method)).map(|(_, rate)| rate);
    let top = 1.25 * rates.chain(ceiling.map(|ceiling| ceiling.rate)).fold(f64::MIN_POSITIVE, f64::max);
    let (left, right) = (first.problem.size / 1.2, last.problem.size * 1.2);

    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, (WIDTH, 380)).into_drawing_area();
        let mut builder = ChartBuilder::on(&area);
        builder.margin(12).x_label_area_size(48).y_label_area_size(80);
        let mut chart = builder.build_cartesian_2d((left..right).log_scale().base(2.0), 0.0..top)?;
        let is_window = matches!(first.problem.work, super::Work::Bytes(_));
        let mut mesh = chart.configure_mesh();
        mesh.x_desc(if is_window { "width" } else { "n, of a square problem with as much work" })
            .y_desc(first.problem.work.unit());
        mesh.x_label_formatter(&|size| figure(size.round())).y_label_formatter(&|rate| figure(*rate));
        mesh.label_style(FONT).max_light_lines(0).bold_line_style(GRID).draw()?;

        if let Some(ceiling) = ceiling {
            chart.draw_series(DashedLineSeries::new(
                [(left, ceiling.rate), (right, ceiling.rate)],
                6,
                4,
                CEILING.into(),
            ))?;
            let style = TextStyle::from(FONT).color(&CEILING).pos(Pos::new(HPos::Right, VPos::Bottom));
            chart.draw_series([Text::new(format!("ceiling: {}", ceiling.name), (right, ceiling.rate), style)])?;
        }
        for row in first.rows.iter().filter(|row| !points(&row.method).is_empty()) {
            let colour = colour(row.role);
            let line = LineSeries::new(points(&row.method), colour.filled().stroke_width(2)).point_size(3);
            let key = move |(x, y)| PathElement::new([(x, y), (x + 20, y)], colour.stroke_width(2));
            chart.draw_series(line)?.label(&row.method).legend(key);
        }
        let mut legend = chart.configure_series_labels();
        legend.position(SeriesLabelPosition::LowerRight).label_font(FONT).background_style(WHITE.mix(0.85)).draw()?;
        area.present()?;
    }
    Ok(svg)
}

/// One bar for each timed method. The scale is logarithmic, since a loop and a GPU are powers of ten apart.
pub(super) fn bars(comparison: &Comparison) -> Result<Option<String>> {
    let timed: Vec<_> = comparison.rows.iter().rev().filter_map(|row| Some((row, comparison.rate(row)?))).collect();
    let Some(slowest) = timed.iter().map(|&(_, rate)| rate).reduce(f64::min) else { return Ok(None) };
    let fastest = timed.iter().map(|&(_, rate)| rate).fold(slowest, f64::max);
    let (left, right) = (10f64.powf((slowest / 1.5).log10().floor()), fastest * 4.0);

    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, (WIDTH, 72 + 28 * timed.len() as u32)).into_drawing_area();
        let mut builder = ChartBuilder::on(&area);
        builder.margin(12).x_label_area_size(48).y_label_area_size(230);
        let mut chart = builder.build_cartesian_2d((left..right).log_scale(), -0.5..timed.len() as f64 - 0.5)?;
        let name = |y: &f64| {
            timed
                .get(y.round() as usize)
                .filter(|_| y.fract().abs() < 1e-6)
                .map_or(String::new(), |(row, _)| row.method.clone())
        };
        let mut mesh = chart.configure_mesh();
        mesh.x_desc(format!("{}, logarithmic", comparison.problem.work.unit()))
            .x_label_formatter(&|rate| figure(*rate));
        mesh.y_labels(timed.len() + 1).y_label_formatter(&name).disable_y_mesh();
        mesh.label_style(FONT).max_light_lines(0).bold_line_style(GRID).draw()?;
        for (index, &(row, rate)) in timed.iter().enumerate() {
            let y = index as f64;
            chart.draw_series([Rectangle::new([(left, y - 0.35), (rate, y + 0.35)], colour(row.role).filled())])?;
            let style = TextStyle::from(FONT).pos(Pos::new(HPos::Left, VPos::Center));
            chart.draw_series([EmptyElement::at((rate, y)) + Text::new(figure(rate), (6, 0), style)])?;
        }
        area.present()?;
    }
    Ok(Some(svg))
}
