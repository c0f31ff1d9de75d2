"""Solves, inverses and determinants as custom operators. Each backward pass is made of operators, so it has one too."""

from collections.abc import Sequence
from typing import Any

import torch
from numpy.linalg import LinAlgError
from torch import Tensor
from torch.library import custom_op

from .._types import SlogdetResult
from ._direct import compute, result_dtype
from ._operators import as_tensors, refuse_gradient
from ._products import product, summed_product

# `MOST_GROWTH` of the library.
_MOST_GROWTH = 64


def _square(a: Tensor) -> Tensor:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise LinAlgError(f"the last two axes must make a square matrix, but the shape is {tuple(a.shape)}")
    return a


def _like_solution(a: Tensor, b: Tensor, refine: bool = False) -> Tensor:
    torch._check_value(a.shape[-1] == b.shape[-2], lambda: f"a right side of {b.shape} does not suit {a.shape}")
    shape = (*torch.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *b.shape[-2:])
    return b.new_empty(shape, dtype=result_dtype("solve", [a, b], refine))


def _like(a: Tensor, shape: Sequence[int]) -> Tensor:
    return a.new_empty(shape, dtype=result_dtype("inv", [a]))


@custom_op("tilewright::solve", mutates_args=())
def _solve(a: Tensor, b: Tensor, refine: bool, check: bool, device: str | None, precision: str) -> Tensor:
    return compute("solve", a, b, refine, check=check, device=device, precision=precision).contiguous()


