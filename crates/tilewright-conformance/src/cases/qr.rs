//! QR factors, and least squares.

use anyhow::{Context, Result, ensure};
use tilewright::internal::{QrOutputs, qr_into};
use tilewright::{BatchMut, BatchRef, Device, Double, Error, Float, Host, Mat, Order, Resident, Scalar};

use crate::arena::{Arena, Arrangement, Residence};
use crate::checked::Checked;
use crate::data::{Random, constant, converted, identity, mapped, phased};
use crate::realistic::kernel_matrix;
use crate::reference::factors::{check_qr, probe_qr};
use crate::reference::product::{largest_difference, plain};
use crate::reference::{check_same, max_norm, widened};
use crate::spectra::{families as spectra, graded};

fn check_near<T: Scalar>(found: &Mat<T>, wanted: &Mat<T::Double>, roundoffs: f64) -> Result<()> {
    ensure!(found.shape() == wanted.shape(), "the shape is {:?}", found.shape());
    let error = largest_difference(widened(found.view())?.view(), wanted.view());
    ensure!(error <= roundoffs * T::U * max_norm(wanted.view()), "the error is {error:e}");
    Ok(())
}

fn check_all<T: Scalar, P: Residence>(
    device: &Device,
    a: &Mat<T>,
    block: Option<usize>,
    random: &mut Random,
) -> Result<()> {
    let stored = Arena::<T, P>::new(device, a, random.pick(&Arrangement::ALL))?;
    let qr = match block {
        Some(block) => device.qr_in_blocks(stored.view()?, block)?,
        None => device.qr(stored.view()?)?,
    };
    let (r, q) = (P::fetch(&qr.r()?)?, P::fetch(&qr.complete_q()?)?);
    check_qr(a, &P::fetch(&qr.q()?)?, &r).and_then(|()| check_qr(a, &q, &r))?;
    let b = random.uniform::<T>(a.rows(), 3)?;
    check_near(&qr.apply_q(&b)?, &plain(q.view(), b.view())?, 100.0)?;
    check_near(&qr.apply_q_transposed(&b)?, &plain(q.t(), b.view())?, 100.0)?;
    check_near(&qr.apply_q_adjoint(&b)?, &plain(q.view().adjoint(), b.view())?, 100.0)?;
    stored.check_unchanged()
}

pub fn families<T: Scalar>(device: &Device) -> Result<()> {
    let mut random = Random::new(100);
    let shapes = [(0, 3), (3, 0), (1, 1), (1, 4), (5, 1), (9, 9), (33, 32), (40, 70), (130, 50), (100, 100)];
    for (shape @ (m, n), block) in
        shapes.into_iter().zip([None, None, None, Some(2), None, Some(1), None, Some(7), None, Some(80)])
    {
        let (g, tiny) = (random.normal::<T>(m, n)?, T::least_normal());
        let special = [
            Mat::zeros(m, n)?,
            constant(m, n, 1.0)?,
            Mat::from_fn(m, n, |i, j| if j % 5 == 2 { T::zero() } else { g[(i, j % 3)] })?,
            mapped(&g, |i, j, x| f64::from(i == j) + x * T::U)?,
            mapped(&g, |i, j, x| if i <= j { x } else { x * tiny.sqrt() / 1e3 })?,
            mapped(&g, |_, j, x| x * tiny.powf(0.7 * (j % 3) as f64 - 0.7))?,
        ];
        let graded = spectra::<T>().map(|(condition, scale)| graded::<T>(shape, condition, scale, false));
        for (family, a) in graded.into_iter().chain(special.map(Ok)).enumerate() {
            let outcome = match random.index(..2) {
                0 => check_all::<T, Host>(device, &a?, block, &mut random),
                _ => check_all::<T, Resident>(device, &a?, block, &mut random),
            };
            outcome.with_context(|| format!("{m}×{n}, family {family}"))?;
        }
    }
    let unchanged = device.qr(identity::<T>(70, 3.0)?)?;
    check_same(&unchanged.q()?, &identity(70, 1.0)?).and_then(|()| check_same(&unchanged.tau()?, &Mat::zeros(70, 1)?))
}

