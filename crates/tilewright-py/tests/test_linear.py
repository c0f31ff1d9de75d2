import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal

import tilewright as tw

pytestmark = pytest.mark.filterwarnings("error::tilewright.LinAlgWarning")

SYSTEMS = [
    ((5, 5), (5,)),
    ((5, 5), (5, 3)),
    ((5, 5), (2, 4, 5, 3)),
    ((1, 5, 5), (5,)),
    ((1, 1, 5, 5), (4, 5, 3)),
    ((7, 5, 5), (5,)),
    ((5, 5, 5), (5, 5)),
    ((2, 7, 5, 5), (2, 7, 5, 1)),
    ((2, 1, 5, 5), (3, 5, 2)),
    ((0, 5, 5), (5, 2)),
    ((5, 5), (0, 5, 2)),
    ((5, 5), (5, 0)),
    ((0, 0), (0,)),
    ((3, 0, 0), (0, 2)),
    ((3, 150, 150), (150, 2)),
]
SINGULAR = np.array([[1.0, 1.0, 1.0], [2.0, 2.0, 3.0], [4.0, 4.0, 5.0]])
NEARLY_SINGULAR = np.array([[1.0, 1.0, 0.0], [1.0, 1.0 + 2.0**-52, 0.0], [0.0, 0.0, 1.0]])


def regular(random, shape, dtype="f8"):
    """Well conditioned, but in need of pivoting."""
    n = shape[-1]
    return (random.uniform(-1, 1, shape) + 2 * n * np.eye(n)[random.permutation(n)]).astype(dtype)


def assert_close(found, wanted):
    scale = abs(wanted).max(initial=0)
    assert_allclose(found, wanted, rtol=0, atol=100 * np.finfo(wanted.dtype).eps * scale, strict=True)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_solutions_follow_numpy(lib, random, dtype):
    for a_shape, b_shape in SYSTEMS:
        a, b = regular(random, a_shape, dtype), random.normal(size=b_shape).astype(dtype)
        assert_close(lib.call(tw.solve, a, b), np.linalg.solve(a, b))
        assert_close(lib.call(tw.solve, a, b, refine=True), np.linalg.solve(a.astype("f8"), b))
        factors = tw.lu_factor(lib.put(a), device=lib.device)
        assert_close(lib.call(tw.lu_solve, factors, b), np.linalg.solve(a, b))
        assert_close(lib.call(tw.lu_solve, factors, b, 1), np.linalg.solve(a.swapaxes(-1, -2), b))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_inverses_and_determinants_follow_numpy(lib, random, dtype):
    for shape in [(5, 5), (1, 5, 5), (2, 3, 5, 5), (0, 0), (0, 3, 3), (2, 0, 0)]:
        a = regular(random, shape, dtype)
        assert_close(lib.call(tw.inv, a), np.linalg.inv(a))
        assert_close(lib.call(tw.det, a), np.linalg.det(a))
        for found, wanted in zip(lib.call(tw.slogdet, a), np.linalg.slogdet(a), strict=True):
            assert_close(found, wanted)


def test_factors_are_those_of_scipy(lib, random):
    for shape in [(6, 6), (4, 7), (7, 4), (2, 3, 6, 6), (3, 4, 7), (200, 200)]:
        a = random.normal(size=shape)
        (lu, piv), (wanted_lu, wanted_piv) = lib.call(tw.lu_factor, a), scipy.linalg.lu_factor(a)
        assert_allclose(lu, wanted_lu, rtol=0, atol=1e-11, strict=True)
        assert_array_equal(piv, wanted_piv.astype("i4"), strict=True)


def test_each_side_takes_the_factors_of_the_other(lib, random):
    a, b = regular(random, (40, 40)), random.normal(size=40)
    assert_close(scipy.linalg.lu_solve(lib.call(tw.lu_factor, a), b), np.linalg.solve(a, b))
    assert_close(lib.call(tw.lu_solve, scipy.linalg.lu_factor(a), b), np.linalg.solve(a, b))


