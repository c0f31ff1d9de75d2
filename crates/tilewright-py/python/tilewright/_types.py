"""Classes that the native functions return or raise."""

from typing import Any, NamedTuple


class LinAlgWarning(RuntimeWarning):
    """A matrix is singular, or so nearly that a result may have no correct digit."""


class SlogdetResult(NamedTuple):
    """A determinant is `sign * exp(logabsdet)`."""

    sign: Any
    logabsdet: Any
