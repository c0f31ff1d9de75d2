"""maturin's build backend, but the wheel also gets the BLAS drop-in, which `tilewright run` needs."""

import contextlib
import json
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import maturin
from maturin import (  # noqa: F401
    build_editable,
    build_sdist,
    get_requires_for_build_editable,
    get_requires_for_build_sdist,
    get_requires_for_build_wheel,
    prepare_metadata_for_build_wheel,
)

LIBRARY = "libtilewright_blas.so"
PACKAGE = Path("crates/tilewright-py/python/tilewright")


@contextlib.contextmanager
def drop_in() -> Iterator[None]:
    """Keeps the library in the package's folder for a while."""
    command = [
        "cargo",
        "build",
        "--release",
        "--locked",
        "--package",
        "tilewright-blas",
        "--message-format=json-render-diagnostics",
    ]
    messages = map(json.loads, subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines())
    built = next(name for message in messages for name in message.get("filenames", ()) if name.endswith(LIBRARY))
    shutil.copy(built, PACKAGE)
    try:
        yield
    finally:
        (PACKAGE / LIBRARY).unlink()


def build_wheel(*arguments: Any, **options: Any) -> str:
    with drop_in() if sys.platform == "linux" else contextlib.nullcontext():
        return str(maturin.build_wheel(*arguments, **options))
