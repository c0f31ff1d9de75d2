"""Calls the extension on the values of tensors, with nothing recorded for autograd."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from .. import _native


def map_tensors(function: Callable[[torch.Tensor], Any], value: Any) -> Any:
    """Applies `function` to a tensor, or to those in a pair of factors."""
    if isinstance(value, torch.Tensor):
        return function(value)
    if isinstance(value, (tuple, list)) and len(value) == 2:
        return [function(each) if isinstance(each, torch.Tensor) else each for each in value]
    return value


def _values(tensor: torch.Tensor) -> torch.Tensor:
    tensor = tensor.detach() if tensor.requires_grad else tensor
    # The extension reads a lazy conjugate on a GPU where it lies.
    tensor = tensor.resolve_conj() if tensor.is_conj() and not tensor.is_cuda else tensor
    return tensor.resolve_neg() if tensor.is_neg() else tensor


def _as_tensors(result: Any) -> Any:
    if isinstance(result, (np.ndarray, np.generic)):
        return torch.from_numpy(np.asarray(result))
    return getattr(result, "_make", tuple)(map(_as_tensors, result)) if isinstance(result, tuple) else result


def compute(name: str, *arguments: Any, **options: Any) -> Any:
    """The new result of a function of the extension, as tensors."""
    if options:
        options = {key: map_tensors(_values, each) for key, each in options.items()}
    return _as_tensors(getattr(_native, name)(*[map_tensors(_values, each) for each in arguments], **options))


def result_dtype(name: str, operands: list[torch.Tensor], *arguments: Any) -> torch.dtype:
    """Asks the extension, with operands of one entry, so that its rules of promotion stand only there."""
    ones = [np.ones((1,) * min(each.ndim, 2), str(each.dtype).removeprefix("torch.")) for each in operands]
    return getattr(torch, getattr(_native, name)(*ones, *arguments, device="cpu").dtype.name)
