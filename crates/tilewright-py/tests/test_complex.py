"""Complex operands, against NumPy and SciPy."""

import numpy as np
import pytest
import scipy.linalg
import scipy.ndimage
from numpy.testing import assert_allclose, assert_array_equal

import tilewright as tw


@pytest.fixture(params=["complex64", "complex128"])
def draw(request, random):
    return lambda *shape: (random.normal(size=shape) + 1j * random.normal(size=shape)).astype(request.param)


def check(found, wanted):
    assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
    assert_allclose(found, wanted, rtol=0, atol=2000 * np.finfo(wanted.dtype).eps * abs(wanted).max())


def adjoint(a):
    return a.conj().swapaxes(-1, -2)


def test_products(lib, draw):
    a, b = draw(3, 40, 50), draw(50, 30)
    for left, right in [(a, b), (a.real, b), (a, b.real), (a[0, 0], b), (a, b[:, 0]), (a, b.real.astype("f8"))]:
        check(lib.call(tw.matmul, left, right).astype(a.dtype), (left @ right).astype(a.dtype))
        assert lib.call(tw.matmul, left, right).dtype == (left @ right).dtype


def test_updates(mutable_lib, draw):
    a, b, c = draw(40, 50), draw(50, 30), draw(40, 30)
    check(mutable_lib.call(tw.gemm, 2 - 1j, a, b, 0.5j, c), (2 - 1j) * a @ b + 0.5j * c)
    with pytest.raises(TypeError):
        mutable_lib.call(tw.gemm, 1, a, b, 0, c.real)
    with pytest.raises(TypeError):
        mutable_lib.call(tw.gemm, 1j, a.real, b.real, 0, c.real)


def test_solves_and_determinants(lib, draw):
    a, b = draw(2, 20, 20) / 9 + 2 * np.eye(20, dtype="f4"), draw(2, 20, 3)
    check(lib.call(tw.solve, a, b), np.linalg.solve(a, b))
    check(lib.call(tw.solve, a, b, refine=True), np.linalg.solve(a.astype("c16"), b))
    check(lib.call(tw.solve, a.real, b), np.linalg.solve(a.real, b))
    check(lib.call(tw.inv, a), np.linalg.inv(a))
    check(lib.call(tw.det, a), np.linalg.det(a))
    for found, wanted in zip(lib.call(tw.slogdet, a), np.linalg.slogdet(a), strict=True):
        check(found, wanted)


@pytest.mark.parametrize("trans", [0, 1, 2])
def test_each_way_of_solving_from_factors(lib, draw, trans):
    a, b = draw(20, 20) / 9 + 2 * np.eye(20, dtype="f4")[::-1], draw(20, 3)
    factors, wanted = scipy.linalg.lu_factor(a), np.linalg.solve([a, a.T, adjoint(a)][trans], b)
    packed, pivots = lib.call(tw.lu_factor, a)
    check(packed, factors[0])
    assert_array_equal(pivots, factors[1])
    check(lib.call(tw.lu_solve, [lib.put(each) for each in factors], b, trans), wanted)
    for kept in (tw.LU, tw.QR):
        check(lib.get(kept(lib.put(a), device=lib.device).solve(lib.put(b), trans)), wanted)
    check(lib.call(tw.solve_triangular, packed, b, trans), scipy.linalg.solve_triangular(packed, b, trans))


@pytest.mark.parametrize("lower", [False, True])
def test_hermitian_matrices(lib, draw, lower):
    tall, b = draw(90, 20), draw(20, 2)
    a = adjoint(tall) @ tall
    check(lib.call(tw.cholesky, a, upper=not lower), np.linalg.cholesky(a, upper=not lower))
    check(lib.call(tw.solve, a, b, assume_a="pos"), np.linalg.solve(a, b))
    factor = lib.put(scipy.linalg.cho_factor(a, lower)[0])
    check(lib.call(tw.cho_solve, (factor, lower), b), np.linalg.solve(a, b))


def test_qr_and_least_squares(lib, draw):
    for a in (draw(50, 20), draw(20, 50)):
        for found, wanted in zip(lib.call(tw.qr, a), np.linalg.qr(a), strict=True):
            check(found, wanted)
        b = draw(len(a), 2)
        check(lib.get(tw.lstsq(lib.put(a), lib.put(b), device=lib.device).solution), np.linalg.lstsq(a, b)[0])


def test_windows_and_grids(lib, draw):
    x, weights = draw(30, 40), draw(3, 3)
    windows = np.lib.stride_tricks.sliding_window_view(x, 3, 1)
    check(lib.call(tw.window_sum, x, 3), windows.sum(-1))
    check(lib.call(tw.window_mean, x, 3), windows.mean(-1))
    check(lib.call(tw.stencil, x[0], weights[0]), np.correlate(x[0], weights[0].conj()))
    check(lib.call(tw.correlate, x, weights), scipy.ndimage.correlate(x, weights))
    check(lib.call(tw.gaussian_filter, x, 1.5), scipy.ndimage.gaussian_filter(x, 1.5))
    for function in (tw.window_min, tw.window_max, tw.window_var, tw.maximum_filter):
        with pytest.raises((TypeError, ValueError), match="complex"):
            lib.call(function, x, 3)


def test_lazily_conjugated_tensors(tensor_device, draw):
    import torch

    a, b = draw(20, 20), draw(20, 2)
    left, right = (torch.tensor(each, device=tensor_device) for each in (a, b))
    assert left.mH.is_conj()
    check(tw.matmul(left.mH, right.conj()).cpu().numpy(), adjoint(a) @ b.conj())
    check(tw.window_sum(left.conj(), 20).cpu().numpy(), a.conj().sum(1, keepdims=True))
    check(
        tw.solve(left.mH @ left + torch.eye(20, device=tensor_device), right.conj()).cpu().numpy(),
        np.linalg.solve(adjoint(a) @ a + np.eye(20, dtype="f4"), b.conj()),
    )


def test_scipys_keywords():
    a = np.array([[2.0, 1.0], [1.0, np.inf]])
    with pytest.raises(ValueError, match="Inf or a NaN"):
        tw.solve_triangular(np.eye(2), a, check_finite=True)
    assert_array_equal(tw.solve([[2.0]], [4.0], overwrite_a=True, overwrite_b=True, check_finite=False), [2])
    assert tw.lu_solve((np.zeros((0, 0)), np.zeros(0)), np.zeros(0)).shape == (0,)


def test_a_boolean_product_is_boolean():
    a = np.array([[True, True], [False, False]])
    assert_array_equal(tw.matmul(a, a.T), a @ a.T, strict=True)
