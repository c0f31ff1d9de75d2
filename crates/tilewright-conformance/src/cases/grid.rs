//! Stencils and filters on grids.

use std::f64::consts::PI;

use anyhow::{Context, Result, ensure};
use tilewright::{BatchMut, BatchRef, Boundary, Device, Error, Float, GridOptions, Host, Mat, MatRef, Resident};

use crate::arena::{Arena, Arrangement, Residence, same_bits};
use crate::data::{Random, constant, mapped};
use crate::reference::check_same;
use crate::reference::grid::{cell, neighbours, tabulate, weighted_sum};
use crate::reference::product::largest_difference;

const BOUNDARIES: [Boundary; 6] =
    [Boundary::Reflect, Boundary::Constant(2.0), Boundary::Nearest, Boundary::Mirror, Boundary::Wrap, Boundary::Fixed];

fn planes<T: Float, P: tilewright::Place>(stack: MatRef<T, P>, lens: [usize; 3]) -> Result<BatchRef<T, P>> {
    Ok(BatchRef::stacked(stack, lens[0])?)
}

/// Lengths of one to three axes, with up to about so many cells.
fn random_lens(random: &mut Random, cells: usize) -> [usize; 3] {
    let mut lens = [1; 3];
    for _ in 0..3 {
        let axis = random.index(..3);
        lens[axis] = 1;
        lens[axis] = random.size((cells / lens.iter().product::<usize>()).max(1)).max(1);
    }
    lens
}

/// With small whole numbers, every sum is exact.
fn check_exactly<T: Float, P: Residence>(
    device: &Device,
    random: &mut Random,
    [lens, footprint]: [[usize; 3]; 2],
    steps: usize,
) -> Result<()> {
    let (boundary, has_source) = (random.pick(&BOUNDARIES), random.pick(&[false, true]));
    let weights = random.integers::<T>(footprint[0] * footprint[1], footprint[2], 1)?;
    let [start, source] = [(); 2].map(|()| random.integers::<T>(lens[0] * lens[1], lens[2], 3));
    let (start, source, weights) = (start?, source?, planes(weights.view(), footprint)?);
    // A NaN shows where a weight of zero was not left out.
    let (spoiled, mut wanted) = (random.index(..4 * start.as_slice().len()), start.clone());
    wanted.as_mut_slice().get_mut(spoiled).into_iter().for_each(|value| *value = T::nan());
    let mut arena = |of: &Mat<T>| Arena::<T, P>::new(device, of, random.pick(&Arrangement::ALL));
    let (input, added, mut output) = (arena(&wanted)?, arena(&source)?, arena(&start)?);
    for _ in 0..steps {
        let (grid, source) = (planes(wanted.view(), lens)?, planes(source.view(), lens)?);
        let sum = |place| {
            weighted_sum(grid, weights, place, boundary)
                .map(|sum| sum + if has_source { cell(source, place) } else { 0.0 })
        };
        wanted = tabulate(lens, |place| sum(place).unwrap_or(cell(grid, place)))?;
    }
    let (options, added) = (GridOptions::new().boundary(boundary).steps(steps), planes(added.view()?, lens)?);
    let options = if has_source { options.source(&added) } else { options };
    device.correlate_into(
        planes(input.view()?, lens)?,
        weights,
        options,
        BatchMut::stacked(output.view_mut()?, lens[0])?,
    )?;
    check_same(&output.result()?, &wanted)
        .with_context(|| format!("{lens:?} by {footprint:?}, {boundary:?}, {steps} steps"))
}

pub fn random_footprints<T: Float>(device: &Device) -> Result<()> {
    let mut random = Random::new(130);
    for turn in 0..150 {
        let (steps, taps, cells) = [(1, 30, 20_000), (1, 700, 900), (3, 27, 9000), (5, 9, 9000), (0, 3, 50)][turn % 5];
        let shapes = [random_lens(&mut random, cells), random_lens(&mut random, taps)];
        [check_exactly::<T, Host>, check_exactly::<T, Resident>][turn % 2](device, &mut random, shapes, steps)?;
    }
    Ok(())
}

/// A grid that does not fit the memory limit passes through in slabs.
pub fn slabs<T: Float>(device: &Device) -> Result<()> {
    let device =
        if device.cuda_stream().is_some() { device.clone() } else { tilewright::internal::rehearsing_streaming() };
    let (device, mut random) = (device.with_memory_limit(2 << 20)?, Random::new(131));
    for shapes in [
        [[1, 500, 450], [1, 3, 2]],
        [[60, 70, 55], [3, 1, 3]],
        [[1, 1, 230_000], [1, 1, 5]],
        [[3, 300, 310], [1, 4, 1]],
    ] {
        for steps in [1, 4, 4] {
            check_exactly::<T, Host>(&device, &mut random, shapes, steps)?;
        }
        let x = random.integers::<T>(shapes[0][0] * shapes[0][1], shapes[0][2], 99)?;
        let filter = |device: &Device| {
            anyhow::Ok(device.maximum_filter(planes(x.view(), shapes[0])?, &[2, 5, 9], Boundary::Mirror)?)
        };
        check_same(&filter(&device)?, &filter(&Device::cpu())?)?;
    }
    Ok(())
}

