//! What this project's other crates share: whole jobs that write to a caller's memory, and the kernel loader. It is not
//! part of the API and changes without notice.

pub use crate::core::alloc::prefer_huge_pages;
pub use crate::core::fork::PerProcess;
pub use crate::core::primitive::Reduction;
use crate::core::view::Location;
pub use crate::core::view::Op;
pub use crate::engine::cpu::available_cores;
pub use crate::engine::cuda::kernels::variants;
pub use crate::engine::cuda::runtime::compile::{
    Architecture, Compiled, Compiler, Source, Target, Variant, precompile, search,
};
pub use crate::engine::cuda::runtime::{
    Allocation, Allocator, Argument, Gpu, Kernel, Launch, Properties, check, query, sys as driver, with_allocator,
};
pub use crate::exec::cost::Work;
pub use crate::grid::filters::{Pass, filter_into};
#[cfg(not(test))]
pub use crate::instances::INSTANCES;
pub use crate::linalg::cholesky::posv::{
    cholesky_into, cholesky_solve_into, solve_positive_into, solve_positive_refined_into,
};
pub use crate::linalg::exact::{as_f64, check_exact, check_integer_product, check_integers};
pub use crate::linalg::in_place::{cholesky_in_place, invert_cholesky, multiply_triangular, update_triangle};
pub use crate::linalg::kept::{Kept, Method};
pub use crate::linalg::lu::gesv::{
    determinants_into, inverse_into, lu_into, lu_solve_into, solve_into, solve_refined_into,
};
pub use crate::linalg::qr::lstsq::{Fit, lstsq_into, reduce_tall};
pub use crate::linalg::qr::packed::{apply_reflections, form_q, qr_in_place};
pub use crate::linalg::qr::public::{QrOutputs, qr_into};
pub use crate::linalg::qr::range::shrink_if_huge;
pub use crate::linalg::triangular::solve_triangular_into;
pub use crate::linalg::verdict::Report;
pub use crate::window::options::starts_with_nan;
pub use crate::window::series::{Series, results_for};
use crate::{Device, Element, Mat, Order, Place, Result};

/// A column for a result, on the host or on `device`, whose entries are yet to be written.
pub fn allocate<T: Element, P: Place>(device: &Device, len: usize) -> Result<Mat<T, P>> {
    device.mover()?.reserve(
        if P::IS_HOST { Location::Host } else { device.upload_location() },
        (len, 1),
        Order::RowMajor,
        true,
    )
}

/// The GPU that `device` uploads to, or `None` if that is the CPU.
pub fn gpu_of(device: &Device) -> Result<Option<&'static Gpu>> {
    device.upload_location().gpu()
}

/// How many times faster than native arithmetic `count` products of these sizes, none of them zero, are expected to be.
pub fn product_gain<T: crate::Scalar>(device: &Device, sizes: (usize, usize, usize), count: usize) -> Result<f64> {
    gpu_of(device)?.map_or(Ok(1.0), |gpu| Ok(device.cuda_engine(gpu)?.product_gain(sizes, count, T::DTYPE)))
}

/// The threads that CPU work has unless it is told otherwise. A bad setting is left for that work to report.
pub fn default_threads() -> usize {
    Device::cpu().cpu_engine().map_or(1, |cpu| cpu.thread_count())
}

/// The CPU, made to stream through its memory limit as a GPU would, so that the schedules can be tested without one.
pub fn rehearsing_streaming() -> Device {
    let mut device = Device::cpu();
    device.rehearses_streaming = true;
    device
}
