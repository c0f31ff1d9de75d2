"""Times windows on the CPU beside bottleneck's, which use one core. Twenty windows of each of our results are checked.

A ratio is the peer's time over ours, and for a correlation the peer is pandas. Both allocate their result.
"""

import statistics
import timeit
from collections.abc import Callable
from typing import Any

import bottleneck
import numpy as np
import pandas

import tilewright as tw

LENGTH = 2**25
SAMPLES = 5


def check(operation: str, series: Any, width: int, results: Any) -> None:
    for start in np.linspace(0, LENGTH - width, 20, dtype=int):
        window = series[start : start + width].astype(float)
        exact, scale = (getattr(np, operation)(values) for values in (window, np.abs(window)))
        assert abs(results[start] - exact) <= (0 if operation == "min" else 1e-5 * scale)


def compare(operation: str, series: Any, width: int) -> None:
    ours, peer = getattr(tw, f"window_{operation}"), getattr(bottleneck, f"move_{operation}")
    options = {"ddof": 0} if operation == "std" else {}
    calls = (lambda: ours(series, width, device="cpu", **options), lambda: peer(series, width))
    check(operation, series, width, calls[0]())
    report(operation, series, width, calls)


def compare_correlations(series: Any, width: int) -> None:
    x, y = pandas.Series(series), pandas.Series(series + np.roll(series, 1))
    calls = (lambda: tw.window_corr(x, y, width, device="cpu"), lambda: x.rolling(width).corr(y))
    assert abs(np.asarray(calls[0]())[-1] - np.corrcoef(x.iloc[-width:], y.iloc[-width:])[0, 1]) < 1e-6
    report("corr", series, width, calls)


def report(operation: str, series: Any, width: int, calls: tuple[Callable[[], Any], ...]) -> None:
    samples = [[timeit.timeit(call, number=1) for call in calls] for _ in range(SAMPLES)]
    own, other = (1e9 * statistics.median(times) / LENGTH for times in zip(*samples, strict=True))
    print(f"{operation:5} {series.dtype!s:8} {width:8} {own:6.2f} ns {other:6.2f} ns {other / own:6.2f}", flush=True)


def main() -> None:
    print(f"bottleneck {bottleneck.__version__}: our time for each value, bottleneck's, and the ratio")
    values = 1000 * np.random.default_rng(0).normal(size=LENGTH)
    for dtype in (np.float32, np.float64, np.int32, np.int64):
        series = values.astype(dtype)
        for operation in ("sum", "mean", "min", "std") if series.dtype.kind == "f" else ("sum", "mean", "min"):
            for width in (4, 1024, 2**20):
                compare(operation, series, width)
    for width in (20, 1024):
        compare_correlations(values, width)


if __name__ == "__main__":
    main()
