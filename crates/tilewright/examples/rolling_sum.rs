//! A sliding sum forgets an outlier as soon as it leaves the window. A running add-and-subtract would print zeros.

use tilewright::{Device, Result};

fn main() -> Result<()> {
    let readings = [1e34, 1.0, 2.0, 3.0, 4.0];
    println!("{:?}", Device::auto().window_sum(readings, 2)?.as_slice());
    Ok(())
}
