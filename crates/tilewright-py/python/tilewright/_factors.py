"""Factors that are kept, so that several results share one factorisation."""

from typing import Any, Literal

from . import _native
from ._tensors import accepting_tensors
from ._types import SlogdetResult

_factor = accepting_tensors(_native.factor)
_solve = accepting_tensors(_native.kept_solve)
_inv = accepting_tensors(_native.kept_inv)
_slogdet = accepting_tensors(_native.kept_slogdet)
_rcond = accepting_tensors(_native.kept_rcond)


class _Factored:
    _method: str

    def __init__(self, a: Any, *, device: object = None, precision: Literal["auto", "native"] = "auto") -> None:
        """Factors a matrix, or matrices behind leading batch axes. The factors stay on the device that computes them."""
        self._factors, self._like = _factor(a, self._method, device=device, precision=precision)

    def solve(self, b: Any, trans: Literal[0, 1, 2] = 0) -> Any:
        """Solves `a @ x = b`, in the factors' precision. `b` and `trans` are as in `tilewright.lu_solve`.

        A zero pivot raises `LinAlgError`. `rcond` tells whether a matrix is singular but for rounding.
        """
        return _solve(self._factors, self._like, b, trans)

    def inv(self) -> Any:
        """The inverse of each square matrix."""
        return _inv(self._factors, self._like)

    def slogdet(self) -> SlogdetResult:
        """The sign and the logarithm of the determinant of each square matrix."""
        return _slogdet(self._factors, self._like)

    def rcond(self) -> Any:
        """An estimate of `1 / (norm(a, 1) * norm(inv(a), 1))` for each square matrix."""
        return _rcond(self._factors, self._like)


class LU(_Factored):
    """The LU factors of square matrices, with partial pivoting.

    >>> tw.LU([[4.0, 2.0], [2.0, 10.0]]).solve([8.0, 22.0])
    array([1., 2.])
    """

    _method = "LU"


class Cholesky(_Factored):
    """The Cholesky factors of symmetric or Hermitian positive definite matrices, from their lower triangles.

    >>> factors = tw.Cholesky([[4.0, 2.0], [2.0, 10.0]])
    >>> factors.solve([6.0, 12.0]), round(float(factors.slogdet().logabsdet), 4)
    (array([1., 1.]), 3.5835)
    """

    _method = "Cholesky"


class QR(_Factored):
    """The QR factors of matrices of any shape and of full rank.

    `solve` gives the solution of least squares for a tall matrix, and that of least norm for a wide one. Use `lstsq` if
    the rank is in doubt.

    >>> tw.QR([[1.0], [1.0]]).solve([1.0, 3.0])
    array([2.])
    """

    _method = "QR"