/// Weights of radius 1: a star, a box, each with no centre, and a box with gaps.
fn footprints<T: Float>(random: &mut Random, depth: usize) -> Result<Vec<Mat<T>>> {
    let dense = random.uniform::<T>(3 * depth, 3)?;
    let distance = |i: usize, j: usize| (i / 3).abs_diff(depth / 2) + (i % 3).abs_diff(1) + j.abs_diff(1);
    let kept = |keeps: &dyn Fn(usize, usize) -> bool| {
        mapped(&dense, |i, j, x| if keeps(i, j) { x / (2 * depth) as f64 } else { 0.0 })
    };
    let all = [0..2, 1..2, 0..4, 1..4].map(|range| kept(&|i, j| range.contains(&distance(i, j))));
    Ok(all.into_iter().chain([kept(&|i, j| (i + 2 * j) % 4 != 0)]).collect::<Result<_, _>>()?)
}

/// Many steps in one call give the bits of as many single calls.
pub fn many_steps<T: Float>(device: &Device) -> Result<()> {
    let mut random = Random::new(132);
    let (large, steps): (&[_], &[_]) = match device.cuda_stream() {
        Some(_) => {
            (&[([1, 2100, 1001], 1), ([3, 2800, 256], 1), ([70, 101, 301], 3), ([520, 32, 128], 3)], &[2, 12, 17, 24])
        }
        None => (&[([1, 330, 701], 1), ([40, 50, 61], 3)], &[2, 13]),
    };
    for &(lens, depth) in large {
        let [start, source] = [(); 2].map(|()| device.upload(random.normal::<T>(lens[0] * lens[1], lens[2])?));
        let (start, source, footprints) = (start?, source?, footprints::<T>(&mut random, depth)?);
        for turn in 0..if device.cuda_stream().is_some() { 30 } else { 6 } {
            let (weights, steps) = (BatchRef::stacked(footprints[turn % 5].view(), depth)?, random.pick(steps));
            let (options, source) = (GridOptions::new().boundary(BOUNDARIES[turn % 6]), planes(source.view(), lens)?);
            let options = if random.index(..3) == 0 { options.source(&source) } else { options };
            let apply = |grid: &Mat<T, Resident>, options| {
                anyhow::Ok(device.correlate(planes(grid.view(), lens)?, weights, options)?)
            };
            let singly = (1..steps).try_fold(apply(&start, options)?, |grid, _| apply(&grid, options))?.download()?;
            let together = apply(&start, options.steps(steps))?.download()?;
            check_same(&together, &singly)
                .with_context(|| format!("{lens:?}, footprint {}, {options:?}, {steps} steps", turn % 5))?;
            ensure!(same_bits(&together, &singly), "{lens:?}: the signs of zeros differ");
            // Both may come from one kernel, so the CPU vouches for a step.
            let (plain, on_host) = (BOUNDARIES[turn % 6], start.download()?);
            let wanted =
                Device::cpu().correlate(planes(on_host.view(), lens)?, weights, GridOptions::new().boundary(plain))?;
            let error = largest_difference(
                apply(&start, GridOptions::new().boundary(plain))?.download()?.view(),
                wanted.view(),
            );
            ensure!(error <= 200.0 * T::UNIT_ROUNDOFF, "{lens:?}, {plain:?}: a step is off by {error:e}");
        }
    }
    Ok(())
}

/// A sine mode between cold walls shrinks by a known factor at each step.
pub fn heat(device: &Device) -> Result<()> {
    let ([rows, cols], rate, steps) =
        (if device.cuda_stream().is_some() { [1501, 1601] } else { [151, 161] }, 0.2, 100);
    let angles = [31.0 * PI / (rows - 1) as f64, 17.0 * PI / (cols - 1) as f64];
    let mode = |scale: f64| {
        tabulate::<f64>([1, rows, cols], |[_, i, j]| {
            scale * (angles[0] * i as f64).sin() * (angles[1] * j as f64).sin()
        })
    };
    let weights = [0.0, rate, 0.0, rate, 1.0 - 4.0 * rate, rate, 0.0, rate, 0.0];
    let options = GridOptions::new().boundary(Boundary::Fixed).steps(steps);
    let found = device.correlate(mode(1.0)?, MatRef::row_major(&weights, 3, 3)?, options)?;
    let factor = 1.0 - 2.0 * rate * (2.0 - angles[0].cos() - angles[1].cos());
    let error = largest_difference(found.view(), mode(factor.powi(steps as i32))?.view());
    ensure!(error < 1e-13, "the error is {error:e}");
    Ok(())
}

