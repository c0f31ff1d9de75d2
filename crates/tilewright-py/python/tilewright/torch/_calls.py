"""The package's functions on tensors: direct where only the values matter, and by custom operators elsewhere."""

from collections.abc import Callable
from typing import Any

import torch
from torch.autograd import forward_ad

from . import _direct, _products, _systems, _windows

_OPERATORS: dict[str, Callable[..., Any]] = {
    "matmul": _products.matmul,
    "gemm": _products.gemm,
    "solve": _systems.solve,
    "inv": _systems.inv,
    "det": _systems.det,
    "slogdet": _systems.slogdet,
    "lu_factor": _systems.lu_factor,
    "lu_solve": _systems.lu_solve,
    "window_sum": _windows.window_sum,
    "window_mean": _windows.window_mean,
    "window_min": _windows.window_min,
    "window_max": _windows.window_max,
    "stencil": _windows.stencil,
}
# The position and the name of the argument that a function overwrites.
_OUTPUTS: dict[str, tuple[int, str]] = {"matmul": (2, "out"), "gemm": (4, "c")}


def _is_recorded(tensors: list[torch.Tensor]) -> bool:
    """Whether autograd, a compiler, a tracer or a subclass must see the call."""
    if torch.compiler.is_compiling():
        return True
    for tensor in tensors:
        if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or (tensor.requires_grad and torch.is_grad_enabled()):
            return True
    return bool(
        torch._C._len_torch_dispatch_stack() or torch._C._are_functorch_transforms_active() or torch._C._is_tracing()
    )


def call(name: str, tensors: list[torch.Tensor], arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """`tensors` has those among the arguments and the options."""
    if forward_ad._current_level >= 0 and any(forward_ad.unpack_dual(each).tangent is not None for each in tensors):
        raise NotImplementedError("tilewright cannot carry a tangent; use backward mode, or pass `tensor.detach()`")
    position, keyword = _OUTPUTS.get(name, (len(arguments), "out"))
    output = arguments[position] if position < len(arguments) else options.get(keyword)
    is_recorded = _is_recorded(tensors)
    if output is None and not is_recorded:
        return _direct.compute(name, *arguments, **options)
    written = output if isinstance(output, torch.Tensor) else None

    if is_recorded or (written is not None and written.is_neg()):
        is_complex = any(each.is_complex() for each in tensors)
        if is_complex or name not in _OPERATORS or options.get("assume_a", "gen") not in ("gen", "general"):
            if torch.compiler.is_compiling():
                return torch.compiler.disable(call)(name, tensors, arguments, options)
            raise NotImplementedError("this call has no gradient and cannot be traced; pass `tensor.detach()`")
        options = {key: each for key, each in options.items() if key != "assume_a"}
        if options.get("device") is not None:
            options["device"] = str(options["device"])
        return _OPERATORS[name](*arguments, **options)
    if written is not None and written.is_conj():
        resolved = written.resolve_conj()
        arguments = tuple(resolved if index == position else each for index, each in enumerate(arguments))
        call(name, tensors, arguments, {key: resolved if key == keyword else each for key, each in options.items()})
        return written.copy_(resolved)
    _direct.compute(name, *arguments, **options)
    if written is not None and not written.is_inference():
        # A backward pass that saved the old values must fail.
        torch.autograd.graph.increment_version(written)
    return output
