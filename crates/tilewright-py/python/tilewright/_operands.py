"""Looks for what an operand would lose if it were read as a plain array. No other library is imported here."""

import sys
from typing import Any


def libraries(operand: object) -> set[str]:
    return {base.__module__.partition(".")[0] for base in type(operand).__mro__}


def has_mask(operand: object) -> bool:
    """Whether this is a masked array, or nested sequences with one inside."""
    masked = sys.modules.get("numpy.ma")
    if masked is None or not isinstance(operand, list | tuple):
        return masked is not None and isinstance(operand, masked.MaskedArray)
    # The set keeps the loop over a long list of numbers out of the interpreter.
    may_hide = any(issubclass(kind, list | tuple | masked.MaskedArray) for kind in set(map(type, operand)))
    return may_hide and any(map(has_mask, operand))


def check_labels(a: Any, axis: int, b: Any) -> None:
    """Refuses pandas objects if the labels along `axis` of `a` are not those of the rows of `b`."""
    if not all("pandas" in libraries(each) and hasattr(each, "axes") for each in (a, b)):
        return
    first, second = a.axes[axis], b.axes[0]
    # An index that only counts rows says nothing, unless the other has the same numbers in another order.
    is_unlabelled = any(type(labels).__name__ == "RangeIndex" for labels in (first, second))
    if len(first) == len(second) and not first.equals(second) and (not is_unlabelled or set(first) == set(second)):
        raise ValueError("the operands' labels disagree; align them with `reindex`, or pass `.to_numpy()`")
