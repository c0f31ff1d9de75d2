"""The keywords that SciPy's functions take beside their operands."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def _check_finite(operand: Any) -> None:
    values = np.asarray(operand) if not hasattr(operand, "__dlpack__") else operand
    parts = (values.real, values.imag) if "complex" in str(values.dtype) else (values,)
    # A NaN fails the comparison too.
    if not all(bool((abs(part) < np.inf).all()) for part in parts):
        raise ValueError("an operand holds an Inf or a NaN")


def as_in_scipy(function: Callable[_Arguments, _Result], *operands: str) -> Callable[_Arguments, _Result]:
    """Adds `check_finite`, and an `overwrite_` for each of `operands`, which is a permission that is never used."""
    names = {f"overwrite_{operand}" for operand in operands} | {"check_finite"}
    own = inspect.signature(function)

    @functools.wraps(function)
    def wrapped(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        if options and not names.isdisjoint(options):
            given = {name: options.pop(name, False) for name in names}
            for name, operand in own.bind(*arguments, **options).arguments.items() if given["check_finite"] else ():
                if name in ("a", "b", "lu_and_piv", "c_and_lower"):
                    _check_finite(operand if name in ("a", "b") else operand[0])
        return function(*arguments, **options)

    more = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=False) for name in sorted(names)]
    wrapped.__signature__ = own.replace(parameters=[*own.parameters.values(), *more])  # type: ignore[attr-defined]
    return wrapped
