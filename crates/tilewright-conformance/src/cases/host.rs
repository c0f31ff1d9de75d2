//! Operands in host memory that are large enough to be streamed, in each memory mode but the managed ones.

use anyhow::{Context, Result, ensure};
use tilewright::{
    Align, BatchRef, Decay, Device, Double, Error, Factors, Float, Host, LuOptions, Mat, MatRef, Memory, Order,
    PinnedMat, Pivoting, Resident, Scalar,
};

use super::{batch::check_stacks, gemm::check_random, lu::factor_and_check, rolling, triangular, window};
use crate::arena::{Arena, Arrangement};
use crate::data::{Random, mapped};
use crate::reference::check_same;
use crate::reference::lu::{THRESHOLD, backward_error, check_multipliers, check_solution, probe_factors};
use crate::reference::moments::{Statistic, check_decayed};
use crate::reference::product::Update;
use crate::reference::window::{Exact, Fixed, Operation, Windows};

const SMALL_LIMIT: usize = 2 << 20;

/// Runs `check` with several seeds and settings. The memory modes differ only on a GPU.
fn in_each_setting(device: &Device, check: impl Fn(&Device, &mut Random) -> Result<()>) -> Result<()> {
    let all = [
        (Memory::Auto, Some(SMALL_LIMIT)),
        (Memory::Auto, None),
        (Memory::Pinned, Some(3 * SMALL_LIMIT)),
        (Memory::Pageable, Some(SMALL_LIMIT)),
    ];
    let count = if device.cuda_stream().is_some() { all.len() } else { 1 };
    all.into_iter().take(count).zip(90..).try_for_each(|((memory, limit), seed)| {
        let device = device.clone().with_memory(memory);
        let device = limit.map_or(Ok(device.clone()), |limit| device.with_memory_limit(limit))?;
        check(&device, &mut Random::new(seed)).with_context(|| format!("{memory} memory, limit {limit:?}"))
    })
}

/// Large enough for many pieces, and for each pinned buffer to be used again.
pub fn copies(device: &Device) -> Result<()> {
    in_each_setting(device, |device, random| {
        for (turn, (rows, cols)) in
            [(1, 5_300_001), (2100, 2501), (100_003, 3), (3, 100_003), (700, 301)].into_iter().enumerate()
        {
            let (matrix, blank) = (random.matrix(rows, cols, i64::draw)?, Mat::zeros(rows, cols)?);
            for _ in 0..if turn < 2 { 1 } else { 8 } {
                let layouts = [(); 3].map(|()| random.pick(&Arrangement::ALL));
                let source = Arena::<_, Host>::new(device, &matrix, layouts[0])?;
                let mut there = Arena::<_, Resident>::new(device, &blank, layouts[1])?;
                let mut back = Arena::<_, Host>::new(device, &blank, layouts[2])?;
                device.copy(source.view()?, there.view_mut()?)?;
                device.copy(there.view()?, back.view_mut()?)?;
                check_same(&back.result()?, &matrix).with_context(|| format!("{rows}×{cols}, {layouts:?}"))?;
                check_same(&there.result()?, &matrix)?;
            }
        }
        let mut filled = device.filled(70, 33, 5)?;
        filled.view_mut().block(1..70, 2..3)?.fill(-1)?;
        check_same(&device.download(&filled)?, &Mat::from_fn(70, 33, |i, j| if i > 0 && j == 2 { -1 } else { 5 })?)
    })
}

/// Pinned operands take another way over the bus, to the same bits.
pub fn pinned(device: &Device) -> Result<()> {
    in_each_setting(device, |device, random| {
        let [a, b, c] = [(700, 610), (900, 610), (700, 900)].map(|(rows, cols)| random.uniform::<f64>(rows, cols));
        let (a, b, c) = (a?, b?, c?);
        let pin = |matrix: &Mat<f64>| {
            let mut pinned = PinnedMat::zeros(device, matrix.rows(), matrix.cols())?;
            ensure!(pinned.as_slice().iter().all(|&value| value == 0.0), "new pinned memory is not zero");
            pinned.view_mut().copy_from(matrix)?;
            Ok(pinned)
        };
        let (mut plain, mut pinned) = (c.clone(), pin(&c)?);
        device.gemm(2.0, &a, b.t(), -1.0, plain.view_mut())?;
        device.gemm(2.0, &pin(&a)?, pin(&b)?.view().t(), -1.0, pinned.view_mut())?;
        Update::product(a.view(), b.t()).scaled(2.0, -1.0, c.view()).check(plain.view())?;
        check_same(&device.upload(&pinned)?.download()?, &plain)
    })?;
    let error = PinnedMat::<f64>::zeros(device, 1 << 40, 1 << 40).err();
    ensure!(matches!(error, Some(Error::OutOfMemory { .. })), "{error:?}");
    Ok(())
}

