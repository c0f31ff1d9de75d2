"""Times `solve`, `inv`, `det`, `lu_factor` and `lu_solve` in f64 with default arguments: default_calls.py cuda|cpu.

The peer is torch.linalg on a GPU, and numpy.linalg on the CPU, with SciPy for `lu_factor` and `lu_solve`. A ratio is the
peer's time over ours, by the host's clock. Each result is checked. `solve` is timed in f32 too, where a large batch
nearly always has matrices whose condition needs a closer look.
"""

import statistics
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import tilewright as tw

SAMPLES = 5
SAMPLE_SECONDS = 0.02
SHAPES: dict[str, list[tuple[int, ...]]] = {
    "cuda": [(100_000, 8), (20_000, 32), (2000, 128), (256,), (1024,), (4096,), (16384,)],
    "cpu": [(50_000, 2), (20_000, 4), (10_000, 8), (4000, 16), (1000, 32), (300, 64)],
}


def medians(calls: list[Callable[[], Any]], wait: Callable[[], None]) -> list[float]:
    def seconds(call: Callable[[], Any], repeats: int) -> float:
        wait()
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        wait()
        return (time.perf_counter() - start) / repeats

    repeats = [max(1, round(SAMPLE_SECONDS / seconds(call, 1))) for call in calls]
    samples = [[seconds(call, count) for call, count in zip(calls, repeats, strict=True)] for _ in range(SAMPLES)]
    return [statistics.median(times) for times in zip(*samples, strict=True)]


def check_solution(a: Any, x: Any, b: Any) -> None:
    roundoff = 2.0**-53 if a.itemsize == 8 else 2.0**-24
    scale = abs(a).sum((-2, -1)) / a.shape[-1] * abs(x).sum((-2, -1)) * roundoff
    assert (abs(a @ x - b).sum((-2, -1)) / scale).max() < 30 + a.shape[-1]


def main(device: str) -> None:
    xp: Any = np
    warnings.simplefilter("ignore", tw.LinAlgWarning)
    if device == "cuda":
        import torch

        xp, lu_factor, lu_solve, wait = torch, torch.linalg.lu_factor, torch.linalg.lu_solve, torch.cuda.synchronize
        torch.manual_seed(0)
        normal: Any = partial(torch.randn, dtype=torch.float64, device="cuda")
        print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    else:
        import scipy.linalg

        lu_factor, wait, normal = scipy.linalg.lu_factor, lambda: None, np.random.default_rng(0).standard_normal
        lu_solve = lambda lu, pivots, b: scipy.linalg.lu_solve((lu, pivots), b)
        print(f"NumPy {np.__version__}, SciPy {scipy.__version__}")
    for *batch, n in SHAPES[device]:
        # The scale keeps determinants in range.
        a, b = normal((*batch, n, n)) * (np.e / n) ** 0.5, normal((*batch, n, 1))
        check_solution(a, tw.solve(a, b), b)
        check_solution(a, tw.lu_solve(tw.lu_factor(a), b), b)
        assert (abs(a @ (tw.inv(a) @ b) - b) < 1e-4).all()
        assert xp.allclose(tw.det(a), xp.linalg.det(a), rtol=1e-5, atol=0)
        a32, b32 = (xp.asarray(operand, dtype=xp.float32) for operand in (a, b))
        check_solution(a32, tw.solve(a32, b32), b32)
        calls: dict[str, list[Callable[[], Any]]] = {
            "solve": [partial(tw.solve, a, b), partial(xp.linalg.solve, a, b)],
            "inv": [partial(tw.inv, a), partial(xp.linalg.inv, a)],
            "det": [partial(tw.det, a), partial(xp.linalg.det, a)],
            "lu_factor": [partial(tw.lu_factor, a), partial(lu_factor, a)],
            "lu_solve": [partial(tw.lu_solve, tw.lu_factor(a), b), partial(lu_solve, *lu_factor(a), b)],
            "solve f32": [partial(tw.solve, a32, b32), partial(xp.linalg.solve, a32, b32)],
        }
        for name, pair in calls.items():
            ours, peer = medians(pair, wait)
            print(
                f"{name:10}{(*batch, n)!s:14}{1e6 * ours:11.1f} us{1e6 * peer:11.1f} us{peer / ours:7.2f}", flush=True
            )


if __name__ == "__main__":
    main(sys.argv[1])
