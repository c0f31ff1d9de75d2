//! What only complex values can get wrong: conjugates, pivots, moduli near the ends of the range, and windows.

use anyhow::{Context, Result, ensure};
use tilewright::{
    Align, BatchMut, BatchRef, Boundary, Complex, Device, Error, Float, GridOptions, Host, Mat, Order, Resident,
    Scalar, WindowOptions,
};

use crate::arena::{Arena, Arrangement, Residence};
use crate::checked::Checked;
use crate::data::{Random, constant, mapped};
use crate::families::Family;
use crate::reference::check_same;
use crate::reference::product::{Update, largest_difference};

fn value<T: Scalar>(re: f64, im: f64) -> T {
    T::nearest(Complex::new(re, im))
}

fn part<T: Scalar>(matrix: &Mat<T>, index: usize) -> Result<Mat<T::Real>> {
    Ok(Mat::from_fn(matrix.rows(), matrix.cols(), |i, j| <[_; 2]>::from(matrix[(i, j)].parts())[index])?)
}

fn joined<T: Scalar>(real: &Mat<T::Real>, imaginary: &Mat<T::Real>) -> Result<Mat<T>> {
    Ok(Mat::from_fn(real.rows(), real.cols(), |i, j| T::from_parts(real[(i, j)], imaginary[(i, j)]))?)
}

/// A conjugated view is read rightly by each kind of copy, in any layout.
pub fn conjugated_copies<T: Scalar>(device: &Device) -> Result<()> {
    fn check<T: Scalar, P: Residence, Q: Residence>(device: &Device, random: &mut Random) -> Result<()> {
        let (rows, cols) = (random.size(400), random.size(400));
        let (a, layouts) = (random.uniform::<T>(rows, cols)?, [(); 2].map(|()| random.pick(&Arrangement::ALL)));
        let source = Arena::<T, P>::new(device, &a, layouts[0])?;
        let mut target = Arena::<T, Q>::new(device, &Mat::zeros(cols, rows)?, layouts[1])?;
        device.copy(source.view()?.adjoint(), target.view_mut()?)?;
        check_same(&target.result()?, &Mat::from_fn(cols, rows, |i, j| a[(j, i)].conjugate())?)
            .with_context(|| format!("{rows}×{cols}, {layouts:?}"))
    }
    let mut random = Random::new(120);
    let checks = [
        check::<T, Host, Host>,
        check::<T, Host, Resident>,
        check::<T, Resident, Host>,
        check::<T, Resident, Resident>,
    ];
    checks.into_iter().cycle().take(48).try_for_each(|check| check(device, &mut random))
}

/// A factorisation and its right sides may both be conjugated views.
pub fn conjugated_systems<T: Scalar>(device: &Device) -> Result<()> {
    for n in [5, 70, 300] {
        let (a, b) = (crate::spectra::graded::<T>((n, n), 10.0, 1.0, true)?, Random::new(121).uniform::<T>(n, 2)?);
        let (plain_a, plain_b) = (a.view().conj().to_mat(Order::RowMajor)?, b.view().conj().to_mat(Order::RowMajor)?);
        let (a, b) = (device.upload(&a)?, device.upload(&b)?);
        let (a, b) = (a.view().conj(), b.view().conj());
        for x in [device.lu(a)?.solve(b)?, device.cholesky(a)?.solve(b)?, device.lstsq(a, b)?.solution] {
            crate::reference::lu::check_solution(plain_a.view(), &x.download()?, &plain_b).context(n)?;
        }
    }
    Ok(())
}

/// Hard and realistic factors, turned by phases, at a size that reaches each device's fastest method.
pub fn families<T: Scalar>(device: &Device) -> Result<()> {
    let device = &super::untiled(device);
    let sizes = if device.cuda_stream().is_some() { (1300, 520, 1410) } else { (130, 300, 70) };
    for (index, (name, family)) in Family::ALL.into_iter().enumerate() {
        let (a, b) = family.turned_factors::<T>(sizes)?;
        let order = [Order::RowMajor, Order::ColMajor][index % 2];
        let a = a.view().to_mat(order)?;
        Update::product(a.view(), b.view()).check(device.matmul(&a, &b)?.view()).context(name)?;
    }
    Ok(())
}