pub fn filters<T: Float>(device: &Device) -> Result<()> {
    let mut random = Random::new(133);
    let small = (0..60).map(|_| [random_lens(&mut random, 6000), random_lens(&mut random, 60)]).collect::<Vec<_>>();
    for (turn, [lens, sizes]) in
        small.into_iter().chain([[[2, 400, 340], [1, 4, 3]], [[400, 2, 340], [5, 1, 1]]]).enumerate()
    {
        let (x, boundary) = (random.integers::<T>(lens[0] * lens[1], lens[2], 99)?, BOUNDARIES[turn % 5]);
        let input = Arena::<T, Resident>::new(device, &x, random.pick(&Arrangement::ALL))?;
        let (grid, on_host) = (planes(input.view()?, lens)?, planes(x.view(), lens)?);
        let reduced = |reduce: &(dyn Fn(Vec<f64>) -> f64 + Sync)| {
            tabulate::<T>(lens, |place| reduce(neighbours(on_host, place, sizes, boundary).expect("no cell is fixed")))
        };
        let context = || format!("{lens:?} by {sizes:?}, {boundary:?}");
        let [least, most] =
            [f64::min, f64::max].map(|pick| reduced(&|values| values.into_iter().reduce(pick).unwrap_or(0.0)));
        check_same(&device.minimum_filter(grid, &sizes, boundary)?.download()?, &least?).with_context(context)?;
        check_same(&device.maximum_filter(grid, &sizes, boundary)?.download()?, &most?).with_context(context)?;
        let means = reduced(&|values| values.iter().sum::<f64>() / values.len() as f64)?;
        let error = largest_difference(device.uniform_filter(grid, &sizes, boundary)?.download()?.view(), means.view());
        ensure!(error <= 1000.0 * T::UNIT_ROUNDOFF, "{}: the mean is off by {error:e}", context());
    }
    // A point spreads into the Gaussian itself.
    let point = tabulate::<T>([1, 31, 41], |place| f64::from(place == [0, 15, 20]))?;
    let bell = |offset: usize, sigma: f64| (-0.5 * (offset as f64 / sigma).powi(2)).exp() / (sigma * (2.0 * PI).sqrt());
    let wanted = tabulate::<T>([1, 31, 41], |[_, i, j]| bell(i.abs_diff(15), 2.0) * bell(j.abs_diff(20), 3.0))?;
    let error =
        largest_difference(device.gaussian_filter(&point, &[2.0, 3.0], Boundary::Reflect)?.view(), wanted.view());
    ensure!(error < 1e-5, "the Gaussian is off by {error:e}");
    Ok(())
}

/// From this size on, a GPU has another kernel for few weights, which a filter's passes and ends may or may not suit.
pub fn large_filters(device: &Device) -> Result<()> {
    for lens in [[1, 1500, 1450], [130, 128, 129]] {
        let x = Random::new(134).integers::<f32>(lens[0] * lens[1], lens[2], 99)?;
        let filter = |device: &Device| {
            let uploaded = device.upload(&x)?;
            let (grid, sizes) = (planes(uploaded.view(), lens)?, [lens[0].min(2), 3, 31]);
            let most = device.maximum_filter(grid, &sizes, Boundary::Reflect)?.download()?;
            anyhow::Ok((most, device.gaussian_filter(grid, &[0.3; 3], Boundary::Nearest)?.download()?))
        };
        let (found, wanted) = (filter(device)?, filter(&Device::cpu())?);
        check_same(&found.0, &wanted.0)?;
        ensure!(largest_difference(found.1.view(), wanted.1.view()) < 1e-4, "{lens:?}: the Gaussians differ");
    }
    Ok(())
}

pub fn bad_arguments(device: &Device) -> Result<()> {
    let (x, other, plain) = (constant::<f64>(4, 5, 1.0)?, constant::<f64>(5, 4, 1.0)?, GridOptions::new());
    ensure!(matches!(device.correlate(&x, [0.0; 0], plain), Err(Error::InvalidArgument(_))));
    ensure!(matches!(device.correlate(&x, [1.0], plain.source(&other)), Err(Error::Shape(_))));
    ensure!(device.correlate(Mat::<f64>::zeros(0, 3)?, [1.0], plain)?.shape() == (0, 3));
    check_same(&device.correlate(&x, [0.0, 0.0], plain)?, &constant(4, 5, 0.0)?)?;
    for (sizes, boundary) in [
        (&[3][..], Boundary::Wrap),
        (&[0, 3], Boundary::Wrap),
        (&[3, 1 << 40], Boundary::Wrap),
        (&[3, 3], Boundary::Fixed),
    ] {
        ensure!(matches!(device.uniform_filter(&x, sizes, boundary), Err(Error::InvalidArgument(_))), "{sizes:?}");
    }
    for sigma in [-1.0, f64::NAN, f64::INFINITY] {
        ensure!(
            matches!(device.gaussian_filter(&x, &[sigma; 2], Boundary::Wrap), Err(Error::InvalidArgument(_))),
            "{sigma}"
        );
    }
    Ok(())
}
