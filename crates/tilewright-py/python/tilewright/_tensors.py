"""Sends a call that has a PyTorch tensor among its operands to `tilewright.torch`, without importing PyTorch."""

import functools
import sys
from collections.abc import Callable
from typing import ParamSpec, TypeVar

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def accepting_tensors(native: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    name = native.__name__

    @functools.wraps(native)
    def function(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        tensor = getattr(sys.modules["torch"], "Tensor", None) if "torch" in sys.modules else None
        if tensor is not None:
            tensors = []
            for each in (*arguments, *options.values()) if options else arguments:
                if isinstance(each, tensor):
                    tensors.append(each)
                # Factors come as a pair.
                elif isinstance(each, (tuple, list)) and len(each) == 2 and isinstance(each[0], tensor):
                    tensors += [part for part in each if isinstance(part, tensor)]
            if tensors:
                # A relative import, or one with `from`, takes several times as long.
                import tilewright.torch._calls as calls

                result: _Result = calls.call(name, tensors, arguments, options)
                return result
        return native(*arguments, **options)

    function.__module__ = "tilewright"
    return function
