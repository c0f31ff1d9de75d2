"""Calls the extension on the values of tensors, with nothing recorded for autograd."""

from typing import Any

import numpy as np
import torch

from .. import _native


def _values(argument: Any) -> Any:
    """A tensor, or those in a pair of factors, as the extension can read them."""
    if isinstance(argument, torch.Tensor):
        tensor = argument.detach() if argument.requires_grad else argument
        # The extension reads a lazy conjugate on a GPU where it lies.
        tensor = tensor.resolve_conj() if not tensor.is_cuda and tensor.is_conj() else tensor
        return tensor.resolve_neg() if tensor.is_neg() else tensor
    if isinstance(argument, (tuple, list)) and len(argument) == 2:
        return [_values(each) if isinstance(each, torch.Tensor) else each for each in argument]
    return argument


def _as_tensors(result: Any) -> Any:
    if isinstance(result, (np.ndarray, np.generic)):
        return torch.from_numpy(np.asarray(result))
    return getattr(result, "_make", tuple)(map(_as_tensors, result)) if isinstance(result, tuple) else result


def compute(name: str, *arguments: Any, **options: Any) -> Any:
    """The new result of a function of the extension, as tensors."""
    if options:
        options = {key: _values(each) for key, each in options.items()}
    result = getattr(_native, name)(*map(_values, arguments), **options)
    return result if type(result) is torch.Tensor else _as_tensors(result)


def result_dtype(name: str, operands: list[torch.Tensor], *arguments: Any) -> torch.dtype:
    """Asks the extension, with operands of one entry, so that its rules of promotion stand only there."""
    ones = [np.ones((1,) * min(each.ndim, 2), str(each.dtype).removeprefix("torch.")) for each in operands]
    return getattr(torch, getattr(_native, name)(*ones, *arguments, device="cpu").dtype.name)
