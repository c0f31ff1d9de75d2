"""Puts the stand-ins in PyTorch's dispatcher, and counts their calls."""

import atexit
import contextlib
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch

from ._aten import STAND_INS

DISPATCH_KEY = "CUDA"


@dataclass(slots=True)
class Calls:
    """How often tilewright computed an operator, and how often it left that to PyTorch."""

    taken: int = 0
    passed_on: int = 0


_calls: dict[str, Calls] = {name: Calls() for name in STAND_INS}
_lock = threading.Lock()
_library: torch.library.Library | None = None


def _kernel(stand_in: Callable[..., Any], original: Callable[..., Any], calls: Calls) -> Callable[..., Any]:
    def kernel(keys: Any, *arguments: Any, **options: Any) -> Any:
        try:
            result = stand_in(*arguments, **options)
        except (MemoryError, torch.OutOfMemoryError):  # PyTorch's own kernel needs no room beside the result.
            result = None
        if result is None:
            calls.passed_on += 1
            return original(keys, *arguments, **options)
        calls.taken += 1
        return result

    # Otherwise `torch.compile` would take this for part of the model, in the code between two graphs.
    return torch.compiler.disable(kernel)  # type: ignore[no-any-return]


def enable() -> None:
    """Routes large CUDA products and factorisations through tilewright, in all threads, until `disable`.

    A call that would not gain goes to PyTorch's own kernel. With a PyTorch that has no CUDA, this does nothing.
    """
    global _library
    if torch.__version__ < "2.10":
        raise RuntimeError(f"the switch needs PyTorch 2.10 or later, and this is {torch.__version__}")
    with _lock, warnings.catch_warnings():
        if _library is not None or (DISPATCH_KEY == "CUDA" and torch.version.cuda is None):
            return
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        library = torch.library.Library("aten", "IMPL")
        for name, stand_in in STAND_INS.items():
            for overload in (name, f"{name}.{'L' if name == 'linalg_cholesky_ex' else 'out'}"):
                original = torch.library.get_kernel(f"aten::{overload}", DISPATCH_KEY).call_boxed
                kernel = _kernel(stand_in, original, _calls[name])
                library.impl(overload, kernel, DISPATCH_KEY, with_keyset=True, allow_override=True)
        _library = library


def disable() -> None:
    """Gives PyTorch its own kernels back."""
    global _library
    with _lock:
        library, _library = _library, None
        if library is not None:
            library._destroy()


@contextlib.contextmanager
def enabled() -> Iterator[None]:
    """Enables the switch inside a `with` block, and then leaves it as it was. Run the backward pass inside too."""
    was_enabled = _library is not None
    enable()
    try:
        yield
    finally:
        if not was_enabled:
            disable()


def summary() -> dict[str, Calls]:
    """The calls of each operator that the switch has seen. `TILEWRIGHT_SUMMARY=1` prints them at exit."""
    return {name: replace(calls) for name, calls in _calls.items() if calls != Calls()}


@atexit.register
def _print_summary() -> None:
    if os.environ.get("TILEWRIGHT_SUMMARY", "") not in ("", "0"):
        lines = [f"{name:<20}{it.taken:>9} taken{it.passed_on:>9} passed on" for name, it in summary().items()]
        for line in lines or ["no call of PyTorch's was caught"]:
            print("tilewright:", line, file=sys.stderr)
