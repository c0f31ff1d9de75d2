//! A whole program in one memory mode, with a wait after each phase so that each can be timed.

use std::time::Instant;

use anyhow::Result;
use tilewright::{Device, Float, Memory, PinnedMat};

use super::Operands;

const PHASES: [&str; 5] = ["allocation", "upload", "compute", "download", "release"];
/// The first runs meet cold pools.
const RUNS: usize = 3;

/// The milliseconds that each phase takes, as figures whose names sort in order.
pub(super) fn measure<T: Float>(device: &Device, operands: &Operands<T>) -> Result<Vec<(String, f64)>> {
    let mut seconds = Vec::new();
    for _ in 0..RUNS {
        seconds = run(device, operands)?;
    }
    let named = PHASES.iter().zip(seconds).zip(1..);
    Ok(named.map(|((name, seconds), number)| (format!("ms ({number}) {name}"), 1e3 * seconds)).collect())
}

/// In the pinned mode the program's own buffers are pinned, and allocating and releasing them is counted.
fn run<T: Float>(device: &Device, operands: &Operands<T>) -> Result<Vec<f64>> {
    let (inputs, mut result, mut seconds) = ([&operands.a, &operands.b, &operands.c], operands.new_c()?, Vec::new());
    let mut phase = |work: &mut dyn FnMut() -> tilewright::Result<()>| {
        let start = Instant::now();
        work().and_then(|()| device.synchronize()).map(|()| seconds.push(start.elapsed().as_secs_f64()))
    };
    let (mut there, mut pinned) = (Vec::new(), Vec::new());
    phase(&mut || {
        for (rows, cols) in inputs.map(|input| input.shape()) {
            there.push(device.zeros::<T>(rows, cols)?);
            pinned
                .extend((device.memory() == Memory::Pinned).then(|| PinnedMat::zeros(device, rows, cols)).transpose()?);
        }
        Ok(())
    })?;
    pinned.iter_mut().zip(inputs).try_for_each(|(buffer, input)| buffer.view_mut().copy_from(input))?;
    phase(&mut || {
        let mut targets = there.iter_mut().enumerate().take(if operands.beta.is_zero() { 2 } else { 3 });
        targets.try_for_each(|(index, target)| {
            device.copy(pinned.get(index).map_or(inputs[index].view(), PinnedMat::view), target.view_mut())
        })
    })?;
    phase(&mut || {
        let (factors, c) = there.split_at_mut(2);
        device.gemm(T::one(), &factors[0], &factors[1], operands.beta, c[0].view_mut())
    })?;
    phase(&mut || device.copy(&there[2], pinned.get_mut(2).map_or(result.view_mut(), PinnedMat::view_mut)))?;
    operands.check(pinned.get(2).map_or(result.view(), PinnedMat::view))?;
    phase(&mut || {
        (there, pinned) = Default::default();
        Ok(())
    })?;
    Ok(seconds)
}
