"""Dense matrix products, LU solves and sliding windows, on NVIDIA GPUs and CPUs.

NumPy arrays give NumPy arrays, and large problems go to a GPU by themselves. CUDA arrays from PyTorch, CuPy or JAX are
read where they are, in the order of their stream, and give an array of the same library.

>>> import tilewright as tw
>>> tw.solve([[2.0, 0.0], [0.0, 4.0]], [2.0, 8.0])
array([1., 2.])
>>> tw.window_sum([1, 2, 3, 4], 2)
array([3, 5, 7])
"""

from numpy.linalg import LinAlgError

from ._native import VERSION as _VERSION
from ._native import (
    det,
    gemm,
    inv,
    lu_factor,
    lu_solve,
    matmul,
    release_memory,
    slogdet,
    solve,
    stencil,
    window_max,
    window_mean,
    window_min,
    window_sum,
)
from ._types import LinAlgWarning

__version__: str = _VERSION

__all__ = [
    "LinAlgError",
    "LinAlgWarning",
    "det",
    "gemm",
    "inv",
    "lu_factor",
    "lu_solve",
    "matmul",
    "release_memory",
    "slogdet",
    "solve",
    "stencil",
    "window_max",
    "window_mean",
    "window_min",
    "window_sum",
]
