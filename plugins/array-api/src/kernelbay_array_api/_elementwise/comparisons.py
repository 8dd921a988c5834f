"""Comparisons, and the functions that choose between values."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import kernelbay as kb
from kernelbay.plugin import ARRAY_TYPES
from kernelbay_array_api._arguments import array
from kernelbay_array_api._elementwise.operands import Operand, pair
from kernelbay_array_api._public import public

# A fused call of a few elements took 30 µs and each plain op 5, so two passes are quicker on small arrays.
_FUSED_FROM = 1 << 13
_PLAIN = (int, float, type(None))


@public
def equal(x1: Operand, x2: Operand, /) -> kb.Array:
    """Return `x1 == x2`.

    >>> np.asarray(xp.equal(xp.asarray([1, 2, 3]), 2))
    array([False,  True, False])
    """
    result: kb.Array = kb.equal(*pair(x1, x2))
    return result


@public
def not_equal(x1: Operand, x2: Operand, /) -> kb.Array:
    """Return `x1 != x2`.

    >>> np.asarray(xp.not_equal(xp.asarray([1, 2, 3]), 2))
    array([ True, False,  True])
    """
    result: kb.Array = kb.not_equal(*pair(x1, x2))
    return result


@public
def less(x1: Operand, x2: Operand, /) -> kb.Array:
    """Return `x1 < x2`.

    >>> np.asarray(xp.less(xp.asarray([1, 2, 3]), 2))
    array([ True, False, False])
    """
    result: kb.Array = kb.less(*pair(x1, x2))
    return result


@public
def less_equal(x1: Operand, x2: Operand, /) -> kb.Array:
    """Return `x1 <= x2`.

    >>> np.asarray(xp.less_equal(xp.asarray([1, 2, 3]), 2))
    array([ True,  True, False])
    """
    result: kb.Array = kb.less_equal(*pair(x1, x2))
    return result


@public
def greater(x1: Operand, x2: Operand, /) -> kb.Array:
    """Return `x1 > x2`.

    >>> np.asarray(xp.greater(xp.asarray([1, 2, 3]), 2))
    array([False, False,  True])
    """
    result: kb.Array = kb.greater(*pair(x1, x2))
    return result


@public
def greater_equal(x1: Operand, x2: Operand, /) -> kb.Array:
    """Return `x1 >= x2`.

    >>> np.asarray(xp.greater_equal(xp.asarray([1, 2, 3]), 2))
    array([False,  True,  True])
    """
    result: kb.Array = kb.greater_equal(*pair(x1, x2))
    return result


@public
def maximum(x1: Operand, x2: Operand, /) -> kb.Array:
    """Return the larger of each pair, or NaN if either is.

    >>> np.asarray(xp.maximum(xp.asarray([1, 5]), 3))
    array([3, 5])
    """
    result: kb.Array = kb.maximum(*pair(x1, x2))
    return result


@public
def minimum(x1: Operand, x2: Operand, /) -> kb.Array:
    """Return the smaller of each pair, or NaN if either is.

    >>> np.asarray(xp.minimum(xp.asarray([1, 5]), 3))
    array([1, 3])
    """
    result: kb.Array = kb.minimum(*pair(x1, x2))
    return result


@public
def where(condition: kb.Array, x1: Operand, x2: Operand, /) -> kb.Array:
    """Return `x1` where `condition` holds, and `x2` elsewhere.

    >>> np.asarray(xp.where(xp.asarray([True, False]), xp.asarray([1, 2]), 0))
    array([1, 0])
    """
    if not isinstance(x1, ARRAY_TYPES) and not isinstance(x2, ARRAY_TYPES):
        condition = array(condition)
    result: kb.Array = kb.where(condition, x1, x2)
    return result


@public
def clip(
    x: kb.Array, /, min: int | float | kb.Array | None = None, max: int | float | kb.Array | None = None
) -> kb.Array:
    """Limit `x` to the range from `min` to `max`. A NaN in any of the three gives NaN.

    The result has the dtype of `x`, except that bounds of a higher kind promote it, as in NumPy.

    >>> np.asarray(xp.clip(xp.asarray([1, 5, 9]), 2, 6))
    array([2, 5, 6])
    """
    if not isinstance(x, ARRAY_TYPES):
        x = array(x, min if isinstance(min, ARRAY_TYPES) else max)
    if min is None and max is None:
        return +x
    low, high = _bound(min), _bound(max)
    if x.dtype.kind in "iu":
        x = _wide_enough(x, min, max)
    is_small = isinstance(x, kb.Array) and x.size < _FUSED_FROM  # a fused formula must not look at its size
    if is_small and x.dtype.kind == "f" and type(low) in _PLAIN and type(high) in _PLAIN:
        result: kb.Array = x if low is None else kb.maximum(x, low)
        result = result if high is None else kb.minimum(result, high)
    else:
        result = _fused_clip()(x, low, high)
    return result


def _wide_enough(x: kb.Array, low: Any, high: Any) -> kb.Array:
    """Promote integers as NumPy does if one of its scalars moves them all out of their dtype's range."""
    if (isinstance(low, np.integer) and int(low) > np.iinfo(x.dtype).max) or (
        isinstance(high, np.integer) and int(high) < np.iinfo(x.dtype).min
    ):
        return x.astype(np.result_type(x.dtype, *(n for n in (low, high) if isinstance(n, np.integer))))
    return x


def _bound(limit: Any) -> Any:
    """A NumPy scalar would widen the formula, and a bool would be taken for a switch."""
    if isinstance(limit, np.generic):
        limit = limit.item()
    return np.bool_(limit) if type(limit) is bool else limit


def _clipped(x: Any, low: Any, high: Any) -> Any:
    result = np.clip(x, low, high)
    kinds = {x.dtype.kind, result.dtype.kind}
    return result.astype(x.dtype) if len(kinds) == 1 or kinds == {"i", "u"} else result


@functools.cache
def _fused_clip() -> Callable[..., Any]:
    """Made on first use, as importing `kb.fuse` would slow discovery."""
    return kb.fuse(_clipped)
