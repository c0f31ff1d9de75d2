"""Dense matrix products, solves, least squares, sliding windows and stencils, on NVIDIA GPUs and CPUs.

NumPy arrays give NumPy arrays, and large problems go to a GPU by themselves. CUDA arrays from PyTorch, CuPy or JAX are
read where they are, in the order of their stream, and give an array of the same library.

>>> import tilewright as tw
>>> tw.solve([[2.0, 0.0], [0.0, 4.0]], [2.0, 8.0])
array([1., 2.])
>>> tw.window_sum([1, 2, 3, 4], 2)
array([3, 5, 7])
"""

import importlib
from types import ModuleType

from numpy.linalg import LinAlgError

from . import _native
from ._factors import LU, QR, Cholesky
from ._native import release_memory
from ._rolling import keeping_labels
from ._scipy import as_in_scipy
from ._tensors import accepting_tensors
from ._types import LinAlgWarning

__version__: str = _native.VERSION

cho_factor = as_in_scipy(accepting_tensors(_native.cho_factor), "a")
cho_solve = as_in_scipy(accepting_tensors(_native.cho_solve), "b")
cholesky = as_in_scipy(accepting_tensors(_native.cholesky), "a")
det = as_in_scipy(accepting_tensors(_native.det), "a")
gemm = accepting_tensors(_native.gemm)
inv = as_in_scipy(accepting_tensors(_native.inv), "a")
lstsq = as_in_scipy(accepting_tensors(_native.lstsq), "a", "b")
lu_factor = as_in_scipy(accepting_tensors(_native.lu_factor), "a")
lu_solve = as_in_scipy(accepting_tensors(_native.lu_solve), "b")
matmul = accepting_tensors(_native.matmul)
qr = as_in_scipy(accepting_tensors(_native.qr), "a")
slogdet = accepting_tensors(_native.slogdet)
solve = as_in_scipy(accepting_tensors(_native.solve), "a", "b")
solve_triangular = as_in_scipy(accepting_tensors(_native.solve_triangular), "b")

correlate = accepting_tensors(_native.correlate)
gaussian_filter = accepting_tensors(_native.gaussian_filter)
maximum_filter = accepting_tensors(_native.maximum_filter)
minimum_filter = accepting_tensors(_native.minimum_filter)
uniform_filter = accepting_tensors(_native.uniform_filter)

ewm_mean = keeping_labels(accepting_tensors(_native.ewm_mean))
stencil = keeping_labels(accepting_tensors(_native.stencil))
weighted_mean = keeping_labels(accepting_tensors(_native.weighted_mean))
window_corr = keeping_labels(accepting_tensors(_native.window_corr))
window_cov = keeping_labels(accepting_tensors(_native.window_cov))
window_max = keeping_labels(accepting_tensors(_native.window_max))
window_mean = keeping_labels(accepting_tensors(_native.window_mean))
window_min = keeping_labels(accepting_tensors(_native.window_min))
window_std = keeping_labels(accepting_tensors(_native.window_std))
window_sum = keeping_labels(accepting_tensors(_native.window_sum))
window_var = keeping_labels(accepting_tensors(_native.window_var))


def info() -> None:
    """Prints the devices, the kernel compiler and the cache, and how to get what is missing.

    >>> tw.info()  # doctest: +ELLIPSIS
    version ...
    """
    print(_native.describe(), end="")


def __getattr__(name: str) -> ModuleType:
    if name == "torch":
        return importlib.import_module(".torch", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "LU",
    "QR",
    "Cholesky",
    "LinAlgError",
    "LinAlgWarning",
    "cho_factor",
    "cho_solve",
    "cholesky",
    "correlate",
    "det",
    "ewm_mean",
    "gaussian_filter",
    "gemm",
    "info",
    "inv",
    "lstsq",
    "lu_factor",
    "lu_solve",
    "matmul",
    "maximum_filter",
    "minimum_filter",
    "qr",
    "release_memory",
    "slogdet",
    "solve",
    "solve_triangular",
    "stencil",
    "uniform_filter",
    "weighted_mean",
    "window_corr",
    "window_cov",
    "window_max",
    "window_mean",
    "window_min",
    "window_std",
    "window_sum",
    "window_var",
]
