//! Sliding windows.

use anyhow::{Context, Result, ensure};
use tilewright::{Device, Error, Float, Host, Mat, Resident};

use crate::arena::{self, Arena, Arrangement, Residence};
use crate::data::{Random, constant, literal};
use crate::reference::check_same;
use crate::reference::window::{Exact, check_sums};

/// One width for each method and each level of its recursion.
const METHOD_WIDTHS: [usize; 7] = [2, 11, 100, 1024, 1500, 5000, 1_100_000];

pub fn small_examples(device: &Device) -> Result<()> {
    let residue = device.window_sum([2.06, 0.888889, 0.0, 0.0, 0.0], 2)?;
    ensure!(residue.as_slice().ends_with(&[0.0, 0.0]), "{residue:?}");
    let outlier = device.window_sum([1e34, 1e17, 1.0, 2.0, 3.0, 4.0], 2)?;
    ensure!(outlier.as_slice().ends_with(&[3.0, 5.0, 7.0]), "{outlier:?}");
    let (inf, nan) = (f64::INFINITY, f64::NAN);
    let sums = device.window_sum(literal::<f64, 7>(&[[inf, -inf, 1.0, 2.0, nan, 3.0, 4.0]])?, 2)?;
    check_same(&sums, &literal(&[[nan, -inf, 3.0, nan, nan, 7.0]])?)?;
    let wrapped = device.window_sum([1i64 << 62, 1 << 62, 1], 2);
    ensure!(matches!(wrapped, Err(Error::Overflow { window: 0, .. })), "{wrapped:?}");
    Ok(())
}

pub fn widths<T: Exact>(device: &Device) -> Result<()> {
    let series = Random::new(30).matrix(1_200_000, 1, T::draw)?;
    let resident = device.upload(&series)?;
    let around = |center: usize| center - 1..=center + 2;
    let widths =
        (1..=34).chain([64, 256, 1024, 2048, 3072, 4096, 65_536, 1_049_600, 1_050_624].into_iter().flat_map(around));
    for width in widths {
        for len in [width, width + 1, width + 2047, width + 9000] {
            let sums = device.window_sum(resident.view().block(0..len, 0..1)?, width)?.download()?;
            check_sums(&series.as_slice()[..len], width, sums.as_slice())
                .with_context(|| format!("width {width} of {len}"))?;
        }
    }
    Ok(())
}

pub fn random_shapes<T: Exact>(device: &Device) -> Result<()> {
    fn check<T: Exact, P: Residence>(
        device: &Device,
        series: &Mat<T>,
        width: usize,
        arrangement: Arrangement,
    ) -> Result<()> {
        let arena = Arena::<T, P>::new(device, series, arrangement)?;
        let sums = P::fetch(&device.window_sum(arena.view()?, width)?)?;
        ensure!(sums.rows() == 1 || series.rows() > 1, "the sums of a row are not a row");
        check_sums(series.as_slice(), width, sums.as_slice()).and(arena.check_unchanged())
    }
    let mut random = Random::new(31);
    for _ in 0..60 {
        let (len, arrangement) = (random.size(300_000), random.pick(&Arrangement::ALL));
        let (width, (rows, cols)) = (random.size(len), random.pick(&[(len, 1), (1, len)]));
        let (series, check) =
            (random.matrix(rows, cols, T::draw)?, [check::<T, Host>, check::<T, Resident>][random.index(..2)]);
        check(device, &series, width, arrangement)
            .with_context(|| format!("width {width} of {rows}×{cols}, {arrangement:?}"))?;
    }
    Ok(())
}

/// Equal values round the same way at every step, which is the worst case for a plain running sum.
pub fn constant_input<T: Float + Exact>(device: &Device) -> Result<()> {
    for width in METHOD_WIDTHS.into_iter().chain([5_000_000]) {
        let series = constant::<T>(width + 70_000, 1, 0.1)?;
        check_sums(series.as_slice(), width, device.window_sum(&series, width)?.as_slice())
            .with_context(|| format!("width {width}"))?;
    }
    Ok(())
}

/// One wild value changes the windows that hold it, and not one bit of any other.
pub fn no_trace<T: Float>(device: &Device) -> Result<()> {
    let mut random = Random::new(32);
    for width in METHOD_WIDTHS {
        let clean = random.uniform::<T>(2 * width + 9000, 1)?;
        let expected = device.window_sum(&clean, width)?;
        for wild in [T::narrow(1e34), T::neg_infinity(), T::nan()] {
            let (mut series, place) = (clean.clone(), width + random.index(..8000));
            series[(place, 0)] = wild;
            let mut expected = expected.clone();
            expected.as_mut_slice()[place + 1 - width..=place].fill(wild);
            check_same(&device.window_sum(&series, width)?, &expected)
                .with_context(|| format!("{wild} at {place}, width {width}"))?;
        }
    }
    Ok(())
}

/// Only a window's true sum counts: partial sums may leave the type's range.
pub fn overflow<T: Exact + From<i32> + TryFrom<i128>>(device: &Device) -> Result<()> {
    let largest = (1i128 << (8 * size_of::<T>() - 1)) - 1;
    let narrow = |value: i128| T::try_from(value).ok().context("the value fits");
    for width in [4, 100, 1500, 5000, 1_100_000] {
        let mut series = vec![T::from(0); 2 * width + 70_000];
        let end = series.len() - 1;
        let huge = [narrow(largest)?, narrow(-largest)?];
        let cancelling: Vec<T> = (0..series.len()).map(|i| huge[i % width / (width / 2)]).collect();
        check_sums(&cancelling, width, device.window_sum(&cancelling, width)?.as_slice())
            .with_context(|| format!("width {width}"))?;

        for (extreme, step) in [(largest, 1), (-largest - 1, -1)] {
            (series[end - 20], series[end - 19]) = (narrow(extreme)?, T::from(0));
            check_sums(&series, width, device.window_sum(&series, width)?.as_slice())?;
            series[end - 19] = T::from(step);
            let error = device.window_sum(&series, width).err();
            ensure!(
                matches!(error, Some(Error::Overflow { window, .. }) if window == end - 18 - width),
                "width {width}: {error:?}"
            );
        }
    }
    Ok(())
}

pub fn same_bits<T: Float>(device: &Device) -> Result<()> {
    let series = Random::new(33).uniform::<T>(1_500_000, 1)?;
    for width in METHOD_WIDTHS {
        let [one, three] = [1, 3].map(|threads| device.clone().with_threads(threads)?.window_sum(&series, width));
        ensure!(arena::same_bits(&one?, &three?), "width {width} differs between runs");
    }
    Ok(())
}
