"""Cholesky, QR, least squares and kept factors, beside NumPy, SciPy and exact arithmetic."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tilewright as tw


def positive(random, *shape):
    g = random.normal(size=(*shape, shape[-1] + 3))
    return g @ g.swapaxes(-1, -2)


def assert_like(found, wanted):
    assert (found.shape, found.dtype) == (np.shape(wanted), np.asarray(wanted).dtype)
    assert_allclose(found, wanted, atol=2000 * np.finfo(found.dtype).eps * np.abs(wanted).max(initial=0), rtol=0)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", [(0,), (1,), (40,), (2, 3, 5), (0, 4)])
def test_cholesky_reads_one_triangle(lib, random, shape, dtype):
    a = positive(random, *shape).astype(dtype)
    lower, spoiled = np.linalg.cholesky(a), np.where(np.tri(shape[-1]), a, np.nan).astype(dtype)
    assert_like(lib.call(tw.cholesky, spoiled), lower)
    assert_like(lib.call(tw.cholesky, spoiled.swapaxes(-1, -2), upper=True), lower.swapaxes(-1, -2))


def test_solves_with_positive_definite_matrices(lib, random):
    linalg = pytest.importorskip("scipy.linalg")
    a, b = positive(random, 2, 1, 30), random.normal(size=(3, 30, 2))
    wanted = np.linalg.solve(a, b)
    for refine in (False, True):
        assert_like(lib.call(tw.solve, np.triu(a), b, refine, assume_a="pos"), wanted)
    for lower in (False, True):
        factors = tw.cho_factor(lib.put(a), lower, device=lib.device)
        assert_like(lib.call(tw.cho_solve, factors, b), wanted)
        assert_like(linalg.cho_solve((lib.get(factors[0])[0, 0], factors[1]), b[0]), wanted[0, 0])
        theirs = lib.put(linalg.cho_factor(a[0, 0], lower)[0])
        assert_like(lib.call(tw.cho_solve, (theirs, lower), b[0, :, 0]), wanted[0, 0, :, 0])


def test_an_indefinite_matrix_is_named(lib):
    a = np.tile(np.eye(4), (2, 3, 1, 1))
    a[1, 2, 2, 2] = -1
    for call in (lambda: lib.call(tw.cholesky, a), lambda: lib.call(tw.solve, a, a, assume_a="pos")):
        with pytest.raises(tw.LinAlgError, match=r"at \(1, 2\) in the batch.*minor of order 3"):
            call()
    with pytest.warns(tw.LinAlgWarning, match="singular but for rounding"):
        lib.call(tw.solve, np.diag([1, 1e-20]), np.ones(2), assume_a="pos")
    with pytest.raises(tw.LinAlgError, match="lstsq"):
        lib.call(tw.solve, np.ones((3, 2)), np.ones(3))


@pytest.mark.parametrize("trans", [0, 1, "T"])
@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize("unit", [False, True])
def test_triangular_solves(lib, random, trans, lower, unit):
    linalg = pytest.importorskip("scipy.linalg")
    a, b = random.normal(size=(2, 9, 9)) / 3 + 2 * np.eye(9), random.normal(size=9)
    wanted = np.stack([linalg.solve_triangular(each, b, trans, lower, unit) for each in a])
    assert_like(lib.call(tw.solve_triangular, a, b, trans, lower, unit), wanted)
    a[1, 4, 4] = 0
    if not unit:
        with pytest.raises(tw.LinAlgError, match=r"at \(1,\).*pivot 4"):
            lib.call(tw.solve_triangular, a, b, trans, lower)


@pytest.mark.parametrize("mode", ["reduced", "complete", "r", "raw"])
@pytest.mark.parametrize("shape", [(1, 1), (50, 50), (60, 7), (7, 60), (2, 3, 6, 4), (0, 3), (3, 0), (0, 3, 2)])
def test_qr_is_numpys(lib, random, shape, mode):
    a = random.normal(size=shape)
    found, wanted = lib.call(tw.qr, a, mode), np.linalg.qr(a, mode)
    for ours, theirs in [(found, wanted)] if mode == "r" else zip(found, wanted, strict=True):
        assert_like(ours, theirs)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("sides", [(), (3,)])
@pytest.mark.parametrize(("m", "n", "rank"), [(90, 7, 7), (7, 7, 7), (7, 90, 7), (90, 9, 4), (9, 90, 4), (5, 0, 0)])
def test_lstsq_is_numpys(lib, random, m, n, rank, sides, dtype):
    a = (random.integers(-9, 9, (m, rank)) @ random.integers(-9, 9, (rank, n))).astype(dtype)
    b = random.normal(size=(m, *sides)).astype(dtype)
    found, wanted = tw.lstsq(lib.put(a), lib.put(b), device=lib.device), np.linalg.lstsq(a, b, rcond=None)
    assert found.rank == wanted[2]
    assert_like(lib.get(found.solution), wanted[0])
    assert_like(lib.get(found.residuals), wanted[1])


def test_lstsq_broadcasts(lib, random):
    a, b = random.normal(size=(2, 1, 9, 3)), random.normal(size=(4, 9, 2))
    x, residuals, ranks = lib.call(tw.lstsq, a, b)
    assert_like(x, np.linalg.pinv(a) @ b)
    assert_like(residuals, ((a @ x - b) ** 2).sum(-2))
    assert_array_equal(ranks, np.full((2, 4), 3))


def exact_fit(a, b):
    """Solves the normal equations in rational arithmetic."""
    both = np.vectorize(Fraction)(np.column_stack([a, b]))
    rows = both[:, :-1].T @ both
    for j in range(len(rows)):
        rows[j] /= rows[j, j]
        for i in set(range(len(rows))) - {j}:
            rows[i] -= rows[i, j] * rows[j]
    return rows[:, -1].astype(float)


def polynomial(random, degree):
    x = random.uniform(0, 1, 60)
    return np.vander(x, degree + 1), np.cos(4 * x) + 1e-6 * random.normal(size=60)


def collinear(random, digits):
    a = random.normal(size=(60, 1)) + 10.0**-digits * random.normal(size=(60, 5))
    return a, a @ random.normal(size=5) + 10.0**-digits * random.normal(size=60)


@pytest.mark.parametrize(
    ("problem", "size"), [(polynomial, 4), (polynomial, 8), (polynomial, 12), (collinear, 4), (collinear, 11)]
)
def test_lstsq_has_lapacks_digits(lib, random, problem, size):
    """One error can be small by chance, so each method's are averaged."""
    digits = []
    for a, b in (problem(random, size) for _ in range(4)):
        exact = exact_fit(a, b)
        ours = lib.get(tw.lstsq(lib.put(a), lib.put(b), device=lib.device).solution)
        errors = [np.abs(x - exact).max() / np.abs(exact).max() for x in (ours, np.linalg.lstsq(a, b, rcond=None)[0])]
        digits.append(-np.log10(errors))
    ours, lapacks = np.mean(digits, axis=0)
    assert ours >= lapacks - 1


