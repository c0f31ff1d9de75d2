//! Dense matrix products, solves, least squares, sliding windows and stencils, on NVIDIA GPUs and on CPUs, with nothing to link.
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
//! let squared = dev.matmul(&a, &a)?;
//! let lu = dev.lu(squared)?;
//! let x = lu.solve(&dev.upload(&[4.0, 32.0])?)?.download()?;
//! assert_eq!(x.as_slice(), [1.0, 2.0]);
//! # Ok::<(), tilewright::Error>(())
//! ```
//!
//! # Other libraries' matrices
//!
//! With the feature `ndarray`, `nalgebra` or `faer`, [`MatRef::from`] and [`MatMut::from`] borrow that library's matrices
//! and views with no copy, and a [`Mat`] converts back. ndarray's arrays are operands as they are.
//! [`MatRef::from_raw_parts`] views any other host memory, and
//! [`Device::in_stream`] shows how to run on a device pointer and a stream of your own.
//!
//! ```
//! # #[cfg(feature = "ndarray")] {
//! use ndarray::{Array2, array};
//! use tilewright::Device;
//!
//! let a = array![[1.0, 2.0], [3.0, 4.0]];
//! let gram = Device::cpu().matmul(a.t(), &a)?;
//! assert_eq!(Array2::try_from(gram)?, array![[10.0, 14.0], [14.0, 20.0]]);
//! # }
//! # Ok::<(), tilewright::Error>(())
//! ```

mod core;
mod engine;
mod exec;
mod grid;
// The unit tests need few of these, and would take minutes to compile them all.
#[cfg(not(test))]
mod instances;
#[doc(hidden)]
pub mod internal;
mod interop;
mod linalg;
mod window;

pub use num_complex::Complex;

pub use self::core::batch::{BatchMut, BatchRef};
pub use self::core::element::{DType, Double, Element, Float, Scalar};
pub use self::core::error::{Error, Result};
pub use self::core::grid::Boundary;
pub use self::core::layout::Order;
pub use self::core::matrix::{DeviceMat, Mat};
pub use self::core::operand::Operand;
pub use self::core::settings::{Align, CpuIsa, CudaTier, Memory, Pivoting, Precision};
pub use self::core::trace::{Span, SpanKind, Timeline, Trace};
pub use self::core::view::{Host, MatMut, MatRef, Place, Resident};
pub use self::exec::buffers::{ManagedMat, PinnedMat};
pub use self::exec::device::Device;
pub use self::exec::info::{CompilerInfo, GpuInfo, SystemInfo};
pub use self::grid::Grid;
pub use self::grid::correlate::GridOptions;
pub use self::linalg::cholesky::public::{Cholesky, CholeskyBatch};
pub use self::linalg::lu::batch::LuBatch;
pub use self::linalg::lu::borrowed::Factors;
pub use self::linalg::lu::getrf::LuOptions;
pub use self::linalg::lu::single::Lu;
pub use self::linalg::lu::status::LuStatus;
pub use self::linalg::mixed::{Fallback, Refined};
pub use self::linalg::qr::lstsq::LeastSquares;
pub use self::linalg::qr::public::Qr;
pub use self::linalg::triangular::Triangle;
pub use self::window::decay::Decay;
pub use self::window::options::WindowOptions;