def _save_solve(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(inputs[0], output)
    ctx.refine, ctx.settings = inputs[2], inputs[4:]


def _solve_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    a, x = ctx.saved_tensors
    grad_b = _solve(a.mT, grad, ctx.refine, False, *ctx.settings)
    grad_a = summed_product(-grad_b, x.mT, a, ctx.settings) if ctx.needs_input_grad[0] else None
    return grad_a, grad_b, None, None, None, None


_solve.register_fake(lambda a, b, refine, *_: _like_solution(a, b, refine))
_solve.register_autograd(_solve_backward, setup_context=_save_solve)


def solve(
    a: Any, b: Any, refine: bool = False, *, check: bool = True, device: str | None = None, precision: str = "auto"
) -> Tensor:
    a, b = as_tensors(a, b)
    x = _solve(_square(a), b[:, None] if b.ndim == 1 else b, refine, check, device, precision)
    return x.squeeze(-1) if b.ndim == 1 else x


@custom_op("tilewright::inv", mutates_args=())
def _inv(a: Tensor, check: bool, device: str | None, precision: str) -> Tensor:
    return compute("inv", a, check=check, device=device, precision=precision).contiguous()


def _save_inv(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(output)
    ctx.settings = inputs[2:]


def _inv_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    transposed = ctx.saved_tensors[0].mT
    return -product(transposed, product(grad, transposed, *ctx.settings), *ctx.settings), None, None, None


_inv.register_fake(lambda a, *_: _like(a, a.shape))
_inv.register_autograd(_inv_backward, setup_context=_save_inv)


def inv(a: Tensor, *, check: bool = True, device: str | None = None, precision: str = "auto") -> Tensor:
    return _inv(_square(a), check, device, precision)


def _inverse_or_nan(a: Tensor, settings: tuple[str | None, str]) -> Tensor:
    # Only a batch gives NaN in place of an error.
    return _inv(a[None], False, *settings)[0]


@custom_op("tilewright::cofactors", mutates_args=())
def _cofactors(a: Tensor, device: str | None, precision: str) -> Tensor:
    """`det(a) * inv(a).mT`, also where `a` is singular.

    That product is accurate at any condition number if both come from the same factors (Stewart, "On the adjugate
    matrix"), so a zero pivot can be replaced by one of the size of a rounding error. Factors that have grown are of no
    use for this, and `det` and `inv` mend those.
    """
    if a.numel() == 0:
        return a.new_empty(a.shape)
    settings: dict[str, Any] = {"device": device, "precision": precision}
    identity, limits = torch.eye(a.shape[-1], dtype=a.dtype, device=a.device), torch.finfo(a.dtype)
    lu, rows = compute("lu_factor", a, check=False, **settings)
    tops = lu.triu().abs().amax(-2)
    has_grown = a.isfinite().all((-2, -1)) & ~(tops <= _MOST_GROWTH * a.abs().sum(-2)).all(-1)
    is_finite = lu.isfinite().all(-1, keepdim=True).all(-2, keepdim=True)
    lu = torch.where(is_finite, lu, identity)
    pivots, rounding = lu.diagonal(0, -2, -1), tops.amax(-1, keepdim=True) * limits.eps
    pivots.copy_(torch.where(pivots == 0, torch.where(rounding > 0, rounding, limits.tiny**0.5), pivots))
    is_exchanged = rows != torch.arange(a.shape[-1], device=a.device)
    determinants = torch.where(is_exchanged, -pivots, pivots).double().prod(-1)[..., None, None]
    cofactors = (determinants * compute("lu_solve", (lu, rows), identity, 1, **settings)).to(a.dtype)
    cofactors = torch.where(is_finite, cofactors, torch.nan).contiguous()
    if has_grown.any():
        grown = a[has_grown]
        inverses = compute("inv", grown, check=False, **settings)
        cofactors[has_grown] = compute("det", grown, **settings)[:, None, None] * inverses.mT
    return cofactors


def _save_cofactors(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(inputs[0], output)
    ctx.settings = inputs[1:]


def _cofactors_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    a, cofactors = ctx.saved_tensors
    transposed = _inverse_or_nan(a, ctx.settings).mT
    crossed = product(transposed, product(grad.mT, cofactors, *ctx.settings), *ctx.settings)
    return (grad * cofactors).sum((-2, -1), keepdim=True) * transposed - crossed, None, None


_cofactors.register_fake(lambda a, *_: a.new_empty(a.shape))
_cofactors.register_autograd(_cofactors_backward, setup_context=_save_cofactors)


@custom_op("tilewright::det", mutates_args=())
def _det(a: Tensor, device: str | None, precision: str) -> Tensor:
    return compute("det", a, device=device, precision=precision)


def _save_matrix(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    ctx.save_for_backward(inputs[0])
    ctx.settings = inputs[1:]


def _det_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return grad[..., None, None] * _cofactors(*ctx.saved_tensors, *ctx.settings), None, None


_det.register_fake(lambda a, *_: _like(a, a.shape[:-2]))
_det.register_autograd(_det_backward, setup_context=_save_matrix)


def det(a: Tensor, *, device: str | None = None, precision: str = "auto") -> Tensor:
    return _det(_square(a), device, precision)


@custom_op("tilewright::slogdet", mutates_args=())
def _slogdet(a: Tensor, device: str | None, precision: str) -> tuple[Tensor, Tensor]:
    sign, logarithm = compute("slogdet", a, device=device, precision=precision)
    return sign, logarithm


def _slogdet_backward(ctx: Any, _: Tensor, grad: Tensor) -> tuple[Tensor | None, ...]:
    return grad[..., None, None] * _inverse_or_nan(ctx.saved_tensors[0], ctx.settings).mT, None, None


_slogdet.register_fake(lambda a, *_: (_like(a, a.shape[:-2]), _like(a, a.shape[:-2])))
_slogdet.register_autograd(_slogdet_backward, setup_context=_save_matrix)


def slogdet(a: Tensor, *, device: str | None = None, precision: str = "auto") -> SlogdetResult:
    sign, logarithm = _slogdet(_square(a), device, precision)
    return SlogdetResult(sign.detach(), logarithm)


@custom_op("tilewright::lu_factor", mutates_args=())
def _lu_factor(a: Tensor, check: bool, device: str | None, precision: str) -> tuple[Tensor, Tensor]:
    lu, pivots = compute("lu_factor", a, check=check, device=device, precision=precision)
    return lu, pivots


@_lu_factor.register_fake
def _(a: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    return _like(a, a.shape), a.new_empty((*a.shape[:-2], torch.sym_min(*a.shape[-2:])), dtype=torch.int32)


def lu_factor(a: Tensor, *, check: bool = True, device: str | None = None, precision: str = "auto") -> Any:
    refuse_gradient(a, "`lu_factor`", "use `solve`, or ")
    return _lu_factor(a, check, device, precision)


@custom_op("tilewright::lu_solve", mutates_args=())
def _lu_solve(lu: Tensor, pivots: Tensor, b: Tensor, trans: int, device: str | None, precision: str) -> Tensor:
    return compute("lu_solve", (lu, pivots), b, trans, device=device, precision=precision).contiguous()


def _save_factors(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:2])
    ctx.trans, ctx.settings = inputs[3], inputs[4:]


def _lu_solve_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return None, None, _lu_solve(*ctx.saved_tensors, grad, int(ctx.trans == 0), *ctx.settings), None, None, None


_lu_solve.register_fake(lambda lu, pivots, b, *_: _like_solution(lu, b))
_lu_solve.register_autograd(_lu_solve_backward, setup_context=_save_factors)


def lu_solve(
    lu_and_piv: Sequence[Any], b: Any, trans: int = 0, *, device: str | None = None, precision: str = "auto"
) -> Tensor:
    lu, pivots, b = as_tensors(*lu_and_piv, b)
    refuse_gradient(lu, "`lu_solve`, with respect to the factors,", "use `solve`, or ")
    x = _lu_solve(_square(lu), pivots, b[:, None] if b.ndim == 1 else b, trans, device, precision)
    return x.squeeze(-1) if b.ndim == 1 else x