/// A complex-step derivative lives in imaginary parts that are far under the moduli's rounding. A method that scales
/// its input by the moduli must not lose them.
pub fn small_parts<T: Scalar>(device: &Device) -> Result<()> {
    let (device, mut random) = (&super::untiled(device), Random::new(123));
    let (m, k, n) = if device.cuda_stream().is_some() { (2050, 1900, 1901) } else { (61, 350, 59) };
    let (a, b) = (random.normal::<T::Real>(m, k)?, random.normal::<T::Real>(k, n)?);
    for size in [1e-4, 1e-11, 1e-20] {
        let step = mapped(&random.normal::<T::Real>(m, k)?, |_, _, x| x * size)?;
        let product = device.matmul(&joined::<T>(&a, &step)?, &joined(&b, &Mat::zeros(k, n)?)?)?;
        Update::product(step.view(), b.view()).check(part(&product, 1)?.view()).context(size)?;
    }
    Ok(())
}

/// LAPACK takes the entry with the largest sum of its parts' magnitudes, which need not have the largest modulus.
pub fn pivots<T: Scalar>(device: &Device) -> Result<()> {
    for rows in [3, 30, 200, 3000, 40_000] {
        let entry = |i: usize| if i == rows - 1 { value(3.0, -3.0) } else { value::<T>(f64::from(i == 1) * 5.0, 0.0) };
        let column = Mat::from_fn(rows, 1, |i, _| entry(i))?;
        ensure!(device.lu(&column)?.pivots() == [rows - 1], "{rows} rows");
    }
    Ok(())
}

/// The square of a modulus would overflow or vanish here.
pub fn extreme_moduli<T: Scalar>(device: &Device) -> Result<()> {
    for (n, size) in [2, 40, 300].into_iter().flat_map(|n| [(n, T::largest() / 64.0), (n, T::least_normal() * 4.0)]) {
        let pivot = value::<T>(3.0 * size, 4.0 * size);
        let a = Mat::from_fn(n, n, |i, j| {
            if i == j {
                pivot
            } else if (i, j) == (1, 0) {
                pivot.times(0.5)
            } else {
                T::zero()
            }
        })?;
        let (lu, b) = (device.lu(&a)?, constant::<T>(n, 1, 5.0 * size)?);
        let wanted = Mat::from_fn(n, 1, |i, _| value::<T>(0.6, -0.8).times(if i == 1 { 0.5 } else { 1.0 }))?;
        for x in [lu.solve(&b)?, device.lstsq(&a, &b)?.solution] {
            ensure!(
                largest_difference(x.view(), wanted.view()) < 30.0 * T::U,
                "order {n}, size {size:e}: {}",
                x[(0, 0)]
            );
        }
        let ((sign, log), slack) = (lu.slogdet()?, 8.0 * n as f64 * T::U);
        let is_right = (sign.to_complex128() - Complex::new(0.6, 0.8).powi(n as i32)).norm() < slack
            && (sign.modulus() - 1.0).abs() < 4.0 * T::U
            && (log.widen() / (n as f64 * (5.0 * size).ln()) - 1.0).abs() < slack;
        ensure!(is_right, "order {n}, size {size:e}: {sign}, {log}");
    }
    Ok(())
}

