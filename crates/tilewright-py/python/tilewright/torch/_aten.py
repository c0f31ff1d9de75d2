"""Stand-ins for PyTorch's operators. Each gives `None` for a call that PyTorch should have: one that we would not speed
up, or one that is wrong, so that the error is PyTorch's own."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from numpy.linalg import LinAlgError
from torch import Tensor

from .. import _native
from ._direct import compute

# A shorter product than this, of about 80 µs, gains less than the way here through Python costs.
LEAST_FLOPS = 4e9
LEAST_GAIN = 1.25
# What the factors' counts of entries then multiply to, with the least inner size that gains. It is quick to test.
LEAST_PAIRS = int(LEAST_FLOPS) // 2 * 128


class Gains(NamedTuple):
    """Where a factorisation gains: from an order on, or in a batch of so many entries whose order is in a range."""

    least_order: int
    least_entries: int = 1 << 22
    batch_orders: range = range(0)


GAINS = {
    "lu": Gains(512, batch_orders=range(48, 512)),
    "lu_solve": Gains(512),
    "cholesky": Gains(2048, batch_orders=range(33)),
    "qr": Gains(512, 1 << 20, range(512)),
}
# A solve gains only with a right side for every so many rows.
MOST_ROWS_PER_SIDE = 8


@functools.lru_cache(maxsize=4096)
def product_pays(ordinal: int, count: int, m: int, k: int, n: int) -> bool:
    if 2 * count * m * k * n < LEAST_FLOPS:
        return False
    try:
        return _native.product_gain(ordinal, count, m, k, n) >= LEAST_GAIN
    except RuntimeError:  # The card is too old for us, or our kernels are missing.
        return False


def _are_alike(first: Tensor, *others: Tensor | None) -> bool:
    return all(each is None or (each.dtype, each.device) == (first.dtype, first.device) for each in others)


def _fits(out: Tensor | None, shape: tuple[int, ...]) -> bool:
    """Whether an output can be written as it is. PyTorch resizes or refuses any other."""
    is_dense = out is None or out.is_contiguous() or (out.ndim > 1 and out.mT.is_contiguous())
    return out is None or (out.shape == shape and is_dense and not out.is_neg())


def _product(
    axes: int, bias: Tensor | None, a: Tensor, b: Tensor, beta: Any, alpha: Any, out: Tensor | None
) -> Tensor | None:
    if a.dtype is not torch.float32 or a.ndim != axes or b.ndim != axes:
        return None
    (*batch, m, k), (*other_batch, rows, n) = a.shape, b.shape
    if not product_pays(a.get_device(), batch[0] if batch else 1, m, k, n) or (batch, k) != (other_batch, rows):
        return None
    shape = (*batch, m, n)
    if torch.backends.cuda.matmul.fp32_precision == "tf32" or not (_are_alike(a, b, bias, out) and _fits(out, shape)):
        return None
    if not all(isinstance(each, (int, float)) and abs(each) < 1e38 for each in (alpha, beta)):
        return None
    if bias is not None:
        lens = zip(reversed(bias.shape), reversed(shape), strict=False)
        if bias.ndim > axes or any(own not in (1, full) for own, full in lens):
            return None
    if out is None:
        out = a.new_empty(shape)
    elif any(each is not None and torch._C._is_alias_of(each, out) for each in (a, b, bias)):
        return None
    compute("gemm", alpha, a, b, 0, out)
    return out if bias is None or beta == 0 else out.add_(bias, alpha=beta)


def _plain(axes: int) -> Callable[..., Tensor | None]:
    def multiply(a: Tensor, b: Tensor, *, out: Tensor | None = None) -> Tensor | None:
        return None if a.numel() * b.numel() < LEAST_PAIRS else _product(axes, None, a, b, 0, 1, out)

    return multiply


def _with_bias(axes: int) -> Callable[..., Tensor | None]:
    def multiply(
        bias: Tensor, a: Tensor, b: Tensor, *, beta: Any = 1, alpha: Any = 1, out: Tensor | None = None
    ) -> Tensor | None:
        return None if a.numel() * b.numel() < LEAST_PAIRS else _product(axes, bias, a, b, beta, alpha, out)

    return multiply


def _factoring_pays(kind: str, a: Tensor) -> bool:
    if a.dtype not in (torch.float32, torch.float64) or a.ndim < 2 or a.numel() == 0:
        return False
    (rows, cols), (least_order, least_entries, batch_orders) = a.shape[-2:], GAINS[kind]
    is_large = min(rows, cols) >= least_order or (rows == cols and rows in batch_orders and a.numel() >= least_entries)
    # Only a card on which our products gain has the panels that make our factorisations faster too.
    if not is_large or not product_pays(a.get_device(), 1, 8192, 8192, 8192):
        return False
    return not (a.is_cuda and torch.cuda.is_current_stream_capturing())


def _by_columns(like: Tensor, shape: tuple[int, ...]) -> Tensor:
    return like.new_empty((*shape[:-2], shape[-1], shape[-2])).mT


def _lu_factor(
    a: Tensor,
    *,
    pivot: bool = True,
    check_errors: bool = False,
    LU: Tensor | None = None,
    pivots: Tensor | None = None,
    info: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor] | None:
    if not (pivot and _factoring_pays("lu", a) and _are_alike(a, LU)):
        return None
    batch, side = a.shape[:-2], min(a.shape[-2:])
    LU = _by_columns(a, a.shape) if LU is None else LU
    pivots = a.new_empty((*batch, side), dtype=torch.int32) if pivots is None else pivots
    info = a.new_empty(batch, dtype=torch.int32) if info is None else info
    if info.numel() == 0:  # As the determinants pass it.
        info.resize_(batch)
    if not (_fits(LU, a.shape) and _fits(pivots, (*batch, side)) and _fits(info, batch)):
        return None
    if any((each.dtype, each.device) != (torch.int32, a.device) for each in (pivots, info)):
        return None
    factors, rows = compute("lu_factor", a, check=False)
    # `max` gives the first of equal values. LAPACK counts from 1.
    is_singular, first_zero = (factors.diagonal(0, -2, -1) == 0).max(-1)
    if check_errors and is_singular.any():
        return None
    return LU.copy_(factors), torch.add(rows, 1, out=pivots), info.copy_((first_zero + 1) * is_singular)


def _lu_solve(
    lu: Tensor, pivots: Tensor, b: Tensor, *, left: bool = True, adjoint: bool = False, out: Tensor | None = None
) -> Tensor | None:
    if not (_factoring_pays("lu_solve", lu) and _are_alike(lu, b, out)) or b.ndim < 2 or b.numel() == 0:
        return None
    has_few_sides = b.shape[-1 if left else -2] * MOST_ROWS_PER_SIDE < lu.shape[-1]
    if has_few_sides or (pivots.dtype, pivots.device) != (torch.int32, lu.device):
        return None
    try:
        x = compute("lu_solve", (lu, pivots - 1), b if left else b.mT, int(adjoint == left))
    except (LinAlgError, ValueError):  # PyTorch divides by a zero pivot, and has its own words for a wrong shape.
        return None
    if out is None:
        out = _by_columns(x, x.shape) if left else x.new_empty(x.shape[:-2] + b.shape[-2:])
    x = x if left else x.mT
    return out.copy_(x) if _fits(out, x.shape) else None


def _cholesky(
    a: Tensor, *, upper: bool = False, check_errors: bool = False, L: Tensor | None = None, info: Tensor | None = None
) -> tuple[Tensor, Tensor] | None:
    if not (_factoring_pays("cholesky", a) and _are_alike(a, L)):
        return None
    L = _by_columns(a, a.shape) if L is None else L
    info = a.new_empty(a.shape[:-2], dtype=torch.int32) if info is None else info
    if not (_fits(L, a.shape) and _fits(info, a.shape[:-2]) and (info.dtype, info.device) == (torch.int32, a.device)):
        return None
    try:
        return L.copy_(compute("cholesky", a, upper=upper)), info.zero_()
    except LinAlgError:  # PyTorch gives each matrix's `info`, and what it had of the factor.
        return None


def _qr(
    a: Tensor, mode: str = "reduced", *, Q: Tensor | None = None, R: Tensor | None = None
) -> tuple[Tensor, Tensor] | None:
    if mode not in ("reduced", "complete", "r") or not (_factoring_pays("qr", a) and _are_alike(a, Q, R)):
        return None
    q, r = (a.new_empty(0), compute("qr", a, mode)) if mode == "r" else compute("qr", a, mode)
    Q = (q if mode == "r" else _by_columns(q, q.shape)) if Q is None else Q
    R = _by_columns(r, r.shape) if R is None else R
    return (Q.copy_(q), R.copy_(r)) if _fits(Q, q.shape) and _fits(R, r.shape) else None


STAND_INS: dict[str, Callable[..., Any]] = {
    "mm": _plain(2),
    "bmm": _plain(3),
    "addmm": _with_bias(2),
    "baddbmm": _with_bias(3),
    "linalg_lu_factor_ex": _lu_factor,
    "linalg_lu_solve": _lu_solve,
    "linalg_cholesky_ex": _cholesky,
    "linalg_qr": _qr,
}
