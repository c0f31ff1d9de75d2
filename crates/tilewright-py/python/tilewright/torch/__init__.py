"""Makes PyTorch's own large float32 products, and its factorisations, run on tilewright's kernels.

    import tilewright.torch

    tilewright.torch.enable()

This needs PyTorch 2.10 or later.
"""

from ._switch import Calls, disable, enable, enabled, summary

__all__ = ["Calls", "disable", "enable", "enabled", "summary"]
