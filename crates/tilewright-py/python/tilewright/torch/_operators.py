"""What the custom operators share."""

from typing import Any

import numpy as np
import torch


def as_tensors(*operands: Any) -> list[torch.Tensor]:
    """The operands as tensors, all on the GPU if one is. Sequences get NumPy's types, as in a direct call."""
    tensors = [
        each
        if isinstance(each, torch.Tensor)
        else torch.as_tensor(each if hasattr(each, "__dlpack__") else np.array(each))
        for each in operands
    ]
    gpus = [each.device for each in tensors if each.is_cuda]
    return [each.to(gpus[0]) if gpus and not each.is_cuda else each for each in tensors]


def refuse_gradient(tensor: torch.Tensor, what: str, advice: str = "") -> None:
    if tensor.requires_grad and torch.is_grad_enabled():
        raise NotImplementedError(f"{what} has no gradient; {advice}pass `tensor.detach()` if none is wanted")
