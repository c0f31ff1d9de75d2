//! The number of threads decides how work is dealt out, and must not change one bit of it.

use anyhow::{Result, ensure};
use tilewright::{Device, Mat, Order, Scalar};

use crate::arena::same_bits;
use crate::data::Random;

fn check<T: Scalar>(device: &Device, name: &str, work: impl Fn(&Device) -> tilewright::Result<Mat<T>>) -> Result<()> {
    let alone = work(&device.clone().with_threads(1)?)?;
    for threads in [2, 7] {
        ensure!(
            same_bits(&alone, &work(&device.clone().with_threads(threads)?)?),
            "{name} differs on {threads} threads"
        );
    }
    Ok(())
}

pub fn products<T: Scalar>(device: &Device) -> Result<()> {
    let mut random = Random::new(100);
    let shapes = [
        (131, 97, 113),
        (1, 700, 3001),
        (3001, 700, 1),
        (5, 900, 2500),
        (2500, 900, 5),
        (40, 9000, 50),
        (801, 500, 903),
    ];
    for (m, k, n) in shapes {
        let (a, b) = (random.uniform::<T>(m, k)?, random.uniform::<T>(k, n)?);
        for order in [Order::RowMajor, Order::ColMajor] {
            let (a, b) = (a.view().to_mat(order)?, b.view().to_mat(order)?);
            check(device, &format!("{m}×{k}×{n}, {order:?}"), |device| device.matmul(&a, &b))?;
        }
    }
    Ok(())
}

pub fn solves<T: Scalar>(device: &Device) -> Result<()> {
    let mut random = Random::new(101);
    for (n, sides) in [(150, 131), (611, 1), (611, 40), (611, 70)] {
        let (a, b) = (random.uniform::<T>(n, n)?, random.uniform::<T>(n, sides)?);
        check(device, &format!("a solve of {n}×{sides}"), |device| device.lu(&a)?.solve(&b))?;
        check(device, &format!("a transposed solve of {n}×{sides}"), |device| device.lu(&a)?.solve_transposed(&b))?;
    }
    let (square, tall) =
        (random.uniform::<T>(403, 403)?, random.uniform::<T>(1500, 701)?.view().to_mat(Order::ColMajor)?);
    check(device, "an inverse", |device| device.lu(&square)?.inverse())?;
    check(device, "tall factors", |device| device.lu(&tall)?.factors())?;
    check(device, "tall factors in place", |device| device.lu(tall.clone())?.factors())
}
