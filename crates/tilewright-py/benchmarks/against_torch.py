"""Times tilewright on CUDA tensors beside PyTorch's own calls, which use cuBLAS and cuSOLVER. Each result is checked.

A ratio is PyTorch's time over ours. Times are by the host's clock, and include Python and the result's allocation.
"""

import statistics
import time
from collections.abc import Callable
from typing import Any

import torch

import tilewright as tw

SAMPLES = 5
FLOATS = (torch.float32, torch.float64)


def seconds(call: Callable[[], Any], repeats: int) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / repeats


def compare(name: str, operand: Any, ours: Callable[[], Any], peer: Callable[[], Any], sample: float = 0.03) -> None:
    calls = (ours, peer)
    repeats = [max(1, round(sample / min(seconds(call, 2), seconds(call, 2)))) for call in calls]
    samples = [[seconds(call, count) for call, count in zip(calls, repeats, strict=True)] for _ in range(SAMPLES)]
    own, other = (statistics.median(times) for times in zip(*samples, strict=True))
    dtype = str(operand.dtype).removeprefix("torch.")
    print(f"{name:32} {dtype:8} {1e6 * own:10.1f} us {1e6 * other:10.1f} us {other / own:6.2f}", flush=True)


def normal(dtype: Any, *shape: int) -> Any:
    return torch.randn(shape, dtype=dtype, device="cuda")


def roundoff(tensor: Any) -> float:
    return float(torch.finfo(tensor.dtype).eps) / 2


def product(dtype: Any, batch: tuple[int, ...], m: int, k: int, n: int) -> None:
    a, b = normal(dtype, *batch, m, k), normal(dtype, *batch, k, n)
    rows = a[..., :64, :].double()
    error = (tw.matmul(a, b)[..., :64, :] - rows @ b.double()).abs() / (rows.abs() @ b.double().abs())
    assert error.max() <= (k + 16) * roundoff(a)
    name = f"matmul {(*batch, m, k, n)}"
    compare(name, a, lambda: tw.matmul(a, b), lambda: a @ b, 0.15 if m * k * n > 1e9 else 0.03)


def check_solution(a: Any, x: Any, b: Any) -> None:
    scale = a.abs().sum(-2).amax(-1) * x.abs().sum((-2, -1)) * roundoff(a)
    assert ((a.double() @ x.double() - b).abs().sum((-2, -1)) / scale).max() < 30


def factors(dtype: Any, batch: tuple[int, ...], n: int) -> None:
    a, b = normal(dtype, *batch, n, n), normal(dtype, *batch, n, 1)
    ours, theirs = tw.lu_factor(a), torch.linalg.lu_factor(a)
    check_solution(a, tw.lu_solve(ours, b), b)
    name = str((*batch, n))
    compare(f"lu_factor {name}", a, lambda: tw.lu_factor(a), lambda: torch.linalg.lu_factor(a))
    if not batch and n in (1024, 8192):
        compare(f"lu_solve {name}", a, lambda: tw.lu_solve(ours, b), lambda: torch.linalg.lu_solve(*theirs, b))
        check_solution(a, tw.solve(a, b), b)
        compare(f"solve {name}", a, lambda: tw.solve(a, b), lambda: torch.linalg.solve(a, b))
    if n == 16384 and dtype == torch.float64:
        check_solution(a, tw.solve(a, b, refine=True), b)
        compare(f"solve {name}, refined", a, lambda: tw.solve(a, b, refine=True), lambda: torch.linalg.solve(a, b))


def window(dtype: Any, width: int) -> None:
    x = torch.randint(-99, 99, (1 << 28,), device="cuda").to(dtype)
    assert (tw.window_sum(x, width)[-999:] == x[-998 - width :].unfold(0, width, 1).sum(1)).all()
    moved = torch.empty((x.nbytes + tw.window_sum(x, width).nbytes) // 8, device="cuda")
    compare(f"window_sum {width}, against a copy", x, lambda: tw.window_sum(x, width), moved.clone)


def main() -> None:
    torch.manual_seed(0)
    torch.set_float32_matmul_precision("highest")
    torch.backends.cuda.preferred_linalg_library("cusolver")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}: our time, PyTorch's, and the ratio")
    for dtype in FLOATS:
        for n in (256, 512, 1024, 2048, 4096, 4097, 8192):
            product(dtype, (), n, n, n)
        for shape in ((2000, 500, 2000), (8192, 256, 8192), (100_000, 64, 64), (8192, 8192, 1)):
            product(dtype, (), *shape)
        product(dtype, (20_000,), 32, 32, 32)
        for n in (128, 512, 1024, 4096, 8192, 16384):
            factors(dtype, (), n)
    for n in (8, 32):
        factors(torch.float64, (100_000,), n)
    for dtype in (*FLOATS, torch.int32, torch.int64):
        for width in (8, 1024):
            window(dtype, width)


if __name__ == "__main__":
    main()
