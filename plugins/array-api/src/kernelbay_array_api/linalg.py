"""The standard's linear algebra extension.

Products and norms run on the operands' device. Factorisations, and all that needs one, run in LAPACK on the
host, and their results go back to that device. Their errors are NumPy's `LinAlgError`.
"""

import functools
import math
import numbers
import operator
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

import kernelbay as kb
from kernelbay.plugin import Op, apply
from kernelbay_array_api._arguments import array, axes_of, axis_of
from kernelbay_array_api._inspection import default_dtype
from kernelbay_array_api._linalg import lapack
from kernelbay_array_api._linalg.functions import matmul, matrix_transpose, tensordot, vecdot, with_axis_last
from kernelbay_array_api._linalg.ops import ORDERS, VECTOR_NORM
from kernelbay_array_api._public import public
from kernelbay_array_api._reductions import functions as reductions

__all__ = [
    "cholesky",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]


class EigResult(NamedTuple):
    eigenvalues: kb.Array
    eigenvectors: kb.Array


class EighResult(NamedTuple):
    eigenvalues: kb.Array
    eigenvectors: kb.Array


class QRResult(NamedTuple):
    Q: kb.Array
    R: kb.Array


class SlogdetResult(NamedTuple):
    sign: kb.Array
    logabsdet: kb.Array


class SVDResult(NamedTuple):
    U: kb.Array
    S: kb.Array
    Vh: kb.Array


def _one(op: Op, *operands: Any, **options: Any) -> kb.Array:
    result: kb.Array = apply(op, operands, options)
    return result


# Factorisations, and what needs one


@public
def cholesky(x: kb.Array, /, *, upper: bool = False) -> kb.Array:
    """Return the lower or the upper Cholesky factor of each positive definite matrix.

    >>> xp.linalg.cholesky(xp.asarray([[4.0, 2.0], [2.0, 10.0]])).numpy().tolist()
    [[2.0, 0.0], [1.0, 3.0]]
    """
    return _one(lapack.CHOLESKY, array(x), upper=bool(upper))


@public
def det(x: kb.Array, /) -> kb.Array:
    """Return the determinant of each square matrix.

    >>> round(float(xp.linalg.det(xp.asarray([[1.0, 2.0], [3.0, 4.0]]))), 3)
    -2.0
    """
    return _one(lapack.DET, array(x))


@public
def slogdet(x: kb.Array, /) -> SlogdetResult:
    """Return the `sign` of each determinant, and `logabsdet`, the logarithm of its magnitude.

    >>> [float(part) for part in xp.linalg.slogdet(xp.asarray([[0.0, 1.0], [1.0, 0.0]]))]
    [-1.0, 0.0]
    """
    return SlogdetResult(*apply(lapack.SLOGDET, (array(x),), {}))


@public
def inv(x: kb.Array, /) -> kb.Array:
    """Return the inverse of each square matrix.

    >>> xp.linalg.inv(xp.asarray([[1.0, 2.0], [0.0, 4.0]])).numpy().tolist()
    [[1.0, -0.5], [0.0, 0.25]]
    """
    return _one(lapack.INV, array(x))


@public
def solve(x1: kb.Array, x2: kb.Array, /) -> kb.Array:
    """Return the `x` for which `x1 @ x` is `x2`. That is one vector if it has one axis, and else matrices.

    >>> xp.linalg.solve(xp.asarray([[1.0, 2.0], [0.0, 4.0]]), xp.asarray([5.0, 8.0])).numpy().tolist()
    [1.0, 2.0]
    """
    return _one(lapack.SOLVE, array(x1, x2), array(x2, x1))


@public
def eig(x: kb.Array, /) -> EigResult:
    """Return the `eigenvalues` of each square matrix, and its `eigenvectors` as columns. Both are complex.

    >>> xp.linalg.eig(xp.asarray([[2.0, 1.0], [0.0, 3.0]])).eigenvalues.numpy().tolist()
    [(2+0j), (3+0j)]
    """
    return EigResult(*apply(lapack.EIG, (array(x),), {}))


@public
def eigvals(x: kb.Array, /) -> kb.Array:
    """Return the eigenvalues of each square matrix, as complex numbers.

    >>> xp.linalg.eigvals(xp.asarray([[0.0, -1.0], [1.0, 0.0]])).numpy().imag.tolist()
    [1.0, -1.0]
    """
    return _one(lapack.EIGVALS, array(x))


@public
def eigh(x: kb.Array, /) -> EighResult:
    """Return the ascending `eigenvalues` of each Hermitian matrix, and its `eigenvectors` as columns.

    Only the lower triangle is read.

    >>> xp.linalg.eigh(xp.asarray([[2.0, 1.0], [1.0, 2.0]])).eigenvalues.numpy().round(3).tolist()
    [1.0, 3.0]
    """
    return EighResult(*apply(lapack.EIGH, (array(x),), {}))