fn probe<T: Scalar>(device: &Device, a: &Mat<T>) -> Result<()> {
    let (mut packed, mut tau) = (Mat::zeros(a.rows(), a.cols())?, Mat::zeros(a.cols(), 1)?);
    let outputs = [BatchMut::stacked(packed.view_mut(), 1)?, BatchMut::stacked(tau.view_mut(), 1)?];
    qr_into(device, BatchRef::stacked(a.view(), 1)?, QrOutputs::Packed(outputs))?;
    probe_qr(a, &packed.view().to_mat(Order::ColMajor)?, tau.as_slice()).map(drop)
}

/// Heights for one block, a cluster, a cooperative launch, and more than the card's registers hold.
pub fn tall_panels<T: Scalar>(device: &Device) -> Result<()> {
    let mut random = Random::new(101);
    for (m, n) in [(512, 32), (513, 5), (3000, 40), (8192, 7), (9000, 33), (80_000, 9)] {
        let a = mapped(&random.normal::<T>(m, n)?, |i, j, x| (x + 3.0) * if i == m - 1 && j == 1 { 1e3 } else { 1.0 })?;
        probe(device, &a).with_context(|| format!("{m}×{n}"))?;
        let qr = device.qr(&a)?;
        check_qr(&a, &qr.q()?, &qr.r()?).with_context(|| format!("{m}×{n}"))?;
    }
    Ok(())
}

/// Large enough for look-ahead, whole and streamed.
pub fn kernel_matrices<T: Scalar>(device: &Device) -> Result<()> {
    let a = phased::<T>(&kernel_matrix(760)?)?;
    let qr = device.qr_in_blocks(&a, 130)?;
    probe_qr(&a, &qr.factors()?.view().to_mat(Order::ColMajor)?, qr.tau()?.as_slice())?;
    probe(device, &a).and_then(|()| probe(&device.clone().with_memory_limit(2 << 20)?, &a))
}

pub fn batches<T: Scalar>(device: &Device) -> Result<()> {
    let mut random = Random::new(102);
    for (m, n, len) in [(8, 8, 40), (5, 20, 3), (70, 45, 4), (600, 34, 3)] {
        let (stack, side) = (random.normal::<T>(len * m, n)?, m.min(n));
        let given = device.upload(&stack)?;
        let (a, kept) =
            (BatchRef::stacked(given.view(), len)?, device.qr_batched(BatchRef::stacked(stack.view(), len)?)?);
        let (mut q, mut r) =
            (device.filled(len * m, side, T::nearest(f64::NAN))?, device.filled(len * side, n, T::nearest(f64::NAN))?);
        qr_into(
            device,
            a,
            QrOutputs::Both([BatchMut::stacked(q.view_mut(), len)?, BatchMut::stacked(r.view_mut(), len)?]),
        )?;
        for (q, r) in [(q.download()?, r.download()?), (kept.q()?, kept.r()?)] {
            for index in 0..len {
                let [a, q, r] = [&stack, &q, &r].map(|of| member(of, index, len));
                check_qr(&a?, &q?, &r?).with_context(|| format!("{m}×{n}, matrix {index}"))?;
            }
        }
    }
    Ok(())
}

fn member<T: Scalar>(stack: &Mat<T>, index: usize, len: usize) -> Result<Mat<T>> {
    Ok(BatchRef::stacked(stack.view(), len)?.get(index).context("a member")?.to_mat(Order::RowMajor)?)
}

/// A and B, the exact solution of least norm, and its sums of squares.
type Known<T> = ([Mat<T>; 2], Mat<<T as Scalar>::Double>, Vec<f64>);

