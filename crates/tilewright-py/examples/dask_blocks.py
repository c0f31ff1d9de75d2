"""A product, a window and a stencil over Dask arrays. tilewright does each block's arithmetic in a worker process."""

from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster
from numpy.typing import NDArray

import tilewright as tw

HEAT = [[0, 0.2, 0], [0.2, 0.2, 0.2], [0, 0.2, 0]]


def matmul(a: da.Array, b: da.Array) -> Any:
    """Multiplies each pair of blocks, and leaves the sum over the inner axis to Dask."""

    def pair(left: NDArray[Any], right: NDArray[Any]) -> Any:
        return tw.matmul(left, right)[:, None, :]

    terms = da.blockwise(pair, "ikj", a, "ik", b, "kj", adjust_chunks={"k": 1}, dtype=np.result_type(a, b))
    return terms.sum(axis=1)


def window_mean(x: da.Array, width: int) -> Any:
    """The mean of the window that ends at each value. Each block borrows the values before it from its neighbour."""
    means = x.map_overlap(
        lambda block: tw.window_mean(block, width, align="trailing"),
        depth={0: (width - 1, 0)},
        boundary="none",
        meta=np.empty(0, x.dtype),
    )
    return means[width - 1 :]


def diffuse(grid: da.Array, steps: int) -> Any:
    """Steps of the heat equation. A block's false edges reach one cell further with each, so its halo is as deep."""
    return grid.map_overlap(
        lambda block: tw.correlate(block, HEAT, steps=steps), depth=steps, boundary="none", meta=np.empty((0, 0))
    )


def main() -> None:
    random = np.random.default_rng(0)
    a, b, series = random.normal(size=(900, 700)), random.normal(size=(700, 800)), random.normal(size=1_000_000)
    # A call uses all cores by itself, so each worker needs only one thread.
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        product = matmul(da.from_array(a, chunks=400), da.from_array(b, chunks=400)).compute()
        means = window_mean(da.from_array(series, chunks=150_000), 50).compute()
        plate = diffuse(da.from_array(a, chunks=400), 20).compute()
        workers = len(client.nthreads())
    np.testing.assert_allclose(product, a @ b, rtol=0, atol=1e-11)
    np.testing.assert_allclose(means, np.convolve(series, np.full(50, 1 / 50), "valid"), rtol=0, atol=1e-14)
    np.testing.assert_array_equal(plate, tw.correlate(a, HEAT, steps=20))
    print(f"{workers} workers: a {product.shape} product and {len(means)} means agree with NumPy")


if __name__ == "__main__":
    main()