pub fn products<T: Scalar>(device: &Device) -> Result<()> {
    in_each_setting(device, |device, random| {
        let shapes =
            [(1100, 301, 1301), (37, 40_001, 50), (9001, 90, 70), (1, 1500, 1400), (1500, 2, 1400), (640, 2000, 600)];
        shapes.into_iter().try_for_each(|sizes| {
            let layouts = [(); 3].map(|()| random.pick(&Arrangement::ALL));
            check_random::<T, Host>(device, sizes, layouts, (1.5, random.pick(&[0.0, -0.5])))
        })
    })
}

pub fn batches<T: Double>(device: &Device) -> Result<()> {
    in_each_setting(device, |device, random| {
        let batches = [(9001, (5, 7, 6)), (9001, (6, 5, 7)), (150, (40, 50, 60)), (3, (300, 200, 310))];
        batches.into_iter().try_for_each(|(len, sizes)| check_stacks::<T, Host>(device, len, sizes, random))
    })
}

/// Long series, few and many, with each align.
fn window_problems<T: Exact>(random: &mut Random) -> Result<Vec<(Mat<T>, Windows)>> {
    let shapes =
        [(900_001, 1, 3), (900_001, 1, 5000), (300_001, 3, 100), (1500, 700, 40), (1500, 700, 1000), (30, 30_001, 7)];
    let problem = |(rows, cols, width)| {
        let align = random.pick(&[Align::Full, Align::Trailing, Align::Centered]);
        let min_count = (align != Align::Full).then_some(1);
        Ok((random.matrix(rows, cols, T::draw)?, Windows { width, align, min_count }))
    };
    shapes.into_iter().map(problem).collect()
}

pub fn windows<T: Exact>(device: &Device) -> Result<()> {
    in_each_setting(device, |device, random| {
        window_problems::<T>(random)?.into_iter().try_for_each(|(series, windows)| {
            let input = Arena::<T, Host>::new(device, &series, random.pick(&Arrangement::ALL))?;
            window::check(device, random.pick(&Operation::ALL), windows, (input.view()?, false), series.view())
        })
    })
}

pub fn stencils(device: &Device) -> Result<()> {
    in_each_setting(device, |device, random| {
        window_problems::<f64>(random)?.into_iter().filter(|(_, windows)| windows.width <= 100).try_for_each(
            |(series, windows)| {
                let weights = random.uniform::<f64>(windows.width, 1)?;
                let found = device.stencil_with(&series, &weights, windows.options())?;
                windows.check_weighted(weights.as_slice(), series.view(), found.view(), 1 + windows.width / 8)
            },
        )
    })
}

pub fn rolling_statistics(device: &Device) -> Result<()> {
    in_each_setting(device, |device, random| {
        for (turn, (series, windows)) in window_problems::<f32>(random)?.into_iter().enumerate() {
            let (statistic, layouts) = (Statistic::ALL[3 - turn % 3], [(); 2].map(|()| random.pick(&Arrangement::ALL)));
            rolling::check::<f32, Host>(device, random, (statistic, series.shape(), windows), layouts)?;
            check_decayed(0.1, series.view(), device.ewm_mean(&series, Decay::Alpha(0.1))?.view())?;
        }
        Ok(())
    })
}

/// The first series that overflows is named, though another does so in an earlier part.
pub fn overflow(device: &Device) -> Result<()> {
    let series = Mat::from_fn(400_000, 3, |i, j| if [(5, 2), (390_000, 1)].contains(&(i, j)) { i32::MAX } else { 1 })?;
    in_each_setting(device, |device, _| {
        let error = device.window_sum(&series, 4).err();
        ensure!(matches!(error, Some(Error::Overflow { window: 389_997, series: 1, .. })), "{error:?}");
        Ok(())
    })
}

/// Checks the last right side and every 29th before it, which leaves out no strip.
fn check_some_sides<T: Scalar>(a: MatRef<T>, x: &Mat<T>, b: &Mat<T>) -> Result<f64> {
    let some =
        |all: &Mat<T>| Mat::from_fn(all.rows(), all.cols().div_ceil(29), |i, j| all[(i, all.cols() - 1 - 29 * j)]);
    check_solution(a, &some(x)?, &some(b)?)
}

