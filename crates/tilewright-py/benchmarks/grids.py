"""Times stencils and filters on grids with default arguments: grids.py cuda|cpu.

The peers are CuPy and JAX on a GPU, and SciPy on the CPU. A ratio is the peer's time over ours. Each result is checked.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from default_calls import medians

import tilewright as tw

STEPS = 48


def star(dimensions: int) -> Any:
    return (np.abs(np.indices((3,) * dimensions) - 1).sum(0) <= 1) / (2 * dimensions + 1)


def main(device: str) -> None:
    xp: Any = np
    if device == "cuda":
        import cupy as xp  # type: ignore[no-redef]
        from cupyx.scipy import ndimage

        wait, square, cube = xp.cuda.Device().synchronize, (16384,) * 2, (640,) * 3
    else:
        from scipy import ndimage

        wait, square, cube = lambda: None, (4096,) * 2, (256,) * 3

    def compare(title: str, ours: Callable[[], Any], peer: Callable[[], Any]) -> None:
        assert abs(ours() - xp.asarray(peer())).max() < 1e-4, title
        mine, theirs = medians([ours, peer], wait)
        print(f"{title:44}{1e3 * mine:10.2f} ms{1e3 * theirs:10.2f} ms{theirs / mine:7.2f}", flush=True)

    for shape, footprints in [
        (square, [star(2), np.ones((3, 3)), np.ones((5, 5))]),
        (cube, [star(3), np.ones((3,) * 3)]),
    ]:
        x = xp.random.default_rng(0).standard_normal(shape, np.float32)
        for footprint in footprints:
            weights = (footprint / footprint.sum()).astype(np.float32)
            title = f"{shape}, {np.count_nonzero(weights)} points"
            compare(title, partial(tw.correlate, x, weights), partial(ndimage.correlate, x, xp.asarray(weights)))
        for name, size in [("gaussian_filter", 3), ("uniform_filter", 31), ("maximum_filter", 31)] * (shape == square):
            compare(f"{shape}, {name} {size}", *(partial(getattr(of, name), x, size) for of in (tw, ndimage)))
        if device == "cuda":
            ours = partial(tw.correlate, x, star(x.ndim), mode="wrap", steps=STEPS)
            compare(f"{shape}, {STEPS} steps beside JAX", ours, compiled_loop(x))


def compiled_loop(x: Any) -> Callable[[], Any]:
    import jax

    def step(_: int, grid: Any) -> Any:
        around = sum(jax.numpy.roll(grid, shift, axis) for axis in range(x.ndim) for shift in (-1, 1))
        return (grid + around) / (2 * x.ndim + 1)

    start, loop = jax.dlpack.from_dlpack(x), jax.jit(partial(jax.lax.fori_loop, 0, STEPS, step))
    return lambda: loop(start).block_until_ready()


if __name__ == "__main__":
    main(sys.argv[1])
