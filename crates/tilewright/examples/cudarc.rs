//! A product on memory and a stream that belong to cudarc. It needs a GPU.

use cudarc::driver::{CudaContext, DevicePtr, DevicePtrMut};
use tilewright::Device;

/// Multiplies a matrix by its transpose.
pub fn main() -> Result<(), Box<dyn std::error::Error>> {
    let device = Device::cuda(0)?;
    let stream = CudaContext::new(0)?.new_stream()?;
    let a = stream.clone_htod(&[1.0f32, 2.0, 3.0, 4.0])?;
    let mut c = stream.alloc_zeros::<f32>(4)?;
    {
        let ((a, _read), (c, _written)) = (a.device_ptr(&stream), c.device_ptr_mut(&stream));
        // SAFETY: both buffers hold 2×2 values, and cudarc uses and frees them in the order of this stream.
        unsafe {
            let a = device.view_raw(a as *const f32, (2, 2), (2, 1))?;
            let c = device.view_raw_mut(c as *mut f32, (2, 2), (2, 1))?;
            device.in_stream(stream.cu_stream().cast(), || device.gemm(1.0, a, a.t(), 0.0, c))??;
        }
    }
    assert_eq!(stream.clone_dtoh(&c)?, [5.0, 11.0, 11.0, 25.0]);
    Ok(())
}
