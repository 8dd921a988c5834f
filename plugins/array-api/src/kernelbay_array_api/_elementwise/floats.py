"""Rounding, and the sign, class and neighbours of a number."""

import kernelbay as kb
from kernelbay_array_api._arguments import array
from kernelbay_array_api._elementwise.operands import Operand, pair
from kernelbay_array_api._public import public


@public
def floor(x: kb.Array, /) -> kb.Array:
    """Round down. Integers stay as they are.

    >>> np.asarray(xp.floor(xp.asarray([-1.5, 1.5])))
    array([-2.,  1.])
    """
    result: kb.Array = kb.floor(array(x))
    return result


@public
def ceil(x: kb.Array, /) -> kb.Array:
    """Round up. Integers stay as they are.

    >>> np.asarray(xp.ceil(xp.asarray([-1.5, 1.5])))
    array([-1.,  2.])
    """
    result: kb.Array = kb.ceil(array(x))
    return result


@public
def trunc(x: kb.Array, /) -> kb.Array:
    """Round towards zero. Integers stay as they are.

    >>> np.asarray(xp.trunc(xp.asarray([-1.5, 1.5])))
    array([-1.,  1.])
    """
    result: kb.Array = kb.trunc(array(x))
    return result


@public
def round(x: kb.Array, /) -> kb.Array:
    """Round to the nearest whole number, and halves to the even one.

    >>> np.asarray(xp.round(xp.asarray([0.5, 1.5, 1.7])))
    array([0., 2., 2.])
    """
    result: kb.Array = kb.round(array(x))
    return result


@public
def sign(x: kb.Array, /) -> kb.Array:
    """Return -1, 0, 1 or NaN, and `x / abs(x)` for complex input.

    >>> np.asarray(xp.sign(xp.asarray([-3, 0, 2])))
    array([-1,  0,  1])
    """
    result: kb.Array = kb.sign(array(x))
    return result


@public
def signbit(x: kb.Array, /) -> kb.Array:
    """Return whether the sign bit is set.

    >>> np.asarray(xp.signbit(xp.asarray([-0.0, 0.0])))
    array([ True, False])
    """
    result: kb.Array = kb.signbit(array(x))
    return result


@public
def copysign(x1: Operand, x2: Operand, /) -> kb.Array:
    """Return the size of `x1` with the sign of `x2`.

    >>> np.asarray(xp.copysign(xp.asarray([1.0, 2.0]), -0.0))
    array([-1., -2.])
    """
    result: kb.Array = kb.copysign(*pair(x1, x2))
    return result


@public
def nextafter(x1: Operand, x2: Operand, /) -> kb.Array:
    """Return the float next to `x1` in the direction of `x2`.

    >>> np.asarray(xp.nextafter(xp.asarray([0.0]), 1.0))
    array([5.e-324])
    """
    result: kb.Array = kb.nextafter(*pair(x1, x2))
    return result


@public
def isnan(x: kb.Array, /) -> kb.Array:
    """Return whether a number, or either of its parts, is NaN.

    >>> np.asarray(xp.isnan(xp.asarray([1.0, np.nan])))
    array([False,  True])
    """
    result: kb.Array = kb.isnan(array(x))
    return result


@public
def isinf(x: kb.Array, /) -> kb.Array:
    """Return whether a number, or either of its parts, is infinite.

    >>> np.asarray(xp.isinf(xp.asarray([1.0, -np.inf])))
    array([False,  True])
    """
    result: kb.Array = kb.isinf(array(x))
    return result


@public
def isfinite(x: kb.Array, /) -> kb.Array:
    """Return whether a number is neither infinite nor NaN.

    >>> np.asarray(xp.isfinite(xp.asarray([1.0, np.inf, np.nan])))
    array([ True, False, False])
    """
    result: kb.Array = kb.isfinite(array(x))
    return result
