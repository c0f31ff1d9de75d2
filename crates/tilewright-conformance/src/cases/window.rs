//! Sliding windows.

use anyhow::{Context, Result, ensure};
use tilewright::{Align, Device, Error, Float, Host, Mat, MatRef, Order, Resident, WindowOptions};

use crate::arena::{self, Arena, Arrangement, Residence};
use crate::data::{Random, constant, literal};
use crate::reference::check_same;
use crate::reference::window::{Exact, Operation, Windows};

/// One width for each method on each device.
pub(super) const METHOD_WIDTHS: [usize; 8] = [2, 5, 11, 40, 100, 1500, 9000, 300_000];

/// Runs one operation on `input`, which holds `series` or, if `is_turned`, its transpose.
pub(super) fn check<T: Exact, P: Residence>(
    device: &Device,
    operation: Operation,
    windows: Windows,
    (input, is_turned): (MatRef<T, P>, bool),
    series: MatRef<T>,
) -> Result<()> {
    fn judge<U: Exact, P: Residence>(
        results: Mat<U, P>,
        is_turned: bool,
        judge: impl Fn(MatRef<U>) -> Result<()>,
    ) -> Result<()> {
        let results = P::fetch(&results)?;
        judge(if is_turned { results.t() } else { results.view() })
    }
    let (width, options) = (windows.width, windows.options().axis(is_turned.into()));
    let same_type = |results| judge(results, is_turned, |results| windows.check(operation, series, results));
    let checked = match operation {
        Operation::Sum => same_type(device.window_sum_with(input, width, options)?),
        Operation::Min => same_type(device.window_min_with(input, width, options)?),
        Operation::Max => same_type(device.window_max_with(input, width, options)?),
        Operation::Mean => judge(device.window_mean_with(input, width, options)?, is_turned, |results| {
            windows.check(operation, series, results)
        }),
    };
    checked.with_context(|| format!("{operation:?} of {input:?}, {windows:?}"))
}

pub fn small_examples(device: &Device) -> Result<()> {
    let residue = device.window_sum([2.06, 0.888889, 0.0, 0.0, 0.0], 2)?;
    ensure!(residue.as_slice().ends_with(&[0.0, 0.0]), "{residue:?}");
    let outlier = device.window_sum([1e34, 1e17, 1.0, 2.0, 3.0, 4.0], 2)?;
    ensure!(outlier.as_slice().ends_with(&[3.0, 5.0, 7.0]), "{outlier:?}");
    let (inf, nan) = (f64::INFINITY, f64::NAN);
    let row = literal::<f64, 7>(&[[inf, -inf, 1.0, 2.0, nan, 3.0, 4.0]])?;
    check_same(&device.window_sum(&row, 2)?, &literal(&[[nan, -inf, 3.0, nan, nan, 7.0]])?)?;
    check_same(&device.window_mean(&row, 2)?, &literal(&[[nan, -inf, 1.5, nan, nan, 3.5]])?)?;
    check_same(&device.window_min(&row, 2)?, &literal(&[[-inf, -inf, 1.0, nan, nan, 3.0]])?)?;
    check_same(&device.window_max(&row, 2)?, &literal(&[[inf, 1.0, 2.0, nan, nan, 4.0]])?)?;

    // pandas' rolling(4, center=True, min_periods=2).
    let centered = WindowOptions::new().align(Align::Centered).min_count(2);
    let series = literal::<f64, 6>(&[[1.0, nan, 4.0, 8.0, nan, nan]])?;
    check_same(&device.window_sum_with(&series, 4, centered)?, &literal(&[[nan, 5.0, 13.0, 12.0, 12.0, nan]])?)?;

    let wrapped = device.window_sum([1i64 << 62, 1 << 62, 1], 2);
    ensure!(matches!(wrapped, Err(Error::Overflow { window: 0, .. })), "{wrapped:?}");
    check_same(&device.window_mean([i64::MAX, i64::MAX, -i64::MAX], 2)?, &literal(&[[2f64.powi(63)], [0.0]])?)?;
    // Multiplying by 1/49 would give less than 1.
    check_same(&device.window_mean([1.0; 50], 49)?, &constant(2, 1, 1.0)?)
}

