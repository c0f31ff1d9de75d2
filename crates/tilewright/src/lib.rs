//! Dense matrix products, LU solves and sliding windows, on NVIDIA GPUs and on CPUs, with nothing to link.
//!
//! Every operation is a method of a [`Device`]. Operands in host memory give a result in host memory:
//!
//! ```
//! use tilewright::{Device, MatRef};
//!
//! let dev = Device::auto();
//! let a = MatRef::row_major(&[1.0, 2.0, 3.0, 4.0], 2, 2)?;
//! assert_eq!(dev.matmul(a, a.t())?.as_slice(), [5.0, 11.0, 11.0, 25.0]);
//! assert_eq!(dev.window_sum(&[1, 2, 3, 4], 2)?.as_slice(), [3, 5, 7]);
//! # Ok::<(), tilewright::Error>(())
//! ```
//!
//! Operands that were [uploaded](Device::upload) give a result that stays on the device:
//!
//! ```
//! # use tilewright::{Device, MatRef};
//! # let dev = Device::cpu();
//! let a = dev.upload(MatRef::row_major(&[2.0, 0.0, 0.0, 4.0], 2, 2)?)?;
//! let gram = dev.matmul(a.t(), &a)?;
//! let lu = dev.lu(gram)?;
//! let x = lu.solve(&dev.upload(&[4.0, 32.0])?)?.download()?;
//! assert_eq!(x.as_slice(), [1.0, 2.0]);
//! # Ok::<(), tilewright::Error>(())
//! ```
//!
//! # Other libraries' matrices
//!
//! With the feature `ndarray`, `nalgebra` or `faer`, [`MatRef::from`] and [`MatMut::from`] borrow that library's matrices
//! and views with no copy, and a [`Mat`] converts back. [`MatRef::from_raw_parts`] views any other host memory, and
//! [`Device::in_stream`] shows how to run on a device pointer and a stream of your own.
//!
//! ```
//! # #[cfg(feature = "ndarray")] {
//! use ndarray::{Array2, array};
//! use tilewright::{Device, MatRef};
//!
//! let a = array![[1.0, 2.0], [3.0, 4.0]];
//! let gram = Device::cpu().matmul(MatRef::from(a.t()), MatRef::from(&a))?;
//! assert_eq!(Array2::try_from(gram)?, array![[10.0, 14.0], [14.0, 20.0]]);
//! # }
//! # Ok::<(), tilewright::Error>(())
//! ```

mod backend;
mod batch;
mod buffers;
mod choice;
mod cpu;
mod cuda;
mod device;
mod element;
mod error;
mod fork;
mod info;
#[doc(hidden)]
pub mod internal;
mod interop;
mod layout;
mod matrix;
mod operand;
mod ops;
mod primitive;
mod settings;
mod streaming;
mod trace;
mod transfer;
mod view;

pub use batch::{BatchMut, BatchRef};
pub use buffers::{ManagedMat, PinnedMat};
pub use device::Device;
pub use element::{DType, Element, Float};
pub use error::{Error, Result};
pub use info::{CompilerInfo, GpuInfo, SystemInfo};
pub use layout::Order;
pub use matrix::{DeviceMat, Mat};
pub use operand::Operand;
pub use ops::lu::{Factors, Fallback, Lu, LuBatch, LuOptions, LuStatus, Refined};
pub use ops::triangular::Triangle;
pub use ops::window::WindowOptions;
pub use settings::{Align, CpuIsa, CudaTier, Memory, Pivoting, Precision};
pub use trace::{Span, SpanKind, Timeline, Trace};
pub use view::{Host, MatMut, MatRef, Place, Resident};

mod sealed {
    pub trait Sealed {}
}