/// Whole numbers make every sum exact, so the results must be those of the parts.
pub fn windows<T: Scalar>(device: &Device) -> Result<()> {
    let mut random = Random::new(122);
    for _ in 0..24 {
        let (rows, cols, width) = (40 + random.size(3000), random.size(20), random.size(40));
        let options = WindowOptions::new().align(random.pick(&[Align::Trailing, Align::Centered])).min_count(1);
        let (x, weights) = (random.integers::<T>(rows, cols, 99)?, random.integers::<T>(width, 1, 9)?);
        let (re, im, layout) = (part(&x, 0)?, part(&x, 1)?, random.pick(&Arrangement::ALL));
        let stored = Arena::<T, Resident>::new(device, &x.view().conj().to_mat(Order::RowMajor)?, layout)?;
        let given = stored.view()?.conj();
        let check = || {
            let sums =
                joined(&device.window_sum_with(&re, width, options)?, &device.window_sum_with(&im, width, options)?)?;
            check_same(&device.window_sum_with(given, width, options)?.download()?, &sums)?;
            let means = joined::<T>(&device.window_mean(&re, width)?, &device.window_mean(&im, width)?)?;
            ensure!(
                largest_difference(device.window_mean(&x, width)?.view(), means.view()) < 400.0 * T::U,
                "the means differ"
            );
            let dot = |i: usize, j| (0..width).fold(T::zero(), |sum, p| sum + weights[(p, 0)] * x[(i + p, j)]);
            check_same(&device.stencil(given, &weights)?.download()?, &Mat::from_fn(rows + 1 - width, cols, dot)?)
        };
        check().with_context(|| format!("{rows}×{cols}, width {width}, {layout:?}"))?;
    }
    let gaps = [value::<T>(1.0, 2.0), value(5.0, f64::NAN), value(3.0, 4.0)];
    let sum = device.window_sum_with(gaps, 3, WindowOptions::new().skip_nan(true))?;
    ensure!(sum.as_slice() == [value(4.0, 6.0)], "half of a gap was counted: {sum:?}");
    let errors = [device.window_min(gaps, 2).err(), device.window_max(gaps, 2).err()];
    ensure!(errors.iter().all(|error| matches!(error, Some(Error::InvalidArgument(_)))), "{errors:?}");
    Ok(())
}

/// Several steps with complex weights, against one step at a time on the parts. Whole numbers make them exact.
pub fn grids<T: Scalar>(device: &Device) -> Result<()> {
    let mut random = Random::new(123);
    for boundary in [Boundary::Reflect, Boundary::Constant(2.0), Boundary::Wrap].into_iter().cycle().take(12) {
        let (rows, cols, steps) = (random.size(150), random.size(300), random.size(3));
        let (start, is_real) = (random.integers::<T>(rows, cols, 3)?, random.pick(&[false, true]));
        let weights = random.integers::<T>(3, 3, 1)?;
        let weights = if is_real { joined(&part(&weights, 0)?, &Mat::zeros(3, 3)?)? } else { weights };
        let mut wanted = start.clone();
        for _ in 0..steps {
            let of = |grid: usize, weight: usize| {
                let boundary =
                    if grid == 1 && boundary == Boundary::Constant(2.0) { Boundary::Constant(0.0) } else { boundary };
                correlated(device, &part(&wanted, grid)?, &part(&weights, weight)?, (boundary, 1))
            };
            let [rr, ii, ri, ir] = [of(0, 0)?, of(1, 1)?, of(0, 1)?, of(1, 0)?];
            wanted = Mat::from_fn(rows, cols, |i, j| T::from_parts(rr[(i, j)] - ii[(i, j)], ri[(i, j)] + ir[(i, j)]))?;
        }
        check_same(&correlated(device, &start, &weights, (boundary, steps))?, &wanted)
            .with_context(|| format!("{rows}×{cols}, {steps} steps, {boundary:?}, real weights {is_real}"))?;
    }
    Ok(())
}

fn correlated<T: Scalar>(
    device: &Device,
    grid: &Mat<T>,
    weights: &Mat<T>,
    (boundary, steps): (Boundary, usize),
) -> Result<Mat<T>> {
    let mut result = Mat::zeros(grid.rows(), grid.cols())?;
    let (grid, weights) = (BatchRef::stacked(grid.view(), 1)?, BatchRef::stacked(weights.view(), 1)?);
    device.correlate_into(
        grid,
        weights,
        GridOptions::new().boundary(boundary).steps(steps),
        BatchMut::stacked(result.view_mut(), 1)?,
    )?;
    Ok(result)
}
