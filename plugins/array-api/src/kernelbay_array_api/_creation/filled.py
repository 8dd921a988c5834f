"""The functions that make arrays of one value, and matrices that are zero beside a diagonal."""

import math
import operator
from typing import Any

import numpy as np

import kernelbay as kb
from kernelbay.plugin import ARRAY_TYPES
from kernelbay_array_api._arguments import DeviceLike, DType, HostArray, Shape, array, as_dtype, integers
from kernelbay_array_api._creation.ranges import UPLOADED_LENGTH, arange
from kernelbay_array_api._inspection import default_dtype
from kernelbay_array_api._public import public

_KINDS = {bool: "b", int: "i", float: "f", complex: "c"}


def _or_default(dtype: Any, device: DeviceLike) -> DType:
    return default_dtype("f", device) if dtype is None else as_dtype(dtype)


def _like(x: Any, dtype: Any, device: DeviceLike) -> tuple[Shape, DType, DeviceLike]:
    if not isinstance(x, ARRAY_TYPES):
        x = np.asarray(x)
    elif device is None:
        device = x.device
    return x.shape, as_dtype(x.dtype if dtype is None else dtype), device


@public
def empty(shape: int | Shape, *, dtype: Any = None, device: DeviceLike = None) -> kb.Array:
    """Return an array whose values are whatever the memory held.

    >>> xp.empty((2, 3)).shape
    (2, 3)
    """
    return kb.empty(integers(shape), dtype=_or_default(dtype, device), device=device)


@public
def empty_like(x: kb.Array, /, *, dtype: Any = None, device: DeviceLike = None) -> kb.Array:
    """Return an array of undefined values with the shape of `x`, and by default its dtype and device.

    >>> xp.empty_like(xp.asarray([1, 2])).shape
    (2,)
    """
    shape, dtype, device = _like(x, dtype, device)
    return kb.empty(shape, dtype=dtype, device=device)


@public
def zeros(shape: int | Shape, *, dtype: Any = None, device: DeviceLike = None) -> kb.Array:
    """Return an array of zeros, by default in the device's widest floating-point dtype.

    >>> xp.zeros(3, dtype=xp.int8).numpy()
    array([0, 0, 0], dtype=int8)
    """
    return kb.zeros(integers(shape), dtype=_or_default(dtype, device), device=device)


@public
def zeros_like(x: kb.Array, /, *, dtype: Any = None, device: DeviceLike = None) -> kb.Array:
    """Return zeros with the shape of `x`, and by default its dtype and device.

    >>> xp.zeros_like(xp.asarray([1, 2])).numpy()
    array([0, 0])
    """
    shape, dtype, device = _like(x, dtype, device)
    return kb.zeros(shape, dtype=dtype, device=device)


@public
def ones(shape: int | Shape, *, dtype: Any = None, device: DeviceLike = None) -> kb.Array:
    """Return an array of ones, by default in the device's widest floating-point dtype.

    >>> xp.ones(3, dtype=xp.int8).numpy()
    array([1, 1, 1], dtype=int8)
    """
    return _filled(integers(shape), 1, _or_default(dtype, device), device)


@public
def ones_like(x: kb.Array, /, *, dtype: Any = None, device: DeviceLike = None) -> kb.Array:
    """Return ones with the shape of `x`, and by default its dtype and device.

    >>> xp.ones_like(xp.asarray([5, 6])).numpy()
    array([1, 1])
    """
    shape, dtype, device = _like(x, dtype, device)
    return _filled(shape, 1, dtype, device)


@public
def full(
    shape: int | Shape, fill_value: complex, *, dtype: Any = None, device: DeviceLike = None
) -> kb.Array:
    """Return an array that holds one value, by default in the device's dtype for that kind of number.

    >>> xp.full(3, 7).numpy()
    array([7, 7, 7])
    """
    # A fused function's number has the `__class__` of the number that it stands for, but another type.
    if (kind := _KINDS.get(fill_value.__class__)) is None:
        _, dtype, device = _like(fill_value, dtype, device)
    elif dtype is None and type(fill_value) is int and fill_value >= 2**63:  # as in NumPy, and in `asarray`
        dtype = as_dtype(np.uint64)
    else:
        dtype = default_dtype(kind, device) if dtype is None else as_dtype(dtype)
    return _filled(integers(shape), fill_value, dtype, device)