@public
def eigvalsh(x: kb.Array, /) -> kb.Array:
    """Return the ascending eigenvalues of each Hermitian matrix. Only the lower triangle is read.

    >>> xp.linalg.eigvalsh(xp.asarray([[2.0, 1.0], [1.0, 2.0]])).numpy().round(3).tolist()
    [1.0, 3.0]
    """
    return _one(lapack.EIGVALSH, array(x))


@public
def qr(x: kb.Array, /, *, mode: Literal["reduced", "complete"] = "reduced") -> QRResult:
    """Return `Q` with orthonormal columns and the upper triangular `R`, whose product is each matrix.

    >>> [part.shape for part in xp.linalg.qr(xp.ones((5, 3)))]
    [(5, 3), (3, 3)]
    """
    return QRResult(*apply(lapack.QR, (array(x),), {"mode": mode}))


@public
def svd(x: kb.Array, /, *, full_matrices: bool = True) -> SVDResult:
    """Return the singular value decomposition of each matrix, as `U`, the descending `S`, and `Vh`.

    >>> [part.shape for part in xp.linalg.svd(xp.ones((5, 3)), full_matrices=False)]
    [(5, 3), (3,), (3, 3)]
    """
    return SVDResult(*apply(lapack.SVD, (array(x),), {"full_matrices": bool(full_matrices)}))


@public
def svdvals(x: kb.Array, /) -> kb.Array:
    """Return the descending singular values of each matrix.

    >>> xp.linalg.svdvals(xp.asarray([[1.0, 0.0], [0.0, -3.0]])).numpy().tolist()
    [3.0, 1.0]
    """
    return _one(lapack.SVDVALS, array(x))


def _tolerance(name: str, x: kb.Array, rtol: Any) -> Any:
    if rtol is not None:
        return rtol
    return max(x.shape[-2:], default=0) * np.finfo(lapack.lapack_dtype(name, x.dtype)).eps


@public
def pinv(x: kb.Array, /, *, rtol: float | kb.Array | None = None) -> kb.Array:
    """Return the pseudo-inverse of each matrix. Singular values up to `rtol` times the largest count as 0.

    By default, `rtol` is the dtype's epsilon times the matrix's longer side.

    >>> xp.linalg.pinv(xp.asarray([[2.0, 0.0]])).numpy().tolist()
    [[0.5], [0.0]]
    """
    x = array(x, rtol)
    return _one(lapack.PINV, x, _tolerance("pinv", x, rtol))


@public
def matrix_rank(x: kb.Array, /, *, rtol: float | kb.Array | None = None) -> kb.Array:
    """Return how many singular values of each matrix are above `rtol` times the largest, as in `pinv`.

    >>> int(xp.linalg.matrix_rank(xp.ones((3, 3))))
    1
    """
    x = array(x, rtol)
    return _one(lapack.MATRIX_RANK, x, _tolerance("matrix_rank", x, rtol), dtype=default_dtype("i", x.device))


# Products


@public
def cross(x1: kb.Array, x2: kb.Array, /, *, axis: int = -1) -> kb.Array:
    """Return the cross products of the vectors of three elements along an axis. The other axes broadcast.

    >>> xp.linalg.cross(xp.asarray([1, 0, 0]), xp.asarray([0, 1, 0])).numpy()
    array([0, 0, 1])
    """
    x1, x2 = array(x1, x2), array(x2, x1)
    a, b = with_axis_last(x1, axis), with_axis_last(x2, axis)
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        raise ValueError(
            f"cross needs 3 elements along axis {axis}, but the shapes are {x1.shape} and {x2.shape}"
        )
    shape = list(np.broadcast_shapes(a.shape, b.shape)[:-1])
    shape.insert(axis_of(axis, len(shape) + 1), 3)
    result = kb.empty(shape, dtype=np.promote_types(a.dtype, b.dtype), device=a.device)
    parts = with_axis_last(result, axis)
    for i, j, k in (0, 1, 2), (1, 2, 0), (2, 0, 1):
        _fused_minor()(a[..., j], b[..., k], a[..., k], b[..., j], out=parts[..., i])
    return result


def _minor(a: Any, b: Any, c: Any, d: Any) -> Any:
    return a * b - c * d


@functools.cache
def _fused_minor() -> Callable[..., Any]:
    """Made on first use, as importing `kb.fuse` would slow discovery."""
    return kb.fuse(_minor)


@public
def outer(x1: kb.Array, x2: kb.Array, /) -> kb.Array:
    """Return the product of each element of one vector with each of another.

    >>> xp.linalg.outer(xp.asarray([1, 2]), xp.asarray([1, 10])).numpy().tolist()
    [[1, 10], [2, 20]]
    """
    a, b = array(x1, x2), array(x2, x1)
    if a.ndim != 1 or b.ndim != 1:
        raise ValueError(f"outer needs two vectors, not the shapes {a.shape} and {b.shape}")
    product: kb.Array = kb.multiply(a[:, None], b)
    return product


