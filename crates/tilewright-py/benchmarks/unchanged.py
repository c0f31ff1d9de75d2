"""Whole processes of NumPy and scikit-learn, alone and under `tilewright run`: unchanged.py [JOB...]"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import tilewright as tw

# What the wheel's `tilewright` script does.
COMMAND = "import sys, _tilewright_command; sys.exit(_tilewright_command.main())"

JOBS = {
    "ridge": """
from sklearn.kernel_ridge import KernelRidge
kernel = np.load("input.npy")
y = kernel[0].copy()
weights = KernelRidge(kernel="precomputed").fit(kernel, y).dual_coef_
assert np.allclose(kernel[:9] @ weights + weights[:9], y[:9])
""",
    "complex": """
a = np.load("input.npy")
x = np.linalg.solve(a, a[:, 0] + 1)
assert np.allclose(a[:9] @ x, a[:9, 0] + 1)
""",
    "small": """
a = np.random.default_rng(0).normal(size=(8, 8))
for _ in range(60_000):
    x = np.linalg.solve(np.linalg.cholesky(a.T @ a), a @ a)
""",
}


def make_input(job: str, path: Path) -> None:
    random = np.random.default_rng(0)
    if job == "ridge":
        points = random.uniform(size=(30_000, 3))
        squares = (points**2).sum(axis=1)
        kernel = tw.matmul(np.c_[2 * points, -squares, np.ones(30_000)], np.c_[points, np.ones(30_000), -squares].T)
        np.save(path, np.exp(kernel, out=kernel))
    elif job == "complex":
        np.save(path, (random.random((16384, 2 * 16384)) - 0.5).view(complex))


def seconds(command: list[str], folder: str) -> float:
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, check=True)
    return time.perf_counter() - start


def main() -> None:
    for job in sys.argv[1:] or JOBS:
        with tempfile.TemporaryDirectory() as folder:
            make_input(job, Path(folder, "input.npy"))
            script = [sys.executable, "-c", "import numpy as np" + JOBS[job]]
            run = [sys.executable, "-c", COMMAND, "run", *["--summary"] * (job != "small"), "--", *script]
            pairs = [(seconds(script, folder), seconds(run, folder)) for _ in range(5 if job == "small" else 1)]
            alone, ours = np.median(pairs, axis=0)
            print(f"{job}: {alone:.2f} s alone, {ours:.2f} s under `run`, {alone / ours:.2f} times as fast", flush=True)


if __name__ == "__main__":
    main()
