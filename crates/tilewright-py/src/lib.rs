//! `tilewright._native`. The functions' doc comments are their Python docstrings.

mod array;
mod axes;
mod call;
mod cuda;
mod dtype;
mod failure;
mod grid;
mod host;
mod linear;
mod operands;
mod products;
mod torch;
mod windows;
mod workplace;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::grid::{correlate, gaussian_filter, maximum_filter, minimum_filter, uniform_filter};
    #[pymodule_export]
    use crate::linear::{
        cholesky::{cho_factor, cho_solve, cholesky},
        kept::{factor, kept_inv, kept_rcond, kept_slogdet, kept_solve},
        lu::{det, inv, lu_factor, lu_solve, slogdet},
        qr::{lstsq, qr},
        solve::{solve, solve_triangular},
    };
    #[pymodule_export]
    use crate::products::{gemm, matmul};
    #[pymodule_export]
    use crate::torch::product_gain;
    #[pymodule_export]
    use crate::windows::{
        check_exact, ewm_mean, starts_with_nan, stencil, weighted_mean, window_corr, window_cov, window_max,
        window_mean, window_min, window_std, window_sum, window_var,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// PyO3 fills its caches on first use, and lets go of the GIL meanwhile. A child that another thread forked just
    /// then would wait for ever, so those that work on the host needs are filled here, and it interns no names.
    #[pymodule_init]
    fn fill_caches(module: &Bound<PyModule>) -> PyResult<()> {
        let py = module.py();
        py.import("numpy")?;
        crate::host::prepare(py);
        py.get_type::<crate::linear::kept::Factors>();
        py.get_type::<crate::failure::LinAlgError>();
        py.get_type::<crate::windows::AxisError>();
        py.get_type::<pyo3::panic::PanicException>();
        Ok(())
    }

    /// Waits for a GPU, and gives back the memory that is kept there for later calls.
    ///
    /// That can be several GiB, which PyTorch and others cannot use meanwhile.
    ///
    /// >>> tw.release_memory("cpu")
    #[pyfunction]
    #[pyo3(signature = (device=None))]
    fn release_memory(py: Python, device: Option<&Bound<PyAny>>) -> crate::failure::Result<()> {
        let device = crate::call::open_device(device, None)?;
        Ok(py.detach(|| crate::cuda::free_released().and_then(|()| device.release_memory()))?)
    }

    /// What `tilewright info` prints.
    #[pyfunction]
    fn describe(py: Python) -> crate::failure::Result<String> {
        Ok(py.detach(tilewright_cli::describe)?)
    }
}

/// A second module in the same file, so that a command does not wait for NumPy to be imported.
#[pymodule]
mod _command {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    /// Runs the command line, and returns its exit status.
    #[pyfunction]
    fn run(py: Python, arguments: Vec<OsString>) -> u8 {
        py.detach(|| tilewright_cli::run(arguments))
    }
}
