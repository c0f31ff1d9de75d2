"""Rolls a function down the columns of a pandas or polars object, and gives the same kind back."""

import functools
import inspect
import operator
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

import numpy as np
from numpy.exceptions import AxisError

from ._native import starts_with_nan
from ._tables import Column, Pandas, Table, as_floats, kind_of

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def keeping_labels(on_arrays: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    series = 2 if on_arrays.__name__ in ("window_cov", "window_corr") else 1

    @functools.wraps(on_arrays)
    def function(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        for each in (*arguments[:series], options.get("x"), options.get("y")):
            if kind_of(each) is not None:
                return cast(
                    _Result, _roll(on_arrays, inspect.signature(on_arrays).bind(*arguments, **options).arguments)
                )
        return on_arrays(*arguments, **options)

    return function


def _check_rows(x: Table, y: Table) -> None:
    labels = [table.row_labels() for table in (x, y)]
    agrees = None in labels or labels[0] == labels[1]
    if isinstance(x, Pandas) and isinstance(y, Pandas):
        agrees = agrees and x.frame.index.equals(y.frame.index)
    if not agrees or len(x.frame) != len(y.frame):
        raise ValueError("the operands' row labels disagree; align them, or pass `.to_numpy()`")


def _partners(x: Table, y: Any) -> list[Column]:
    """The other series for each of the table's."""
    if (kind := kind_of(y)) is None:
        y = np.asanyarray(y)
        if y.shape not in ((len(x.frame),), (len(x.frame), len(x.numbers))):
            raise ValueError(f"the table has {len(x.numbers)} series of {len(x.frame)}, but the array is {y.shape}")
        return [y] * len(x.numbers) if y.ndim == 1 else list(y.T)
    other = kind(y, 1)
    _check_rows(x, other)
    if other.is_series:
        return [other.numbers[0]] * len(x.numbers)
    if [x.names[each] for each in x.numbers] != [other.names[each] for each in other.numbers]:
        raise ValueError("the operands' column labels disagree; align them, or pass `.to_numpy()`")
    return list(other.numbers.values())


def _roll(on_arrays: Callable[..., Any], options: dict[str, Any]) -> Any:
    name, x, y, axis = on_arrays.__name__, options.pop("x"), options.pop("y", None), options.pop("axis", None)
    # A pair's statistics are symmetric, and the result is like the larger operand.
    if kind_of(y) is not None and (kind_of(x) is None or (hasattr(y, "columns") and not hasattr(x, "columns"))):
        x, y = y, x
    terms = max(1, min(operator.index(options["width"]), len(x))) if name == "window_sum" else 1
    table = cast(type[Table], kind_of(x))(x, terms)
    ndim = 1 if table.is_series else 2
    if axis is not None and not -ndim <= axis < ndim:
        raise AxisError(axis, ndim)
    is_across = axis is not None and axis % ndim == 1
    operands = [list(table.numbers.values())] + ([] if y is None else [_partners(table, y)])

    length = len(table.numbers) if is_across else len(x)
    keeps_integers = name in ("window_sum", "window_min", "window_max")
    is_mixed = is_across and len({column.dtype for column in operands[0]}) > 1
    has_floats = any(column.dtype.kind == "f" for column in operands[0])
    if (keeps_integers and starts_with_nan(length, **options)) or (is_mixed and has_floats):
        operands[0] = [column if column.dtype.kind == "c" else as_floats(column, terms) for column in operands[0]]
    if is_across:
        rows = list(on_arrays(*map(np.stack, operands), axis=0, **options))
        return table.with_results(dict(zip(list(table.numbers)[length - len(rows) :], rows, strict=True)))
    results = [on_arrays(*series, **options) for series in zip(*operands, strict=True)]
    return table.with_results(dict(zip(table.numbers, results, strict=True)))