/// A system of whole numbers with this rank.
///
/// The solution is a combination of rows. Where there is room, rows come in equal pairs, and a residual that has opposite
/// values in each pair is orthogonal to every column.
fn known_system<T: Scalar>(random: &mut Random, (m, n): (usize, usize), rank: usize) -> Result<Known<T>> {
    let dominant = |rows, random: &mut Random| {
        mapped(&random.integers::<T::Double>(rows, rank, 1)?, |i, j, x| if i == j { 16.0 } else { x })
    };
    let (pairs, right) = ((m - rank).min(m / 2), dominant(n, random)?);
    let distinct = plain(dominant(m - pairs, random)?.view(), right.view().adjoint())?;
    let a = Mat::from_fn(m, n, |i, j| distinct[(i % (m - pairs), j)])?;
    let (x, noise) = (
        plain(right.view(), random.integers::<T::Double>(rank, 2, 2)?.view())?,
        random.integers::<T::Double>(pairs, 2, 9)?,
    );
    let residual = |i: usize, j: usize| match i.checked_sub(m - pairs) {
        Some(first) => -noise[(first, j)],
        None => noise.view().get(i, j).unwrap_or_default(),
    };
    let fitted = plain(a.view(), x.view())?;
    let b = Mat::from_fn(m, 2, |i, j| fitted[(i, j)] + residual(i, j))?;
    let squares = (0..2).map(|j| (0..m).map(|i| residual(i, j).to_complex128().norm_sqr()).sum()).collect();
    Ok(([converted(a.view())?, converted(b.view())?], x, squares))
}

pub fn least_squares<T: Scalar>(device: &Device) -> Result<()> {
    let (mut random, limited) = (Random::new(103), device.clone().with_memory_limit(2 << 20)?);
    let full =
        [(1, 1, 1), (9, 1, 1), (1, 6, 1), (30, 30, 30), (200, 40, 40), (40, 90, 40), (20_011, 9, 9), (9000, 40, 40)];
    let deficient = [(2, 2, 1), (50, 20, 1), (60, 60, 41), (25, 70, 12), (12_345, 12, 7), (7, 4, 0)];
    for (m, n, rank) in full.into_iter().chain(deficient) {
        let ([a, b], x, squares) = known_system::<T>(&mut random, (m, n), rank)?;
        let resident = device.lstsq(device.upload(&a)?, device.upload(&b)?)?;
        let streamed = limited.lstsq(&a, &b)?;
        let fits = [
            (resident.solution.download()?, resident.residuals, resident.ranks),
            (streamed.solution, streamed.residuals, streamed.ranks),
        ];
        for (solution, residuals, ranks) in fits {
            ensure!(ranks == [rank], "{m}×{n} of rank {rank} gave {ranks:?}");
            check_near(&solution, &x, 400.0).with_context(|| format!("{m}×{n} of rank {rank}"))?;
            let slack = 100.0 * T::U * max_norm(b.view()) * (m as f64).sqrt();
            let is_near = |(found, wanted): (&T::Real, &f64)| (found.widen().sqrt() - wanted.sqrt()).abs() <= slack;
            ensure!(residuals.iter().zip(&squares).all(is_near), "{m}×{n}: {residuals:?}, not {squares:?}");
        }
    }
    Ok(())
}

/// A large system by itself may be solved from `Aᵀ * A`, which must lose no digit against the reflections that a batch gets.
pub fn large_fits<T: Double>(device: &Device) -> Result<()> {
    let (mut random, (m, n)) = (Random::new(105), (12_000, 24));
    let systems = [1.0, 1e2, 1e3, 1e4, 1e6, 1e9].map(|condition| (condition, 1.0, 1.0)).into_iter();
    for (condition, scale, spread) in systems.chain([(9.0, 1e-170, 1.0), (9.0, 1e170, 1.0), (9.0, 1.0, 2.0)]) {
        let (mixing, x) = (graded::<T>((n, n), condition, scale, false)?, random.normal::<T>(n, 2)?);
        let a = plain(random.normal::<T>(m / 2, n)?.view(), mixing.view())?;
        // Rows come in equal pairs, so a residual that has opposite values in each pair leaves the solution as it is.
        let a = Mat::from_fn(2 * m, n, |i, j| a[(i % (m / 2), j)].times(f64::powi(spread, j as i32)))?;
        let noise = |i: usize, j: usize| j as f64 * scale / condition * if i % m < m / 2 { 1.0 } else { -1.0 };
        let fitted = plain(a.view(), x.view())?;
        let b = Mat::from_fn(2 * m, 2, |i, j| fitted[(i, j)] + T::nearest(noise(i, j)))?;
        let (a, b) = (device.upload(&a)?, device.upload(&b)?);
        let (a, b) = (BatchRef::stacked(a.view(), 2)?, BatchRef::stacked(b.view(), 2)?);
        let (alone, pair) =
            (device.lstsq(a.get(0).context("one")?, b.get(0).context("one")?)?, device.lstsq_batched(a, b, None)?);
        let error = |found: Mat<T>| anyhow::Ok(largest_difference(found.view().block(0..n, 0..2)?, x.view()));
        let (found, allowed) = (error(alone.solution.download()?)?, 10.0 * error(pair.solution.download()?)?);
        ensure!(
            alone.ranks == [n] && found <= allowed,
            "{condition:e}, {scale:e}, {spread}: {found:e}, over {allowed:e}"
        );
        ensure!(scale != 1.0 || (alone.residuals[1] / pair.residuals[1] - 1.0).abs() < 1e-5, "{:?}", alone.residuals);
    }
    Ok(())
}

