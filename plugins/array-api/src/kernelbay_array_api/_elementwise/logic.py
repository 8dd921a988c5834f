"""Functions of truth values and of bits."""

from typing import Any

import numpy as np

import kernelbay as kb
from kernelbay.plugin import ARRAY_TYPES
from kernelbay_array_api._arguments import array
from kernelbay_array_api._elementwise.operands import Operand, pair
from kernelbay_array_api._public import public


@public
def bitwise_and(x1: Operand, x2: Operand, /) -> kb.Array:
    """Return `x1 & x2`.

    >>> np.asarray(xp.bitwise_and(xp.asarray([5, 6]), 3))
    array([1, 2])
    """
    result: kb.Array = kb.bitwise_and(*pair(x1, x2))
    return result


@public
def bitwise_or(x1: Operand, x2: Operand, /) -> kb.Array:
    """Return `x1 | x2`.

    >>> np.asarray(xp.bitwise_or(xp.asarray([4, 6]), 1))
    array([5, 7])
    """
    result: kb.Array = kb.bitwise_or(*pair(x1, x2))
    return result


@public
def bitwise_xor(x1: Operand, x2: Operand, /) -> kb.Array:
    """Return `x1 ^ x2`.

    >>> np.asarray(xp.bitwise_xor(xp.asarray([5, 6]), 3))
    array([6, 5])
    """
    result: kb.Array = kb.bitwise_xor(*pair(x1, x2))
    return result


@public
def bitwise_invert(x: kb.Array, /) -> kb.Array:
    """Return `~x`.

    >>> np.asarray(xp.bitwise_invert(xp.asarray([0, 5])))
    array([-1, -6])
    """
    result: kb.Array = kb.bitwise_invert(array(x))
    return result


@public
def bitwise_left_shift(x1: Operand, x2: Operand, /) -> kb.Array:
    """Return `x1 << x2`. A count outside the dtype's width shifts every bit out.

    >>> np.asarray(xp.bitwise_left_shift(1, xp.asarray([3, 64])))
    array([8, 0])
    """
    result: kb.Array = kb.bitwise_left_shift(*pair(x1, x2))
    return result


@public
def bitwise_right_shift(x1: Operand, x2: Operand, /) -> kb.Array:
    """Return `x1 >> x2`. A count outside the dtype's width leaves only the sign.

    >>> np.asarray(xp.bitwise_right_shift(-8, xp.asarray([1, 64])))
    array([-4, -1])
    """
    result: kb.Array = kb.bitwise_right_shift(*pair(x1, x2))
    return result


def _truth(x: Any) -> Any:
    if not isinstance(x, ARRAY_TYPES):
        return np.asarray(x, bool)
    return x if x.dtype.kind == "b" else x.astype(bool)


@public
def logical_and(x1: Operand, x2: Operand, /) -> kb.Array:
    """Return whether both are true.

    >>> np.asarray(xp.logical_and(xp.asarray([True, False]), True))
    array([ True, False])
    """
    result: kb.Array = kb.bitwise_and(*map(_truth, pair(x1, x2)))
    return result


@public
def logical_or(x1: Operand, x2: Operand, /) -> kb.Array:
    """Return whether either is true.

    >>> np.asarray(xp.logical_or(xp.asarray([True, False]), True))
    array([ True,  True])
    """
    result: kb.Array = kb.bitwise_or(*map(_truth, pair(x1, x2)))
    return result


@public
def logical_xor(x1: Operand, x2: Operand, /) -> kb.Array:
    """Return whether exactly one is true.

    >>> np.asarray(xp.logical_xor(xp.asarray([True, False]), True))
    array([False,  True])
    """
    result: kb.Array = kb.bitwise_xor(*map(_truth, pair(x1, x2)))
    return result


@public
def logical_not(x: kb.Array, /) -> kb.Array:
    """Return whether `x` is false.

    >>> np.asarray(xp.logical_not(xp.asarray([True, False])))
    array([False,  True])
    """
    result: kb.Array = kb.bitwise_invert(_truth(array(x)))
    return result
