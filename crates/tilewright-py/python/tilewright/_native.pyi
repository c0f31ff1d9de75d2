from collections.abc import Sequence
from typing import Any, Final, Literal, Protocol, SupportsIndex, TypeAlias, TypeVar

from numpy.typing import ArrayLike, NDArray

from ._types import LstsqResult, SlogdetResult

class _SupportsDLPack(Protocol):
    def __dlpack_device__(self) -> Any: ...

_Operand: TypeAlias = ArrayLike | _SupportsDLPack
# A NumPy array, or one of the library that a CUDA operand came from.
_Result: TypeAlias = NDArray[Any] | Any
_Output = TypeVar("_Output", bound=_SupportsDLPack)
# A name, or an object such as `torch.device` that prints as one.
_Device: TypeAlias = object
_Precision: TypeAlias = Literal["auto", "native"]
_Align: TypeAlias = Literal["full", "trailing", "centered"]
_Mode: TypeAlias = Literal["reflect", "constant", "nearest", "mirror", "wrap"]
_Lengths: TypeAlias = SupportsIndex | Sequence[SupportsIndex]

VERSION: Final[str]

def matmul(
    a: _Operand,
    b: _Operand,
    out: _SupportsDLPack | None = None,
    *,
    device: _Device = None,
    precision: _Precision = "auto",
) -> _Result: ...
def gemm(
    alpha: complex,
    a: _Operand,
    b: _Operand,
    beta: complex,
    c: _Output,
    *,
    device: _Device = None,
    precision: _Precision = "auto",
) -> _Output: ...
def lu_factor(
    a: _Operand, *, check: bool = True, device: _Device = None, precision: _Precision = "auto"
) -> tuple[_Result, _Result]: ...
def lu_solve(
    lu_and_piv: Sequence[_Operand],
    b: _Operand,
    trans: Literal[0, 1, 2] = 0,
    *,
    device: _Device = None,
    precision: _Precision = "auto",
) -> _Result: ...
def solve(
    a: _Operand,
    b: _Operand,
    refine: bool = False,
    *,
    assume_a: Literal["gen", "general", "pos", "positive definite"] = "gen",
    check: bool = True,
    device: _Device = None,
    precision: _Precision = "auto",
) -> _Result: ...
def solve_triangular(
    a: _Operand,
    b: _Operand,
    trans: Literal[0, 1, 2, "N", "T", "C"] = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    *,
    device: _Device = None,
    precision: _Precision = "auto",
) -> _Result: ...
def cholesky(
    a: _Operand, *, upper: bool = False, device: _Device = None, precision: _Precision = "auto"
) -> _Result: ...
def cho_factor(
    a: _Operand, lower: bool = False, *, device: _Device = None, precision: _Precision = "auto"
) -> tuple[_Result, bool]: ...
def cho_solve(
    c_and_lower: Sequence[Any], b: _Operand, *, device: _Device = None, precision: _Precision = "auto"
) -> _Result: ...
def qr(
    a: _Operand,
    mode: Literal["reduced", "complete", "r", "raw"] = "reduced",
    *,
    device: _Device = None,
    precision: _Precision = "auto",
) -> Any: ...
def lstsq(
    a: _Operand, b: _Operand, rcond: float | None = None, *, device: _Device = None, precision: _Precision = "auto"
) -> LstsqResult: ...
def factor(a: _Operand, method: str, *, device: _Device, precision: _Precision) -> tuple[object, _Result]: ...
def kept_solve(factors: object, like: _Operand, b: _Operand, trans: int) -> _Result: ...
def kept_inv(factors: object, like: _Operand) -> _Result: ...
def kept_slogdet(factors: object, like: _Operand) -> SlogdetResult: ...
def kept_rcond(factors: object, like: _Operand) -> _Result: ...
def inv(a: _Operand, *, check: bool = True, device: _Device = None, precision: _Precision = "auto") -> _Result: ...
def det(a: _Operand, *, device: _Device = None, precision: _Precision = "auto") -> _Result: ...
def slogdet(a: _Operand, *, device: _Device = None, precision: _Precision = "auto") -> SlogdetResult: ...
def window_sum(
    x: _Operand,
    width: SupportsIndex,
    axis: SupportsIndex | None = None,
    *,
    align: _Align = "full",
    skip_nan: bool = False,
    min_count: SupportsIndex | None = None,
    device: _Device = None,
) -> _Result: ...
def window_mean(
    x: _Operand,
    width: SupportsIndex,
    axis: SupportsIndex | None = None,
    *,
    align: _Align = "full",
    skip_nan: bool = False,
    min_count: SupportsIndex | None = None,
    device: _Device = None,
) -> _Result: ...
def window_min(
    x: _Operand,
    width: SupportsIndex,
    axis: SupportsIndex | None = None,
    *,
    align: _Align = "full",
    skip_nan: bool = False,
    min_count: SupportsIndex | None = None,
    device: _Device = None,
) -> _Result: ...
def window_max(
    x: _Operand,
    width: SupportsIndex,
    axis: SupportsIndex | None = None,
    *,
    align: _Align = "full",
    skip_nan: bool = False,
    min_count: SupportsIndex | None = None,
    device: _Device = None,
) -> _Result: ...
def stencil(
    x: _Operand,
    weights: _Operand,
    axis: SupportsIndex | None = None,
    *,
    align: _Align = "full",
    skip_nan: bool = False,
    min_count: SupportsIndex | None = None,
    device: _Device = None,
) -> _Result: ...
def weighted_mean(
    x: _Operand,
    weights: _Operand,
    axis: SupportsIndex | None = None,
    *,
    align: _Align = "full",
    skip_nan: bool = False,
    min_count: SupportsIndex | None = None,
    device: _Device = None,
) -> _Result: ...
def window_var(
    x: _Operand,
    width: SupportsIndex,
    ddof: SupportsIndex = 1,
    *,
    axis: SupportsIndex | None = None,
    align: _Align = "full",
    skip_nan: bool = False,
    min_count: SupportsIndex | None = None,
    device: _Device = None,
) -> _Result: ...
def window_std(
    x: _Operand,
    width: SupportsIndex,
    ddof: SupportsIndex = 1,
    *,
    axis: SupportsIndex | None = None,
    align: _Align = "full",
    skip_nan: bool = False,
    min_count: SupportsIndex | None = None,
    device: _Device = None,
) -> _Result: ...
def window_cov(
    x: _Operand,
    y: _Operand,
    width: SupportsIndex,
    ddof: SupportsIndex = 1,
    *,
    axis: SupportsIndex | None = None,
    align: _Align = "full",
    skip_nan: bool = False,
    min_count: SupportsIndex | None = None,
    device: _Device = None,
) -> _Result: ...
def window_corr(
    x: _Operand,
    y: _Operand,
    width: SupportsIndex,
    ddof: SupportsIndex = 1,
    *,
    axis: SupportsIndex | None = None,
    align: _Align = "full",
    skip_nan: bool = False,
    min_count: SupportsIndex | None = None,
    device: _Device = None,
) -> _Result: ...
def ewm_mean(
    x: _Operand,
    *,
    alpha: float | None = None,
    span: float | None = None,
    halflife: float | None = None,
    axis: SupportsIndex | None = None,
    device: _Device = None,
) -> _Result: ...
def correlate(
    x: _Operand,
    weights: _Operand,
    *,
    mode: _Mode | Literal["fixed"] = "reflect",
    cval: float = 0.0,
    steps: SupportsIndex = 1,
    add: _Operand | None = None,
    out: _SupportsDLPack | None = None,
    device: _Device = None,
) -> _Result: ...
def gaussian_filter(
    x: _Operand,
    sigma: float | Sequence[float],
    order: _Lengths | None = None,
    *,
    mode: _Mode = "reflect",
    cval: float = 0.0,
    truncate: float = 4.0,
    axes: _Lengths | None = None,
    out: _SupportsDLPack | None = None,
    device: _Device = None,
) -> _Result: ...
def maximum_filter(
    x: _Operand,
    size: _Lengths,
    *,
    mode: _Mode = "reflect",
    cval: float = 0.0,
    axes: _Lengths | None = None,
    out: _SupportsDLPack | None = None,
    device: _Device = None,
) -> _Result: ...
def minimum_filter(
    x: _Operand,
    size: _Lengths,
    *,
    mode: _Mode = "reflect",
    cval: float = 0.0,
    axes: _Lengths | None = None,
    out: _SupportsDLPack | None = None,
    device: _Device = None,
) -> _Result: ...
def uniform_filter(
    x: _Operand,
    size: _Lengths,
    *,
    mode: _Mode = "reflect",
    cval: float = 0.0,
    axes: _Lengths | None = None,
    out: _SupportsDLPack | None = None,
    device: _Device = None,
) -> _Result: ...
def product_gain(ordinal: int, count: int, m: int, k: int, n: int) -> float: ...
def starts_with_nan(
    rows: int,
    *,
    width: int,
    align: str = "full",
    skip_nan: bool = False,
    min_count: int | None = None,
    device: _Device = None,
) -> bool: ...
def check_exact(bound: float) -> None: ...
def release_memory(device: _Device = None) -> None: ...
def describe() -> str: ...