pub fn bad_arguments(device: &Device) -> Result<()> {
    let (series, options) = ([1, 2, 3], WindowOptions::new());
    let trailing = options.align(Align::Trailing);
    let errors = [
        device.window_min(series, 0).err(),
        device.window_max(series, 4).err(),
        device.window_sum_with(series, 2, options.axis(1)).err(),
        device.window_sum_with(series, 1, options.axis(2)).err(),
        device.window_sum_with(series, 2, options.min_count(3)).err(),
        device.window_sum_with(series, 2, trailing).err(),
        device.window_min_with(series, 3, trailing.min_count(2)).err(),
        device.stencil([1.0], [0.0; 0]).err(),
        device.stencil([1.0], [1.0, 2.0]).err(),
    ];
    ensure!(errors.iter().all(|error| matches!(error, Some(Error::InvalidArgument(_)))), "{errors:?}");
    let square = device.stencil([1.0; 9], constant::<f64>(2, 2, 1.0)?).err();
    ensure!(matches!(square, Some(Error::Shape(_))), "{square:?}");
    check_same(&device.window_sum(Mat::<f32>::zeros(5, 0)?, 2)?, &Mat::zeros(4, 0)?)
}

/// Every width around each change of method, with results that end around the edges of a tile.
pub fn widths<T: Exact>(device: &Device) -> Result<()> {
    let series = Random::new(30).matrix(140_000, 1, T::draw)?;
    let resident = device.upload(&series)?;
    let around = |center: usize| center - 1..=center + 2;
    let centers = [60, 75, 256, 512, 975, 1024, 1536, 3840, 4096, 7680, 11_520, 19_200, 65_280];
    for (turn, width) in (1..=48).chain(centers.into_iter().flat_map(around)).enumerate() {
        for (index, results) in [1, 2, 480, 3839, 3840, 3841, 7681, 16_001].into_iter().enumerate() {
            let rows = turn % 2 * index..turn % 2 * index + results + width - 1;
            let (input, expected) = (resident.view().block(rows.clone(), 0..1)?, series.view().block(rows, 0..1)?);
            check(device, Operation::ALL[(turn / 2 + index) % 4], Windows::full(width), (input, false), expected)?;
        }
    }
    Ok(())
}

/// The same down the columns of a row-major matrix.
pub fn widths_across<T: Exact>(device: &Device) -> Result<()> {
    let mut random = Random::new(34);
    let widths = [1, 2, 5, 6, 15, 16, 46, 47, 240, 241, 242, 256, 481, 482, 513, 514, 961, 962, 1921, 1922, 4000];
    for (turn, width) in widths.into_iter().enumerate() {
        for (index, cols) in [2, 3, 8, 21].into_iter().enumerate() {
            let rows = width + random.pick(&[0, 239, 480, 1100]);
            let series = random.matrix(rows, cols, T::draw)?;
            check(
                device,
                Operation::ALL[(turn + index) % 4],
                Windows::full(width),
                (series.view(), false),
                series.view(),
            )?;
        }
    }
    // More series than a grid has rows, contiguous or not.
    for (rows, cols, order) in [(25, 66_000, Order::ColMajor), (3, 70_001, Order::ColMajor), (4, 3000, Order::RowMajor)]
    {
        let series = random.matrix(rows, cols, T::draw)?.view().to_mat(order)?;
        check(device, Operation::Sum, Windows::full(3), (series.view(), false), series.view())?;
    }
    Ok(())
}

/// Random series with some NaN, if the type has it, and windows that suit them.
pub(super) fn random_problem<T: Exact>(random: &mut Random, most_values: usize) -> Result<(Mat<T>, Windows)> {
    let cols = random.pick(&[1, 1, 2, 5, 9, 40]);
    let rows = random.size(most_values / cols);
    let (width, nan_one_in) = (random.size(rows), random.pick(&[2, 50, 100_000]));
    let series =
        random.matrix(rows, cols, |rng| T::NAN.filter(|_| rng.u32(..nan_one_in) == 0).unwrap_or(T::draw(rng)))?;
    let align = random.pick(&[Align::Full, Align::Trailing, Align::Centered]);
    let min_count = [None, Some(0), Some(1), Some(random.size(width))][random.index(..4)];
    Ok((series, Windows { width, align, min_count }))
}

pub fn random_shapes<T: Exact>(device: &Device) -> Result<()> {
    fn check_laid_out<T: Exact, P: Residence>(device: &Device, random: &mut Random) -> Result<()> {
        let ((series, windows), operation) = (random_problem::<T>(random, 200_000)?, random.pick(&Operation::ALL));
        // Only a mean of integers can be NaN.
        let needs_count = T::NAN.is_none() && operation != Operation::Mean && windows.align != Align::Full;
        let windows = if needs_count { Windows { min_count: Some(1), ..windows } } else { windows };
        let (arena, is_turned) =
            (Arena::<T, P>::new(device, &series, random.pick(&Arrangement::ALL))?, random.pick(&[false, true]));
        let input = if is_turned { arena.view()?.t() } else { arena.view()? };
        check(device, operation, windows, (input, is_turned), series.view()).and(arena.check_unchanged())
    }
    let mut random = Random::new(31);
    (0..300)
        .try_for_each(|turn| [check_laid_out::<T, Host>, check_laid_out::<T, Resident>][turn % 2](device, &mut random))
}

