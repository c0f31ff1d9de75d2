"""For a NumPy that uses the system's BLAS. The references come from einsum, which uses none."""

import numpy as np

random = np.random.default_rng(0)
for dtype in (np.float32, np.float64):
    a, b = (random.integers(-9, 10, (300, 300)).astype(dtype) for _ in range(2))
    for left, right in [(a, b), (a.T, b), (a[:70], b.T), (a[::2, :99], b[:99, 5:])]:
        np.testing.assert_array_equal(left @ right, np.einsum("ik,kj->ij", left, right))

np.testing.assert_allclose(np.einsum("ik,kj->ij", a, np.linalg.solve(a, b)), b, rtol=0, atol=1e-8)
np.testing.assert_allclose(np.einsum("ik,kj->ij", a, np.linalg.inv(a)), np.eye(300), rtol=0, atol=1e-9)
np.testing.assert_allclose(np.linalg.det([[1.0, 2.0], [3.0, 4.0]]), -2)
np.testing.assert_raises(np.linalg.LinAlgError, np.linalg.inv, np.ones((50, 50)))
assert np.isnan(np.linalg.solve(np.full((9, 9), np.nan), np.ones(9))).all()
