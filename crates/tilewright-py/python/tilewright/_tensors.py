"""Sends a call that has a PyTorch tensor among its operands to `tilewright.torch`, without importing PyTorch."""

import functools
import sys
from collections.abc import Callable
from typing import ParamSpec, TypeVar, cast

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def accepting_tensors(native: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    name = native.__name__

    @functools.wraps(native)
    def function(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        tensor = getattr(sys.modules["torch"], "Tensor", None) if "torch" in sys.modules else None
        if tensor is not None:
            for each in (*arguments, *options.values()):
                # Factors come as a pair.
                is_pair = isinstance(each, (tuple, list)) and len(each) == 2
                if isinstance(each, tensor) or (is_pair and isinstance(each[0], tensor)):  # type: ignore[index]
                    from .torch._calls import call

                    return cast(_Result, call(name, arguments, options))
        return native(*arguments, **options)

    function.__module__ = "tilewright"
    return function
