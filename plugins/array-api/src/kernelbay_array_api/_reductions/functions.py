"""The standard's statistical and utility functions, and those of its searching functions that reduce."""

import operator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

import kernelbay as kb
from kernelbay import Array
from kernelbay.plugin import Op, apply
from kernelbay_array_api._arguments import DType, array, as_dtype, axis_of, integers
from kernelbay_array_api._public import public
from kernelbay_array_api._reductions import ops
from kernelbay_array_api._reductions.ops import Axis

_KEEPS_ORDER_FROM = 1 << 16
"""From this size, the `diff` of a transposed array is one too. Turning it about doubled the time."""


def _hashable(axis: Any) -> Axis:
    if axis is None or type(axis) is int:
        return axis
    return int(axis) if isinstance(axis, np.integer) else integers(axis)


def _result_dtype(x: Array, dtype: DTypeLike | None) -> DType:
    return ops.default_result(x.dtype) if dtype is None else as_dtype(dtype)


def _accumulate(op: Op, x: Array, dtype: DType, **options: Any) -> Array:
    """Add or multiply as if `x` had first been converted to `dtype`, as the standard asks."""
    if dtype.char in "?e":  # no kernel gives these
        x = x if x.dtype == dtype else x.astype(dtype)
        x = x if dtype.kind == "b" else x.astype(np.float32)
        narrowed: Array = _accumulate(op, x, ops.default_result(x.dtype), **options).astype(dtype)
        return narrowed
    if not ops.converts_as_it_reads(x.dtype, dtype):
        x = x.astype(dtype)
    is_usual_sum = op is ops.SUM and dtype == ops.default_result(x.dtype)
    result: Array = kb.sum(x, **options) if is_usual_sum else apply(op, (x,), {**options, "dtype": dtype})
    return result


@public
def sum(x: Array, /, *, axis: Axis = None, dtype: DTypeLike | None = None, keepdims: bool = False) -> Array:
    """Return the sum. Small integers and bools are added as 64-bit integers, unless `dtype` is given.

    >>> xp.sum(xp.asarray([[1, 2], [3, 4]]), axis=0).numpy()
    array([4, 6])
    """
    x = array(x)
    if dtype is not None:
        return _accumulate(ops.SUM, x, _result_dtype(x, dtype), axis=_hashable(axis), keepdims=bool(keepdims))
    result: Array = kb.sum(x, axis=axis, keepdims=keepdims)
    return result


@public
def prod(x: Array, /, *, axis: Axis = None, dtype: DTypeLike | None = None, keepdims: bool = False) -> Array:
    """Return the product, in the dtype that `sum` would give.

    >>> xp.prod(xp.asarray([[1, 2], [3, 4]]), axis=1).numpy()
    array([ 2, 12])
    """
    x = array(x)
    return _accumulate(ops.PROD, x, _result_dtype(x, dtype), axis=_hashable(axis), keepdims=bool(keepdims))


@public
def mean(x: Array, /, *, axis: Axis = None, keepdims: bool = False) -> Array:
    """Return the arithmetic mean, which is NaN for no values.

    >>> xp.mean(xp.asarray([[1.0, 2.0], [3.0, 4.0]]), axis=1).numpy()
    array([1.5, 3.5])
    """
    result: Array = kb.mean(array(x), axis=axis, keepdims=keepdims)
    return result


def _spread(x: Array, axis: Axis, correction: float, keepdims: bool, root: bool) -> Array:
    if x.dtype.char == "e":
        narrowed: Array = _spread(x.astype(np.float32), axis, correction, keepdims, root).astype(x.dtype)
        return narrowed
    if x.dtype.kind == "c":
        real, imag = (_spread(part(x), axis, correction, keepdims, False) for part in (kb.real, kb.imag))
        of_both: Array = kb.sqrt(real + imag) if root else real + imag
        return of_both
    options = {
        "axis": _hashable(axis),
        "keepdims": bool(keepdims),
        "correction": float(correction),
        "root": root,
    }
    result: Array = apply(ops.VAR, (x,), options)
    return result


@public
def var(x: Array, /, *, axis: Axis = None, correction: int | float = 0.0, keepdims: bool = False) -> Array:
    """Return the variance. The divisor is the count less `correction`, and gives NaN unless it is positive.

    >>> float(xp.var(xp.asarray([1.0, 2.0, 3.0]), correction=1))
    1.0
    """
    return _spread(array(x), axis, correction, keepdims, False)


@public
def std(x: Array, /, *, axis: Axis = None, correction: int | float = 0.0, keepdims: bool = False) -> Array:
    """Return the standard deviation, which is the square root of `var`.

    >>> float(xp.std(xp.asarray([1.0, 5.0])))
    2.0
    """
    return _spread(array(x), axis, correction, keepdims, True)


@public
def min(x: Array, /, *, axis: Axis = None, keepdims: bool = False) -> Array:
    """Return the smallest value, or NaN if there is one.

    >>> xp.min(xp.asarray([[1, 4], [3, 2]]), axis=0).numpy()
    array([1, 2])
    """
    result: Array = kb.min(array(x), axis=axis, keepdims=keepdims)
    return result


@public
def max(x: Array, /, *, axis: Axis = None, keepdims: bool = False) -> Array:
    """Return the largest value, or NaN if there is one.

    >>> xp.max(xp.asarray([[1, 4], [3, 2]]), axis=0).numpy()
    array([3, 4])
    """
    result: Array = kb.max(array(x), axis=axis, keepdims=keepdims)
    return result


