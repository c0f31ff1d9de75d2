"""A pandas or polars object, as columns of numbers and labels around them. Neither library is imported here."""

import sys
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._native import check_exact
from ._operands import libraries

Column = NDArray[Any]


def as_floats(column: Column, terms: int = 1) -> Column:
    """Refuses integers that float64 would round, or whose sums of so many terms it might."""
    if column.dtype.kind in "iu" and column.size:
        check_exact(max(-int(column.min()), int(column.max())) * terms)
    return column if column.dtype.kind == "f" else column.astype(np.float64)


class Table(ABC):
    """`numbers` has the columns that roll, by their positions. A series is a table of one."""

    def __init__(self, given: Any, terms: int) -> None:
        self.given, self.is_series = given, not hasattr(given, "columns")
        self.frame = given.to_frame() if self.is_series else given
        self.names = list(self.frame.columns)
        self.numbers: dict[int, Column] = {}
        for position in range(len(self.names)):
            if (found := self.read(position)) is not None:
                values, gaps = found
                self.numbers[position] = values if gaps is None else np.where(gaps, np.nan, as_floats(values, terms))
        if not self.numbers:
            raise TypeError("the table has no column of numbers")

    def row_labels(self) -> list[Any] | None:
        """The first column of labels that changes. One that does not, such as a ticker, tells no rows apart."""
        columns = (self.column(position) for position in range(len(self.names)) if position not in self.numbers)
        texts = ([str(label) for label in column.to_list()] for column in columns)
        return next((labels for labels in texts if len(set(labels)) > 1), None)

    @abstractmethod
    def column(self, position: int) -> Any: ...

    @abstractmethod
    def read(self, position: int) -> tuple[Column, Column | None] | None:
        """A column's numbers, and where its gaps are unless they are NaN already. Labels give `None`."""

    @abstractmethod
    def with_results(self, results: dict[int, Column]) -> Any:
        """The last rows, as many as the results have. Columns of numbers that have none are left out."""


class Pandas(Table):
    def column(self, position: int) -> Any:
        return self.frame.iloc[:, position]

    def read(self, position: int) -> tuple[Column, Column | None] | None:
        types, column = sys.modules["pandas"].api.types, self.column(position)
        if column.dtype == object:
            kind = types.infer_dtype(column)
            if kind in ("decimal", "floating", "mixed-integer-float", "integer-na"):
                return column.to_numpy(np.float64, na_value=np.nan), None
            if kind.startswith("mixed") and 2 * sum(map(types.is_number, column.dropna())) > column.count():
                raise TypeError(f"the column {column.name!r} has text among its numbers; use `pandas.to_numeric`")
            column = column.convert_dtypes() if kind in ("integer", "boolean") else column
        if (
            not (types.is_numeric_dtype(column.dtype) or types.is_bool_dtype(column.dtype))
            or column.dtype == "category"
        ):
            return None
        if isinstance(column.dtype, np.dtype):
            return column.to_numpy(), None
        dtype = np.dtype(getattr(column.dtype, "numpy_dtype", getattr(column.dtype, "subtype", np.float64)))
        gaps = column.isna().to_numpy()
        values = column.to_numpy(np.float64 if dtype.kind == "O" else dtype, na_value=0)
        return values, gaps if gaps.any() else None

    def with_results(self, results: dict[int, Column]) -> Any:
        pandas, start = sys.modules["pandas"], len(self.frame) - len(next(iter(results.values())))
        index = self.frame.index[start:]
        if self.is_series:
            return pandas.Series(results[0], index, name=self.given.name, copy=False)
        kept = [position for position in range(len(self.names)) if position in results or position not in self.numbers]
        columns = {each: results[each] if each in results else self.column(each).array[start:].copy() for each in kept}
        return pandas.DataFrame(columns, index, copy=False).set_axis(self.frame.columns[kept], axis=1)


class Polars(Table):
    def column(self, position: int) -> Any:
        return self.frame.to_series(position)

    def read(self, position: int) -> tuple[Column, Column | None] | None:
        polars, column = sys.modules["polars"], self.column(position)
        if not (column.dtype.is_numeric() or column.dtype == polars.Boolean):
            return None
        column = column.cast(polars.Float64) if column.dtype.is_decimal() else column
        if column.has_nulls():
            return column.fill_null(strategy="zero").to_numpy(), column.is_null().to_numpy()
        return column.to_numpy(), None

    def with_results(self, results: dict[int, Column]) -> Any:
        polars, start = sys.modules["polars"], len(self.frame) - len(next(iter(results.values())))
        columns = [
            polars.Series(name, results[each], nan_to_null=True) if each in results else self.column(each)[start:]
            for each, name in enumerate(self.names)
            if each in results or each not in self.numbers
        ]
        return columns[0] if self.is_series else polars.DataFrame(columns)


def kind_of(operand: object) -> type[Table] | None:
    if not hasattr(operand, "to_numpy") or not (hasattr(operand, "columns") or hasattr(operand, "to_frame")):
        return None
    found = libraries(operand)
    return Pandas if "pandas" in found and hasattr(operand, "iloc") else Polars if "polars" in found else None
