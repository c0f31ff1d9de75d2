//! Batches of factorisations, solves, inverses and determinants.

use anyhow::{Context, Result, ensure};
use tilewright::{BatchRef, Complex, Device, Error, Factors, Float, Host, LuStatus, Mat, Order, Resident, Scalar};

use crate::arena::{Arena, Arrangement, Residence};
use crate::checked::Checked;
use crate::data::{Random, mapped};
use crate::reference::lu::{THRESHOLD, check_factors, check_inverse, check_multipliers, check_solution};
use crate::reference::{check_same, one_norm};

fn member<T: Scalar>(stack: &Mat<T>, len: usize, index: usize) -> Result<Mat<T>> {
    Ok(BatchRef::stacked(stack.view(), len)?.get(index).context("the batch is too short")?.to_mat(Order::RowMajor)?)
}

/// Runs every operation on the stack `a`, checks the regular members' results, and returns the statuses.
fn check<T: Scalar, P: Residence>(
    device: &Device,
    a: &Mat<T>,
    len: usize,
    random: &mut Random,
) -> Result<Vec<LuStatus>> {
    let (n, sides, layouts) = (a.cols(), random.size(40), [(); 2].map(|()| random.pick(&Arrangement::ALL)));
    let b = random.uniform::<T>(len * n, sides)?;
    let (matrices, right) = (Arena::<T, P>::new(device, a, layouts[0])?, Arena::<T, P>::new(device, &b, layouts[1])?);
    let (lu, batch) =
        (device.lu_batched(BatchRef::stacked(matrices.view()?, len)?)?, BatchRef::stacked(right.view()?, len)?);
    let [factors, x, y, inverses] =
        [lu.factors()?, lu.solve(batch)?, lu.solve_adjoint(batch)?, lu.inverse()?].map(|stack| P::fetch(&stack));
    let (stacks, pivots) = ([a.clone(), b, factors?, x?, y?, inverses?], lu.pivots()?);
    let (statuses, dets, logs) = (lu.statuses()?, lu.det()?, lu.slogdet()?);
    ensure!([statuses.len(), dets.len(), logs.len(), lu.len()] == [len; 4], "some results are missing");
    let rconds = lu.rcond(BatchRef::stacked(matrices.view()?, len)?)?;
    let turned = P::fetch(&lu.solve_transposed(batch.conj())?)?;
    check_same(&turned, &stacks[4].view().conj().to_mat(Order::RowMajor)?)?;
    let (packed, rows) = lu.into_parts()?;
    let rows = P::fetch(&rows)?;
    ensure!(rows.shape() == (len, n) && rows.view().iter().map(|row| row as usize).eq(pivots.clone()), "other pivots");
    let borrowed =
        device.lu_solve(Factors::batched(BatchRef::stacked(packed.view(), len)?, rows.as_slice())?, right.view()?);
    match statuses.iter().try_for_each(|status| status.into_result()) {
        Ok(()) => check_same(&P::fetch(&borrowed?)?, &stacks[3])?,
        Err(Error::Singular { pivot: first, .. }) => {
            let index = statuses.iter().position(|&status| status != LuStatus::Regular);
            ensure!(
                matches!(borrowed, Err(Error::Singular { pivot, member, .. }) if (pivot, member) == (first, index)),
                "another error"
            );
        }
        Err(first) => ensure!(borrowed.err() == Some(first), "an irregular matrix was solved with"),
    }

    let check_member = |index: usize| {
        let [a, b, factors, x, y, inverse] = stacks.each_ref().map(|stack| member(stack, len, index));
        let (a, b, factors, x, y, inverse) = (a?, b?, factors?, x?, y?, inverse?);
        let (pivots, det, (sign, log)) = (&pivots[index * n..][..n], dets[index].to_complex128(), logs[index]);
        if statuses[index] != LuStatus::NotFinite {
            check_factors(&a, &factors, pivots).and(check_multipliers(&factors))?;
        }
        if statuses[index] != LuStatus::Regular {
            ensure!(
                [x, y, inverse].iter().all(|result| result.as_slice().iter().all(|value| value.has_nan())),
                "not NaN"
            );
            ensure!(
                if statuses[index] == LuStatus::NotFinite { !det.is_finite() } else { det.norm() == 0.0 },
                "det is {det}"
            );
            ensure!(rconds[index].has_nan() || rconds[index].widen() == 0.0, "rcond is {}", rconds[index]);
            return Ok(());
        }
        check_solution(a.view(), &x, &b).and(check_solution(a.view().adjoint(), &y, &b))?;
        let unit = |i: usize| {
            factors[(i, i)].to_complex128() / factors[(i, i)].modulus() * if pivots[i] == i { 1.0 } else { -1.0 }
        };
        let (sign, wanted_sign) = (sign.to_complex128(), (0..n).map(unit).product::<Complex<f64>>());
        let wanted: f64 = (0..n).map(|i| factors[(i, i)].modulus().ln()).sum();
        let slack = 8.0 * (n + 1) as f64 * T::U * wanted.abs().max(1.0);
        ensure!(
            (sign - wanted_sign).norm() <= if T::IS_COMPLEX { 8.0 * (n + 1) as f64 * T::U } else { 0.0 }
                && (log.widen() - wanted).abs() <= slack,
            "{sign}, {log}"
        );
        ensure!(wanted.abs() > 80.0 || (det / wanted.exp() / sign - 1.0).norm() <= slack, "det is {det}");
        let excess = rconds[index].widen() * one_norm(a.view()) * one_norm(inverse.view());
        ensure!(n == 0 || (0.9..THRESHOLD).contains(&excess), "rcond is {excess} times the true one");
        if n == 0 { Ok(()) } else { check_inverse(&a, &inverse) }
    };
    // Large members take long to check.
    let step = if n > 64 { len.div_ceil(9) } else { 1 };
    (0..len)
        .rev()
        .step_by(step)
        .try_for_each(|index| check_member(index).with_context(|| format!("matrix {index}, {layouts:?}")))?;
    matrices.check_unchanged().and(right.check_unchanged()).map(|()| statuses)
}

