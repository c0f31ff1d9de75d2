"""Windows and stencils as custom operators. The adjoint of a window's sum is a window's sum, read the other way."""

from collections.abc import Callable
from typing import Any

import torch
from numpy.exceptions import AxisError
from torch import Tensor
from torch.nn.functional import pad

from ._direct import compute, result_dtype
from ._operators import as_tensors, refuse_gradient
from ._products import product


@torch.library.custom_op("tilewright::window", mutates_args=())
def _window(
    x: Tensor, weights: Tensor | None, name: str, width: int, align: str, least: int | None, device: str | None
) -> Tensor:
    """Along the last axis. If NaN is skipped, `least` is the fewest other values that give a result."""
    window = width if weights is None else weights
    return compute(name, x, window, align=align, min_count=least, device=device).contiguous()


@_window.register_fake
def _(x: Tensor, weights: Tensor | None, name: str, width: int, align: str, *_: Any) -> Tensor:
    dtype = result_dtype(name, [x], 1) if weights is None else result_dtype(name, [x, weights])
    return x.new_empty((*x.shape[:-1], x.shape[-1] - width + 1 if align == "full" else x.shape[-1]), dtype=dtype)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, weights, ctx.name, ctx.width, ctx.align, ctx.least, ctx.device = inputs
    ctx.length = x.shape[-1]
    ctx.save_for_backward(x if ctx.least is not None or weights is not None else None, weights)


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    (x, weights), n, width = ctx.saved_tensors, ctx.length, ctx.width
    if n == 0:
        return grad, None if weights is None else torch.zeros_like(weights), *[None] * 5
    lead, trail = {"full": (0, 0), "trailing": (width - 1, 0), "centered": (width // 2, (width - 1) // 2)}[ctx.align]
    # No window reaches a value that is further away than the series is long.
    before, after = lead - min(lead, n - 1), trail - min(trail, n - 1)
    lead, trail, reach = lead - before, trail - after, width - before - after

    def slide(values: Tensor, weights: Tensor | None, padding: tuple[int, int]) -> Tensor:
        name = "window_sum" if weights is None else "stencil"
        return _window(pad(values, padding), weights, name, reach, "full", None, ctx.device)

    counts: Tensor | int = width
    if ctx.least is not None or ctx.align != "full":
        present = grad.new_ones(n, dtype=torch.int32) if ctx.least is None else (~x.isnan()).int()
        counts = slide(present, None, (lead, trail))
        grad = torch.where(counts >= (width if ctx.least is None else ctx.least), grad, 0)
        counts = counts.clamp(min=1)
    grad = grad / counts if ctx.name == "window_mean" else grad

    grad_x = grad_weights = None
    if ctx.needs_input_grad[0]:
        flipped = None if weights is None else weights[before : before + reach].flip(0)
        grad_x = slide(grad, flipped, (reach - 1 - lead, reach - 1 - trail))
        grad_x = grad_x if ctx.least is None else grad_x.masked_fill(x.isnan(), 0)
    if weights is not None and ctx.needs_input_grad[1]:
        values = x if ctx.least is None else x.masked_fill(x.isnan(), 0)
        windows = pad(values, (lead, trail)).unfold(-1, reach, 1)
        grad_weights = pad(
            product(grad[..., None, :], windows, ctx.device, "auto").reshape(-1, reach).sum(0), (before, after)
        )
    return grad_x, grad_weights, *[None] * 5


_window.register_autograd(_backward, setup_context=_save)


def _slide(
    name: str,
    x: Tensor,
    window: Tensor | int,
    axis: int | None,
    *,
    align: str = "full",
    skip_nan: bool = False,
    min_count: int | None = None,
    device: str | None = None,
) -> Tensor:
    axis = -1 if axis is None else axis
    if not -x.ndim <= axis < x.ndim:
        raise AxisError(axis, x.ndim)
    least = 1 if skip_nan and min_count is None else min_count
    weights, width = (window, window.shape[0]) if isinstance(window, Tensor) else (None, window)
    return _window(x.movedim(axis, -1), weights, name, width, align, least, device).movedim(-1, axis)


def _reduction(name: str, has_gradient: bool) -> Callable[..., Tensor]:
    def reduce(x: Any, width: int, axis: int | None = None, **options: Any) -> Tensor:
        (x,) = as_tensors(x)
        if not has_gradient:
            refuse_gradient(x, f"`{name}`")
        return _slide(name, x, int(width) if isinstance(width, Tensor) else width, axis, **options)

    return reduce


window_sum = _reduction("window_sum", has_gradient=True)
window_mean = _reduction("window_mean", has_gradient=True)
window_min = _reduction("window_min", has_gradient=False)
window_max = _reduction("window_max", has_gradient=False)


def stencil(x: Any, weights: Any, axis: int | None = None, **options: Any) -> Tensor:
    is_list = isinstance(weights, (list, tuple))
    x, weights = as_tensors(x, weights)
    if weights.ndim != 1:
        raise ValueError(f"the weights must be a vector, not {tuple(weights.shape)}")
    return _slide("stencil", x, weights.to(x.dtype) if is_list and x.is_floating_point() else weights, axis, **options)
