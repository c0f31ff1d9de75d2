"""Products as a custom operator."""

import math
from typing import Any

import torch
from torch import Tensor

from ._direct import compute, result_dtype
from ._operators import as_tensors


@torch.library.custom_op("tilewright::matmul", mutates_args=())
def product(a: Tensor, b: Tensor, device: str | None, precision: str) -> Tensor:
    """For matrices behind batch axes that broadcast."""
    return compute("matmul", a, b, device=device, precision=precision).contiguous()


@product.register_fake
def _(a: Tensor, b: Tensor, device: str | None, precision: str) -> Tensor:
    torch._check_value(a.shape[-1] == b.shape[-2], lambda: f"cannot multiply {a.shape} by {b.shape}")
    shape = (*torch.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    return a.new_empty(shape, dtype=result_dtype("matmul", [a, b]))


def summed_product(x: Tensor, y: Tensor, like: Tensor, settings: tuple[str | None, str]) -> Tensor:
    """`x @ y`, summed over the batch axes that `like` lacks. They join the inner axis, so no term is stored."""
    batch = torch.broadcast_shapes(x.shape[:-2], y.shape[:-2])
    own = (1,) * (len(batch) + 2 - like.ndim) + like.shape[:-2]
    kept = [axis for axis in range(len(batch)) if own[axis] != 1]
    summed = [axis for axis in range(len(batch)) if own[axis] == 1]
    lens, depth = [batch[axis] for axis in kept], math.prod([batch[axis] for axis in summed]) * y.shape[-2]

    def stacked(factor: Tensor) -> Tensor:
        return factor.expand(*batch, -1, -1).permute(*kept, *summed, -2, -1).reshape(*lens, depth, factor.shape[-1])

    return product(stacked(x.mT).mT, stacked(y), *settings).reshape(like.shape)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:2])
    ctx.settings = inputs[2:]


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    (a, b), wanted = ctx.saved_tensors, ctx.needs_input_grad
    grad_a = summed_product(grad, b.mT, a, ctx.settings) if wanted[0] else None
    return grad_a, summed_product(a.mT, grad, b, ctx.settings) if wanted[1] else None, None, None


product.register_autograd(_backward, setup_context=_save)


def _check_output(output: Any, result: Tensor, own_axes: int) -> None:
    if not isinstance(output, Tensor) or output.dtype not in (torch.float32, torch.float64):
        raise TypeError("the output must be a float32 or float64 tensor")
    if own_axes > 0 and output.shape[-own_axes:] != result.shape[-own_axes:]:
        raise ValueError(f"the product is {tuple(result.shape)}, but the output is {tuple(output.shape)}")


def _multiply(a: Any, b: Any, output: Any, device: str | None, precision: str) -> Tensor:
    a, b = as_tensors(a, b)
    if min(a.ndim, b.ndim) == 0:
        raise ValueError("cannot multiply these operands: a scalar is no matrix")
    result = product(a if a.ndim > 1 else a[None], b if b.ndim > 1 else b[:, None], device, precision)
    result = result if a.ndim > 1 else result.squeeze(-2)
    result = result if b.ndim > 1 else result.squeeze(-1)
    if output is not None:
        _check_output(output, result, (a.ndim > 1) + (b.ndim > 1))
    return result


def matmul(a: Any, b: Any, out: Any = None, *, device: str | None = None, precision: str = "auto") -> Tensor:
    result = _multiply(a, b, out, device, precision)
    return result if out is None else out.copy_(result)


def gemm(
    alpha: float, a: Any, b: Any, beta: float, c: Any, *, device: str | None = None, precision: str = "auto"
) -> Tensor:
    a, b = as_tensors(a, b)
    a = a.double() if getattr(c, "dtype", None) == torch.float64 else a
    result = _multiply(a, b, c, device, precision).to(c.device)
    # A factor of zero also clears Inf and NaN.
    result = alpha * result if alpha != 0 else torch.zeros_like(result)
    return c.copy_(result + beta * c if beta != 0 else result)