pub fn factors<T: Scalar>(device: &Device) -> Result<()> {
    in_each_setting(device, |device, random| {
        let check = |a: &Mat<T>, options| {
            let lu = device.lu_with(a, options)?;
            let factors = lu.factors()?;
            probe_factors(a, &factors, lu.pivots())?;
            check_multipliers(&factors).map(|()| lu)
        };
        for (rows, cols) in [(6001, 150), (150, 6001)] {
            factor_and_check(device, &random.uniform::<T>(rows, cols)?, LuOptions::new())?;
        }
        // The larger is left on the host. The smaller fits, but not with its right sides.
        for (n, sides, order) in [(1001, 3, Order::RowMajor), (903, 700, Order::ColMajor), (401, 2100, Order::RowMajor)]
        {
            let (a, b) = (random.uniform::<T>(n, n)?.view().to_mat(order)?, random.uniform(n, sides)?);
            let lu = check(&a, LuOptions::new()).with_context(|| format!("order {n}"))?;
            check_some_sides(a.view(), &lu.solve(&b)?, &b)?;
            check_some_sides(a.view().adjoint(), &lu.solve_adjoint(&b)?, &b)?;
            // The rows of the inverse solve the transposed system.
            let (inverse, identity) = (lu.inverse()?.t().to_mat(Order::RowMajor)?, crate::data::identity(n, 1.0)?);
            check_some_sides(a.t(), &inverse, &identity)?;
            let rcond = 1.0 / crate::reference::one_norm(a.view()) / crate::reference::one_norm(inverse.t());
            ensure!((1.0 / THRESHOLD..THRESHOLD).contains(&(lu.rcond()?.widen() / rcond)), "rcond is far from {rcond}");
        }
        let dominant = mapped(&random.uniform::<T>(900, 900)?, |i, j, x| if i == j { 900.0 } else { x })?;
        check(&dominant, LuOptions::new().pivoting(Pivoting::None).block(48))?;
        let singular = mapped(&dominant, |_, j, x| if j == 777 { 0.0 } else { x })?;
        ensure!(device.lu(singular)?.first_zero_pivot() == Some(777), "the zero pivot was missed");
        Ok(())
    })
}

pub fn refinement<T: Double>(device: &Device) -> Result<()> {
    in_each_setting(device, |device, random| {
        let (a, b) = (random.uniform::<T>(800, 800)?, random.uniform(800, 2)?);
        let refined = device.solve_refined(&a, &b)?;
        ensure!(refined.fallback.is_none() && backward_error(a.view(), &refined.solution, &b, 1)? < 1.1, "{refined:?}");
        Ok(())
    })
}

/// What cannot be cut small enough is an error or is right, and the device works afterwards.
pub fn too_little_memory(device: &Device) -> Result<()> {
    let (tight, ones) = (device.clone().with_memory_limit(SMALL_LIMIT)?, vec![1.0; 1 << 20]);
    let outcomes = [
        tight.window_sum(&ones, 1 << 19).map(|sums| sums.as_slice() == vec![f64::from(1 << 19); (1 << 19) + 1]),
        tight.lu(&ones).map(|lu| lu.pivots() == [0]),
    ];
    for outcome in outcomes {
        let names_the_limit = |error: &Error| error.to_string().contains("memory limit");
        ensure!(outcome == Ok(true) || outcome.as_ref().is_err_and(names_the_limit), "{outcome:?}");
    }
    ensure!(tight.window_sum(&ones, 9)?.as_slice().iter().all(|&sum| sum == 9.0), "the sums are wrong");
    ensure!(matches!(device.clone().with_memory_limit(1000), Err(Error::InvalidArgument(_))), "a tiny limit was taken");
    Ok(())
}

/// Triangles and factors that stay with the caller.
pub fn triangles<T: Double>(device: &Device) -> Result<()> {
    in_each_setting(device, |device, random| {
        for form in 0..8 {
            triangular::check::<T, Host>(device, random, if form % 3 == 0 { (150, 1900) } else { (700, 20) }, form)?;
        }
        let (a, b) = (random.uniform::<T>(700, 700)?, random.uniform(700, 3)?);
        super::lu::check_in_place::<_, Host>(device, &a, Arrangement::Unaligned(Order::ColMajor))?;
        let (packed, pivots) = device.lu(&a)?.into_parts()?;
        let factors = Factors::new(packed.view(), pivots.as_slice())?;
        check_solution(a.view(), &device.lu_solve(factors, &b)?, &b)?;
        check_some_sides(a.t(), &device.lu_inverse(factors.t())?, &crate::data::identity(700, 1.0)?).map(drop)
    })
}

/// Many matrices that fit, a few that do not, and right sides that do not fit beside factors which do.
pub fn batches_of_factors<T: Double>(device: &Device) -> Result<()> {
    in_each_setting(device, |device, random| {
        for (len, n, sides) in [(2000, 20, 2), (2, 600, 3), (100, 20, 600), (3, 20, 20_000)] {
            let (a, b) = (random.uniform::<T>(len * n, n)?, random.uniform(len * n, sides)?);
            let (a, b) = (BatchRef::stacked(a.view(), len)?, BatchRef::stacked(b.view(), len)?);
            let lu = device.lu_batched(a)?;
            let (x, inverses) = (lu.solve(b)?, lu.inverse()?);
            for index in [0, len / 2, len - 1] {
                let member =
                    |of: &Mat<T>| of.view().block(index * n..(index + 1) * n, 0..of.cols())?.to_mat(Order::RowMajor);
                let (a, b) =
                    (a.get(index).context("a member")?, b.get(index).context("a member")?.to_mat(Order::RowMajor)?);
                check_some_sides(a, &member(&x)?, &b).with_context(|| format!("{len} of order {n}"))?;
                check_some_sides(
                    a.t(),
                    &member(&inverses)?.t().to_mat(Order::RowMajor)?,
                    &crate::data::identity(n, 1.0)?,
                )?;
            }
        }
        Ok(())
    })
}
