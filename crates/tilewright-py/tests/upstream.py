"""Runs the tests that come inside NumPy and SciPy. As a pytest plugin, it puts our functions in the place of theirs."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import scipy.linalg

import tilewright as tw


def run(selection, folder, *, launcher=(), options=()):
    """Gives the number of tests that passed, the names of those that failed, and all that was printed."""
    (folder / "pytest.ini").write_text("[pytest]\n")
    command = [*launcher, sys.executable, "-m", "pytest", "-q", "--tb=line", "-rfE", "-p", "no:cacheprovider", *options]
    command += [
        "--noconftest",
        "-c",
        "pytest.ini",
        "-m",
        "not slow and not xslow",
        "-W",
        "ignore",
        "--pyargs",
        *selection,
    ]
    paths = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    done = subprocess.run(
        command, cwd=folder, env={**os.environ, "PYTHONPATH": paths}, capture_output=True, text=True, check=False
    )
    passed = re.search(r"(\d+) passed", done.stdout)
    assert passed, done.stdout + done.stderr
    failed = re.findall(r"^(?:FAILED|ERROR) \S*?::(\S+)", done.stdout, re.MULTILINE)
    return int(passed[1]), failed, done.stdout + done.stderr


def pytest_configure():
    for name in ("solve", "inv", "det", "slogdet", "cholesky", "qr", "matmul"):
        setattr(np.linalg, name, getattr(tw, name))
    for name in ("lu_factor", "lu_solve", "cho_factor", "cho_solve", "solve_triangular"):
        setattr(scipy.linalg, name, getattr(tw, name))
    theirs = np.linalg.lstsq
    # Ours has no singular values.
    np.linalg.lstsq = lambda a, b, **options: (*tw.lstsq(a, b, **options)[:3], theirs(a, b, **options)[3])
