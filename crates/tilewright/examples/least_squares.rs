//! Fits a linear model through its normal equations, with every step on the device.

use tilewright::{Device, Mat, Result};

fn main() -> Result<()> {
    let (samples, features) = (4000, 8);
    let design = Mat::from_fn(samples, features, |i, j| (i as f64 * j as f64 / 300.0).cos())?;
    let weights: Vec<f64> = (1..=features).map(|weight| weight as f64).collect();

    let dev = Device::auto();
    let x = dev.upload(&design)?;
    let y = dev.matmul(&x, dev.upload(&weights)?)?;

    // On a GPU these calls only queue work. `lu` and `download` wait for it.
    let gram = dev.matmul(x.t(), &x)?;
    let moments = dev.matmul(x.t(), &y)?;
    let lu = dev.lu(gram)?;
    let fitted = lu.solve(&moments)?.download()?;

    println!("fitted weights: {:.6?}", fitted.as_slice());
    println!("condition number: about {:.1}", 1.0 / lu.rcond()?);
    Ok(())
}
