"""Stencils and filters on grids, against SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import tilewright as tw

MODES = ["reflect", "constant", "nearest", "mirror", "wrap"]


@pytest.mark.parametrize("mode", MODES)
def test_random_footprints_and_shapes(mode):
    random = np.random.default_rng(1)
    for turn in range(90):
        dimensions, batch = turn % 3 + 1, random.integers(1, 4, random.integers(3))
        x = random.standard_normal((*batch, *random.integers(2, 14, dimensions)))
        weights = random.integers(-2, 3, random.integers(1, 7, dimensions)) / 3
        x = [x, np.asfortranarray(x), x[..., ::-1]][turn // 3 % 3]
        wanted = ndimage.correlate(x, weights.reshape((1,) * len(batch) + weights.shape), mode=mode, cval=1.5)
        assert_allclose(tw.correlate(x, weights, mode=mode, cval=1.5), wanted, atol=1e-13)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", ["uniform_filter", "minimum_filter", "maximum_filter", "gaussian_filter"])
def test_filters(name, mode):
    random = np.random.default_rng(2)
    for shape, size, axes in [
        ((50,), 4, None),
        ((30, 41), (3, 6), None),
        ((5, 6, 40), 2, None),
        ((3, 4), 9, None),
        ((20, 21, 3), (5, 3), (0, 1)),
        ((4, 2, 5, 3, 6), (3, 2, 3), (0, -1, 2)),
    ]:
        x = random.standard_normal(shape)
        wanted = getattr(ndimage, name)(x, size, mode=mode, cval=0.5, axes=axes)
        assert_allclose(getattr(tw, name)(x, size, mode=mode, cval=0.5, axes=axes), wanted, atol=1e-13)


def test_derivatives_of_a_gaussian():
    x = np.random.default_rng(3).standard_normal((30, 20))
    for order in [1, (0, 2), (3, 4)]:
        wanted = ndimage.gaussian_filter(x, (1.5, 2), order, truncate=3)
        assert_allclose(tw.gaussian_filter(x, (1.5, 2), order, truncate=3), wanted, atol=1e-14)


def test_steps_a_source_and_an_output_that_is_the_input():
    random = np.random.default_rng(4)
    x, source = random.standard_normal((2, 9, 11), np.float32), random.standard_normal(11)
    jacobi, wanted = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]]) / 4, x
    for _ in range(7):
        wanted = tw.correlate(wanted, jacobi, mode="fixed", add=source)
    assert wanted.dtype == np.float32
    assert_array_equal(wanted[:, [0, -1]], x[:, [0, -1]])
    assert tw.correlate(x, jacobi, mode="fixed", add=source, steps=7, out=x) is x
    assert_array_equal(x, wanted)
    assert_array_equal(tw.correlate([1, 2], [1, 1, 1], add=10, steps=1), [14.0, 15.0])


def test_a_zero_weight_passes_no_nan_on():
    assert_array_equal(tw.correlate([1, np.nan, 3], [1, 0, 1], mode="constant"), [np.nan, 4, np.nan])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: tw.correlate(x, np.ones((1, 1, 1))), "3 dimensions"),
        (lambda x: tw.correlate(x, []), "at least one weight"),
        (lambda x: tw.correlate(x, [1], mode="edge"), "not one of"),
        (lambda x: tw.correlate(x, [1], steps=-1), "0 or more"),
        (lambda x: tw.correlate(x, [1], add=[1, 2]), "`add`"),
        (lambda x: tw.correlate(x, [1], out=x.T), "output"),
        (lambda x: tw.uniform_filter(x, (1, 2, 3)), "`size`"),
        (lambda x: tw.uniform_filter(x, 0), "from 1"),
        (lambda x: tw.uniform_filter(x, 3, axes=(0, -2)), "twice"),
        (lambda x: tw.gaussian_filter(x.reshape(2, 2, 3, 1), 1), "three axes"),
    ],
)
def test_bad_arguments(call, words):
    with pytest.raises(ValueError, match=words):
        call(np.ones((3, 4)))
