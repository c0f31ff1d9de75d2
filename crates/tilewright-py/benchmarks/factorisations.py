"""Times Cholesky, QR, least squares and symmetric products with default arguments: factorisations.py cuda|cpu.

The peer is torch.linalg on a GPU, and SciPy or NumPy on the CPU. A symmetric product is beside our own general one. A
ratio is the peer's time over ours, by the host's clock. Each result is checked.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from default_calls import medians

import tilewright as tw

BATCHES = [(100_000, 8), (20_000, 32), (5000, 64), (2000, 128), (500, 256)]
FITS = {"cuda": [(10**6, 32), (10**6, 256), (10**5, 1024)], "cpu": [(10**5, 64)]}


def main(device: str) -> None:
    xp: Any = np
    if device == "cuda":
        import torch

        xp, wait, cholesky, geqrf, lstsq = (
            torch,
            torch.cuda.synchronize,
            torch.linalg.cholesky,
            torch.geqrf,
            torch.linalg.lstsq,
        )
        torch.manual_seed(0)
        normal: Any = partial(torch.randn, dtype=torch.float64, device="cuda")
        print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    else:
        import scipy.linalg

        wait, cholesky, lstsq = lambda: None, partial(scipy.linalg.cholesky, lower=True), np.linalg.lstsq
        geqrf, normal = partial(scipy.linalg.qr, mode="raw"), np.random.default_rng(0).standard_normal
        print(f"NumPy {np.__version__}, SciPy {scipy.__version__}")

    def compare(title: str, ours: Callable[[], Any], peer: Callable[[], Any], tolerance: float = 1e-9) -> None:
        found, wanted = ours(), peer()
        assert abs(found - wanted).max() <= tolerance * abs(wanted).max(), title
        mine, theirs = medians([ours, peer], wait)
        print(f"{title:36}{1e3 * mine:11.3f} ms{1e3 * theirs:11.3f} ms{theirs / mine:7.2f}", flush=True)

    def first(function: Callable[..., Any], *arguments: Any) -> Any:
        result = function(*arguments)[0]
        return result[0] if isinstance(result, tuple) else result

    for *batch, n in BATCHES if device == "cuda" else [(2048,)]:
        g = normal((*batch, n, n))
        a = g @ g.mT + n * xp.eye(n, device=g.device)
        compare(f"cholesky {(*batch, n)}", partial(tw.cholesky, a), partial(cholesky, a))
        compare(f"qr {(*batch, n)}", lambda g=g: tw.qr(g, "raw")[0].mT, partial(first, geqrf, g), 1e-6)  # type: ignore[misc]
    for shape in FITS[device]:
        a, b = normal(shape), normal((shape[0], 1))
        compare(f"lstsq {shape}", partial(first, tw.lstsq, a, b), partial(first, lstsq, a, b))
    for dtype in (xp.float32, xp.float64):
        a = xp.asarray(normal((8192, 8192) if device == "cuda" else (2048, 2048)), dtype=dtype)
        compare(f"syrk {dtype}", partial(tw.matmul, a.T, a), partial(tw.matmul, a.T, a + 0), 1e-5)


if __name__ == "__main__":
    main(sys.argv[1])
