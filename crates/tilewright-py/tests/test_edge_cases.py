"""Small inputs that other libraries, or simpler code, get wrong without a word."""

import tracemalloc
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tilewright as tw


def complaint(call):
    """The type of the error or the warning, or None."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            call()
        except (np.linalg.LinAlgError, tw.LinAlgWarning) as error:
            return type(error)


@pytest.mark.parametrize("batch", [(), (1,), (3,)])
def test_refinement_does_not_hide_singularity(lib, batch):
    a = np.broadcast_to([[7.0, 3, 0], [-4, -4, -9], [3, -1, -9]], (*batch, 3, 3))
    b = np.array([27.0, -65, -38])
    plain = complaint(lambda: lib.call(tw.solve, a, b))
    assert plain is not None
    assert complaint(lambda: lib.call(tw.solve, a, b, refine=True)) is plain


def test_refinement_does_not_stop_early(lib):
    x = lib.call(tw.solve, np.diag([1, 1e-12]), np.array([1, 1e-12 / 3]), refine=True)
    assert_allclose(x, [1, 1 / 3], rtol=1e-15)


@pytest.mark.parametrize("batch", [(), (5,)])
@pytest.mark.parametrize("order", [30, 60])
def test_element_growth_is_refined_away(lib, random, batch, order):
    a = np.eye(order) - np.tril(np.ones((order, order)), -1)
    a[:, -1] = 1
    a, x = np.broadcast_to(a, (*batch, order, order)), random.normal(size=(*batch, order, 1))
    assert_allclose(lib.call(tw.solve, a, a @ x), x, atol=1e-12, rtol=0)


@pytest.mark.parametrize("order", [60, 1100])
def test_element_growth_makes_no_matrix_singular(lib, random, order):
    # The last pivot cancels at the first order, and overflows at the second.
    a = np.eye(order) - np.tril(np.ones((order, order)), -1)
    a[:, -2:], a[-1, -2] = 1, 0
    x = random.normal(size=order)
    assert_allclose(lib.call(tw.solve, a, a @ x), x, atol=1e-10, rtol=0)
    assert_allclose(lib.call(tw.slogdet, a), [1, (order - 2) * np.log(2)], rtol=1e-12)
    with pytest.warns(tw.LinAlgWarning, match="element growth"):
        lib.call(tw.lu_factor, a)


def test_a_determinant_may_leave_the_range_on_the_way(lib):
    assert_allclose(lib.call(tw.det, np.float32([[1e25, 1e25], [1e-25, 0]])), -1, rtol=1e-6)
    assert_allclose(lib.call(tw.slogdet, np.float32([[2e38, 2e38], [-2e38, 2e38]])), [1, 177.076], rtol=1e-5)


@pytest.mark.parametrize("count", [1, 2])
def test_a_batch_of_one_is_a_batch(lib, count):
    zeros = np.zeros((count, 2, 2))
    assert np.isnan(lib.call(tw.inv, zeros, check=False)).all()
    assert np.isnan(lib.call(tw.solve, zeros, np.ones(2), refine=True, check=False)).all()


def test_the_failing_member_is_named(lib):
    a = np.tile(np.eye(4), (5, 1, 1))
    a[3, 2, 2] = 0
    with pytest.raises(np.linalg.LinAlgError, match=r"\(3,\)"):
        lib.call(tw.solve, a, np.ones(4), refine=True)
    factors = tuple(map(lib.put, lib.call(tw.lu_factor, a, check=False)))
    with pytest.raises(np.linalg.LinAlgError, match=r"\(3,\)"):
        lib.call(tw.lu_solve, factors, np.ones(4))


def test_broadcasting_copies_no_matrix(random):
    a, b = random.normal(size=(2, 1, 300, 300)), random.normal(size=(1, 500, 300, 1))
    tracemalloc.start()
    x = tw.solve(a, b, device="cpu")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 40 << 20
    assert_allclose(a @ x, np.broadcast_to(b, x.shape), atol=1e-9)


def test_integers_are_exact_or_refused(lib):
    assert lib.call(tw.matmul, np.array([94906265]), np.array([94906265])) == 94906265**2
    with pytest.raises(ValueError, match="float"):
        lib.call(tw.matmul, np.array([94906267]), np.array([94906267]))
    with pytest.raises(ValueError, match="float"):
        lib.call(tw.stencil, 1700000000000000001 + np.array([0, 1, 3]), [-1, 1])
    with pytest.raises(ValueError, match="float"):
        lib.call(tw.det, np.array([[2**53 + 1, 2**53], [1, 1]]))


def test_means_are_finite_and_flat(lib):
    assert_array_equal(lib.call(tw.window_mean, np.float32([3e38] * 3), 2), np.float32([3e38] * 2))
    assert_array_equal(lib.call(tw.window_mean, np.full(60, 101.1), 20), np.full(41, 101.1))


def test_a_short_history(lib):
    assert_array_equal(lib.call(tw.window_mean, np.array([2.0, 4]), 3, align="trailing", min_count=1), [2, 3])
    assert_array_equal(lib.call(tw.stencil, np.array([3.0, 5]), [1, 10, 100], align="centered", min_count=1), [530, 53])


def test_a_frame_rolls_down_its_rows():
    frame = pytest.importorskip("pandas").DataFrame({"a": [1, 2, 3], "b": [10, 20, 30]})
    assert_array_equal(tw.window_mean(frame, 2, align="trailing"), frame.rolling(2).mean())
    assert_array_equal(tw.window_sum(frame, 2, axis=1), [[11], [22], [33]])


def test_labels_must_agree():
    pandas = pytest.importorskip("pandas")
    frame, series = pandas.DataFrame({"a": [1.0], "b": [10.0]}), pandas.Series({"a": 2.0, "b": 3.0})
    assert_array_equal(tw.matmul(frame, series), [32])
    with pytest.raises(ValueError, match="labels"):
        tw.matmul(frame, series[::-1])


def test_masks_inside_lists_are_refused():
    with pytest.raises(TypeError, match="mask"):
        tw.window_sum([np.ma.array([1.0, 2], mask=[0, 1])] * 2, 2)
