//! Batched products.

use anyhow::{Context, Result, ensure};
use tilewright::{BatchMut, BatchRef, Device, Error, Host, Mat, Order, Resident, Scalar};

use super::gemm::scalar;
use crate::arena::{Arena, Arrangement, Residence};
use crate::data::{Random, constant};
use crate::reference::check_same;
use crate::reference::product::Update;

fn at<T: Scalar>(batch: BatchRef<'_, T>, index: usize) -> Result<tilewright::MatRef<'_, T>> {
    batch.get(index).context("the batch is too short")
}

pub(super) fn check_stacks<T: Scalar, P: Residence>(
    device: &Device,
    len: usize,
    (m, k, n): (usize, usize, usize),
    random: &mut Random,
) -> Result<()> {
    let (alpha, beta) = random.pick(&[(1.0, 0.0), (-0.5, 2.0), (0.0, 3.0)]);
    let c = if beta == 0.0 { constant(len * m, n, f64::NAN)? } else { random.uniform::<T>(len * m, n)? };
    let (alpha, beta, a, b) =
        (scalar(alpha, random), scalar(beta, random), random.uniform::<T>(len * m, k)?, random.uniform(len * n, k)?);
    let layouts = [(); 3].map(|()| random.pick(&Arrangement::ALL));
    let (left, right) = (Arena::<T, P>::new(device, &a, layouts[0])?, Arena::new(device, &b, layouts[1])?);
    let mut output = Arena::new(device, &c, layouts[2])?;
    let (left_batch, right_batch) =
        (BatchRef::stacked(left.view()?, len)?, BatchRef::stacked(right.view()?, len)?.adjoint());
    device.gemm_batched(alpha, left_batch, right_batch, beta, BatchMut::stacked(output.view_mut()?, len)?)?;

    let result = output.result()?;
    let [a, b, c, result] = [&a, &b, &c, &result].map(|stack| BatchRef::stacked(stack.view(), len));
    let (a, b, c, result) = (a?, b?.adjoint(), c?, result?);
    for index in 0..len {
        let expected = Update::product(at(a, index)?, at(b, index)?).scaled(alpha, beta, at(c, index)?);
        expected.check(at(result, index)?).with_context(|| format!("product {index}, {layouts:?}, alpha {alpha}"))?;
    }
    left.check_unchanged().and(right.check_unchanged())
}

pub fn stacks<T: Scalar>(device: &Device) -> Result<()> {
    let mut random = Random::new(40);
    let fixed = [
        (1, (1, 1, 1)),
        (3, (4, 0, 5)),
        (3000, (4, 4, 4)),
        (300, (16, 16, 16)),
        (40, (64, 64, 64)),
        (9, (130, 70, 129)),
    ];
    let drawn: Vec<_> =
        (0..30).map(|_| (random.size(60), (random.size(70), random.size(70), random.size(70)))).collect();
    for (len, sizes) in fixed.into_iter().chain(drawn) {
        let check = [check_stacks::<T, Host>, check_stacks::<T, Resident>][random.index(..2)];
        check(device, len, sizes, &mut random).with_context(|| format!("{len} of {sizes:?}"))?;
    }
    Ok(())
}

/// Column-major matrices an odd distance apart, times one matrix that is repeated. There are more than a grid has rows.
pub fn strided_and_repeated<T: Scalar>(device: &Device) -> Result<()> {
    fn check<T: Scalar, P: Residence>(device: &Device) -> Result<()> {
        let (len, slot) = (70_000, 7);
        let slots = Random::new(41).integers::<T>(len, slot, 100)?;
        let swap = Mat::from_fn(2, 2, |i, j| T::nearest(f64::from(i != j)))?;
        let (a, b, mut c) =
            (P::put(device, &slots)?, P::put(device, &swap)?, P::put(device, &constant(len, slot, 9.0)?)?);
        let (a, b) = (BatchRef::strided(a.view(), (3, 2), (1, 3))?, BatchRef::repeated(b.view(), len));
        device.gemm_batched(T::one(), a, b, T::zero(), BatchMut::strided(c.view_mut(), (3, 2), (1, 3))?)?;
        check_same(
            &P::fetch(&c)?,
            &Mat::from_fn(len, slot, |i, j| if j < 6 { slots[(i, (j + 3) % 6)] } else { T::nearest(9.0) })?,
        )?;
        let stack = Mat::from_fn(3 * len, 2, |i, j| slots[(i / 3, i % 3 + 3 * (1 - j))])?;
        check_same(&P::fetch(&device.matmul_batched(a, b)?)?, &stack)
    }
    check::<T, Host>(device).and(check::<T, Resident>(device))
}

pub fn bad_arguments(device: &Device) -> Result<()> {
    let (a, mut c) = (Mat::<f64>::zeros(6, 2)?, Mat::from_vec(vec![0.0; 12], 6, 2, Order::RowMajor)?);
    let (threes, twos) = (BatchRef::stacked(a.view(), 2)?, BatchRef::stacked(a.view(), 3)?);
    let errors = [
        device.matmul_batched(threes, twos).err(),
        device.matmul_batched(threes, threes).err(),
        device.gemm_batched(1.0, twos, twos, 0.0, BatchMut::stacked(c.view_mut(), 2)?).err(),
    ];
    ensure!(errors.iter().all(|error| matches!(error, Some(Error::Shape(_)))), "{errors:?}");
    let errors = [
        BatchRef::stacked(a.view(), 4).err(),
        BatchRef::stacked(a.view(), 0).err(),
        BatchRef::strided(a.view(), (1, 3), (3, 1)).err(),
        BatchRef::strided(a.t(), (1, 3), (3, 1)).err(),
        BatchMut::strided(c.view_mut(), (2, 2), (0, 1)).err(),
    ];
    ensure!(errors.iter().all(|error| matches!(error, Some(Error::InvalidView(_)))), "{errors:?}");
    let none = BatchRef::repeated(a.view(), 0);
    check_same(&device.matmul_batched(none, none.t())?, &Mat::zeros(0, 6)?)
}
