"""`tilewright run`, on the NumPy and SciPy that come from PyPI."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import upstream
from conftest import need_gpu

import tilewright as tw

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the drop-in is for Linux")

RUN = [sys.executable, "-c", "import sys, _tilewright_command; sys.exit(_tilewright_command.main())", "run"]

SCRIPT = """
import numpy as np, scipy.linalg
random = np.random.default_rng(1)
n = {n}
x = random.normal(size=(3 * n, n)) + 1j * random.normal(size=(3 * n, n))
for x in (x, x.real.copy()):
    close = lambda a, b: np.testing.assert_allclose(a, b, atol=1e-9 * abs(b).max())
    w = x[0].copy()
    y = x @ w
    gram = x.conj().T @ x
    close((x.T @ x) @ w, x.T @ y)
    close(np.linalg.solve(gram, x.conj().T @ y), w)
    close(scipy.linalg.cho_solve(scipy.linalg.cho_factor(gram), x.conj().T @ y), w)
    q, r = np.linalg.qr(x)
    close(q @ (r @ w), y)
    noise = random.normal(size=3 * n)
    noise = noise - q @ (q.conj().T @ noise)
    fit, residual, rank, values = np.linalg.lstsq(x, y + noise)
    close(fit, w), close(residual, np.vdot(noise, noise).real), close((values**2).sum(), np.trace(gram).real)
    assert rank == n
"""
ROUTINES = [
    "scipy_cblas_zgemm64_",
    "scipy_cblas_dsyrk64_",
    "scipy_zgesv_64_",
    "scipy_dpotrf_",
    "scipy_zungqr_64_",
    "scipy_dgelsd_64_",
]


def run(*arguments, **options):
    return subprocess.run([*RUN, *arguments], capture_output=True, text=True, check=False, **options)


def calls(text):
    return set(re.findall(r"^tilewright: (\w+) +(cpu|cuda|passed)", text, re.MULTILINE))


def test_the_status_and_signals_are_the_programs():
    assert run("--", "sh", "-c", "exit 7").returncode == 7
    assert run("sh", "-c", "kill -TERM $$").returncode == -signal.SIGTERM
    assert run("cat", input="kept").stdout == "kept"
    assert (
        run("sh", "-c", "grep SigIgn /proc/self/status").stdout
        == subprocess.getoutput("grep SigIgn /proc/self/status") + "\n"
    )
    missing = run("no-such-program")
    assert missing.returncode == 127
    assert "cannot run no-such-program" in missing.stderr


def test_a_command_does_not_wait_for_numpy():
    done = run("true", env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    assert "signal" in done.stderr
    assert "numpy" not in done.stderr


def test_an_installation_whose_path_has_a_space(tmp_path):
    for name in ("tilewright", "_tilewright_command"):
        shutil.copytree(Path(tw.__file__).parents[1] / name, tmp_path / "my packages" / name)
    paths = os.pathsep.join([str(tmp_path / "my packages"), *sys.path])
    assert "no call was caught" in run("--summary", "true", env={**os.environ, "PYTHONPATH": paths}).stderr


@pytest.mark.parametrize(
    ("device", "n", "server"), [("cpu", 300, "cpu"), ("cuda", 700, "cuda"), ("auto", 40, "passed")]
)
def test_a_script_is_served_or_passed_on(device, n, server):
    if device == "cuda":
        need_gpu("numpy")
    done = run("--summary", "--device", device, sys.executable, "-c", SCRIPT.format(n=n))
    assert done.returncode == 0, done.stderr
    assert calls(done.stderr) >= {(routine, server) for routine in ROUTINES}
    assert server != "passed" or {server for _, server in calls(done.stderr)} == {"passed"}


TRIANGULAR_PRODUCTS = """
import itertools, numpy as np
from scipy.linalg.blas import dtrmm
a, b = np.random.default_rng(0).uniform(1, 2, (2, 300, 300))
b[140, 7], b[20, 200] = np.inf, np.nan
for side, lower, unit in itertools.product((0, 1), repeat=3):
    taken = np.tri(300, dtype=bool) if lower else np.tri(300, dtype=bool).T
    triangle = np.where(np.eye(300) * unit, 1, a)
    if side:
        wanted = np.sum(b[:, :, None] * triangle, 1, where=taken)
    else:
        wanted = np.sum(triangle[:, :, None] * b, 1, where=taken[:, :, None])
    np.testing.assert_allclose(dtrmm(1, a, b, side=side, lower=lower, diag=unit), wanted, rtol=1e-13)
"""


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_an_infinity_reaches_only_the_entries_that_a_triangle_connects_it_with(device):
    if device == "cuda":
        need_gpu("numpy")
    done = run("--summary", "--device", device, sys.executable, "-c", TRIANGULAR_PRODUCTS)
    assert done.returncode == 0, done.stderr
    assert {server for routine, server in calls(done.stderr) if routine == "scipy_dtrmm_"} == {device}


def test_numpys_and_scipys_own_tests(tmp_path):
    modules = ["numpy.linalg.tests.test_linalg"]
    modules += [
        f"scipy.linalg.tests.test_{name}"
        for name in ("basic", "blas", "decomp_cholesky", "decomp_lu", "decomp::TestQR")
    ]
    passed, failed, text = upstream.run(modules, tmp_path, launcher=[*RUN, "--summary", "--device", "cpu", "--"])
    assert failed == [], text
    assert passed > 1000
    assert calls(text) >= {
        (routine, "cpu") for routine in ("scipy_zgesv_64_", "scipy_cpotrf_", "scipy_sgeqrf_", "scipy_ztrmm_")
    }
