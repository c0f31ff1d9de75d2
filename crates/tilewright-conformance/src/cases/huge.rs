//! Results of more than 2^31 values, where a 32-bit index would wrap. They are skipped when memory is short.

use std::sync::{Mutex, PoisonError};

use anyhow::{Result, ensure};
use tilewright::{Device, DeviceMat, Mat, Order};

use crate::Skip;
use crate::data::constant;

/// The smallest order whose square is above 2^31.
const ORDER: usize = 46_341;
const BYTES: usize = ORDER * ORDER * size_of::<f32>();

/// Runs `compute`, which gives about `ORDER²` values, and checks that each is `expected`.
fn check_all(
    device: &Device,
    expected: f32,
    compute: impl FnOnce() -> tilewright::Result<DeviceMat<f32>>,
) -> Result<()> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
    let gpu = tilewright::internal::gpu_of(device)?;
    let short = || Skip(format!("needs {:.1} GB of free memory", BYTES as f64 / 1e9));
    // A window on a GPU holds its series too. On the host, the kernel may grant more than it has, and kill the process when the pages are touched.
    let has_room = match gpu {
        Some(gpu) => gpu.available_bytes()? > 2 * BYTES + BYTES / 4,
        None => free_host_bytes().is_some_and(|free| free > BYTES + BYTES / 4),
    };
    if !has_room {
        return Err(short().into());
    }
    let result = compute()?;
    let len = result.rows() * result.cols();
    ensure!(len > 1 << 31, "there are only {len} values");
    let mut part = Mat::zeros(1 << 24, 1)?;
    for start in (0..len).step_by(part.rows()).map(|start| start.min(len - (1 << 24))) {
        part.view_mut().copy_from(result.strided_view(start, (1 << 24, 1), (1, 1))?)?;
        let wrong = part.as_slice().iter().position(|&value| value != expected);
        ensure!(wrong.is_none(), "value {:?} is not {expected}", wrong.map(|index| start + index));
    }
    Ok(())
}

/// What Linux says can be had without swapping, within this process's control group.
fn free_host_bytes() -> Option<usize> {
    let read = |path| std::fs::read_to_string(path).ok();
    let number = |text: &str| text.split_whitespace().next()?.parse::<usize>().ok();
    let available = 1024 * number(read("/proc/meminfo")?.split_once("MemAvailable:")?.1)?;
    let in_group = || {
        Some(
            number(&read("/sys/fs/cgroup/memory.max")?)?
                .saturating_sub(number(&read("/sys/fs/cgroup/memory.current")?)?),
        )
    };
    Some(available.min(in_group().unwrap_or(usize::MAX)))
}

pub fn product(device: &Device) -> Result<()> {
    let (column, row) = (device.upload(constant::<f32>(ORDER, 1, 1.0)?)?, device.filled(1, ORDER, 1.0)?);
    check_all(device, 1.0, || device.matmul(&column, &row))
}

pub fn window(device: &Device) -> Result<()> {
    let one = device.upload([1f32])?;
    check_all(device, 32.0, || device.window_sum(one.strided_view(0, (ORDER * ORDER, 1), (0, 0))?, 32))
}

/// On a GPU, each method on a real series of that length, and a window of more than 2^32 values.
pub fn contiguous_windows(device: &Device) -> Result<()> {
    if device.cuda_stream().is_none() {
        return Err(Skip("the CPU has one method for every layout, which huge::window runs".into()).into());
    }
    let (one, len) = (device.upload([1f32])?, ORDER * ORDER + (1 << 20));
    let series = || one.strided_view(0, (len, 1), (0, 0))?.to_mat(Order::RowMajor);
    for width in [3, 1000, 1 << 20] {
        check_all(device, width as f32, || device.window_sum(series()?, width))?;
    }
    check_all(device, 3.0, || device.stencil(series()?, [1.0, 2.0]))?;

    let (least, width) = (device.upload([i32::MIN])?, (1 << 32) + 5);
    let means = device.window_mean(least.strided_view(0, (width + 9, 1), (0, 0))?, width)?.download()?;
    ensure!(means.as_slice() == [f64::from(i32::MIN); 10], "{means:?}");
    Ok(())
}