/// Equal values round the same way at every step, which is the worst case for a plain running sum.
pub fn constant_input<T: Float + Exact>(device: &Device) -> Result<()> {
    for width in METHOD_WIDTHS.into_iter().chain([513, 7681, 4_000_000]) {
        let series = constant::<T>(width + 20_000, 1, 0.1)?;
        check(device, Operation::Sum, Windows::full(width), (series.view(), false), series.view())?;
    }
    Ok(())
}

/// One wild value changes the windows that hold it, and not one bit of any other.
pub fn no_trace<T: Float>(device: &Device) -> Result<()> {
    let mut random = Random::new(32);
    for (width, cols) in METHOD_WIDTHS.into_iter().map(|width| (width, 1)).chain([(40, 9), (1500, 9)]) {
        let clean = random.uniform::<T>(2 * width + 9000, cols)?;
        let (sums, maxima) = (device.window_sum(&clean, width)?, device.window_max(&clean, width)?);
        for wild in [T::narrow(1e34), T::infinity(), T::nan()] {
            let (mut series, place) = (clean.clone(), width + random.index(..8000));
            series[(place, 0)] = wild;
            for (found, mut expected) in [
                (device.window_sum(&series, width)?, sums.clone()),
                (device.window_max(&series, width)?, maxima.clone()),
            ] {
                (place + 1 - width..=place).for_each(|window| expected[(window, 0)] = wild);
                check_same(&found, &expected).with_context(|| format!("{wild} at {place}, width {width}"))?;
            }
        }
    }
    Ok(())
}

/// Only a window's true sum counts: partial sums may leave the type's range.
pub fn overflow<T: Exact + From<i32> + TryFrom<i128>>(device: &Device) -> Result<()> {
    let largest = (1i128 << (8 * size_of::<T>() - 1)) - 1;
    let narrow = |value: i128| T::try_from(value).ok().context("the value fits");
    let check_sums =
        |series: MatRef<T>, width| check(device, Operation::Sum, Windows::full(width), (series, false), series);
    for (width, cols) in [(4, 1), (4, 3), (12, 1), (100, 1), (100, 11), (1500, 1), (9000, 3), (300_000, 1)] {
        let (rows, huge) = (2 * width + 9000, [narrow(largest)?, narrow(-largest)?]);
        check_sums(Mat::from_fn(rows, cols, |i, _| huge[i % width / (width / 2)])?.view(), width)?;

        let (mut series, place) = (Mat::<T>::zeros(rows, cols)?, (rows - 20, cols - 1));
        for (extreme, step) in [(largest, 1), (-largest - 1, -1)] {
            (series[(place.0 - 1, place.1)], series[place]) = (narrow(extreme)?, T::from(0));
            check_sums(series.view(), width)?;
            series[place] = T::from(step);
            let error = device.window_sum(&series, width).err();
            ensure!(
                matches!(error, Some(Error::Overflow { window, series, .. }) if (window + width - 1, series) == place),
                "width {width}: {error:?}"
            );
        }
    }
    Ok(())
}

pub fn same_bits<T: Float>(device: &Device) -> Result<()> {
    let series = Random::new(33).uniform::<T>(700_000, 1)?;
    for width in METHOD_WIDTHS {
        let [one, three] = [1, 3].map(|threads| device.clone().with_threads(threads)?.window_sum(&series, width));
        ensure!(arena::same_bits(&one?, &three?), "width {width} differs between runs");
    }
    Ok(())
}

pub fn widened_sums(device: &Device) -> Result<()> {
    let mut random = Random::new(48);
    for (width, cols) in METHOD_WIDTHS.into_iter().flat_map(|width| [(width, 1), (width, 3)]) {
        let series = random.matrix(width + 20_000, cols, |rng| if rng.bool() { i32::MAX } else { rng.i32(..) })?;
        let wide = Mat::from_fn(series.rows(), cols, |i, j| i64::from(series[(i, j)]))?;
        for options in [WindowOptions::new(), WindowOptions::new().align(Align::Centered).min_count(1)] {
            let wanted = device.window_sum_with(&wide, width, options)?;
            check_same(&device.window_sum_widened(&series, width, options)?, &wanted).context(width)?;
        }
    }
    Ok(())
}
