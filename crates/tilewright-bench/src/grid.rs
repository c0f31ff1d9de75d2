//! Stencils on grids, beside a copy of the grid for each step.

use anyhow::{Result, bail, ensure};
use tilewright::{BatchMut, BatchRef, Boundary, DType, DeviceMat, Float, GridOptions, Order};
use tilewright_conformance::data::Random;
use tilewright_conformance::reference::grid::{cell, place_of, tabulate, weighted_sum};

use crate::Runner;
use crate::copy::Copier;
use crate::method::{Method, repeatable};
use crate::report::{Findings, Problem, Role, Work};

/// The flags of `bench grid`.
#[derive(Debug, clap::Args)]
pub struct Options {
    /// Points of the stencils: 5, 9 and 25 in two dimensions, 7 and 27 in three
    #[arg(long, value_delimiter = ',', default_value = "5,9,25,7,27", value_parser = crate::one_of(&[5usize, 9, 25, 7, 27]))]
    points: Vec<usize>,
    /// Time steps in one call
    #[arg(long, value_delimiter = ',', default_value = "1,48", value_parser = crate::positive)]
    steps: Vec<usize>,
    /// What lies beyond the edges
    #[arg(long, value_delimiter = ',', default_value = "reflect", value_parser = crate::one_of(Boundary::NAMES))]
    boundary: Vec<&'static str>,
    /// The side of a square and that of a cube [default: 16384,640 on a GPU, 4096,256 on the CPU]
    #[arg(long, value_delimiter = ',', value_name = "SQUARE,CUBE", value_parser = crate::positive)]
    sides: Vec<usize>,
}

/// Runs the benchmark for each of `dtypes`.
pub fn run(runner: &mut Runner, options: &Options, dtypes: &[DType]) -> Result<()> {
    let [square, cube] = match options.sides[..] {
        [square, cube] => [square, cube],
        [] if runner.effort.quick => [2048, 130],
        [] if runner.gpu.is_some() => [16384, 640],
        [] => [4096, 256],
        _ => bail!("--sides takes two numbers: the side of a square, and that of a cube"),
    };
    for &dtype in dtypes {
        for (lens, points) in [([1, square, square], &[5, 9, 25][..]), ([cube; 3], &[7, 27])] {
            let points: Vec<_> = points.iter().copied().filter(|points| options.points.contains(points)).collect();
            match dtype {
                _ if points.is_empty() => {}
                DType::F32 => compare::<f32>(runner, options, lens, &points)?,
                DType::F64 => compare::<f64>(runner, options, lens, &points)?,
                _ => bail!("a grid needs f32 or f64, not {dtype}"),
            }
        }
    }
    Ok(())
}

fn compare<T: Float>(runner: &mut Runner, options: &Options, lens: [usize; 3], all_points: &[usize]) -> Result<()> {
    let (device, on_gpu, cells) = (&runner.device.clone(), runner.gpu.is_some(), lens.iter().product::<usize>());
    let start = &device.upload(Random::new(1).normal::<T>(lens[0] * lens[1], lens[2])?)?;
    let copier = Copier::new(runner.gpu, device, cells * size_of::<T>())?;
    for &points in all_points {
        let (side, depth) = (if points == 25 { 5 } else { 3 }, if lens[0] > 1 { 3 } else { 1 });
        let is_in_star =
            |[plane, row, col]: [usize; 3]| plane.abs_diff(depth / 2) + row.abs_diff(1) + col.abs_diff(1) <= 1;
        let weights = tabulate::<T>([depth, side, side], |place| {
            f64::from(points > 7 || is_in_star(place)) * (place[2] + 1) as f64 / (side * points) as f64 * 1.5
        })?;
        let weights = BatchRef::stacked(weights.view(), depth)?;
        for (&steps, name) in
            options.steps.iter().flat_map(|steps| options.boundary.iter().map(move |name| (steps, name)))
        {
            let boundary = Boundary::named(name, 0.0)?;
            let apply = move |from: &DeviceMat<T>, steps: usize, to: &mut DeviceMat<T>| {
                let (from, to) = (BatchRef::stacked(from.view(), lens[0])?, BatchMut::stacked(to.view_mut(), lens[0])?);
                Ok(device.correlate_into(from, weights, GridOptions::new().boundary(boundary).steps(steps), to)?)
            };
            // The steps before the last are taken singly, and the last is checked cell by cell on a sample.
            let check = move |found: &DeviceMat<T>| {
                let (mut before, mut spare) =
                    (start.view().to_mat(Order::RowMajor)?, start.view().to_mat(Order::RowMajor)?);
                for _ in 1..steps {
                    apply(&before, 1, &mut spare)?;
                    std::mem::swap(&mut before, &mut spare);
                }
                let (before, found) = (before.download()?, found.download()?);
                let (before, found) =
                    (BatchRef::stacked(before.view(), lens[0])?, BatchRef::stacked(found.view(), lens[0])?);
                for place in
                    (0..cells).step_by((cells / 5000) | 1).chain([cells - 1]).map(|index| place_of(index, lens))
                {
                    let wanted = weighted_sum(before, weights, place, boundary).unwrap_or(cell(before, place));
                    ensure!(
                        (cell(found, place) - wanted).abs() <= 100.0 * T::UNIT_ROUNDOFF,
                        "the cell at {place:?} is not {wanted:e}"
                    );
                }
                Ok(Findings::default())
            };
            let ours = repeatable(device.zeros(lens[0] * lens[1], lens[2])?, move |to| apply(start, steps, to), check);
            let methods = vec![
                Method::new("tilewright", Role::Ours, on_gpu, ours),
                copier.method(cells * size_of::<T>(), steps)?,
            ];
            let shape = lens[usize::from(lens[0] == 1)..].iter().map(usize::to_string).collect::<Vec<_>>().join("×");
            let (variant, work) = (
                format!("{points} points, {name}, {steps} steps"),
                Work::Bytes((2 * steps * cells * size_of::<T>()) as f64),
            );
            runner
                .compare(Problem { shape, work, ..crate::lu::problem("grid", T::DTYPE, lens[2], variant) }, methods)?;
        }
    }
    Ok(())
}