def test_batch_axes_with_gaps(mutable_lib, random):
    lib, a = mutable_lib, regular(random, (4, 5, 3, 3))
    found = tw.inv(lib.put(a).swapaxes(0, 1).swapaxes(2, 3)[::2, 1:], device=lib.device)
    assert_close(lib.get(found), np.linalg.inv(a.transpose(1, 0, 3, 2)[::2, 1:]))


def test_integers_count_as_float64(lib):
    a = np.array([[2, 0], [0, 4]], "i4")
    assert_array_equal(lib.call(tw.solve, a, np.array([2, 2], "f4")), np.array([1, 0.5]), strict=True)


def test_determinants_out_of_range():
    sign, logabsdet = result = tw.slogdet(10 * np.eye(400))
    assert (type(sign), sign, logabsdet) == (np.float64, result.sign, pytest.approx(921.0340371976))
    assert (tw.det(SINGULAR), tw.slogdet(SINGULAR), tw.det(10 * np.eye(400))) == (0, (0, -np.inf), np.inf)


def test_a_singular_matrix_is_named(lib):
    batch = np.stack([np.eye(3), np.eye(3), SINGULAR, np.eye(3)]).reshape(2, 2, 3, 3)
    for a, message in [(SINGULAR, "^the matrix is singular: pivot 1"), (batch, r"at \(1, 0\) in the batch.*pivot 1")]:
        with pytest.raises(np.linalg.LinAlgError, match=message):
            lib.call(tw.solve, a, np.ones(3))
        with pytest.raises(np.linalg.LinAlgError, match=message):
            lib.call(tw.inv, a)
        with pytest.raises(np.linalg.LinAlgError, match="singular"):
            lib.call(tw.solve, a, np.ones(3), refine=True)
        with pytest.warns(tw.LinAlgWarning, match="pivot 1 .* is exactly zero"):
            factors = lib.call(tw.lu_factor, a)
        with pytest.raises(np.linalg.LinAlgError, match="pivot 1"):
            lib.call(tw.lu_solve, factors, np.ones(3))
    unchecked = lib.call(tw.inv, batch, check=False)
    assert np.isnan(unchecked).all((2, 3)).tolist() == [[False, False], [True, False]]
    with pytest.raises(np.linalg.LinAlgError, match="NaN"):
        lib.call(tw.inv, np.full((8, 8), np.nan))


@pytest.mark.parametrize("regulars", [0, 1, 50])
def test_a_nearly_singular_matrix_warns(lib, regulars):
    a = np.stack([*[np.eye(3)] * regulars, NEARLY_SINGULAR])
    where = rf"^at \({regulars},\) in the batch, "
    for call in [(tw.inv, a), (tw.solve, a, np.ones(3)), (tw.solve, a, np.ones(3), True)]:
        with pytest.warns(tw.LinAlgWarning, match=where + "the matrix is singular but for rounding"):
            lib.call(*call)
        lib.call(*call, check=False)


@pytest.mark.parametrize("pivot", [-1, 0, 3, 2**31 - 1])
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_a_pivot_out_of_range_is_refused_wherever_it_lives(lib, dtype, pivot):
    pivots = np.tile(np.arange(3, dtype=dtype), (400, 1))
    pivots[399, 1] = pivot
    factors = (lib.put(np.tile(np.eye(3), (400, 1, 1))), lib.put(pivots))
    with pytest.raises(ValueError, match=f"pivot 1 is {pivot}, but must be from 1 to 2"):
        lib.call(tw.lu_solve, factors, np.ones((400, 3, 1)))


def test_bad_arguments():
    for function in (tw.inv, tw.det, tw.slogdet, lambda a: tw.solve(a, np.ones(2))):
        for shape in [(), (2,), (2, 3)]:
            with pytest.raises(np.linalg.LinAlgError, match="square"):
                function(np.ones(shape))
    for shape in [(), (3,), (3, 2), (4, 2, 1)]:
        with pytest.raises(ValueError, match=r"does not suit|do not broadcast"):
            tw.solve(np.ones((3, 2, 2)), np.ones(shape))
    for piv in ([1, 2], [0, 0], [-1, 1], [1 << 32, 1], [0], [0.0, 1.0]):
        with pytest.raises(ValueError, match="pivot"):
            tw.lu_solve((np.eye(2), piv), np.ones(2))
