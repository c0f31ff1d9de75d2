"""What NumPy's arrays can be that no other library's can."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilewright as tw

A = np.array([[1.0, 2.0], [3.0, 4.0]])


def awkward_copies(array):
    unaligned = np.zeros(array.nbytes + 1, "u1")[1:].view(array.dtype).reshape(array.shape)
    field = np.zeros(array.shape, [("value", array.dtype), ("flag", "u4")])["value"]
    copies = [np.zeros(array.shape, array.dtype.newbyteorder()), unaligned, field, np.zeros_like(array)[::-1, ::-1]]
    for copy in copies:
        copy[...] = array
    return copies


def test_any_byte_order_alignment_and_stride():
    for a, out in zip(awkward_copies(A), awkward_copies(A), strict=True):
        assert_array_equal(tw.matmul(a, a), A @ A, strict=True)
        assert_array_equal(tw.window_sum(a, 2, 0), [[4, 6]])
        assert tw.det(a) == pytest.approx(-2)
        assert_array_equal(tw.gemm(1, a, a, 1, out), A @ A + A)


def test_views_are_not_copied():
    base = np.ones((1000, 1000))
    tracemalloc.start()
    for view in (base, base.T, base[::-1, ::2], np.broadcast_to(base[0], base.shape)):
        assert_array_equal(tw.matmul(view, np.ones(view.shape[1])), view.shape[1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < base.nbytes / 20
    # A copy of this would not fit in memory.
    assert tw.matmul(np.broadcast_to(1.0, (1 << 20, 1 << 20)), np.ones((1 << 20, 0)), device="cpu").shape == (
        1 << 20,
        0,
    )


def test_results_are_writable_and_inputs_unchanged():
    a = A.copy()
    for result in (tw.matmul(a, a), tw.inv(a), *tw.lu_factor(a), tw.solve(a, a), tw.window_max(a, 1)):
        result[...] = 0
        assert not result.any()
    assert_array_equal(a, A)


@pytest.mark.parametrize("other", ["?", "i1", "u2", "f2", "u4", "u8"])
def test_promotion_with_float32(other):
    assert tw.matmul(A.astype("f4"), A.astype(other)).dtype == np.result_type("f4", other)


@pytest.mark.parametrize("dtype", ["f2", "O", "U3", "M8[s]", np.longdouble])
def test_unsupported_types_are_named(dtype):
    a = np.zeros((2, 2), dtype)
    if a.dtype.kind == "f" and a.itemsize == 8:
        pytest.skip("long double is float64 here")
    for call in (lambda: tw.matmul(a, a), lambda: tw.solve(A, a), lambda: tw.window_sum(a, 1)):
        with pytest.raises(TypeError) as caught:
            call()
        assert str(a.dtype) in str(caught.value)


def test_a_mask_is_not_dropped():
    with pytest.raises(TypeError, match="mask"):
        tw.window_sum(np.ma.array([1, 2], mask=[0, 1]), 1)


def test_outputs_that_would_lose_the_result_are_refused():
    overlapping = np.lib.stride_tricks.as_strided(np.zeros(5), (2, 2, 2), (8, 16, 8))
    for out, error, message in [
        (A.tolist(), TypeError, "an array, not list"),
        (A.astype("i8"), TypeError, "not int64"),
        (np.broadcast_to(A, A.shape), ValueError, "read-only"),
        (overlapping, ValueError, "share an address"),
    ]:
        with pytest.raises(error, match=message):
            tw.matmul(A, A, out)


def test_a_host_array_with_nothing_but_dlpack():
    class Bare:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    out = np.zeros((2, 2))
    tw.matmul(Bare(A), A, Bare(out))
    assert_array_equal(out, A @ A)