/// The rank counts the singular values above `rcond` times the largest, at any scale.
pub fn ranks<T: Scalar>(device: &Device) -> Result<()> {
    for shape @ (m, _) in [(41, 41), (90, 41), (41, 60)] {
        for (_, scale) in spectra::<T>().into_iter().skip(2) {
            // Each value is 10^0.1 times the next.
            let (a, b) = (graded::<T>(shape, 1e4, scale, false)?, constant(m, 1, scale)?);
            for (rcond, rank) in
                [(None, 41), (Some(0.0), 41), (Some(1.1e-4), 40), (Some(0.09), 11), (Some(0.9), 1), (Some(2.0), 0)]
            {
                let fit = device.lstsq_with(&a, &b, rcond)?;
                ensure!(
                    fit.ranks == [rank] && max_norm(fit.solution.view()) < 1e6,
                    "{shape:?}, {scale:e}, {rcond:?}: {fit:?}"
                );
            }
        }
    }
    Ok(())
}

pub fn least_squares_in_batches<T: Scalar>(device: &Device) -> Result<()> {
    let mut random = Random::new(104);
    for (m, n) in [(20, 6), (6, 20)] {
        let systems = [6, 3, 6]
            .map(|rank| known_system::<T>(&mut random, (m, n), rank))
            .into_iter()
            .collect::<Result<Vec<_>>>()?;
        let stack =
            |part: usize| Mat::from_fn(3 * m, systems[0].0[part].cols(), |i, j| systems[i / m].0[part][(i % m, j)]);
        let (a, b) = (stack(0)?, stack(1)?);
        let fit = device.lstsq_batched(BatchRef::stacked(a.view(), 3)?, BatchRef::stacked(b.view(), 3)?, None)?;
        ensure!(fit.ranks == [6, 3, 6], "{fit:?}");
        (0..3).try_for_each(|index| check_near(&member(&fit.solution, index, 3)?, &systems[index].1, 400.0))?;
    }
    Ok(())
}

