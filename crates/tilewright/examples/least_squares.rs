//! Fits a polynomial of degree 10. The normal equations would square its condition number, and lose most digits.

use tilewright::{Device, Mat, Result};

fn main() -> Result<()> {
    let (samples, terms) = (4000, 11);
    let design = Mat::from_fn(samples, terms, |i, j| (i as f64 / samples as f64).powi(j as i32))?;
    let coefficients: Vec<f64> = (1..=terms).map(|value| value as f64).collect();

    let dev = Device::auto();
    let values = dev.matmul(&design, &coefficients)?;
    let fit = dev.lstsq(&design, &values)?;

    println!("coefficients: {:.6?}", fit.solution.as_slice());
    println!("rank: {}", fit.ranks[0]);
    Ok(())
}
