//! The products' bound on hard input, at sizes that reach each device's fastest method.

use anyhow::{Context, Result, ensure};
use tilewright::{Device, Float, Mat, Order, Precision, Scalar};

use crate::arena::same_bits;
use crate::data::{Random, mapped};
use crate::families::Family;
use crate::reference::check_same;
use crate::reference::product::{Update, plain};

const LARGE: (usize, usize, usize) = (1300, 520, 1410);

fn check_family<T: Float>(device: &Device, family: Family, sizes: (usize, usize, usize), order: Order) -> Result<()> {
    let (a, b) = family.factors::<T>(sizes)?;
    let (a, b, c) = (a.view().to_mat(order)?, b.view().to_mat(order)?, Random::new(1).uniform::<T>(sizes.0, sizes.2)?);
    let (product, expected) = (device.matmul(&a, &b)?, Update::product(a.view(), b.view()));
    expected.check(product.view())?;
    // A sample would miss the few lines that some families treat specially.
    let corner =
        |matrix: &'_ Mat<T>| matrix.view().block(0..sizes.0.min(8), 0..sizes.2.min(8))?.to_mat(Order::RowMajor);
    let (rows, cols) = (a.view().block(0..sizes.0.min(8), 0..sizes.1)?, b.view().block(0..sizes.1, 0..sizes.2.min(8))?);
    Update::product(rows, cols).check(corner(&product)?.view())?;
    Update::product(rows, b.view()).check(product.view().block(0..rows.rows(), 0..sizes.2)?)?;
    Update::product(a.view(), cols).check(product.view().block(0..sizes.0, 0..cols.cols())?)?;
    if family == Family::Integers {
        let exact = plain(a.view(), b.view())?;
        check_same(&product, &mapped(&product, |i, j, _| exact[(i, j)])?)?;
    }
    ensure!(same_bits(&product, &device.matmul(&a, &b)?), "a second run gave other bits");

    let (alpha, beta, mut updated) = (T::narrow(-0.75), T::narrow(1e-32), c.clone());
    device.gemm(alpha, &a, &b, beta, updated.view_mut())?;
    expected.scaled(alpha, beta, c.view()).check(updated.view()).map(drop)
}

pub fn families<T: Float>(device: &Device) -> Result<()> {
    let device = &super::untiled(device);
    for (index, (name, family)) in Family::ALL.into_iter().filter(|(_, family)| !family.is_realistic()).enumerate() {
        let order = [Order::RowMajor, Order::ColMajor][index % 2];
        for sizes in [(9, 70, 11), LARGE] {
            check_family::<T>(device, family, sizes, order).with_context(|| format!("{name}, {sizes:?}"))?;
        }
    }
    Ok(())
}

/// Any number of tiny entries, from one to most of them, gives a right answer.
pub fn more_and_more_tiny_entries(device: &Device) -> Result<()> {
    let device = &super::untiled(device);
    let (m, k, n) = LARGE;
    let mut random = Random::new(2);
    let b = Mat::from_fn(k, n, |step, col| f32::from(step == col % k))?;
    for (rows, each) in [(1, 1), (1, 16), (1, 17), (100, 2), (m, 1), (m, 300)] {
        let a =
            mapped(
                &random.integers::<f32>(m, k, 1000)?,
                |i, step, x| if i < rows && (step + i) % k < each { 3e-20 } else { x },
            )?;
        let expected = Mat::from_fn(m, n, |i, j| a[(i, j % k)])?;
        check_same(&device.matmul(&a, &b)?, &expected).with_context(|| format!("{each} in each of {rows} rows"))?;
        let transposed = device.matmul(b.t(), a.t())?.t().to_mat(Order::RowMajor)?;
        check_same(&transposed, &expected).with_context(|| format!("{each} in each of {rows} columns"))?;
    }
    Ok(())
}

/// A small workspace makes a GPU cut the product along all three axes.
pub fn slabs<T: Scalar>(device: &Device) -> Result<()> {
    let (m, k, n) = (2300, 1100, 2500);
    let mut random = Random::new(3);
    let (storage, b, c) = (random.normal::<T>(2 * m * k, 1)?, random.normal(k, n)?, random.normal(m, n)?);
    let (resident, resident_b) = (device.upload(&storage)?, device.upload(&b)?);
    for (precision, bytes, strides) in
        [(Precision::Auto, 12 << 20, (k as isize, 1)), (Precision::Native, 4 << 20, (2 * k as isize, 2))]
    {
        let device = device.clone().with_precision(precision).with_workspace_limit(bytes)?;
        let (mut result, two) = (device.upload(&c)?, T::nearest(2.0));
        device.gemm(two, resident.strided_view(0, (m, k), strides)?, &resident_b, -two, result.view_mut())?;
        let expected = Update::product(storage.strided_view(0, (m, k), strides)?, b.view()).scaled(two, -two, c.view());
        expected.check(result.download()?.view()).with_context(|| format!("{precision}"))?;
    }
    Ok(())
}
