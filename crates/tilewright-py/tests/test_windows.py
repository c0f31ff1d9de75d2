import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import tilewright as tw

REDUCTIONS = [(tw.window_sum, np.sum), (tw.window_mean, np.mean), (tw.window_min, np.min), (tw.window_max, np.max)]


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "i8"])
def test_each_axis_follows_numpy(lib, random, dtype):
    for shape in [(9,), (1, 9), (7, 9), (5, 7, 9), (4, 5, 1, 6), (0, 5)]:
        x = random.integers(-99, 99, shape).astype(dtype)
        for axis in (axis for axis in range(-len(shape), len(shape)) if shape[axis] >= 4):
            windows = sliding_window_view(x, 4, axis)
            for function, reduce in REDUCTIONS:
                assert_array_equal(lib.call(function, x, 4, axis), reduce(windows, -1), strict=True)
            weighted = (windows @ [1, -2, 0.5, 4]).astype(dtype if dtype[0] == "f" else "f8")
            assert_array_equal(lib.call(tw.stencil, x, [1, -2, 0.5, 4], axis), weighted, strict=True)


def test_an_array_of_weights_is_promoted(lib, random):
    x, weights = random.normal(size=50).astype("f4"), random.normal(size=5)
    assert_allclose(lib.call(tw.stencil, x, weights), np.correlate(x, weights), rtol=0, atol=1e-14, strict=True)


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", ">i2", "u2", "u4", "u8"])
def test_small_integers_do_not_wrap(dtype):
    most = 1 if dtype == "?" else min(np.iinfo(dtype).max, 2**61)
    x = np.array([most, most, 0], dtype)
    assert_array_equal(tw.window_sum(x, 2), np.array([2 * most, most], "i8"), strict=True)
    assert_array_equal(tw.window_min(x, 2), np.array([most, 0], x.dtype.type), strict=True)


def test_integer_sums_are_exact_or_an_error(lib):
    assert lib.call(tw.window_sum, np.full(3, 2**31 - 1, "i4"), 3).tolist() == [3 * (2**31 - 1)]
    with pytest.raises(OverflowError, match="window 0"):
        lib.call(tw.window_sum, np.array([2**62, 2**62, 1]), 2)
    with pytest.raises(OverflowError, match="uint64"):
        tw.window_max(np.array([2**63], "u8"), 1)


def test_nan_and_alignment(lib):
    x, nan = np.array([1, 3, np.nan, 7, 9]), np.nan
    assert_array_equal(lib.call(tw.window_sum, x, 2), [4, nan, nan, 16])
    assert_array_equal(lib.call(tw.window_mean, x, 2, align="trailing", skip_nan=True), [1, 2, 3, 7, 8])
    assert_array_equal(lib.call(tw.window_max, x, 3, align="centered", min_count=2), [3, 3, 7, 9, 9])
    assert_array_equal(lib.call(tw.stencil, x, [1, 1], align="trailing"), [nan, 4, nan, nan, 16])


def test_bad_arguments():
    for width in (-1, 0, 4):
        with pytest.raises(ValueError, match=f"is {width}"):
            tw.window_sum([1, 2, 3], width)
    for x, axis in [([1, 2], 1), ([1, 2], -2), (1, -1)]:
        with pytest.raises(np.exceptions.AxisError):
            tw.window_sum(x, 1, axis)
    with pytest.raises(ValueError, match="full, trailing, centered"):
        tw.window_sum([1], 1, align="left")
    with pytest.raises(ValueError, match="vector"):
        tw.stencil([1, 2], [[1]])