@public
def argmin(x: Array, /, *, axis: int | None = None, keepdims: bool = False) -> Array:
    """Return the index of the first smallest value or NaN. Without `axis`, it is a flat index.

    >>> xp.argmin(xp.asarray([[1, 4], [3, 2]]), axis=1).numpy()
    array([0, 1])
    """
    x, axis = array(x), None if axis is None else operator.index(axis)
    if x.dtype.kind == "c":
        return argmax(-x, axis=axis, keepdims=keepdims)
    x = x.astype(np.float32) if x.dtype.char == "e" else x
    result: Array = apply(ops.ARGMIN, (x,), {"axis": axis, "keepdims": bool(keepdims)})
    return result


@public
def argmax(x: Array, /, *, axis: int | None = None, keepdims: bool = False) -> Array:
    """Return the index of the first largest value or NaN. Without `axis`, it is a flat index.

    >>> xp.argmax(xp.asarray([[1, 4], [3, 2]]), axis=1).numpy()
    array([1, 0])
    """
    result: Array = kb.argmax(array(x), axis=axis, keepdims=keepdims)
    return result


def _of_truth(op: Op, x: Array, axis: Axis, keepdims: bool) -> Array:
    x = x.astype(np.bool_) if x.dtype.char in "eFD" else x
    result: Array = apply(op, (x,), {"axis": _hashable(axis), "keepdims": bool(keepdims)})
    return result


@public
def any(x: Array, /, *, axis: Axis = None, keepdims: bool = False) -> Array:
    """Say whether some value is not zero. NaN counts as true.

    >>> xp.any(xp.asarray([[0, 0], [0, 7]]), axis=1).numpy()
    array([False,  True])
    """
    return _of_truth(ops.ANY, array(x), axis, keepdims)


@public
def all(x: Array, /, *, axis: Axis = None, keepdims: bool = False) -> Array:
    """Say whether no value is zero. NaN counts as true.

    >>> xp.all(xp.asarray([[1, 2], [0, 7]]), axis=1).numpy()
    array([ True, False])
    """
    return _of_truth(ops.ALL, array(x), axis, keepdims)


@public
def count_nonzero(x: Array, /, *, axis: Axis = None, keepdims: bool = False) -> Array:
    """Return how many values are not zero.

    >>> int(xp.count_nonzero(xp.asarray([0.0, -0.0, 2.5])))
    1
    """
    return _of_truth(ops.COUNT_NONZERO, array(x), axis, keepdims)


def _scan(op: Op, x: Array, axis: int | None, dtype: DTypeLike | None, include_initial: bool) -> Array:
    if axis is None and x.ndim > 1:
        raise ValueError(f"{op.name.partition('.')[2]} needs an axis for an array of shape {x.shape}")
    x, axis = x if x.ndim else x.reshape(1), 0 if axis is None else operator.index(axis)
    return _accumulate(op, x, _result_dtype(x, dtype), axis=axis, include_initial=bool(include_initial))


@public
def cumulative_sum(
    x: Array, /, *, axis: int | None = None, dtype: DTypeLike | None = None, include_initial: bool = False
) -> Array:
    """Return the running sums along an axis, which only a 1-D array need not name.

    >>> xp.cumulative_sum(xp.asarray([1, 2, 3]), include_initial=True).numpy()
    array([0, 1, 3, 6])
    """
    return _scan(ops.CUMULATIVE_SUM, array(x), axis, dtype, include_initial)


@public
def cumulative_prod(
    x: Array, /, *, axis: int | None = None, dtype: DTypeLike | None = None, include_initial: bool = False
) -> Array:
    """Return the running products along an axis, which only a 1-D array need not name.

    >>> xp.cumulative_prod(xp.asarray([2, 3, 4])).numpy()
    array([ 2,  6, 24])
    """
    return _scan(ops.CUMULATIVE_PROD, array(x), axis, dtype, include_initial)


def _edge(values: Any, x: Array, axis: int) -> Array:
    """Return what goes before or after `x`. As in NumPy, one number stands for a whole slice."""
    edge = array(values, x)
    if edge.ndim:
        return edge
    filled = kb.empty((*x.shape[:axis], 1, *x.shape[axis + 1 :]), dtype=edge.dtype, device=edge.device)
    filled[...] = edge
    return filled


@public
def diff(
    x: Array, /, *, axis: int = -1, n: int = 1, prepend: Array | None = None, append: Array | None = None
) -> Array:
    """Return the `n`-th differences of neighbours along an axis. For bools, they say where the value changes.

    >>> xp.diff(xp.asarray([1, 4, 9, 16])).numpy()
    array([3, 5, 7])
    """
    x = array(x)
    if operator.index(n) < 0:
        raise ValueError(f"diff needs an n of at least 0, not {n}")
    axis = axis_of(axis, x.ndim)
    if prepend is not None or append is not None:
        x = kb.concatenate(
            [_edge(part, x, axis) for part in (prepend, x, append) if part is not None], axis=axis
        )
    elif n == 0:
        return x.copy()
    if _is_large_and_transposed(x):
        return _differences(x.transpose(), x.ndim - 1 - axis, n).transpose()
    return _differences(x, axis, n)


def _is_large_and_transposed(x: Array) -> bool:
    if not isinstance(x, Array) or x.ndim < 2 or x.size < _KEEPS_ORDER_FROM or 1 in x.shape:
        return False
    try:
        x.transpose().reshape(-1, copy=False)
    except ValueError:
        return False
    return True


def _differences(x: Array, axis: int, n: int) -> Array:
    difference = kb.not_equal if x.dtype.kind == "b" else kb.subtract
    before = (slice(None),) * axis
    for _ in range(n):
        x = difference(x[(*before, slice(1, None))], x[(*before, slice(-1))])
        if not x.shape[axis]:
            break
    return x