@public
def full_like(
    x: kb.Array, /, fill_value: complex, *, dtype: Any = None, device: DeviceLike = None
) -> kb.Array:
    """Return one value with the shape of `x`, and by default its dtype and device.

    >>> xp.full_like(xp.asarray([1.0, 2.0]), 7).numpy()
    array([7., 7.])
    """
    shape, dtype, device = _like(x, dtype, device)
    return _filled(shape, fill_value, dtype, device)


def _filled(shape: Shape, value: Any, dtype: DType, device: DeviceLike) -> kb.Array:
    """Of a large array only the one value is uploaded, and the device's `strided_copy` spreads it."""
    if math.prod(shape) <= UPLOADED_LENGTH and (type(value) in _KINDS or isinstance(value, np.generic)):
        values = np.empty(shape, dtype)
        values[...] = np.asarray(value, dtype)
        return kb.asarray(values, device=device)
    result = kb.empty(shape, dtype=dtype, device=device)
    result[...] = value
    return result


@public
def eye(
    n_rows: int, n_cols: int | None = None, /, *, k: int = 0, dtype: Any = None, device: DeviceLike = None
) -> kb.Array:
    """Return a matrix of zeros with ones on a diagonal, which lies above the main one if `k` is positive.

    >>> xp.eye(2, 3, k=1, dtype=xp.int64).numpy()
    array([[0, 1, 0],
           [0, 0, 1]])
    """
    rows, columns, k = map(operator.index, (n_rows, n_rows if n_cols is None else n_cols, k))
    dtype = _or_default(dtype, device)
    if rows * columns <= UPLOADED_LENGTH:
        return kb.asarray(np.eye(rows, columns, k, dtype), device=device)
    result = kb.zeros((rows, columns), dtype=dtype, device=device)
    if not isinstance(result, kb.Array):  # in a fused function, which then never has to store the matrix
        return (arange(k, k + rows).reshape(rows, 1) == arange(columns)).astype(dtype)
    row, column = max(-k, 0), max(k, 0)
    if (count := min(rows - row, columns - column)) > 0:
        first, step = row * columns + column, columns + 1
        result.reshape(-1)[first : first + count * step : step] = 1
    return result


@public
def tril(x: kb.Array, /, *, k: int = 0) -> kb.Array:
    """Return each matrix of `x` with zeros above the diagonal `k`.

    >>> xp.tril(xp.asarray([[1, 2], [3, 4]])).numpy()
    array([[1, 0],
           [3, 4]])
    """
    x = array(x)
    lower: kb.Array = kb.where(_is_above(x, operator.index(k)), np.zeros((), x.dtype), x)
    return lower


@public
def triu(x: kb.Array, /, *, k: int = 0) -> kb.Array:
    """Return each matrix of `x` with zeros below the diagonal `k`.

    >>> xp.triu(xp.asarray([[1, 2], [3, 4]])).numpy()
    array([[1, 2],
           [0, 4]])
    """
    x = array(x)
    upper: kb.Array = kb.where(_is_above(x, operator.index(k) - 1), x, np.zeros((), x.dtype))
    return upper


def _is_above(x: kb.Array, k: int) -> kb.Array | HostArray:
    """Return, for each place in a matrix of `x`, whether it lies above the diagonal `k`."""
    if x.ndim < 2:
        raise ValueError(f"a triangle needs at least 2 dimensions, but the array has the shape {x.shape}")
    rows, columns = x.shape[-2:] if x.size else (min(n, 1) for n in x.shape[-2:])
    k = min(max(k, -rows), columns)
    if rows * columns <= UPLOADED_LENGTH:
        return np.arange(columns) > np.arange(k, k + rows)[:, None]
    dtype = np.int32 if rows + columns < 1 << 31 else np.int64
    diagonal = arange(k, k + rows, dtype=dtype, device=x.device).reshape(rows, 1)
    above: kb.Array = kb.greater(arange(columns, dtype=dtype, device=x.device), diagonal)
    return above
