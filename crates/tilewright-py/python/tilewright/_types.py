"""Classes that the native functions return or raise."""

import os
import sys
import warnings
from types import FrameType
from typing import Any, NamedTuple


class LinAlgWarning(RuntimeWarning):
    """A matrix is singular, or so nearly that a result may have no correct digit."""


def warn(message: str) -> None:
    """Warns at the user's line, however many of this package's functions lie between."""
    level, package = 1, os.path.dirname(__file__) + os.sep
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_filename.startswith(package):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, LinAlgWarning, stacklevel=level)


class SlogdetResult(NamedTuple):
    """A determinant is `sign * exp(logabsdet)`."""

    sign: Any
    logabsdet: Any


class QRResult(NamedTuple):
    """A matrix is `Q @ R`."""

    Q: Any
    R: Any


class LstsqResult(NamedTuple):
    """What `lstsq` finds."""

    solution: Any
    residuals: Any
    rank: Any
