"""The QR and singular value decompositions, quicker than NumPy's for one tall matrix.

NumPy's routines reflect one column at a time within each panel, and so read a tall panel from memory again
and again. LAPACK's `geqrt` finds the same reflections by matrix products, so the signs are NumPy's too.
"""

from typing import Any

import numpy as np

# The work is the rows times the square of the columns. At 30,000 x 20 this route took 0.4 of NumPy's time.
# Much smaller matrices would not repay importing SciPy.
_LEAST_WORK = 1 << 23
# From about twice as many rows as columns, LAPACK's own SVD begins with a QR decomposition too.
_LEAST_ROWS_A_COLUMN = 8
# NumPy transposes a band of this many rows within the cache, and a whole tall matrix outside it.
_BAND = 256


def qr(x: Any, mode: str = "reduced") -> tuple[Any, Any]:
    if mode != "reduced" or (factors := _factors(x)) is None:
        q, r = np.linalg.qr(x, mode)  # type: ignore[call-overload]
        return q, r
    vectors, weights, r = factors
    return _times_q(vectors, weights, np.eye(len(r))), r


def svd(x: Any, full_matrices: bool = True) -> tuple[Any, ...]:
    if full_matrices or (factors := _factors(x)) is None:
        return np.linalg.svd(x, full_matrices)
    vectors, weights, r = factors
    u, s, vh = np.linalg.svd(r)
    return _times_q(vectors, weights, u), s, vh


def _factors(x: Any) -> tuple[Any, Any, Any] | None:
    """Return V, T and R, where Q is I - V T Vᴴ, or `None` if the matrix is better left to NumPy."""
    rows, columns = x.shape[-2:]
    if x.ndim > 2 or rows < _LEAST_ROWS_A_COLUMN * columns or rows * columns**2 < _LEAST_WORK or x.size >> 31:
        return None
    from scipy.linalg import get_lapack_funcs

    wide = np.empty(x.shape, np.promote_types(x.dtype, np.float64), "F")  # NumPy works in double too
    for start in range(0, rows, _BAND):
        wide[start : start + _BAND] = x[start : start + _BAND]
    geqrt: Any = get_lapack_funcs("geqrt", [wide])
    vectors, weights, _ = geqrt(columns, wide, overwrite_a=True)
    r, weights = np.triu(vectors[:columns]), np.triu(weights)
    if not (
        np.isfinite(r).all() and np.isfinite(weights).all()
    ):  # NumPy rescales huge values, and raises on NaN
        return None
    vectors[:columns] = np.tril(vectors[:columns], -1) + np.eye(columns)
    return vectors, weights, r


def _times_q(vectors: Any, weights: Any, square: Any) -> Any:
    """Return the first columns of Q times a square matrix."""
    columns = len(square)
    product = vectors @ -(weights @ (vectors[:columns].conj().T @ square))
    product[:columns] += square
    return product
