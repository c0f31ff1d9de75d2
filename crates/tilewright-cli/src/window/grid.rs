//! `stencil` on a grid, whose result has the grid's own shape.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tilewright::{BatchRef, Boundary, Device, GridOptions, Mat};
use tilewright_io::flags::one_of;

use super::series::Series;
use crate::input::{Input, Operand, Value};
use crate::progress;

/// Steps are taken in rounds of about this long, between which the progress is shown.
const ROUND: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[command(
    next_help_heading = "Grids (weights of two or three dimensions, or any of these flags, give a result for each cell)"
)]
pub struct Grid {
    /// What lies beyond the edges, as in scipy.ndimage. With `fixed`, the border keeps its values [default: reflect]
    #[arg(long, value_name = "MODE", value_parser = one_of(Boundary::NAMES))]
    boundary: Option<&'static str>,
    /// The value for `--boundary constant`
    #[arg(long, value_name = "VALUE", default_value_t = 0.0, allow_negative_numbers = true, requires = "boundary")]
    constant: f64,
    /// Apply the weights this many times
    #[arg(long, value_name = "N")]
    steps: Option<usize>,
    /// Add this grid at each step
    #[arg(long, value_name = "FILE")]
    pub add: Option<PathBuf>,
}

fn planes<T: Value>(grid: &Operand<T>) -> Result<BatchRef<'_, T>> {
    Ok(BatchRef::stacked(grid.matrix.view(), grid.planes.unwrap_or(1))?)
}

impl Grid {
    pub fn is_asked_for(&self) -> bool {
        self.boundary.is_some() || self.steps.is_some() || self.add.is_some()
    }

    pub fn run<T: Value>(
        &self,
        device: &Device,
        series: &Series,
        grid: &Operand<T>,
        weights: &Operand<T>,
    ) -> Result<()> {
        let read = |path: &PathBuf| {
            Input::read(path, series.tables.for_matrix(false, &series.device).grids(true))?.convert::<T>()
        };
        let (source, boundary) = (self.add.as_ref().map(read).transpose()?, self.boundary.unwrap_or("reflect"));
        let (options, source) = (
            GridOptions::new().boundary(Boundary::named(boundary, self.constant)?),
            source.as_ref().map(planes).transpose()?,
        );
        let options = source.as_ref().map_or(options, |source| options.source(source));
        ensure!(
            weights.planes.is_none() || grid.planes.is_some(),
            "{} has three dimensions, but {} does not",
            weights.name(),
            grid.name()
        );
        // A list of weights lies along the axis, as it does for a series.
        let is_turned = weights.is_line() && (weights.matrix.cols() == 1) == (series.axis(grid) == 1);
        let taps = if is_turned { planes(weights)?.t() } else { planes(weights)? };

        let (steps, mut done, mut round, mut result) = (self.steps.unwrap_or(1), 0, 48, None::<Mat<T>>);
        let show = progress::show_count("computing", steps as u64);
        let result = loop {
            let (own, start) = (round.min(steps - done), Instant::now());
            let from = BatchRef::stacked(result.as_ref().unwrap_or(&grid.matrix).view(), grid.planes.unwrap_or(1))?;
            let later = device.correlate(from, taps, options.steps(own)).with_context(|| grid.name())?;
            done += own;
            if done == steps {
                break later;
            }
            show(done as u64);
            (result, round) = (Some(later), if start.elapsed() < ROUND { round.saturating_mul(2) } else { round });
        };
        series.write_grid(grid, result)
    }
}