@pytest.mark.parametrize("kind", [tw.LU, tw.Cholesky, tw.QR])
@pytest.mark.parametrize("batch", [(), (2, 1)])
def test_kept_factors(lib, random, kind, batch):
    a = positive(random, *batch, 12) if kind is tw.Cholesky else random.normal(size=(*batch, 12, 12))
    factors, b = kind(lib.put(a), device=lib.device), random.normal(size=(3, 12, 2))
    assert_like(lib.get(factors.solve(lib.put(b))), np.linalg.solve(a, b))
    assert_like(lib.get(factors.solve(b, trans=1)), np.linalg.solve(a.swapaxes(-1, -2), b))
    assert_like(lib.get(factors.inv()), np.linalg.inv(a))
    for found, wanted in zip(factors.slogdet(), np.linalg.slogdet(a), strict=True):
        assert_like(lib.get(found), wanted)
    assert_allclose(lib.get(factors.rcond()) * np.linalg.cond(a, 1), 1.5, atol=0.501)


@pytest.mark.parametrize("shape", [(20, 5), (5, 20)])
def test_kept_qr_factors_of_any_shape(lib, random, shape):
    a = random.normal(size=shape)
    factors = tw.QR(lib.put(a), device=lib.device)
    for trans, matrix in enumerate([a, a.T]):
        b = random.normal(size=len(matrix))
        assert_like(lib.get(factors.solve(b, trans)), np.linalg.pinv(matrix) @ b)
    with pytest.raises(tw.LinAlgError, match="square"):
        factors.inv()


@pytest.mark.parametrize("kind", [tw.LU, tw.QR])
def test_singular_factors_have_a_determinant_and_no_solution(lib, kind):
    factors = kind(lib.put(np.diag([1.0, 0.0])), device=lib.device)
    assert [lib.get(each) for each in (*factors.slogdet(), factors.rcond())] == [0, -np.inf, 0]
    with pytest.raises(tw.LinAlgError, match="singular"):
        factors.solve([1.0, 1.0])


@pytest.mark.parametrize("kind", [tw.LU, tw.QR])
@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
@pytest.mark.parametrize("order", [3, 40])
def test_kept_determinants_at_the_ends_of_the_range(lib, random, kind, dtype, order):
    limits = np.finfo(dtype)
    # The other entries are small, so that no matrix of order 3 is singular by chance.
    parts = random.integers(-2, 3, size=(2, 20, order, order)) / 8
    parts[..., 0] = 7 / 8
    parts[0][:, range(1, order), range(1, order)] = -7 / 8
    exponents = np.zeros(20, int)
    # The first column's norm overflows in one matrix, and another has only three bits in each entry.
    exponents[[4, 17]] = limits.maxexp, limits.minexp - limits.nmant + 3
    plain, scaled = (
        each[0] + 1j * each[1] if "c" in dtype else each[0]
        for each in (parts, np.ldexp(parts, exponents[:, None, None]))
    )
    signs, logs = np.linalg.slogdet(plain)
    found = kind(lib.put(scaled.astype(dtype)), device=lib.device).slogdet()
    assert_allclose(lib.get(found.sign), signs, rtol=2000 * limits.eps)
    assert_allclose(lib.get(found.logabsdet), logs + order * exponents * np.log(2), rtol=4 * limits.eps, atol=1e-3)


def test_a_product_with_the_transpose_is_exactly_symmetric(lib, random):
    a = lib.put(random.normal(size=(700, 300)).astype("f4"))
    product = lib.get(tw.matmul(a.T, a, device=lib.device))
    assert_array_equal(product, product.T)
    assert_like(product, lib.get(a).T @ lib.get(a))
