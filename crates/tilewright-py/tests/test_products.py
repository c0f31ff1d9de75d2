"""Small whole numbers make every product exact, so NumPy's must be equal."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilewright as tw

SHAPES = [
    ((5, 3), (3, 4)),
    ((3,), (3,)),
    ((3,), (3, 4)),
    ((5, 3), (3,)),
    ((3,), (2, 3, 4)),
    ((2, 5, 3), (3,)),
    ((7, 5, 3), (3, 4)),
    ((7, 1, 3), (3, 4)),
    ((5, 3), (7, 3, 4)),
    ((2, 7, 5, 3), (2, 7, 3, 4)),
    ((2, 1, 5, 3), (6, 3, 4)),
    ((2, 1, 3, 5, 3), (4, 1, 3, 1)),
    ((0, 3), (3, 4)),
    ((5, 0), (0, 4)),
    ((2, 5, 0), (2, 0, 4)),
    ((0, 5, 3), (1, 3, 4)),
    ((300, 200), (200, 250)),
]


def whole(random, shape, dtype=np.float64):
    return random.integers(-9, 10, shape).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_shapes_follow_numpy(lib, random, dtype):
    for shapes in SHAPES:
        a, b = (whole(random, shape, dtype) for shape in shapes)
        assert_array_equal(lib.call(tw.matmul, a, b), a @ b, strict=True, err_msg=str(shapes))


def test_any_strides(mutable_lib, random):
    lib = mutable_lib
    a, b, c = whole(random, (4, 6, 10, 10)), whole(random, (4, 6, 10, 10)), whole(random, (4, 6, 10, 10))
    views = [
        lambda x: x[::2, :3, :5, :5],
        lambda x: x[1:3, ::2, ::2, 1::2],
        lambda x: x.swapaxes(1, 3)[:2, 7:, 3:8, :5],
    ]
    if lib.name != "torch":
        views.append(lambda x: x[::-2, 2::-1, ::-2, 4::-1])
    for left, right, target in random.choice(views, (25, 3)):
        out, expected = lib.put(c), c.copy()
        tw.gemm(2, left(lib.put(a)), right(lib.put(b)), -1, target(out), device=lib.device)
        target(expected)[...] = 2 * left(a) @ right(b) - target(c)
        assert_array_equal(lib.get(out), expected)


@pytest.mark.parametrize(
    ("left", "right", "promoted"),
    [("f4", "f8", "f8"), ("f4", "i4", "f8"), ("i8", "f4", "f8"), ("i4", "i8", "f8"), ("f4", "f4", "f4")],
)
def test_types_are_promoted(lib, random, left, right, promoted):
    a, b = whole(random, (3, 5, 4), left), whole(random, (4, 2), right)
    assert_array_equal(lib.call(tw.matmul, a, b), (a @ b).astype(promoted), strict=True)


def test_out_may_be_an_operand_or_of_another_type(mutable_lib, random):
    lib, a = mutable_lib, whole(random, (3, 70, 70))
    same, narrow, wider = lib.put(a), lib.put(np.zeros(a.shape, "f4")), lib.put(np.full((2, *a.shape), np.nan))
    for out in (narrow, wider, same):
        assert tw.matmul(same, same, out, device=lib.device) is out
        assert_array_equal(lib.get(out), np.broadcast_to(a @ a, out.shape))


def test_zero_scalars_hide_nan(mutable_lib):
    lib, a, nan = mutable_lib, np.array([[1.0, 2.0], [3.0, 4.0]]), np.full((2, 2), np.nan)
    assert_array_equal(lib.call(tw.gemm, 1, a, a, 0, nan), a @ a)
    assert_array_equal(lib.call(tw.gemm, 0, nan, a, 2, a), 2 * a)


@pytest.mark.parametrize("precision", ["auto", "native"])
def test_the_error_bound(lib, random, precision):
    a, b = random.normal(size=(2, 1500, 1500)).astype("f4")
    error = abs(lib.call(tw.matmul, a, b, precision=precision) - a.astype("f8") @ b)
    assert (error <= 1516 * 2.0**-24 * (abs(a) @ abs(b))).all()


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([(2, 3), (2, 3)], r"\(2, 3\) by \(2, 3\): the inner"),
        ([(3,), (4,)], "inner"),
        ([(), (3,)], "scalar"),
        ([(1,), ()], "scalar"),
        ([(2, 3, 3), (4, 3, 3)], r"\(2,\) and \(4,\) do not broadcast"),
        ([(2, 3), (3, 4), (4, 2)], r"the product is \(2, 4\)"),
        ([(5, 2, 3), (3, 4), (2, 4)], "the product is"),
        ([(5, 2, 3), (3, 4), (1, 2, 4)], "the product is"),
        ([(2, 3), (3, 4), (4,)], "the product is"),
    ],
)
def test_bad_shapes(shapes, message):
    with pytest.raises(ValueError, match=message):
        tw.matmul(*map(np.zeros, shapes))


def test_bad_settings():
    with pytest.raises(ValueError, match="`gpu` is not a device"):
        tw.matmul([1], [1], device="gpu")
    with pytest.raises(ValueError, match="auto, native"):
        tw.matmul([1], [1], precision="tf32")
    with pytest.raises(RuntimeError, match="CUDA is not available"):
        tw.matmul([1], [1], device="cuda:99")
    with pytest.raises(MemoryError):
        tw.matmul(np.zeros((1 << 30, 0)), np.zeros((0, 1 << 29)), device="cpu")