pub fn orders<T: Scalar>(device: &Device) -> Result<()> {
    let mut random = Random::new(60);
    let small = (0..=34).map(|n| (n, 1 + 300 / (n + 1)));
    for (n, len) in small.chain([(64, 1), (65, 5), (35, 300), (161, 270), (256, 2), (300, 3)]) {
        let a = random.uniform::<T>(len * n, n)?;
        let check = [check::<T, Host>, check::<T, Resident>][random.index(..2)];
        let statuses = check(device, &a, len, &mut random).with_context(|| format!("{len} of order {n}"))?;
        ensure!(statuses.iter().all(|&status| status == LuStatus::Regular), "{len} of order {n}: {statuses:?}");
    }
    Ok(())
}

/// Neighbours share a warp on a GPU, and must not disturb each other.
pub fn irregular_members<T: Scalar>(device: &Device) -> Result<()> {
    let (mut random, len) = (Random::new(61), 9);
    for n in [1, 3, 8, 13, 32, 70, 260] {
        let a = mapped(&random.uniform::<T>(len * n, n)?, |i, j, x| match (i / n, i % n) {
            (1, _) if j == 0 => 0.0,
            (2, _) if j == n - 1 => 0.0,
            (4, 0) if j == n / 2 => f64::NAN,
            (5, row) if row == n - 1 && j == 0 => f64::INFINITY,
            (8, _) => 0.0,
            _ => x,
        })?;
        let statuses = check::<T, Resident>(device, &a, len, &mut random).with_context(|| format!("order {n}"))?;
        let describe = |status: &LuStatus| match status.into_result() {
            Ok(()) => "regular".into(),
            Err(Error::Singular { pivot, .. }) => format!("zero {pivot}"),
            Err(other) => format!("{other:?}"),
        };
        let found = statuses.iter().map(describe).collect::<Vec<_>>().join(", ");
        let wanted =
            format!("regular, zero 0, zero {}, regular, NotFinite, NotFinite, regular, regular, zero 0", n - 1);
        ensure!(found == wanted, "order {n}: {found}");
    }
    Ok(())
}

/// Column-major matrices an odd distance apart, with one right side for all. There are more than a grid has rows.
pub fn many_strided<T: Scalar>(device: &Device) -> Result<()> {
    let (len, scale) = (70_000, |i: usize| 2f64.powi(i as i32 % 7));
    let slots = Mat::from_fn(len, 5, |i, j| T::nearest([0.0, 2.0 * scale(i), 1.0, 0.0, f64::NAN][j]))?;
    let (slots, b) = (device.upload(&slots)?, device.upload([T::nearest(3.0), T::nearest(8.0)])?);
    let lu = device.lu_batched(BatchRef::strided(slots.view(), (2, 2), (1, 2))?)?;
    let x = lu.solve(BatchRef::repeated(b.view(), len))?.download()?;
    check_same(&x, &Mat::from_fn(2 * len, 1, |i, _| T::nearest(if i % 2 == 0 { 4.0 / scale(i / 2) } else { 3.0 }))?)?;
    ensure!(lu.det()?.into_iter().eq((0..len).map(|i| T::nearest(-2.0 * scale(i)))), "the determinants are wrong");
    Ok(())
}

pub fn bad_arguments(device: &Device) -> Result<()> {
    let a = Mat::<f64>::zeros(6, 2)?;
    let (threes, twos) = (BatchRef::stacked(a.view(), 2)?, BatchRef::stacked(a.view(), 3)?);
    let lu = device.lu_batched(twos)?;
    let errors =
        [device.lu_batched(threes).err(), lu.solve(threes).err(), lu.solve(BatchRef::repeated(a.view(), 3)).err()];
    ensure!(errors.iter().all(|error| matches!(error, Some(Error::Shape(_)))), "{errors:?}");

    let none = BatchRef::repeated(a.view().block(0..2, 0..2)?, 0);
    let lu = device.lu_batched(none)?;
    ensure!(lu.is_empty() && lu.statuses()?.is_empty() && lu.det()?.is_empty() && lu.pivots()?.is_empty());
    check_same(&lu.solve(none)?, &Mat::zeros(0, 2)?).and(check_same(&lu.inverse()?, &Mat::zeros(0, 2)?))
}