@public
def matrix_power(x: kb.Array, n: int, /) -> kb.Array:
    """Return each square matrix raised to an integer power. A negative one is a power of the inverse.

    >>> xp.linalg.matrix_power(xp.asarray([[1, 1], [1, 0]]), 10).numpy().tolist()
    [[89, 55], [55, 34]]
    """
    x, n = array(x), operator.index(n)
    lapack.check_matrices("matrix_power", x.shape, square=True)
    if n == 0:
        identity = kb.zeros(x.shape, dtype=x.dtype, device=x.device)
        diagonal(identity)[...] = 1
        return identity
    if n == 1:
        return x.copy()
    base = power = inv(x) if n < 0 else x
    for bit in f"{abs(n):b}"[1:]:
        power = power @ power
        if bit == "1":
            power = power @ base
    return power


@public
def diagonal(x: kb.Array, /, *, offset: int = 0) -> kb.Array:
    """Return a diagonal of each matrix. A positive `offset` is above the main one.

    >>> xp.linalg.diagonal(xp.asarray([[1, 2, 3], [4, 5, 6]]), offset=1).numpy()
    array([2, 6])
    """
    x, offset = array(x), operator.index(offset)
    lapack.check_matrices("diagonal", x.shape, square=False)
    *stack, rows, columns = x.shape
    row, column = max(-offset, 0), max(offset, 0)
    length, first = max(min(rows - row, columns - column), 0), row * columns + column
    return x.reshape(*stack, rows * columns)[..., first : first + length * (columns + 1) : columns + 1]


@public
def trace(x: kb.Array, /, *, offset: int = 0, dtype: Any = None) -> kb.Array:
    """Return the sum along a diagonal of each matrix, in the dtype that `sum` gives.

    >>> int(xp.linalg.trace(xp.asarray([[1, 2], [3, 4]])))
    5
    """
    x = array(x)
    lapack.check_matrices("trace", x.shape, square=False)
    return reductions.sum(diagonal(x, offset=offset), axis=-1, dtype=dtype)


# Norms


@public
def vector_norm(
    x: kb.Array, /, *, axis: int | tuple[int, ...] | None = None, keepdims: bool = False, ord: float = 2
) -> kb.Array:
    """Return the norm of any order over some axes, by default all. Order 0 counts the values that aren't 0.

    >>> xp.linalg.vector_norm(xp.asarray([[3.0, 4.0], [5.0, -12.0]]), axis=1, ord=1).numpy().tolist()
    [7.0, 17.0]
    """
    x = array(x)
    if type(ord) is not int and not isinstance(ord, numbers.Real):
        raise ValueError(f"vector_norm's ord must be a real number, not {ord!r}")
    if x.dtype.char == "e":
        return vector_norm(x.astype(np.float32), axis=axis, keepdims=keepdims, ord=ord).astype(x.dtype)
    x = _inexact(x)
    axes = sorted(axes_of(axis, x.ndim))
    if ord not in ORDERS:
        return _norm_from_powers(x, axes, bool(keepdims), float(ord))
    start = axes[0] if axes else 0
    if not axes or axes[-1] - start == len(axes) - 1:
        return _one(VECTOR_NORM, x, start=start, stop=start + len(axes), ord=ord, keepdims=bool(keepdims))
    # The op takes only neighbouring axes, and each of its orders is the norm of the norms of parts.
    inner = vector_norm(x, axis=axes[-1], keepdims=keepdims, ord=ord)
    return vector_norm(inner, axis=tuple(axes[:-1]), keepdims=keepdims, ord=ord)


def _inexact(x: kb.Array) -> kb.Array:
    return x if x.dtype.kind in "fc" else x.astype(np.float64)


def _norm_from_powers(x: kb.Array, axes: list[int], keepdims: bool, order: float) -> kb.Array:
    terms = (x != 0).astype(np.finfo(x.dtype).dtype) if order == 0 else kb.abs(x) ** order
    total: kb.Array = kb.sum(terms, axis=axes, keepdims=keepdims)
    if order != 0:
        total = total ** (1 / order)
    return total


@public
def matrix_norm(
    x: kb.Array, /, *, keepdims: bool = False, ord: float | Literal["fro", "nuc"] | None = "fro"
) -> kb.Array:
    """Return the norm of each matrix. `ord` is "fro", "nuc", or 1, 2 or `inf` with either sign.

    >>> float(xp.linalg.matrix_norm(xp.asarray([[1.0, -2.0], [3.0, 4.0]]), ord=1))
    6.0
    """
    x = array(x)
    lapack.check_matrices("matrix_norm", x.shape, square=False)
    if ord is None or ord == "fro":
        return vector_norm(x, axis=(-2, -1), keepdims=keepdims)
    if ord in ("nuc", 2, -2):
        parts = svdvals(x)
    elif ord in (1, -1, math.inf, -math.inf):
        parts = vector_norm(x, axis=-2 if ord in (1, -1) else -1, ord=1)
    else:
        raise ValueError(f"matrix_norm's ord must be 'fro', 'nuc', 1, -1, 2, -2, inf or -inf, not {ord!r}")
    norm = vector_norm(parts, axis=-1, ord=1 if isinstance(ord, str) else math.copysign(math.inf, ord))
    return norm.reshape(*norm.shape, 1, 1) if keepdims else norm