/// The middle system has finite entries, but a column of A or of B whose norm overflows.
pub fn least_squares_near_overflow<T: Scalar>(device: &Device) -> Result<()> {
    let (mut random, top) = (Random::new(106), 3.0 / T::least_normal());
    for shape @ (m, n) in [(400, 6), (70, 70), (6, 400)] {
        let (a, b) = (random.uniform::<T>(3 * m, n)?, random.uniform::<T>(3 * m, 2)?);
        let lifted = |of: &Mat<T>, by: f64| mapped(of, |i, _, x| if i / m == 1 { x.times(by) } else { x });
        let fit = |a: &Mat<T>, b: &Mat<T>| {
            device.lstsq_batched(BatchRef::stacked(a.view(), 3)?, BatchRef::stacked(b.view(), 3)?, None)
        };
        let usual = fit(&a, &b)?;
        for (of_a, of_b) in [(top, top), (top, top / 1e6), (1e6, top)] {
            let found = fit(&lifted(&a, of_a)?, &lifted(&b, of_b)?)?;
            ensure!(found.ranks == usual.ranks, "{shape:?}: {found:?}");
            for index in 0..3 {
                let scale = if index == 1 { of_a / of_b } else { 1.0 };
                let solution = mapped(&member(&found.solution, index, 3)?, |_, _, x| x.times(scale))?;
                check_near(&solution, &widened(member(&usual.solution, index, 3)?.view())?, 1e4)?;
            }
        }
    }
    // The squares of a residual need not overflow where the matrix nearly does, or where a modulus does.
    let a = [top, top, top, 0.0].map(T::Real::narrow).map(|part| T::from_parts(part, part));
    let b = [1.0, 1.0, 1.0, 3.0].map(T::nearest);
    let residual = device.lstsq(a, b)?.residuals[0].widen();
    ensure!((residual - 9.0).abs() < 100.0 * T::U, "the residual is {residual}");
    // Nor need they where a right side nearly does.
    let b = Mat::from_fn(2, 2, |i, j| T::nearest([[1.0, top], [2.0, 3.0]][i][j]))?;
    let fit = device.lstsq([T::one(), T::zero()], b)?;
    ensure!(fit.residuals == [4.0, 9.0].map(T::Real::narrow) && fit.solution[(0, 1)] == T::nearest(top), "{fit:?}");
    Ok(())
}

/// A right side that is huge or not finite costs the others no digit, even near underflow.
pub fn right_sides_are_independent<T: Scalar>(device: &Device) -> Result<()> {
    let mut random = Random::new(107);
    for (m, n) in [(60, 10), (10, 60)] {
        let (a, b) = (random.uniform::<T>(m, n)?, random.uniform::<T>(m, 2)?);
        let wanted = widened(device.lstsq(&a, &b)?.solution.view().block(0..n, 0..1)?)?;
        for scale in [1.0, 1e8 * T::least_normal()] {
            for value in [f64::NAN, f64::INFINITY, 3.0 / T::least_normal()] {
                let b = mapped(&b, |i, j, x| if (i, j) == (m - 1, 1) { value } else { x * scale })?;
                let x = device.lstsq(mapped(&a, |_, _, x| x * scale)?, b)?.solution;
                ensure!(value.is_finite() || (0..n).all(|i| !x[(i, 1)].modulus().is_finite()), "{value} was lost");
                check_near(&x.view().block(0..n, 0..1)?.to_mat(Order::RowMajor)?, &wanted, 400.0)
                    .with_context(|| format!("{m}×{n} at {scale:e}, beside {value:e}"))?;
            }
        }
    }
    Ok(())
}

pub fn special_systems(device: &Device) -> Result<()> {
    let zeros = Mat::<f64>::zeros;
    let fit = device.lstsq(zeros(3, 0)?, [1.0, 2.0, 2.0])?;
    ensure!((fit.solution.shape(), &fit.residuals[..], &fit.ranks[..]) == ((0, 1), &[9.0], &[0]), "{fit:?}");
    check_same(&device.lstsq(zeros(0, 3)?, zeros(0, 2)?)?.solution, &zeros(3, 2)?)?;
    ensure!(device.lstsq(constant(5, 3, 1.0)?, zeros(5, 0)?)?.ranks == [1]);

    let (a, b) = (graded::<f64>((60, 10), 10.0, 1.0, false)?, constant(60, 2, 1.0)?);
    let spoiled = |of: &Mat<f64>, value| mapped(of, |i, j, x| if (i, j) == (59, 1) { value } else { x });
    for value in [f64::NAN, f64::INFINITY] {
        ensure!(matches!(device.lstsq(spoiled(&a, value)?, &b), Err(Error::NotFinite)));
        ensure!(matches!(device.lstsq(spoiled(&a, value)?.t(), [1.0; 10]), Err(Error::NotFinite)));
    }
    ensure!(matches!(device.lstsq(&a, [1.0; 10]), Err(Error::Shape(_))));
    ensure!(matches!(device.lstsq_with(&a, &b, Some(f64::NAN)), Err(Error::InvalidArgument(_))));
    ensure!(device.lu(&a)?.solve(&b).is_err_and(|error| error.to_string().contains("lstsq")));
    Ok(())
}
